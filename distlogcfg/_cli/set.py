"""`distlogcfg set`: changes the levels of a running job."""

import argparse

from .._common.parsed_record import event_of
from .._common.ranks import ranks_text
from .._live.requests import Request, new_id
from .._profile.keys import logger_key
from . import screen
from .running_job import RunningJob


def set(arguments: argparse.Namespace) -> int:
    if arguments.reset and arguments.seconds:
        raise ValueError("--for goes with --level, and not with --reset")
    request = Request(
        new_id(),
        "reset" if arguments.reset else "set",
        str(arguments.ranks or "all"),
        logger_key(arguments.logger or ""),
        arguments.level or 0,
        arguments.seconds or 0,
    )
    answers = RunningJob(arguments.run, may_guess=False).ask(request)
    outcomes = {
        f"took it: {next(iter(answers.records.values()), {}).get('message')}": list(answers.records),
        "did not answer, and may take it later": answers.silent,
        "had exited": answers.exited,
    }
    for outcome, ranks in outcomes.items():
        if ranks:
            screen.say(f"{ranks_text(ranks)} {outcome}")
    events = list(map(event_of, answers.records.values()))
    if events and all(event.get("unknown") for event in events):
        nearest = next(
            (f" Did you mean {event['nearest']!r}?" for event in events if event.get("nearest")), ""
        )
        screen.say(f"No rank has a logger {request.logger!r} so far.{nearest}", "bold")
    return 0 if answers.records else 1
