"""Masks secrets in texts, fields and records."""

from __future__ import annotations

import logging
import re
import shlex
from collections.abc import Iterable, Sequence
from typing import Any

from ..content import STANDARD, exception_of, message_of
from ..values import Cleaner, clean_text, safe_text
from .finder import MASK, has_hint, is_secret_field, masked

Redact = bool | Iterable[str]
"""False for no masks, true for the built-in patterns, or regular expressions to add to those."""
_LONGEST_COMMAND = 4000


def _mask_all(match: re.Match[str]) -> str:
    return match[0] and MASK


class Redactor:
    def __init__(self, patterns: Iterable[str] = ()) -> None:
        self.patterns = [re.compile(pattern) for pattern in patterns]

    @classmethod
    def of(cls, redact: Redact) -> Redactor | None:
        if isinstance(redact, bool):
            return cls() if redact else None
        return cls([redact] if isinstance(redact, str) else redact)

    def text(self, text: str) -> str:
        for pattern in self.patterns:
            text = pattern.sub(_mask_all, text)
        return masked(text)

    def command(self, arguments: Sequence[str]) -> str:
        """A command line as a shell would take it, with each secret masked, and cut if it is very long."""
        masked_words = [self.text(word) for word in arguments]
        return clean_text(self.text(shlex.join(masked_words)), _LONGEST_COMMAND)

    def continued(self, before: str, text: str) -> str:
        """Masks the next piece of a line, whose secret's name may stand in what came before."""
        whole, shown = self.text(before + text), self.text(before)
        return whole[len(shown) :] if whole.startswith(shown) else self.text(text)

    def finds(self, text: str) -> bool:
        if self.patterns or has_hint(text.lower()):
            return self.text(text) != text
        return False

    def data(self, value: Any, name: str = "") -> Any:
        """Masks the secrets in clean JSON data. `name` is the key under which the value stands."""
        if value is None or value == "" or type(value) in (bool, float):
            return value
        if name and is_secret_field(name, value):
            return MASK
        if type(value) is str:
            return self.text(value)
        if type(value) is dict:
            return {self.text(key): self.data(item, key) for key, item in value.items()}
        if type(value) is list and len(value) == 2 and type(value[0]) is str:  # perhaps a header
            return [self.text(value[0]), self.data(value[1], value[0][:100])]
        return [self.data(item) for item in value] if type(value) is list else value

    def body(self, body: dict[str, Any]) -> dict[str, Any]:
        """Masks a record's fields.

        In an event of ours it masks only what comes from the program, since readers need the rest.
        """
        found = {key: dict(item) if key == "distlog" else self.data(item, key) for key, item in body.items()}
        event = found.get("distlog", {})
        event.update({key: self.data(event[key]) for key in ("reason", "exception") if key in event})
        if "env" in event:
            event["env"] = {name: self.data(change) for name, change in event["env"].items()}
        return found

    def change(self, record: logging.LogRecord) -> None:
        """Masks a record in place, for other people's formatters and handlers.

        A value with no secret is not replaced.
        """
        attributes = record.__dict__
        for key, value in list(attributes.items()):
            is_field = key not in STANDARD and not str(key).startswith("_")
            if is_field or (key == "msg" and isinstance(value, dict)):
                clean = value if value is None or type(value) in (str, int) else Cleaner().clean(value)
                if (changed := self.data(clean, str(key))) != clean:
                    attributes[key] = changed
        if not isinstance(record.msg, dict) and self.finds(message_of(record)):
            if type(record.args) is tuple:  # a formatter may unpack them, as uvicorn's does
                record.args = tuple(
                    self.text(argument) if type(argument) is str else argument for argument in record.args
                )
            if self.finds(text := message_of(record)):
                record.msg, record.args = self.text(text), ()
        if (exception := exception_of(record)) and self.finds(text := exception["traceback"]):
            record.exc_text = self.text(text)
            if self.finds(re.sub(r"(?m)^    (?![ |]).*", "", text)):  # beyond its lines of source
                record.exc_info = None
        if record.stack_info:
            record.stack_info = self.text(safe_text(record.stack_info))
