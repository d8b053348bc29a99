"""Run folders on an object store's mount, which a FUSE server acts out."""

import ctypes.util
import os
import sys
from pathlib import Path

import pytest
from harness import ROOT, as_rank, needs, needs_programs, parse, wait_for
from no_harm.outcomes import outcomes
from no_harm.test_programs import harms

pytestmark = [
    needs("fuse"),
    pytest.mark.skipif(
        os.geteuid() != 0 or not os.path.exists("/dev/fuse") or not ctypes.util.find_library("fuse"),
        reason="needs root, /dev/fuse and libfuse 2",
    ),
]
WITH_CHILDREN = """
    import multiprocessing
    for epoch in range(3):
        child = multiprocessing.get_context("fork").Process(target=log.info, args=["loading"])
        child.start(), child.join()
    log.info("trained"), os.write(2, b"native\\n")
"""


@pytest.fixture
def mount(job):
    place = job.folder / "the bucket"

    def start(kind, name="bucket"):
        (job.folder / "objects").mkdir(), place.mkdir()
        server = Path(__file__).with_name("object_store.py")
        job.start(sys.executable, server, kind, name, job.folder / "objects", place)
        wait_for(place.is_mount)
        return place

    yield start
    job.run("umount", "--lazy", place)


@pytest.mark.parametrize("profile", ["cluster", "live", "all-json"])
@pytest.mark.parametrize(
    ("launcher", "ranks"),
    [
        (["distlogcfg", "run", "--", sys.executable], 1),
        pytest.param(["mpiexec.mpich", "-n", "3", sys.executable], 3, marks=needs_programs("mpiexec.mpich")),
    ],
)
def test_with_one_writer_for_a_file_a_batch_job_runs_and_gets_one_notice(
    job, json_console, mount, launcher, ranks, profile
):
    variables = {"DISTLOG_PROFILE": profile, "DISTLOG_DIR": mount("s3"), "SLURM_JOB_ID": 7}
    for _ in range(2):
        lines = job.run(*launcher, job.script(WITH_CHILDREN), **variables).stderr.splitlines(keepends=True)
        assert lines.count("native\n") == ranks
        records = parse("".join(line for line in lines if line != "native\n"))
        notices = [record["message"] for record in records if record["level"] != "INFO"]
        assert len(notices) == 1 and "takes only one writer" in notices[0], notices
    runs = [
        job.files(f"objects/{run}/rank*.jsonl") for run in os.listdir(job.folder / "objects") if run[0] != "."
    ]
    assert sorted(map(len, runs)) == [0, ranks, ranks]
    assert all("trained" in str(records) for files in runs for records in files.values())


def test_a_failure_there_still_gets_its_verdict(job, json_console, mount):
    script = job.script(
        "import time; log.info('step 1'); 1 / 0 if os.environ['RANK'] == '1' else time.sleep(200)"
    )
    command = "distlogcfg", "run", "--", "torchrun", "--standalone", "--nproc-per-node=2", script
    last = job.run(*command, code=1, DISTLOG_DIR=mount("s3"), SLURM_JOB_ID=7).records[-1]
    assert last["message"].startswith("Rank 1 failed first: uncaught ZeroDivisionError")


def test_a_program_that_logs_there_ends_as_it_does_with_no_profile(job, mount):
    program = ROOT / "tests/no_harm/programs/trains_in_children.py"
    found = outcomes(job, program, "$RUN python $PROGRAM > out", DISTLOG_DIR=mount("s3"), SLURM_JOB_ID=7)
    stock = found.pop(None)
    assert [harm for facts in found.values() for harm in harms(stock, facts, "live")] == []


def test_with_fixed_modes_all_is_filed_and_there_is_no_notice(job, mount):
    result = job.python(WITH_CHILDREN, DISTLOG_PROFILE="all-json", DISTLOG_DIR=mount("gcs"), **as_rank(0))
    assert [record["message"] for record in result.records if record["level"] != "INFO"] == []
    assert str(job.files("objects/*/rank*.jsonl")).count("loading") == 3


@pytest.mark.parametrize(
    ("kind", "name", "is_found"),
    [
        ("s3", "mountpoint-s3", True),
        ("s3", "a", True),
        ("gcs", "a", True),
        ("posix", "s3fs", True),
        ("posix", "a", False),
    ],
)
def test_doctor_says_that_other_hosts_see_such_files_late(job, mount, kind, name, is_found):
    variables = {
        "DISTLOG_PROFILE": "live",
        "DISTLOG_DIR": mount(kind, name) / "runs",
        "CUDA_VISIBLE_DEVICES": "",
    }
    shown = " ".join(job.cli("doctor", code=int(is_found), **variables).stdout.split())
    assert ("other hosts see a file only when it is closed" in shown) == is_found
    assert shown.count("problem:") == is_found
