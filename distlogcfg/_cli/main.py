"""Parses the command line, and turns failures into exit codes."""

import argparse
import importlib
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

from .._common.levels import parse_level
from .._common.ranks import parse_selector
from .._identity.identity import ROLES
from .._reader.diagnosis.causes import Cause, Status
from .._records.text import escape_controls

_INPUTS = (
    "a run folder, a run id or its start, a DISTLOG_DIR (its newest job), log files, or - for standard input"
)


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version  # too slow to import for every command

        print(f"distlogcfg {version('distlogcfg')}")
        parser.exit()


def _checked(convert: Callable[[str], Any]) -> Callable[[str], Any]:
    """Wraps a converter so that argparse shows its reason, and not a general one."""

    def checked(text: str) -> Any:
        try:
            return convert(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return checked


def _some_of(known: Sequence[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        chosen = [word.strip() for word in text.split(",")]
        for word in set(chosen).difference(known):
            raise argparse.ArgumentTypeError(f"{word!r} is not one of: {', '.join(known)}")
        return chosen

    return parse


def _at_least(lowest: int) -> Callable[[str], Any]:
    def convert(text: str) -> int:
        if not text.isdecimal() or int(text) < lowest:
            raise ValueError(f"{text!r} is not a whole number from {lowest} up")
        return int(text)

    return _checked(convert)


def _duration(text: str) -> float:
    from .._common.times import parse_duration

    if not (seconds := parse_duration(text) or parse_duration(f"{text}s")):
        raise ValueError(f"{text!r} is not a length of time; write for example 30s, 10m or 2h")
    return seconds


def _add_process(command: argparse.ArgumentParser) -> None:
    command.add_argument("profile", nargs="?", help="a name or a path (default: DISTLOG_PROFILE, or default)")
    command.add_argument("--rank", type=_at_least(0), metavar="N", help="default: this process's own")
    command.add_argument("--world-size", type=_at_least(1), metavar="M")
    command.add_argument("--local-rank", type=_at_least(0), metavar="N")
    command.add_argument("--ranks-per-node", type=_at_least(1), metavar="K", help="gives the local rank")
    command.add_argument("--role", choices=ROLES, default="main")
    command.add_argument("--host", help="for rules that match hosts (default: this one)")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="distlogcfg",
        description="Check and explain logging profiles, and read the runs that they wrote.",
        epilog="example: distlogcfg explain quiet --world-size 8",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(name: str, about: str, example: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name,
            help=about,
            description=f"{about[0].upper()}{about[1:]}.",
            epilog=f"example:\n  {example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )

    add("profiles", "list the profiles on the search path", "distlogcfg profiles")

    command = add("check", "report every mistake in profiles", "distlogcfg check site.yaml --world-size 64")
    command.add_argument("profiles", nargs="+", metavar="PROFILE")
    command.add_argument("--world-size", type=_at_least(1), metavar="M", help="warn of ranks beyond it")
    command.add_argument(
        "--import", dest="resolve", action="store_true", help="also import the classes under dictconfig"
    )

    example = "distlogcfg explain rank0 --rank 3 --world-size 8 --logger transformers"
    command = add("explain", "say what a process would show, hide, write and export, and why", example)
    _add_process(command)
    command.add_argument("--logger", metavar="NAME", help="explain this logger's threshold")
    command.add_argument("--json", action="store_true")

    command = add("render", "print the dictConfig", "distlogcfg render quiet --rank 0 --world-size 8")
    _add_process(command)
    command.add_argument("--format", choices=("json", "yaml"), default="json")
    command.add_argument(
        "--yaml", dest="format", action="store_const", const="yaml", help="same as --format yaml"
    )

    example = 'eval "$(distlogcfg env quiet --rank 3)"'
    _add_process(add("env", "print a process's variables as shell commands", example))
    add("schema", "print a JSON Schema for profiles", "distlogcfg schema > distlog.schema.json")
    add("doctor", "find what makes a job noisy or will break it", "srun -n1 distlogcfg doctor")

    example = "distlogcfg view distlogs --level WARNING --group"
    command = add("view", "show a run's records, merged by time", example)
    command.add_argument("inputs", nargs="*", metavar="INPUT", help=_INPUTS)
    ranks = _checked(lambda text: parse_selector(text, ("all", "last")))
    command.add_argument("--ranks", type=ranks, help="such as 0, 0-3,8, last or local:0")
    command.add_argument("--level", type=_checked(parse_level), help="this level and above")
    command.add_argument("--logger", action="append", metavar="NAME", help="this logger and all below it")
    command.add_argument("--role", action="append", choices=ROLES)
    command.add_argument("--grep", metavar="REGEX", help="searches messages, fields and tracebacks")
    command.add_argument(
        "--since", metavar="TIME", help="ISO 8601 (UTC unless it says), or an age such as 10m"
    )
    command.add_argument("--until", metavar="TIME")
    command.add_argument("--attempt", type=_at_least(0), metavar="N", help="only this attempt, from 0")
    command.add_argument("--tail", type=_at_least(0), metavar="N", help="only the last N records")
    command.add_argument("--follow", "-f", action="store_true", help="wait for new records and new files")
    command.add_argument("--group", action="store_true", help="fold what many ranks said together")
    command.add_argument("--json", action="store_true", help="write JSON lines")

    example = "distlogcfg report distlogs --html report.html"
    command = add("report", "say why a job failed, with the proof and a next step", example)
    command.add_argument("inputs", nargs="*", metavar="INPUT", help=_INPUTS)
    command.add_argument("--json", action="store_true")
    command.add_argument("--attempt", type=_at_least(0), metavar="N", help="from 0 (default: the last)")
    command.add_argument("--html", metavar="FILE", help="also write one self-contained page")

    example = "distlogcfg run -- srun python train.py"
    command = add(
        "run", "run a job under a profile, and end its console with the verdict if it fails", example
    )
    command.add_argument("--profile", metavar="P", help="default: DISTLOG_PROFILE, or live")
    command.add_argument(
        "--verdict-file", metavar="PATH", help="also write the verdict there, in at most 4 KB"
    )
    command.add_argument("arguments", nargs=argparse.REMAINDER, metavar="-- COMMAND")

    command = add("runs", "list the runs in a folder, newest first", "distlogcfg runs distlogs")
    command.add_argument("folder", nargs="?", metavar="DIR", help="a DISTLOG_DIR, or one run")
    command.add_argument("--since", metavar="TIME", help="started since then: ISO 8601, or an age such as 7d")
    statuses, causes = [*(status.value for status in Status), "unreadable"], [cause.label for cause in Cause]
    command.add_argument("--status", action="extend", type=_some_of(statuses), help=", ".join(statuses))
    command.add_argument("--cause", action="extend", type=_some_of(causes), help="such as hardware,network")
    command.add_argument(
        "--by-host", action="store_true", help="count how often each host was the suspect, or slow"
    )
    command.add_argument("--json", action="store_true", help="write one object a line")

    def add_live(name: str, about: str, example: str) -> argparse.ArgumentParser:
        command = add(name, about, example)
        command.add_argument(
            "run", nargs="?", metavar="RUN", help="a run folder, a run id or its start, or a DISTLOG_DIR"
        )
        command.add_argument("--ranks", type=ranks, help="such as 17, 0-3,8, last or local:0 (default: all)")
        return command

    command = add_live("stacks", "ask a running job where its ranks stand", "distlogcfg stacks distlogs")
    command.add_argument("--json", action="store_true")

    example = "distlogcfg set distlogs --level DEBUG --ranks 17 --for 10m"
    command = add_live("set", "change what a running job shows and files", example)
    either = command.add_mutually_exclusive_group(required=True)
    either.add_argument("--level", type=_checked(parse_level))
    either.add_argument("--reset", action="store_true", help="back to the profile's levels")
    command.add_argument("--logger", metavar="NAME", help="only this logger and all below it")
    command.add_argument(
        "--for", dest="seconds", type=_checked(_duration), metavar="TIME", help="such as 30s, 10m or 2h"
    )
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command. Returns 0 for success, 1 where a finding is the answer, and 2 for bad input."""
    arguments = build_parser().parse_args(argv)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    run = getattr(importlib.import_module(f".{arguments.command}", __package__), arguments.command)
    try:
        code: int = run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains at exit
        return 0
    except KeyboardInterrupt:
        return 130
    except (ValueError, OSError) as error:
        print(f"distlogcfg: {escape_controls(str(error))}", file=sys.stderr)
        return 2
    return code
