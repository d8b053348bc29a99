"""The program's filters, formatters and handlers run as they would with no profile: once for each record."""

import subprocess
import sys

import pytest
from harness import as_rank, parse

NUMBERING = """
    class Numbering(logging.Formatter):
        count = 0
        def format(self, record):
            self.count += 1
            return f"{self.count} {super().format(record)}"
"""
CHANGES = {
    "handlers": "log.handlers = [logging.FileHandler('own.log', 'w')]",
    "in place": "logging.root.handlers[0] = logging.FileHandler('own.log', 'w')",
    "logger's filter": "log.addFilter(lambda record: print(record.msg, file=open('own.log', 'w')))",
    "handler's filter": "console.addFilter(lambda record: print(record.msg, file=open('own.log', 'w')))",
    "stream": "console.stream = open('own.log', 'w')",
    "emit": "console.emit = lambda record: print(record.msg, file=open('own.log', 'w'))",
    "parent": "log.parent = logging.Logger('a', 20); log.parent.handlers = [logging.FileHandler('own.log')]",
    "descriptor": "os.dup2(os.open('own.log', os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)",
}


@pytest.mark.parametrize("rank", [0, 1])
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_after_a_hidden_call_is_seen(job, change, rank):
    set_up = "logging.basicConfig(level=20, format='%(message)s'); [console] = logging.root.handlers"
    steps = set_up, "log.info('early')", change, "log.info('late')"
    job.python(*steps, DISTLOG_PROFILE="rank0", **as_rank(rank))
    assert (job.folder / "own.log").read_text() == "late\n"


SHARED = {
    "a filter": "console.addFilter(lambda record: record.msg != 'b')",
    "a level": "console.setLevel(logging.ERROR)",
}


@pytest.mark.parametrize("kept_off_by", SHARED.values(), ids=SHARED)
def test_a_numbering_formatter_that_the_console_shares_with_a_file_counts_as_ever(job, kept_off_by):
    script = f"""
        file, console = logging.FileHandler("own.log", "w"), logging.StreamHandler()
        file.formatter = console.formatter = Numbering()
        logging.basicConfig(level=logging.INFO, handlers=[file, console]), {kept_off_by}
        log.error("a"), log.error("b"), log.debug("detail"), log.info("c"), log.error("d")
        os.write(1, open("own.log", "rb").read())
    """
    stock, ours = (
        job.python(NUMBERING, script, DISTLOG_PROFILE=name).stdout for name in (None, "debug-rank0")
    )
    assert ours == stock and stock.startswith("1 a\n3 b\n")


def test_a_loggers_filter_that_drops_repeats_is_not_used_up_by_the_profile(job):
    script = """
        seen = set()
        log.addFilter(lambda record: record.msg not in seen and not seen.add(record.msg))
        logging.basicConfig(handlers=[logging.StreamHandler(), logging.FileHandler("own.log")])
        log.info("loss is NaN"), log.error("loss is NaN")
    """
    assert [record["level"] for record in job.python(script, DISTLOG_PROFILE="rank0").of()] == ["ERROR"]
    assert job.read("own.log") == "ERROR:app:loss is NaN\n"


def test_a_record_that_only_the_profile_enabled_stays_off_if_only_a_file_could_mask_it(job):
    script = """
        logging.basicConfig(level=logging.INFO, handlers=[logging.FileHandler("own.log"), console])
        logging.root.handlers[0].formatter = Numbering()
        [(log.debug("detail"), log.info(name, extra={"who": name})) for name in "ab"]
    """
    result = job.python(NUMBERING, "console = logging.StreamHandler()", script, DISTLOG_PROFILE="debug-rank0")
    assert job.read("own.log") == "1 a\n2 b\n"
    assert [(record["message"], record["who"]) for record in result.of()] == [("a", "a"), ("b", "b")]


def test_a_formatter_that_the_program_would_not_have_run_leaves_its_file_alone(job):
    script = """
        class Colours(logging.Formatter):
            def format(self, record):
                record.levelname = f"\\x1b[32m{record.levelname}\\x1b[0m"
                return super().format(record)
        (console := logging.StreamHandler()).setLevel("WARNING"), console.setFormatter(Colours())
        logging.basicConfig(level="INFO", handlers=[console, logging.FileHandler("own.log")])
        log.info("step 1")
    """
    assert job.python(script, DISTLOG_PROFILE="cluster").messages() == ["step 1"]
    assert job.read("own.log") == "INFO:app:step 1\n"


@pytest.mark.parametrize("rank", [0, 1])
def test_a_console_formatter_runs_once_for_each_record_and_changes_none(job, rank):
    script = """
        logging.basicConfig(level=logging.INFO)
        logging.root.handlers[0].setFormatter(formatter := Numbering("\\x1b[32m%(message)s\\x1b[0m"))
        log.debug("a"), log.info("b %d", 1, extra={"shard": "a.tar"}), log.info("é"), log.error("d")
        os.write(1, b"%d" % formatter.count)
    """
    assert job.python(NUMBERING, script, DISTLOG_PROFILE="cluster", **as_rank(rank)).stdout == "3"
    [records] = job.files().values()
    assert job.filed() == [["b 1", "é", "d"]] and records[1]["shard"] == "a.tar"


@pytest.mark.parametrize(
    "way", ["own, console", "console, own", "queued(own, console)", "queued(own), console"]
)
def test_a_file_formatter_that_shortens_leaves_the_console_whole(job, way):
    run = job.two_ranks(
        f"""
        import atexit, logging.handlers, queue
        class Short(logging.Formatter):
            def format(self, record):
                return super().format(record)[:11]
        def queued(*handlers):
            (listener := logging.handlers.QueueListener(queue.Queue(), *handlers)).start()
            atexit.register(listener.stop)
            return logging.handlers.QueueHandler(listener.queue)
        own, console = logging.FileHandler("own.log", "w"), logging.StreamHandler()
        own.setFormatter(Short())
        logging.root.handlers = [{way}]
        log.error("cannot save: No space left on device", exc_info=OSError(28))
        """
    )
    shown = [
        f"{record['message']}\n{record.get('exception', {}).get('traceback', '')}".strip()
        for record in run.of()
    ]
    assert shown == ["cannot save: No space left on device\nOSError: 28"] * 2
    assert (job.folder / "own.log").read_text() == "cannot save\n"


def test_a_handler_that_pages_gets_no_record_that_only_the_profile_enabled(job):
    script = """
        class Paging(logging.StreamHandler):
            def emit(self, record):
                os.write(1, record.msg.encode())
        logging.basicConfig(handlers=[Paging(), logging.StreamHandler()])
        log.info("routine"), log.error("broken")
    """
    result = job.python(script, DISTLOG_PROFILE="rank0")
    assert (result.stdout, result.messages()) == ("broken", ["routine", "broken"])


def test_a_record_out_of_another_processs_queue_claims_no_rank_and_blames_none(job):
    script = """
        import distlogcfg, logging.handlers, multiprocessing
        def rank(number, line):
            distlogcfg.apply(rank=number, world_size=2)
            logging.root.handlers = [logging.handlers.QueueHandler(line)]
            log.error("broken in %d", os.getpid(), extra={"step": number})
        if __name__ == "__main__":
            context = multiprocessing.get_context("spawn")
            line = context.Queue()
            (listener := logging.handlers.QueueListener(line, logging.StreamHandler())).start()
            for number in range(2):
                (process := context.Process(target=rank, args=[number, line])).start(), process.join()
            listener.stop()
    """
    records = job.python(script, DISTLOG_PROFILE="cluster").of()
    assert [(record["rank"], record["role"], record["step"]) for record in records] == [
        (None, "child", 0),
        (None, "child", 1),
    ]
    assert all(record["message"] == f"broken in {record['pid']}" for record in records)
    assert job.report("distlogs")["status"] == "finished"


ON_STDOUT = "logging.basicConfig(stream=sys.stdout, level=logging.INFO); log.info('routine'); print('result')"


def test_a_lone_programs_stdout_is_the_console_if_it_is_the_same_file_as_stderr(job):
    with (job.folder / "out").open("w") as out:
        job.python(ON_STDOUT, DISTLOG_PROFILE="cluster", stdout=out, stderr=subprocess.STDOUT)
    *records, printed = (job.folder / "out").read_text().splitlines(keepends=True)
    assert (parse("".join(records))[1]["message"], len(records), printed) == ("routine", 2, "result\n")


def test_otherwise_its_line_comes_once(job):
    result = job.python(ON_STDOUT, DISTLOG_PROFILE="cluster")
    assert (result.stdout, result.messages(), job.filed()) == (
        job.python(ON_STDOUT).stdout,
        [],
        [["routine"]],
    )


def test_warnings_and_crashes_stay_out_of_a_stdout_that_is_data(job):
    config = """
        version: 1
        handlers: {out: {class: logging.StreamHandler, stream: "ext://sys.stdout"}}
        root: {level: INFO, handlers: [out]}
    """
    script = "import warnings; print('data'); warnings.warn('old'); log.info('logged'); 1 / 0"
    result = job.python(script, DISTLOG_PROFILE=job.write("logging.yaml", config), code=1)
    assert result.stdout == "data\nlogged\n"
    assert "old" in result.stderr and "ZeroDivisionError" in result.stderr


def test_reset_removes_the_handler_that_a_call_on_root_added_and_no_other(job):
    job.python(
        """
        import distlogcfg
        distlogcfg.apply(), logging.info("routine"), distlogcfg.reset()
        assert not logging.root.handlers
        distlogcfg.apply(), logging.basicConfig(), logging.info("routine"), distlogcfg.reset()
        assert len(logging.root.handlers) == 1
        """
    )


@pytest.mark.parametrize("flush", [False, True])
def test_a_signal_handler_can_print_and_prints_survive_a_kill(job, flush):
    script = f"""
        import signal
        handled = []
        signal.signal(signal.SIGALRM, lambda *_: (print("saving", flush={flush}), handled.append(1)))
        signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
        while len(handled) < 500:
            print("step")
        signal.setitimer(signal.ITIMER_REAL, 0)
        print("last words")
        os.kill(os.getpid(), signal.SIGKILL)
    """
    result = job.run(sys.executable, job.script(script), code=-9, DISTLOG_PROFILE="rank0", **as_rank(0))
    assert result.stdout.count("saving") >= 500 and result.stdout.endswith("last words\n")
