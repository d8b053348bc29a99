"""Logging cannot hurt the job, and loses no more than it must."""

import fcntl
import os
import signal
import subprocess
import sys
import termios
from array import array

import pytest
from harness import RANKS_MEET, as_rank, events, parse, strict, wait_for

EVERYTHING = {
    "DISTLOG_PROFILE": "all-ranks",
    "DISTLOG_DIR": "distlogs",
    "DISTLOG_RUN_ID": "run",
    **as_rank(1),
}


def said(records):
    return [record["message"] for record in records if record["logger"] == "app"]


def unread(pipe):
    count = array("i", [0])
    fcntl.ioctl(pipe, termios.FIONREAD, count)
    return count[0]


@pytest.mark.parametrize("fate", [signal.SIGSTOP, signal.SIGKILL])
def test_a_peer_that_halts_in_mid_write_costs_one_wait_and_only_its_own_line(job, fate):
    reader, writer = os.pipe()
    long_line = job.script("log.info('x' * 90_000)", name="victim.py")
    victim = job.start(sys.executable, long_line, stderr=writer, **EVERYTHING)
    wait_for(lambda: unread(reader) == fcntl.fcntl(reader, fcntl.F_GETPIPE_SZ))
    victim.send_signal(fate)
    os.waitid(os.P_PID, victim.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
    cut = os.read(reader, 100_000)
    script = job.script(
        """
        import time
        waits, sleep = set(), time.sleep
        time.sleep = lambda seconds: (waits.add(number), sleep(seconds))
        for number in range(50):
            log.info("line %d", number)
        sys.exit(len(waits))
        """
    )
    job.run(sys.executable, script, stderr=writer, code=int(fate == signal.SIGSTOP), **EVERYTHING)
    victim.kill()
    console = (cut + os.read(reader, 100_000)).decode()
    os.close(reader), os.close(writer)
    lines = [f"line {number}" for number in range(50)]
    # Nothing can end a dead writer's line, so the next one is glued to it. The reader parts them.
    assert said(parse(console.partition("\n")[2])) == lines[fate == signal.SIGKILL :]
    viewed = job.cli("view", "-", "--json", "--logger=app", input=console)
    assert said(map(strict, viewed.stdout.splitlines())) == lines


def test_every_record_whose_call_returned_survives_sigkill(job):
    script = "for number in range(500): log.info('%d', number)\nos.kill(os.getpid(), 9)"
    job.python(script, code=-9, **EVERYTHING)
    assert said(job.files()["rank00001"]) == [str(number) for number in range(500)]


@pytest.mark.parametrize("size", [10, 20_000])
def test_logging_from_a_signal_handler_a_finalizer_or_a_repr_does_not_deadlock(job, size):
    result = job.python(
        """
        import signal
        class Talker:
            def __repr__(self):
                log.error("from repr")
                return "talker"
            def __del__(self):
                log.error("from del")
        signals = []
        def interrupt(*_):
            signals.append(log.error("from signal"))
            signal.setitimer(signal.ITIMER_REAL, 0.0003)
        signal.signal(signal.SIGALRM, interrupt)
        interrupt()
        for number in range(300):
            log.error("%d %s", number, "x" * int(sys.argv[1]), extra={"who": Talker()})
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        print(len(signals))
        """,
        args=[size],
        DISTLOG_PROFILE="default",
        DISTLOG_DIR="distlogs",
    )
    for messages in (said(result.records), said(job.files()["rank00000"])):
        assert [int(message.split()[0]) for message in messages if message[0].isdigit()] == list(range(300))
        assert messages.count("from signal") == int(result.stdout) > 1
        assert messages.count("from del") == 300 and "from repr" in messages


def outages(records):
    found = [record["distlog"] for record in records if "event" in record.get("distlog", {})]
    return [(facts["event"], facts.get("dropped")) for facts in found if facts["event"].startswith("sink_")]


DURING = "for number in range(100): log.info('during %d', number)\n"
ALL_SAID = ["before", *(f"during {number}" for number in range(100)), "after"]


@pytest.mark.parametrize("room", [0, 40])
def test_a_full_disk_is_one_notice_and_writing_resumes_with_a_count(job, room):
    result = job.python(
        f"""
        import glob, resource
        log.info("before")
        size = os.path.getsize(*glob.glob("distlogs/run/*.jsonl"))
        resource.setrlimit(resource.RLIMIT_FSIZE, (size + {room}, resource.RLIM_INFINITY))
        """,
        DURING,
        "resource.setrlimit(resource.RLIMIT_FSIZE, [resource.RLIM_INFINITY] * 2); log.info('after')",
        **EVERYTHING,
    )
    in_file, begun = job.files()["rank00001"], ["during 0"] * bool(room)
    assert (said(result.records), said(in_file)) == (ALL_SAID, ["before", *begun, "after"])
    assert outages(result.records) == [("sink_failed", None), ("sink_resumed", 100 - len(begun))]
    assert outages(in_file) == [("sink_resumed", 100 - len(begun))]


def test_a_folder_that_cannot_be_written_is_one_notice_and_writing_begins_when_it_can(job):
    job.write("distlogs", "a file is in the way")
    result = job.python(
        "log.info('before')", DURING, "os.remove('distlogs'); log.info('after')", **EVERYTHING
    )
    assert said(result.records) == ALL_SAID
    assert outages(result.records) == [("sink_failed", None), ("sink_resumed", 101)]
    in_file = job.files()["rank00001"]
    assert said(in_file) == ["after"] and events(in_file, "start") == in_file[:1]


def test_a_folder_that_no_rank_can_write_is_one_notice_for_the_job(job):
    job.write("distlogs", "a file is in the way")
    script = "log.info('step 1'), os.fork() or (log.info('loading'), os._exit(0)); os.wait()"
    result = job.ranks(script, RANKS_MEET, ranks=3, DISTLOG_PROFILE="cluster")
    assert [name for name, _ in outages(result.records)] == ["sink_failed", "sink_lost"]


def test_a_closed_pipe_leaves_the_job_and_its_file_going(job):
    reader, writer = os.pipe()
    os.close(reader)
    job.python("log.info('before')", DURING, "log.info('after')", stderr=writer, **EVERYTHING)
    os.close(writer)
    in_file = job.files()["rank00001"]
    assert (said(in_file), outages(in_file)) == (ALL_SAID, [("sink_failed", None), ("sink_lost", 102)])


def test_a_non_blocking_descriptor_that_fills_drops_whole_lines_and_counts_them(job):
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    script = job.script(
        """
        for number in range(100):
            log.info("%d %s", number, "x" * 5000)
        open("full", "w")
        sys.stdin.read()
        log.info("after")
        """
    )
    process = job.start(sys.executable, script, stdin=subprocess.PIPE, stderr=writer, **EVERYTHING)
    os.close(writer)
    wait_for((job.folder / "full").exists)
    console = os.read(reader, 100_000)
    job.finish(process)
    records = parse((console + os.read(reader, 100_000)).decode())
    os.close(reader)
    *kept, last = said(records)
    assert (last, outages(records)) == ("after", [("sink_resumed", 100 - len(kept))])
    assert len(said(job.files()["rank00001"])) == 101 > len(kept) + 50


def test_a_file_that_the_program_closed_under_us_is_opened_again(job):
    job.python("log.info('before'); os.closerange(3, 100); log.info('lost'); log.info('after')", **EVERYTHING)
    assert said(job.files()["rank00001"])[-1] == "after"


def test_hostile_values_give_one_strict_line_each_in_both_sinks(job):
    result = job.python(
        r"""
        class Broken:
            def __repr__(self):
                raise RuntimeError
        cycle = []
        cycle.append(cycle)
        deep = []
        for _ in range(100_000):
            deep = [deep]
        values = [float("nan"), cycle, deep, 10**5000, {(1, 2): 3}, b"\xff", "\ud800", Broken(),
                  "x" * 100_000_000, '\n{"time":"forged"}\r\x1b[2J']
        for number, value in enumerate(values):
            log.info(f"kept {number} %s", value, extra={"value": value})
        log.info("kept 10 %d %d", "one")
        """,
        **EVERYTHING,
    )
    for records in (result.records, job.files()["rank00001"]):
        assert [message.split()[:2] for message in said(records)] == [
            ["kept", str(number)] for number in range(11)
        ]
    assert len(result.stderr) < 400_000 and "\x1b" not in result.stderr
    assert "[cut: 99900000 more characters]" in strict(result.stderr.splitlines()[8])["value"]
