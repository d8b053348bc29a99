"""A profile never harms the job: each program in `programs` ends as it does with no profile.

A new case of harm is one more program there. Its docstring has the shell commands that start it, in which
`$RUN` is `distlogcfg run --`, or nothing with no profile. A stdout that is data goes to a file. The program
calls `probe.look` where its process is to be compared, and `probe.stand_still` where `live` is to find it.

This file tries each program's first command under the main profiles, unless it starts torchrun.
`tests/full/slow/test_no_harm.py` tries all the rest.
"""

import re
from collections import defaultdict
from pathlib import Path

import pytest
from harness import ROOT, needs_programs
from no_harm.outcomes import BUILT_INS, LIVE, commands_of, outcomes

PROGRAMS = sorted(Path(__file__).with_name("programs").glob("*.py"))
ANY = [name for name in BUILT_INS if name != "off"]
WITH_FILES = ("cluster", "all-json", *LIVE)

MAY_DIFFER = {
    "With files on, the folder `./distlogs` appears.": (WITH_FILES, r"file distlogs"),
    "Variables that begin with `DISTLOG_` or `_DISTLOG_` are set.": (
        BUILT_INS,
        r"variable _?DISTLOG_\w+",
    ),
    "The profile sets its variables for the logs of NCCL, torch and wandb.": (
        ANY,
        r"variable (NCCL_DEBUG\w*|WANDB_(QUIET|SHOW_INFO)"
        r"|TORCH_(LOGS|CPP_LOG_LEVEL|FR_\w+|NCCL_(DUMP|TRACE|DEBUG)_\w+))",
    ),
    "distlogcfg's own descriptors are open.": (
        ANY,
        r"high descriptor .*|low descriptor to (/proc/|/sys/|\./distlogs|.*/memfd:distlog).*",
    ),
    "Under `all-json`, descriptors 1 and 2 are pipes to its helpers.": (["all-json"], r"descriptor [12]"),
    "With files on, faulthandler has SIGTERM and the fatal signals, unless the program does.": (
        WITH_FILES,
        r"SIG(TERM|SEGV|BUS|FPE|ILL|ABRT) is caught",
    ),
    "A line that has become a record gives the program no error when the console is full or closed.": (
        ["all-json", "all-ranks"],
        r"stdout failed at exit",
    ),
}
"""Each difference as the manual words it, with the profiles that have it and the facts that show it."""


def harms(stock, facts, profile):
    """The facts that differ and may not, in words: each with its value without the profile and with it."""
    allowed = "|".join(pattern for profiles, pattern in MAY_DIFFER.values() if profile in profiles)
    return [
        f"{name}: {stock.get(name)!r:.300} became {facts.get(name)!r:.300}"
        for name in sorted({*stock, *facts})
        if stock.get(name) != facts.get(name) and not re.fullmatch(rf"(rank .*?: )?({allowed})", name)
    ]


CASES = [
    pytest.param(program, command, id=f"{program.stem}-{number}")
    for program in PROGRAMS
    for number, command in enumerate(commands_of(program))
]


def main_profiles(program, command):
    """The plainest, the one with a thread, and the one with helpers, if `make test` tries this command."""
    if command == commands_of(program)[0] and "torchrun" not in command:
        return ["default", "live", "all-json"]
    return []


def check_no_harm(job, program, command, profiles):
    found = outcomes(job, program, command, profiles)
    stock = found.pop(None)
    assert stock["exit code"] == int(command.partition("# exits with")[2] or 0), job.read("None/console")
    harmed = defaultdict(list)
    for profile, facts in found.items():
        for harm in harms(stock, facts, profile):
            harmed[harm].append(profile)
    assert not harmed, "\n".join(f"{harm}, under {' '.join(names)}" for harm, names in harmed.items())


@needs_programs("bash", "script")
@pytest.mark.parametrize(("program", "command"), [case for case in CASES if main_profiles(*case.values)])
def test_the_program_cannot_tell(job, program, command):
    check_no_harm(job, program, command, main_profiles(program, command))


def test_the_manual_lists_the_same_differences():
    section = (
        (ROOT / "docs/limits.md").read_text().partition("## What the program can tell")[2].partition("##")[0]
    )
    assert re.findall(r"(?m)^- (.*)", section) == list(MAY_DIFFER)
