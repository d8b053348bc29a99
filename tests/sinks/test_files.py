"""The run folder."""

import json
import shutil
import socket

import pytest
from harness import NCCL, as_rank, events, needs


def test_a_file_holds_a_start_record_every_level_from_info_and_an_exit_record(job):
    result = job.python(
        "log.debug('detail'); log.info('routine'); print('printed')",
        DISTLOG_PROFILE="cluster",
        DISTLOG_RUN_ID="run-1",
        CUDA_VISIBLE_DEVICES="0,1",
        **as_rank(3),
    )
    assert result.stdout == result.stderr == ""
    assert [path.name for path in (job.folder / "distlogs/run-1").iterdir()] == [
        f"rank00003.{socket.gethostname()}.jsonl"
    ]
    start, *said, end = job.files()["rank00003"]
    assert [record["message"] for record in said] == ["routine", "printed"]
    assert end["distlog"] == {"event": "exit"}
    origin = [start["distlog"].pop(key) for key in ("command", "cwd", "job_id", "user")]
    assert origin[0].endswith("job.py") and origin[1:3] == [str(job.folder), None]
    assert start["distlog"] == {
        "event": "start",
        "format": 1,
        "launcher": "env",
        "gpus": 2,
        "profile": "cluster",
        "run": "run-1",
        "folder": str(job.folder / "distlogs/run-1"),
        "parent": None,
        "env": {"NCCL_DEBUG": {"old": None, "new": "WARN"}},
    }


def test_a_lone_process_opens_nothing_before_its_first_record(job):
    job.python("log.debug('hidden')", DISTLOG_PROFILE="cluster")
    assert not (job.folder / "distlogs").exists()


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_relative_folder_survives_chdir_and_children_share_the_file(job, method):
    job.python(
        """
        import multiprocessing, distlogcfg
        def child():
            log.info("child")
        if __name__ == "__main__":
            distlogcfg.apply("cluster")
            os.mkdir("elsewhere"), os.chdir("elsewhere")
            process = multiprocessing.get_context(sys.argv[1]).Process(target=child)
            process.start(), process.join()
            log.info("main")
        """,
        args=[method],
    )
    [path] = job.folder.rglob("*.jsonl")
    assert path.parent.parent == job.folder / "distlogs"
    said = [
        (record["role"], record["message"])
        for record in job.files()["rank00000"]
        if record["logger"] == "app"
    ]
    assert said == [("child", "child"), ("main", "main")]


def test_a_change_of_rank_moves_to_that_ranks_file(job):
    job.python(
        "log.info('alone'); os.environ.update(RANK='2', LOCAL_RANK='2', WORLD_SIZE='4'); log.info('ranked')",
        DISTLOG_PROFILE="cluster",
        DISTLOG_RUN_ID="run",
    )
    story = {
        name: [record.get("distlog", {}).get("event") or record["message"] for record in records]
        for name, records in job.files().items()
    }
    assert story == {"rank00000": ["start", "alone", "detach"], "rank00002": ["start", "ranked", "exit"]}


@needs("torch", "nvidia")
def test_a_restart_appends_and_keeps_the_files_of_real_nccl(job):
    result = job.torchrun(
        NCCL,
        """
        import time
        use_nccl()
        log.debug("attempt %s", attempt := os.environ["TORCHELASTIC_RESTART_COUNT"])
        open(f"ready{os.environ['RANK']}", "w")
        while not (os.path.exists("ready0") and os.path.exists("ready1")):
            time.sleep(0.01)
        sys.exit(attempt == "0")
        """,
        ranks=2,
        flags=["--max-restarts=1"],
        DISTLOG_PROFILE="debug-hang",
    )
    assert "NCCL" not in result.stdout
    [run] = (job.folder / "distlogs").iterdir()
    for rank, records in enumerate(job.files().values()):
        said = [record for record in records if record["logger"] == "app"]
        assert [(record.get("attempt"), record["message"]) for record in said] == [
            (None, "attempt 0"),
            (1, "attempt 1"),
        ]
        for record in said:
            text = (run / f"rank{rank}.{record['host']}.{record['pid']}.nccl.log").read_text()
            assert "NCCL INFO" in text and "NCCL WARN" in text
    viewed = [
        json.loads(line) for line in job.call("view", run, "--json", "--logger=nccl").stdout.splitlines()
    ]
    assert sorted(record["rank"] for record in viewed if record["level"] == "WARNING") == [0, 0, 1, 1]


def test_an_nccl_file_of_the_same_name_is_set_aside(job):
    """In a restarted container the pid recurs."""
    job.python(
        """
        import distlogcfg
        os.mkdir("nccl")
        open(f"nccl/{os.getpid()}.log", "w").write("the last attempt's")
        distlogcfg.apply({"env": {"NCCL_DEBUG_FILE": "nccl/%p.log"}})
        open(os.environ["NCCL_DEBUG_FILE"].replace("%p", str(os.getpid())), "w")
        """
    )
    assert sorted(path.read_text() for path in (job.folder / "nccl").iterdir()) == ["", "the last attempt's"]


def test_no_secret_reaches_a_record_or_a_childs_environment(job):
    profile = job.write(
        "site.yaml", "env: {HF_TOKEN: null, WANDB_API_KEY: sesame-new, DB_PASSWORD: sesame-db}"
    )
    result = job.python(
        "log.info('x'); print(os.environ['_DISTLOG_PARENT'])",
        DISTLOG_PROFILE=profile,
        DISTLOG_DIR="distlogs",
        HF_TOKEN="sesame-hf",
        WANDB_API_KEY="sesame-old",
        UNRELATED="sesame-other",
    )
    records = job.files()["rank00000"]
    assert "sesame" not in result.stdout + result.stderr + json.dumps(records)
    assert events(records, "start")[0]["distlog"]["env"] == {
        "NCCL_DEBUG": {"old": None, "new": "WARN"},
        "HF_TOKEN": {"old": "***", "new": None},
        "WANDB_API_KEY": {"old": "***", "new": "***"},
        "DB_PASSWORD": {"old": None, "new": "***"},
    }


FILES = {"DISTLOG_PROFILE": "cluster"}


def test_a_file_that_is_deleted_or_rotated_is_started_again(job):
    for remove in ("shutil.rmtree('distlogs')", "os.rename(path, 'old')", "os.truncate(path, 0)"):
        shutil.rmtree(job.folder / "distlogs", ignore_errors=True)
        result = job.python(
            f"""
            import glob, shutil, time
            log.info("before"), log.error("before")
            [path] = glob.glob("distlogs/*/*.jsonl")
            {remove}
            time.sleep(1.1), log.info("after")
            assert glob.glob("distlogs/*/*.stack")
            """,
            **FILES,
            **as_rank(0, 1),
        )
        [records] = job.files().values()
        assert [record.get("distlog", {}).get("event", record["message"]) for record in records] == [
            "start",
            "notice",
            "after",
            "exit",
        ]
        assert "rotated away" in events(result.records, "notice")[0]["message"]
        assert job.report("distlogs")["status"] == "finished"
