"""torch's own logging state, reached only if the program has imported it.

The names used here are private. Without them TORCH_LOGS takes effect only if it is set before the
import, and its records obey the profile's levels.
"""

import logging
import sys

from .._common.levels import OFF, nearest
from .._system.signals import unless_from_signal

INTERNAL = "torch._logging._internal"


def asked_level(logger: logging.Logger) -> int:
    """The level that TORCH_LOGS asks of a logger."""
    try:
        state = sys.modules[INTERNAL].log_state
        if state.is_artifact_enabled(getattr(logger, "artifact_name", None)):
            return logging.DEBUG
        levels = dict(state.get_log_level_pairs())
        return int(levels.get(nearest(levels, logger.name), OFF))
    except unless_from_signal(Exception):
        return OFF


def level_under(setting: str, logger: logging.Logger) -> int:
    """The lowest level that this value of TORCH_LOGS would ask of a logger.

    torch's own parser cannot be asked, because it imports and registers the modules that the value names.
    """
    registry = getattr(sys.modules.get(INTERNAL), "log_registry", None)
    if not (setting and registry):
        return OFF
    aliases = getattr(registry, "log_alias_to_log_qnames", None) or getattr(
        registry, "log_alias_to_log_qname", {}
    )
    level = OFF
    for item in filter(None, map(str.strip, setting.split(","))):
        name = item.lstrip("+-")
        loggers = aliases.get(name) or ("torch" if name == "all" else name)
        if name == getattr(logger, "artifact_name", None):
            level = logging.DEBUG
        elif nearest([loggers] if isinstance(loggers, str) else loggers, logger.name):
            level = min(level, {"+": logging.DEBUG, "-": logging.ERROR}.get(item[0], logging.INFO))
    return level
