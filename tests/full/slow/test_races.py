"""Threads and processes that log at once. Each test repeats its case until a race would show."""

import subprocess
import sys

from harness import as_rank, parse
from runtime.test_patches import TARGETS
from sinks.test_faults import EVERYTHING, said


def test_eight_processes_tear_and_lose_no_long_line(job):
    result = job.python(
        """
        for writer in range(8):
            if not os.fork():
                for number in range(100):
                    log.info("%d %d %s", writer, number, "x" * 20_000)
                os._exit(0)
        for _ in range(8):
            os.wait()
        """,
        **EVERYTHING,
    )
    expected = sorted(f"{writer} {number} {'x' * 20_000}" for writer in range(8) for number in range(100))
    assert sorted(said(result.records)) == sorted(said(job.files()["rank00001"])) == expected


def test_no_child_hangs_when_forked_while_threads_log(job):
    with open(job.folder / "console", "w") as file:
        cat = job.start("cat", stdin=subprocess.PIPE, stdout=file)
    job.python(
        """
        import signal, threading, time, warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # of forking with threads
        done = False
        def chatter():
            while not done:
                log.warning("busy")
                logging.getLogger("other").info("at %r", time.time())
                time.sleep(0.0001)
        threads = [threading.Thread(target=chatter) for _ in range(3)]
        [thread.start() for thread in threads]
        try:
            for number in range(200):
                if not os.fork():
                    signal.alarm(60)
                    log.error("child %d", number)
                    os._exit(0)
                assert os.wait()[1] == 0
        finally:
            done = True
        """,
        stderr=cat.stdin,
        DISTLOG_PROFILE="cluster",
        **as_rank(0),
    )
    job.finish(cat)
    for records in (parse((job.folder / "console").read_text()), job.files()["rank00000"]):
        assert [message for message in said(records) if message != "busy"] == [
            f"child {number}" for number in range(200)
        ]


def test_no_child_hangs_when_it_is_forked_as_threads_log_their_first_record(job):
    script = job.script(
        """
        import signal, threading, warnings
        warnings.simplefilter("ignore")
        [threading.Thread(target=log.error, args=["first"]).start() for _ in range(3)]
        if not os.fork():
            log.error("child"), os._exit(0)
        signal.alarm(60)
        print(os.wait()[1])
        """
    )
    assert {job.run(sys.executable, script, DISTLOG_PROFILE="cluster").stdout for _ in range(30)} == {"0\n"}


def test_apply_and_reset_from_many_threads_leave_nothing_behind(job):
    job.python(
        TARGETS,
        """
        import threading
        def state():
            targets = [vars(owner).get(name) for _, owner, name in owners]
            return targets, os.listdir("/proc/self/fd"), dict(os.environ), list(sys.meta_path)
        def churn():
            for _ in range(30):
                distlogcfg.apply("cluster"), log.info("routine"), distlogcfg.reset()
        PATCHES = [patch for patch in PATCHES if not patch.startswith("torch")]
        owners = list(places())
        logging.basicConfig(), churn()
        before = state()
        assert len(before[1]) == 4
        sys.setswitchinterval(1e-5)
        threads = [threading.Thread(target=churn) for _ in range(4)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        assert state() == before, [(a, b) for a, b in zip(state(), before) if a != b]
        """,
        **as_rank(1),
    )
