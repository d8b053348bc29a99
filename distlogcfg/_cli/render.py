"""`distlogcfg render`: prints a profile's dictConfig."""

import argparse
import json

import yaml

from .._plan import to_dictconfig as rendering
from .target import chosen_process, chosen_profile, plan_of, unknowns, warn


def render(arguments: argparse.Namespace) -> int:
    profile, config = chosen_profile(arguments.profile, runs_code=True), rendering.UNCHANGED
    if not profile.off:
        plan = plan_of(profile, chosen_process(arguments))
        warn([*plan.warnings, *unknowns(profile, plan.identity, arguments)])
        config = rendering.with_rank(rendering.render(plan, "machine"), arguments.rank, arguments.world_size)
    text = json.dumps(config, indent=2)
    print(text if arguments.format == "json" else yaml.safe_dump(json.loads(text), sort_keys=False).rstrip())
    return 0
