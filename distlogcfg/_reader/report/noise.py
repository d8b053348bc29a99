"""The messages that fill a log, and what would quiet each."""

import json
import re
from dataclasses import replace
from typing import Any, NamedTuple

from ..._common.message_templates import NUMBER
from ..diagnosis.scan import Scan
from .statistics import Noise, Statistics

_BY_SOURCE = ("nccl", "progress")
"""The lines of each of these count as one message, since they have one remedy."""
_NATIVE = {
    "nccl": "NCCL_DEBUG=WARN, or in a profile  env: {NCCL_DEBUG: WARN}",
    "c10": "TORCH_CPP_LOG_LEVEL=ERROR, or in a profile  env: {TORCH_CPP_LOG_LEVEL: ERROR}",
    "gloo": "printed by native code; filter the console, or read the ranks' files",
}
_PIECES = re.compile(rf"({NUMBER})|(\s\s+|[^\S ])|(.)")
_LONE_NUMBERS = re.compile(rf"(?<![\w.-])(?:{NUMBER})(?![\w-])")
"""The digits in a name, such as `resnet50` or `gpu-12`, stay."""
_UNNAMED = ("text", "stdout", "stderr", "unknown", "root", "__main__")


def noise(scan: Scan, statistics: Statistics, profile: str | None, has_failed: bool) -> list[dict[str, Any]]:
    """The most frequent messages, each with its remedy. Errors never count."""
    rows: dict[object, Noise] = {}
    for at, noise_row in enumerate(statistics.commonest_first()):
        key = noise_row.logger if noise_row.logger in _BY_SOURCE and not noise_row.warns else at
        rows[key] = replace(rows[key], count=rows[key].count + noise_row.count) if key in rows else noise_row
    advisor = _Advisor(frozenset((profile or "").split(",")) - {""}, scan.has_files, has_failed)
    return [
        {
            "logger": row.logger,
            "message": _LONE_NUMBERS.sub("N", " ".join(row.example.split())),
            "warnings": row.warns,
            "lines": row.count,
            "share": round(row.count / scan.records, 4),
            "remedy": advisor.remedy(row),
        }
        for row in sorted(rows.values(), key=lambda row: -row.count)[:20]
        if row.count > 1
    ]


class _Advisor(NamedTuple):
    """Chooses a remedy for a message.

    It never suggests what the profile does already, nor what would hide a failure's evidence or the
    training's own lines.
    """

    profiles: frozenset[str]
    in_files: bool
    has_failed: bool

    def remedy(self, noise: Noise) -> str:
        if noise.warns:
            return self._for_warning(noise)
        if noise.logger in _NATIVE:
            is_wanted = self.has_failed or {"debug-hang", "debug-rank0"} & self.profiles
            return "keep these until the failure is understood" if is_wanted else _NATIVE[noise.logger]
        if noise.logger == "progress":
            return "" if "quiet" in self.profiles or self.in_files else "progress: hide"
        if noise.logger.partition(".")[0] == "torch":
            return "unset TORCH_LOGS, or in a profile  env: {TORCH_LOGS: null}"
        if noise.is_work or noise.logger in _UNNAMED:
            is_governed = self.in_files or self.profiles - {"default", "all-ranks"}
            for_one = (
                "DISTLOG_PROFILE=rank0 keeps it to one rank" if noise.is_from_many and not is_governed else ""
            )
            return for_one if noise.is_work or noise.logger == "text" else for_one or self._mute(noise)
        name = noise.logger if noise.logger.replace(".", "_").isidentifier() else json.dumps(noise.logger)
        by_level = f"noisy: [{name}]" if self.in_files else f"loggers: {{{name}: WARNING}}"
        return ", or ".join(filter(None, [self._mute(noise), by_level]))

    def _for_warning(self, noise: Noise) -> str:
        is_new = noise.logger == "py.warnings" and not self.profiles
        remedy = "any profile shows it once" if is_new else "mend the cause of these warnings"
        return ", or ".join(filter(None, [self._mute(noise), remedy]))

    def _mute(self, noise: Noise) -> str:
        can_mute = not (self.in_files or self.has_failed or noise.logger in (*_NATIVE, "text", "progress"))
        return (
            f"mute: [{_pattern(noise.example)}]" if can_mute and re.search(r"[a-z]{3}", noise.example) else ""
        )


def _pattern(message: str) -> str:
    """A regular expression for the start of a message, whatever its numbers, as YAML."""
    pattern = ""
    for number, spaces, other in _PIECES.findall(message.strip().split("\n")[0]):
        if len(pattern) > 36 and not other.isalpha():
            break
        pattern += r"\S+" if number else r"\s+" if spaces else other if other in " -" else re.escape(other)
    return "'" + pattern.strip().replace("'", "''") + "'"
