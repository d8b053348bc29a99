"""apply, render, identity, bind and reset."""

import json

import pytest
from harness import as_rank, events, parse
from test_boot import BROKEN, MISTAKES

import distlogcfg

APPLY = "import distlogcfg\n"
BUILT_IN = ["default", "rank0", "quiet", "debug-rank0", "all-ranks", "cluster", "debug-hang", "live", "off"]


def test_only_the_documented_names_are_exported():
    classes = "ConsoleHandler JsonFormatter LevelFilter ProfileError RankFileHandler RankFilter TextFormatter"
    names = f"{classes} WorkerFilter apply bind identity pin render reset".split()
    assert dir(distlogcfg) == names
    assert all(getattr(distlogcfg, name).__doc__ for name in names)


def test_a_job_imports_no_torch_no_reader_and_starts_no_thread(job):
    script = """
        import threading
        distlogcfg.apply("cluster"); log.warning("hello"); distlogcfg.render("debug-rank0")
        unwanted = ("torch", "rich", "numpy", "distlogcfg._cli", "distlogcfg._reader")
        print([name for name in sys.modules if name.startswith(unwanted)], threading.active_count())
    """
    assert job.python(APPLY, script).stdout == "[] 1\n"


TALK = """
    def talk():
        for name in ("app", "app.data", "all_ranks", "urllib3.pool", "other"):
            logger = logging.getLogger(name)
            print(name, logger.getEffectiveLevel() if os.getpid() == parent else "", file=levels)
            for level in (10, 20, 30, 40):
                logger.log(level, "level %d", level, extra={"by": os.getpid() == parent})
    parent, levels = os.getpid(), open(1, "w", 1, closefd=False)
    talk()
    if not os.fork():
        talk()
        os._exit(0)
    os.wait()
"""
CUSTOM = {
    "loggers": {"app.data": "DEBUG"},
    "fields": {"team": "vision"},
    "rules": [{"ranks": 2, "loggers": {"other": 20}}],
}


@pytest.mark.parametrize("profile", ["default", "quiet", "debug-rank0", "all-ranks", CUSTOM])
@pytest.mark.parametrize("rank", [0, 2])
def test_stock_dictconfig_gives_the_same_levels_and_lines(job, profile, rank):
    config = job.python(
        APPLY, f"import json; print(json.dumps(distlogcfg.render({profile!r}, rank={rank}, world_size=4)))"
    )
    job.write("config.json", config.stdout)
    ours = job.python(f"import distlogcfg; distlogcfg.apply({profile!r}, rank={rank}, world_size=4)", TALK)
    stock = job.python(
        "import json, logging.config; logging.config.dictConfig(json.load(open('config.json')))", TALK
    )

    def lines(result):
        records = [record for record in result.records if record["logger"] != "distlogcfg"]
        # Only apply() shares repeats between processes, so a child's warnings are left out.
        records = [record for record in records if record["by"] or record["level"] != "WARNING"]
        return [{**record, "time": None, "pid": None} for record in records]

    assert lines(ours) == lines(stock) != []
    assert ours.stdout == stock.stdout


@pytest.mark.parametrize("profile", BUILT_IN)
def test_render_gives_plain_data_and_changes_nothing(job, profile):
    script = f"""
        import json, logging.config
        before = dict(os.environ), distlogcfg.identity()
        config = distlogcfg.render("{profile}", rank=1, world_size=2)
        assert json.loads(json.dumps(config)) == config
        assert (dict(os.environ), distlogcfg.identity()) == before and os.listdir() == ["job.py"]
        logging.config.dictConfig(config)
    """
    assert job.python(APPLY, script).stderr == ""


def test_the_variable_beats_the_argument_and_off_is_a_kill_switch(job):
    script = """
        distlogcfg.apply("all-ranks")
        log.info("routine"), log.warning("careful"), print("NCCL_DEBUG" in os.environ)
    """
    assert job.python(APPLY, script, DISTLOG_PROFILE="quiet").messages() == ["careful"]
    assert job.python(APPLY, script, DISTLOG_PROFILE="").messages() == ["routine", "careful"]
    off = job.python(APPLY, script, DISTLOG_PROFILE="off", DISTLOG_LEVEL="nonsense")
    assert (off.stderr, off.stdout) == ("careful\n", "False\n")


@pytest.mark.parametrize(
    "bad", ["'quite'", "{'levle': 'INFO'}", "{'dictconfig': {'handlers': {'x': {'class': 'no.Such'}}}}", "42"]
)
def test_a_bad_profile_raises_and_changes_nothing(job, bad):
    script = f"""
        distlogcfg.apply("debug-rank0")
        before = dict(os.environ)
        try:
            distlogcfg.apply({bad}, rank=3)
        except distlogcfg.ProfileError:
            log.debug("still in force")
        assert dict(os.environ) == before
    """
    assert job.python(APPLY, script).said() == [(0, "still in force")]


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        *MISTAKES,
        ({"DISTLOG_FORMAT": "jsno"}, "apply() ignores the DISTLOG_ variables: DISTLOG_FORMAT"),
    ],
)
def test_a_mistake_in_the_variables_is_one_message_and_the_programs_own_profile_holds(job, variables, cause):
    job.write("broken.yaml", BROKEN)
    script = "import distlogcfg; distlogcfg.apply('debug-rank0', rank=0, world_size=2); log.debug('detail')"
    message, records = job.python(script, **variables).stderr.split("\n", 1)
    assert message.startswith("distlogcfg: ") and cause in message
    assert [(record["world_size"], record["message"]) for record in parse(records)][1:] == [(2, "detail")]


def test_a_mistake_in_the_programs_own_profile_raises_whatever_the_variables_are(job):
    result = job.python("import distlogcfg; distlogcfg.apply('quite')", code=1, DISTLOG_LEVEL="DEBUG")
    assert "did you mean 'quiet'?" in result.stderr.splitlines()[-1] and "ignores" not in result.stderr


@pytest.mark.parametrize(
    "arguments", [{"rank": -1}, {"rank": "0"}, {"world_size": 0}, {"rank": 2, "world_size": 2}]
)
def test_an_impossible_rank_is_refused(arguments):
    with pytest.raises(ValueError, match=r"rank|world_size"):
        distlogcfg.render(**arguments)


def test_applying_again_replaces_the_profile_and_gives_the_users_variables_back(job):
    script = """
        for profile in ("quiet", "quiet", "default", "default"):
            distlogcfg.apply(profile)
            log.info(profile)
            print(os.environ["NCCL_DEBUG"])
    """
    result = job.python(APPLY, script, NCCL_DEBUG="INFO")
    assert result.messages() == ["default", "default"]
    assert result.stdout.split() == ["WARN", "WARN", "INFO", "INFO"]
    assert len(events(result.records, "start")) == 1


def test_reset_undoes_everything(job):
    script = """
        import builtins, faulthandler, multiprocessing.spawn, signal, threading, tqdm, warnings
        import logging.config
        def state():
            owners = [logging.Logger, logging, sys, warnings, threading, builtins, type(os.environ),
                      tqdm.tqdm, multiprocessing.process.BaseProcess, multiprocessing.spawn, logging.config]
            return (
                [{k: v for k, v in vars(owner).items() if callable(v) or k in ("stdout", "__init__")}
                 for owner in owners],
                dict(os.environ), list(sys.meta_path), log.getEffectiveLevel(),
                log.isEnabledFor(20), faulthandler.is_enabled(), signal.getsignal(signal.SIGTERM),
            )
        before = state()
        distlogcfg.apply("cluster", rank=1, world_size=2)
        logging.error("adds a console handler to root")
        assert state() != before
        distlogcfg.reset()
        distlogcfg.reset()
        assert state() == before
        assert distlogcfg.identity().rank == 0
        log.warning("plain again")
    """
    result = job.python(APPLY, script, NCCL_DEBUG="VERSION")
    assert result.stderr.splitlines()[1:] == ["plain again"]
    assert job.files()["rank00001"][-1]["distlog"] == {"event": "detach"}


def test_identity_is_frozen_and_needs_no_apply(job):
    script = """
        import dataclasses, json
        identity = distlogcfg.identity()
        try:
            identity.rank = 0
        except dataclasses.FrozenInstanceError:
            print(json.dumps(dataclasses.asdict(identity)))
    """
    identity = json.loads(
        job.python(APPLY, script, **as_rank(3, TORCHELASTIC_RUN_ID="x", TORCHELASTIC_RESTART_COUNT=2)).stdout
    )
    del identity["host"], identity["pid"]
    assert identity == {
        "rank": 3,
        "local_rank": 3,
        "world_size": 4,
        "role": "main",
        "worker": None,
        "attempt": 2,
        "launcher": "torchrun",
    }


def test_fields_win_in_order_and_bind_restores(job):
    script = """
        distlogcfg.apply({"fields": dict.fromkeys("abcd", "profile")})
        distlogcfg.bind(b="bound", c="bound", d="bound", step=1)
        log.info({"message": "one", "c": "dict", "d": "dict"}, extra={"d": "extra", "rank": 7})
        with distlogcfg.bind(step=2, b=None):
            log.info("two")
        log.info("three")
    """
    one, two, three = job.python(APPLY, script).of()
    assert [one[key] for key in ("message", *"abcd", "rank", "extra_rank")] == [
        "one",
        "profile",
        "bound",
        "dict",
        "extra",
        0,
        7,
    ]
    assert [(record["step"], record["b"]) for record in (two, three)] == [(2, "profile"), (1, "bound")]


def test_labels_and_rules_follow_a_rank_that_changes_in_a_running_process(job):
    script = """
        log.info("alone")
        os.environ.update(RANK="5", LOCAL_RANK="1", WORLD_SIZE="8", NODE_RANK="1", LOCAL_WORLD_SIZE="4")
        log.info("hidden")
        log.warning("%s", os.environ["NCCL_DEBUG"])
        log.info("hidden, and now cached as such")
        os.environ["RANK"] = "0"
        log.debug("lead again: %s", distlogcfg.identity().launcher)
        distlogcfg.apply(rank=6)
        log.info("hidden")
        log.warning("stated")
    """
    result = job.python(APPLY, script, DISTLOG_PROFILE="debug-rank0")
    assert [(record["rank"], record["world_size"], record["message"]) for record in result.of()] == [
        (0, 1, "alone"),
        (5, 8, "WARN"),
        (0, 8, "lead again: ray"),
        (6, 8, "stated"),
    ]


@pytest.mark.parametrize(("stated", "role"), [(1, "child"), (3, "main")])
def test_a_child_becomes_a_rank_by_stating_another_than_its_parents(job, stated, role):
    script = f"os.wait() if os.fork() else (distlogcfg.apply(rank={stated}), log.error('x'))"
    [record] = job.python(APPLY, "distlogcfg.apply()", script, **as_rank(1)).records
    assert (record["rank"], record["role"]) == (stated, role)


def test_the_filters_and_the_formatter_work_alone_in_a_dictconfig(job):
    script = """
        import logging.config, multiprocessing
        logging.config.dictConfig({
            "version": 1, "disable_existing_loggers": False,
            "formatters": {"json": {"()": "distlogcfg.JsonFormatter", "static_fields": {"team": "vision"}}},
            "filters": {"rank": {"()": "distlogcfg.RankFilter", "ranks": "1-2", "always": "error"},
                        "worker": {"()": "distlogcfg.WorkerFilter"}},
            "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "json",
                                     "filters": ["rank", "worker"]}},
            "root": {"level": "INFO", "handlers": ["console"]},
        })
        def talk():
            log.info("info"); log.warning("warning"); log.error("error")
        talk()
        child = multiprocessing.get_context("fork").Process(target=talk)
        child.start(); child.join()
    """
    heard = [
        [(record["role"], record["message"]) for record in job.python(script, **as_rank(rank)).of()]
        for rank in (0, 2)
    ]
    assert heard[0] == [("main", "error"), ("child", "error")]
    assert heard[1] == [
        ("main", "info"),
        ("main", "warning"),
        ("main", "error"),
        ("child", "warning"),
        ("child", "error"),
    ]
