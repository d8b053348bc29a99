"""The monitor thread costs little, and never harms the job."""

import os
import sys

import pytest
from harness import as_rank, events, needs, wait_for

from distlogcfg._live import requests

PROFILE = "extends: live\nlive: {interval: 0.1, stall: false}\n"


@pytest.mark.usefixtures("json_console")
def test_a_folder_that_hangs_stops_the_thread_alone(job):
    script = """
        import threading, time
        stuck, stat = threading.Event(), os.stat
        def hanging(path, **options):
            if threading.current_thread() is not threading.main_thread():
                stuck.set(), time.sleep(600)
            return stat(path, **options)
        os.stat = hanging
        stuck.wait()
        logging.getLogger("new").warning("fine")
        if not os.fork():
            sys.exit(threading.active_count() - 1)
        sys.exit(os.wait()[1])
    """
    result = job.python(script, DISTLOG_PROFILE=job.write("p.yaml", PROFILE), PYTHONWARNINGS="ignore")
    assert result.messages("new") == ["fine"]


@pytest.mark.usefixtures("json_console")
def test_an_idle_rank_makes_one_call_on_the_folder_in_each_round_and_reset_ends_the_thread(job):
    script = """
        import distlogcfg, threading, time
        from distlogcfg._live.sampler import Sampler
        calls, stat, sample_all = [], os.stat, Sampler.sample_all
        log.info("begun"), time.sleep(1)
        sys.addaudithook(lambda name, _: name.startswith(("open", "os.", "socket.")) and calls.append(name))
        os.stat = lambda at, **more: ("/distlogs/" in str(at) and calls.append("stat"), stat(at, **more))[1]
        Sampler.sample_all = lambda *args: (calls.append("round"), sample_all(*args))[1]
        while calls.count("round") < 5:
            time.sleep(0.01)
        print(*calls[calls.index("round") :][:8])
        distlogcfg.reset()
        [thread.join() for thread in threading.enumerate() if thread.daemon]
    """
    result = job.python(script, DISTLOG_PROFILE=job.write("p.yaml", PROFILE))
    assert result.stdout.split() == ["round", "stat"] * 4


@pytest.mark.usefixtures("json_console")
def test_a_script_that_waits_for_its_job_does_not_stall_and_stacks_hold_no_values(job):
    script = """
        import subprocess, time
        def hold(password):
            time.sleep(3)
        subprocess.run(["sleep", "2"])
        hold("hunter" + "2")
    """
    profile = job.write("p.yaml", "extends: live\nlive: {interval: 0.1, stall: 1}")
    result = job.python(script, DISTLOG_PROFILE=profile)
    (stall,) = events(result.records, "stall")
    assert "hold (job.py:6)" in stall["message"] and "hunter2" not in result.stderr


@pytest.mark.usefixtures("json_console")
def test_a_rank_answers_once_however_many_hosts_ask_about_a_stall(job):
    profile = job.write("p.yaml", "extends: live\nlive: {interval: 0.1, stall: 100}")
    script = job.script("import time; log.info('up'); time.sleep(100)")
    job.start(sys.executable, script, DISTLOG_PROFILE=profile, DISTLOG_RUN_ID="a", **as_rank(0, 1))
    wait_for(lambda: job.filed() == [["up"]])
    for name in [*(requests.new_id(requests.STALL) for _ in range(20)), "last"]:
        requests.post(str(job.folder / "distlogs/a"), requests.Request(name, "stacks"), os.geteuid())
    wait_for(lambda: '"request":"last"' in job.read(next(job.folder.glob("distlogs/a/*.jsonl"))))
    assert len(events(job.files()["rank00000"], "stacks")) == 2


@needs("torch")
@pytest.mark.usefixtures("json_console")
def test_the_programs_own_size_of_the_recorder_holds(job):
    script = """
        import json, time, torch, torch.distributed as dist
        time.sleep(1)
        os.environ["TORCH_FR_BUFFER_SIZE"] = "3"
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        for _ in range(9):
            dist.all_reduce(kept := torch.ones(1))
        print(len(json.loads(torch._C._distributed_c10d._dump_fr_trace_json())["entries"]))
    """
    profile = job.write("p.yaml", "extends: live\nlive: {interval: 0.1}")
    assert job.python(script, DISTLOG_PROFILE=profile).stdout == "3\n"


@needs("torch")
@pytest.mark.usefixtures("json_console")
def test_the_work_of_our_own_thread_is_not_the_ranks_progress(job):
    script = """
        import time
        from distlogcfg._live.sampler import Sampler
        sample_all = Sampler.sample_all
        def costly(*arguments):  # as when it parses a large recorder, or collects the garbage
            end = time.thread_time() + 0.05
            while time.thread_time() < end:
                pass
            sample_all(*arguments)
        Sampler.sample_all = costly
        time.sleep(600)
    """
    profile = job.write("p.yaml", "extends: live\nlive: {interval: 0.1, stall: 1}")
    job.start(sys.executable, job.script(script), DISTLOG_PROFILE=profile, **as_rank(0, 1))
    assert wait_for(lambda: any(events(own, "stall") for own in job.files().values()))
    assert job.stacks()["summary"].startswith("rank 0 is in <module>")
    assert not any(events(own, "resume") for own in job.files().values())
