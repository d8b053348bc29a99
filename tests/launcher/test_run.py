"""`distlogcfg run`"""

import os
import signal
import subprocess
import sys

import pytest
from harness import as_rank, events, needs_programs, strict, wait_for

pytestmark = pytest.mark.usefixtures("json_console")

CRASH = "log.info('step 3'); raise ValueError('bad ' + 'x' * 9000)"
COUNTS_SIGNALS = """
    import signal, time
    got = []
    signal.signal(signal.SIGTERM, lambda *_: got.append(1))
    open("ready", "w").close()
    while not got:
        time.sleep(0.01)
    time.sleep(0.5)
    print(len(got))
"""


def python(job, source):
    return "--", sys.executable, job.script(source)


def test_input_output_and_the_exit_code_pass_through(job):
    script = "cat; echo err >&2; exit 7"
    result = job.cli("run", "--profile", "off", "--", "sh", "-c", script, input="a\0b", code=7)
    assert (result.stdout, result.stderr) == ("a\0b", "err\n")


@pytest.mark.parametrize("redirection", ["> out", "| cat > out"])
def test_neither_records_nor_the_verdict_go_into_a_result_on_stdout(job, redirection):
    job.write("p.yaml", "extends: cluster\nconsole: {stream: stdout}")
    command = f"distlogcfg run --profile p.yaml -- python {job.script('print(42)', CRASH)} {redirection}"
    records = job.run("bash", "-c", f"{command}; true").records
    assert job.read("out") == "42\n" and events(records, "crash") and events(records, "verdict")


def test_a_further_descriptor_passes_through(job):
    job.run("sh", "-c", "distlogcfg run -- sh -c 'echo three >&3' 3> out")
    assert job.read("out") == "three\n"


def test_a_command_that_dies_of_a_signal_takes_run_with_it(job):
    job.cli("run", *python(job, "log.info('step 1'); os.kill(os.getpid(), 9)"), code=-9)
    failure = job.report(code=1)["first_failure"]
    assert (failure["rank"], failure["exit_code"]) == (0, -9)


def test_a_failure_ends_with_the_verdict_on_the_console_and_in_the_file(job):
    result = job.cli("run", "--verdict-file", "verdict", *python(job, CRASH), code=1)
    verdict, text = result.records[-1], job.read("verdict")
    assert events(result.records, "verdict") == [verdict] and "ValueError: bad x" in verdict["message"]
    assert text.startswith(verdict["message"]) and len(text.encode()) <= 4096
    assert text.endswith(f"Logs: {verdict['distlog']['folder']}\n")
    assert job.report(code=1)["profile"] == "live"


def test_around_torchrun_there_is_one_verdict(job):
    torchrun = "torchrun", "--standalone", "--nproc-per-node=2", job.script(CRASH)
    console = job.cli("run", "--", *torchrun, code=1).stderr
    assert console.count('"event":"verdict"') == 1 and events([strict(console.splitlines()[-1])], "verdict")


def test_a_healthy_job_leaves_no_verdict_and_each_launch_its_own_folder(job):
    for _ in range(2):
        command = python(job, "log.info('done')")
        result = job.cli("run", "--verdict-file", "verdict", *command, SLURM_JOB_ID=77)
        assert not events(result.records, "verdict") and not (job.folder / "verdict").exists()
    assert sorted(os.listdir(job.folder / "distlogs")) == ["77.run0", "77.run1"]
    found = job.report("77")
    assert (found["run"], found["job_id"], found["status"]) == ("77.run1", "77", "finished")


def verdicts(console):
    return events([strict(line) for line in console.splitlines() if line.startswith("{")], "verdict")


def test_one_run_inside_another_gives_one_verdict(job):
    assert len(verdicts(job.cli("run", "--", "distlogcfg", "run", *python(job, CRASH), code=1).stderr)) == 1


def test_lone_scripts_under_one_run_are_not_attempts_of_one_job(job):
    command = f"python {job.script(CRASH)}; python {job.script('log.info(1)', name='after.py')}"
    assert len(verdicts(job.cli("run", "--", "sh", "-c", command).stderr)) == 1
    rows = map(strict, job.call("runs", "--json").stdout.splitlines())
    assert [row["status"] for row in rows] == ["finished", "failed"]


def test_ranks_with_no_id_take_that_of_run_unless_it_wraps_only_one_of_them(job):
    script = job.script("log.info(1)")
    both = "".join(f"RANK={rank} WORLD_SIZE=2 python {script}\n" for rank in range(2))
    for _ in range(2):
        job.cli("run", "--", "sh", "-c", both, DISTLOG_DIR="whole")
    assert [len(list(run.glob("rank*"))) for run in (job.folder / "whole").iterdir()] == [2, 2]
    for rank in range(2):
        job.cli("run", "--", "python", script, **as_rank(rank, 2))
    assert os.listdir(job.folder / "distlogs") == ["env"]


@pytest.mark.parametrize("ending", ["os._exit(0)", "raise SystemExit(0)"])
def test_a_run_whose_command_exits_with_0_is_finished(job, ending):
    script = job.script(f"log.info(1); {ending}")
    result = job.cli("run", "--", "sh", "-c", f"RANK=0 WORLD_SIZE=2 python {script}; true")
    assert not verdicts(result.stderr) and job.report()["status"] == "finished"


@pytest.mark.parametrize("name", ["TERM", "KILL"])
def test_so_is_that_of_a_monitor_which_the_script_ends(job, name):
    monitor = job.script(
        "import time; log.info(1); print('up', flush=True); time.sleep(600)", name="monitor.py"
    )
    os.mkfifo(job.folder / "ready")
    lines = (
        f"python {monitor} > ready &",
        "exec 3< ready; read line <&3",
        f"python {job.script('log.info(1)')}",
    )
    job.write("job.sh", "\n".join([*lines, f"kill -{name} $!", "wait"]))
    assert not verdicts(job.cli("run", "--", "bash", "job.sh").stderr)
    rows = [strict(row) for row in job.call("runs", "--json").stdout.splitlines()]
    assert [row["status"] for row in rows] == ["finished", "finished"]
    assert "rank 0 left no exit record, but the command exited with 0" in rows[1]["summary"]


def test_the_command_line_is_masked_in_the_files(job):
    job.cli("run", *python(job, "log.info('done')"), "--api-key", "hunter2hunter2", "--lr", "0.1")
    assert job.report()["command"].endswith("--lr 0.1")
    assert not any("hunter2" in path.read_text() for path in job.folder.glob("distlogs/*/*.jsonl"))


def test_it_says_so_if_no_process_applied_the_profile(job):
    records = job.cli("run", "--", "sh", "-c", "exit 3", code=3).records
    assert records[0]["message"].startswith("no process applied the profile")
    assert records[-1]["message"].startswith("The command ended with exit code 3, and no rank wrote a file")


@pytest.mark.parametrize("variables", [{"DISTLOG_DIR": "/proc/nowhere"}, {"DISTLOG_PROFILE": "no-such"}])
def test_a_fault_in_its_own_reporting_changes_no_exit_code(job, variables):
    job.cli("run", "--verdict-file", "/proc/nowhere/x", *python(job, "sys.exit(5)"), code=5, **variables)


def test_a_missing_command_is_refused_as_a_shell_does(job):
    assert "cannot run no-such: No such file" in job.cli("run", "--", "no-such", code=127).stderr


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_reaches_the_command_once(job, send):
    process = job.start("distlogcfg", "run", *python(job, COUNTS_SIGNALS))
    wait_for((job.folder / "ready").exists)
    send(process.pid, signal.SIGTERM)
    assert job.finish(process).stdout == "1\n"
    assert job.report()["summary"] == "No rank failed. The job was asked to end, and stopped cleanly."


@pytest.mark.parametrize("first", [signal.SIGWINCH, signal.SIGPIPE])
def test_so_does_one_that_comes_right_after_another(job, first):
    process = job.start("distlogcfg", "run", *python(job, COUNTS_SIGNALS))
    wait_for((job.folder / "ready").exists)
    os.killpg(process.pid, first), os.killpg(process.pid, signal.SIGTERM)
    assert job.finish(process).stdout == "1\n"


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGPWR, signal.SIGRTMIN + 3])
def test_any_other_signal_reaches_the_commands_handler_too(job, number):
    process = job.start(
        "distlogcfg", "run", *python(job, COUNTS_SIGNALS.replace("signal.SIGTERM", f"{number:d}"))
    )
    wait_for((job.folder / "ready").exists)
    process.send_signal(number)
    assert job.finish(process).stdout == "1\n"


@needs_programs("unshare")
def test_as_process_1_it_reaps_orphans_and_gives_a_signals_code(job):
    container = "unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc"
    if subprocess.run([*container, "true"]).returncode:
        pytest.skip("needs the right to make namespaces")
    source = """
        import time
        orphan = int(os.popen("sleep 0.1 > /dev/null & echo $!").read())
        while os.path.exists(f"/proc/{orphan}"):
            time.sleep(0.02)
        os.kill(1, 15), time.sleep(60)
    """
    result = job.run(*container, "distlogcfg", "run", *python(job, source), code=143)
    assert result.records[-1]["message"].startswith("The job was ended from outside, by signal 15")


def test_under_all_json_the_verdict_follows_the_helpers_last_line(job):
    source = "os.write(2, b'native line\\n' * 2000 + b'the last line\\n'); os.abort()"
    records = job.cli("run", "--profile", "all-json", *python(job, source), code=-6).records
    assert events(records, "verdict") == records[-1:]
    assert "the last line" in [record["message"] for record in records]
