"""Ctrl-C on a job with real DDP and DataLoader workers, whose exception hooks change what ranks say."""

import os
import signal

from harness import wait_for

TRAINS = """
    import torch, torch.distributed as dist, time
    dist.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
    for step, batch in enumerate(torch.utils.data.DataLoader(torch.zeros(10**6, 4), num_workers=1)):
        model(batch).sum().backward()
        log.info("step %d", step)
        if step == 20:
            open(f"ready{dist.get_rank()}", "w").close()
"""


def test_no_rank_is_a_suspect(job):
    command = "torchrun", "--standalone", "--nproc-per-node=3", job.script(TRAINS)
    with open(job.folder / "console", "w") as console:
        agent = job.start(*command, DISTLOG_PROFILE="live", stdout=console, stderr=console)
    wait_for(lambda: len(list(job.folder.glob("ready*"))) == 3)
    with open(f"/proc/{agent.pid}/task/{agent.pid}/children") as children:
        for pid in [agent.pid, *map(int, children.read().split())]:
            os.killpg(pid, signal.SIGINT)
    job.finish(agent, code=None)
    for emptied in job.folder.glob("distlogs/*/rank00001.*.stack"):
        emptied.write_text("")
    found = job.report(code=1)
    assert found["first_failure"]["cause"] == "interrupted"
    assert found["suspect_ranks"] == found["vanished_ranks"] == []
