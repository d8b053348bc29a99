"""`distlogcfg doctor`: finds what would make a job noisy, or break it."""

import argparse
import logging
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping

from .._common.suggestions import suggest
from .._identity import launchers
from .._identity.host import visible_gpus
from .._identity.identity import Identity
from .._identity.process_state import working_folder
from .._identity.tracker import tracker
from .._plan.plan import Plan, Variable
from .._plan.resolve import environment
from .._profile import env_vars
from .._profile.installed import nccl_setting
from .._profile.keys import OWN_VARIABLES
from .._profile.loader import inspect
from .._profile.problems import Problem
from .._profile.profile import Profile
from .._system.mounts import is_object_store
from . import screen
from .check import in_the_script, not_installed
from .doctor_trial import Finding, old_dependencies, run_trial
from .target import plan_of, users_environment

_QUIETEST = {"NCCL_DEBUG": "WARN", "TORCH_CPP_LOG_LEVEL": "WARNING", "GLOO_LOG_LEVEL": "WARN"}
_OBJECT_STORE = (
    "the folder {} is on an object store's mount, where other hosts see a file only when it is closed. "
    "`stacks`, `set` and `report` cannot follow a running job there, and a node that dies loses its files"
)


def doctor(arguments: argparse.Namespace) -> int:
    user_env, identity = users_environment(), tracker.current()._replace(role="main")
    named, gpus = user_env.get("DISTLOG_PROFILE", "").strip(), visible_gpus(user_env)
    profile, problems = inspect(named, user_env, working_folder(), "DISTLOG_PROFILE")
    is_usable = not (profile.off or any(problem.fatal for problem in problems))
    plan = plan_of(profile, identity) if is_usable else None
    decided = environment(plan, user_env) if plan and named else {}
    harmful, is_installed = list(_harmful(user_env, decided)), _activation_works()
    trial, failures = "not run", list[Finding]()
    if is_installed and not any(env_vars.BREAKS_IMPORT in problem for problem, _ in harmful):
        trial, failures = run_trial(named if named and _is_safe_to_try(plan) else "default", user_env)
    facts = {
        "launcher": identity.launcher or "none detected",
        "rank": _place(identity, user_env),
        "GPUs visible": gpus,
        "profile": named or "none: nothing changes unless the program calls apply()",
        "Python checked": sys.executable,
        "activation by variable": f"{'installed' if is_installed else 'NOT installed'} for {sys.executable}",
        "trial job": trial,
    }
    screen.table(("", ""), list(facts.items()))
    findings = [
        *_in_profile(profile, problems, plan if launchers.family_of(user_env) else None),
        *_misspelt(user_env),
        *old_dependencies(),
        *harmful,
        *_unknown_to_nccl(decided, user_env),
        *_nccl_conf(
            user_env,
            is_overruled="NCCL_DEBUG" in user_env
            or bool("NCCL_DEBUG" in decided and decided["NCCL_DEBUG"].value),
        ),
        *_folder(plan),
        *failures,
        *_other_python(),
        *_in_set_up(is_installed, gpus, identity),
    ]
    return _conclude(findings)


def _conclude(findings: list[Finding]) -> int:
    screen.say()
    for problem, remedy in findings:
        screen.say(f"problem: {problem}", "yellow")
        screen.say(f"  remedy: {remedy}")
    if not findings:
        screen.say("No problems found.", "green")
    return 1 if findings else 0


def _place(identity: Identity, user_env: Mapping[str, str]) -> str:
    place = f"{identity.rank} of {identity.world_size}, local rank {identity.local_rank}".replace(
        "None", "unknown"
    )
    family = launchers.family_of(user_env)
    found = [f"{name}={user_env[name]}" for name in family.variables() if name in user_env] if family else []
    return f"{place}, from {' '.join(found)}" if found else place


def _in_profile(profile: Profile, problems: list[Problem], launched: Plan | None) -> Iterator[Finding]:
    """The profile's problems.

    `launched` is the plan under a launcher, since only there is the world size known.
    """
    for problem in problems:
        yield str(problem), "correct it, then run `distlogcfg check`"
    for problem in launched.warnings if launched else ():
        if problem not in problems:
            yield str(problem), "choose a rank that exists"
    for problem in dict.fromkeys([*in_the_script(profile), *not_installed(profile)]):
        yield str(problem), "install the module, or put it beside the script or the profile"


def _in_set_up(is_installed: bool, gpus: int, identity: Identity) -> Iterator[Finding]:
    if not is_installed:
        yield "DISTLOG_PROFILE has no effect on this Python", "install distlogcfg into its site-packages"
    if gpus > 1 and identity.world_size == 1:
        remedy = f"start it with `torchrun --nproc-per-node {gpus}`, unless the program starts its own ranks"
        yield f"{gpus} GPUs are visible to one process, so the job may not be distributed", remedy


def _other_python() -> Iterator[Finding]:
    """Warns if jobs use another Python than this command does, as after `uv tool install` or pipx."""
    if not (usual := shutil.which("python") or shutil.which("python3")):
        return
    probe = [usual, "-c", "import sys; print(sys.prefix)"]
    prefix = subprocess.run(probe, env={**os.environ, "DISTLOG_PROFILE": "off"}, capture_output=True).stdout
    if os.path.realpath(os.fsdecode(prefix).rstrip("\n") or "/") != os.path.realpath(sys.prefix):
        problem = f"this checked {sys.executable}, but the python on the PATH is {usual}"
        yield (
            problem,
            "install distlogcfg with the job's own Python, and run `python -m distlogcfg doctor` with it",
        )


def _is_safe_to_try(plan: Plan | None) -> bool:
    """Whether the trial job may use this profile.

    Its own handlers might truncate a file or call a server, and the trial needs the console.
    """
    if plan is None or not plan.has_console or plan.dictconfig or plan.mute:
        return False
    return all(
        setting.value <= logging.WARNING for setting in (*plan.console.values(), plan.settings[("workers",)])
    )


def _unknown_to_nccl(decided: Mapping[str, Variable], user_env: Mapping[str, str]) -> Iterator[Finding]:
    level = decided.get("NCCL_DEBUG")
    if (
        level
        and level.value not in (None, user_env.get("NCCL_DEBUG"))
        and (fault := env_vars.fault("NCCL_DEBUG", str(level.value)))
    ):
        yield f"{level.origin}: {fault}", "write WARN, which works everywhere"


def _activation_works() -> bool:
    probe = [sys.executable, "-c", "import sys; sys.exit('distlogcfg._boot' not in sys.modules)"]
    return not subprocess.run(
        probe, env={**os.environ, "DISTLOG_PROFILE": "off"}, capture_output=True
    ).returncode


def _misspelt(environ: Mapping[str, str]) -> Iterator[Finding]:
    for name in environ:
        if name.upper().startswith(("DISTLOG", "DIST_LOG")) and name not in OWN_VARIABLES:
            yield f"{name} is not a variable of distlogcfg", suggest(name, OWN_VARIABLES)


def _harmful(environ: Mapping[str, str], decided: Mapping[str, Variable]) -> Iterator[Finding]:
    """Finds the exported variables that do harm, unless the profile will overrule them."""
    for name, value in environ.items():
        if name in decided and decided[name].value != value:
            continue
        if fault := env_vars.fault(name, value):
            yield fault, f"correct {name}, or unset it"
        elif name in _QUIETEST and _is_noisy(name, value):
            yield f"{name}={value} is exported, so every rank prints its details", _quiet_remedy(name)
        elif name == "TORCH_LOGS" and not decided:
            yield (
                f"{name}={value} is exported, so every rank prints it",
                "a profile keeps it to the lead rank",
            )
        elif name == "NCCL_DEBUG_LEVELS" and "INFO" in value.upper():
            yield f"{name}={value} adds NCCL's details on every rank", _quiet_remedy(name)
        elif name == "TORCH_DISTRIBUTED_DEBUG" and value.upper() == "DETAIL":
            yield f"{name}={value} cross-checks every collective, which changes the job", f"unset {name}"


def _is_noisy(name: str, value: str) -> bool:
    return env_vars.loudness(name, value) >= env_vars.loudness(name, "INFO")


def _quiet_remedy(name: str) -> str:
    return f"unset {name}, or use DISTLOG_PROFILE=quiet; debug-rank0 gives details from one rank"


def _nccl_conf(environ: Mapping[str, str], is_overruled: bool) -> Iterator[Finding]:
    if not is_overruled and (line := nccl_setting("NCCL_DEBUG", environ)):
        remedy = "remove that line, or export NCCL_DEBUG=WARN, which beats the file"
        if fault := env_vars.fault("NCCL_DEBUG", line.value):
            yield f"{line.place}: {fault}", remedy
        elif _is_noisy("NCCL_DEBUG", line.value):
            yield f"{line.place} sets NCCL_DEBUG={line.value}, so every rank prints its details", remedy


def _folder(plan: Plan | None) -> Iterator[Finding]:
    if plan is None or plan.run_dir is None:
        return
    existing = plan.run_dir
    while not os.path.lexists(existing):
        existing = os.path.dirname(existing)
    try:
        if is_object_store(existing):
            yield _OBJECT_STORE.format(plan.log_dir), "set DISTLOG_DIR to a folder on a disk or a file server"
        else:
            with tempfile.TemporaryFile(dir=existing, buffering=0) as file:
                file.write(b"\n")
    except OSError as error:
        problem = f"the folder {plan.log_dir} cannot be written: {error.strerror}"
        yield problem, "set DISTLOG_DIR to a folder that this user can write on every node"
