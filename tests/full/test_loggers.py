"""Other logging libraries, on two ranks."""

import pytest
from harness import needs

pytestmark = pytest.mark.libraries
SPEAK = "log.debug('detail'); log.info('routine'); log.error('broken')"


@needs("mmengine")
def test_mmengines_logger_is_governed_and_keeps_its_own_file(job):
    script = """
        from mmengine.logging import MMLogger
        log = MMLogger.get_instance("run", log_file=sys.argv[1])
    """
    job.python(script, SPEAK, args=["stock.log"])
    run = job.two_ranks(script, SPEAK, args=["own.log"])
    assert (run.said("mmengine"), run.stdout) == ([(0, "broken"), (0, "routine"), (1, "broken")], "")
    assert job.filed("mmengine") == [["routine", "broken"]] * 2
    stock, own = (
        [line.partition(" - ")[2] for line in (job.folder / name).open()] for name in ("stock.log", "own.log")
    )
    assert own == stock != []


LOGURU = """
    from loguru import logger
    logger.add(f"loguru{os.environ.get('RANK')}.log", format="{level} {function}:{line} {message} {extra}")
"""


@needs("loguru")
@pytest.mark.parametrize("sink", ["", "logger.add(sys.stdout, colorize=True)"])
def test_loguru_gives_records_with_its_level_caller_extras_and_exception(job, sink):
    speak = """
        logger.debug("detail"), logger.bind(step=3, name="a").success("saved")
        try:
            1 / 0
        except ZeroDivisionError:
            logger.exception("broken")
    """
    job.python(LOGURU, sink, speak)
    run = job.two_ranks(LOGURU, sink, speak)
    saved, broken, other = run.of("__main__")
    assert (saved["level"], saved["step"], saved["extra_name"], saved["rank"]) == ("SUCCESS", 3, "a", 0)
    assert (broken["exception"]["type"], other["rank"], run.stdout) == ("ZeroDivisionError", 1, "")
    stock = (job.folder / "loguruNone.log").read_text()
    assert f"<module>:{saved['caller'].removeprefix('job.py:')} saved" in stock
    assert (job.folder / "loguru1.log").read_text() == stock


@needs("loguru")
@pytest.mark.parametrize("sink", ["", "logger.remove(0); logger.add(sys.stderr, enqueue=True)"])
def test_the_bridge_to_loguru_gives_each_record_once(job, sink):
    bridge = """
        class Bridge(logging.Handler):
            def emit(self, record):
                frame, depth = sys._getframe(1), 1
                while frame.f_code.co_filename == logging.__file__:
                    frame, depth = frame.f_back, depth + 1
                logger.opt(depth=depth, exception=record.exc_info).log(record.levelname, record.getMessage())
        logging.basicConfig(handlers=[Bridge()], level=0)
        logger.configure(extra={"team": "vision"})
    """
    job.python(LOGURU, sink, bridge, SPEAK)
    run = job.two_ranks(LOGURU, sink, bridge, SPEAK)
    said = [
        (record["rank"], record["logger"], record["message"])
        for record in run.records
        if "distlog" not in record
    ]
    assert said == [(0, "app", "routine"), (0, "app", "broken"), (1, "app", "broken")]
    assert sink or {record["team"] for record in run.of()} == {"vision"}
    assert (job.folder / "loguru1.log").read_text() == (job.folder / "loguruNone.log").read_text()


@needs("structlog")
@pytest.mark.parametrize("level", ["INFO", "CRITICAL"])
@pytest.mark.parametrize(
    "renderer",
    [
        "structlog.dev.ConsoleRenderer()",
        "structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)",
        "structlog.processors.JSONRenderer()",
        "structlog.processors.format_exc_info, structlog.processors.JSONRenderer()",
    ],
)
def test_structlogs_event_is_the_message_unless_a_processor_masks_it(job, renderer, level):
    run = job.two_ranks(
        f"""
        import structlog
        from structlog.stdlib import ProcessorFormatter
        def mask(logger, method, event):
            return {{key: "(gone)" if key == "locker" else value for key, value in event.items()}}
        structlog.configure(
            [structlog.stdlib.add_log_level, ProcessorFormatter.wrap_for_formatter],
            logger_factory=structlog.stdlib.LoggerFactory(),
        )
        logging.basicConfig(level=logging.INFO)
        [handler] = logging.root.handlers
        steps = [ProcessorFormatter.remove_processors_meta, mask, {renderer}]
        handler.setFormatter(ProcessorFormatter(processors=steps)), handler.setLevel("{level}")
        try:
            1 / 0
        except ZeroDivisionError:
            structlog.get_logger("app").error("no login", user="ann", locker=os.environ['PIN'], exc_info=True)
        structlog.get_logger("app.new").error("logged in", user="bob")
        """,
        PIN="hunter2",
    )
    masked, whole = run.of()[0], run.of("app.new")[0]
    assert all(part in masked["message"] for part in ("no login", "ann", "(gone)"))
    assert (whole["message"], whole["user"], whole["caller"]) == ("logged in", "bob", "job.py:20")
    assert "hunter2" not in run.stderr + str(job.files())


@needs("submitit")
def test_submitits_local_tasks_are_ranks(job):
    job.python(
        """
        import submitit
        executor = submitit.LocalExecutor("submitit")
        executor.update_parameters(tasks_per_node=2, timeout_min=2)
        executor.submit(lambda: logging.getLogger("app").info("working")).results()
        """,
        DISTLOG_PROFILE="cluster",
    )
    found = job.report("distlogs")
    assert (found["launcher"], found["world_size"], found["status"]) == ("submitit", 2, "finished")
    assert job.filed() == [["working"]] * 2
