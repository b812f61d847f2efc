"""A program that follows a released manual keeps working.

Each tests/data/examples-<release>.jsonl holds the Python examples of that release's README and
manual, one page to a line. Never edit one: if an example fails, the code has broken its promise.
"""

import json

import pytest

from ..test_docs import ROOT, run_examples

PAGES = [
    pytest.param(page["page"], page["examples"], id=f"{path.stem}/{page['page']}")
    for path in sorted((ROOT / "tests" / "data").glob("examples-*.jsonl"))
    for page in map(json.loads, path.read_text("utf-8").splitlines())
]


def test_the_first_release_is_stored_whole():
    first = [page.values[1] for page in PAGES if page.id.startswith("examples-0.1.0/")]
    assert (len(first), sum(map(len, first))) == (15, 39)


@pytest.mark.parametrize(("page", "examples"), PAGES)
def test_released_examples_run(page, examples, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if page == "opensearch.md":
        # The fixture skips without a server, and deletes the indexes afterwards.
        name = request.getfixturevalue("name")
        examples = [example.replace('"kb', f'"{name}') for example in examples]
    run_examples(page, examples)
