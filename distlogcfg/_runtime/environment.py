"""Exports a plan's variables, and remembers the user's own."""

from __future__ import annotations

import os
import sys

from .._capture.torch_logs import INTERNAL
from .._identity import process_state, torch_state
from .._identity.process_state import Changed
from .._plan.plan import Plan
from .._plan.resolve import environment
from .._profile import env_vars
from .._system import paths
from .._system.signals import quietly, unless_from_signal

_BACKENDS = {"NCCL_DEBUG": "nccl", "GLOO_LOG_LEVEL": "gloo"}


class Environment:
    def __init__(self) -> None:
        self._before: dict[str, list[str | None]] = {}
        self._set_aside: set[str] = set()
        self.left_to_program: set[str] = set()

    def leave_to_program(self, name: str) -> None:
        """Removes a variable that the profile set as a default, and keeps later plans from setting it."""
        self.left_to_program.add(name)
        self.put(name, None)

    def export(self, plan: Plan, earlier: Changed) -> tuple[Changed, list[str]]:
        """Sets the variables that the plan wants, and restores those that only an `earlier` plan wanted.

        Returns every variable that now differs from the user's, and the notices for the user.
        """
        user_env, changed, notices = process_state.users_environment(os.environ, earlier), {}, []
        wanted = {name: variable.value for name, variable in environment(plan, user_env).items()}
        for name in {**earlier, **wanted}:
            if name in self.left_to_program:
                continue
            value, current = wanted.get(name, user_env.get(name)), os.environ.get(name)
            known = env_vars.KNOWN.get(name)
            if value != user_env.get(name):
                changed[name] = [user_env.get(name), value]
                if value and known and known.is_path:
                    self._prepare(value)
            elif name == "NCCL_DEBUG" and value and (fault := env_vars.fault(name, value)):
                notices.append(fault)
            if value != current:
                self.put(name, value)
                took_effect = _reread(name)
                if value and (not took_effect or _is_too_late(name, current, value)):
                    notices.append(
                        f"{name}={value} came too late to take effect: set DISTLOG_PROFILE, or call "
                        f"distlogcfg.apply() before `{(known and known.read_at) or 'import torch'}`"
                    )
        return changed, notices

    def put(self, name: str, value: str | None) -> None:
        """Sets a variable, or with None removes it, in a way that `restore` can undo."""
        current = os.environ.get(name)
        before, ours = self._before.get(name, (current, current))
        self._before[name] = [before if current == ours else current, value]
        if value != current:
            _write(name, value)

    def restore(self) -> None:
        """Undoes our changes to the environment.

        A variable that the program has changed since stays as it is.
        """
        for name, (before, ours) in self._before.items():
            if os.environ.get(name) == ours and ours != before:
                _write(name, before)
                _reread(name)

    def _prepare(self, path: str) -> None:
        """Makes the folder for NCCL's debug file, and renames an earlier file of the same name.

        NCCL falls back to stdout if the folder is missing, and truncates a file that exists. A pid in the
        name is no protection, since a restarted container repeats it.
        """
        path = "%".join(part.replace("%p", str(os.getpid())) for part in path.split("%%"))
        with quietly(OSError):
            paths.make_folders(os.path.dirname(path))
            is_own = str(os.getpid()) in os.path.basename(path)
            if is_own and path not in self._set_aside and paths.is_file(path):
                stem, suffix = os.path.splitext(path)
                os.rename(path, f"{stem}.{os.stat(path).st_mtime_ns}{suffix}")
        self._set_aside.add(path)


def _write(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


def _is_too_late(name: str, old: str | None, new: str) -> bool:
    """Whether this asks for more output from code that has read the variable already."""
    known = env_vars.KNOWN.get(name)
    if not known or not known.read_at or env_vars.loudness(name, new) <= env_vars.loudness(name, old):
        return False
    if known.read_at == "import torch":
        return "torch" in sys.modules
    try:
        return _BACKENDS[name] in sys.modules[torch_state.C10D].get_backend_config()
    except unless_from_signal(Exception):  # no process group yet
        return False


def _reread(variable: str) -> bool:
    """Makes an imported torch take a variable's new value. Returns False if that failed."""
    try:
        if variable == "TORCH_LOGS" and INTERNAL in sys.modules:
            internal = sys.modules[INTERNAL]
            previous = internal.log_state
            # A new state, not a cleared one: torch caches the one that it parsed.
            internal._set_log_state(internal.LogState())
            try:
                internal._init_logs()
            except unless_from_signal(Exception):
                internal._set_log_state(previous)
                raise
        elif variable == "TORCH_DISTRIBUTED_DEBUG" and "torch.distributed" in sys.modules:
            sys.modules["torch.distributed"].set_debug_level_from_env()
    except unless_from_signal(Exception):
        return False
    return True
