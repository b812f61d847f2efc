"""Every Python example in the READMEs and the manual runs, and every link leads somewhere."""

import json
import re
from pathlib import Path

import pytest

from .backends import backend, passage

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
CORPUS = [
    passage(n, text, tenant="acme")
    for n, text in enumerate(["华东区退货率为3.5%", "第二十三条 报销", "ECONNRESET"])
]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def run_examples(page_name, sources):
    """Run one page's examples in order, and return the names that they define."""
    # What a reader is taken to have already.
    names = {
        "__name__": "example",
        "vector_store": backend("langchain/memory", CORPUS).store,
        "vector_index": backend("llamaindex/memory", CORPUS).index,
    }
    for source in sources:
        exec(compile(source, page_name, "exec"), names)
    return names


@pytest.mark.parametrize(
    # tests/contract runs the page that needs a server.
    "page",
    [page for page in PAGES if examples(page) and page.stem != "opensearch"],
    ids=lambda page: page.name,
)
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run_examples(page.name, examples(page))
    if page.name == "ranking.md":
        assert f"```text\n{capsys.readouterr().out}```" in page.read_text("utf-8")


def test_the_recipe_sends_a_stable_tenth_to_a_second_version(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recipe = run_examples("index-files.md", examples(ROOT / "docs" / "index-files.md"))
    users = [f"user-{number}" for number in range(5000)]
    tenth = [user for user in users if recipe["retriever_for"](user) is recipe["trial"]]
    assert 450 < len(tenth) < 550
    # The same in every process, which Python's own hash is not.
    assert tenth[:3] == ["user-13", "user-16", "user-24"]

    def searches(version):
        labels = {"status": "ok", "version": version}
        return recipe["registry"].get_sample_value("bm25_hybrid_searches_total", labels) or 0

    live, trial = searches("live"), searches("synonyms")
    for user in users[:100]:
        status = recipe["retriever_for"](user).search("AI").status
        assert (status.version, status.bm25) == (
            ("synonyms", "matched") if user in tenth else (None, "no match")
        )
    tried = len(set(tenth) & set(users[:100]))
    assert (searches("live"), searches("synonyms")) == (live + 100 - tried, trial + tried)


def prose(page):
    """The Markdown of a page or a notebook, without its code blocks."""
    text = page.read_text("utf-8")
    if page.suffix == ".ipynb":
        cells = [cell for cell in json.loads(text)["cells"] if cell["cell_type"] == "markdown"]
        text = "\n".join("".join(cell["source"]) for cell in cells)
    return re.sub(r"^```.*?^```", "", text, flags=re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", PAGES + NOTEBOOKS, ids=lambda page: page.name)
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


def test_the_readme_lists_every_page():
    for page in ROOT.glob("docs/*.md"):
        assert f"(docs/{page.name})" in prose(ROOT / "README.md")
