"""Every failure of a process that `report` knows by its words.

To add one, add an entry: a test checks its sample. The first entry that fits a record wins. Nothing compares
an entry's name, so whatever is special about it is a field. What launchers and schedulers say is in
`launcher_signatures.py`.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import Enum

from ..._common.parsed_record import Kind
from ..._records.follow_ons import LOST_CONNECTION, LOST_PEER, WORKER_TERMINATED
from .causes import Cause


class Role(Enum):
    """What a line says about a process."""

    CAUSE = "the process's own fault"
    SYMPTOM = "it waited for another process, or lost one"
    OUTSIDE = "something ended the job from outside"
    EXIT = "a launcher says how a process ended"
    ASKS = "a launcher asks a process to stop"
    START = "a launcher starts a job, or starts it again"
    FINISH = "a launcher says that a process ended well"


class Blame(Enum):
    """What an error proves, beyond its cause."""

    UNKNOWN = "nothing"
    PROGRAM = "it is the program's own mistake"
    HARDWARE = "the hardware of the host that met it is faulty"
    CHANCE = "it passes, and nothing is broken"


@dataclass(frozen=True, eq=False)
class Signature:
    name: str
    role: Role | None
    cause: Cause
    kinds: frozenset[Kind]
    pattern: str
    """It may name the groups `rank`, `task`, `host`, `pid`, `job`, `code`, `signal` and `absent`."""
    advice: str
    sample: str
    """As it stands on a console."""
    blame: Blame = Blame.UNKNOWN

    # When it fits.
    in_distributed: bool = False
    """It counts only in torch's own communication: a lost connection to S3 is the program's own fault."""
    quotes_others: bool = False
    """It wins over an earlier entry that also fits, since its text may quote that."""

    # Whether it ended its process.
    ends: bool = False
    """The line alone shows that the process is ending."""
    may_be_harmless: bool = False
    """For an abort: if work follows, it was a helper's at its exit."""
    precedes_all_work: bool = False
    """It ends a job before that has begun, so any work after it is another run's."""

    # How much it says.
    is_vague: bool = False
    """A line close by that fits an earlier entry says more, and gives the cause."""
    says_little: bool = False
    """The report opens with that other line, and not with this one."""
    reports_lost_worker: bool = False
    """It says that a worker died, but not why. That may have been for memory."""
    only_announces: bool = False
    """NCCL's watchdog says this of a timeout and of an error alike, so any other line decides."""

    # For a launcher's line.
    has_table: bool = False
    """Its text is torchrun's table, with a row for each rank."""
    ends_one_attempt: bool = False
    """The launcher says it of each attempt, and may then try again."""
    is_outermost: bool = False
    """It comes from the scheduler or the shell, whose tasks may be ranks or may be launchers."""
    names_worker: bool = False
    """Its own words say which worker died, and are the best that is known."""


RAISED = frozenset({Kind.TRACEBACK, Kind.CRASH, Kind.ABORT})
ERRORS = RAISED | {Kind.C10, Kind.NCCL, Kind.LOG}
ANYWHERE = ERRORS | {Kind.TEXT}
BUG = re.compile(
    r"(?:[\w.]*TaskError\()?"
    r"(?:Key|Index|Type|Value|Name|Attribute|UnboundLocal|ModuleNotFound|Syntax|Indentation|ZeroDivision"
    r"|NotImplemented|Recursion)Error\b|ImportError: cannot import name"
)
"""The exceptions with which Python reports a mistake in a program. Any other may be the machine's doing."""

CAUSE, SYMPTOM = Role.CAUSE, Role.SYMPTOM
_RERUN = "To see where each rank stands, run it with DISTLOG_PROFILE=debug-hang."
HOST_MEMORY = "Ask for more host memory (--mem), or use fewer DataLoader workers."
_OTHER_LOG = "Look at the log of the rank or node that it lost."
_XID = r"\bXid\b(?: \([^)]*\))?(?: error)?:? "
"""Before the number of an error of NVIDIA's driver. 63 and 92 are routine, and no error."""

SIGNATURES = (
    # A process's own faults, the specific ones first.
    Signature(
        "hardware", CAUSE, Cause.HARDWARE, ANYWHERE,
        r"[Uu]ncorrect(?:able|ed) (?:ECC|NVLink)|double.bit ECC|fallen off the bus|GPU is lost"
        rf"|{_XID}(?:46|48|62|64|74|79|95|109|119|120|136|140|143|14[4-9]|150|158)\b",
        "The GPU or its link is faulty. Exclude that node, and tell its administrators.",
        "RuntimeError: CUDA error: uncorrectable ECC error encountered",
        blame=Blame.HARDWARE,
    ),
    Signature(
        "contained error", CAUSE, Cause.HARDWARE, ANYWHERE,
        rf"{_XID}94\b",
        "The GPU contained a memory error, and only the job needs a restart.",
        "NVRM: Xid (PCI:0000:3b:00): 94, pid=7, Contained: SM (0x1). RST: No, D-RST: No",
        blame=Blame.CHANCE,
    ),
    Signature(
        "hardware or a kernel", CAUSE, Cause.HARDWARE, ANYWHERE,
        rf"(?<!single-bit )ECC error|{_XID}(?!63\b|92\b)\d+|HW Exception"
        r"|Invalid access of peer GPU memory over nvlink",
        "The GPU may be faulty, or a kernel may have misused it. Have the node checked if it happens there "
        "again.",
        "RuntimeError: CUDA error: Invalid access of peer GPU memory over nvlink or a hardware error",
    ),
    # What NCCL really met, which its generic error hides.
    Signature(
        "duplicate gpu", CAUSE, Cause.GPU_ERROR, ANYWHERE,
        r"Duplicate GPU detected",
        "Two ranks use one GPU. Call torch.cuda.set_device(LOCAL_RANK) first, and start one rank for each "
        "GPU.",
        "a01:7:9 [0] init.cc:1 NCCL WARN Duplicate GPU detected : rank 0 and rank 1 both on CUDA device "
        "3b000",
        blame=Blame.PROGRAM,
    ),
    Signature(
        "driver mismatch", CAUSE, Cause.GPU_ERROR, ANYWHERE,
        r"Driver/library version mismatch|CUDA driver version is insufficient|nvmlInit\w*\(\) failed"
        r"|unsupported display driver / cuda driver",
        "The node's NVIDIA libraries do not match its driver. Ask for a reboot, or use a build for that "
        "driver.",
        "a01:7:9 [0] nvmlwrap.cc:1 NCCL WARN nvmlInit_v2() failed: Driver/library version mismatch",
    ),
    Signature(
        "no network plugin", CAUSE, Cause.NETWORK, ANYWHERE,
        r"Failed to initialize any NET plugin|Error: network \S+ not found"
        r"|aws-ofi-nccl initialization failed",
        "NCCL found no network that it may use. Check NCCL_NET, NCCL_NET_PLUGIN and the plugin's "
        "libraries there.",
        "a01:7:9 [0] net.cc:1 NCCL WARN Failed to initialize any NET plugin",
    ),
    Signature(
        "nccl's shared memory", CAUSE, Cause.DISK, ANYWHERE,
        r"while (?:creating|attaching to) shared memory segment|failed to extend /dev/shm/nccl"
        r"|posix_fallocate failed",
        "/dev/shm is too small for NCCL. Enlarge it (docker --shm-size), or set NCCL_SHM_DISABLE=1.",
        "a01:7:9 [0] shm.cc:1 NCCL WARN Error while creating shared memory segment /dev/shm/nccl-a (size 9)",
    ),
    Signature(
        "pinned memory", CAUSE, Cause.NETWORK, ANYWHERE,
        r"ibv_(?:reg_\w*mr|create_[cq][qp])\w*(?:\(.*\))? failed|NET/OFI Unable to register memory",
        "The network card could not pin memory. Raise `ulimit -l` to unlimited, also in Slurm and the "
        "container.",
        "a01:7:9 [0] ibvwrap.cc:1 NCCL WARN Call to ibv_reg_mr failed with error Cannot allocate memory",
    ),
    Signature(
        "queue pair", CAUSE, Cause.NETWORK, ANYWHERE,
        r"ibv_modify_qp failed",
        "The cards could not reach each other. Check NCCL_IB_HCA, NCCL_IB_GID_INDEX and the state of the "
        "ports.",
        "a01:7:9 [0] ibvwrap.cc:1 NCCL WARN Call to ibv_modify_qp failed with error Connection timed out",
    ),
    Signature(
        "retries", SYMPTOM, Cause.NETWORK, ANYWHERE,
        r"Got completion .*(?:status=|error )(?:12\b|IBV_WC_RETRY_EXC_ERR)",
        "InfiniBand ran out of retries: that peer died, or the link to it is down. Check the peer's log, and "
        "then both ports with ibstat.",
        "a01:7:9 [0] net_ib.cc:1 NCCL WARN NET/IB: Got completion from peer 10.0.0.2<9> with status=12 len=0",
        ends=True,
    ),
    Signature(
        "failed transfer", SYMPTOM, Cause.NETWORK, ANYWHERE,
        r"NET/IB ?: Got completion|NET/OFI Request \S+ completed with error",
        "A transfer failed in the fabric. Check the peer's log, and then the cards and ports of both hosts.",
        "a01:7:9 [0] net_ib.cc:1 NCCL WARN NET/IB: Got completion from peer 10.0.0.2<9> with status=4 len=0",
        ends=True,
    ),
    Signature(
        "gpu memory", CAUSE, Cause.GPU_OOM, ANYWHERE,
        r"(?:CUDA|HIP|XPU|NPU|MPS backend)(?: error:)? out of memory|Failed to CUDA [cm]alloc"
        r"|Cuda failure \d* ?'out of memory"
        r"|CU(?:BLAS|DNN)_STATUS_ALLOC_FAILED|cudaErrorMemoryAllocation|RESOURCE_EXHAUSTED: Out of"
        r"|CUDA_ERROR_OUT_OF_MEMORY|out of memory in memory space"
        r"|No available memory for the cache blocks|OOM when allocating tensor",
        "Lower the batch size or the sequence length, or use activation checkpointing or sharding.",
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB",
    ),
    Signature(  # torch adds a hint about "device-side assertions" to any CUDA error
        "device assert", CAUSE, Cause.GPU_ERROR, ANYWHERE,
        r"device-side assert(?!ions)|thread: \[[\d,]+\] Assertion `.*` failed",
        "A kernel's check failed, mostly on an index or a label that is out of range. "
        "CUDA_LAUNCH_BLOCKING=1 shows the line.",
        "RuntimeError: CUDA error: device-side assert triggered",
        blame=Blame.PROGRAM,
    ),
    Signature(
        "gpu error", CAUSE, Cause.GPU_ERROR, ERRORS,
        r"(?:CUDA|HIP|cuDNN) (?:driver |unknown )?error|illegal memory access|CU(?:BLAS|DNN|SOLVER)_STATUS_"
        r"|Cuda failure"
        r"|No CUDA GPUs are available|Found no NVIDIA driver|CUDA driver (?:version is|initialization)"
        r"|Error \[CUDA\]|no GPUs found",
        "Check the GPUs that the process sees. CUDA_LAUNCH_BLOCKING=1 shows the line.",
        "RuntimeError: CUDA error: an illegal memory access was encountered",
        is_vague=True,
    ),
    Signature(
        "shared memory", CAUSE, Cause.WORKER_DIED, ANYWHERE,
        r"insufficient shared memory|out of shared memory|unable to write to file </torch_",
        "/dev/shm is too small. Enlarge it (docker --shm-size), or use fewer DataLoader workers.",
        "RuntimeError: DataLoader worker (pid 7) is killed by signal: Bus error. It is out of shared memory.",
    ),
    Signature(
        "disk", CAUSE, Cause.DISK, ANYWHERE,
        r"No space left on device|Disk quota exceeded|PytorchStreamWriter failed writing|Stale file handle"
        r"|\[Errno 5\] Input/output error|Read-only file system|unexpected pos \d+ vs \d+"
        r"|Not enough disk space",
        "Free some space or quota, or write elsewhere. Check TMPDIR and the caches too.",
        "OSError: [Errno 28] No space left on device: '/scratch/ckpt'",
    ),
    Signature(
        "host memory", CAUSE, Cause.HOST_OOM, RAISED,
        r"(?<!Of)MemoryError\b|Cannot allocate memory|can't allocate memory|std::bad_alloc"
        r"|node running low on memory",
        HOST_MEMORY,
        "OSError: [Errno 12] Cannot allocate memory",
    ),
    Signature(
        "worker terminated", SYMPTOM, Cause.SIGNAL, RAISED,
        WORKER_TERMINATED,
        "Something sent the job a signal. Look at the scheduler's record of it.",
        "RuntimeError: DataLoader worker (pid 7) is killed by signal: Terminated.",
    ),
    Signature(
        "worker's crash", CAUSE, Cause.WORKER_DIED, ANYWHERE,
        r"Unexpected (?:segmentation fault|floating-point exception) encountered in worker",
        "Native code crashed in a DataLoader worker. Look for a bad sample. DISTLOG_PROFILE=cluster shows "
        "the line.",
        "ERROR: Unexpected segmentation fault encountered in worker.",
    ),
    Signature(
        "dataloader worker", CAUSE, Cause.WORKER_DIED, RAISED,
        r"DataLoader worker \(pid.*(?:killed by signal|exited unexpectedly)|BrokenProcessPool",
        "If it was killed, the host ran out of memory. Otherwise num_workers=0 shows the error.",
        "RuntimeError: DataLoader worker (pid 7) is killed by signal: Killed.",
        reports_lost_worker=True,
        is_vague=True,
    ),
    Signature(
        "mismatch", CAUSE, Cause.COLLECTIVE_MISMATCH, ERRORS,
        r"collective mismatch|op\.preamble\.length <= op\.nbytes|Detected mismatch between collectives"
        r"|DDP expects same model across all ranks|Message truncated : received"
        r"|appears not to match .* process 0",
        "The ranks did not call the same collectives. Look for one behind a condition, and for uneven "
        "inputs.",
        "RuntimeError: Detected mismatch between collectives on ranks.",
    ),
    Signature(
        "port in use", CAUSE, Cause.RENDEZVOUS, RAISED,
        r"(?i:address already in use|failed to bind)|EADDRINUSE|server socket has failed to listen",
        "Another job has that port. Choose another, or use torchrun --standalone.",
        "torch.distributed.DistNetworkError: The server socket has failed to listen on any local network "
        "address.",
        in_distributed=True,
    ),
    Signature(
        "port was in use", CAUSE, Cause.RENDEZVOUS, frozenset({Kind.C10}),
        r"failed to bind.*Address already in use",
        "Another job has that port. Choose another, or use torchrun --standalone.",
        "[W203 12:00:01.1 socket.cpp:464] The server socket has failed to bind (errno: 98 - Address "
        "already in use).",
    ),
    # What a process says when another has failed, or has not come.
    Signature(
        "watchdog timeout", SYMPTOM, Cause.COLLECTIVE_TIMEOUT, ANYWHERE,
        r"Watchdog caught collective operation timeout"
        r"|\[TC\]\S* (?:Operation timed out after|Aborting process on rank \d+ due to timeout)",
        _RERUN,
        "[rank0]:[E203 12:05:01.1 ProcessGroupNCCL.cpp:688] [Rank 0] Watchdog caught collective operation "
        "timeout: WorkNCCL(SeqNum=90, OpType=ALLREDUCE, NumelIn=1)",
        ends=True,
    ),
    Signature(
        "dump signal", SYMPTOM, Cause.COLLECTIVE_TIMEOUT, frozenset({Kind.C10}),
        r"(?:Received a (?:global )?(?:dump|timeout) signal|failure detected by watchdog"
        r"|[Tt]imeout at NCCL work|Exception \(either an error or timeout\) detected)",
        _RERUN,
        "[rank2]:[E203 12:10:00.1 ProcessGroupNCCL.cpp:1987] Received a dump signal due to a collective "
        "timeout "
        "from  rank 3 and we will try. Last enqueued NCCL work: 61, last completed NCCL work: 61.",
        ends=True, only_announces=True,
    ),
    Signature(
        "watchdog", SYMPTOM, Cause.COLLECTIVE_TIMEOUT, frozenset({Kind.C10, Kind.ABORT}),
        r"take the entire process down|taking the entire process down"
        r"|Some NCCL operations have failed or timed out"
        r"|watchdog got stuck|watchdog hang|Heartbeat monitor timed out|flight recorder dump signal",
        _RERUN,
        "[rank2]:[E203 12:08:00.1 ProcessGroupNCCL.cpp:1484] ProcessGroupNCCL's watchdog got stuck for 480 "
        "seconds",
        ends=True, only_announces=True,
    ),
    Signature(
        "barrier", SYMPTOM, Cause.COLLECTIVE_TIMEOUT, ERRORS,
        r"Ranks? (?P<absent>\d+(?:, \d+)*) failed to pass monitoredBarrier",
        _RERUN,
        "RuntimeError: [Rank 0]: Ranks 1, 3 failed to pass monitoredBarrier in 5000 ms",
    ),
    Signature(
        "rendezvous", SYMPTOM, Cause.RENDEZVOUS, ERRORS,
        r"Rendezvous(?:Timeout|Connection|Closed)Error|waiting for clients"
        r"|client socket has (?:timed out|failed to connect)"
        r"|Timed out initializing process group|is setting up NCCL communicator and retrieving"
        r"|connect\(\) timed out"
        r"|connectFullMesh failed|DistStoreError|Socket Timeout|wait timeout after \d+ms, keys",
        "Not all ranks arrived. Check that each node started, and can reach MASTER_ADDR and MASTER_PORT.",
        "torch.distributed.DistStoreError: Timed out after 901 seconds waiting for clients. 1/2 clients "
        "joined.",
    ),
    Signature(
        "lost peer", SYMPTOM, Cause.NETWORK, ERRORS,
        LOST_PEER,
        _OTHER_LOG,
        "RuntimeError: [gloo/transport/tcp/pair.cc:547] Connection closed by peer [10.0.0.2]:4711",
    ),
    Signature(
        "lost connection", SYMPTOM, Cause.NETWORK, ERRORS,
        LOST_CONNECTION,
        _OTHER_LOG,
        "torch.distributed.DistNetworkError: Connection reset by peer",
        in_distributed=True,
    ),
    Signature(
        "timeout", SYMPTOM, Cause.COLLECTIVE_TIMEOUT, ERRORS,
        r"(?i:timed out|timeout\b(?!=| watchdog detected operation error))",
        _RERUN,
        "RuntimeError: [gloo/transport/tcp/unbound_buffer.cc:81] Timed out waiting 5000ms for recv operation",
        in_distributed=True,
    ),
    Signature(
        "thread left running", SYMPTOM, Cause.SIGNAL, frozenset({Kind.ABORT}),
        r"terminate called without an active exception",
        "A C++ thread was still running as the process ended. Call destroy_process_group() before it does.",
        "terminate called without an active exception",
        may_be_harmless=True,
    ),
    Signature(
        "network", CAUSE, Cause.NETWORK, ERRORS,
        r"NET/(?:IB|OFI|Socket) ?: .*(?:[Ee]rror|fail)|ncclSystemError|ncclInternalError"
        r"|unhandled system error"
        r"|Call to ibv_\w+ failed|no socket interface found",
        "Run it with NCCL_DEBUG=INFO, and check the interface (NCCL_SOCKET_IFNAME) and the fabric.",
        "torch.distributed.DistBackendError: NCCL error in: NCCLUtils.hpp:275, unhandled system error",
        is_vague=True,
        says_little=True,
    ),
    Signature(
        "a transport's error", CAUSE, Cause.NETWORK, frozenset({Kind.TEXT, Kind.LOG}),
        r"\bUCX +(?:ERROR|FATAL)|\bOFI .*failed|\blibfabric.*(?:[Ee]rror|failed)",
        "MPI's transport failed. Check the network cards of that host, and `ulimit -l`.",
        "[1772616012.09] [a01:5101:1]   ud_ep.c:278  UCX  ERROR ep 0x1: timeout of 30.00 sec",
        is_vague=True,
    ),
    Signature(
        "nccl's cuda call", CAUSE, Cause.GPU_ERROR, RAISED,
        r"unhandled cuda error|ncclUnhandledCudaError",
        "Run it with NCCL_DEBUG=WARN, which names the CUDA call that failed.",
        "torch.distributed.DistBackendError: NCCL error in: NCCLUtils.cpp:230, unhandled cuda error",
        is_vague=True,
        says_little=True,
    ),
    Signature(
        "nccl2's error", CAUSE, Cause.NETWORK, ERRORS,
        r"Aborting process on rank \d+ due to error|nccl hit async error|NCCL operation failed",
        "Run it with NCCL_DEBUG=WARN, which says what NCCL met, and check the fabric.",
        "[rank3]:[E1009 12:00:00.2 ProcessGroupNCCL.cpp:720] [TC][rank=1][name=2] Aborting process on rank 1 "
        "due to error - timeout watchdog detected operation error",
        ends=True,
        says_little=True,
        is_vague=True,
    ),
    Signature(
        "watchdog's own error", CAUSE, Cause.GPU_ERROR, frozenset({Kind.C10}),
        r"watchdog thread terminated with exception",
        "The rest of that line is the error that NCCL's watchdog met.",
        "[rank3]:[E302 09:25:04.2 a.cpp:1] Process group watchdog thread terminated with exception: launch "
        "failure",
        ends=True,
        is_vague=True,
    ),
    Signature(
        "nccl's other errors", CAUSE, Cause.EXCEPTION, RAISED,
        r"NCCL error in: |ncclInvalid(?:Usage|Argument)",
        "Run it with NCCL_DEBUG=WARN, which says what NCCL met.",
        "torch.distributed.DistBackendError: NCCL error in: NCCLUtils.cpp:77, invalid usage",
        is_vague=True,
        says_little=True,
    ),
    Signature(
        "caught signal", CAUSE, Cause.SIGNAL, frozenset({Kind.TEXT}),
        r"^\[\S+\] (?:Caught signal \d+ \(|Signal: (?:Segmentation|Bus|Floating|Illegal))",
        "Native code crashed. The frames that follow that line say in which library.",
        "[a01:244:0:244] Caught signal 11 (Segmentation fault: address not mapped to object at address 0x4)",
        ends=True,
        is_vague=True,
    ),
    Signature(
        "mpi's abort", CAUSE, Cause.EXIT, frozenset({Kind.TEXT, Kind.LOG}),
        r"\*\*\* An error occurred in MPI_|Fatal error in P?MPI_|application called MPI_Abort"
        r"|^Abort\(\d+\) on node",
        "The rank asked MPI to end the job. Its lines before that should say why.",
        "[a01:5101] *** An error occurred in MPI_Bcast",
        ends=True,
        is_vague=True,
        says_little=True,
    ),
    Signature(
        "bare abort", CAUSE, Cause.EXCEPTION, frozenset({Kind.ABORT}),
        r"\Aterminate called after throwing",
        "C++ code raised an exception, and the log lacks its message. Look for a `what():` line.",
        "terminate called after throwing an instance of 'c10::Error'",
        is_vague=True,
        says_little=True,
    ),
    Signature(
        "ray task", CAUSE, Cause.EXCEPTION, RAISED,
        r"RayTaskError",
        "The traceback of the remote task follows that of the driver. Start from its last frame.",
        "ray.exceptions.RayTaskError(KeyError): ray::job() (pid=4100, ip=192.0.2.7)",
    ),
    # A program that stops with a message.
    Signature(
        "usage", CAUSE, Cause.EXCEPTION, frozenset({Kind.TEXT}),
        r"^\S+\.py: error: |^\S+: error: (?:argument |unrecognized arguments|the following arguments)"
        r"|^\S*python[\d.]*: (?:can't open file|No module named|Error while finding)"
        r"|^\S+: line \d+: (?:torchrun|python[\d.]*|deepspeed|accelerate|mpirun): command not found",
        "Correct the command line.",
        "fit.py: error: argument --mode: invalid choice: 'fast'",
        ends=True, blame=Blame.PROGRAM, precedes_all_work=True,
    ),
)  # fmt: skip


def _by_form(name: str, role: Role | None, cause: Cause, advice: str, is_vague: bool = True) -> Signature:
    """A signature for records that are known by their form, and not by their words."""
    return Signature(name, role, cause, frozenset(), "", advice, "", is_vague=is_vague)


EXCEPTION = _by_form(
    "exception", CAUSE, Cause.EXCEPTION, "Start from the last frame of the traceback that is in your code.",
    is_vague=False,
)  # fmt: skip
"""For an exception that fits no entry."""
UNKNOWN = _by_form("unknown", None, Cause.EXCEPTION, "")
"""For a logged error that says nothing known, and for the stacks of a process that did not crash."""
FATAL_SIGNAL = _by_form(
    "fatal signal",
    CAUSE,
    Cause.SIGNAL,
    "Native code crashed, under the first frame of the stack. If it gave a reason, that is on the console.",
)
WORKERS_SIGNAL = _by_form(
    "a worker's fatal signal",
    CAUSE,
    Cause.WORKER_DIED,
    "Native code crashed in a DataLoader worker, under the quoted line. Look for a bad sample.",
)
NATIVE_ABORT = _by_form("native abort", None, Cause.SIGNAL, "")
"""For an abort in a thread that runs no Python, such as NCCL's watchdog. That may be a cause or a symptom."""

_PLACES = {signature: place for place, signature in enumerate(SIGNATURES)}


def vagueness(signature: Signature) -> int:
    """A signature's place in the table, where the specific ones come first."""
    return _PLACES.get(signature, len(_PLACES))
