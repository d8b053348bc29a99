"""`distlogcfg doctor`"""

import sys

import pytest
from harness import BIN, as_rank, needs


@needs("torch")
@pytest.mark.core_torch
def test_doctor_tries_this_torch(job):
    assert "a warning from torch and one from a worker each arrived once" in job.cli("doctor").stdout


@needs("torch")
def test_doctor_knows_the_names_that_this_torch_takes_in_torch_logs(job):
    *_, problem, remedy = job.cli("doctor", code=1, TORCH_LOGS="recompile").stdout.splitlines()
    assert "did you mean 'recompiles'?" in problem and "correct TORCH_LOGS" in remedy


@needs("tqdm")
def test_doctor_names_a_target_that_is_missing(job, without_torch):
    job.write("hidden/tqdm/__init__.py", "")
    job.write("hidden/tqdm/std.py", "class tqdm:\n    def display(self): pass")
    text = job.cli("doctor", code=1).stdout
    assert "tqdm.std:tqdm.close could not be patched" in text and "tqdm.display" not in text


def test_doctor_says_what_it_found_and_from_which_variables(job, without_torch):
    text = job.cli("doctor", **as_rank(1, TORCHELASTIC_RUN_ID="none")).stdout
    assert "torchrun" in text and "1 of 4, local rank 1, from RANK=1 LOCAL_RANK=1 WORLD_SIZE=4" in text
    assert f" installed for {sys.prefix}" in text and "No problems found" in text


@pytest.mark.parametrize(
    ("variables", "problem", "remedy"),
    [
        ({"NCCL_DEBUG": "INFO"}, "NCCL_DEBUG=INFO is exported", "DISTLOG_PROFILE=quiet"),
        ({"NCCL_DEBUG": "DEBUG"}, "not even warnings", "unset it"),
        ({"NCCL_CONF_FILE": "nccl.conf"}, "nccl.conf:2 sets NCCL_DEBUG=INFO", "remove that line"),
        ({"TORCH_LOGS": "+all"}, "every rank prints it", "a profile"),
        ({"TORCH_LOGS": ""}, "`import torch` would fail", "unset it"),
        ({"NCCL_DEBUG": "ERROR"}, "only AMD's RCCL knows ERROR", "correct NCCL_DEBUG"),
        ({"DISTLOG_PROFLE": "quiet"}, "DISTLOG_PROFLE is not", "did you mean 'DISTLOG_PROFILE'?"),
        ({"DISTLOG_PROFILE": "quite"}, "did you mean 'quiet'?", "distlogcfg check"),
        ({"DISTLOG_DIR": "nccl.conf/logs"}, "cannot be written", "set DISTLOG_DIR"),
        ({"CUDA_VISIBLE_DEVICES": "0,1"}, "2 GPUs are visible to one process", "--nproc-per-node 2"),
    ],
)
def test_doctor_gives_each_problem_with_its_remedy(job, without_torch, variables, problem, remedy):
    job.write("nccl.conf", "# site\nNCCL_DEBUG=INFO\n")
    lines = job.cli("doctor", code=1, **{"CUDA_VISIBLE_DEVICES": "", **variables}).stdout.splitlines()
    assert problem in lines[-2] and remedy in lines[-1] and lines[-3] == ""


def test_doctor_does_not_blame_what_the_profile_overrules(job, without_torch):
    result = job.cli("doctor", DISTLOG_PROFILE="quiet", NCCL_DEBUG="INFO", CUDA_VISIBLE_DEVICES="")
    assert "No problems found" in result.stdout


def install_fake(job, package, version, **files):
    """Returns the variables under which it hides the real package."""
    job.write(f"fake/{package}-{version}.dist-info/METADATA", f"Name: {package}\nVersion: {version}\n")
    for name, text in files.items():
        job.write(f"fake/{name.replace('_DIR_', '/')}.py", text)
    return {"PYTHONPATH": job.folder / "fake", "CUDA_VISIBLE_DEVICES": ""}


def test_doctor_finds_a_torch_whose_warnings_are_not_records_and_one_that_is_too_old(job):
    escapes = """
        import logging, os
        logging.getLogger("torch._dynamo").handle = lambda record: os.write(2, record.msg.encode() + b"\\n")
    """
    loader = "def DataLoader(data, num_workers, worker_init_fn): return []"
    files = {"torch_DIR___init__": escapes, "torch_DIR_utils_DIR_data": loader}
    text = job.cli("doctor", code=1, **install_fake(job, "torch", "2.0.1", **files)).stdout
    assert "a warning from torch came out as raw text" in text and "from a worker arrived 0 times" in text
    assert "torch 2.0.1 is too old; distlogcfg needs 2.1" in text


def test_nccl_levels_that_only_some_libraries_have(job):
    install_fake(job, "torch", "2.9.0", torch_DIR___init__="")  # or `doctor` would import the real one
    path = job.write("site.yaml", "env: {NCCL_DEBUG: attn}")
    assert "warning: NCCL before 2.32 does not know ATTN" in job.cli("check", path).stdout
    old = install_fake(
        job, "nvidia_nccl_cu12", "2.27.5", nvidia_DIR___init__="", nvidia_DIR_nccl_DIR___init__=""
    )
    assert job.cli("env", path, **old).stdout == "export NCCL_DEBUG=WARN\n"
    assert "before 2.32" in job.cli("doctor", code=1, NCCL_DEBUG="ATTN", **old).stdout
    rocm = install_fake(job, "torch", "2.9.0", torch_DIR___init__="", torch_DIR_version="hip = '6.4'")
    assert job.cli("env", job.write("amd.yaml", "env: {NCCL_DEBUG: ERROR}"), **rocm).stdout.endswith(
        "=ERROR\n"
    )
    assert "RCCL" not in job.cli("doctor", code=None, NCCL_DEBUG="NONE", **rocm).stdout


def test_doctor_warns_when_the_python_on_the_path_is_another(job, without_torch):
    job.run(sys.executable, "-m", "venv", "--without-pip", "other")
    said = job.run(BIN / "distlogcfg", "doctor", PATH=f"{job.folder}/other/bin:/usr/bin:/bin", code=1).stdout
    assert (
        f"the python on the PATH is {job.folder}/other/bin/python" in said and f"this checked {BIN}" in said
    )
