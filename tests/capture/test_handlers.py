"""The program's handlers run as ever, and what they write to the console becomes one record."""

import sys

import pytest
from harness import as_rank

from distlogcfg._capture.observed_route import WITHHELD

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
def test_a_handler_that_prints_for_itself_gives_one_record(job, write):
    run = job.two_ranks(
        f"""
        inner = logging.StreamHandler()
        class Own(logging.Handler):
            def emit(self, record):
                {write}
        log.addHandler(Own())
        log.setLevel(logging.DEBUG)
        log.propagate = os.environ["RANK"] == "1"
        """,
        SPEAK,
    )
    assert (run.said(), run.stdout) == (ROUTINE_AND_BROKEN, "")
    assert {record["level"] for record in run.of()} == {"INFO", "ERROR"} and "colour" not in run.stderr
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


def test_a_mask_inside_emit_holds_too(job):
    in_emit = """
        class Own(logging.Handler):
            def emit(self, record):
                print(mask(self.format(record)))
        logging.basicConfig(handlers=[Own()], format="%(message)s")
        log.error("cannot open %s", secret), log.info("only the profile enables %s", secret)
    """
    assert job.two_ranks(MASK, in_emit, SECRET=SECRET).messages() == ["cannot open locker (gone)"] * 2


def test_a_json_formatter_changes_no_message(job):
    run = job.two_ranks(
        r"""
        from pythonjsonlogger.json import JsonFormatter
        logging.basicConfig(level=logging.INFO)
        logging.root.handlers[0].setFormatter(JsonFormatter())
        log.error('café "open"\nsecond line', extra={"shards": ["é", 2], "loss": 0.5})
        """
    )
    found = [(record["message"], record["shards"], record["loss"]) for record in run.of()]
    assert found == [('café "open"\nsecond line', ["é", 2], 0.5)] * 2


@pytest.mark.parametrize("console", CONSOLES.values(), ids=CONSOLES)
def test_what_a_console_handlers_filter_drops_stays_off_and_an_error_leaves_its_place(job, console):
    result = job.python(
        console,
        """
        console.addFilter(lambda record: "/health" not in record.getMessage())
        logging.basicConfig(level="INFO", handlers=[handler], format="%(message)s")
        log.info("GET /health"), log.info("routine"), log.error("broken")
        log.warning("slow /health"), log.error("/health is down")
        """,
        DISTLOG_PROFILE="cluster",
        **as_rank(0),
    )
    assert (result.messages(), job.filed()) == (["routine", "broken"], [["routine", "broken", WITHHELD]])


def test_a_rank_filter_before_a_masking_filter_keeps_the_other_ranks_error_off(job):
    run = job.two_ranks(
        MASK,
        """
        def masking(record):
            record.msg, record.args = mask(record.getMessage()), ()
            return True
        logging.basicConfig(format="%(message)s")
        logging.root.handlers[0].filters = [lambda record: os.environ["RANK"] == "0", masking]
        log.error("cannot open %s", secret, extra={"tried": secret})
        """,
        SECRET=SECRET,
    )
    assert run.said() == [(0, "cannot open locker (gone)")] and "hunter2" not in str(job.files())
    lead, other = ([record for record in own if record["logger"] == "app"] for own in job.files().values())
    assert [(record["level"], record["caller"], record["message"]) for record in other] == [
        ("ERROR", lead[0]["caller"], WITHHELD)
    ]


@pytest.mark.parametrize("more", ["", "handler.addFilter(lambda record: True)"])
def test_richs_layout_changes_no_message_beside_a_handler_that_is_observed(job, more):
    message = "a message that is long enough for rich to wrap it round the column of its caller, twice over"
    result = job.python(
        "from rich.logging import RichHandler; handler = RichHandler(rich_tracebacks=True)",
        more,
        f"""
        (other := logging.Handler()).emit = lambda record: None
        logging.basicConfig(handlers=[other, handler], format="%(message)s")
        log.info({message!r}), log.error("broken", exc_info=OSError(28))
        """,
        DISTLOG_PROFILE="rank0",
        **as_rank(0),
    )
    routine, error = result.of()
    assert routine["message"] == message and "OSError" in str(error) and result.stdout == ""


def test_odd_handlers_and_records_raise_nothing(job):
    script = """
        class Duck:
            __slots__, level = (), 0
            def handle(self, record):
                os.write(1, b"quack ")
        log.handlers = [Duck(), logging.Logger("as a handler", "CRITICAL")]
        log.info("routine"), log.error("broken")
        logging.StreamHandler(sys.stdout).handle(logging.makeLogRecord({"msg": "no level"}))
    """
    result = job.python(script, DISTLOG_PROFILE="default")
    assert (result.stdout, result.messages()) == ("quack no level\n", ["routine", "broken"])


def test_what_a_handler_logs_by_itself_is_a_record_of_its_own(job):
    script = """
        class Paging(logging.StreamHandler):
            def emit(self, record):
                super().emit(record)
                if record.name == "app":
                    logging.getLogger("pager").error("cannot page")
        logging.basicConfig(handlers=[Paging()]), log.warning("unusual")
    """
    result = job.python(script, DISTLOG_PROFILE="quiet")
    assert (result.messages(), result.messages("pager")) == (["unusual"], ["cannot page"])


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
    assert (run.said(), run.stdout) == (ROUTINE_AND_BROKEN, "")
    assert [(job.folder / f"alerts{rank}").read_text() for rank in range(2)] == ["routine\nbroken\n"] * 2


def test_a_handler_that_fails_says_so_and_its_record_is_kept(job):
    run = job.two_ranks("logging.basicConfig(filename='/dev/full'); log.error('broken')")
    assert run.messages() == ["broken"] * 2
    assert ["No space left" in record["message"] for record in run.of("stderr")] == [True] * 2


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
                frames = [sys._getframe(depth) for depth in range(1, 7)]
                os.write(1, repr([frame.f_code.co_name for frame in frames]).encode())
        logging.basicConfig(handlers=[Counting()])
        log.error("broken")
    """
    assert job.python(script, DISTLOG_PROFILE="rank0").stdout == job.python(script).stdout != ""


ASK = """
    names = ["app", "app.quiet", "app.loud", "urllib3", "comm"]
    logging.getLogger("app.quiet").setLevel(logging.ERROR), logging.getLogger("app.loud").setLevel(5)
    loggers = [logging.LoggerAdapter(logging.getLogger(name)) for name in names]
    for logger in loggers:
        logger.debug("hidden"), logger.info("perhaps hidden")
    answers = [(own.getEffectiveLevel(), own.isEnabledFor(10), own.isEnabledFor(20)) for own in loggers]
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
    assert run.stdout == f"{[(level, level <= 10, level <= 20) for level in levels]}\n" * 2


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


def test_a_masked_error_shows_although_its_handler_ends_the_process(job):
    source = """
        class Fatal(logging.StreamHandler):
            def emit(self, record):
                super().emit(record)
                os._exit(3)
        logging.basicConfig(handlers=[fatal := Fatal()]), fatal.setFormatter(Masking())
        log.error("cannot open %s", secret)
    """
    result = job.python(MASK, source, code=3, DISTLOG_PROFILE="quiet", SECRET=SECRET)
    assert result.messages() == ["cannot open locker (gone)"]


def test_what_a_signal_handler_prints_is_not_taken_for_the_line(job):
    source = """
        import signal
        signal.signal(signal.SIGUSR1, lambda *_: print("preempted", file=sys.stderr))
        class Interrupted(logging.Formatter):
            def format(self, record):
                signal.raise_signal(signal.SIGUSR1)
                return super().format(record)
        logging.basicConfig(level="INFO"), logging.root.handlers[0].setFormatter(Interrupted())
        log.info("step 1")
    """
    assert job.python(source, DISTLOG_PROFILE="cluster").stderr.count("preempted") == 1
    assert job.filed() == [["step 1"]]


def test_an_error_stands_if_a_later_console_handler_shows_it_whole(job):
    script = """
        (brief := logging.StreamHandler()).format = lambda record: record.getMessage()
        log.addHandler(brief), logging.basicConfig(), log.error("broken", exc_info=OSError(28))
    """
    [record] = job.python(script, DISTLOG_PROFILE="quiet").records
    assert (record["message"], record["exception"]["type"]) == ("broken", "OSError")
