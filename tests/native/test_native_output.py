"""`native: log`: every line on the console is a record, and the job does not notice."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import NCCL, RANKS_MEET, as_rank, needs, needs_programs, strict, wait_for

JSON = {"DISTLOG_PROFILE": "all-json"}
ABORT = r'''
    os.write(2, b"""terminate called after throwing an instance of 'c10::Error'
      what():  CUDA error: uncorrectable ECC error encountered
    A second line of no known form
    Exception raised from c10_cuda_check_implementation at CUDAException.cpp:43 (most recent call first):
    frame #0: c10::Error::Error(c10::SourceLocation) + 0x96 (0x7f in libc10.so)
    frame #1: <unknown function> + 0x1 (0x7f in libc10_cuda.so)

    """)
    os.abort()
'''
KILL_FOLLOWER = """
    import glob, time
    def is_follower(pid):
        try:
            is_here = any(os.getcwd() in os.readlink(path) for path in glob.glob(f"{pid}/fd/*"))
            return is_here and b"_native.follower" in open(f"{pid}/cmdline", "rb").read()
        except OSError:
            return False
    [follower] = filter(is_follower, glob.glob("/proc/[0-9]*"))
    while int(open(glob.glob("distlogs/*/*stderr*.filed")[0]).read()) < len("\\nbefore\\n"):
        time.sleep(0.01)
    os.kill(int(follower[6:]), 9)
    while os.path.lexists(f"{follower}/fd/0"):
        time.sleep(0.01)
"""


def said(records):
    return [
        (record["logger"], record["level"], record["message"])
        for record in records
        if record["logger"] != "distlogcfg"
    ]


def viewed(job):
    return [record["message"] for record in map(strict, job.call("view", "--json").stdout.splitlines())]


def followers(job):
    """Those that have a file in this job's folder open."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if b"_native.follower" in (process / "cmdline").read_bytes():
                found += [
                    process for path in (process / "fd").iterdir() if str(job.folder) in os.readlink(path)
                ]
        except OSError:
            continue
    return found


def test_all_that_a_rank_and_its_children_write_becomes_records_with_its_rank(job):
    script = r"""
        import multiprocessing, subprocess
        def child(name):
            log.warning("from a %s child", name), os.write(2, f"{name} bytes\n".encode())
        if __name__ == "__main__":
            print("a print"), print("on stderr", file=sys.stderr), os.write(1, b"caf\xe9\n")
            os.system("echo from a shell; echo 'Error: in a shell' >&2; echo hf_" + "a" * 34)
            subprocess.run([sys.executable, "-c", "import logging; logging.error('from a program')"])
            for name in ("fork", "spawn"):
                process = multiprocessing.get_context(name).Process(target=child, args=[name])
                process.start(), process.join()
            os.write(2, b"no newline")
    """
    result = job.python(script, **JSON, **as_rank(0))
    assert result.stdout == "" and {record["rank"] for record in result.records} == {0}
    expected = [
        *(("stdout", "INFO", text) for text in ("a print", "caf\\xe9", "from a shell", "***")),
        *(("stderr", "INFO", text) for text in ("on stderr", "fork bytes", "spawn bytes", "no newline")),
        *(("app", "WARNING", f"from a {name} child") for name in ("fork", "spawn")),
        *(("stderr", "ERROR", "Error: in a shell"), ("root", "ERROR", "from a program")),
    ]
    assert sorted(said(result.records)) == sorted(said([*job.files().values()][-1])) == sorted(expected)
    assert [path.suffix for path in job.folder.glob("distlogs/*/rank*")] == [".jsonl"] and not followers(job)


def test_off_the_lead_stderr_and_trouble_are_shown_and_the_rest_is_only_filed(job):
    script = r"os.write(1, b'routine\n[debug] detail\nloss is nan\n'), os.write(2, b'a note\n')"
    result = job.python(script, **JSON, **as_rank(2))
    assert sorted(said(result.records)) == [
        ("stderr", "INFO", "a note"),
        ("stdout", "WARNING", "loss is nan"),
    ]
    assert job.filed("stdout") == [["routine", "[debug] detail", "loss is nan"]]


def test_an_abort_is_one_fatal_record_and_the_folder_alone_explains_it(job):
    job.python("log.info('step 1')", **JSON, **as_rank(0, 2))
    [record] = job.python(ABORT, code=-signal.SIGABRT, **JSON, **as_rank(1, 2)).records
    assert (record["level"], record["rank"]) == ("CRITICAL", 1) and "ECC" in record["message"]
    assert all(text in record["stack"] for text in ("A second line", "frame #1"))
    found = job.report(code=1)
    assert (found["first_failure"]["cause"], found["suspect_ranks"]) == ("hardware", [1])


@pytest.mark.parametrize("ending", ["os.abort()", "ctypes.string_at(0)", "os.killpg(0, 9)", "os._exit(3)"])
def test_the_last_line_before_a_death_reaches_the_console(job, ending):
    script = f"import ctypes\nprint('printed'), os.write(2, b'the last line')\n{ending}"
    result = job.python(script, code=None, **JSON, **as_rank(0))
    assert [message for _, _, message in said(result.records)] == ["printed", "the last line"]
    assert not followers(job)


def test_a_line_in_the_buffer_of_cs_stdout_survives_an_abort(job):
    result = job.python(
        "import ctypes\nctypes.CDLL(None).puts(b'by C'), os.abort()", code=-6, **JSON, **as_rank(0)
    )
    assert result.messages("stdout") == ["by C"]


@pytest.mark.parametrize("statement", ["print('Loading ... ', end='')", "sys.stderr.write('Loading ... ')"])
def test_an_unbuffered_line_with_no_end_is_out_before_a_kill(job, statement):
    script = f"{statement}\nos.kill(os.getpid(), 9)"
    result = job.python(script, code=-9, PYTHONUNBUFFERED=1, **JSON, **as_rank(0))
    assert [message for _, _, message in said(result.records)] == ["Loading ... "]


def test_a_secret_in_pieces_is_masked_and_text_before_a_return_is_kept(job):
    script = r"""
        key = "0a1b2c3d4e" * 4
        print("api_key: ", end="", flush=True), print(key, end="", flush=True), print()
        os.write(2, f"-----BEGIN {'PRIVATE'} KEY-----\n{key}\n-----END PRIVATE KEY-----\n".encode())
        os.write(2, b"disk failed\r10%\n")
    """
    result = job.python(script, **JSON, **as_rank(0))
    assert "0a1b2c3d4e" not in result.stderr + str(job.files()) and "disk failed" in result.stderr


def test_another_ranks_flood_collapses_on_the_console_and_is_whole_in_the_folder(job):
    script = r"""
        for line in range(5000):
            os.write(2, b"[h264 @ 0x%x] mmco: unref short failure\n" % (os.getpid() * 999 + line * 64))
            os.write(2, b"[swscaler @ 0x%x] deprecated pixel format used\n" % (os.getpid() * 999 + line))
    """
    result = job.ranks(RANKS_MEET, script, **JSON)
    assert len([record for record in result.of("stderr") if record["rank"] == 1]) <= 12
    assert result.stdout == ""
    assert list(map(len, job.filed("stderr"))) == [10_000] * 2
    assert sum("mmco" in message for message in viewed(job)) == 10_000


@needs("torch", "nvidia")
def test_the_lines_of_the_real_nccl_and_of_c10_get_their_level_and_logger(job):
    script = """
        use_nccl()
        if os.environ["RANK"] == "1":
            import torch
            torch.distributed.TCPStore("127.0.0.1", 0, is_master=True)
    """
    variables = {"NCCL_DEBUG": "INFO", "DISTLOG_PROFILE": "verbose.yaml"}
    job.write("verbose.yaml", "extends: all-json\nrules: [{ranks: all, env: {TORCH_CPP_LOG_LEVEL: INFO}}]")
    result = job.ranks(NCCL, script, **variables)
    assert result.stdout == ""
    assert {record["level"] for record in result.of("nccl")} == {"INFO", "WARNING"}
    kinds = {(record["logger"], record["level"]) for record in [*job.files().values()][-1]}
    assert kinds >= {("nccl", "INFO"), ("nccl", "WARNING"), ("c10", "INFO")}


def test_the_job_has_no_new_child_and_reset_gives_the_descriptors_back(job):
    script = r"""
        import distlogcfg
        before = [os.fstat(fd).st_ino for fd in (1, 2)], len(os.listdir("/proc/self/fd"))
        distlogcfg.apply("all-json"), os.write(1, b"during\n")
        try:
            os.wait()
        except ChildProcessError:
            distlogcfg.reset()
            print(before == ([os.fstat(fd).st_ino for fd in (1, 2)], len(os.listdir("/proc/self/fd"))))
    """
    result = job.python(script, **as_rank(0))
    assert (result.stdout, result.messages("stdout")) == ("True\n", ["during"])


def test_if_the_follower_dies_one_notice_says_so_and_the_folder_has_each_line_once(job):
    after = r"os.write(2, b'after\n' * 2 + b'x' * 200_000 + b'\n'), log.error('still shown')"
    result = job.python(r"os.write(2, b'before\n')", KILL_FOLLOWER, after, **JSON, **as_rank(1))
    assert [record["message"][:53] for record in result.records if "has died" in record["message"]] == [
        "the process that makes records of native output has d"
    ]
    assert result.messages() == ["still shown"]
    messages = viewed(job)
    assert (messages.count("before"), messages.count("after")) == (1, 2)


def test_if_the_follower_cannot_start_the_job_goes_on_and_report_reads_the_spool(job):
    start = "import distlogcfg\nsys.executable = '/missing'\ndistlogcfg.apply('all-json')"
    result = job.python(start, ABORT, code=-signal.SIGABRT, **as_rank(0, 1))
    assert sum("could not start" in record["message"] for record in result.records) == 1
    assert job.report(code=1)["first_failure"]["cause"] == "hardware"


def test_a_shell_that_truncates_dev_stderr_loses_nothing(job):
    script = """
        os.write(2, b"first\\n")
        os.system("echo a longer line than the first > /dev/stderr; echo last >&2")
    """
    result = job.python(script, **JSON, **as_rank(1))
    assert result.messages("stderr") == ["first", "a longer line than the first", "last"]


def test_ranks_that_a_script_starts_have_followers_of_their_own(job):
    job.script(
        r"os.write(2, f'rank {os.environ[\"RANK\"]} here'.encode())".replace('\\"', '"'), name="rank.py"
    )
    script = """
        import subprocess
        for rank in "01":
            subprocess.run([sys.executable, "rank.py"], env={**os.environ, "RANK": rank, "WORLD_SIZE": "2"})
    """
    assert job.python(script, **JSON).said("stderr") == [(0, "rank 0 here"), (1, "rank 1 here")]


def test_what_is_not_the_jobs_console_is_left_alone(job):
    script = """
        import subprocess
        tool = "import os; os.write(1, b'out'), os.write(2, b'err')"
        done = subprocess.run([sys.executable, "-c", tool], capture_output=True)
        print(done.stdout, done.stderr)
    """
    result = job.python(script, **JSON)
    assert (result.stdout, result.stderr) == ("b'out' b'err'\n", "")
    wait_for(lambda: not list(job.folder.glob("distlogs/*")))


@needs_programs("unshare", "mount")
def test_a_disk_that_fills_up_does_not_end_the_job(job):
    if subprocess.run(["unshare", "--mount", "true"]).returncode:
        pytest.skip("needs the right to make namespaces")
    script = job.script(
        r"""
        try:
            with open("distlogs/filler", "wb", 0) as file:
                while True:
                    file.write(b"x" * 4096)
        except OSError:
            for line in range(20_000):
                os.write(1, b"native %d %s\n" % (line, b"x" * 400)), print("printed", line)
            os.write(2, b"the end")
        """
    )
    command = f"mkdir distlogs; mount -t tmpfs -o size=10m none distlogs; exec {sys.executable} {script}"
    result = job.run("unshare", "--mount", "sh", "-c", command, **JSON, **as_rank(1))
    assert result.messages("stderr") == ["the end"]


def test_on_a_terminal_it_falls_back_to_show(job):
    master, slave = os.openpty()
    script = job.script("os.write(2, f'{os.isatty(1)} {input()}'.encode())")
    process = job.start(sys.executable, script, stdin=slave, stdout=slave, stderr=slave, **JSON, **as_rank(0))
    os.write(master, b"typed\n")
    job.finish(process)
    assert b"True typed" in os.read(master, 10_000) and not list(job.folder.glob("distlogs/*/*.spool"))
    os.close(master), os.close(slave)


def test_a_question_reaches_a_person_who_pipes_the_console(job):
    master, slave = os.openpty()
    os.write(master, b"yes\n")
    result = job.python("log.error(input('Go on? '))", stdin=slave, **JSON, **as_rank(1))
    assert (result.stdout, result.messages()) == ("Go on? ", ["yes"])
    os.close(master), os.close(slave)


def test_a_program_that_opens_dev_stdout_for_writing_loses_no_line(job):
    script = """
        for number in range(20):
            with open("/dev/stdout", "w") as file:
                file.write(f"line {number}\\n")
    """
    result = job.python(script, **JSON, **as_rank(0))
    assert result.messages("stdout") == [f"line {number}" for number in range(20)]


def test_a_flood_stays_close_to_its_follower(job):
    script = r"""
        import glob
        for _ in range(400):
            os.write(2, b"[h264] mmco: unref short failure%s\n" % (b"!" * 200) * 100)
        [spool] = glob.glob("distlogs/*/*stderr*.spool")
        log.error(os.path.getsize(spool) - int(open(spool + ".filed").read() or 0))
    """
    assert int(job.python(script, **JSON, **as_rank(1)).messages()[0]) < 3_000_000
    assert len(job.filed("stderr")[0]) == 40_000


def test_a_drain_that_dies_is_replaced_at_the_next_error(job):
    script = r"""
        import glob, time
        def is_drain(process):
            try:
                command = open(f"{process}/cmdline", errors="replace").read()
                return "drain.py" in command and os.getcwd() in command
            except OSError:
                return False
        [drain] = filter(is_drain, glob.glob("/proc/[0-9]*"))
        os.kill(int(drain[6:]), 9), time.sleep(1.1), os.write(2, b"meanwhile\n")
        log.error("noticed"), os.write(1, (b"x" * 999 + b"\n") * 3000)
    """
    assert job.python(script, **JSON, **as_rank(1)).messages("stderr") == ["meanwhile"]


@pytest.mark.parametrize("parent", [["distlogcfg", "run", "--", "python"], ["torchrun", "--standalone"]])
def test_whoever_outlives_a_rank_and_its_follower_shows_what_is_left(job, parent):
    script = job.script(r"os.write(2, b'before\n')", KILL_FOLLOWER, ABORT)
    lines = job.run(*parent, script, code=None, **JSON).stderr.splitlines()
    records = [strict(line) for line in lines if line.startswith("{")]
    assert [record["rank"] for record in records if record["logger"] == "abort"] == [0]
    assert "ECC" in records[-1]["message"] and not list(job.folder.glob("distlogs/*/*.spool"))


def test_bars_leave_their_last_count_and_each_written_line_once(job):
    script = """
        import time, rich.progress, tqdm
        for _ in rich.progress.track(range(20), description="work"):
            time.sleep(0.02)
        tqdm.tqdm.write("saved"), tqdm.tqdm.write("error: disk")
        sys.stdout.write("two"), sys.stdout.write("\\n")
    """
    result = job.python(script, PYTHONUNBUFFERED=1, **JSON, **as_rank(0))
    assert result.messages("progress")[-1] == "work: 20/20"
    assert result.messages("stdout") == ["saved", "error: disk", "two"]
