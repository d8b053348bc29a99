"""`report` finds the straggler from real ranks' heartbeats. A sleep stands in for the GPU's work."""

from harness import ROOT, needs

pytestmark = needs("torch")

BEGIN = """
    import time, torch, torch.distributed as dist
    from unittest import mock
    # A few seconds must give as many samples of the rank and of its workers as a minute does.
    mock.patch("distlogcfg._live.workers.PERIOD", 0.08).start()
    mock.patch("distlogcfg._live.heartbeat._BUDGET", 1).start()
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    def load_batch():
        time.sleep(0.16 if rank == 2 else 0.01)
        return torch.ones(8, 4)
"""
END = """
    time.sleep(0.5)  # gloo can deadlock if its group is freed while its threads still free their work
    dist.destroy_process_group()
"""


def train(job, source, ranks=4, **variables):
    profile = job.write("p.yaml", "extends: live\nlive: {heartbeat: 1.5}")
    job.finish(job.fork_ranks(job.script(BEGIN, source, END), ranks=ranks, profile=profile, **variables))
    return job.report("--html", "page.html")


def test_the_rank_that_loads_slowly_is_named_although_the_ranks_run_ahead_of_their_gpus(job):
    source = """
        from pretend_gpu import PretendGpu
        gpu = PretendGpu(poll=1)
        for _ in range(25):
            load_batch()
            gpu.kernel(0.08), gpu.all_reduce()
            gpu.item()
    """
    found = train(job, source, PYTHONPATH=ROOT / "benchmarks/programs")
    assert found["slow_ranks"] == [2] and "% of its time in load_batch (job.py:" in found["summary"]
