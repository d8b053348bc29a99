"""What schedulers and launchers say about how a job and its processes ended.

The entries work as those of `signatures.py` do, and are tried after them.
"""

from ..._common.parsed_record import Kind
from .causes import Cause
from .signatures import HOST_MEMORY, RAISED, Role, Signature

LAUNCHER = frozenset({Kind.LAUNCHER})
OUTSIDE, EXIT, ASKS, START, FINISH = Role.OUTSIDE, Role.EXIT, Role.ASKS, Role.START, Role.FINISH
LOOK_ABOVE = "Its own output should say why. DISTLOG_PROFILE=cluster keeps that for each rank."
_SLURM = r"\*\*\* (?:JOB|STEP) (?P<job>\d+)\S* ON \S+ CANCELLED AT \S+"
_CANCELLED = "slurmstepd: error: *** JOB 5150 ON gpu-a1 CANCELLED AT 2026-02-03T12:00:03"

LAUNCHER_SIGNATURES = (
    # First, since its line may also read as a cancellation.
    Signature(
        "failed step", EXIT, Cause.EXIT, LAUNCHER,
        r"\*\*\* STEP \S+ ON \S+ (?:FAILED|CANCELLED AT \S+ DUE TO TASK FAILURE)",
        LOOK_ABOVE,
        "slurmstepd: error: *** STEP 5150.0 ON gpu-a1 FAILED (non-zero exit code or other failure mode) ***",
        quotes_others=True, is_outermost=True,
    ),
    # Endings from outside.
    Signature(
        "time limit", OUTSIDE, Cause.TIME_LIMIT, LAUNCHER,
        rf"{_SLURM} DUE TO TIME|job killed: walltime|TERM_RUNLIMIT",
        "Raise --time, or checkpoint and requeue.",
        f"{_CANCELLED} DUE TO TIME LIMIT ***",
    ),
    Signature(
        "preemption", OUTSIDE, Cause.PREEMPTED, LAUNCHER,
        rf"{_SLURM} DUE TO (?:PREEMPTION|JOB REQUEUE)|TERM_PREEMPT",
        "Checkpoint and submit with --requeue, or use a partition that is not preempted.",
        f"{_CANCELLED} DUE TO PREEMPTION ***",
    ),
    Signature(
        "node failure", OUTSIDE, Cause.NODE_FAILURE, LAUNCHER,
        r"Node failure on (?P<host>[\w.-]+)|DUE TO NODE FAILURE",
        "Submit it again without that node.",
        "srun: error: Node failure on gpu-b7",
    ),
    Signature(
        "lost daemon", OUTSIDE, Cause.NODE_FAILURE, LAUNCHER,
        r"lost communication with a remote daemon(?:.*Remote daemon: \S+ on node (?P<host>\S+))?",
        "That node went down, or its network did. Check it, and submit the job again without it.",
        "PRTE has lost communication with a remote daemon.\n  Remote daemon: [a@0,2] on node gpu-a3",
    ),
    Signature(
        "out-of-memory killer", OUTSIDE, Cause.HOST_OOM, LAUNCHER,
        r"Detected \d+ oom.kill|Exceeded (?:job|step) memory limit|job killed: v?mem|TERM_MEMLIMIT"
        r"|(?P<host>\S+): tasks? (?P<task>\d+)[\d,-]*: Out Of Memory|killed due to memory pressure"
        r"|has (?:exceeded|gone over) .{0,20}memory(?:.* on node (?P<host_>\S+))?|[Oo]ut of memory: Kill"
        r"|[Cc]group.{0,30}(?:mem\w* limit exceeded|because of memory limit)",
        HOST_MEMORY,
        "slurmstepd: error: Detected 1 oom_kill event in StepId=4.batch.",
    ),
    Signature(
        "cancelled", OUTSIDE, Cause.CANCELLED, LAUNCHER,
        rf"{_SLURM}|TERM_(?:OWNER|ADMIN)|forcing job termination",
        "`sacct -j JOB -o State%40` says who cancelled it.",
        f"{_CANCELLED} ***",
    ),
    CTRL_C := Signature(
        "ctrl-c", OUTSIDE, Cause.INTERRUPTED, RAISED | LAUNCHER | {Kind.LOG, Kind.TEXT},
        r"(?m:^)KeyboardInterrupt\b|Received (?:Signals\.SIGINT|2) death signal|got signal: 2\b|^\^C"
        r"|Main process received SIGINT",
        "Someone pressed Ctrl-C, or sent SIGINT.",
        "KeyboardInterrupt",
    ),
    HANG_UP := Signature(
        "hang-up", OUTSIDE, Cause.SIGNAL, RAISED | LAUNCHER,
        r"Received (?:Signals\.)?(?P<signal>SIGHUP|1) death signal|got signal: (?P<signal_>1)\b",
        "The terminal or the ssh connection closed (SIGHUP). Use tmux or a scheduler: nohup does not protect "
        "torchrun.",
        "W0203 12:00:03.1 700 torch/distributed/elastic/agent/server/api.py:704] Received 1 death signal",
    ),
    OTHER_SIGNAL := Signature(
        "signal", OUTSIDE, Cause.SIGNAL, RAISED | LAUNCHER,
        r"Received (?:Signals\.)?(?P<signal>\w+) death signal"
        r"|SignalException: Process \d+ got signal: (?P<signal_>\d+)"
        r"|Main process received (?P<signal__>SIG\w+)|^Terminated$|line \d+: +\d+ Terminated",
        "A scheduler, a container runtime or a person sent that signal. Look at their record of the job.",
        "torch.distributed.elastic.multiprocessing.api.SignalException: Process 700 got signal: 15",
    ),
    # What launchers say of their processes.
    Signature(
        "ray or vllm worker", EXIT, Cause.WORKER_DIED, RAISED | LAUNCHER,
        r"A worker died or was killed|The actor died|Actor(?:Died|Unavailable)Error"
        r"|Worker proc (?:\S*?(?P<rank>\d+)|\S+) died unexpectedly"
        r"|Worker \w+ pid \d+ died|Engine core (?:proc \S+ died|initialization failed)|EngineDeadError"
        r"|WorkerProc initialization failed|Engine process failed to start",
        "Look at that worker's own log. If it has no error, the host may have run out of memory.",
        "ERROR 02-03 12:00:09 [multiproc_executor.py:123] Worker proc VllmWorker-1 died unexpectedly",
        names_worker=True,
    ),
    Signature(
        "torchrun", EXIT, Cause.EXIT, LAUNCHER,
        r"^failed \(exitcode: (?P<code>-?\d+)\) local_rank(?:: \d+ \(pid: (?P<pid>\d+))?",
        LOOK_ABOVE,
        "E0203 12:00:04.1 700 torch/distributed/elastic/multiprocessing/api.py:986] failed (exitcode: -6) "
        "local_rank: 1",
        ends_one_attempt=True,
    ),
    Signature(
        "torchrun's table", EXIT, Cause.EXIT, RAISED | LAUNCHER,
        r"ChildFailedError(?:: rank (?P<rank>\d+) has exitcode (?P<code>-?\d+))?|its table of failed ranks",
        LOOK_ABOVE,
        "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ",
        has_table=True, quotes_others=True,
    ),
    SPAWNED := Signature(
        "mp.spawn", EXIT, Cause.EXIT, RAISED,
        r"process (?P<rank>\d+) terminated with (?:signal (?P<signal>\w+)|exit code (?P<code>-?\d+))"
        r"|ProcessRaisedException$",
        LOOK_ABOVE,
        "ProcessExitedException: process 1 terminated with signal SIGKILL",
    ),
    Signature(
        "a launcher's subprocess", EXIT, Cause.EXIT, RAISED,
        r"CalledProcessError: Command .*(?:python|torchrun|deepspeed|accelerate).*"
        r"(?:non-zero exit status (?P<code>\d+)|died with <Signals\.(?P<signal>\w+))",
        LOOK_ABOVE,
        "subprocess.CalledProcessError: Command '['python', 'fit.py']' returned non-zero exit status 1.",
    ),
    Signature(
        "deepspeed", EXIT, Cause.EXIT, LAUNCHER,
        r"\] exits with return code = (?P<code>-?\d+)|ssh exited with exit code \d+",
        LOOK_ABOVE,
        "[2026-02-03 12:00:03,101] [ERROR] [launch.py:325:sigkill_handler] ['python'] exits with return code "
        "= 2",
    ),
    Signature(
        "lightning", EXIT, Cause.EXIT, LAUNCHER,
        r"\[rank: (?P<rank>\d+)\] Child process with PID \d+ terminated with code (?P<code>-?\d+)",
        LOOK_ABOVE,
        "[rank: 2] Child process with PID 813 terminated with code -6. Forcefully terminating all",
    ),
    Signature(
        "srun", EXIT, Cause.EXIT, LAUNCHER,
        r"^(?P<host>\S+): tasks? (?P<task>\d+)[\d,-]*: "
        r"(?:Exited with exit code (?P<code>\d+)|(?P<signal>[A-Z][\w ]+))",
        LOOK_ABOVE,
        "srun: error: a02: task 2: Exited with exit code 1",
        is_outermost=True,
    ),
    Signature(
        "mpirun", EXIT, Cause.EXIT, LAUNCHER,
        r"process rank (?P<rank>\d+) with PID \d+ on node (?P<host>\S+) exited on signal (?P<signal>\d+)"
        r"|non-zero status(?:.*Process name: \S*,(?P<rank_>\d+)\] Exit code: (?P<code>\d+))?"
        r"|(?:MPI_ABORT was invoked on|exited due to process) rank (?P<rank__>\d+)",
        LOOK_ABOVE,
        "mpirun noticed that process rank 1 with PID 0 on node a01 exited on signal 9 (Killed).",
    ),
    Signature(
        "mpich", EXIT, Cause.EXIT, LAUNCHER,
        r"BAD TERMINATION(?:.*?(?:RANK (?P<rank>\d+) )?PID \d+ RUNNING AT (?P<host>\S+)"
        r" (?:KILLED BY SIGNAL: (?P<signal>\d+)|EXIT CODE: (?:(?P<signal_>6|9|11|15)\b|(?P<code>\d+))))?",
        LOOK_ABOVE,
        "=   BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES\n=   PID 7 RUNNING AT a01\n=   EXIT CODE: "
        "9",
    ),
    Signature(
        "jsrun or pals", EXIT, Cause.EXIT, LAUNCHER,
        r"rank (?P<rank>\d+)\)? (?:(?:terminated with|died from) signal (?P<signal>\d+)"
        r"|exited with code (?P<code>\d+))"
        r"|^Exited with exit code (?P<code_>\d+)\.",
        LOOK_ABOVE,
        "ERROR:  One or more process (first noticed rank 3) terminated with signal 11 (core dumped)",
    ),
    Signature(
        "shell", EXIT, Cause.EXIT, LAUNCHER,
        r"(?:^|line \d+: +\d+ )(?P<signal>Killed|Segmentation fault|Aborted|Bus error"
        r"|Floating point exception|Illegal instruction)",
        LOOK_ABOVE,
        "/var/spool/slurmd/job7/slurm_script: line 12: 4101 Killed    python fit.py",
        is_outermost=True,
    ),
    Signature(
        "closing signal", ASKS, Cause.EXIT, LAUNCHER,
        r"(?:Sending|Terminating) process (?P<pid>\d+) (?:closing|via) signal|^Per user-direction",
        "",
        "W0203 12:00:04.1 700 torch/distributed/elastic/multiprocessing/api.py:897] Sending process 811 "
        "closing signal SIGTERM",
    ),
    Signature(
        "restart", START, Cause.EXIT, LAUNCHER,
        r"will restart worker group",
        "",
        "I0203 12:00:04.1 700 torch/distributed/elastic/agent/server/api.py:9] Worker group FAILED. will "
        "restart worker group",
    ),
    Signature(
        "start", START, Cause.EXIT, LAUNCHER | {Kind.TEXT},
        r"^Setting OMP_NUM_THREADS environment|^\*+\s*Setting OMP_NUM|WORLD INFO DICT|^nohup: ignoring input"
        r"|^GPU available: ",
        "",
        "[2026-02-03 12:00:01,100] [INFO] [launch.py:162:main] WORLD INFO DICT: {'localhost': [0]}",
    ),
    Signature(
        "finish", FINISH, Cause.EXIT, LAUNCHER,
        r"Process \d+ exits successfully|worker group successfully finished",
        "",
        "[2026-02-03 12:20:04,120] [INFO] [launch.py:351:main] Process 811 exits successfully.",
    ),
)  # fmt: skip
