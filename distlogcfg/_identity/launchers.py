"""Reads a process's rank from its launcher's variables. `FAMILIES` lists the launchers."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import NamedTuple

from . import slurm
from .identity import Placement

_JOB_IDS = ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID", "AWS_BATCH_JOB_ID")


SELF_LAUNCHING = (None, "lightning", "mp.spawn", "xla")
"""Under these, the first process starts the others and hands them its own run."""


class Family(NamedTuple):
    """The names of the variables that one kind of launcher sets."""

    name: str
    rank: str
    """Empty where the rank follows from the node's index and the local rank."""
    local_rank: str = ""
    world_size: str = ""
    local_size: str = ""
    job: str = ""
    node: str = ""
    needs: tuple[str, ...] = ()
    """Variables that must be present besides the rank."""
    final: bool = False
    """As in `Placement`."""

    def variables(self) -> list[str]:
        names = self.rank, self.local_rank, self.world_size, self.local_size, self.job, self.node
        return list(dict.fromkeys(filter(None, (*names, *self.needs))))


def _torch_style(name: str, *needs: str, local_size: str = "LOCAL_WORLD_SIZE", job: str = "") -> Family:
    needs = ("LOCAL_RANK", *needs)
    return Family(name, "RANK", "LOCAL_RANK", "WORLD_SIZE", local_size, job, needs=needs, final=True)


def _mpi_style(name: str, prefix: str, job: str = "") -> Family:
    return Family(
        name, f"{prefix}_RANK", f"{prefix}_LOCAL_RANK", f"{prefix}_SIZE", f"{prefix}_LOCAL_SIZE", job
    )


def _by_node(name: str, *needs: str) -> Family:
    return Family(name, "", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", node="NODE_RANK", needs=needs)


# Inner launchers come first, because they inherit the variables of the outer ones: every rank of
# a torchrun inside srun has its agent's SLURM_PROCID.
FAMILIES = (
    _torch_style("torchrun", "TORCHELASTIC_RUN_ID", job="TORCHELASTIC_RUN_ID"),
    _torch_style("deepspeed", "CROSS_RANK", local_size="LOCAL_SIZE"),
    _torch_style("ray", "NODE_RANK", "LOCAL_WORLD_SIZE"),
    _torch_style("env"),
    _by_node("lightning", "LOCAL_RANK", "NODE_RANK", "WORLD_SIZE")._replace(final=True),
    _mpi_style("horovod", "HOROVOD")._replace(final=True),
    Family(
        "submitit",
        "SUBMITIT_LOCAL_GLOBALID",
        "SUBMITIT_LOCAL_LOCALID",
        "SUBMITIT_LOCAL_NTASKS",
        "SUBMITIT_LOCAL_NTASKS",
        "SUBMITIT_LOCAL_JOB_ID",
    ),
    _mpi_style("openmpi", "OMPI_COMM_WORLD", job="PMIX_NAMESPACE"),
    _mpi_style("mvapich", "MV2_COMM_WORLD"),
    Family("mpich", "PMI_RANK", "MPI_LOCALRANKID", "PMI_SIZE", "MPI_LOCALNRANKS", needs=("MPI_LOCALRANKID",)),
    Family("mpich", "PMI_ID", "MPI_LOCALRANKID", "", "MPI_LOCALNRANKS"),
    Family("pals", "PALS_RANKID", "PALS_LOCAL_RANKID", "PMI_SIZE", "PALS_LOCAL_SIZE", "PALS_APID"),
    _mpi_style("jsrun", "JSM_NAMESPACE", job="LSB_JOBID"),
    Family("flux", "FLUX_TASK_RANK", "FLUX_TASK_LOCAL_ID", "FLUX_JOB_SIZE", job="FLUX_JOB_ID"),
    # sbatch sets SLURM_PROCID for its script too. Only a step has SLURM_STEP_NUM_TASKS.
    Family("slurm", "SLURM_PROCID", "SLURM_LOCALID", "SLURM_STEP_NUM_TASKS", needs=("SLURM_STEP_NUM_TASKS",)),
    Family("pmi", "PMI_RANK", world_size="PMI_SIZE"),
    Family("pmix", "PMIX_RANK", job="PMIX_NAMESPACE"),
    Family(
        "xla",
        "",
        "PJRT_LOCAL_PROCESS_RANK",
        local_size="PJRT_LOCAL_PROCESS_COUNT",
        node="TPU_WORKER_ID",
        needs=("PJRT_LOCAL_PROCESS_RANK",),
    ),
    # Under Kubeflow a bare RANK counts pods. A process group corrects it.
    Family("env", "RANK", world_size="WORLD_SIZE"),
    _by_node("env", "LOCAL_RANK"),
    # Lightning's first process on each node, before it starts the others.
    _by_node("lightning", "NODE_RANK", "WORLD_SIZE"),
)

WATCHED = frozenset(
    {name for family in FAMILIES for name in family.variables()} | {"TORCHELASTIC_RESTART_COUNT"}
)
"""A change to one of these variables may change the process's identity."""


def detect(environ: Mapping[str, str]) -> Placement:
    """What the variables say about this process's place in a job."""
    family = family_of(environ)
    if family is None:
        return Placement()
    rank, local_rank, world_size = _read(family, environ)
    restarts = environ.get("TORCHELASTIC_RESTART_COUNT"), environ.get("SLURM_RESTART_COUNT")
    attempt = sum(number(count) or 0 for count in restarts) or None
    return Placement(family.name, rank, local_rank, world_size, attempt, _job(family, environ), family.final)


def family_of(environ: Mapping[str, str]) -> Family | None:
    """The first row of `FAMILIES` whose variables are all set and make sense."""
    found = None
    for family in FAMILIES:
        needs = filter(None, (family.rank, *family.needs))
        if not all(_present(name, environ) for name in needs):
            continue
        if family.name == "slurm" and not slurm.is_task(environ):
            continue
        if family.name == "lightning" and not family.final and _is_notebook_launcher(environ):
            continue
        rank, _, world_size = _read(family, environ)
        if world_size is not None and (rank or 0) >= world_size:
            continue
        if found is None and (world_size is not None or family.name != "pals"):
            return family
        if found is None:
            found = family
        elif family.name == "slurm" and rank == _read(found, environ)[0]:
            return family  # srun's Cray plugin sets the PALS variables, and only Slurm knows the size.
    return found


def _is_notebook_launcher(environ: Mapping[str, str]) -> bool:
    """Whether accelerate's `notebook_launcher` has set `NODE_RANK` and `WORLD_SIZE`.

    Its process is no rank.
    """
    return "NPROC" in environ and ("ACCELERATE_MIXED_PRECISION" in environ or "MIXED_PRECISION" in environ)


def local_size(environ: Mapping[str, str]) -> int | None:
    """How many ranks the launcher starts on this host."""
    family = family_of(environ)
    if family and family.name == "slurm" and environ.get("SLURM_STEP_NUM_NODES") == "1":
        return number(environ.get(family.world_size))
    return number(environ.get(family.local_size)) if family else None


def node_count(environ: Mapping[str, str]) -> int | None:
    """On how many nodes the launcher starts ranks, if its variables say."""
    family = family_of(environ)
    if family is None:
        return None
    stated = {"torchrun": "GROUP_WORLD_SIZE", "deepspeed": "CROSS_SIZE"}.get(family.name, "")
    world_size, on_this_node = number(environ.get(family.world_size)), local_size(environ)
    return number(environ.get(stated)) or (
        -(-world_size // on_this_node) if world_size and on_this_node else None
    )


def number(text: str | None) -> int | None:
    text = (text or "").strip()
    return int(text) if text.isdecimal() and len(text) < 19 else None


def _present(name: str, environ: Mapping[str, str]) -> bool:
    value = environ.get(name)
    return bool(value) and (name == "TORCHELASTIC_RUN_ID" or number(value) is not None)


def _read(family: Family, environ: Mapping[str, str]) -> tuple[int | None, int | None, int | None]:
    local_rank = number(environ.get(family.local_rank))
    world_size = number(environ.get(family.world_size)) or None
    if family.name == "torchrun" and local_rank == 0:
        # --virtual-local-rank gives every rank 0. The error file's folder keeps the real one.
        attempt, folder = os.path.split(os.path.dirname(environ.get("TORCHELASTIC_ERROR_FILE", "")))
        local_rank = (os.path.basename(attempt).startswith("attempt_") and number(folder)) or 0
    if family.rank:
        return number(environ.get(family.rank)), local_rank, world_size
    node, local_rank = number(environ.get(family.node)) or 0, local_rank or 0
    per_node = number(environ.get(family.local_size))
    rank = local_rank if node == 0 else None if per_node is None else node * per_node + local_rank
    return rank, local_rank, world_size


def _job(family: Family, environ: Mapping[str, str]) -> str | None:
    """The job's id: the launcher's own, or else that of the innermost launcher round it that spans all its
    nodes.

    Slurm's step comes last, because mpirun starts the ranks of its own node outside the step that it makes.
    """
    own = environ.get(family.job)
    if own and own != "none" and (family.name != "pmix" or not slurm.is_task(environ)):
        return own
    for outer in FAMILIES:
        if outer.job and outer.name not in ("torchrun", "pals", "pmix") and _present(outer.rank, environ):
            return environ.get(outer.job) or slurm.step_name(environ)
    if step := slurm.step_name(environ):
        # With one `srun -N1 torchrun` for each node, each node has a step of its own.
        tasks = number(environ.get("SLURM_STEP_NUM_TASKS")) or 0
        return step if tasks >= (node_count(environ) or 0) or not family.final else None
    others = (environ.get(other.job) for other in FAMILIES if other.name != "torchrun")
    return next(filter(None, others), None)


def scheduler_job(environ: Mapping[str, str]) -> str | None:
    """The id of the batch job, under any of the usual schedulers."""
    return next(filter(None, map(environ.get, _JOB_IDS)), None)
