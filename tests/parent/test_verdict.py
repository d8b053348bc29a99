"""torchrun's agent ends a failed job's console with the verdict."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs

import pytest
from harness import RANKS_MEET, ROOT, events, free_port, needs, strict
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


def test_the_verdict_is_the_last_line_and_says_what_report_does(job, report_on):
    result = job.torchrun(RANKS_MEET, RANK_1_CRASHES, ranks=3, code=1, DISTLOG_PROFILE="live")
    verdict, found = last_record(result.stderr), report_on(job.folder / "distlogs")
    facts = verdict["distlog"]
    assert verdict["message"] == job.cli("report", code=1).stdout.splitlines()[0]
    assert verdict["message"].startswith("Rank 1 failed first: uncaught ValueError: bad sample.")
    assert (facts["event"], facts["folder"]) == ("verdict", found["inputs"][0])
    assert (facts["evidence"], facts["next"]) == (found["first_failure"]["evidence"], found["next"])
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


def test_a_healthy_job_gets_none(job):
    result = job.torchrun("log.error('skipped a sample')", ranks=2, DISTLOG_PROFILE="live")
    assert not events(result.records, "verdict")
    found = job.report()
    assert (found["status"], found["summary"], found["next"]["retry"]) == (
        "finished",
        "No rank failed.",
        False,
    )


def test_an_agent_that_sees_only_its_own_files_blames_no_absent_rank(job):
    script, port = job.script(RANKS_MEET, RANK_1_CRASHES), free_port()
    flags = "--nnodes=2", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"
    agents = [
        job.start(
            "torchrun",
            *flags,
            f"--node-rank={node}",
            script,
            DISTLOG_PROFILE="live",
            DISTLOG_DIR=f"node{node}",
        )
        for node in range(2)
    ]
    verdict = last_record(job.finish(agents[0], code=1).stderr)
    assert verdict["distlog"]["suspect_ranks"] == [1]
    assert "only 2 of 4 ranks have a file here" in verdict["distlog"]["evidence"]
    agents[1].terminate()
    verdict = last_record(job.finish(agents[1], code=1).stderr)
    assert (verdict["distlog"]["suspect_ranks"], verdict["distlog"]["cause"]) == ([], "signal")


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
