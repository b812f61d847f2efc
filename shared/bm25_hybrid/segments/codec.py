"""Metadata as JSON that keeps its types. It is not pickle, as opening a file must never run code.

A value that JSON lacks is written as `{"$": [name of its type, content]}`.
"""

import json
from base64 import b64decode, b64encode
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

_TAG = "$"
_READERS: dict[str, Callable[[Any], Any]] = {
    "array": lambda parts: np.array(parts[2], dtype=parts[0]).reshape(parts[1]),
    "bytes": b64decode,
    "date": date.fromisoformat,
    "datetime": lambda parts: _moment(datetime, *parts),
    "decimal": Decimal,
    "dict": dict,
    "frozenset": frozenset,
    "path": Path,
    "posix path": PurePosixPath,
    "set": set,
    "time": lambda parts: _moment(time, *parts),
    "timedelta": lambda parts: timedelta(*parts),
    "tuple": tuple,
    "uuid": UUID,
    "windows path": PureWindowsPath,
}


def _moment(kind: type[datetime | time], text: str, zone: str | None, fold: int) -> datetime | time:
    """A stored time, in its named zone if this machine knows it, or else at its stored offset."""
    value = kind.fromisoformat(text).replace(fold=fold)
    with suppress(ZoneInfoNotFoundError):
        return value.replace(tzinfo=ZoneInfo(zone)) if zone else value
    return value


def _tagged(value: Any) -> Any:
    """The value in JSON's own types, with a tag on whatever is not one of them."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.char}8[us]") if isinstance(value.item(), int) else value
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return list(map(_tagged, value))
    if isinstance(value, dict):
        if _TAG not in value and all(isinstance(key, str) for key in value):
            return {key: _tagged(item) for key, item in value.items()}
        return {_TAG: ["dict", [list(map(_tagged, pair)) for pair in value.items()]]}
    return {_TAG: _described(value)}


def _described(value: Any) -> list[Any]:
    """The name of a value's type, and the content from which its reader rebuilds it."""
    for kind in (tuple, set, frozenset):
        if isinstance(value, kind):
            return [kind.__name__, list(map(_tagged, value))]
    match value:
        case datetime() | time() if value == value:  # pandas's NaT differs from itself.
            parts = [value.isoformat(), getattr(value.tzinfo, "key", None), value.fold]
            return ["time" if isinstance(value, time) else "datetime", parts]
        case date() if value == value:
            return ["date", value.isoformat()]
        case timedelta():
            return ["timedelta", [value.days, value.seconds, value.microseconds]]
        case UUID():
            return ["uuid", str(value)]
        case Decimal():
            return ["decimal", str(value)]
        case Path():
            return ["path", str(value)]
        case PurePath():
            flavour = "posix" if isinstance(value, PurePosixPath) else "windows"
            return [f"{flavour} path", str(value)]
        case bytes():
            return ["bytes", b64encode(value).decode()]
        case np.ndarray() if value.dtype.kind in "biufU" and not np.ma.isMaskedArray(value):
            return ["array", [value.dtype.str, list(value.shape), value.ravel().tolist()]]
    raise TypeError(f"a {type(value).__name__}")


def _untagged(mapping: dict[str, Any]) -> Any:
    """The value that a JSON object stands for."""
    if _TAG not in mapping:
        return mapping
    name, content = mapping[_TAG]
    return _READERS[name](content)


_PLAIN = json.JSONDecoder()
_TYPED = json.JSONDecoder(object_hook=_untagged)
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


def to_bytes(text: str) -> bytes:
    """The text as UTF-8, lone surrogates included."""
    return text.encode("utf-8", "surrogatepass")


def to_text(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


def encode(value: Any) -> bytes:
    return to_bytes(_ENCODER.encode(_tagged(value)))


def decode(data: bytes) -> Any:
    return (_TYPED if b'{"$":' in data else _PLAIN).raw_decode(to_text(data))[0]


def encode_metadata(id: str, metadata: dict[str, Any]) -> bytes:
    """A passage's metadata as bytes, or a TypeError that names the key that cannot be stored."""
    try:
        return encode(metadata)
    except (TypeError, ValueError, RecursionError):
        for key, value in metadata.items():
            try:
                encode({key: value})
            except (TypeError, ValueError, RecursionError) as error:
                what = error if isinstance(error, TypeError) else "a value too long or too deep"
                raise TypeError(
                    f"Passage {id!r}: metadata key {key!r} holds {what}, which a file cannot "
                    "store. Convert it to text, a number, a date, a list or a dict, or remove it."
                ) from None
        raise
