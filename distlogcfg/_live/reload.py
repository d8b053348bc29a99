"""Loads a profile again after one of its files has changed."""

from __future__ import annotations

import difflib  # noqa: F401  (the loader imports these on demand, which a thread must not)
import os

from .._identity.process_state import ProcessState, users_environment
from .._plan.plan import Plan
from .._plan.resolve import environment, resolve
from .._profile import file_config, plain_dictconfig, yaml_nodes  # noqa: F401
from .._profile.loader import load
from .._profile.problems import ProfileError
from .._profile.profile import Profile


def reloaded(old: Profile, plan: Plan, state: ProcessState) -> tuple[Profile, list[str]]:
    """Loads the profile again.

    Also returns the names of the changes that take a restart. Raises `ProfileError`.
    """
    assert old.origin
    for path in old.origin.files:
        if os.path.isfile(path) and not os.path.getsize(path):
            raise ProfileError(f"{path} is empty")  # a valid profile, but more likely an editor at work
    user_env = users_environment(os.environ, state.changed)
    new = load(old.origin.source, user_env, state.cwd, start=old.origin.start, runs_code=True)
    if new.off:
        raise ProfileError("a running process cannot change to `off`")
    wanted = resolve(new, plan.identity, plan.run)
    before, after = (
        {**user_env, **{name: variable.value for name, variable in environment(one_plan, user_env).items()}}
        for one_plan in (plan, wanted._replace(log_dir=plan.log_dir))
    )
    fixed = sorted(name for name in {*before, *after} if before.get(name) != after.get(name))
    if wanted.log_dir != plan.log_dir:
        fixed.append("the run folder")
    return new._replace(started_as=old.started_as or old.layers, changes=old.changes), fixed
