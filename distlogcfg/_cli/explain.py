"""`distlogcfg explain`: says what a process would show, hide, write and export, and why."""

import argparse
import os
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from .._common.levels import OFF, level_name, lookup, nearest, parse_level
from .._common.ranks import format_spans, merge_spans
from .._identity.identity import file_stem
from .._plan.plan import Plan, SinkComponents, Table, Variable
from .._plan.resolve import environment
from .._plan.to_dictconfig import render
from .._profile.dictconfig import inner_handlers, listed
from .._profile.env_vars import is_secret
from .._profile.profile import Profile, Setting, section, tree
from .._profile.search import BUILT_IN
from .._records.text import speaker
from . import screen
from .target import chosen_process, chosen_profile, plan_of, selectors, unknowns, users_environment, warn

Explanation = dict[str, Any]


def explain(arguments: argparse.Namespace) -> int:
    profile = chosen_profile(arguments.profile)
    if profile.off:
        if arguments.json:
            screen.print_json({"profile": profile.name, "off": True})
        else:
            screen.say(f"{profile.name}: changes nothing")
        return 0
    is_grouped = arguments.rank is None and arguments.world_size and arguments.role != "launcher"
    plans = (
        _treatments(profile, arguments) if is_grouped else {"": plan_of(profile, chosen_process(arguments))}
    )
    first = next(iter(plans.values()))
    last = chosen_process(arguments, arguments.world_size - 1) if is_grouped else first.identity
    warn([*first.warnings, *unknowns(profile, last, arguments)])
    groups = [{"ranks": ranks, **_facts(plan, arguments.logger)} for ranks, plan in plans.items()]
    if not arguments.json:
        for index, facts in enumerate(groups):
            gap = "\n" if index else ""
            screen.say(f"{gap}{profile.name}: {_title(facts)}", "bold")
            screen.table(("what", "value", "decided by"), _rows(facts))
    elif is_grouped:
        screen.print_json({"profile": profile.name, "world_size": arguments.world_size, "groups": groups})
    else:
        del groups[0]["ranks"]
        screen.print_json({"profile": profile.name, **groups[0]})
    return 0


def _treatments(profile: Profile, arguments: argparse.Namespace) -> dict[str, Plan]:
    """One plan for each set of ranks that the profile treats the same, by the text of that set."""
    size, per_node = arguments.world_size, arguments.ranks_per_node
    ends = {end for selector in selectors(profile) for low, high in selector.spans for end in (low, high + 1)}
    ends = {0, 1, size - 1, size, *(end for end in ends if end < size)}
    spans: dict[str, list[tuple[int, int]]] = defaultdict(list)
    plans: dict[str, Plan] = {}
    for low, stop in pairwise(sorted(ends)):
        for rank in range(low, min(stop, low + (per_node or 1))):
            plan = plan_of(profile, chosen_process(arguments, rank))
            key = repr((plan.is_lead, plan.settings))
            plans.setdefault(key, plan)
            spans[key] += (
                [(other, other) for other in range(rank, stop, per_node)] if per_node else [(low, stop - 1)]
            )
    return {format_spans(merge_spans(spans[key])): plan for key, plan in plans.items()}


def _fact(setting: Setting, value: object = ...) -> Explanation:
    return {"value": setting.value if value is ... else value, "origin": setting.origin}


def _level(setting: Setting) -> Explanation:
    return _fact(setting, "OFF" if setting.value >= OFF else level_name(setting.value))


def _levels(table: Table) -> Explanation:
    return {
        "level": _level(table[""]),
        "loggers": {name: _level(setting) for name, setting in table.items() if name},
    }


def _facts(plan: Plan, logger: str | None) -> Explanation:
    settings, user_env = plan.settings, users_environment()
    facts: Explanation = {
        "identity": {
            key: value
            for key, value in plan.identity._asdict().items()
            if key not in ("pid", "attempt", "launcher")
        },
        "is_lead": plan.is_lead,
        "is_plain": bool(plan.feeds),
        "lead": _fact(settings[("lead",)], str(plan.lead)),
        "console": {
            "enabled": _fact(settings[("console",)], settings[("console",)].value),
            **{key: _fact(setting) for key, setting in section(settings, "console")},
            **_levels(plan.console),
        },
        "file": plan.run_dir
        and {
            "path": _fact(settings[("file", "dir")], f"{plan.run_dir}/{file_stem(plan.identity)}.jsonl"),
            **{
                key: _fact(setting)
                for key, setting in section(settings, "file")
                if key in SinkComponents._fields
            },
            **_levels(plan.file),
        },
        "libraries": _level(settings[("libraries",)]),
        **{key: _fact(settings[(key,)]) for key in ("prints", "native", "progress")},
        # Only our console holds repeats back.
        "collapse": _fact(settings[("collapse",)])
        if plan.has_console
        else _fact(settings[("console",)], 0.0),
        "mute": [_fact(setting, pattern) for pattern, setting in section(settings, "mute")],
        "redact": {
            "enabled": _fact(settings[("redact",)]),
            "patterns": [_fact(settings["redact", pattern], pattern) for pattern in plan.redact or ()],
        },
        "last_words": {
            "lines": _fact(settings[("last_words", "lines")], plan.last_lines),
            "level": _level(settings[("last_words", "level")]),
        },
        "trouble": list(plan.trouble),
        "live": _fact(settings[("live",)], plan.live._asdict() if plan.live else False),
        "env": {
            name: _variable(name, variable, user_env.get(name))
            for name, variable in environment(plan, user_env).items()
        },
        "fields": {
            name: _fact(_first(plan, "fields", name), field)
            for name, field in tree(settings, "fields").items()
        },
        "handlers": _handlers(plan, logger or ""),
    }
    if logger is not None:
        facts["logger"] = _logger(plan, logger)
        wanted = facts["env"].get("TORCH_LOGS", {"value": user_env.get("TORCH_LOGS")})["value"]
        if wanted and logger.partition(".")[0] == "torch":
            facts["logger"]["why"] += f"; but all that TORCH_LOGS={wanted} asks for is shown"
    return facts


def _variable(name: str, variable: Variable, users_value: str | None) -> Explanation:
    """The facts about a variable. They have `winner` and `users_value` if the user has set it too."""

    def masked(value: str | None) -> str | None:
        return value and ("***" if is_secret(name) else value)

    facts = {"value": masked(variable.value), "origin": variable.origin, "action": variable.action}
    if users_value:
        facts.update(
            winner="profile" if variable.action == "set" else "user", users_value=masked(users_value)
        )
    return facts


def _handlers(plan: Plan, logger: str) -> Explanation:
    """The profile's own handlers, each with the lowest level that it takes from the logger."""
    config, found = render(plan, "machine"), {}
    for name in plan.dictconfig.get("handlers", ()):
        if handler := config["handlers"].get(name):
            behind = any(name in inner_handlers(entry) for entry in config["handlers"].values())
            table = config["filters"].get(f"distlog_levels_{name}", {"levels": {"": 0 if behind else OFF}})[
                "levels"
            ]
            level = max(parse_level(lookup(table, logger)), parse_level(handler.get("level") or 0))
            fact = _fact(
                _first(plan, "dictconfig", "handlers", name), handler.get("class") or handler.get("()")
            )
            found[name] = {
                **fact,
                "level": _level(Setting(level, ""))["value"],
                "file": handler.get("filename"),
            }
    return found


def _first(plan: Plan, *prefix: str) -> Setting:
    return next(setting for path, setting in plan.settings.items() if path[: len(prefix)] == prefix)


def _logger(plan: Plan, name: str) -> Explanation:
    entry = nearest(plan.console, name)
    decided = plan.console[entry]
    path = next((path for path, setting in plan.settings.items() if setting is decided), ())
    why = {
        "level": "`level` holds, as no entry of `loggers` or `noisy` is stricter for it",
        "loggers": f"`loggers` names {''.join(path[1:]) or 'root'!r}",
        "noisy": f"`noisy` names {entry!r}",
        "other_ranks": "`other_ranks` holds it back, as this rank is not the lead",
        "workers": f"`workers` holds it back, as this process is a {plan.identity.role}",
    }.get(path[0] if path else "", "a launcher is quiet below WARNING")
    file = _level(plan.file[nearest(plan.file, name)]) if plan.run_dir else None
    return {
        "name": name,
        "console": _level(decided),
        "file": file,
        "why": f"{why} (in a rule)" if decided.in_rule else why,
    }


def _title(facts: Explanation) -> str:
    identity, ranks = facts["identity"], facts["ranks"]
    if ranks:
        role = "" if identity["role"] == "main" else f", role {identity['role']}"
        name = f"rank{'' if ranks.isdecimal() else 's'} {ranks}{role}"
    else:
        name = speaker(identity) + (f" of {identity['world_size']}" if identity["world_size"] else "")
    return name + (" (lead)" if facts["is_lead"] else "")


def _whose(variable: Explanation) -> str:
    if variable.get("winner") == "user" or variable["action"] == "keep":
        return "the user's"
    if variable["action"] == "default":
        return "the profile's default, as the user has none"
    users_value = variable.get("users_value")
    if users_value in (None, variable["value"]):
        return "set by the profile"
    return f"set by the profile, over the user's {users_value}"


_Row = tuple[str, object, str]


def _row(what: str, fact: Explanation, text: object = None) -> _Row:
    origin = fact["origin"].replace(BUILT_IN + os.sep, "built-in ")
    return what, fact["value"] if text is None else text, origin


def _level_rows(sink: str, table: Explanation) -> Iterator[_Row]:
    yield _row(sink, table["level"], f"{table['level']['value']} and above")
    by_level = defaultdict(list)
    for name, fact in table["loggers"].items():
        if fact["value"] != table["level"]["value"]:
            by_level[fact["value"], fact["origin"]].append(name)
    for (level, origin), names in by_level.items():
        shown = ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")
        yield _row("", {"value": f"{level} for {shown}", "origin": origin})


def _part_rows(sink: str, own: Explanation) -> Iterator[_Row]:
    for key in filter(own.__contains__, SinkComponents._fields):
        yield _row(f"{sink} {key}", own[key], ", ".join(listed({key: own[key]["value"]}, key)))


def _rows(facts: Explanation) -> list[_Row]:
    return [*_console_rows(facts), *_capture_rows(facts), *_other_rows(facts)]


def _console_rows(facts: Explanation) -> Iterator[_Row]:
    if logger := facts.get("logger"):
        yield _row(
            f"logger {logger['name']}", logger["console"], f"{logger['console']['value']}: {logger['why']}"
        )
        if logger["file"]:
            yield _row("", logger["file"], f"{logger['file']['value']} in the file")
    yield _row("lead", facts["lead"])
    console = facts["console"]
    if console["enabled"]["value"]:
        yield from _level_rows("shows", console)
        yield from (
            _row(key, console[key])
            for key in ("format", "stream")
            if key != "format" or "formatter" not in console
        )
        yield from _part_rows("console", console)
    else:
        yield _row(
            "shows",
            console["enabled"],
            "through the file's handlers, and warnings and errors that reach none on stderr"
            if facts["is_plain"]
            else "only through its own handlers"
            if facts["handlers"]
            else "nothing: there is no console",
        )


def _capture_rows(facts: Explanation) -> Iterator[_Row]:
    if (libraries := facts["libraries"])["value"] != "NOTSET":
        yield _row("libraries", libraries, f"below {libraries['value']}, only what is on without a profile")
    is_logged = facts["prints"]["value"] == "log"
    yield _row(
        "prints", facts["prints"], "INFO records of logger stdout" if is_logged else "shown as they are"
    )
    is_logged = facts["native"]["value"] == "log"
    yield _row(
        "native output", facts["native"], "records, and so are all prints" if is_logged else "shown as it is"
    )
    yield _row("bars", facts["progress"], "shown" if facts["progress"]["value"] == "show" else "hidden")
    lines, level = facts["last_words"]["lines"], facts["last_words"]["level"]["value"]
    kept = "prints" if level == "OFF" else f"prints and records from {level}"
    yield _row(
        "on failure",
        lines,
        f"shows the last {lines['value']} hidden {kept}" if lines["value"] else "shows no more",
    )
    seconds = facts["collapse"]["value"]
    yield _row("repeats", facts["collapse"], f"held back for {seconds:g} s" if seconds else "all shown")
    yield from (_row("mutes", pattern) for pattern in facts["mute"])
    redact = facts["redact"]
    yield _row("secrets", redact["enabled"], "masked" if redact["enabled"]["value"] else "not masked")
    yield from (_row("masks", pattern) for pattern in redact["patterns"])
    if live := facts["live"]["value"]:
        stall = f"reports a stall after {live['stall']:g} s" if live["stall"] else "reports no stall"
        heartbeats = f"; a heartbeat every {live['heartbeat']:g} s" if live["heartbeat"] else ""
        yield _row("live", facts["live"], f"looks every {live['interval']:g} s, and {stall}{heartbeats}")


def _other_rows(facts: Explanation) -> Iterator[_Row]:
    if facts["file"]:
        yield _row("file", facts["file"]["path"])
        yield from _level_rows("writes", facts["file"])
        yield from _part_rows("file", facts["file"])
    for name, fact in facts["env"].items():
        yield _row(name, fact, f"{'unset' if fact['value'] is None else fact['value']} ({_whose(fact)})")
    yield from (_row(f"field {name}", fact) for name, fact in facts["fields"].items())
    for name, fact in facts["handlers"].items():
        takes = "nothing" if fact["level"] == "OFF" else f"{fact['level']} and above"
        source = facts["logger"]["name"] if facts.get("logger") else "root"
        yield _row(f"handler {name}", fact, f"{takes} from {source}, to {fact['file'] or fact['value']}")
