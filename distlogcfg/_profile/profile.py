"""A profile once it is loaded: layers of settings, in the order in which they win."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .problems import Problem

ProfileSource = str | os.PathLike[str] | Mapping[str, object]
"""How a profile is given: as names or paths joined by commas, as a path, or as its content."""

Path = tuple[str, ...]
"""Where a setting lives: `("level",)`, `("loggers", "myapp")`, `("env", "NCCL_DEBUG")`."""


OWN_SINKS = ("console", "file")
FALLBACK = "distlog_last_resort"
"""Under a plain dictConfig, the name of our handler that takes the place of `logging.lastResort`."""


class Setting(NamedTuple):
    """A value, with the file and line that set it."""

    value: Any
    origin: str
    in_rule: bool = False


Settings = dict[Path, Setting]


class Layer(NamedTuple):
    """The settings of one file, of one of its rules, or of the variables.

    `match` holds a rule's conditions.
    """

    settings: Settings
    match: dict[str, Setting]


class ReloadSource(NamedTuple):
    """What it takes to load a profile again."""

    source: Any
    start: str
    files: dict[str, object]
    """The `version_of` each file that was read."""


class LevelChange(NamedTuple):
    """What `distlogcfg set` asked of this rank."""

    logger: str
    level: int
    until: float
    """On the monotonic clock."""


class Profile(NamedTuple):
    name: str
    layers: tuple[Layer, ...]
    warnings: tuple[Problem, ...] = ()
    off: bool = False
    origin: ReloadSource | None = None
    """Only for a profile that has `live`."""
    started_as: tuple[Layer, ...] = ()
    """After a reload, the layers with which the process started."""
    changes: tuple[LevelChange, ...] = ()
    folders: tuple[str, ...] = ()
    """Those of the script and of the profile's files, from which its classes may be imported."""

    @property
    def has_components(self) -> bool:
        return any(names_component(path) for layer in self.layers for path in layer.settings)


def version_of(path: str) -> object:
    """Differs after the file has been edited or replaced, or a link on the way to it has been moved."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def names_component(path: Path) -> bool:
    """Whether a setting is about dictConfig handlers, formatters or filters."""
    return path[0] in ("dictconfig", "feeds", "logger_filters") or (
        path[0] in OWN_SINKS and path[1:] in (("filters",), ("formatter",))
    )


def without_components(profile: Profile) -> Profile:
    """The profile with our own console in place of whatever it has under `dictconfig`."""
    layers = [
        layer._replace(
            settings={path: setting for path, setting in layer.settings.items() if not names_component(path)}
        )
        for layer in profile.layers
    ]
    return profile._replace(layers=(*layers, Layer({("console",): Setting(True, "built in")}, {})))


def section(settings: Mapping[Path, Setting], *prefix: str) -> Iterator[tuple[str, Setting]]:
    """The settings directly below a path, without those that a later null has removed."""
    for path, setting in settings.items():
        if path[:-1] == prefix and setting.value is not None:
            yield path[-1], setting


def merged(layers: Iterable[Layer]) -> Settings:
    """Lays later settings over earlier ones. The result is in the order of precedence."""
    settings: Settings = {}
    for path, setting in (item for layer in layers for item in layer.settings.items()):
        settings.pop(path, None)
        settings[path] = setting
    return settings


def variants(layers: Sequence[Layer], matters: Callable[[Path], bool] = names_component) -> list[Settings]:
    """The settings that different processes can get: first with no rule, and then with each rule alone.

    Only the rules that set a path which `matters` are tried.
    """
    rules = [layer for layer in layers if layer.match and any(map(matters, layer.settings))]
    return [merged(layer for layer in layers if not layer.match or layer is rule) for rule in [None, *rules]]


def tree(settings: Mapping[Path, Setting], key: str) -> dict[str, Any]:
    """The nested mapping below a top-level key. A null removes an entry."""
    root: dict[str, Any] = {}
    for path, setting in settings.items():
        if path[0] != key or len(path) == 1:
            continue
        branch = root
        for step in path[1:-1]:
            if not isinstance(branch.get(step), dict):
                branch[step] = {}
            branch = branch[step]
        if setting.value is None:
            branch.pop(path[-1], None)
        elif setting.value == {}:
            branch.setdefault(path[-1], {})
        else:
            branch[path[-1]] = setting.value
    return root
