"""One measurement, in a fresh process: `record_cost.py CASE FOLDER` prints microseconds per call."""

import fcntl
import logging
import os
import sys
import time
from collections.abc import Callable
from typing import Any

Call = Callable[[int], None]
FIELDS = "%(asctime)s %(levelname)s %(name)s %(filename)s %(lineno)d %(message)s"
USUAL_FORMAT = "%(asctime)s %(levelname)s %(name)s %(message)s"
CONSTANT = {"rank": 0, "host": os.uname().nodename}
log = logging.getLogger("train")


def standard_call(i: int) -> None:
    log.info("step %d done", i, extra={"loss": 0.25, "lr": 3e-4})


def on_root(handler: logging.Handler, formatter: logging.Formatter | None = None) -> Call:
    handler.setFormatter(formatter)
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    return standard_call


def json_logger(path: str | None) -> Call:
    from pythonjsonlogger.json import JsonFormatter

    handler = logging.FileHandler(path) if path else logging.StreamHandler()
    return on_root(handler, JsonFormatter(FIELDS, static_fields=CONSTANT))


def json_logger_orjson(path: str) -> Call:
    from pythonjsonlogger.orjson import OrjsonFormatter

    return on_root(logging.FileHandler(path), OrjsonFormatter(FIELDS, static_fields=CONSTANT))


def plain_text(path: str) -> Call:
    return on_root(logging.FileHandler(path), logging.Formatter(FIELDS))


def floor(path: str) -> Call:
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    class Write(logging.Handler):
        def handle(self, record: logging.LogRecord) -> bool:
            return bool(os.write(descriptor, b"x" * 250 + b"\n"))

    return on_root(Write())


def floor_pipe(path: str) -> Call:
    class Write(logging.Handler):
        def handle(self, record: logging.LogRecord) -> bool:
            fcntl.lockf(2, fcntl.LOCK_EX, 1, 1)
            os.write(2, b"x" * 250 + b"\n")
            fcntl.lockf(2, fcntl.LOCK_UN, 1, 1)
            return True

    return on_root(Write())


def loguru(path: str) -> Call:
    from loguru import logger

    logger.remove()
    logger.add(path, serialize=True)
    bound = logger.bind(**CONSTANT)
    return lambda i: bound.info("step {} done", i, loss=0.25, lr=3e-4)


def structlog(path: str, call_site: bool = True) -> Call:
    import orjson
    import structlog

    steps = structlog.processors
    site = [steps.CallsiteParameterAdder([steps.CallsiteParameter.FILENAME, steps.CallsiteParameter.LINENO])]
    chain: list[Any] = [steps.add_log_level, steps.TimeStamper("iso"), *site * call_site]
    structlog.configure(
        processors=[*chain, steps.JSONRenderer(orjson.dumps)],
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=structlog.BytesLoggerFactory(open(path, "ab")),  # noqa: SIM115
    )
    bound = structlog.get_logger().bind(logger="train", **CONSTANT)
    return lambda i: bound.info("step %d done", i, loss=0.25, lr=3e-4)


def ours_file(path: str, **bound: int) -> Call:
    import distlogcfg

    distlogcfg.apply({"console": False, "file": {"dir": os.path.dirname(path)}})
    distlogcfg.bind(**bound)
    return standard_call


def after_basic_config(path: str) -> Call:
    """Another rank than the lead, as a launcher starts it under `cluster`."""
    import distlogcfg

    os.environ.update(RANK="1", LOCAL_RANK="1", WORLD_SIZE="2", DISTLOG_DIR=os.path.dirname(path))
    distlogcfg.apply("cluster")
    logging.basicConfig(level=logging.INFO)
    return standard_call


def ours(path: str, rank: int = 0) -> Call:
    import distlogcfg

    distlogcfg.apply(rank=rank, world_size=2)
    return standard_call


def hidden(path: str, rank: int = 0) -> Call:
    ours(path, rank)
    logging.basicConfig(level=logging.DEBUG)
    return standard_call


def as_lead(path: str, profile: str) -> None:
    import distlogcfg._api

    os.environ.update(RANK="0", LOCAL_RANK="0", WORLD_SIZE="2", DISTLOG_PROFILE=profile)
    os.chdir(os.path.dirname(path))
    distlogcfg._api.start(None, None, is_asked_for=False)  # as the variable does


def both_handlers(path: str, profile: str = "off") -> Call:
    """The commonest set-up, on the lead of a launched job."""
    as_lead(path, profile)
    handlers = [logging.FileHandler(path), logging.StreamHandler()]
    logging.basicConfig(level=logging.INFO, format=USUAL_FORMAT, handlers=handlers)
    return standard_call


class Colours(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        colour = 32 if record.levelno < logging.WARNING else 31
        return f"\x1b[{colour}m{super().format(record)}\x1b[0m"


def coloured(path: str, profile: str = "off") -> Call:
    """A console handler with a formatter of the program's own, which must run and be observed."""
    as_lead(path, profile)
    return on_root(logging.StreamHandler(), Colours(USUAL_FORMAT))


def rank_filter(path: str) -> Call:
    handler = logging.FileHandler(path)
    handler.addFilter(lambda record: record.levelno >= logging.WARNING)
    return on_root(handler)


CASES: dict[str, Callable[[str], Call]] = {
    "json_logger": json_logger,
    "json_logger_orjson": json_logger_orjson,
    "plain_text": plain_text,
    "floor": floor,
    "floor_pipe": floor_pipe,
    "json_logger_pipe": lambda path: json_logger(None),
    "loguru": loguru,
    "structlog": structlog,
    "structlog_no_site": lambda path: structlog(path, call_site=False),
    "file": ours_file,
    "file_bound": lambda path: ours_file(path, step=120),
    "file_basic": after_basic_config,
    "console": ours,
    "both_stock": both_handlers,
    "both_rank0": lambda path: both_handlers(path, "rank0"),
    "both_cluster": lambda path: both_handlers(path, "cluster"),
    "colour_stock": coloured,
    "colour_rank0": lambda path: coloured(path, "rank0"),
    "disabled": lambda path: standard_call,
    "hidden_rank": lambda path: hidden(path, rank=1),
    "hidden_worker": hidden,
    "rank_filter": rank_filter,
}


def measure(call: Call, calls: int) -> float:
    """The best of five batches, since noise only ever adds time."""
    batches = []
    for batch in range(5):
        start = time.perf_counter()
        for i in range(batch * calls, (batch + 1) * calls):
            call(i)
        batches.append(time.perf_counter() - start)
    return min(batches) / calls * 1e6


if __name__ == "__main__":
    case, folder = sys.argv[1:]
    call = CASES[case](os.path.join(folder, "log"))
    if case == "hidden_worker" and os.fork():
        os.wait()
    else:
        cost = measure(call, 100_000 if case.startswith(("disabled", "hidden")) else 4_000)
        os.write(1, str(cost).encode())  # a rank's print would be hidden
