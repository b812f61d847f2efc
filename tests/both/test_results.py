"""A search's result as JSON, from a web route, in a terminal and in a notebook."""

import datetime
import json
import pickle
import threading
from pathlib import PurePosixPath

import numpy as np
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from bm25_hybrid import Hit, Index, Passage, SearchResult

from ..backends import IN_MEMORY, backend, filler, passage, uid

CORPUS = [*filler(8), passage("answer", "华东区退货率为 4.2%", source="reports/q3.md")]


@pytest.fixture(params=IN_MEMORY)
def retriever(request):
    return backend(request.param, CORPUS).hybrid()


def test_a_result_as_a_dict(retriever):
    result = retriever.search("华东区退货率 E9999")
    data = json.loads(json.dumps(result.to_dict()))
    assert data.keys() == {"hits", "status", "strength", "missing", "read_as"}
    assert (data["missing"], data["strength"]) == (["E9999"], result.strength)
    assert data["status"]["vector"] == "answered"
    assert data["hits"] == [hit.to_dict() for hit in result]
    best = data["hits"][0]
    assert (best["id"], best["text"]) == (uid("answer"), "华东区退货率为 4.2%")
    assert (best["metadata"]["source"], best["bm25_rank"]) == ("reports/q3.md", 1)
    assert best["vector_share"] + best["bm25_share"] == pytest.approx(best["score"])


def test_a_route_returns_a_result_or_a_hit_whether_annotated_or_not(retriever):
    app, result = FastAPI(), retriever.search("华东区退货率")
    app.get("/result")(lambda: result)
    app.get("/hit")(lambda: result[0])
    app.get("/nested")(lambda: {"found": result})
    app.get("/typed-result", response_model=SearchResult)(lambda: result)
    app.get("/typed-hits", response_model=list[Hit])(lambda: result.hits)

    client, whole = TestClient(app), result.to_dict()
    assert client.get("/result").json() == client.get("/typed-result").json() == whole
    assert client.get("/nested").json() == {"found": whole}
    assert client.get("/hit").json() == whole["hits"][0]
    assert client.get("/typed-hits").json() == whole["hits"]
    assert client.get("/openapi.json").status_code == 200


def test_metadata_as_loaders_leave_it_becomes_json():
    metadata = {
        "day": datetime.date(2024, 5, 1),
        "file": PurePosixPath("a/b.md"),
        "page": np.int64(3),
        "box": np.array([0.5, np.nan]),
        "empty": float("nan"),
        "nested": {1: ("x",)},
    }
    data = Hit(Passage("a", "text", metadata | {"lock": threading.Lock()}), 1.0).to_dict()
    assert "lock" in data["metadata"].pop("lock")
    assert json.loads(json.dumps(data, allow_nan=False))["metadata"] == {
        "day": "2024-05-01",
        "file": "a/b.md",
        "page": 3,
        "box": [0.5, None],
        "empty": None,
        "nested": {"1": ["x"]},
    }


def test_a_result_shows_text_source_and_both_ranks(retriever):
    result = retriever.search("华东区退货率 E9999")
    header, best, *_, note = str(result).splitlines()
    assert header.split() == ["Source", "Text", "Score", "Vector", "rank", "BM25", "rank"]
    ranks = [str(result[0].vector_rank), "1"]
    assert best.split() == [
        "reports/q3.md",
        "华东区退货率为",
        "4.2%",
        f"{result[0].score:.3f}",
        *ranks,
    ]
    assert note == "Not found: E9999."
    for shown in (repr(result[0]), result[0]._repr_html_(), result._repr_html_()):
        assert "reports/q3.md" in shown
        assert "华东区退货率为 4.2%" in shown
    assert "bm25_rank=1" in repr(result[0])


def test_users_text_stays_text_when_shown():
    index = Index()
    index.upsert([Passage("a", "alpha <script>\x1b[2J\nnext", {"source": "<img src=x>"})])
    result = index.search("alpha")
    assert "<script" not in result._repr_html_()
    assert "<img" not in result[0]._repr_html_()
    assert "\x1b" not in str(result) + repr(result[0])
    assert str(index.search("omega")) == "No hits.\n\nNot found: omega."


def test_a_result_is_still_a_list(retriever):
    result = retriever.search("华东区退货率")
    copy = pickle.loads(pickle.dumps(result))
    assert (copy, copy.status) == (list(result), result.status)
    assert result.hits == result[:]


def test_a_null_source_gives_way_to_the_next_key():
    hit = Hit(Passage("a", "text", {"source": None, "file_name": "q3.md"}), 1.0)
    assert "source='q3.md'" in repr(hit)
