"""Runs a program with no profile and under each built-in, and gathers all that it can tell as named facts."""

import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

from harness import ROOT, events, skip_without_torch, wait_for

BUILT_INS = sorted(path.stem for path in (ROOT / "configs").glob("*.yaml"))
LIVE = ("live", "debug-hang")
SHORT_INTERVALS = "extends: null\nlive: {interval: 0.1, stall: 0.3, heartbeat: 0.3}"
STDOUT_FAILED_AT_EXIT = 120


def commands_of(program):
    """The lines of its docstring that begin with `$`."""
    return re.findall(r"(?m)^\$ (.*)", program.read_text())


def outcomes(job, program, command, built_ins=BUILT_INS, **variables):
    """The facts for each of these built-ins, and under None those with no profile."""
    skip_without_torch(command.split())
    job.write("short.yaml", SHORT_INTERVALS)
    profiles = sorted([None, *built_ins], key=lambda name: name not in LIVE)  # the slow ones first
    with ThreadPoolExecutor(3) as pool:
        found = pool.map(lambda profile: _outcome(job, program, command, profile, variables), profiles)
        return dict(zip(profiles, found, strict=True))


def _outcome(job, program, command, profile, variables):
    folder, probes = (job.folder / str(profile) / name for name in ("work", "probes"))
    folder.mkdir(parents=True), probes.mkdir()
    process = job.start(
        *("bash", "-o", "pipefail", "-c", command),
        cwd=folder,
        stdin=subprocess.PIPE,
        PROGRAM=program,
        PROBE_DIR=probes,
        RUN="distlogcfg run --" if profile else "",
        DISTLOG_PROFILE=f"{profile},{job.folder}/short.yaml" if profile in LIVE else profile,
        **variables,
    )
    if profile in LIVE and "probe.stand_still()" in program.read_text():
        _look_in(job, process, folder)
    result = job.finish(process, code=None)  # this closes its stdin, on which it stands still
    (folder.parent / "console").write_text(result.stdout + result.stderr)
    return {**_ending(result.code), **_files(folder), **_probed(probes)}


def _look_in(job, process, folder):
    """Returns when `live` has done all that it can do to a program that stands still."""

    def all_have_heartbeats():
        ranks = job.files(f"{folder.relative_to(job.folder)}/distlogs/*/rank*.jsonl").values()
        return ranks and all(map(_has_heartbeat_after_stall, ranks))

    wait_for(lambda: process.poll() is not None or all_have_heartbeats())
    if process.poll() is None:
        assert "stand_still" in job.cli("stacks", cwd=folder).stdout


def _has_heartbeat_after_stall(records):
    stalls = [record for record in events(records, "stall") if "stand_still" in record["stack"]]
    return stalls and events(records[records.index(stalls[0]) :], "heartbeat")


def _ending(code):
    has_failed = code == STDOUT_FAILED_AT_EXIT
    return {"exit code": 0 if has_failed else code, "stdout failed at exit": has_failed}


def _files(folder):
    """All but what is inside `distlogs`, where the helpers of `all-json` tidy up after the rank has ended."""
    at_top = list(folder.iterdir())
    below = [path for top in at_top if top.name != "distlogs" for path in top.rglob("*")]
    return {
        f"file {path.relative_to(folder)}": (oct(path.lstat().st_mode), path.is_file() and path.read_bytes())
        for path in at_top + below
    }


def _probed(probes):
    looks = {path.name: json.loads(path.read_text()) for path in probes.iterdir()}
    return {f"{moment}: {name}": value for moment, facts in looks.items() for name, value in facts.items()}
