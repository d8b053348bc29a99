"""Keeps the copy of configs/ out of editable installs, where it would go stale."""

from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class EditableHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        build_data["force_include_editable"] = {"distlogcfg.pth": "distlogcfg.pth"}
