"""`distlogcfg env`: prints a process's variables as shell commands."""

import argparse
import os
import shlex

from .._plan.resolve import environment
from .._profile.env_vars import KNOWN
from .target import chosen_process, chosen_profile, plan_of, unknowns, users_environment, warn


def env(arguments: argparse.Namespace) -> int:
    profile = chosen_profile(arguments.profile)
    if profile.off:
        return 0
    plan, folders = plan_of(profile, chosen_process(arguments)), set()
    for name, setting in environment(plan, users_environment()).items():
        if setting.action == "keep":
            continue
        print(f"unset {name}" if setting.value is None else f"export {name}={shlex.quote(setting.value)}")
        if setting.value and name in KNOWN and KNOWN[name].is_path:
            folders.add(os.path.dirname(setting.value))
    missing = [
        f"create {folder} before the program starts" for folder in folders if not os.path.isdir(folder)
    ]
    warn([*plan.warnings, *unknowns(profile, plan.identity, arguments), *missing])
    return 0
