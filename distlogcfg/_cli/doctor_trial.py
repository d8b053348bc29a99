"""`doctor`'s proof of the set-up: it runs a small job, and looks at the installed versions."""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from importlib import metadata

from packaging.requirements import Requirement

from .._identity import launchers

Finding = tuple[str, str]
"""What is wrong, and its remedy."""

_SOURCES = {"torch": "a warning from torch", "worker": "a warning from a worker"}
_MARK = "distlogcfg trial: "
_UNPATCHED = "distlogcfg cannot patch: "
_JOB = f"""
import importlib.util, logging, multiprocessing, os

def warn(*_):
    logging.getLogger("trial").warning("{_MARK}worker")

if __name__ == "__main__":
    if importlib.util.find_spec("torch"):
        import torch.utils.data
        logging.getLogger("torch.distributed.distributed_c10d").warning("{_MARK}torch")
        logging.getLogger("torch._dynamo").warning("{_MARK}torch._dynamo")
        list(torch.utils.data.DataLoader([0], num_workers=1, worker_init_fn=warn))
        print("with torch")
    else:
        child = multiprocessing.Process(target=warn)
        child.start()
        child.join()
    from distlogcfg import _api
    from distlogcfg._runtime.patch_table import replacements
    for module in {{target.partition(":")[0] for target in replacements(_api.active)}}:
        if importlib.util.find_spec(module.partition(".")[0]):
            try:
                importlib.import_module(module)
            except ImportError:
                pass
    os.write(1, "".join(f"{_UNPATCHED}{{name}}\\n" for name in _api.active.patches.missing).encode())
"""
_TIMEOUT = 300


def run_trial(profile: str, environ: Mapping[str, str]) -> tuple[str, list[Finding]]:
    """Returns a line for the table, and what went wrong. The job is a lone process."""
    variables = {name: value for name, value in environ.items() if name not in launchers.WATCHED}
    variables.pop("_DISTLOG_PARENT", None)
    with tempfile.TemporaryDirectory() as folder:
        with open(script := f"{folder}/trial.py", "w") as file:
            file.write(_JOB)
        variables.update(DISTLOG_PROFILE=profile, DISTLOG_FORMAT="json", DISTLOG_DIR=folder, DISTLOG_LEAD="0")
        try:
            job = subprocess.run(
                [sys.executable, script],
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
                timeout=_TIMEOUT,
            )
        except subprocess.TimeoutExpired:
            return "did not finish", [
                (f"a trial job took over {_TIMEOUT} s", "time `import torch` on this node")
            ]
    lines = job.stdout.splitlines()
    if job.returncode:
        last = _message(lines[-1]) or lines[-1] if lines else f"exit code {job.returncode}"
        return "failed", [(f"a trial job failed: {last}", "see whether `python -c 'import torch'` works")]
    has_torch = any("with torch" in line for line in lines)
    expected = ["torch", "torch._dynamo", "worker"] if has_torch else ["worker"]
    findings = list(dict.fromkeys(fault for source in expected for fault in _faults(source, lines)))
    missing = (record.removeprefix(_UNPATCHED) for record in lines if record.startswith(_UNPATCHED))
    findings += [
        (f"{module} could not be patched; docs/patches.md says what for", "upgrade distlogcfg")
        for module in missing
    ]
    what = (
        "a warning from torch and one from a worker each"
        if has_torch
        else "a child's warning (no torch here)"
    )
    return "failed" if findings else f"{what} arrived once, as a record, under {profile}", findings


def _faults(source: str, lines: list[str]) -> Iterator[Finding]:
    copies = [line for line in lines if re.search(rf"{_MARK}{re.escape(source)}(?![\w.])", line)]
    what = _SOURCES[source.partition(".")[0]]
    remedy = "upgrade distlogcfg; if that does not help, report this with the versions of torch and Python"
    if len(copies) != 1:
        yield f"in a trial job, {what} arrived {len(copies)} times", remedy
    elif _message(copies[0]) != _MARK + source:
        yield f"in a trial job, {what} came out as raw text", remedy


def _message(line: str) -> str | None:
    try:
        return str(json.loads(line)["message"])
    except (ValueError, KeyError, TypeError):
        return None


def old_dependencies() -> Iterator[Finding]:
    try:
        requirements = metadata.requires("distlogcfg") or []
    except metadata.PackageNotFoundError:
        return
    for requirement in map(Requirement, requirements):
        try:
            installed = metadata.version(name := requirement.name)
        except metadata.PackageNotFoundError:
            continue
        is_for_others = requirement.marker and not requirement.marker.evaluate({"extra": "torch"})
        if not (is_for_others or requirement.specifier.contains(installed, prereleases=True)):
            least = str(requirement.specifier).removeprefix(">=")
            yield f"{name} {installed} is too old; distlogcfg needs {least}", f"pip install '{name}>={least}'"
