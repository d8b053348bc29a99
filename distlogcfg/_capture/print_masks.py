"""Masks secrets in the prints that the job's console shows as they are."""

from __future__ import annotations

from .._records.redaction.redactor import Redactor
from .._sinks.job_console import StreamHook, job_console

_CONTEXT = 200


class PrintMasks:
    def __init__(self, redactor: Redactor | None) -> None:
        self._redactor = redactor
        self._begun = {1: "", 2: ""}
        """The end of each stream's unfinished line. `print("api_key:", key)` writes the name apart."""

    def receive(self, hook: StreamHook, text: str) -> bool:
        """Returns whether it wrote a masked text in this one's place."""
        redactor, before = self._redactor, self._begun[hook.number]
        self._begun[hook.number] = (whole := before + text)[-_CONTEXT:].rpartition("\n")[2]
        if not (redactor and redactor.finds(whole)):
            return False
        masked = redactor.continued(before, text)
        if masked == text or not job_console.is_console_fd(hook.number):
            return False
        hook.beneath(masked)
        return True
