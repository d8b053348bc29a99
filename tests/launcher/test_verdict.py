"""The parent of the ranks ends a failed job's console with the verdict."""

import os
import re
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs

import pytest
from harness import RANKS_MEET, ROOT, events, needs, strict, wait_for
from terminal import run_on_terminal

pytestmark = needs("torch")

RANK_1_CRASHES = """
import time
log.info("step 7")
if os.environ["RANK"] == "1":
    time.sleep(0.5)
    raise ValueError("bad sample")
time.sleep(60)
"""


def last_record(console):
    return strict(console.splitlines()[-1])


def test_the_verdict_is_the_last_line_and_says_what_report_does(job, json_console, report_on):
    result = job.torchrun(RANKS_MEET, RANK_1_CRASHES, ranks=3, code=1, DISTLOG_PROFILE="live")
    verdict, found = last_record(result.stderr), report_on(job.folder / "distlogs")
    facts = verdict["distlog"]
    assert verdict["message"] == job.call("report", code=1).stdout.splitlines()[0]
    assert verdict["message"].startswith("Rank 1 failed first: uncaught ValueError: bad sample.")
    assert (facts["event"], facts["folder"]) == ("verdict", found["inputs"][0])
    frame, progress = facts["evidence"]
    assert frame in found["first_failure"]["evidence"] and frame.startswith('File "')
    assert (progress, facts["next"]) == ("the last step that rank 1 logged was 7", found["next"])
    assert (found["next"]["retry"], found["suspect_ranks"]) == (False, [1])
    assert "job.py" in found["command"] and found["cwd"] == str(job.folder) and found["user"]
    [launcher] = job.files("distlogs/*/launcher*.jsonl").values()
    [ended] = events(launcher, "ended")
    endings = [(rank["rank"], rank["code"], rank["asked"]) for rank in ended["distlog"]["ranks"]]
    assert endings == [(0, -15, True), (1, 1, False), (2, -15, True)]
    assert len(events(launcher, "verdict")) == 1
    assert job.report(found["run"], code=1)["summary"] == found["summary"]
    assert report_on(text=result.stderr)["suspect_ranks"] == [1]


def test_on_a_terminal_it_is_a_block_of_text(job):
    command = "torchrun", "--standalone", "--nproc-per-node=2", job.script(RANKS_MEET, RANK_1_CRASHES)
    data, screen = run_on_terminal(job, *command, DISTLOG_PROFILE="live")
    assert b'{"time"' not in data
    block = "".join(screen[-9:])
    assert "Rank 1 failed first: uncaught ValueError: bad sample." in block and "/distlogs/" in block


def test_a_healthy_job_gets_none(job, json_console):
    result = job.torchrun("log.error('skipped a sample')", ranks=2, DISTLOG_PROFILE="live")
    assert not events(result.records, "verdict")
    found = job.report()
    assert (found["status"], found["summary"], found["next"]["retry"]) == (
        "finished",
        "No rank failed.",
        False,
    )


@pytest.mark.parametrize("ending", ["raise SystemExit(1)", "os._exit(1)", "os.kill(os.getpid(), 9)"])
def test_last_words_show_however_the_rank_exits(job, ending):
    source = f"""
        import time
        if os.environ["RANK"] == "1":
            print("no such dataset: /data/x")
            {ending}
        time.sleep(60)
    """
    result = job.torchrun(source, ranks=2, code=1, DISTLOG_PROFILE="rank0")
    assert (result.stdout + result.stderr).count("no such dataset: /data/x") == 1


def ending_of(console):
    """The verdict's lines, which must be the console's last."""
    *_, last = re.split(r"(?m)^(?=\d\d:\d\d:\d\d)", console)
    lines = last.splitlines()
    assert lines[-1].startswith("    | Logs: "), console
    return last


def test_a_killed_rank_gets_a_few_lines_that_report_can_read_and_the_bar_that_the_lead_had(job, report_on):
    source = """
        import time, tqdm
        for _ in tqdm.trange(16, desc="Loading weights"): pass
        bar = tqdm.tqdm(total=17, desc="train", mininterval=0)
        bar.update(11)
    """
    ending = "os.environ['RANK'] == '2' and os.kill(os.getpid(), 9); time.sleep(60)"
    console = job.torchrun(source, RANKS_MEET, ending, code=1, DISTLOG_PROFILE="live").stderr
    assert "Rank 2 was killed by signal 9" in ending_of(console) and console.count("\n") <= 12
    assert "the last progress bar stood at train: 11/17" in ending_of(console)
    assert report_on(text=console)["suspect_ranks"] == [2]


def test_it_says_a_workers_own_error_once_with_the_frame_of_an_installed_program(job):
    job.write("site-packages/decoder.py", "def decode(): raise OSError('cannot identify image 7.jpg')")
    job.write(
        "site-packages/trainer/__main__.py",
        """
        import decoder, torch
        def collate(batch):
            decoder.decode()
        list(torch.utils.data.DataLoader([1], num_workers=1, collate_fn=collate))
        """,
    )
    command = "torchrun", "--standalone", "-m", "trainer"
    verdict = ending_of(job.run(*command, code=1, DISTLOG_PROFILE="live", PYTHONPATH="site-packages").stderr)
    assert "Rank 0 failed first: uncaught OSError: cannot identify image 7.jpg." in verdict
    assert verdict.count("OSError") == 1 and "raised in DataLoader worker process 0" in verdict
    assert 'trainer/__main__.py", line 4, in collate' in verdict


SPAWN = """
    import time, torch.multiprocessing as mp
    def work(rank):
        print("about to decode on", rank), open(f"ready{rank}", "w").close()
        while not all(os.path.exists(f"ready{rank}") for rank in range(2)):
            time.sleep(0.01)
        if rank == 1:
            exec(os.environ["ENDING"])
        time.sleep(60)
    if __name__ == "__main__":
        mp.start_processes(work, nprocs=2, start_method=os.environ.get("METHOD", "fork"))
"""


def check_verdict_under_mp_spawn(job, report_on, method, ending, words):
    variables = {"ENDING": ending, "METHOD": method, "DISTLOG_PROFILE": "live"}
    console = job.python(SPAWN, code=1, stderr=subprocess.STDOUT, **variables).stdout
    assert f"Rank 1 failed first: {words}" in ending_of(console) and "1 process" not in console
    assert console.count("about to decode on 1") == console.count("about to decode on 0") == 1
    assert console.count("Traceback (most") == 1 and report_on(text=console)["suspect_ranks"] == [1]


def test_the_script_that_calls_mp_spawn_gives_it_after_the_ranks_last_prints(job, report_on):
    check_verdict_under_mp_spawn(job, report_on, "fork", "os.abort()", "Fatal Python error: Aborted")


def test_ctrl_c_under_mp_spawn_blames_no_rank(job):
    script = job.start(sys.executable, job.script(SPAWN), ENDING="", DISTLOG_PROFILE="live")
    wait_for(lambda: len(list(job.folder.glob("ready*"))) == 2)
    os.killpg(script.pid, signal.SIGINT)
    assert "interrupted by Ctrl-C or SIGINT. No rank" in ending_of(job.finish(script, code=-2).stderr)


def test_run_gives_it_after_the_last_prints_of_a_rank_that_was_killed(job):
    script = job.script("print('about to decode'); os.kill(os.getpid(), 9)")
    command = "run", "--", "sh", "-c", f"RANK=1 WORLD_SIZE=2 python {script}"
    console = job.cli(*command, code=None, stderr=subprocess.STDOUT).stdout
    assert "(earlier) about to decode" in console.removesuffix(ending_of(console))


def test_the_webhook_recipe_posts_the_verdict_of_a_killed_rank(job):
    posted = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            posted.append(
                parse_qs(self.rfile.read(int(self.headers["Content-Length"].split(",")[0])).decode())
            )
            self.send_response(204)
            self.end_headers()

    source = RANK_1_CRASHES.replace(
        'raise ValueError("bad sample")', "log.error('x'), os.kill(os.getpid(), 9)"
    )
    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            variables = {"WEBHOOK_HOST": f"127.0.0.1:{server.server_port}"}
            job.torchrun(
                RANKS_MEET,
                source,
                ranks=2,
                code=1,
                DISTLOG_PROFILE=f"live,{ROOT}/configs/examples/webhook.yaml",
                **variables,
            )
        finally:
            server.shutdown()
    [message] = posted
    assert message["msg"][0].startswith("Rank 1 ") and "SIGKILL" in message["msg"][0]
