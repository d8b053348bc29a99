"""What the logging variables of torch, NCCL and other libraries accept, and when they are read."""

import re
from collections.abc import Callable
from typing import Literal, NamedTuple

from .._common.suggestions import suggest
from . import installed

_NCCL_SUBSYSTEMS = (
    "INIT COLL P2P SHM NET GRAPH TUNING ENV ALLOC CALL PROXY NVLS BOOTSTRAP REG PROFILE RAS DESTROY "
    "ALLOC_HOST DIAG ALL"
)


class Known(NamedTuple):
    """What we know about one variable."""

    harm: str = ""
    """What a bad value does."""
    levels: tuple[str, ...] = ()
    """The values that it takes, from the quietest up."""
    unset: str = ""
    """The level in force without it."""
    read_at: Literal["import torch", "init_process_group", ""] = ""
    """After this, a change has no effect."""
    parse: Callable[[str], str] | None = None
    is_path: bool = False


def _nccl_subsystems(value: str) -> str:
    names = [name.strip().upper() for name in value.strip().removeprefix("^").split(",") if name.strip()]
    for name in names or [value]:
        if name not in _NCCL_SUBSYSTEMS.split():
            raise ValueError(f"{name!r} is not a subsystem; {suggest(name, _NCCL_SUBSYSTEMS.split())}")
    negation = "^" if value.strip().startswith("^") else ""
    return negation + ",".join(names)


def _torch_logs(value: str) -> str:
    """Checks a value of TORCH_LOGS.

    Its names differ by version, so they are checked only if torch is installed.
    """
    items, names = [item.strip() for item in value.split(",") if item.strip()], installed.torch_log_names()
    for item in items or [value]:
        name = item[1:] if item[0] in "+-" else item
        is_name = all(part.isidentifier() for part in name.split("."))
        if not (is_name and (not names or name in (*names, "all") or installed.locate(name))):
            raise ValueError(
                f"{name!r} is neither a torch log name nor a module; {suggest(name, names or ['all'])}"
            )
    return ",".join(items)


_SILENCES = "NCCL would print nothing, not even warnings"
BREAKS_IMPORT = "`import torch` would fail"
_HUGGING_FACE = Known("it would be ignored", ("critical", "error", "warning", "info", "debug", "detail"))

KNOWN = {
    "NCCL_DEBUG": Known(
        _SILENCES,
        ("NONE", "ERROR", "VERSION", "WARN", "ATTN", "INFO", "ABORT", "TRACE"),
        "WARN",
        "init_process_group",
    ),
    "NCCL_DEBUG_SUBSYS": Known(_SILENCES, parse=_nccl_subsystems),
    "NCCL_DEBUG_FILE": Known(is_path=True),
    "TORCH_LOGS": Known(BREAKS_IMPORT, parse=_torch_logs),
    "TORCH_CPP_LOG_LEVEL": Known(
        "torch would ignore it", ("FATAL", "ERROR", "WARNING", "INFO"), "WARNING", "import torch"
    ),
    "TORCH_DISTRIBUTED_DEBUG": Known(BREAKS_IMPORT, ("OFF", "INFO", "DETAIL"), "OFF"),
    "TORCH_FR_DUMP_TEMP_FILE": Known(is_path=True),
    "TORCH_NCCL_DEBUG_INFO_TEMP_FILE": Known(is_path=True),
    "GLOO_LOG_LEVEL": Known(
        "gloo would hide its warnings", ("ERROR", "WARN", "INFO", "DEBUG"), "WARN", "init_process_group"
    ),
    "TRANSFORMERS_VERBOSITY": _HUGGING_FACE,
    "DATASETS_VERBOSITY": _HUGGING_FACE,
    "HF_HUB_VERBOSITY": _HUGGING_FACE,
}
_BEFORE_TORCH_2_8 = {
    "TORCH_FR_BUFFER_SIZE": "TORCH_NCCL_TRACE_BUFFER_SIZE",
    "TORCH_FR_DUMP_TEMP_FILE": "TORCH_NCCL_DEBUG_INFO_TEMP_FILE",
}
"""The flight recorder's earlier names. Newer versions warn of them."""
_NCCL_LEVEL_LIMITS = {
    "ATTN": "NCCL before 2.32 does not know ATTN",
    "ERROR": "only AMD's RCCL knows ERROR",
    "NONE": "only AMD's RCCL knows NONE",
}
_SYNONYMS = {"WARN": "WARNING", "WARNING": "WARN", "FALSE": "OFF", "NO": "OFF"}
_CPP_NUMBERS = {"0": "INFO", "1": "WARNING", "2": "ERROR", "3": "FATAL"}


def normalise(name: str, value: str) -> str | None:
    """Returns the value as its library wants it spelt, or None to remove the variable. Raises `ValueError`.

    A known variable is removed and never left empty, since several of them do harm when empty.
    """
    known = KNOWN.get(name)
    if known is None:
        return value
    if not value.strip():
        return None
    try:
        if known.parse:
            return known.parse(value)
        if not known.levels:
            return value
        spelt = value.strip().upper()
        if name == "TORCH_CPP_LOG_LEVEL":
            spelt = _CPP_NUMBERS.get(spelt, spelt)
        for level in known.levels:
            if level.upper() in (spelt, _SYNONYMS.get(spelt)):
                return level
        raise ValueError(f"expected one of: {', '.join(known.levels)}")
    except ValueError as error:
        raise ValueError(f"with {name}={value!r} {known.harm}: {error}") from None


def fault(name: str, value: str) -> str | None:
    """Says what is wrong with a value that the user exported, if anything.

    Its library will get it unchanged.
    """
    known = KNOWN.get(name)
    if known is None or not known.harm:
        return None
    try:
        right = normalise(name, value)
    except ValueError as error:
        return str(error)
    if right and name == "NCCL_DEBUG" and not nccl_knows(right):
        return nccl_level_limit(right)
    if right is None:
        return f"with {name} empty {known.harm}: unset it"
    if name == "TORCH_LOGS":
        accepted = right == re.sub(r",\s+", ",", value)
    elif name == "TORCH_CPP_LOG_LEVEL":
        accepted = value in _CPP_NUMBERS or right == value.upper()
    else:
        accepted = right == (value.upper() if name.startswith(("NCCL", "TORCH")) else value)
    return None if accepted else f"with {name}={value!r} {known.harm}: write {right!r}"


def nccl_level_limit(level: str) -> str | None:
    """A warning if not every NCCL knows this level, and otherwise None."""
    limit = _NCCL_LEVEL_LIMITS.get(level)
    return limit and f"{limit}, and with NCCL_DEBUG={level} NCCL would print nothing, not even warnings"


def nccl_knows(level: str) -> bool:
    """Whether the installed library is known to have this level."""
    if level == "ATTN":
        return (installed.nccl_version() or ()) >= (2, 32)
    return level not in _NCCL_LEVEL_LIMITS or installed.is_rocm()


def all_names(name: str) -> tuple[str, ...]:
    """The variable's name, and its earlier one if torch has renamed it."""
    return (name, _BEFORE_TORCH_2_8[name]) if name in _BEFORE_TORCH_2_8 else (name,)


def for_installed(name: str, value: str | None) -> tuple[str, str | None]:
    """A variable under the name that the installed torch reads, with a value that its NCCL knows."""
    if name in _BEFORE_TORCH_2_8 and (installed.torch_version() or (2, 8)) < (2, 8):
        return _BEFORE_TORCH_2_8[name], value
    if (
        name == "NCCL_DEBUG"
        and value in ("ATTN", "ERROR")
        and installed.nccl_version()
        and not nccl_knows(value)
    ):
        return name, "WARN"
    return name, value


def loudness(name: str, value: str | None) -> int:
    """Orders a known variable's values by how much output they ask for."""
    known = KNOWN[name]
    try:
        return known.levels.index(normalise(name, value or "") or known.unset)
    except ValueError:
        return -1


def is_secret(name: str) -> bool:
    """Says whether a variable holds a secret, by the words of its name: `HF_TOKEN`, but not `MAX_TOKENS`."""
    words = "_".join(re.findall("[A-Z]+", re.sub("(?<=[a-z])(?=[A-Z])", "_", name).upper()))
    about_a_secret = r"_(PATH|FILE|DIR|SOCK|LEN|LENGTH|LIMIT|COUNT|SIZE|BUDGET|TIMEOUT|TYPE|ENABLED)$"
    other_meanings = (
        r"^(OLD_?)?PWD$|(MON|HOT|TUR)KEY"
        r"|(?<![A-Z])(BOS|EOS|PAD|UNK|SEP|CLS|MASK|STOP|PER|MAX|MIN|NUM|IMPLICIT)_TOKEN"
        r"|(?<![A-Z])(SORT|CACHE|METRIC|PRIMARY|PUBLIC)_KEY"
        r"|(?<![A-Z])(BY_?|COM|FORWARD_|BACKWARD_|FIRST_|SECOND_|SINGLE_|MULTI_)PASS(?![A-Z])"
    )
    secret_word = (
        r"(TOKEN|(API|AUTH|ACCESS)_?TOKENS|KEYS?|SECRETS?|PASS|PASS(WORD|WD|PHRASE|CODE)S?|PWD"
        r"|CREDS?|CREDENTIALS?|AUTH|AUTHORIZATION|DSN|COOKIES?|JWT|CONNECTION_?STRING)(?![A-Z])"
    )
    if re.search(about_a_secret, words):
        return False
    return bool(re.search(secret_word, re.sub(other_meanings, "", words)))
