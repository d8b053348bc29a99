"""Exceptions that nobody catches, and signals."""

import signal
import sys

import pytest
from harness import as_rank, events, needs, wait_for

CLUSTER = {"DISTLOG_PROFILE": "cluster", **as_rank(1)}
FAIL = """
    def fail():
        try:
            {}["shard"]
        except KeyError as cause:
            raise RuntimeError("cannot load") from cause
"""
IN_CHILD = """
    import multiprocessing
    if __name__ == "__main__":
        process = multiprocessing.get_context("{}").Process(target=fail)
        process.start(), process.join()
        sys.exit(process.exitcode + 10)
"""


@pytest.mark.parametrize(
    ("where", "role", "code"),
    [
        ("fail()", "main", 1),
        ("import threading; threading.Thread(target=fail).start()", "main", 0),
        *((IN_CHILD.format(method), "child", 11) for method in ("fork", "spawn", "forkserver")),
    ],
    ids=["main", "thread", "fork", "spawn", "forkserver"],
)
def test_an_uncaught_exception_is_one_record_on_the_console_and_in_the_file(job, where, role, code):
    [record] = job.python(FAIL, where, code=code, **CLUSTER).records
    assert (record["level"], record["rank"], record["role"]) == ("CRITICAL", 1, role)
    assert (record["exception"]["type"], record["exception"]["message"]) == ("RuntimeError", "cannot load")
    assert "KeyError: 'shard'" in record["exception"]["traceback"]
    assert events(job.files()["rank00001"], "crash") == [record]


@pytest.mark.skipif(sys.version_info < (3, 11), reason="needs exception groups")
def test_an_exception_group_keeps_its_members(job):
    [record] = job.python(
        "raise ExceptionGroup('both', [KeyError('a'), OSError('b')])", code=1, **CLUSTER
    ).records
    assert (
        "KeyError: 'a'" in record["exception"]["traceback"]
        and "OSError: b" in record["exception"]["traceback"]
    )


@pytest.mark.parametrize("profile", ["console: false", "level: off", "loggers: {distlogcfg: off}"])
def test_a_crash_that_no_console_shows_prints_as_ever(job, profile):
    result = job.python("1 / 0", code=1, DISTLOG_PROFILE=job.write("mute.yaml", profile))
    assert result.stderr.startswith("Traceback") and result.stderr.endswith("division by zero\n")


@pytest.mark.parametrize("ending", ["sys.exit(7)", "sys.exit('bad flag')"])
def test_exit_codes_work_as_before(job, ending):
    stock, ours = job.python(ending, code=None), job.python(ending, code=None, **CLUSTER)
    assert stock.code != 0 and ours == stock


def test_ctrl_c_is_as_before_in_a_lone_program_and_is_a_record_in_a_rank(job):
    script = "import signal; signal.raise_signal(signal.SIGINT)"
    assert job.python(script, code=-2, DISTLOG_PROFILE="quiet") == job.python(script, code=-2)
    [record] = job.python(script, code=-2, **CLUSTER).records
    assert record["message"] == "uncaught KeyboardInterrupt"


@pytest.mark.parametrize("is_applied_first", [True, False])
def test_another_hook_still_runs(job, is_applied_first):
    apply = "import distlogcfg; distlogcfg.apply('quiet')"
    hook = """
        def wrap(inner):
            return lambda *crash: (print(crash[0].__name__), inner(*crash))
        sys.excepthook = wrap(wrap(sys.excepthook))
    """
    result = job.python(*([apply, hook] if is_applied_first else [hook, apply]), "1 / 0", code=1)
    assert result.stdout == "ZeroDivisionError\n" * 2
    assert [record["level"] for record in result.records] == ["CRITICAL"]


def test_an_exception_in_a_finalizer_is_a_warning(job):
    [record] = job.python("class Leak:\n    def __del__(self): 1 / 0\nLeak()", **CLUSTER).records
    assert (record["level"], record["exception"]["type"]) == ("WARNING", "ZeroDivisionError")


def stack_dumps(job):
    return [path.read_text() for path in job.folder.glob("distlogs/*/rank00001.*.stack")]


@pytest.mark.parametrize(
    ("fault", "number"),
    [("import ctypes; ctypes.string_at(0)", signal.SIGSEGV), ("os.abort()", signal.SIGABRT)],
)
def test_a_fatal_signal_leaves_the_stack_in_the_run_folder(job, fault, number):
    no_core = "import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0))"
    job.python(no_core, f"def doomed():\n    {fault}\ndoomed()", code=-number, **CLUSTER)
    [dump] = stack_dumps(job)
    assert "line 5 in doomed" in dump


def test_sigterm_ends_a_rank_that_is_stuck_in_native_code_and_leaves_its_stack(job):
    script = job.script(
        """
        import ctypes
        def stuck():
            libc, mutex = ctypes.PyDLL(None), ctypes.create_string_buffer(64)  # holds the GIL
            libc.pthread_mutex_lock(mutex)
            open("ready", "w")
            libc.pthread_mutex_lock(mutex)
        stuck()
        """
    )
    process = job.start(sys.executable, script, **CLUSTER)
    wait_for((job.folder / "ready").exists)
    process.terminate()
    job.finish(process, code=-signal.SIGTERM)
    [dump] = stack_dumps(job)
    assert "in stuck" in dump


APPLY = "import distlogcfg; distlogcfg.apply('cluster')"
SAVE = (
    "import signal; signal.signal(signal.SIGTERM, lambda *_: (print('saved', file=sys.stderr), sys.exit(3)))"
)


@pytest.mark.parametrize(
    "steps",
    [
        [SAVE, APPLY],
        [APPLY, SAVE],
        [APPLY, SAVE, "distlogcfg.reset()"],
        [APPLY, SAVE, "distlogcfg.apply('cluster', rank=2)"],
        [APPLY, SAVE, "if os.fork(): sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))"],
    ],
    ids=["before", "after", "reset", "new rank", "forked"],
)
def test_the_programs_signal_handler_keeps_working(job, steps):
    result = job.python(*steps, "signal.raise_signal(signal.SIGTERM)", code=3, **as_rank(1))
    assert result.stderr == "saved\n"


def test_a_faulthandler_that_the_user_enabled_is_left_alone(job):
    result = job.python("os.abort()", code=-signal.SIGABRT, PYTHONFAULTHANDLER=1, **CLUSTER)
    assert "Fatal Python error: Aborted" in result.stderr


def test_a_faulthandler_enabled_later_survives_a_change_of_rank(job):
    script = (
        "import faulthandler; faulthandler.enable(); os.environ['RANK'] = '2'; log.error('x'); os.abort()"
    )
    assert "Fatal Python error: Aborted" in job.python(script, code=-signal.SIGABRT, **CLUSTER).stderr


def test_a_first_record_that_comes_as_python_shuts_down_is_shown(job):
    script = "class Late:\n    def __del__(self, log=log): log.error('late')\nlate = Late()"
    assert job.python(script, DISTLOG_PROFILE="cluster").messages() == ["late"]


def test_a_worker_that_is_terminated_leaves_no_dump(job):
    job.python(
        """
        import multiprocessing, time
        context = multiprocessing.get_context("fork")
        ready = context.Event()
        process = context.Process(target=lambda: (ready.set(), time.sleep(100)))
        process.start(), ready.wait(), process.terminate(), process.join()
        assert process.exitcode == -15
        """,
        **CLUSTER,
    )
    assert stack_dumps(job) == []


def test_an_earlier_hook_keeps_its_own_lines_and_loses_the_stock_traceback(job):
    result = job.python(
        """
        import distlogcfg
        def hook(*crash):
            print("saved a crash report", file=sys.stderr), sys.__excepthook__(*crash)
        sys.excepthook = hook
        distlogcfg.apply("quiet")
        1 / 0
        """,
        code=1,
    )
    own, record = result.stderr.splitlines()
    assert '"event":"crash"' in record and own == "saved a crash report"


def test_a_crash_that_a_later_hook_keeps_to_itself_is_in_the_file(job):
    result = job.python(
        "sys.excepthook = lambda *crash: print('mine', file=sys.stderr)", "1 / 0", code=1, **CLUSTER
    )
    *_, crash, end = job.files()["rank00001"]
    assert (result.stderr, crash["exception"]["type"], end["distlog"]["code"]) == (
        "mine\n",
        "ZeroDivisionError",
        1,
    )


def test_a_traceback_within_a_message_does_not_cut_an_earlier_hooks_short(job):
    result = job.python(
        "sys.excepthook = lambda *crash: sys.__excepthook__(*crash)",
        "import distlogcfg; distlogcfg.apply('quiet')",
        r"""
        text = "Caught in a worker.\nOriginal Traceback (most recent call last):\nKeyError: 3\n"
        raise RuntimeError(text) from OSError(text)
        """,
        code=1,
    )
    [record] = result.records
    assert record["exception"]["type"] == "RuntimeError"


@pytest.mark.parametrize(
    "show",
    [
        "traceback.print_exception(*crash, limit=-1)",
        "traceback.print_exception(*crash, chain=False)",
        "print('Exception in thread main:', crash[1], file=sys.stderr)",
    ],
)
def test_a_hook_that_shows_a_part_of_the_crash_and_ends_the_process_hides_nothing(job, show):
    hook = f"import traceback; sys.excepthook = lambda *crash: ({show}, os._exit(3))"
    result = job.python(FAIL, hook, "import distlogcfg; distlogcfg.apply('quiet')", "fail()", code=3)
    assert "cannot load" in result.stderr


@needs("torch")
@pytest.mark.core_torch
@pytest.mark.parametrize("order", ["apply(); init()", "init(); apply()"])
def test_a_crash_is_one_record_round_torchs_hook_and_the_error_file_is_kept(job, order):
    result = job.python(
        f"""
        import torch.distributed as dist
        from torch.distributed.elastic.multiprocessing.errors import record
        from distlogcfg import apply
        init = lambda: dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        {order}
        record(lambda: 1 / 0)()
        """,
        code=1,
        TORCHELASTIC_ERROR_FILE=job.folder / "error.json",
    )
    assert [record["exception"]["type"] for record in result.python_records if "exception" in record] == [
        "ZeroDivisionError"
    ]
    assert "ZeroDivisionError" in (job.folder / "error.json").read_text()


def check_worker_segfault(job, method):
    script = f"""
        import ctypes, torch
        class Images(torch.utils.data.Dataset):
            def __len__(self):
                return 4
            def __getitem__(self, index):
                return ctypes.string_at(0)
        if __name__ == "__main__":
            list(torch.utils.data.DataLoader(Images(), num_workers=1, multiprocessing_context="{method}"))
    """
    result = job.python(script, code=1, DISTLOG_PROFILE="cluster", **as_rank(0, 1))
    assert "Unexpected segmentation fault encountered in worker" in result.stderr
    failure = job.report(code=1)["first_failure"]
    assert failure["cause"] == "worker-died" and "DataLoader worker" in failure["message"]
    assert any('job.py", line 9, in __getitem__' in line for line in failure["evidence"]), failure


@needs("torch")
@pytest.mark.core_torch
def test_a_worker_that_segfaults_leaves_its_stack_and_report_quotes_the_line(job):
    check_worker_segfault(job, "fork")
