"""`distlogcfg stacks`: asks a running job where its ranks are, and says who waits for whom."""

import argparse
from typing import Any

from .._common.ranks import ranks_text
from .._common.stack_frames import own_frame
from .._common.times import duration
from .._live.requests import Request, new_id
from .._reader.diagnosis.hangs.reasoning import Case, who_waits
from .._reader.diagnosis.hangs.sources import EXITED, facts_in_snapshot, facts_of_silent_rank
from .._reader.report import hang_text
from . import screen
from .running_job import RunningJob

_MAX_GROUPS, _MAX_FRAMES = 8, 10


def stacks(arguments: argparse.Namespace) -> int:
    run = RunningJob(arguments.run)
    answers = run.ask(Request(new_id(), "stacks", str(arguments.ranks or "all")))
    facts = {rank: facts_in_snapshot(record) for rank, record in answers.records.items()}
    silent = filter(run.has_file, answers.silent)
    facts |= {rank: facts_of_silent_rank(run.presence_of(rank), run.has_gpus) for rank in silent}
    facts |= dict.fromkeys(answers.exited, EXITED)
    conclusion = who_waits(facts, range(run.world_size))
    summary, groups = hang_text.sentence(conclusion), hang_text.groups(conclusion)
    if arguments.json:
        screen.print_json(
            {
                "summary": summary,
                "groups": groups,
                "waits": hang_text.waits(conclusion),
                "suspect_ranks": list(conclusion.suspects) if run.world_size > 1 else [],
                "silent_ranks": answers.silent,
                "exited_ranks": answers.exited,
            }
        )
        return 0
    is_well = conclusion.case in (Case.NO_WAIT, Case.AT_WORK) and not conclusion.suspects
    screen.say(summary, "bold" if is_well else "bold red")
    for group in groups[:_MAX_GROUPS]:
        still = f"no progress for {duration(max(group['seconds'], 1))}" if group["seconds"] else "moving"
        _show_stack(f"{ranks_text(group['ranks'])}: {still}", group["stack"])
        for worker in group["workers"]:
            _show_stack(f"rank {group['ranks'][0]}'s worker {worker['pid']}:", worker["stack"])
    if len(groups) > _MAX_GROUPS:
        screen.say(f"\nand {len(groups) - _MAX_GROUPS} more groups; see --json", "dim")
    if answers.silent:
        why = "it is stopped or dead, holds the GIL, or writes to another node's disk"
        screen.say(f"\nA rank cannot answer if {why}.", "dim")
    if not is_well:
        screen.say(f"\n{hang_text.advice(conclusion)}", "dim")
    return 0


def _show_stack(heading: str, stack: list[dict[str, Any]]) -> None:
    screen.say(f"\n{heading}", "bold")
    frames = [(frame["file"], str(frame["line"]), frame["function"]) for frame in stack]
    frames = [frame for frame in frames if "/distlogcfg/_" not in frame[0]]
    is_in_gap = False
    for depth, (file, line, function) in enumerate(frames):
        is_shown = depth < _MAX_FRAMES or own_frame([frames[depth]]) is not None
        if is_shown:
            screen.say(f"  {function} ({file.rpartition('-packages/')[2]}:{line})")
        elif not is_in_gap:
            screen.say("  ...")
        is_in_gap = not is_shown
