"""Harms that `test_programs.py` cannot show: they need a race, a compiler, or a look at the records."""

import sys

import pytest
from harness import ROOT, as_rank, needs_programs, same_as_without

FILES = {"DISTLOG_PROFILE": "cluster"}


@pytest.mark.parametrize("profile", ["debug-hang", "debug-rank0"])
@pytest.mark.parametrize("variables", [{}, {"DISTLOG_FORMAT": "text", "NCCL_DEBUG": "LOUD", **as_rank(1)}])
def test_nothing_is_imported_in_a_logging_call_a_print_a_fork_or_a_crash(job, profile, variables):
    result = job.python(
        """
        import warnings
        logging.basicConfig(), logging.root.handlers[0].addFilter(lambda record: True)
        sys.addaudithook(lambda event, what: event == "import" and os.write(1, what[0].encode() + b" "))
        log.warning("é \\x1b", extra={"value": {1: b"x"}}), print("failed"), warnings.warn("old")
        os.environ.update(RANK="0", LOCAL_RANK="0", WORLD_SIZE="2")
        log.error("again", stack_info=True)
        os.fork() and os.wait()
        "é".upper() + {"é": 1}["a"].lower()
        """,
        code=1,
        DISTLOG_PROFILE=profile,
        **variables,
    )
    assert result.stdout.replace("failed\n", "") == ""


def test_what_a_lone_programs_dataloader_workers_print_to_a_file_may_be_its_result(job):
    script = """
        import multiprocessing
        def _worker_loop(worker_id):
            print("result")
        multiprocessing.get_context("fork").Process(target=_worker_loop, args=[0]).start()
    """
    command = f"{sys.executable} {job.script(script)} > out 2>&1; cat out"
    same_as_without(job, "sh", "-c", command, DISTLOG_PROFILE="quiet")


def test_a_record_that_a_handler_prints_is_not_shown_twice_where_stderr_is_the_same_file(job):
    script = "log.addHandler(handler := logging.Handler()); handler.emit = lambda record: print(record.msg)"
    command = f"{sys.executable} {job.script(script, 'log.warning(str(42))')} 2>&1"
    [line] = job.run("sh", "-c", command, DISTLOG_PROFILE="quiet").stdout.splitlines()
    assert '"message":"42"' in line


NATIVE = r"""
    #include <setjmp.h>
    #include <signal.h>
    #include <stdlib.h>
    #include <unistd.h>
    static sigjmp_buf back;
    static void recover(int number) { siglongjmp(back, 1); }
    void fault(void) { if (!sigsetjmp(back, 1)) *(volatile int *)0 = 1; write(1, "survived ", 9); }
    void start(void) { signal(SIGSEGV, recover); atexit(fault); }
"""


@needs_programs("cc")
@pytest.mark.parametrize("variables", [{}, as_rank(0)])
@pytest.mark.parametrize("ending", ["", "distlogcfg.reset(); runtime.fault()"])
def test_a_runtime_with_its_own_sigsegv_handler_keeps_it(job, variables, ending):
    job.run("cc", "-shared", "-fPIC", "-o", "runtime.so", job.write("runtime.c", NATIVE))
    script = job.script(
        """
        import ctypes, distlogcfg
        runtime = ctypes.CDLL("./runtime.so")
        runtime.start(), log.error("first"), runtime.fault()
        os.environ.update(RANK="2", LOCAL_RANK="2", WORLD_SIZE="4"), log.error("new rank")
        os.fork() and os.wait()
        runtime.fault()
        """,
        ending,
    )
    assert "Fatal" not in same_as_without(job, sys.executable, script, **FILES, **variables).stderr


def test_a_call_that_only_the_profile_enabled_does_not_raise(job):
    script = job.script(
        """
        log.info("one", extra={"name": "ann", "message": 1}), log.info("two", end="")
        log.info("three", extra=[1])
        log.addFilter(lambda record: record.levelno > 20 or record.missing), log.info("four")
        try:
            log.warning("five", extra={"name": "ann"})
        except KeyError:
            print("as ever")
        """
    )
    one, two, three = same_as_without(job, sys.executable, script, DISTLOG_PROFILE="default").of()
    assert (one["extra_name"], one["extra_message"], two["end"], three["extra"]) == ("ann", 1, "", [1])


@pytest.mark.parametrize("call", ["print('step', 1)", "log.error('step %s', [1])", "log.warning('again')"])
def test_what_a_signal_handler_raises_is_never_swallowed(job, call):
    script = f"""
        import signal, time
        def expire(number, frame):
            raise TimeoutError
        signal.signal(signal.SIGALRM, expire)
        {call}
        swallowed = 0
        for round in range(400):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.0002 + round * 1e-6)
                while signal.getitimer(signal.ITIMER_REAL)[0]:
                    {call}
                time.sleep(0.05)
                swallowed += 1
            except TimeoutError:
                pass
        import threading
        (other := threading.Thread(target=log.error, args=["no lock is stuck"])).start(), other.join()
        os.write(1, b"%d" % swallowed)
    """
    result = job.python(script, DISTLOG_PROFILE="cluster", **as_rank(1))
    assert result.stdout == "0" and "no lock is stuck" in result.stderr


@pytest.mark.parametrize(("end", "count"), [(256, 20), (5000, 700)])
def test_files_that_the_program_opens_after_closerange_get_none_of_our_bytes(job, end, count):
    script = job.script(
        f"""
        log.warning("before")
        os.closerange(3, {end})
        files = [open(f"own{{number}}", "a+") for number in range({count})]
        log.warning("after"), log.error("after")
        import distlogcfg; distlogcfg.reset()
        print(sum(os.fstat(file.fileno()).st_size for file in files))
        """
    )
    same_as_without(job, sys.executable, script, **FILES, **as_rank(0))
    assert job.filed() == [["before", "after", "after"]]


def test_a_new_handler_costs_the_same_however_many_loggers_there_are(job):
    script = """
        def calls(prefix, count):
            made = []
            sys.setprofile(lambda *event: made.append(1))
            for number in range(count):
                logger = logging.getLogger(f"{prefix}{number}")
                logger.addHandler(logging.NullHandler()), logger.debug("hidden")
            sys.setprofile(None)
            return len(made) / count
        first, _, last = calls("a", 100), calls("b", 3000), calls("c", 100)
        assert last < 1.1 * first, (first, last)
    """
    job.python(script, DISTLOG_PROFILE="default")


@pytest.mark.parametrize("profile", ["off", "quiet"])
@pytest.mark.parametrize("by_variable", [True, False])
def test_a_system_without_fcntl_runs_on(job, profile, by_variable):
    windows = "import os, sys; sys.modules['fcntl'] = None; del os.uname, os.register_at_fork\n"
    start = "import distlogcfg._boot as boot; boot.schedule()\n" * by_variable
    script = f"{windows}import logging, distlogcfg\n{start}distlogcfg.apply({profile!r}); print('ran')"
    # Without `site`, so that the start-up hook comes after the change.
    path = ":".join([str(ROOT), *sys.path])
    stdlib = "import logging.config, dataclasses, random, uuid\n"
    result = job.run(
        sys.executable, "-S", "-c", stdlib + script, PYTHONPATH=path, DISTLOG_PROFILE=profile * by_variable
    )
    assert result.stdout == "ran\n" and len(result.stderr.splitlines()) == (profile != "off")
    assert profile == "off" or "only POSIX systems" in result.stderr


@pytest.mark.parametrize("rank", [0, 1])
def test_a_tee_that_holds_a_lock_is_not_entered_twice(job, rank):
    script = """
        import signal, threading
        signal.alarm(60)
        lock = threading.Lock()
        class Tee:
            def __init__(self, stream):
                self.stream = stream
            def write(self, text):
                with lock:
                    return self.stream.write(text)
            def flush(self):
                with lock:
                    self.stream.flush()
        sys.stdout, sys.stderr = Tee(sys.stdout), Tee(sys.stderr)
        print("loss is", end="", flush=True), print(" nan")
    """
    result = job.python(script, **FILES, **as_rank(rank))
    assert (result.stdout + result.stderr).count("loss is nan") == 1


def test_a_stderr_that_logs_gives_the_programs_file_none_of_our_lines(job):
    result = job.python(
        """
        logging.basicConfig(filename="own.log", level=logging.INFO, format="%(message)s")
        class ToLogger:
            def write(self, text):
                log.error(text.strip())
            def __getattr__(self, name):
                return getattr(sys.__stderr__, name)
        sys.stderr = ToLogger()
        log.info("routine")
        """,
        DISTLOG_PROFILE="rank0",
    )
    assert (result.messages(), (job.folder / "own.log").read_text()) == (["routine"], "routine\n")


def test_redirect_stderr_captures_no_routine_record(job):
    script = (
        "import contextlib, io\nwith contextlib.redirect_stderr(io.StringIO()) as caught: log.info('routine')"
    )
    result = job.python(script, "assert caught.getvalue() == ''", DISTLOG_PROFILE="rank0")
    assert result.messages() == ["routine"]


def test_odd_levels_and_a_replaced_clock_do_not_raise(job):
    script = """
        from unittest import mock
        log.warning("first"), log.log(-1, "a"), log.log(0, "b"), log.isEnabledFor(2.5)
        with mock.patch("time.time"):
            log.info("only the profile enables this")
    """
    job.python(script, DISTLOG_PROFILE="cluster", **as_rank(0))
    assert job.filed()[0][0] == "first"
