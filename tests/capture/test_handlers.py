"""The program's handlers run as ever, and what they write to the console becomes one record."""

import sys

import pytest

SECRET = "locker hunter2"
"""Only the program knows that this is a secret, and only the program writes `(gone)`."""
SPEAK = "log.debug('detail'); log.info('routine'); log.error('broken')"
ROUTINE_AND_BROKEN = [(0, "broken"), (0, "routine"), (1, "broken")]
MASK = """
    secret = os.environ["SECRET"]
    def mask(text):
        return text.replace("hunter" + "2", "(gone)")
    class Masking(logging.Formatter):
        def format(self, record):
            return mask(super().format(record))
"""


@pytest.mark.parametrize(
    "write",
    [
        "print(self.format(record))",
        "print(self.format(record), file=sys.stderr)",
        "sys.stderr.writelines([record.levelname, ': ', record.getMessage(), '\\n'])",
        "print('-' * 9); print(self.format(record)); print('-' * 9)",
        "import tqdm; tqdm.tqdm.write(self.format(record))",
        "inner.handle(record)",
        "inner.emit(record)",
        "inner.handle(logging.makeLogRecord(vars(record)))",
        "logging.getLogger('elsewhere').handle(record)",
        "record.levelname = f'\\x1b[31m{record.levelname}'; record.colour = 1; inner.emit(record)",
    ],
)
@pytest.mark.parametrize("propagate", [True, False])
def test_a_handler_that_prints_for_itself_gives_one_record(job, write, propagate):
    run = job.two_ranks(
        f"""
        inner = logging.StreamHandler()
        class Own(logging.Handler):
            def emit(self, record):
                {write}
        log.addHandler(Own())
        log.setLevel(logging.DEBUG)
        log.propagate = {propagate}
        """,
        SPEAK,
    )
    assert (run.said(), run.stdout) == (ROUTINE_AND_BROKEN, "")
    assert {it["level"] for it in run.of()} == {"INFO", "ERROR"} and "colour" not in run.stderr
    assert job.filed() == [["routine", "broken"]] * 2


def test_a_logger_that_calls_its_handlers_itself_is_governed(job):
    run = job.two_ranks(
        """
        class Own(logging.Logger):
            def callHandlers(self, record):
                [handler.handle(record) for handler in self.handlers]
        log = Own("app")
        log.addHandler(logging.StreamHandler(sys.stdout))
        log.addHandler(logging.FileHandler(f"own{os.environ['RANK']}.log"))
        """,
        SPEAK,
    )
    assert (run.said(), run.stdout) == (ROUTINE_AND_BROKEN, "")
    assert (job.folder / "own1.log").read_text() == "detail\nroutine\nbroken\n"


CONSOLES = {
    "stream": "console = handler = logging.StreamHandler()",
    "print": """
        class Printing(logging.Handler):
            def emit(self, record):
                print(self.format(record))
        console = handler = Printing()
    """,
    "rich": "from rich.logging import RichHandler; console = handler = RichHandler(show_path=False)",
    "queue": """
        import atexit, logging.handlers, queue
        console, handler = logging.StreamHandler(), logging.handlers.QueueHandler(queue.Queue())
        listener = logging.handlers.QueueListener(handler.queue, console, respect_handler_level=True)
        listener.start(), atexit.register(listener.stop)
    """,
    "buffer": """
        import logging.handlers
        handler = logging.handlers.MemoryHandler(2, target=(console := logging.StreamHandler()))
    """,
}


@pytest.mark.parametrize("level", ["INFO", "ERROR"])
@pytest.mark.parametrize("console", CONSOLES.values(), ids=CONSOLES)
def test_what_a_formatter_masks_stays_masked(job, console, level):
    run = job.two_ranks(
        MASK,
        console,
        f"""
        console.setFormatter(Masking("%(asctime)s %(name)s %(message)s"))
        console.setLevel("{level}"), logging.root.addHandler(handler), logging.root.setLevel("{level}")
        url = secret
        log.info("connecting to %s now", url, extra={{"url": url, "tries": 3, "all": [url]}})
        try:
            raise OSError(f"cannot reach {{url}}")
        except OSError:
            log.exception("gave up")
        """,
        SECRET=SECRET,
        COLUMNS=300,
    )
    assert "hunter2" not in run.stderr + run.stdout + str(job.files())
    # A record that the program left off is enabled only where its console handler can safely take it.
    is_enabled = level == "INFO" or console in (CONSOLES["stream"], CONSOLES["rich"])
    for messages in (run.messages(), *job.filed()):
        assert ("connecting to locker (gone) now" in " ".join(messages[0].split())) == is_enabled
    errors = [record for record in run.of() if record["level"] == "ERROR"]
    assert ["gave up" in record["message"] for record in errors] == [True] * 2
    assert all("OSError: cannot reach locker (gone)" in record["message"] for record in errors)


def test_a_mask_inside_emit_and_one_on_the_only_file_handler_hold_too(job):
    in_emit = """
        class Own(logging.Handler):
            def emit(self, record):
                print(mask(self.format(record)))
        logging.basicConfig(level=logging.INFO, handlers=[Own()], format="%(message)s")
    """
    on_file = "logging.basicConfig(filename='own.log'); logging.root.handlers[0].setFormatter(Masking())"
    for set_up in (in_emit, on_file):
        run = job.two_ranks(MASK, set_up, "log.error('cannot open %s', secret)", SECRET=SECRET)
        assert run.messages() == ["cannot open locker (gone)"] * 2


def test_a_json_formatter_changes_no_message(job):
    run = job.two_ranks(
        r"""
        from pythonjsonlogger.json import JsonFormatter
        logging.basicConfig(level=logging.INFO)
        logging.root.handlers[0].setFormatter(JsonFormatter())
        log.error('café "open"\nsecond line', extra={"shards": ["é", 2], "loss": 0.5})
        """
    )
    found = [(it["message"], it["shards"], it["loss"]) for it in run.of()]
    assert found == [('café "open"\nsecond line', ["é", 2], 0.5)] * 2


@pytest.mark.parametrize("level", ["INFO", "WARNING"])
@pytest.mark.parametrize("console", CONSOLES.values(), ids=CONSOLES)
def test_a_console_handlers_filter_holds_below_error(job, console, level):
    run = job.two_ranks(
        console,
        f"""
        console.addFilter(lambda record: "/health" not in record.getMessage())
        logging.basicConfig(level="{level}", handlers=[handler])
        log.info("GET /health"), log.info("routine"), log.error("broken")
        log.warning("slow /health"), log.error("/health is down")
        """,
    )
    routine = ["routine"] if level == "INFO" or console in (CONSOLES["stream"], CONSOLES["rich"]) else []
    errors = ["broken", "/health is down"]
    assert (run.messages(), job.filed()) == (routine + errors * 2, [routine + errors] * 2)


def test_filters_that_divide_records_among_handlers_hide_nothing(job):
    run = job.two_ranks(
        """
        out, err = logging.StreamHandler(sys.stdout), logging.StreamHandler()
        out.addFilter(lambda record: record.levelno < logging.WARNING), err.setLevel(logging.WARNING)
        audit = logging.FileHandler("audit.log")
        audit.addFilter(lambda record: False)
        logging.basicConfig(level=logging.INFO, handlers=[out, err, audit])
        log.info("routine"), log.warning("rank %s", os.environ["RANK"])
        """
    )
    assert run.said() == [(0, "rank 0"), (0, "routine"), (1, "rank 1")]


def test_a_console_handler_that_prints_and_sends_alerts_still_sends_them(job):
    run = job.two_ranks(
        """
        class Alert(logging.StreamHandler):
            def emit(self, record):
                super().emit(record)
                open(f"alerts{os.environ['RANK']}", "a").write(record.getMessage() + "\\n")
                print("paged the team")
        logging.basicConfig(level=logging.INFO, handlers=[Alert()])
        """,
        SPEAK,
    )
    assert (run.said(), run.stdout) == (ROUTINE_AND_BROKEN, "paged the team\n" * 2)  # the lead's
    assert [(job.folder / f"alerts{rank}").read_text() for rank in range(2)] == ["routine\nbroken\n"] * 2


def test_a_handler_that_fails_says_so_and_its_record_is_kept(job):
    run = job.two_ranks("logging.basicConfig(filename='/dev/full'); log.error('broken')")
    assert run.messages() == ["broken"] * 2
    assert ["No space left" in it["message"] for it in run.of("stderr")] == [True] * 2


def test_a_handler_that_ends_the_process_loses_no_record(job):
    run = job.two_ranks(
        """
        class Fatal(logging.StreamHandler):
            def emit(self, record):
                super().emit(record)
                os._exit(0)
        logging.basicConfig(handlers=[Fatal()])
        log.critical("the end")
        """
    )
    assert run.messages() == ["the end"] * 2


def test_four_threads_on_a_slow_console_handler_lose_nothing(job):
    run = job.two_ranks(
        """
        import threading, time
        class Slow(logging.StreamHandler):
            def emit(self, record):
                time.sleep(0.001)
                super().emit(record)
        logging.basicConfig(handlers=[Slow()])
        for name in "abcd":
            threading.Thread(target=lambda name=name: [log.error(f"{name}{i}") for i in range(50)]).start()
        """
    )
    expected = sorted(f"{name}{number}" for name in "abcd" for number in range(50))
    assert [sorted(messages) for messages in job.filed()] == [expected] * 2
    assert sorted(run.messages()) == sorted(expected * 2)


@pytest.mark.parametrize(
    "replace",
    [
        "sys.stdout = open(1, 'w', closefd=False)",
        "import io; sys.stdout = io.TextIOWrapper(sys.stdout.buffer, encoding='utf-8')",
        "inner = sys.stdout.write; sys.stdout.write = lambda text: inner('(Worker) ' + text)",
    ],
)
def test_a_handler_on_a_stream_that_was_wrapped_again_gives_one_record(job, replace):
    run = job.two_ranks(replace, "logging.basicConfig(stream=sys.stdout, level=logging.INFO)", SPEAK)
    assert (run.said(), run.stdout) == (ROUTINE_AND_BROKEN, "")


def test_a_tee_gets_what_it_would_without_us(job):
    run = job.two_ranks(
        """
        class Tee:
            def write(self, text):
                open(f"tee{os.environ['RANK']}", "a").write(text)
                return sys.__stderr__.write(text)
            def flush(self):
                pass
        sys.stderr = Tee()
        logging.basicConfig(level=logging.INFO, format="%(message)s")
        """,
        SPEAK,
    )
    assert run.said() == ROUTINE_AND_BROKEN
    assert (job.folder / "tee1").read_text() == "routine\nbroken\n"


def test_a_handler_that_counts_frames_finds_the_caller_as_ever(job):
    script = """
        class Counting(logging.Handler):
            def emit(self, record):
                frames = [sys._getframe(depth).f_code for depth in range(1, 7)]
                os.write(1, repr([it.co_name for it in frames]).encode())
        logging.basicConfig(handlers=[Counting()])
        log.error("broken")
    """
    assert job.python(script, DISTLOG_PROFILE="rank0").stdout == job.python(script).stdout != ""


ASK = """
    names = ["app", "app.quiet", "app.loud", "urllib3", "comm"]
    logging.getLogger("app.quiet").setLevel(logging.ERROR), logging.getLogger("app.loud").setLevel(5)
    loggers = [logging.LoggerAdapter(logging.getLogger(name)) for name in names]
    for it in loggers:
        it.debug("hidden"), it.info("perhaps hidden")
    answers = [(it.getEffectiveLevel(), it.isEnabledFor(10), it.isEnabledFor(20)) for it in loggers]
    os.write(1, f"{answers}\\n".encode())
"""


@pytest.mark.parametrize(
    ("profile", "levels"),
    [
        ("rank0", [20, 40, 5, 30, 20]),
        ("quiet", [30, 40, 5, 30, 30]),
        ("debug-rank0", [10, 40, 5, 30, 10]),
        ("site.yaml", [20, 40, 5, 30, 10]),
    ],
)
def test_every_rank_gets_the_same_answer_about_levels(job, profile, levels):
    job.write("site.yaml", "rules: [{ranks: 1, loggers: {comm: DEBUG}}]")
    run = job.two_ranks(ASK, DISTLOG_PROFILE=profile, DISTLOG_DIR=None)
    assert run.stdout == f"{[(it, it <= 10, it <= 20) for it in levels]}\n" * 2


def test_a_traceback_through_a_handler_shows_the_lines_that_ran(job):
    script = """
        import traceback
        class Failing(logging.Handler):
            def emit(self, record):
                raise OSError
        logging.basicConfig(handlers=[Failing()])
        try:
            log.error("broken")
        except OSError as error:
            calls = {frame.name: frame.line for frame in traceback.extract_tb(error.__traceback__)}
            os.write(1, f"{calls['_log']} {calls['handle']}".encode())
    """
    lines = job.python(script, DISTLOG_PROFILE="rank0").stdout
    assert ".handle(" in lines and "handler.emit(record)" in lines


def test_a_hidden_call_makes_no_record(job):
    run = job.two_ranks(
        """
        logging.basicConfig(level=logging.DEBUG)
        made, make = [], logging.LogRecord.__init__
        logging.LogRecord.__init__ = lambda self, name, *more: made.append(name) or make(self, name, *more)
        log.debug("a"), log.info("b"), log.log(logging.INFO, "c"), logging.LoggerAdapter(log).info("d")
        os.write(1, b"%d %d\\n" % (made.count("app"), log.isEnabledFor(logging.DEBUG)))
        """,
        DISTLOG_DIR=None,
    )
    assert run.stdout == "3 1\n0 1\n"


def test_a_handler_that_is_pointed_at_a_file_later_gets_its_records(job):
    job.two_ranks(
        """
        logging.basicConfig(level=logging.DEBUG, format="%(message)s")
        log.debug("early")
        logging.root.handlers[0].setStream(open("own.log", "w"))
        log.debug("late")
        """
    )
    assert (job.folder / "own.log").read_text() == "late\n"


def test_click_finds_a_text_stream(job):
    script = job.script("import click; click.echo('result'); click.echo(b'bytes')")
    assert job.run(sys.executable, script, DISTLOG_PROFILE="rank0").stdout == "result\nbytes\n"


def test_masks_on_a_stream_on_warnings_and_on_a_whole_message_hold(job):
    for set_up in (
        "inner = sys.stderr.write; sys.stderr.write = lambda text: inner(text.replace('hunter2', '(gone)'))",
        "warnings.formatwarning = lambda message, *_: str(message).replace('hunter2', '(gone)')",
        "logging.captureWarnings(True); logging.basicConfig()\n"
        "logging.root.handlers[0].emit = lambda _: print('(gone)')",
    ):
        run = job.two_ranks("import warnings", set_up, "warnings.warn('hunter' + '2')")
        assert "(gone)" in run.messages("py.warnings")[0] and "hunter2" not in run.stderr + str(job.files())
