"""Whatever libraries do to logging, each record appears once, and their own handlers are unharmed."""

import sys

import pytest
from harness import as_rank

APPLY = "import distlogcfg; distlogcfg.apply()\n"
THEIR_DICT = {
    "version": 1,
    "handlers": {"out": {"class": "logging.StreamHandler", "stream": "ext://sys.stdout"}},
    "loggers": {"app": {"handlers": ["out"], "level": "INFO", "propagate": False}},
}
SET_UPS = {
    "own handler that also propagates": "log.addHandler(logging.StreamHandler())",
    "own handler on stdout": "log.addHandler(logging.StreamHandler(sys.stdout)); log.propagate = False",
    "two handlers": "[log.addHandler(logging.StreamHandler(stream)) for stream in (sys.stdout, sys.stderr)]",
    "basicConfig": "logging.basicConfig(level=logging.DEBUG)",
    "basicConfig with force": "logging.basicConfig(level=logging.ERROR, force=True)",
    "root's handlers cleared": "logging.root.handlers.clear()",
    "dictConfig": f"import logging.config; logging.config.dictConfig({THEIR_DICT})",
    "a file handler on /dev/stdout": "log.addHandler(logging.FileHandler('/dev/stdout', delay=True))",
    "rich": "from rich.logging import RichHandler; logging.basicConfig(handlers=[RichHandler()])",
}
SPEAK = "\nlog.debug('detail'); log.info('routine'); log.error('broken')"


@pytest.mark.parametrize("is_applied_first", [True, False])
@pytest.mark.parametrize("set_up", SET_UPS.values(), ids=SET_UPS)
def test_each_record_appears_once_in_the_profiles_format(job, set_up, is_applied_first):
    result = job.python(APPLY * is_applied_first, set_up, APPLY * (not is_applied_first), SPEAK, **as_rank(0))
    assert (result.messages(), result.stdout) == (["routine", "broken"], "")


def test_a_dictconfig_that_disables_existing_loggers_hides_no_error(job):
    result = job.python(APPLY, "import logging.config; logging.config.dictConfig({'version': 1})", SPEAK)
    assert result.messages() == ["routine", "broken"]


def test_a_named_logger_keeps_the_profiles_level_and_any_other_can_be_quieter(job):
    result = job.python(
        """
        import distlogcfg
        distlogcfg.apply({"loggers": {"app": "DEBUG"}})
        for name in ("app", "app.inner", "other"):
            logging.getLogger(name).setLevel(logging.ERROR)
            logging.getLogger(name).info(name)
        logging.getLogger("loud").setLevel(logging.DEBUG)
        logging.getLogger("loud").debug("loud")
        """
    )
    assert [record["message"] for record in result.records][1:] == ["app"]


def test_the_programs_file_handlers_get_exactly_what_they_would_without_us(job):
    script = """
        early = logging.FileHandler("early.log", "w")
        logging.getLogger("app.data").addHandler(early)
        logging.getLogger("app.data").setLevel(logging.DEBUG)
        logging.getLogger("app.data").debug("before")
        if sys.argv[1:]:
            import distlogcfg
            distlogcfg.apply(sys.argv[1], rank=int(sys.argv[2]))
        logging.basicConfig(filename="late.log", filemode="w", level=logging.INFO)
        for name in ("app", "app.data", "urllib3"):
            for level in (10, 20, 30):
                logging.getLogger(name).log(level, "%s at %d", name, level)
    """

    def files(*arguments):
        job.python(script, args=arguments)
        return [(job.folder / name).read_text() for name in ("early.log", "late.log")]

    stock = files()
    assert [text.count("\n") for text in stock] == [4, 7]
    assert files("quiet", 1) == files("debug-rank0", 0) == stock


def test_a_filter_that_redacts_on_a_console_handler_still_does(job):
    result = job.python(
        APPLY,
        """
        def redact(record):
            record.msg = record.msg.replace("hunter2", "***")
            return True
        handler = logging.StreamHandler()
        handler.addFilter(redact)
        log.addHandler(handler)
        log.info("password hunter2")
        """,
    )
    assert result.messages() == ["password ***"]


@pytest.mark.parametrize("is_applied_first", [True, False])
def test_another_wrapper_of_the_same_method_sees_every_record(job, is_applied_first):
    wrap = """
        inner = logging.Logger.callHandlers
        def outer(logger, record):
            os.write(1, f"{logger.name} {record.getMessage()}\\n".encode())
            inner(logger, record)
        logging.Logger.callHandlers = outer
        log.setLevel(logging.INFO)
    """
    result = job.python(APPLY * is_applied_first, wrap, APPLY * (not is_applied_first), SPEAK, **as_rank(1))
    assert (result.stdout, result.messages()) == ("app routine\napp broken\n", ["broken"])


@pytest.mark.parametrize(
    "set_up",
    [
        "logging.root.addHandler(handlers.QueueHandler(line))",
        "log.addHandler(handlers.QueueHandler(line)); log.propagate = False",
        "log.addHandler(handlers.MemoryHandler(9, target=console)); log.addHandler(file)",
    ],
)
def test_a_console_handler_behind_a_queue_or_a_buffer_doubles_nothing(job, set_up):
    result = job.python(
        APPLY,
        """
        import logging.handlers as handlers, queue
        line, console, file = queue.Queue(), logging.StreamHandler(), logging.FileHandler("own.log")
        listener = handlers.QueueListener(line, console, file)
        listener.start()
        log.setLevel(logging.INFO)
        """,
        set_up,
        SPEAK,
        "listener.stop()",
    )
    assert result.messages() == ["routine", "broken"]
    assert (job.folder / "own.log").read_text() == "routine\nbroken\n"


def test_a_tee_round_stderr_gets_what_the_last_resort_writes(job):
    result = job.python(
        APPLY,
        """
        class Tee:
            def write(self, text):
                open("tee.log", "a").write(text)
                return sys.__stderr__.write(text)
            def flush(self):
                sys.__stderr__.flush()
        sys.stderr = Tee()
        """,
        SPEAK,
    )
    assert result.messages() == ["routine", "broken"]
    assert (job.folder / "tee.log").read_text() == "routine\nbroken\n"


def test_a_stderr_that_logs_what_it_is_given_does_not_loop(job):
    result = job.python(
        APPLY,
        """
        class ToLogger:
            def write(self, text):
                if text.strip():
                    logging.getLogger("stderr").error(text.strip())
            def flush(self):
                pass
        log.info("first")
        sys.stderr = ToLogger()
        """,
        SPEAK,
        "print('native', file=sys.stderr)",
    )
    assert (result.messages(), result.messages("stderr")) == (["first", "routine", "broken"], ["native"])


SWALLOWERS = {
    "nowhere": "sys.stderr = open(os.devnull, 'w')",
    "a tee": """
        class Tee:
            def __init__(self, *streams):
                self.streams = streams
            def write(self, text):
                [stream.write(text) for stream in self.streams]
            def flush(self):
                [stream.flush() for stream in self.streams]
        sys.stderr = Tee(open(os.devnull, "w"), sys.stderr)
    """,
}


@pytest.mark.parametrize("replace", SWALLOWERS.values(), ids=SWALLOWERS)
def test_wherever_stderr_leads_an_error_and_a_crash_show_once(job, replace):
    result = job.python(APPLY, replace, SPEAK, "1 / 0", code=1, **as_rank(1))
    assert [record["level"] for record in result.records] == ["ERROR", "CRITICAL"]


@pytest.mark.parametrize("also", ["pass", "super().emit(record)"])
def test_a_stream_handler_that_sends_alerts_still_does(job, also):
    result = job.python(
        APPLY,
        f"""
        class Alert(logging.StreamHandler):
            def emit(self, record):
                os.write(1, record.getMessage().encode() + b"\\n")
                {also}
        logging.basicConfig(level=logging.INFO, handlers=[Alert()])
        """,
        SPEAK,
        **as_rank(1),
    )
    assert (result.stdout, result.messages()) == ("routine\nbroken\n", ["broken"])


def test_a_later_handler_finds_what_the_consoles_formatter_left_on_the_record(job):
    result = job.python(
        APPLY,
        """
        logging.basicConfig(format="%(asctime)s %(message)s")
        handler = logging.Handler()
        handler.emit = lambda record: os.write(1, f"{record.message} {len(record.asctime)}\\n".encode())
        logging.root.addHandler(handler)
        """,
        SPEAK,
    )
    assert result.stdout == "broken 23\n"


def test_a_handler_that_is_assigned_gets_its_records(job):
    assign = "log.handlers = [logging.FileHandler('own.log')]"
    job.python(APPLY, "log.setLevel(20); log.info('early')", assign, "log.info('late')", **as_rank(1))
    assert (job.folder / "own.log").read_text() == "late\n"


def test_a_record_that_a_child_sends_back_through_a_queue_shows_once(job):
    result = job.python(
        """
        import logging.handlers, multiprocessing
        def child(line):
            logging.root.addHandler(logging.handlers.QueueHandler(line))
            log.error("broken")
        if __name__ == "__main__":
            context = multiprocessing.get_context("spawn")
            context.Process(target=child, args=[line := context.Queue()]).start()
            logging.basicConfig(filename="own.log", format="%(message)s")
            log.handle(line.get())
        """,
        DISTLOG_PROFILE="quiet",
    )
    assert [(record["role"], record["message"]) for record in result.records] == [("child", "broken")]
    assert (job.folder / "own.log").read_text() == "broken\n"


def test_pytests_caplog_and_capsys_are_unharmed(job):
    job.script(
        """
        def test_caplog(caplog):
            log.info("below root's level")
            with caplog.at_level(logging.DEBUG):
                log.debug("detail")
            log.warning("unusual")
            assert caplog.messages == ["detail", "unusual"]

        def test_capsys(capsys):
            print("result")
            assert capsys.readouterr().out == "result\\n"
        """,
        name="test_theirs.py",
    )
    for rank in (0, 1):
        command = [sys.executable, "-m", "pytest", "-q", "--junitxml=result.xml", "test_theirs.py"]
        job.run(*command, DISTLOG_PROFILE="quiet", PYTEST_DISABLE_PLUGIN_AUTOLOAD=1, **as_rank(rank))
        assert 'failures="0" skipped="0" tests="2"' in (job.folder / "result.xml").read_text()


WARN = """
    import warnings
    def old():
        warnings.warn("use new()", FutureWarning, stacklevel=2)
"""


@pytest.mark.parametrize("capture", ["", "logging.captureWarnings(True); logging.basicConfig()"])
def test_a_warning_is_one_record_with_its_category_and_caller(job, capture):
    result = job.python(WARN, capture or "pass", "old()", DISTLOG_PROFILE="quiet")
    [record] = result.records
    assert (record["logger"], record["level"], record["message"]) == ("py.warnings", "WARNING", "use new()")
    assert (record["category"], record["caller"]) == ("FutureWarning", "job.py:9")


def test_the_users_warning_filters_still_hold(job):
    result = job.python(
        WARN,
        """
        old()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            old()
        print(len(caught))
        warnings.simplefilter("error")
        try:
            old()
        except FutureWarning:
            print("raised")
        """,
        DISTLOG_PROFILE="default",
        PYTHONWARNINGS="ignore::FutureWarning",
    )
    assert (result.stdout, result.stderr) == ("1\nraised\n", "")
