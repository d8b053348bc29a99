"""What a program's handlers, filters and wrappers do beside writing a record's line."""

import pytest
from harness import as_rank

MASK = """
SECRET = "(go" + "ne)"
class Mask(logging.Formatter):
    def format(self, record):
        return super().format(record).replace(SECRET, "***")
console, file = logging.StreamHandler(), logging.FileHandler("own.log")
"""
LEAKS = {
    "only the file masks, and levels keep the record from both": """
        console.setLevel("ERROR"), file.setFormatter(Mask())
        logging.basicConfig(handlers=[console, file])
        log.info("key %s", SECRET)
    """,
    "the file's filter drops it": """
        console.setLevel("ERROR"), file.addFilter(lambda record: SECRET not in record.getMessage())
        logging.basicConfig(level="INFO", handlers=[console, file])
        log.warning("key %s", SECRET)
    """,
    "a file handler masks in its emit": """
        class Masking(logging.FileHandler):
            def emit(self, record):
                record.msg, record.args = record.getMessage().replace(SECRET, "***"), ()
                super().emit(record)
        logging.basicConfig(handlers=[Masking("own.log")])
        log.info("key %s", SECRET)
    """,
    "a hook logs the crash as a warning": """
        console.setFormatter(Mask()), logging.basicConfig(handlers=[console])
        sys.excepthook = lambda *raised: log.warning("uncaught", exc_info=raised)
        raise ValueError(SECRET)
    """,
    "stderr goes to a logger": """
        import warnings
        class ToLogger:
            def write(self, text):
                log.error(text.strip().replace(SECRET, "***"))
            def flush(self): pass
        logging.basicConfig(handlers=[file])
        sys.stderr = ToLogger()
        warnings.warn(SECRET)
    """,
    "a wrapper masks when it is flushed": """
        import warnings
        class Wrapper:
            kept = ""
            def write(self, text):
                self.kept += text
            def flush(self):
                sys.__stderr__.write(self.kept.replace(SECRET, "***"))
                self.kept = ""
        sys.stderr = Wrapper()
        warnings.warn(SECRET)
    """,
    "a wrapper's pattern has quotes": """
        class Wrapper:
            def write(self, text):
                return sys.__stderr__.write(text.replace(f'"{SECRET}"', "***"))
            def flush(self): pass
        sys.stderr = Wrapper()
        log.warning('{"hub": "%s"}', SECRET)
    """,
}


def under_cluster(job, source, code=0):
    return job.python(MASK, source, code=code, DISTLOG_PROFILE="cluster", **as_rank(0, 2))


def own_file(job):
    text = job.read("own.log")
    (job.folder / "own.log").unlink()
    return text


@pytest.mark.parametrize("case", LEAKS)
def test_what_the_program_keeps_back_stays_back(job, case):
    code = job.python(MASK, LEAKS[case], code=None).code
    as_before = own_file(job)
    result = under_cluster(job, LEAKS[case], code)
    assert "(gone)" not in result.stderr + str(job.files())
    assert own_file(job) == as_before


def test_a_masked_error_shows_although_its_handler_ends_the_process(job):
    source = """
        class Fatal(logging.StreamHandler):
            def emit(self, record):
                super().emit(record)
                os._exit(3)
        logging.basicConfig(handlers=[fatal := Fatal()]), fatal.setFormatter(Mask())
        log.error("cannot log in with %s", SECRET)
    """
    assert under_cluster(job, source, 3).messages() == ["cannot log in with ***"]


def test_a_formatter_that_the_program_would_not_have_run_leaves_its_file_alone(job):
    source = """
        class Colours(logging.Formatter):
            def format(self, record):
                record.levelname = f"\\x1b[32m{record.levelname}\\x1b[0m"
                return super().format(record)
        console.setLevel("WARNING"), console.setFormatter(Colours())
        logging.basicConfig(level="INFO", handlers=[console, file])
        log.info("step 1")
    """
    assert under_cluster(job, source).messages() == ["step 1"]
    assert own_file(job) == "INFO:app:step 1\n"


def test_what_a_filter_or_a_signal_handler_prints_is_not_taken_for_the_line(job):
    source = """
        import signal
        signal.signal(signal.SIGUSR1, lambda *_: print("preempted", file=sys.stderr))
        class Interrupted(logging.Formatter):
            def format(self, record):
                signal.raise_signal(signal.SIGUSR1)
                return super().format(record)
        console.setFormatter(Interrupted()), console.addFilter(lambda _: print("filtered") or True)
        logging.basicConfig(level="INFO", handlers=[console])
        log.info("step 1")
    """
    result = under_cluster(job, source)
    assert (result.stdout, result.stderr.count("preempted")) == ("filtered\n", 1)
    assert job.filed() == [["step 1"]]


def test_an_empty_array_can_be_written_to_stdout(job):
    source = "import ctypes; print(sys.stdout.buffer.write((ctypes.c_char * 3 * 0)()))"
    assert under_cluster(job, source).stdout == "0\n"
