"""Every Python example in the README and the manual runs, and every link leads somewhere."""

import re
from pathlib import Path

import pytest

from .backends import backend, passage

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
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
    if page.name == "explain.md":
        assert f"```text\n{capsys.readouterr().out}```" in page.read_text("utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
    ):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings
            ]
