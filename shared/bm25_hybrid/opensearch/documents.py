"""A passage as an OpenSearch document, and the mapping that holds it."""

import os
import string
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256

import numpy as np

from ..analysis.terms import Keys, Occurrences
from ..passage import Passage, digest, locator
from ..segments import codec
from ..segments.segment import checksum, field_occurrences
from ..segments.settings import Settings
from ..segments.sqlite.tables import encoded
from .cluster import Json
from .filter_tokens import filter_tokens

FORMAT = 1
BUCKETS = 1024
RECORD = ["id", "record", "origin"]
"""The fields that `passage_in` needs."""

_DIGITS = np.frombuffer(f"{string.digits}{string.ascii_letters}-_".encode(), np.uint8)
_SHIFTS = np.arange(48, -1, -6, dtype=np.uint64)
_MOST_REPEATS = 10


def tokens(keys: Keys | Sequence[int]) -> str:
    """Term keys as words of nine characters, each followed by a space."""
    words = np.full((len(keys), len(_SHIFTS) + 1), ord(" "), np.uint8)
    words[:, :-1] = _DIGITS[np.asarray(keys, np.uint64)[:, None] >> _SHIFTS & np.uint64(63)]
    return words.tobytes().decode()


def key_of(id: str) -> str:
    """A passage's `_id`. It is a hash, as an `_id` is limited to 512 bytes of valid Unicode."""
    return sha256(codec.to_bytes(id)).hexdigest()[:32]


def pack(data: bytes) -> str:
    """Bytes in Base64, as a binary field takes them."""
    return b64encode(data).decode()


def definition(settings: Settings, meta: Json) -> Json:
    """The settings and mapping of a new index."""
    unindexed = {"type": "long", "index": False}
    unsorted = {"type": "keyword", "doc_values": False}
    properties = {
        **dict.fromkeys(("id", "record", "origin", "digest"), {"type": "binary"}),  # noqa: RUF024
        "key": {"type": "keyword"},
        # The text's terms, and each field's as often as its weight says.
        "terms": {
            "type": "text",
            "analyzer": "whitespace",
            "index_options": "freqs",
            "similarity": "ours",
        },
        # For the terms of fields only: which fields hold them. The text is number 0.
        "places": unsorted,
        "facts": unsorted,  # The filter tokens.
        # "shelf" is the passage's bucket.
        **{name: {"type": "long"} for name in ("checksum", "locator", "shelf")},
        **dict.fromkeys(("stamp", "order"), unindexed),
        **{f"length{field}": unindexed for field in range(len(settings.indexed) + 1)},
    }
    similarity = {"type": "BM25", "k1": settings.scoring.k1, "b": settings.scoring.b}
    return {
        "settings": {"similarity": {"ours": similarity}},
        "mappings": {
            "dynamic": "strict",
            "_meta": meta,
            "_source": {"excludes": ["terms", "places", "facts"]},
            "properties": properties,
        },
    }


def id_in(source: Json) -> str:
    """The passage id in a document's source."""
    return codec.to_text(b64decode(source["id"]))


def passage_in(source: Json) -> Passage:
    """The passage in a document's source."""
    # Compact JSON has no line break of its own.
    metadata, text = b64decode(source["record"]).split(b"\n", 1)
    origin = codec.decode(b64decode(source["origin"])) if "origin" in source else None
    return Passage(id_in(source), codec.to_text(text), codec.decode(metadata), origin=origin)


def documents(passages: list[Passage], settings: Settings, orders: Iterable[int]) -> Iterator[Json]:
    """The document of each passage, with its place in the order of writing."""
    found = field_occurrences(passages, settings)
    fields = [_by_passage(found.get(name), len(passages)) for name in (None, *settings.indexed)]
    weights = settings.field_weights
    repeats = [min(max(round(weights.get(name, 1)), 1), _MOST_REPEATS) for name in settings.indexed]
    for row, (passage, order) in enumerate(zip(passages, orders, strict=False)):
        metadata, origin = encoded(passage)
        text, *others = (terms[row] for terms, _ in fields)
        places = {
            f"{field} {word}" for field, words in enumerate(others, 1) for word in words.split()
        }
        if places:
            shared = set("".join(others).split()).intersection(text.split())
            places.update(f"0 {word}" for word in shared)
        yield {
            "id": pack(codec.to_bytes(passage.id)),
            "record": pack(metadata + b"\n" + codec.to_bytes(passage.text)),
            **({} if origin is None else {"origin": pack(origin)}),
            "digest": pack(digest(passage)),
            "key": key_of(passage.id),
            "terms": text + "".join(map(str.__mul__, others, repeats)),
            "places": list(places),
            # The values are taken as they will be read back, which is what the real filter sees.
            "facts": filter_tokens(codec.decode(metadata)),
            "checksum": checksum(passage.text),
            "locator": locator(passage.id),
            "shelf": locator(passage.id) % BUCKETS,
            # The sum of the stamps shows any write. They are small, as sums are made in floats.
            "stamp": int.from_bytes(os.urandom(3)),
            "order": order,
            **{f"length{field}": lengths[row] for field, (_, lengths) in enumerate(fields)},
        }


def _by_passage(found: Occurrences | None, count: int) -> tuple[list[str], list[int]]:
    """The tokens and length that each of `count` passages has in one field."""
    if not found:
        return [""] * count, [0] * count
    ends = np.bincount(found.texts, minlength=count).cumsum()
    groups = np.split(found.keys[found.texts.argsort(kind="stable")], ends[:-1])
    return list(map(tokens, groups)), found.lengths.tolist()
