"""Works out what a profile means for one process."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from .._common.file_names import safe_name
from .._common.levels import OFF, lookup
from .._common.ranks import Selector
from .._identity.identity import Identity
from .._profile.dictconfig import inner_handlers, is_on_console
from .._profile.env_vars import all_names, for_installed
from .._profile.installed import nccl_setting, torch_version
from .._profile.problems import Problem
from .._profile.profile import (
    Layer,
    LevelChange,
    Profile,
    Setting,
    Settings,
    merged,
    names_component,
    section,
    tree,
    variants,
    without_components,
)
from .plan import JobLevels, Live, Plan, SinkComponents, Table, Variable

WARNING = 30
_TABLES = ("console", "console_off_lead", "console_in_worker", "file")
_FIXED = ("env", "log_dir", "job_has_files", "only_some_have_files", "job_levels", "job_torch_logs")
"""The fields that a reload does not change.

Ranks reload at different moments, and must agree on `isEnabledFor`.
"""


def resolve(profile: Profile, identity: Identity, run: str | None, is_program: bool = False) -> Plan:
    """Works out what a profile means for one process.

    `is_program` is true for a subprocess that runs its own script. That logs as its rank does, and not as a
    worker.
    """
    if is_program:
        own = resolve(profile, identity._replace(role="main"), run)
        return own._replace(identity=identity, console_in_worker=own.console)
    plan = _resolve(profile, identity, run)
    if profile.started_as:
        first = _resolve(profile._replace(layers=profile.started_as), identity, run)
        plan = plan._replace(**{name: getattr(first, name) for name in _FIXED})
    for change in profile.changes:
        tables = {name: _changed(getattr(plan, name), change, plan.settings) for name in _TABLES}
        plan = plan._replace(**tables, named=(plan.named | {change.logger}) - {""})  # type: ignore[arg-type]
    return plan


def for_follower(profile: Profile, identity: Identity, run: str | None) -> Plan:
    """The plan of the process that makes records of a rank's native output.

    It writes every line to the file, and has none of the profile's own handlers, which are the user's code.
    """
    plan = resolve(without_components(profile), identity, run)
    return plan._replace(file={"": Setting(1, "native")}, live=None, last_lines=0, settings={}, env={})


def _changed(table: Table, change: LevelChange, settings: Settings) -> Table:
    """Applies one change from `set` to a table of levels.

    The new level holds for its logger and all below it. A noisy logger below it still shows nothing under
    WARNING.
    """
    new = Setting(change.level, "distlogcfg set")
    below = (name for name in table if not change.logger or name.startswith(f"{change.logger}."))
    noisy = {name: setting for name, setting in section(settings, "noisy") if name not in _named(settings)}
    return {**table, **{name: _highest(new, noisy.get(name, new)) for name in below}, change.logger: new}


def _resolve(profile: Profile, identity: Identity, run: str | None) -> Plan:
    lead, warnings = _lead(profile, identity.world_size)
    settings, is_lead = _settings_for(profile, identity, lead)
    console = _console_levels(settings, identity.role, is_lead)
    last_lines, last_words = _last_words(settings)

    def console_of(other: Identity) -> Table:
        its_settings, leads = _settings_for(profile, other, lead)
        return _console_levels(its_settings, other.role, leads)

    def value(*path: str) -> Any:
        return settings[path].value

    def names(key: str) -> tuple[str, ...]:
        return tuple(name for name, _ in section(settings, key))

    def parts(sink: str) -> SinkComponents:
        return SinkComponents(
            **{
                key: setting.value
                for key, setting in section(settings, sink)
                if key in SinkComponents._fields
            }
        )

    def anywhere(*path: str) -> list[Any]:
        return [layer.settings[path].value for layer in profile.layers if path in layer.settings]

    return Plan(
        profile_name=profile.name,
        identity=identity,
        lead=lead,
        is_lead=is_lead,
        warnings=(
            *(warning for warning in profile.warnings if identity.world_size != 1 or not warning.is_advice),
            *warnings,
        ),
        has_console=value("console"),
        format=value("console", "format"),
        stream=value("console", "stream"),
        collapse=value("collapse"),
        mute=names("mute"),
        console_components=parts("console"),
        console=console,
        console_off_lead=console_of(identity._replace(rank=None, local_rank=None)) if is_lead else console,
        console_in_worker=console_of(identity._replace(role="worker"))
        if identity.role == "main"
        else console,
        log_dir=(value("file") and value("file", "dir")) or None,
        run=run,
        file=_file_levels(settings, console),
        file_components=parts("file"),
        max_size=value("file", "max_size"),
        named=_named(settings),
        libraries=value("libraries"),
        logs_prints=value("prints") == "log",
        logs_native=value("native") == "log" and value("console"),
        trouble=names("trouble"),
        last_lines=last_lines,
        last_words=last_words,
        shows_progress=value("progress") == "show",
        live=Live(*(value("live", key) for key in Live._fields)) if value("live") else None,
        redact=names("redact") if value("redact") else None,
        fields=tree(settings, "fields"),
        env={
            name: Variable(setting.value[1], setting.value[0], setting.origin)
            for name, setting in section(settings, "env")
        },
        dictconfig=tree(settings, "dictconfig"),
        feeds={name: setting.value for name, setting in section(settings, "feeds")},
        logger_filters={name: setting.value for name, setting in section(settings, "logger_filters")},
        folders=profile.folders,
        job_has_files=any(anywhere("file", "dir")),
        only_some_have_files=any(_turns_files(layer) for layer in profile.layers if layer.match),
        job_levels=tuple(map(_levels_of_lead, variants(profile.layers, _bears_on_levels))),
        job_torch_logs=tuple(value for _, value in anywhere("env", "TORCH_LOGS") if value),
        settings=settings,
    )


def _settings_for(profile: Profile, identity: Identity, lead: Selector) -> tuple[Settings, bool]:
    """The settings of this process, and whether it leads."""
    is_lead = identity.role != "launcher" and lead.matches(
        identity.rank, identity.local_rank, identity.world_size
    )
    settings = merged(layer for layer in profile.layers if _matches(layer.match, identity, is_lead))
    if identity.role == "launcher":
        settings = _for_launcher(settings)
    return settings, is_lead


def _for_launcher(settings: Settings) -> Settings:
    """Cuts the settings down to those that a launcher follows.

    A launcher changes no variable, and always has our console. Of the profile's own handlers it keeps those
    that send records away, as to syslog, so that they hear of a rank that was killed.
    """
    handlers = tree(settings, "dictconfig").get("handlers", {})
    forwarding = {
        name
        for name, handler in handlers.items()
        if not ("filename" in handler or is_on_console(handler) or inner_handlers(handler))
        and ("feeds", name) not in settings
    }

    def is_kept(path: tuple[str, ...]) -> bool:
        if path[0] == "dictconfig" and forwarding:
            return path[1:2] != ("handlers",) or path[2:3] == () or path[2] in forwarding
        return path[0] != "env" and not names_component(path)

    own = {("prints",): "show", ("native",): "show", ("file", "level"): WARNING, ("console",): True}
    return {
        **{path: setting for path, setting in settings.items() if is_kept(path)},
        **{path: Setting(value, "the launcher's role") for path, value in own.items()},
    }


def _turns_files(rule: Layer) -> bool:
    """Whether a rule turns files on or off, or moves them, for only some ranks."""
    switch = rule.settings.get(("file",))
    by_rank = bool(rule.match.keys() - {"role"})
    return by_rank and (
        ("file", "dir") in rule.settings
        or (switch is not None and (not switch.value or ("file", "level") not in rule.settings))
    )


def _uses_console_levels(settings: Settings) -> bool:
    return settings[("console",)].value or any(section(settings, "feeds"))


def _last_words(settings: Settings) -> tuple[int, dict[str, int]]:
    """How many hidden lines are kept, and from which level of each logger."""
    lines = settings["last_words", "lines"].value if settings[("last_words",)].value else 0
    return lines, {
        name: setting.value if lines else OFF for name, setting in _for_all(settings, "last_words").items()
    }


def _named(settings: Settings) -> frozenset[str]:
    return frozenset(name for name, _ in section(settings, "loggers") if name)


def _bears_on_levels(path: tuple[str, ...]) -> bool:
    return path[0] in ("level", "loggers", "libraries", "console", "file", "dictconfig")


def _levels_of_lead(settings: Settings) -> JobLevels:
    """The levels that a lead would have under these settings.

    Nothing about this process goes in, not even the world size, so every rank gets the same answer.
    """
    console = _console_levels(settings, "main", is_lead=True)
    tables = [console] if _uses_console_levels(settings) else []
    handlers = {path[2] for path in settings if path[:2] == ("dictconfig", "handlers")}
    has_files = settings[("file",)].value and settings[("file", "dir")].value
    if has_files or any(("feeds", name) not in settings for name in handlers):
        tables.append(_file_levels(settings, console))
    lowest = {name: min((lookup(table, name).value for table in tables), default=OFF) for name in console}
    return JobLevels(lowest, _named(settings), settings[("libraries",)].value)


def fill(template: str, plan: Plan, escape_percent: bool = False) -> str | None:
    """Fills `{rank}` and its like. None if the text needs a run folder and this process has none."""
    if "{run_dir}" in template and plan.run_dir is None:
        return None
    identity, run_dir = plan.identity, plan.run_dir or ""
    values = {
        "rank": identity.rank,
        "local_rank": identity.local_rank,
        "host": safe_name(identity.host),
        "pid": identity.pid,
    }
    values["run_dir"] = run_dir.replace("%", "%%") if escape_percent else run_dir
    for name, value in values.items():
        # `${rank}` is another program's template, such as torchrun's line prefix.
        parts = template.split(f"${{{name}}}")
        filled = (part.replace(f"{{{name}}}", "unknown" if value is None else str(value)) for part in parts)
        template = f"${{{name}}}".join(filled)
    return template


def environment(plan: Plan, user_env: Mapping[str, str]) -> dict[str, Variable]:
    """The value that each of the profile's variables should have.

    `user_env` is the environment without a profile.
    """
    wanted = {}
    for written, variable in {**_for_recorder(plan), **plan.env}.items():
        action, (name, value) = variable.action, for_installed(written, variable.value)
        if action == "keep" or (action == "default" and _is_users_choice(written, user_env)):
            value = user_env.get(name)
        elif value is not None:
            value = fill(value, plan, escape_percent=name == "NCCL_DEBUG_FILE")
            value = user_env.get(name) if value is None else value
        wanted[name] = variable._replace(value=value)
    return wanted


def _is_users_choice(name: str, user_env: Mapping[str, str]) -> bool:
    """Whether the user or the site has set it, in the environment or in one of NCCL's own files."""
    return any(map(user_env.get, all_names(name))) or nccl_setting(name, user_env) is not None


def _for_recorder(plan: Plan) -> dict[str, Variable]:
    """The variable that turns on torch's flight recorder, which `live` needs.

    Up to torch 2.10 it is off by default.
    """
    name = "TORCH_FR_BUFFER_SIZE"
    if plan.live and plan.env.keys().isdisjoint(all_names(name)) and (torch_version() or (2, 11)) < (2, 11):
        return {name: Variable("2000", "default", plan.settings[("live",)].origin)}
    return {}


def _lead(profile: Profile, world_size: int | None) -> tuple[Selector, tuple[Problem, ...]]:
    """The ranks that lead, and a warning for each selector that names a rank beyond the world size."""
    setting = [layer.settings[("lead",)] for layer in profile.layers if ("lead",) in layer.settings][-1]
    lead: Selector = setting.value
    if world_size is None:
        return lead, ()
    warnings = []
    for selection in [setting, *(layer.match["ranks"] for layer in profile.layers if "ranks" in layer.match)]:
        if beyond := [max(low, world_size) for low, high in selection.value.spans if high >= world_size]:
            text = f"'{selection.value}' names rank {beyond[0]}, but the world size is {world_size}"
            if selection is setting and not (lead.words or lead.local_spans or lead.spans[0][0] < world_size):
                lead, text = Selector(spans=((0, 0),)), f"{text}; rank 0 leads instead"
            warnings.append(Problem(selection.origin, text, fatal=False))
    return lead, tuple(warnings)


def _matches(match: dict[str, Setting], identity: Identity, is_lead: bool) -> bool:
    for key, (wanted, _, _) in match.items():
        if key == "ranks":
            holds = wanted.matches(identity.rank, identity.local_rank, identity.world_size, is_lead)
        elif key == "local_ranks":
            holds = wanted.matches_local(identity.rank, identity.local_rank)
        elif key == "hosts":
            names = identity.host.lower(), identity.host.lower().partition(".")[0]
            holds = any(fnmatchcase(name, glob.lower()) for name in names for glob in wanted)
        else:
            holds = identity.role in wanted
        if not holds:
            return False
    return True


def _highest(setting: Setting, *floors: Setting) -> Setting:
    for floor in floors:
        if floor.value > setting.value:
            setting = floor
    return setting


def _with_noisy(table: Table, settings: Settings) -> Table:
    named = dict(section(settings, "loggers"))
    held = {
        name: _highest(lookup(table, name), noisy)
        for name, noisy in section(settings, "noisy")
        if name not in named
    }
    return {**table, **held}


def _console_levels(settings: Settings, role: str, is_lead: bool) -> Table:
    """The console's level for each logger, after `other_ranks`, `workers` and `noisy` have raised it."""
    asked = {"": settings[("level",)]}
    for path, setting in settings.items():
        if path == ("level",) or (path[0] == "loggers" and setting.value is not None):
            asked["".join(path[1:])] = setting
    floors = [] if is_lead else [settings[("other_ranks",)]]
    if role in ("worker", "child"):
        floors.append(settings[("workers",)])
    if role == "launcher":
        table = {
            name: _highest(setting, Setting(WARNING, "the launcher's role"))
            for name, setting in asked.items()
        }
    else:
        table = {
            name: setting if setting.in_rule else _highest(setting, *floors)
            for name, setting in asked.items()
        }
    if settings[("native",)].value == "log":  # what is written to stderr is shown from every process
        table["stderr"] = asked.get("stderr") or Setting(1, settings[("native",)].origin)
        if is_lead and role == "child" and settings[("prints",)].value == "show":
            # Its prints are records then, and show as the lead's do.
            table["stdout"] = lookup(asked, "stdout")
    return _with_noisy(table, settings)


def _for_all(settings: Settings, key: str) -> Table:
    """A table in which every logger has the `level` under this key. Noisy loggers have at least WARNING."""
    return _with_noisy(
        dict.fromkeys(["", *dict(section(settings, "loggers"))], settings[key, "level"]), settings
    )


def _file_levels(settings: Settings, console: Table) -> Table:
    """The file's level for each logger. The file also gets all that the console shows."""
    everyone = _for_all(settings, "file")
    shown = console if _uses_console_levels(settings) else {"": Setting(OFF, "")}
    return {
        name: min(filed, lookup(shown, name), key=lambda setting: setting.value)
        for name, filed in everyone.items()
    }
