"""The examples in the docs run as they stand."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(page):
        names = {}
        for block in re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.S):
            exec(block, names)
        return names

    monkeypatch.chdir(tmp_path)
    return run


def test_index_files(run):
    assert run("index-files.md")["index"].search("AI")[0].id == "a2"


def test_the_recipe_sends_a_stable_tenth_to_a_second_version(run):
    page = run("versions.md")
    users = [f"user-{at}" for at in range(5000)]
    tenth = [user for user in users if page["retriever_for"](user) is page["trial"]]
    assert 450 < len(tenth) < 550
    # The same in every process, which Python's own hash is not.
    assert tenth[:3] == ["user-13", "user-16", "user-24"]

    def searches(version):
        return page["registry"].get_sample_value(
            "bm25_hybrid_searches_total", {"status": "ok", "version": version}
        )

    before = searches("live"), searches("synonyms")
    for user in users[:100]:
        status = page["retriever_for"](user).search("AI").status
        assert (status.version, status.bm25) == (
            ("synonyms", "matched") if user in tenth else (None, "no match")
        )
    tried = len(set(tenth) & set(users[:100]))
    assert (searches("live"), searches("synonyms")) == (before[0] + 100 - tried, before[1] + tried)
