"""Turns any Python value into strict, bounded JSON data. Nothing here raises."""

from __future__ import annotations

import dataclasses
import datetime
import enum
import reprlib
import sys
from collections import deque
from collections.abc import Callable, Mapping
from itertools import islice
from typing import Any

from .._system.signals import unless_from_signal

MAX_TEXT = 100_000
"""Characters kept of one string."""
MAX_RECORD = 1_000_000
"""Characters kept of a record's fields in all. Each value counts for at least `_ITEM_COST`."""
MAX_DEPTH = 16
_ITEM_COST = 50
_MAX_INT_BITS = 1023  # what still fits a double, which is all that many parsers have
_SEQUENCES = (list, tuple, set, frozenset, deque)
_INFINITY = float("inf")


def cut_mark(count: int, unit: str) -> str:
    return f"[cut: {count} more {unit}]"


def clean_text(text: str, limit: int = MAX_TEXT) -> str:
    """Makes a text valid UTF-8, and cuts the middle of a long one. A traceback needs its end."""
    if len(text) > limit:
        half = limit // 2
        text = f"{text[:half]}{cut_mark(len(text) - 2 * half, 'characters')}{text[len(text) - half :]}"
    # A lone surrogate has no UTF-8 form, and strict parsers refuse its escape.
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def safe_text(value: object, convert: Callable[[object], str] = str) -> str:
    try:
        return clean_text(str.__str__(convert(abridge(value))))
    except unless_from_signal(Exception) as error:
        return f"<unprintable {type(value).__name__}: {type(error).__name__}>"


def is_plain(fields: Mapping[Any, Any]) -> bool:
    """Whether cleaning would leave these fields as they are, which holds for most records."""
    if len(fields) > 100:
        return False
    for key, value in fields.items():
        kind = type(value)
        if kind is float:
            plain = value - value == 0
        elif kind is int:
            plain = value.bit_length() <= _MAX_INT_BITS
        elif kind is str:
            plain = len(value) < 5000 and value.isascii()
        else:
            plain = kind is bool or value is None
        if not (plain and type(key) is str and len(key) < 1000 and key.isascii()):
            return False
    return True


class Cleaner:
    """Turns values into JSON data, within one budget of size.

    `default` converts the types that JSON lacks.
    """

    def __init__(self, default: Callable[[Any], Any] | None = None) -> None:
        self._default = default
        self._left = MAX_RECORD
        self._parents: list[int] = []

    def fields(self, fields: Mapping[Any, Any]) -> dict[str, Any]:
        """Cleans a record's own fields.

        Each gets a little budget, so that a small field survives a huge one before it.
        """
        cleaned: dict[str, Any] = {}
        for key, value in list(islice(fields.items(), 1000)):
            self._left = max(self._left, 10 * _ITEM_COST)
            cleaned[self._key(key, cleaned)] = self.clean(value)
        if len(fields) > 1000:
            cleaned["..."] = cut_mark(len(fields) - 1000, "fields")
        return cleaned

    def clean(self, value: Any) -> Any:
        self._left -= _ITEM_COST
        if value is None or value is True or value is False:
            return value
        if id(value) in self._parents:
            return "[cycle]"
        self._parents.append(id(value))
        try:
            return self._convert(value)
        except unless_from_signal(Exception):
            return self._text(safe_text(value, repr))
        finally:
            self._parents.pop()

    def _convert(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._text(
                str.__str__(value) if type(value) is str or isinstance(value, enum.Enum) else safe_text(value)
            )
        if isinstance(value, int):
            number = int.__int__(value)
            return number if number.bit_length() <= _MAX_INT_BITS else _huge(number)
        if isinstance(value, float):
            return _float(float.__float__(value))
        if len(self._parents) > MAX_DEPTH:
            return f"[cut: nested deeper than {MAX_DEPTH} levels]"
        if isinstance(value, dict):
            return self._mapping(value)
        if isinstance(value, (list, tuple)):
            return self._sequence(value)
        if _is_instance(value, "torch", "Tensor"):
            return self._tensor(value)
        if _is_instance(value, "numpy", "generic") and value.dtype.kind in "biuf":
            return self.clean(float(value) if value.dtype.kind == "f" else value.item())
        if self._default:
            try:
                return self.clean(self._default(value))
            except TypeError:
                pass
        if _is_instance(value, "numpy", "ndarray"):
            return self.clean(value.item()) if value.size == 1 else _summary(value, "cpu")
        return self._other(value)

    def _other(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return self._mapping(value)
        if isinstance(value, _SEQUENCES):
            return self._sequence(value)
        if isinstance(value, (bytes, bytearray, memoryview)):
            text = bytes(value[:MAX_TEXT]).decode("utf-8", "backslashreplace")
            return self._text(text) + (
                cut_mark(len(value) - MAX_TEXT, "bytes") if len(value) > MAX_TEXT else ""
            )
        if isinstance(value, enum.Enum):
            return self.clean(value.value)
        if isinstance(value, (datetime.date, datetime.time)):
            return value.isoformat()
        if isinstance(value, BaseException):
            return self._text(f"{type(value).__name__}: {safe_text(value)}")
        if dataclasses.is_dataclass(value) and hasattr(type(value).__repr__, "__wrapped__"):
            # What its repr leaves out may be a secret, so one with a repr of its own is written as that.
            return self._mapping(
                {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.repr}
            )
        return self._text(safe_text(value))

    def _tensor(self, tensor: Any) -> Any:
        """The value of a scalar on the CPU, or else a summary.

        Reading a value from a GPU would wait for that GPU.
        """
        if (
            tensor.device.type == "cpu"
            and tensor.numel() == 1
            and type(tensor).__name__ in ("Tensor", "Parameter")
        ):
            return self.clean(tensor.item())
        return _summary(tensor, str(tensor.device))

    def _text(self, text: str) -> str:
        text = clean_text(text, max(min(MAX_TEXT, self._left), 200))
        self._left -= len(text)
        return text

    def _key(self, key: object, taken: Mapping[str, Any]) -> str:
        name = self._text(clean_text(safe_text(key), 1000))
        return f"{name}#{len(taken)}" if name in taken else name

    def _mapping(self, mapping: Mapping[Any, Any]) -> dict[str, Any]:
        cleaned: dict[str, Any] = {}
        for key, value in mapping.items():
            if self._left <= 0:
                cleaned["..."] = cut_mark(len(mapping) - len(cleaned), "items")
                break
            cleaned[self._key(key, cleaned)] = self.clean(value)
        return cleaned

    def _sequence(self, items: Any) -> list[Any]:
        cleaned: list[Any] = []
        for item in items:
            if self._left <= 0:
                cleaned.append(cut_mark(len(items) - len(cleaned), "items"))
                break
            cleaned.append(self.clean(item))
        return cleaned


def _is_instance(value: object, module: str, name: str) -> bool:
    """Like `isinstance`, without importing the module. If nobody has imported it, there are no instances."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _float(number: float) -> float | str:
    if number - number == 0:
        return number
    return {_INFINITY: "Infinity", -_INFINITY: "-Infinity"}.get(number, "NaN")


def _huge(number: int) -> str:
    return f"<int of {number.bit_length()} bits>"


def _summary(array: Any, device: str) -> dict[str, Any]:
    shape = [size if type(size) is int else str(size) for size in array.shape]
    return {"shape": shape, "dtype": str(array.dtype).removeprefix("torch."), "device": device}


class _Abridged(str):
    __repr__ = str.__str__


def abridge(value: Any) -> Any:
    """The value, or a short text in its place if formatting it would take unbounded time and memory."""
    kind = type(value)
    if kind is str and len(value) > MAX_TEXT:
        return clean_text(value, MAX_TEXT // 2)
    if kind is int and value.bit_length() > 10_000:
        return _Abridged(_huge(value))
    if kind in (bytes, bytearray) and len(value) > MAX_TEXT:
        return _Abridged(f"{bytes(value[:1000])!r}{cut_mark(len(value) - 1000, 'bytes')}")
    if (kind is dict or kind in _SEQUENCES) and _is_heavy(value):
        sample = reprlib.Repr()
        sample.maxlevel = 3
        sample.repr_instance = lambda x, level: safe_text(x, repr)[:100]  # type: ignore[method-assign]
        sample.repr_int = sample.repr_instance  # type: ignore[method-assign]
        start = dict(islice(value.items(), 10)) if kind is dict else list(islice(value, 10))
        return _Abridged(f"{sample.repr(start)}[cut: a {kind.__name__} of {len(value)} items]")
    return value


def _is_heavy(container: Any) -> bool:
    left, pending, seen = MAX_RECORD, [container], 0
    while pending and left > 0:
        item = pending.pop()
        kind = type(item)
        if kind in (str, bytes, bytearray):
            left -= len(item)
        elif kind is dict or kind in _SEQUENCES:
            seen += 1
            if seen > 1 and item is container:
                continue
            left -= 10 * len(item)
            if left > 0:
                pending += [*item, *item.values()] if kind is dict else item
    return left <= 0
