"""Runs real processes in a scrubbed environment, and parses their output strictly."""

import contextlib
import importlib.util
import io
import itertools
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest

from distlogcfg._cli.main import main
from distlogcfg._system.proc import stat_of

ROOT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent
KEYS = ["time", "level", "rank", "local_rank", "world_size", "host", "pid", "role", "worker"]
PRELUDE = "import logging, os, sys\nlog = logging.getLogger('app')\n"
RANKS_MEET = """
import glob, time
open(f"met.{os.getppid()}.{os.getpid()}", "w").close()
while len(glob.glob(f"met.{os.getppid()}.*")) < int(os.environ["LOCAL_WORLD_SIZE"]):
    time.sleep(0.01)
"""
"""Waits for the other ranks on this node, so that none ends the job before all have opened a file."""
RANKS_IGNORE_SIGTERM = "import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN)"
"""So that torchrun lets every rank reach its own error."""
NCCL = """
import ctypes, importlib.util, pathlib
def use_nccl():
    base = importlib.util.find_spec("nvidia.nccl").submodule_search_locations[0]
    nccl = ctypes.CDLL(str(pathlib.Path(base, "lib", "libnccl.so.2")))
    assert nccl.ncclGetUniqueId(ctypes.create_string_buffer(128)) == 0  # says some INFO lines
    assert nccl.ncclCommCount(None, ctypes.byref(ctypes.c_int())) == 4  # says one WARN line
"""
NATIVE_DEATH = """
import distlogcfg
if distlogcfg.identity().rank == 1:
    use_nccl(), os.write(2, b"the last line\\n"), os.abort()
"""


def check_native_death(console):
    """Lines that are not JSON must be the launcher's own."""
    lines = console.splitlines(keepends=True)
    records = parse("".join(line for line in lines if line.startswith("{")))
    assert not [
        line for line in lines if not line.startswith("{") and ("NCCL" in line or "last line" in line)
    ]
    assert (1, "the last line") in [(record["rank"], record["message"]) for record in records], console
    assert ("nccl", "WARNING") in [(record["logger"], record["level"]) for record in records]


def needs(*modules):
    missing = [name for name in modules if importlib.util.find_spec(name) is None]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


def skip_without_torch(command):
    if "torchrun" in command and importlib.util.find_spec("torch") is None:
        pytest.skip("needs torch")


def needs_programs(*programs):
    missing = [name for name in programs if shutil.which(name) is None]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


def strict(line):
    """Refuses what Python's own parser lets through: NaN, duplicate keys and lone surrogates."""

    def refuse(constant):
        raise ValueError(f"{constant} is not JSON")

    def unique(pairs):
        assert len(dict(pairs)) == len(pairs), f"duplicate keys in {line[:300]}"
        return dict(pairs)

    data = json.loads(line, parse_constant=refuse, object_pairs_hook=unique)
    json.dumps(data, ensure_ascii=False).encode()
    return data


def parse(text):
    """Every line must be a whole record."""
    assert text == "" or text.endswith("\n"), text[-300:]
    lines = text.split("\n")[:-1]
    assert all(line.startswith("{") for line in lines), text[-3000:]
    records = [strict(line) for line in lines]
    for record in records:
        assert list(record)[: len(KEYS)] == KEYS
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z", record["time"])
    return records


def events(records, name):
    return [record for record in records if record.get("distlog", {}).get("event") == name]


def as_rank(rank, world_size=4, **more):
    return {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": world_size, **more}


_ports = itertools.count(20_000 + os.getpid() % 120 * 100)


def free_port():
    """Below the range from which the kernel picks, so that no other test's listener takes it meanwhile."""
    for port in _ports:
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
            return port


def _is_dead(pid):
    try:
        return stat_of(pid).state == "Z"
    except OSError:
        return True


def _master():
    return {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


@dataclass
class Result:
    code: int
    stdout: str
    stderr: str

    def checked(self, code):
        """A `code` of None allows any."""
        assert code is None or self.code == code, (
            f"exit {self.code}\n{self.stdout[-3000:]}{self.stderr[-6000:]}"
        )
        return self

    @property
    def records(self):
        return parse(self.stderr)

    @property
    def python_records(self):
        """For jobs in which torch's C++ side also writes to stderr."""
        backtrace = r"(Exception raised from .*\n(frame #.*\n|<omitting .*\n)*\n)?"
        return parse(re.sub(rf"(?m)^(\[rank\d+\]:)?\[[IWE]\d{{3,4}} .*\n{backtrace}", "", self.stderr))

    def of(self, logger="app"):
        return [record for record in self.python_records if record["logger"] == logger]

    def messages(self, logger="app"):
        return [record["message"] for record in self.of(logger)]

    def said(self, logger="app"):
        return sorted((record["rank"], record["message"]) for record in self.of(logger))


class Job:
    """Keyword arguments in capitals are environment variables."""

    def __init__(self, folder):
        self.folder = folder
        self.started = []
        self.variables = {}
        """For every process that it starts."""

    def environ(self, variables):
        base = {
            "PATH": f"{BIN}:{os.environ['PATH']}",
            "HOME": self.folder,
            "LANG": "C.UTF-8",
            "OMP_NUM_THREADS": 1,
            "GLOO_SOCKET_IFNAME": "lo",
            "NCCL_SOCKET_IFNAME": "lo",
            **{name: value for name, value in os.environ.items() if name.startswith(("OPENBLAS", "LD_"))},
        }
        return {
            name: str(value)
            for name, value in {**base, **self.variables, **variables}.items()
            if value is not None
        }

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def script(self, *sources, name="job.py"):
        return self.write(name, PRELUDE + "\n".join(map(textwrap.dedent, sources)))

    def start(self, *command, **options):
        skip_without_torch(command)
        variables = {name: options.pop(name) for name in list(options) if name.isupper()}
        options = {
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "stdin": subprocess.DEVNULL,
            **options,
        }
        options.setdefault("cwd", self.folder)
        environ = self.environ(variables)
        self.started.append(
            subprocess.Popen(list(map(str, command)), env=environ, start_new_session=True, **options)
        )
        return self.started[-1]

    def finish(self, process, code=0, input=None):
        stdout, stderr = process.communicate(input, timeout=240)
        return Result(process.returncode, (stdout or b"").decode(), (stderr or b"").decode()).checked(code)

    def run(self, *command, code=0, input=None, **options):
        if input is not None:
            options["stdin"] = subprocess.PIPE
        return self.finish(
            self.start(*command, **options), code, input.encode() if isinstance(input, str) else input
        )

    def python(self, *sources, args=(), **options):
        return self.run(sys.executable, self.script(*sources), *args, **options)

    def torchrun(self, *sources, ranks=4, flags=(), **options):
        return self.run(
            "torchrun", "--standalone", f"--nproc-per-node={ranks}", *flags, self.script(*sources), **options
        )

    def ranks(self, *sources, ranks=2, **options):
        """Runs ranks side by side on one console, where torchrun would only set their variables."""
        launcher = """
            for rank in $(seq 0 $((WORLD_SIZE - 1))); do
                RANK=$rank LOCAL_RANK=$rank "$@" & pids="$pids $!"
            done
            for pid in $pids; do wait $pid || code=1; done
            exit ${code:-0}
        """
        world = {"WORLD_SIZE": ranks, "LOCAL_WORLD_SIZE": ranks, **_master()}
        return self.run("sh", "-c", launcher, "-", sys.executable, self.script(*sources), **world, **options)

    def fork_ranks(self, script, *arguments, ranks=2, profile, **options):
        """Starts ranks that share one import of torch, which is most of what a small job costs."""
        command = sys.executable, ROOT / "tests/fork_ranks.py", ranks, script, *arguments
        return self.start(*command, RANKS_PROFILE=profile, **_master(), **options)

    def kill_ranks(self):
        """Kills the launchers and their ranks, so that none sees another die."""
        pids = [records[0]["pid"] for records in self.files().values()]
        pids += [process.pid for process in self.started if process.poll() is None]
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in pids:
                os.kill(pid, number)
        wait_for(lambda: all(map(_is_dead, pids)))

    def two_ranks(self, *sources, **options):
        """Runs two ranks one after the other, under `rank0` with files on. Their output is joined."""
        options = {"DISTLOG_PROFILE": "rank0", "DISTLOG_DIR": "distlogs", **options}
        results = [self.python(*sources, **options, **as_rank(rank, 2)) for rank in range(2)]
        return Result(
            0, "".join(result.stdout for result in results), "".join(result.stderr for result in results)
        )

    def filed(self, logger="app"):
        """A logger's messages in each rank's file."""
        return [
            [record["message"] for record in own if record["logger"] == logger]
            for own in self.files().values()
        ]

    def cli(self, *arguments, **options):
        return self.run("distlogcfg", *arguments, **options)

    def call(self, *arguments, code=0, **variables):
        """Like `cli`, but in this process, which saves its start. For the commands that read or ask a run."""
        stdout, stderr = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
        with (
            pytest.MonkeyPatch.context() as patch,
            mock.patch.dict(os.environ, self.environ(variables), clear=True),
            contextlib.redirect_stdout(stdout),
            contextlib.redirect_stderr(stderr),
        ):
            patch.chdir(self.folder)
            returned = main(list(map(str, arguments)))
        result = Result(returned, stdout.buffer.getvalue().decode(), stderr.buffer.getvalue().decode())
        return result.checked(code)

    def report(self, *arguments, **options):
        """The findings of `report --json`."""
        command = self.cli if "input" in options else self.call
        return strict(command("report", *arguments, "--json", **options).stdout)

    def stacks(self):
        """The findings of `stacks --json`."""
        return strict(self.call("stacks", "--json").stdout)

    def files(self, pattern="distlogs/*/rank*.jsonl"):
        """The records of each rank's file."""
        return {path.name.split(".")[0]: parse(self.read(path)) for path in sorted(self.folder.glob(pattern))}

    def read(self, path):
        """While a process runs, a read can end within a line: Linux shows one write page by page."""
        is_running = any(process.poll() is None for process in self.started)
        data = (self.folder / path).read_bytes()
        return (data[: data.rfind(b"\n") + 1] if is_running else data).decode()

    def end_all(self):
        for process in self.started:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGCONT)
                os.killpg(process.pid, signal.SIGTERM)  # lets torchrun end its ranks
                try:
                    process.wait(40)
                except subprocess.TimeoutExpired:
                    os.killpg(process.pid, signal.SIGKILL)
            for stream in filter(None, (process.stdin, process.stdout, process.stderr)):
                stream.close()


def same_as_without(job, *command, **variables):
    stock = job.run(*command, **{**variables, "DISTLOG_PROFILE": None})
    result = job.run(*command, **variables)
    assert result.stdout == stock.stdout != ""
    return result
