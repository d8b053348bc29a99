"""Profiles that bring handlers of their own, and plain dictConfig files."""

import socket

import pytest
from harness import ROOT, as_rank, events, parse, strict

PLAIN = """
    version: 1
    formatters:
      brief: {format: "%(rank)s %(role)s %(name)s %(levelname)s %(message)s"}
    handlers:
      out: {class: logging.StreamHandler, stream: "ext://sys.stdout", formatter: brief}
      audit: {class: logging.FileHandler, filename: "audit{rank}.log", mode: w, formatter: brief}
    root: {level: INFO, handlers: [out]}
    loggers:
      app.data: {level: DEBUG}
      audit: {level: INFO, handlers: [audit], propagate: no}
"""
SPEAK = """
    for name in ("app", "app.data", "audit"):
        for level in (10, 20, 30):
            logging.getLogger(name).log(level, "said")
"""
WITH_WORKER = """
    import multiprocessing
    def work():
        log.info("routine"), log.warning("from child")
    if __name__ == "__main__":
        log.info("before")
        process = multiprocessing.get_context(sys.argv[1]).Process(target=work)
        process.start(), process.join()
        log.info("after")
"""


def test_a_plain_dictconfig_keeps_its_handlers_formats_and_levels_on_the_lead(job):
    result = job.python(SPEAK, DISTLOG_PROFILE=job.write("ops.yaml", PLAIN), **as_rank(0))
    lines = ["app INFO", "app WARNING", "app.data DEBUG", "app.data INFO", "app.data WARNING"]
    assert (result.stdout.splitlines(), result.stderr) == ([f"0 main {line} said" for line in lines], "")
    assert (job.folder / "audit0.log").read_text() == "0 main audit INFO said\n0 main audit WARNING said\n"


def test_a_plain_dictconfig_gains_defaults_choice_of_ranks_and_workers(job):
    path = job.write("ops.yaml", PLAIN)
    other = job.python(SPEAK, DISTLOG_PROFILE=path, **as_rank(2))
    assert other.stdout == "2 main app WARNING said\n2 main app.data WARNING said\n"
    lead = job.python(WITH_WORKER, args=["spawn"], DISTLOG_PROFILE=path)
    assert lead.stdout == "0 main app INFO before\n0 child app WARNING from child\n0 main app INFO after\n"


def test_a_crash_shows_once_under_a_plain_dictconfig(job):
    result = job.python("1 / 0", code=1, DISTLOG_PROFILE=job.write("ops.yaml", PLAIN), **as_rank(2))
    assert result.stdout.count("Traceback") == 1 and result.stderr == ""


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.parametrize(
    "handler",
    ["class: logging.FileHandler, mode: w", "class: logging.handlers.RotatingFileHandler, maxBytes: 100000"],
)
def test_a_profiles_handler_gets_what_the_file_would_and_workers_append(job, handler, method):
    path = job.write(
        "site.yaml", f"dictconfig: {{handlers: {{own: {{{handler}, filename: 'own{{rank}}.log'}}}}}}"
    )
    job.python(WITH_WORKER, args=[method], DISTLOG_PROFILE=path, **as_rank(1))
    start, *said, end = parse((job.folder / "own1.log").read_text())
    assert [record["message"] for record in said] == ["before", "routine", "from child", "after"]
    assert (start["distlog"]["event"], end["distlog"]["event"]) == ("start", "exit")


def test_a_profiles_handler_that_fails_is_one_notice(job):
    path = job.write(
        "site.yaml", "dictconfig: {handlers: {own: {class: logging.FileHandler, filename: /dev/full}}}"
    )
    result = job.python("for number in range(100): log.info('%d', number)", DISTLOG_PROFILE=path)
    assert len(result.messages()) == 100 and len(events(result.records, "sink_failed")) == 1


def test_the_syslog_example_forwards_warnings_from_any_rank(job):
    with socket.socket(type=socket.SOCK_DGRAM) as collector:
        collector.bind(("127.0.0.1", 0))
        collector.settimeout(30)
        result = job.python(
            "log.info('routine'); log.error('broken')",
            DISTLOG_PATH=ROOT / "configs/examples",
            DISTLOG_PROFILE="quiet,syslog",
            SYSLOG_HOST="127.0.0.1",
            SYSLOG_PORT=collector.getsockname()[1],
            **as_rank(3),
        )
        priority, _, line = collector.recv(65536).decode().partition(">")
    assert priority == f"<{16 * 8 + 3}"  # local0, error
    assert [strict(line.removeprefix("distlogcfg: "))] == result.records


@pytest.mark.parametrize(("example", "speakers"), [("pipeline", [3]), ("per-node", [0, 2]), ("site", [0])])
def test_the_examples_choose_their_speakers(job, example, speakers):
    variables = {"DISTLOG_PROFILE": ROOT / f"configs/examples/{example}.yaml", "SCRATCH": job.folder}
    results = [
        job.python("log.info('x')", **variables, **as_rank(rank, LOCAL_RANK=rank % 2)) for rank in range(4)
    ]
    assert [record["rank"] for result in results for record in result.of()] == speakers


def test_a_forked_child_builds_its_handlers_after_other_libraries_fork_hooks(job):
    handler = """
        import concurrent.futures, logging, signal
        def build():
            signal.alarm(20)
            with concurrent.futures.ThreadPoolExecutor() as pool:  # its lock is held across a fork
                pool.submit(int).result()
            return logging.NullHandler()
    """
    job.write("parts.py", handler)
    path = job.write("site.yaml", "dictconfig: {handlers: {own: {(): parts.build}}}")
    assert job.python(WITH_WORKER, args=["fork"], DISTLOG_PROFILE=path).messages()[1] == "from child"


def test_a_spawned_child_that_cannot_build_a_handler_still_runs(job):
    job.write(
        "parts.py", "import logging, sys\nclass Own(logging.NullHandler): assert '-c' not in sys.orig_argv"
    )
    path = job.write("site.yaml", "dictconfig: {handlers: {own: {class: parts.Own}}}")
    result = job.python(WITH_WORKER, args=["spawn"], DISTLOG_PROFILE=path)
    assert "from child" in result.messages() and len(events(result.records, "notice")) == 1
