"""Every failure that `report` knows by its words. To add one, add an entry: a test checks its sample.

The first entry that fits a record wins. A pattern may name the groups `rank`, `host`, `job`, `code`,
`signal`, `task` and `absent`, which detectors use. Nothing compares a name: what is special about an entry is
a field.
"""

import re
from enum import Enum
from typing import NamedTuple

from ..._lines.record import Kind
from .findings import Strength


class Role(Enum):
    CAUSE = "the process's own fault"
    SYMPTOM = "it waited for another process, or lost one"
    OUTSIDE = "something ended the job from outside"
    EXIT = "a launcher says how a process ended"
    START = "a launcher starts a job, or starts it again"
    FINISH = "a launcher says that a process ended well"


class Signature(NamedTuple):
    name: str
    role: Role | None
    cause: str
    """The value of `first_failure.cause`, if this is the best that the log has."""
    kinds: frozenset[Kind]
    pattern: str
    advice: str
    sample: str
    """As it stands on a console."""
    ends: bool = False
    """The line alone shows that the process is ending."""
    in_distributed: bool = False
    """It counts only in torch's own communication: a lost connection to S3 is the program's own fault."""
    is_vague: bool = False
    """A line close by that fits an earlier entry says more."""
    says_little: bool = False
    """Then that line, and not this one, opens the report."""
    is_bug: bool = False
    """It is the program's own mistake, though its cause is not always one."""
    proves_hardware: bool = False
    """It proves a fault in the hardware of the host that wrote it."""
    is_also_recorded: bool = False
    """A launcher prints it of an exit that it also records. The record takes its place."""
    has_table: bool = False
    """Its text is torchrun's table, with a row for each rank."""
    quotes_others: bool = False
    """It wins over an earlier entry that also fits, since its text may quote that."""
    ends_one_attempt: bool = False
    """A launcher says it of each attempt, and may then try again."""
    is_restart: bool = False
    """For a start: it is of the same job again."""
    precedes_all_work: bool = False
    """It ends a job before that has begun, so any work after it is another run's."""
    is_outermost: bool = False
    """It comes from the scheduler or the shell, whose tasks may be ranks or may be launchers."""
    names_worker: bool = False
    """For an exit: its own words say which worker died, and are the best that is known."""
    reports_lost_worker: bool = False
    """An abort just before it was that worker's, and not the rank's."""
    may_be_harmless: bool = False
    """For an abort: if work follows, it was a helper's at its exit."""
    shows_signal: bool = False
    """It shows that a signal from outside reached the job."""
    strength: Strength = Strength.ENDED
    """For an ending from outside: how much it explains."""
    sentence: str = "The job was ended from outside."
    """For such an ending: how the report begins. It may name `{scheduler}`, `{job}` and `{signal}`."""


RAISED = frozenset({Kind.TRACEBACK, Kind.CRASH, Kind.ABORT})
ERRORS = RAISED | {Kind.C10, Kind.NCCL, Kind.LOG}
ANYWHERE = ERRORS | {Kind.TEXT}
LAUNCHER = frozenset({Kind.LAUNCHER})
DISTRIBUTED = re.compile(r"gloo|nccl|c10d|torch[./]distributed|TCPStore|Dist\w+Error", re.IGNORECASE)

CAUSE, SYMPTOM, OUTSIDE, EXIT, START, FINISH = Role
_RERUN = "To see where each rank stands, run it with DISTLOG_PROFILE=debug-hang."
_HOST_MEMORY = "Ask for more host memory (--mem), or use fewer DataLoader workers."
_OTHER_LOG = "Look at the log of the rank or node that it lost."
_LOOK_ABOVE = "Its own output should say why. DISTLOG_PROFILE=cluster keeps that for each rank."
_XID = r"\bXid\b(?: \([^)]*\))?(?: error)?:? "
"""Before the number of an error of NVIDIA's driver. 63 and 92 are routine, and no error."""
_SLURM = r"\*\*\* (?:JOB|STEP) (?P<job>\d+)\S* ON \S+ CANCELLED AT \S+"
_CANCELLED = "slurmstepd: error: *** JOB 5150 ON gpu-a1 CANCELLED AT 2026-02-03T12:00:03"

SIGNATURES = (
    # A process's own faults, the specific ones first.
    Signature(
        "hardware", CAUSE, "hardware", ANYWHERE,
        r"[Uu]ncorrect(?:able|ed) (?:ECC|NVLink)|double.bit ECC|fallen off the bus|GPU is lost"
        rf"|{_XID}(?:46|48|62|64|74|79|95|109|119|120|136|140|143|14[4-9]|150|158)\b",
        "The GPU or its link is faulty. Exclude that node, and tell its administrators.",
        "RuntimeError: CUDA error: uncorrectable ECC error encountered",
        proves_hardware=True,
    ),
    Signature(
        "hardware or a kernel", CAUSE, "hardware", ANYWHERE,
        rf"(?<!single-bit )ECC error|{_XID}(?!63\b|92\b)\d+|HW Exception"
        r"|Invalid access of peer GPU memory over nvlink",
        "The GPU may be faulty, or a kernel may have misused it. Have the node checked if it happens there "
        "again.",
        "RuntimeError: CUDA error: Invalid access of peer GPU memory over nvlink or a hardware error",
    ),
    # What NCCL really met, which its generic error hides.
    Signature(
        "duplicate gpu", CAUSE, "gpu-error", ANYWHERE,
        r"Duplicate GPU detected",
        "Two ranks use one GPU. Call torch.cuda.set_device(LOCAL_RANK) first, and start one rank for each "
        "GPU.",
        "a01:7:9 [0] init.cc:1 NCCL WARN Duplicate GPU detected : rank 0 and rank 1 both on CUDA device "
        "3b000",
        is_bug=True,
    ),
    Signature(
        "driver mismatch", CAUSE, "gpu-error", ANYWHERE,
        r"Driver/library version mismatch|CUDA driver version is insufficient|nvmlInit\w*\(\) failed"
        r"|unsupported display driver / cuda driver",
        "The node's NVIDIA libraries do not match its driver. Ask for a reboot, or use a build for that "
        "driver.",
        "a01:7:9 [0] nvmlwrap.cc:1 NCCL WARN nvmlInit_v2() failed: Driver/library version mismatch",
    ),
    Signature(
        "no network plugin", CAUSE, "network", ANYWHERE,
        r"Failed to initialize any NET plugin|Error: network \S+ not found"
        r"|aws-ofi-nccl initialization failed",
        "NCCL found no network that it may use. Check NCCL_NET, NCCL_NET_PLUGIN and the plugin's "
        "libraries there.",
        "a01:7:9 [0] net.cc:1 NCCL WARN Failed to initialize any NET plugin",
    ),
    Signature(
        "nccl's shared memory", CAUSE, "disk", ANYWHERE,
        r"while (?:creating|attaching to) shared memory segment|failed to extend /dev/shm/nccl"
        r"|posix_fallocate failed",
        "/dev/shm is too small for NCCL. Enlarge it (docker --shm-size), or set NCCL_SHM_DISABLE=1.",
        "a01:7:9 [0] shm.cc:1 NCCL WARN Error while creating shared memory segment /dev/shm/nccl-a (size 9)",
    ),
    Signature(
        "pinned memory", CAUSE, "network", ANYWHERE,
        r"ibv_(?:reg_\w*mr|create_[cq][qp])\w*(?:\(.*\))? failed|NET/OFI Unable to register memory",
        "The network card could not pin memory. Raise `ulimit -l` to unlimited, also in Slurm and the "
        "container.",
        "a01:7:9 [0] ibvwrap.cc:1 NCCL WARN Call to ibv_reg_mr failed with error Cannot allocate memory",
    ),
    Signature(
        "queue pair", CAUSE, "network", ANYWHERE,
        r"ibv_modify_qp failed",
        "The cards could not reach each other. Check NCCL_IB_HCA, NCCL_IB_GID_INDEX and the state of the "
        "ports.",
        "a01:7:9 [0] ibvwrap.cc:1 NCCL WARN Call to ibv_modify_qp failed with error Connection timed out",
    ),
    Signature(
        "retries", SYMPTOM, "network", ANYWHERE,
        r"Got completion .*(?:status=|error )(?:12\b|IBV_WC_RETRY_EXC_ERR)",
        "InfiniBand ran out of retries: that peer died, or the link to it is down. Check the peer's log, and "
        "then both ports with ibstat.",
        "a01:7:9 [0] net_ib.cc:1 NCCL WARN NET/IB: Got completion from peer 10.0.0.2<9> with status=12 len=0",
        ends=True,
    ),
    Signature(
        "failed transfer", SYMPTOM, "network", ANYWHERE,
        r"NET/IB ?: Got completion|NET/OFI Request \S+ completed with error",
        "A transfer failed in the fabric. Check the peer's log, and then the cards and ports of both hosts.",
        "a01:7:9 [0] net_ib.cc:1 NCCL WARN NET/IB: Got completion from peer 10.0.0.2<9> with status=4 len=0",
        ends=True,
    ),
    Signature(
        "gpu memory", CAUSE, "gpu-oom", ANYWHERE,
        r"(?:CUDA|HIP|XPU|NPU|MPS backend)(?: error:)? out of memory|Failed to CUDA [cm]alloc"
        r"|Cuda failure \d* ?'out of memory"
        r"|CU(?:BLAS|DNN)_STATUS_ALLOC_FAILED|cudaErrorMemoryAllocation|RESOURCE_EXHAUSTED: Out of"
        r"|CUDA_ERROR_OUT_OF_MEMORY|out of memory in memory space"
        r"|No available memory for the cache blocks|OOM when allocating tensor",
        "Lower the batch size or the sequence length, or use activation checkpointing or sharding.",
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB",
    ),
    Signature(  # torch adds a hint about "device-side assertions" to any CUDA error
        "device assert", CAUSE, "gpu-error", ANYWHERE,
        r"device-side assert(?!ions)|thread: \[[\d,]+\] Assertion `.*` failed",
        "A kernel's check failed, mostly on an index or a label that is out of range. "
        "CUDA_LAUNCH_BLOCKING=1 shows the line.",
        "RuntimeError: CUDA error: device-side assert triggered",
        is_bug=True,
    ),
    Signature(
        "gpu error", CAUSE, "gpu-error", ERRORS,
        r"(?:CUDA|HIP|cuDNN) (?:driver |unknown )?error|illegal memory access|CU(?:BLAS|DNN|SOLVER)_STATUS_"
        r"|Cuda failure"
        r"|No CUDA GPUs are available|Found no NVIDIA driver|CUDA driver (?:version is|initialization)"
        r"|Error \[CUDA\]",
        "Check the GPUs that the process sees. CUDA_LAUNCH_BLOCKING=1 shows the line.",
        "RuntimeError: CUDA error: an illegal memory access was encountered",
        is_vague=True,
    ),
    Signature(
        "shared memory", CAUSE, "worker-died", ANYWHERE,
        r"insufficient shared memory|out of shared memory|unable to write to file </torch_",
        "/dev/shm is too small. Enlarge it (docker --shm-size), or use fewer DataLoader workers.",
        "RuntimeError: DataLoader worker (pid 7) is killed by signal: Bus error. It is out of shared memory.",
    ),
    Signature(
        "disk", CAUSE, "disk", ANYWHERE,
        r"No space left on device|Disk quota exceeded|PytorchStreamWriter failed writing|Stale file handle"
        r"|\[Errno 5\] Input/output error|Read-only file system|unexpected pos \d+ vs \d+"
        r"|Not enough disk space",
        "Free some space or quota, or write elsewhere. Check TMPDIR and the caches too.",
        "OSError: [Errno 28] No space left on device: '/scratch/ckpt'",
    ),
    Signature(
        "host memory", CAUSE, "host-oom", RAISED,
        r"(?<!Of)MemoryError\b|Cannot allocate memory|can't allocate memory|std::bad_alloc"
        r"|node running low on memory",
        _HOST_MEMORY,
        "OSError: [Errno 12] Cannot allocate memory",
    ),
    Signature(
        "worker terminated", SYMPTOM, "signal", RAISED,
        r"DataLoader worker .* killed by signal: (?:Terminated|Hangup|Interrupt)",
        "Something sent the job a signal. Look at the scheduler's record of it.",
        "RuntimeError: DataLoader worker (pid 7) is killed by signal: Terminated.",
        shows_signal=True,
    ),
    Signature(
        "worker's crash", CAUSE, "worker-died", ANYWHERE,
        r"Unexpected (?:segmentation fault|floating-point exception) encountered in worker",
        "Native code crashed in a DataLoader worker. Look for a bad sample. DISTLOG_PROFILE=cluster shows "
        "the line.",
        "ERROR: Unexpected segmentation fault encountered in worker.",
    ),
    Signature(
        "dataloader worker", CAUSE, "worker-died", RAISED,
        r"DataLoader worker \(pid.*(?:killed by signal|exited unexpectedly)|BrokenProcessPool",
        "If it was killed, the host ran out of memory. Otherwise num_workers=0 shows the error.",
        "RuntimeError: DataLoader worker (pid 7) is killed by signal: Killed.",
        reports_lost_worker=True,
        is_vague=True,
    ),
    Signature(
        "mismatch", CAUSE, "collective-mismatch", ERRORS,
        r"collective mismatch|op\.preamble\.length <= op\.nbytes|Detected mismatch between collectives"
        r"|DDP expects same model across all ranks|Message truncated : received"
        r"|appears not to match .* process 0",
        "The ranks did not call the same collectives. Look for one behind a condition, and for uneven "
        "inputs.",
        "RuntimeError: Detected mismatch between collectives on ranks.",
    ),
    Signature(
        "port in use", CAUSE, "rendezvous", RAISED,
        r"(?i:address already in use|failed to bind)|EADDRINUSE|server socket has failed to listen",
        "Another job has that port. Choose another, or use torchrun --standalone.",
        "torch.distributed.DistNetworkError: The server socket has failed to listen on any local network "
        "address.",
        in_distributed=True,
    ),
    Signature(
        "port was in use", CAUSE, "rendezvous", frozenset({Kind.C10}),
        r"failed to bind.*Address already in use",
        "Another job has that port. Choose another, or use torchrun --standalone.",
        "[W203 12:00:01.1 socket.cpp:464] The server socket has failed to bind (errno: 98 - Address "
        "already in use).",
    ),
    # What a process says when another has failed, or has not come.
    Signature(
        "watchdog timeout", SYMPTOM, "collective-timeout", ANYWHERE,
        r"Watchdog caught collective operation timeout"
        r"|\[TC\]\S* (?:Operation timed out after|Aborting process on rank \d+ due to timeout)",
        _RERUN,
        "[rank0]:[E203 12:05:01.1 ProcessGroupNCCL.cpp:688] [Rank 0] Watchdog caught collective operation "
        "timeout: WorkNCCL(SeqNum=90, OpType=ALLREDUCE, NumelIn=1)",
        ends=True,
    ),
    Signature(
        "dump signal", SYMPTOM, "collective-timeout", frozenset({Kind.C10}),
        r"(?:Received a (?:global )?(?:dump|timeout) signal|failure detected by watchdog"
        r"|[Tt]imeout at NCCL work|Exception \(either an error or timeout\) detected)",
        _RERUN,
        "[rank2]:[E203 12:10:00.1 ProcessGroupNCCL.cpp:1987] Received a dump signal due to a collective "
        "timeout "
        "from  rank 3 and we will try. Last enqueued NCCL work: 61, last completed NCCL work: 61.",
        ends=True,
    ),
    WATCHDOG := Signature(
        "watchdog", SYMPTOM, "collective-timeout", frozenset({Kind.C10, Kind.ABORT}),
        r"take the entire process down|taking the entire process down"
        r"|Some NCCL operations have failed or timed out"
        r"|watchdog got stuck|watchdog hang|Heartbeat monitor timed out|flight recorder dump signal",
        _RERUN,
        "[rank2]:[E203 12:08:00.1 ProcessGroupNCCL.cpp:1484] ProcessGroupNCCL's watchdog got stuck for 480 "
        "seconds",
        ends=True,
        is_vague=True,
    ),
    Signature(
        "barrier", SYMPTOM, "collective-timeout", ERRORS,
        r"Ranks? (?P<absent>\d+(?:, \d+)*) failed to pass monitoredBarrier",
        _RERUN,
        "RuntimeError: [Rank 0]: Ranks 1, 3 failed to pass monitoredBarrier in 5000 ms",
    ),
    Signature(
        "rendezvous", SYMPTOM, "rendezvous", ERRORS,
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
        "lost peer", SYMPTOM, "network", ERRORS,
        r"Connection closed by (?:remote )?peer|remote process exited|ncclRemoteError"
        r"|communicator was aborted",
        _OTHER_LOG,
        "RuntimeError: [gloo/transport/tcp/pair.cc:547] Connection closed by peer [10.0.0.2]:4711",
        is_vague=True,
    ),
    Signature(
        "lost connection", SYMPTOM, "network", ERRORS,
        r"(?i:connection (?:was likely )?(?:reset|closed|refused)|broken pipe|read error|failed to recv)",
        _OTHER_LOG,
        "torch.distributed.DistNetworkError: Connection reset by peer",
        in_distributed=True,
    ),
    Signature(
        "timeout", SYMPTOM, "collective-timeout", ERRORS,
        r"(?i:timed out|timeout\b(?!=| watchdog detected operation error))",
        _RERUN,
        "RuntimeError: [gloo/transport/tcp/unbound_buffer.cc:81] Timed out waiting 5000ms for recv operation",
        in_distributed=True,
    ),
    Signature(
        "thread left running", SYMPTOM, "signal", frozenset({Kind.ABORT}),
        r"terminate called without an active exception",
        "A C++ thread was still running as the process ended. Call destroy_process_group() before it does.",
        "terminate called without an active exception",
        may_be_harmless=True,
    ),
    Signature(
        "network", CAUSE, "network", ERRORS,
        r"NET/(?:IB|OFI|Socket) ?: .*(?:[Ee]rror|fail)|ncclSystemError|ncclInternalError"
        r"|unhandled system error"
        r"|Call to ibv_\w+ failed|no socket interface found",
        "Run it with NCCL_DEBUG=INFO, and check the interface (NCCL_SOCKET_IFNAME) and the fabric.",
        "torch.distributed.DistBackendError: NCCL error in: NCCLUtils.hpp:275, unhandled system error",
        is_vague=True,
        says_little=True,
    ),
    Signature(
        "a transport's error", CAUSE, "network", frozenset({Kind.TEXT, Kind.LOG}),
        r"\bUCX +(?:ERROR|FATAL)|\bOFI .*failed|\blibfabric.*(?:[Ee]rror|failed)",
        "MPI's transport failed. Check the network cards of that host, and `ulimit -l`.",
        "[1772616012.09] [a01:5101:1]   ud_ep.c:278  UCX  ERROR ep 0x1: timeout of 30.00 sec",
        is_vague=True,
    ),
    Signature(
        "nccl's cuda call", CAUSE, "gpu-error", RAISED,
        r"unhandled cuda error|ncclUnhandledCudaError",
        "Run it with NCCL_DEBUG=WARN, which names the CUDA call that failed.",
        "torch.distributed.DistBackendError: NCCL error in: NCCLUtils.cpp:230, unhandled cuda error",
        is_vague=True,
        says_little=True,
    ),
    Signature(
        "nccl2's error", CAUSE, "network", ERRORS,
        r"Aborting process on rank \d+ due to error|nccl hit async error|NCCL operation failed",
        "Run it with NCCL_DEBUG=WARN, which says what NCCL met, and check the fabric.",
        "[rank3]:[E1009 12:00:00.2 ProcessGroupNCCL.cpp:720] [TC][rank=1][name=2] Aborting process on rank 1 "
        "due to error - timeout watchdog detected operation error",
        ends=True,
        says_little=True,
        is_vague=True,
    ),
    Signature(
        "watchdog's own error", CAUSE, "gpu-error", frozenset({Kind.C10}),
        r"watchdog thread terminated with exception",
        "The rest of that line is the error that NCCL's watchdog met.",
        "[rank3]:[E302 09:25:04.2 a.cpp:1] Process group watchdog thread terminated with exception: launch "
        "failure",
        ends=True,
        is_vague=True,
    ),
    Signature(
        "nccl's other errors", CAUSE, "exception", RAISED,
        r"NCCL error in: |ncclInvalid(?:Usage|Argument)",
        "Run it with NCCL_DEBUG=WARN, which says what NCCL met.",
        "torch.distributed.DistBackendError: NCCL error in: NCCLUtils.cpp:77, invalid usage",
        is_vague=True,
        says_little=True,
    ),
    Signature(
        "caught signal", CAUSE, "signal", frozenset({Kind.TEXT}),
        r"^\[\S+\] (?:Caught signal \d+ \(|Signal: (?:Segmentation|Bus|Floating|Illegal))",
        "Native code crashed. The frames that follow that line say in which library.",
        "[a01:244:0:244] Caught signal 11 (Segmentation fault: address not mapped to object at address 0x4)",
        ends=True,
        is_vague=True,
    ),
    Signature(
        "mpi's abort", CAUSE, "exit", frozenset({Kind.TEXT, Kind.LOG}),
        r"\*\*\* An error occurred in MPI_|Fatal error in P?MPI_|application called MPI_Abort"
        r"|^Abort\(\d+\) on node",
        "The rank asked MPI to end the job. Its lines before that should say why.",
        "[a01:5101] *** An error occurred in MPI_Bcast",
        ends=True,
        is_vague=True,
        says_little=True,
    ),
    Signature(
        "bare abort", CAUSE, "exception", frozenset({Kind.ABORT}),
        r"\Aterminate called after throwing",
        "C++ code raised an exception, and the log lacks its message. Look for a `what():` line.",
        "terminate called after throwing an instance of 'c10::Error'",
        is_vague=True,
        says_little=True,
    ),
    Signature(
        "ray task", CAUSE, "exception", RAISED,
        r"RayTaskError",
        "The traceback of the remote task follows that of the driver. Start from its last frame.",
        "ray.exceptions.RayTaskError(KeyError): ray::job() (pid=4100, ip=192.0.2.7)",
    ),
    # Endings from outside.
    Signature(
        "failed step", EXIT, "exit", LAUNCHER,
        r"\*\*\* STEP \S+ ON \S+ (?:FAILED|CANCELLED AT \S+ DUE TO TASK FAILURE)",
        _LOOK_ABOVE,
        "slurmstepd: error: *** STEP 5150.0 ON gpu-a1 FAILED (non-zero exit code or other failure mode) ***",
        quotes_others=True, is_outermost=True,
    ),
    Signature(
        "time limit", OUTSIDE, "time-limit", LAUNCHER,
        rf"{_SLURM} DUE TO TIME|job killed: walltime|TERM_RUNLIMIT",
        "Raise --time, or checkpoint and requeue.",
        f"{_CANCELLED} DUE TO TIME LIMIT ***",
        strength=Strength.TIME_IS_UP, sentence="{scheduler} ended {job} at its time limit.",
    ),
    Signature(
        "preemption", OUTSIDE, "preempted", LAUNCHER,
        rf"{_SLURM} DUE TO (?:PREEMPTION|JOB REQUEUE)|TERM_PREEMPT",
        "Checkpoint and submit with --requeue, or use a partition that is not preempted.",
        f"{_CANCELLED} DUE TO PREEMPTION ***",
        strength=Strength.TIME_IS_UP, sentence="{scheduler} preempted {job}.",
    ),
    Signature(
        "node failure", OUTSIDE, "node-failure", LAUNCHER,
        r"Node failure on (?P<host>[\w.-]+)|DUE TO NODE FAILURE",
        "Submit it again without that node.",
        "srun: error: Node failure on gpu-b7",
        strength=Strength.LOST_RESOURCE, sentence="A node of the job failed.",
    ),
    Signature(
        "lost daemon", OUTSIDE, "node-failure", LAUNCHER,
        r"lost communication with a remote daemon(?:.*Remote daemon: \S+ on node (?P<host>\S+))?",
        "That node went down, or its network did. Check it, and submit the job again without it.",
        "PRTE has lost communication with a remote daemon.\n  Remote daemon: [a@0,2] on node gpu-a3",
        strength=Strength.LOST_RESOURCE, sentence="mpirun lost a node of the job.",
    ),
    Signature(
        "out-of-memory killer", OUTSIDE, "host-oom", LAUNCHER,
        r"Detected \d+ oom.kill|Exceeded (?:job|step) memory limit|job killed: v?mem|TERM_MEMLIMIT"
        r"|(?P<host>\S+): tasks? (?P<task>\d+)[\d,-]*: Out Of Memory|killed due to memory pressure"
        r"|has (?:exceeded|gone over) .{0,20}memory(?:.* on node (?P<host_>\S+))?|[Oo]ut of memory: Kill"
        r"|[Cc]group.{0,30}(?:mem\w* limit exceeded|because of memory limit)",
        _HOST_MEMORY,
        "slurmstepd: error: Detected 1 oom_kill event in StepId=4.batch.",
        strength=Strength.LOST_RESOURCE, sentence="The host ran out of memory, and a process was killed.",
    ),
    Signature(
        "cancelled", OUTSIDE, "cancelled", LAUNCHER,
        rf"{_SLURM}|TERM_(?:OWNER|ADMIN)|forcing job termination",
        "`sacct -j JOB -o State%40` says who cancelled it.",
        f"{_CANCELLED} ***",
        sentence="{scheduler} cancelled {job}.",
    ),
    CTRL_C := Signature(
        "ctrl-c", OUTSIDE, "interrupted", RAISED | LAUNCHER | {Kind.LOG, Kind.TEXT},
        r"(?m:^)KeyboardInterrupt\b|Received (?:Signals\.SIGINT|2) death signal|got signal: 2\b|^\^C"
        r"|Main process received SIGINT",
        "Someone pressed Ctrl-C, or sent SIGINT.",
        "KeyboardInterrupt",
        sentence="The job was interrupted by Ctrl-C or SIGINT.",
    ),
    HANG_UP := Signature(
        "hang-up", OUTSIDE, "signal", RAISED | LAUNCHER,
        r"Received (?:Signals\.SIGHUP|1) death signal|got signal: 1\b",
        "The terminal or the ssh connection closed (SIGHUP). Use tmux or a scheduler: nohup does not protect "
        "torchrun.",
        "W0203 12:00:03.1 700 torch/distributed/elastic/agent/server/api.py:704] Received 1 death signal",
        sentence="The job was ended from outside, by SIGHUP.",
    ),
    OTHER_SIGNAL := Signature(
        "signal", OUTSIDE, "signal", RAISED | LAUNCHER,
        r"Received (?:Signals\.)?(?P<signal>\w+) death signal"
        r"|SignalException: Process \d+ got signal: (?P<signal_>\d+)"
        r"|Main process received (?P<signal__>SIG\w+)|^Terminated$|line \d+: +\d+ Terminated",
        "A scheduler, a container runtime or a person sent that signal. Look at their record of the job.",
        "torch.distributed.elastic.multiprocessing.api.SignalException: Process 700 got signal: 15",
        sentence="The job was ended from outside, by {signal}.",
    ),
    # What launchers say of their processes.
    Signature(
        "ray or vllm worker", EXIT, "worker-died", RAISED | LAUNCHER,
        r"A worker died or was killed|The actor died|Actor(?:Died|Unavailable)Error"
        r"|Worker proc (?:\S*?(?P<rank>\d+)|\S+) died unexpectedly"
        r"|Worker \w+ pid \d+ died|Engine core (?:proc \S+ died|initialization failed)|EngineDeadError"
        r"|WorkerProc initialization failed|Engine process failed to start",
        "Look at that worker's own log. If it has no error, the host may have run out of memory.",
        "ERROR 02-03 12:00:09 [multiproc_executor.py:123] Worker proc VllmWorker-1 died unexpectedly",
        names_worker=True,
    ),
    Signature(
        "torchrun", EXIT, "exit", LAUNCHER,
        r"^failed \(exitcode: (?P<code>-?\d+)\) local_rank",
        _LOOK_ABOVE,
        "E0203 12:00:04.1 700 torch/distributed/elastic/multiprocessing/api.py:986] failed (exitcode: -6) "
        "local_rank: 1",
        is_also_recorded=True, ends_one_attempt=True,
    ),
    Signature(
        "torchrun's table", EXIT, "exit", RAISED | LAUNCHER,
        r"ChildFailedError|its table of failed ranks",
        _LOOK_ABOVE,
        "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ",
        is_also_recorded=True, has_table=True, quotes_others=True,
    ),
    SPAWNED := Signature(
        "mp.spawn", EXIT, "exit", RAISED,
        r"process (?P<rank>\d+) terminated with (?:signal (?P<signal>\w+)|exit code (?P<code>-?\d+))",
        _LOOK_ABOVE,
        "ProcessExitedException: process 1 terminated with signal SIGKILL",
    ),
    Signature(
        "a launcher's subprocess", EXIT, "exit", RAISED,
        r"CalledProcessError: Command .*(?:python|torchrun|deepspeed|accelerate).*"
        r"(?:non-zero exit status (?P<code>\d+)|died with <Signals\.(?P<signal>\w+))",
        _LOOK_ABOVE,
        "subprocess.CalledProcessError: Command '['python', 'fit.py']' returned non-zero exit status 1.",
    ),
    Signature(
        "deepspeed", EXIT, "exit", LAUNCHER,
        r"\] exits with return code = (?P<code>-?\d+)|ssh exited with exit code \d+",
        _LOOK_ABOVE,
        "[2026-02-03 12:00:03,101] [ERROR] [launch.py:325:sigkill_handler] ['python'] exits with return code "
        "= 2",
    ),
    Signature(
        "lightning", EXIT, "exit", LAUNCHER,
        r"\[rank: (?P<rank>\d+)\] Child process with PID \d+ terminated with code (?P<code>-?\d+)",
        _LOOK_ABOVE,
        "[rank: 2] Child process with PID 813 terminated with code -6. Forcefully terminating all",
    ),
    Signature(
        "srun", EXIT, "exit", LAUNCHER,
        r"^(?P<host>\S+): tasks? (?P<task>\d+)[\d,-]*: "
        r"(?:Exited with exit code (?P<code>\d+)|(?P<signal>[A-Z][\w ]+))",
        _LOOK_ABOVE,
        "srun: error: a02: task 2: Exited with exit code 1",
        is_outermost=True,
    ),
    Signature(
        "mpirun", EXIT, "exit", LAUNCHER,
        r"process rank (?P<rank>\d+) with PID \d+ on node (?P<host>\S+) exited on signal (?P<signal>\d+)"
        r"|non-zero status(?:.*Process name: \S*,(?P<rank_>\d+)\] Exit code: (?P<code>\d+))?"
        r"|(?:MPI_ABORT was invoked on|exited due to process) rank (?P<rank__>\d+)",
        _LOOK_ABOVE,
        "mpirun noticed that process rank 1 with PID 0 on node a01 exited on signal 9 (Killed).",
    ),
    Signature(
        "mpich", EXIT, "exit", LAUNCHER,
        r"BAD TERMINATION(?:.*?(?:RANK (?P<rank>\d+) )?PID \d+ RUNNING AT (?P<host>\S+)"
        r" (?:KILLED BY SIGNAL: (?P<signal>\d+)|EXIT CODE: (?:(?P<signal_>6|9|11|15)\b|(?P<code>\d+))))?",
        _LOOK_ABOVE,
        "=   BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES\n=   PID 7 RUNNING AT a01\n=   EXIT CODE: "
        "9",
    ),
    Signature(
        "jsrun or pals", EXIT, "exit", LAUNCHER,
        r"rank (?P<rank>\d+)\)? (?:(?:terminated with|died from) signal (?P<signal>\d+)"
        r"|exited with code (?P<code>\d+))"
        r"|^Exited with exit code (?P<code_>\d+)\.",
        _LOOK_ABOVE,
        "ERROR:  One or more process (first noticed rank 3) terminated with signal 11 (core dumped)",
    ),
    Signature(
        "shell", EXIT, "exit", LAUNCHER,
        r"(?:^|line \d+: +\d+ )(?P<signal>Killed|Segmentation fault|Aborted|Bus error"
        r"|Floating point exception|Illegal instruction)",
        _LOOK_ABOVE,
        "/var/spool/slurmd/job7/slurm_script: line 12: 4101 Killed    python fit.py",
        is_outermost=True,
    ),
    Signature(
        "restart", START, "", LAUNCHER,
        r"will restart worker group",
        "",
        "I0203 12:00:04.1 700 torch/distributed/elastic/agent/server/api.py:9] Worker group FAILED. will "
        "restart worker group",
        is_restart=True,
    ),
    Signature(
        "start", START, "", LAUNCHER | {Kind.TEXT},
        r"^Setting OMP_NUM_THREADS environment|^\*+\s*Setting OMP_NUM|WORLD INFO DICT|^nohup: ignoring input"
        r"|^GPU available: ",
        "",
        "[2026-02-03 12:00:01,100] [INFO] [launch.py:162:main] WORLD INFO DICT: {'localhost': [0]}",
    ),
    Signature(
        "finish", FINISH, "", LAUNCHER,
        r"Process \d+ exits successfully|worker group successfully finished",
        "",
        "[2026-02-03 12:20:04,120] [INFO] [launch.py:351:main] Process 811 exits successfully.",
    ),
    # A program that stops with a message.
    Signature(
        "usage", CAUSE, "exception", frozenset({Kind.TEXT}),
        r"^\S+\.py: error: |^\S+: error: (?:argument |unrecognized arguments|the following arguments)"
        r"|^\S*python[\d.]*: (?:can't open file|No module named|Error while finding)"
        r"|^\S+: line \d+: (?:torchrun|python[\d.]*|deepspeed|accelerate|mpirun): command not found",
        "Correct the command line.",
        "fit.py: error: argument --mode: invalid choice: 'fast'",
        ends=True, precedes_all_work=True,
    ),
)  # fmt: skip

EXCEPTION = Signature(
    "exception", CAUSE, "exception", RAISED, "",
    "Start from the last frame of the traceback that is in your code.", "",
)  # fmt: skip
"""For an error that fits no entry."""
UNKNOWN = Signature("", None, "", frozenset(), "", "", "", is_vague=True)
"""For a logged error or a stack dump that says nothing known."""
RECORDED_EXIT = Signature("recorded exit", EXIT, "exit", LAUNCHER, "", _LOOK_ABOVE, "")
"""For an exit that the process's parent recorded."""
FATAL_SIGNAL = EXCEPTION._replace(
    name="fatal signal",
    cause="signal",
    advice="Native code crashed, under the first frame of the stack.",
    is_vague=True,
)
WORKERS_SIGNAL = FATAL_SIGNAL._replace(
    name="a worker's fatal signal",
    cause="worker-died",
    advice="Native code crashed in a DataLoader worker, under the quoted line. Look for a bad sample.",
)

_PLACES = {id(signature): place for place, signature in enumerate(SIGNATURES)}


def vagueness(signature: Signature) -> int:
    """Its place in the table, where the specific ones come first."""
    return _PLACES.get(id(signature), len(_PLACES))
