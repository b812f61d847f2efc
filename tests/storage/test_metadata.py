import enum
import threading
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import Path, PurePosixPath, PureWindowsPath
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from bm25_hybrid import Index, Passage

from .. import internals
from .helpers import ids, make

BERLIN = ZoneInfo("Europe/Berlin")
VALUES = [
    *(None, True, 0, -(2**80), 1.0, -0.0, float("inf"), float("nan"), "", "华东\0\ud800😀", b"\xff\0"),
    *(date(2024, 3, 12), datetime(2024, 3, 12, 1, 2, 3, 4), datetime(2024, 3, 12, tzinfo=UTC)),
    datetime(2024, 3, 12, tzinfo=timezone(timedelta(hours=8))),
    datetime(2024, 10, 27, 2, 30, tzinfo=BERLIN, fold=1),
    *(time(9, 30), time(9, 30, tzinfo=BERLIN), timedelta(-1, 2, 3), UUID(int=7), Decimal("1.10")),
    *(Path("a/b"), PurePosixPath("/a"), PureWindowsPath("C:/a")),
    *((), (1, (2, [3])), [date(2024, 1, 1)], {1}, frozenset({(1, 2)}), {}, {1: "a", (2,): None}),
    *({"$": ["uuid", "x"]}, {"a": 1, "$": 2}, '{"$":["date","2024-01-01"]}'),
    *(np.arange(6, dtype=np.float32).reshape(2, 3), np.array(["华东"]), np.zeros((0, 2))),
]  # fmt: skip
TWINS = [
    (np.int8(3), 3),
    (np.float32(0.5), 0.5),
    (np.bool_(True), True),
    (np.str_("华"), "华"),
    (np.datetime64("2024-03-12"), date(2024, 3, 12)),
    (np.datetime64("2024-03-12T01:02:03", "ns"), datetime(2024, 3, 12, 1, 2, 3)),
    (np.timedelta64(2_000, "ns"), timedelta(microseconds=2)),
    (enum.StrEnum("Kind", ["faq"]).faq, "faq"),
]
LOOP = []
LOOP.append(LOOP)
REFUSED = {
    "object": object(),
    "lock": threading.Lock(),
    "nested function": {"a": [len]},
    "complex": 1j,
    "enum": enum.Enum("Kind", ["faq"]).faq,
    "object array": np.array([None]),
    "masked array": np.ma.array([1, 2], mask=[0, 1]),
    "endless number": 10**5000,
    "loop": LOOP,
}


def test_values_come_back_with_their_types(path):
    pairs = [*((value, value) for value in VALUES), *TWINS]
    make(
        path,
        [Passage(str(number), "text", {"value": given}) for number, (given, _) in enumerate(pairs)],
    )
    assert [repr(passage.metadata["value"]) for passage in Index(path)] == [
        repr(back) for _, back in pairs
    ]


def test_any_id_text_and_key_come_back(path):
    passages = [
        Passage("a\0b", "x\0y \ud800", {"$": 1}),
        Passage("a", "", {3: 4}),
        Passage("\udc00", "😀"),
    ]
    make(path, passages)
    assert Index(path).get(ids(passages)) == passages


def test_filters_see_the_stored_types(path):
    make(
        path,
        [
            Passage(str(day), "发票", {"day": date(2024, 3, day), "key": UUID(int=day)})
            for day in (1, 2, 3)
        ],
    )
    filter = {"day": {"$gt": date(2024, 3, 1)}, "key": {"$ne": UUID(int=3)}}
    assert ids(Index(path).search("发票", filter=filter)) == ["2"]


@pytest.mark.parametrize("name", REFUSED)
@pytest.mark.parametrize("before", [0, 5], ids=["first chunk", "later chunk"])
def test_what_cannot_be_stored_is_refused_by_key(path, monkeypatch, name, before):
    internals.set_limits(monkeypatch, write_rows=2)
    index = Index(path)
    index.upsert([old := Passage("0", "old")])
    good = [Passage(str(number), "new") for number in range(before)]
    with pytest.raises(TypeError, match="'bad': metadata key 'culprit'"):
        index.edit([*good, Passage("bad", "new", {"fine": 1, "culprit": REFUSED[name]})], ["0"])
    assert list(index) == list(Index(path)) == [old]
