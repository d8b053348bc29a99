"""Writes a plan out as a `logging.config.dictConfig` dict of plain JSON data."""

from __future__ import annotations

from collections.abc import Collection
from copy import deepcopy
from typing import Any

from .._common.levels import OFF, level_name, lookup
from .._identity.identity import file_stem
from .._profile.dictconfig import inner_handlers, is_on_console, listed, rotates, truncates
from .._profile.profile import FALLBACK
from .plan import Plan, SinkComponents, Table
from .resolve import WARNING, fill

Config = dict[str, Any]
CONSOLE, FILE = "distlog_console", "distlog_file"
LABELS, MUTE, REDACT = "distlog_labels", "distlog_mute", "distlog_redact"
"""These filters read or change each record. Our others only compare levels."""
UNCHANGED: Config = {"version": 1, "incremental": True}
_OWN_FORMATTERS = ("distlogcfg.JsonFormatter", "distlogcfg.TextFormatter")


def render(plan: Plan, screen: str, reopened: Collection[str] = ()) -> Config:
    """Turns a plan into a dictConfig.

    `screen` says who reads the console: a `machine`, or a person, in `plain` text or in `colour`. The files
    in `reopened` are in use already, and must not be truncated.
    """
    extra = deepcopy(plan.dictconfig)
    config: Config = {
        **extra,
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"distlog_json": _formatter(plan, "JsonFormatter")},
        "filters": _process_filters(plan),
        "handlers": {},
    }
    tables: dict[str, dict[str, int]] = {}
    console: Config = {"()": "distlogcfg.ConsoleHandler", "filters": ["distlog_rank", "distlog_worker"]}
    if plan.has_console:
        layout = plan.format if plan.format != "auto" else "json" if screen == "machine" else "text"
        console.update(stream=plan.stream, collapse=plan.collapse, formatter=f"distlog_{layout}")
        config["handlers"][CONSOLE] = _with_components(console, plan.console_components, plan, mutes=True)
        tables[CONSOLE] = _numbers(plan.console)
    if plan.run_dir:
        path = f"{plan.run_dir}/{file_stem(plan.identity)}.jsonl"
        file: Config = {"()": "distlogcfg.RankFileHandler", "filename": path, "formatter": "distlog_json"}
        if plan.max_size:
            file = {**file, "max_size": plan.max_size}
        config["handlers"][FILE] = _with_components(file, plan.file_components, plan, mutes=False)
        tables[FILE] = _numbers(plan.file)
    tables.update(_add_extra(config, extra, plan, reopened))
    if FALLBACK in plan.feeds and not plan.has_console:
        filters = _muting(plan) + _redacting(plan)
        config["handlers"][FALLBACK] = {**console, "filters": filters}
        tables[FALLBACK] = _fed_levels(FALLBACK, plan, WARNING)
    _add_used(config, plan, screen)
    for name, table in tables.items():
        config["filters"][f"distlog_levels_{name}"] = {
            "()": "distlogcfg.LevelFilter",
            "levels": _named(table),
        }
        handler = config["handlers"][name]
        handler["filters"] = [f"distlog_levels_{name}", *handler.get("filters", [])]
    # Loggers get the job's lowest level, so that `isEnabledFor` is the same on every rank.
    everyone = [*tables.values(), *(levels.lowest for levels in plan.job_levels)]
    lowest = {
        logger: level_name(max(1, min(lookup(table, logger) for table in everyone)))
        for logger in dict.fromkeys(
            name for table in everyone[len(tables) :] for name in [*plan.console, *table]
        )
    }
    config["root"] = {"level": lowest.pop(""), "handlers": list(tables)}
    config["loggers"] = {logger: {"level": level} for logger, level in lowest.items()}
    for logger, filters in plan.logger_filters.items():
        (config["loggers"].setdefault(logger, {}) if logger else config["root"])["filters"] = filters
    return config


def with_rank(config: Config, rank: int | None, world_size: int | None) -> Config:
    """Adds the rank that the dictConfig was rendered for. A process that loads it logs as that rank."""
    if "filters" in config and (rank, world_size) != (None, None):
        pin = {"()": "distlogcfg.pin", "rank": rank, "world_size": world_size}
        config["filters"]["distlog_identity"] = pin
    return config


def _formatter(plan: Plan, kind: str, **options: Any) -> Config:
    return {
        "()": f"distlogcfg.{kind}",
        "static_fields": deepcopy(plan.fields),
        "redact": _redact(plan),
        **options,
    }


def _redact(plan: Plan) -> bool | list[str]:
    return plan.redact is not None and (list(plan.redact) or True)


def _muting(plan: Plan) -> list[str]:
    return [MUTE] if plan.mute else []


def _redacting(plan: Plan) -> list[str]:
    return [] if plan.redact is None else [REDACT]


def _with_components(handler: Config, components: SinkComponents, plan: Plan, mutes: bool) -> Config:
    """Our console or file, with the filters and the formatter that the profile names for it."""
    filters = list(handler.get("filters", ()))
    if mutes:
        filters += _muting(plan)
    if components.filters:
        filters += [LABELS, *components.filters]
    if components.formatter and components.formatter.startswith("distlog_") and mutes:
        handler["formatter"] = components.formatter
    elif components.formatter:
        handler.update(
            formatter=components.formatter, base_formatter=f"cfg://formatters.{handler['formatter']}"
        )
        filters += _redacting(plan)
    return {**handler, "filters": filters}


def _add_used(config: Config, plan: Plan, screen: str) -> None:
    """Defines those of our formatters and filters that some handler names."""
    on_demand = {
        "formatters": {
            "distlog_text": _formatter(plan, "TextFormatter", colour=screen == "colour", static_once=True),
            **{
                f"distlog_{layout}": _formatter(plan, "JsonFormatter", layout=layout)
                for layout in ("gcp", "ecs")
            },
        },
        "filters": {
            name: {"()": "distlogcfg.LevelFilter", "levels": "NOTSET", key: value}
            for name, key, value in (
                (LABELS, "labels", True),
                (MUTE, "mute", list(plan.mute)),
                (REDACT, "redact", _redact(plan)),
            )
        },
    }
    used = {
        str(name).removeprefix("cfg://formatters.")
        for handler in config["handlers"].values()
        for key in ("formatter", "base_formatter", "filters")
        for name in listed(handler, key)
    }
    # A profile's own handler may turn out to be a console.
    if plan.mute:
        used.add(MUTE)
    for part, entries in on_demand.items():
        config[part].update({name: entry for name, entry in entries.items() if name in used})


def _numbers(table: Table) -> dict[str, int]:
    return {logger: setting.value for logger, setting in table.items()}


def _named(table: dict[str, int]) -> dict[str, str | int]:
    """A table of levels as a dictConfig has it: by name, and without entries that a logger would inherit
    anyway."""
    return {
        logger: level_name(level)
        for logger, level in table.items()
        if not logger or level != lookup(table, logger.rpartition(".")[0])
    }


def _process_filters(plan: Plan) -> Config:
    """The entries of the rank filter and the worker filter.

    For this process the level filter is enough. These two keep the dictConfig right in a forked worker, and
    if the process turns out to have another rank.
    """
    return {
        "distlog_rank": {
            "()": "distlogcfg.RankFilter",
            "ranks": str(plan.lead),
            "always": _named(_numbers(plan.console_off_lead)),
        },
        "distlog_worker": {
            "()": "distlogcfg.WorkerFilter",
            "roles": ["main"],
            "always": _named(_numbers(plan.console_in_worker)),
        },
    }


def _add_extra(
    config: Config, extra: Config, plan: Plan, reopened: Collection[str]
) -> dict[str, dict[str, int]]:
    """Adds the profile's own components. Returns the levels of the handlers that go on root."""
    config["formatters"].update(extra.get("formatters", {}))
    config["filters"].update(extra.get("filters", {}))
    for formatter in extra.get("formatters", {}).values():
        if formatter.get("()") in _OWN_FORMATTERS:
            formatter.setdefault("redact", _redact(plan))
    handlers = extra.get("handlers", {})
    inner = {name for entry in handlers.values() for name in inner_handlers(entry)}
    tables = {}
    for name in dict.fromkeys([*plan.feeds, *handlers]):
        handler = _for_process(handlers[name], plan, reopened) if name in handlers else None
        if handler is None:
            continue
        is_fed = any(plan.feeds.get(name, {}).values())
        filters = ["distlog_rank", "distlog_worker"] if is_fed else []
        if is_on_console(handler):
            filters += _muting(plan)
        handler["filters"] = [*filters, LABELS, *listed(handler, "filters"), *_redacting(plan)]
        config["handlers"][name] = handler
        if is_fed:
            tables[name] = (
                {"": OFF} if plan.has_console and is_on_console(handler) else _fed_levels(name, plan)
            )
        elif name not in plan.feeds:
            if not inner_handlers(handler):
                handler.setdefault("formatter", "distlog_json")
            if name not in inner:
                tables[name] = _numbers(plan.file)
    return tables


def _for_process(handler: Config, plan: Plan, reopened: Collection[str]) -> Config | None:
    """Adapts a handler's entry to this process, so that only a rank truncates or rotates a file.

    Returns None if the file's name needs a run folder and there is none.
    """
    if "filename" not in handler:
        return handler
    handler["filename"] = fill(handler["filename"], plan)
    if truncates(handler) and (
        handler["filename"] in reopened or plan.identity.role != "main" or plan.identity.attempt
    ):
        handler["mode"] = "a"
    elif truncates(handler):
        handler.pop("delay", None)  # by its first record, a worker may have written
    if rotates(handler) and plan.identity.role != "main":
        kept: Config = {
            key: handler[key]
            for key in ("filename", "encoding", "level", "formatter", "filters")
            if key in handler
        }
        handler = {**kept, "class": "logging.handlers.WatchedFileHandler"}
    return handler if handler["filename"] else None


def _fed_levels(handler: str, plan: Plan, least: int = 0) -> dict[str, int]:
    """The levels of a plain dictConfig's handler: the console's for the loggers that reach it, and off for
    the rest."""
    feeds = plan.feeds[handler]
    return {
        name: max(least, lookup(plan.console, name).value) if lookup(feeds, name) else OFF
        for name in [*plan.console, *feeds]
    }
