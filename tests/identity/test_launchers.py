"""Launchers' variables, from recorded environments."""

import pytest

from distlogcfg._identity import argv
from distlogcfg._identity.host import visible_gpus
from distlogcfg._identity.identity import Identity, file_stem
from distlogcfg._identity.launchers import detect
from distlogcfg._identity.run_id import run_name

TORCH = "RANK=5 LOCAL_RANK=1 WORLD_SIZE=8"
SRUN = "SLURM_JOB_ID=77 SLURM_STEP_ID=2 SLURM_PROCID=5 SLURM_LOCALID=1 SLURM_STEP_NUM_TASKS=8 SLURM_NTASKS=64"
NODE_STEP = "SLURM_JOB_ID=77 SLURM_STEP_ID=2 SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_STEP_NUM_TASKS=2"
BATCH = "SLURM_JOB_ID=77 SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_NTASKS=8"
OMPI = "OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_LOCAL_RANK=1 OMPI_COMM_WORLD_SIZE=8"
LONE = (None, 0, 0, 1)


def environ(text):
    return dict(pair.split("=") for pair in text.split())


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ("", LONE),
        (f"{TORCH} TORCHELASTIC_RUN_ID=none", ("torchrun", 5, 1, 8)),
        (f"{TORCH} TORCHELASTIC_RUN_ID=x {NODE_STEP}", ("torchrun", 5, 1, 8)),
        (
            "RANK=5 LOCAL_RANK=0 WORLD_SIZE=8 TORCHELASTIC_RUN_ID=x "
            "TORCHELASTIC_ERROR_FILE=/t/attempt_0/1/error.json",
            ("torchrun", 5, 1, 8),
        ),
        (SRUN, ("slurm", 5, 1, 8)),
        (f"{SRUN} PMI_RANK=5 PMI_SIZE=8", ("slurm", 5, 1, 8)),
        (f"{SRUN} PALS_RANKID=5 PALS_LOCAL_RANKID=1", ("slurm", 5, 1, 8)),
        (f"{SRUN} PMIX_RANK=5", ("slurm", 5, 1, 8)),
        (BATCH, LONE),
        (f"{BATCH} SLURM_STEP_ID=-5 SLURM_STEP_NUM_TASKS=8", LONE),
        (f"{BATCH} SLURM_STEP_ID=4294967290 SLURM_STEP_NUM_TASKS=8", LONE),
        (f"{NODE_STEP} SLURM_PTY_PORT=4000 SLURM_STEP_NUM_TASKS=1", LONE),
        (f"{SRUN} SLURM_PTY_PORT=4000", ("slurm", 5, 1, 8)),
        ("SUBMITIT_LOCAL_GLOBALID=1 SUBMITIT_LOCAL_LOCALID=1 SUBMITIT_LOCAL_NTASKS=2", ("submitit", 1, 1, 2)),
        (f"{OMPI} OMPI_COMM_WORLD_NODE_RANK=3 PMIX_RANK=5 {BATCH}", ("openmpi", 5, 1, 8)),
        (f"{OMPI} {NODE_STEP} RANK=1 WORLD_SIZE=2", ("openmpi", 5, 1, 8)),
        (f"PMI_RANK=5 MPI_LOCALRANKID=1 PMI_SIZE=8 {NODE_STEP}", ("mpich", 5, 1, 8)),
        ("PMI_ID=5 MPI_LOCALRANKID=1", ("mpich", 5, 1, None)),
        ("PMI_RANK=5 PMI_SIZE=8", ("pmi", 5, None, 8)),
        ("PMIX_RANK=5 PMIX_NAMESPACE=n", ("pmix", 5, None, None)),
        ("MV2_COMM_WORLD_RANK=5 MV2_COMM_WORLD_LOCAL_RANK=1 MV2_COMM_WORLD_SIZE=8", ("mvapich", 5, 1, 8)),
        ("PALS_RANKID=5 PALS_LOCAL_RANKID=1 PALS_LOCAL_SIZE=4", ("pals", 5, 1, None)),
        ("JSM_NAMESPACE_RANK=5 JSM_NAMESPACE_LOCAL_RANK=1 JSM_NAMESPACE_SIZE=8", ("jsrun", 5, 1, 8)),
        ("FLUX_TASK_RANK=5 FLUX_TASK_LOCAL_ID=1 FLUX_JOB_SIZE=8 FLUX_JOB_ID=ƒ2", ("flux", 5, 1, 8)),
        (f"{TORCH} CROSS_RANK=1 CROSS_SIZE=2 LOCAL_SIZE=4", ("deepspeed", 5, 1, 8)),
        ("HOROVOD_RANK=5 HOROVOD_LOCAL_RANK=1 HOROVOD_SIZE=8", ("horovod", 5, 1, 8)),
        ("LOCAL_RANK=1 NODE_RANK=0 WORLD_SIZE=8", ("lightning", 1, 1, 8)),
        ("LOCAL_RANK=0 NODE_RANK=1 WORLD_SIZE=8", ("lightning", None, 0, 8)),
        ("NODE_RANK=1 WORLD_SIZE=8", ("lightning", None, 0, 8)),
        ("NODE_RANK=1 WORLD_SIZE=8 NPROC=4", ("lightning", None, 0, 8)),
        ("NODE_RANK=0 WORLD_SIZE=2 NPROC=2 ACCELERATE_MIXED_PRECISION=no", (None, 0, 0, 1)),
        (f"{TORCH} NODE_RANK=1 LOCAL_WORLD_SIZE=4", ("ray", 5, 1, 8)),
        ("RANK=1 WORLD_SIZE=8 PET_NODE_RANK=1 PET_NPROC_PER_NODE=4", ("env", 1, None, 8)),
        ("PET_NODE_RANK=1 PET_NNODES=2 JOB_COMPLETION_INDEX=1 SM_CURRENT_HOST=algo-2", LONE),
        ("PJRT_LOCAL_PROCESS_RANK=1 PJRT_LOCAL_PROCESS_COUNT=4 TPU_WORKER_ID=1", ("xla", 5, 1, None)),
        ("RANK= LOCAL_RANK=-1 WORLD_SIZE=x", LONE),
        ("RANK=9 WORLD_SIZE=2", LONE),
    ],
)
def test_each_launcher_gives_rank_local_rank_and_world_size(variables, expected):
    assert detect(environ(variables))[:4] == expected


@pytest.mark.parametrize(
    ("variables", "run"),
    [
        (f"DISTLOG_RUN_ID=mine {TORCH} TORCHELASTIC_RUN_ID=abc", "mine"),
        (f"{TORCH} TORCHELASTIC_RUN_ID=abc {NODE_STEP}", "abc"),
        (f"{TORCH} TORCHELASTIC_RUN_ID=none {NODE_STEP} MASTER_ADDR=a MASTER_PORT=1", "77.2"),
        (f"{TORCH} TORCHELASTIC_RUN_ID=none {BATCH} MASTER_ADDR=a MASTER_PORT=1", "a-1"),
        (f"{OMPI} PMIX_NAMESPACE=123 MASTER_ADDR=a MASTER_PORT=1", "123"),
        (f"{OMPI} PMIX_NAMESPACE=123 {NODE_STEP}", "123"),
        (f"{TORCH} {OMPI} PMIX_NAMESPACE=123 {NODE_STEP}", "123"),
        (f"{SRUN} PMIX_RANK=5 PMIX_NAMESPACE=slurm.pmix.77.2", "77.2"),
        (
            f"{TORCH} TORCHELASTIC_RUN_ID=none GROUP_WORLD_SIZE=4 {NODE_STEP} MASTER_ADDR=a MASTER_PORT=1",
            "a-1",
        ),
        ("PMI_RANK=5 MPI_LOCALRANKID=1 PMI_SIZE=8", "mpich"),
    ],
)
def test_ranks_agree_on_the_run_without_talking(variables, run):
    variables = environ(variables)
    assert {run_name(variables, detect(variables), None, pid) for pid in (1, 2)} == {run}


@pytest.mark.parametrize(
    "name", ["..", ".", "../../etc", "/abs", "a/b", "a\nb", "-rf", "ƒ2", "x" * 999, "\udc80"]
)
def test_a_run_id_or_a_host_name_cannot_lead_outside_the_folder(name):
    run = run_name({"DISTLOG_RUN_ID": name}, detect({}), None, 1)
    for part in (run, file_stem(Identity(0, 0, 1, name, 1))):
        assert (
            "/" not in part
            and part.isascii()
            and part.isprintable()
            and part[0] not in ".-"
            and len(part) < 120
        )
    assert run != run_name({"DISTLOG_RUN_ID": name + "/"}, detect({}), None, 1)


@pytest.mark.parametrize(
    ("command", "launcher", "is_left_alone"),
    [
        ("python /venv/bin/torchrun train.py", "torchrun", False),
        ("python -X dev -W error -um torch.distributed.run train.py", "torchrun", False),
        ("python -mtorch.distributed.launch", "torchrun", False),
        ("python /venv/bin/accelerate launch train.py", "accelerate", False),
        ("python -u train.py -m pip torchrun", None, False),
        ("python pipeline.py", None, False),
        ("python /venv/bin/pip3.11 install x", None, True),
        ("python -m pip list", None, True),
        ("python -m distlogcfg view", None, True),
        ("python", None, False),
    ],
)
def test_programs_are_told_apart_by_their_command_line(command, launcher, is_left_alone):
    assert (argv.launcher_name(command.split()), argv.is_left_alone(command.split())) == (
        launcher,
        is_left_alone,
    )


def test_gpus_are_counted_from_the_variable_or_the_device_nodes(tmp_path):
    for name in ("nvidia0", "nvidia1", "nvidia12", "nvidiactl", "nvidia-uvm"):
        (tmp_path / name).touch()
    assert visible_gpus({}, tmp_path) == 3
    values = ("", "2", "0,1,-1,2", "GPU-ab, GPU-cd")
    assert [visible_gpus({"CUDA_VISIBLE_DEVICES": value}, tmp_path) for value in values] == [0, 1, 2, 2]
