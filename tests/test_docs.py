"""Every Python example in the READMEs and the manual runs, and every link leads somewhere."""

import asyncio
import json
import re
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from langchain.agents import create_agent
from langchain_core.documents import Document
from langchain_core.language_models import FakeListChatModel
from langgraph.checkpoint.memory import InMemorySaver

from .backends import LlamaEmbedding, backend, filler, passage
from .tools.scripted import Chat, llama_llm

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
CORPUS = [
    passage(n, text, tenant="acme")
    for n, text in enumerate(["华东区退货率为3.5%", "第二十三条 报销", "ECONNRESET"])
]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def run_examples(page_name, sources, **given):
    """Run one page's examples in order, and return the names that they define."""
    # What a reader is taken to have already.
    names = {
        "__name__": "example",
        "vector_store": backend("langchain/memory", CORPUS).store,
        "vector_index": backend("llamaindex/memory", CORPUS).index,
        "llm": llama_llm(),
        **given,
    }
    for source in sources:
        exec(compile(source, page_name, "exec"), names)
    return names


@pytest.mark.parametrize(
    # tests/contract runs the page that needs a server, and each recipe has its own test below.
    "page",
    [page for page in PAGES if examples(page) and page.stem not in ("opensearch", "recipes")],
    ids=lambda page: page.name,
)
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run_examples(page.name, examples(page))
    if page.name == "ranking.md":
        assert f"```text\n{capsys.readouterr().out}```" in page.read_text("utf-8")


def test_the_agent_of_the_manual_cites_only_its_tenant():
    answer = run_examples("agents.md", examples(ROOT / "docs" / "agents.md"))["answer"]
    _, citations = asyncio.run(answer("ECONNRESET", "acme"))
    assert (citations[0].text, citations.flagged) == ("ECONNRESET", [])
    assert asyncio.run(answer("ECONNRESET", "rival"))[1] == []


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


@pytest.fixture
def recipe(tmp_path, monkeypatch):
    """Runs the one example of the Recipes page that holds a word, and returns its names."""
    monkeypatch.chdir(tmp_path)

    def run(word, **given):
        (source,) = (code for code in examples(ROOT / "docs" / "recipes.md") if word in code)
        return run_examples("recipes.md", [source], **given)

    return run


# The vectors mean nothing, so among these only BM25 can find a passage.
CROWDED = [*CORPUS, *filler(200, tenant="acme")]


def test_the_service_keeps_tenants_apart_through_edits_and_deletions(recipe):
    store = backend("langchain/memory").store
    app = recipe("FastAPI", vector_store=store, api_keys={"a": "acme", "r": "rival"})["app"]
    acme, rival, stranger = (TestClient(app, headers={"x-api-key": key}) for key in "arx")

    def found(client):
        return [hit["page_content"] for hit in client.get("/search", params={"q": "年假"}).json()]

    for client, text in [(acme, "年假为五天"), (rival, "年假为七天"), (acme, "年假为十天")]:
        client.put("/files/手册.md", json={"text": text}).raise_for_status()
    assert (found(acme), found(rival)) == (["年假为十天"], ["年假为七天"])
    assert acme.put("/files/手册.md", json={"text": " "}).status_code == 422
    acme.delete("/files/手册.md").raise_for_status()
    assert (found(acme), found(rival)) == ([], ["年假为七天"])
    assert stranger.get("/search", params={"q": "年假"}).status_code == 401


def test_a_code_in_one_chunk_finds_its_whole_parent_once(recipe):
    texts = [
        f"ERR-{4200 + number} is a fault. {'Routine words. ' * 30}" * 2 for number in range(40)
    ]
    store, documents = backend("langchain/memory").store, list(map(Document, texts))
    names = recipe("ParentDocumentRetriever", vector_store=store, documents=documents)
    found = [parent.page_content for parent in names["retriever"].invoke("ERR-4217")]
    assert (found[0], len(found), len(set(found))) == (texts[17], 5, 5)

    # An agent's citation of a parent is checked against the docstore.
    tools = names["retriever"].as_tools()
    agent = create_agent(Chat(), tools, checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "1"}}
    agent.invoke({"messages": [("user", "ERR-4217")]}, config)
    messages = agent.get_state(config).values["messages"]
    citations = tools.check(messages[-1].text, messages)
    assert (citations[0].text, citations.flagged) == (texts[17], [])
    docstore = names["parents"].docstore
    docstore.mdelete(list(docstore.yield_keys()))
    assert {citation.status for citation in tools.check(messages[-1].text, messages)} == {"stale"}


def test_multi_query_joins_one_tenants_searches_without_repeats(recipe):
    store = backend("langchain/memory", [*CROWDED, passage("r", "ECONNRESET!", tenant="rival")])
    model = FakeListChatModel(responses=["华东区退货率\n退货率\n第23条"])
    search = recipe("MultiQueryRetriever", vector_store=store.store, model=model)["search"]
    found = [document.page_content for document in search("ECONNRESET", "acme")]
    assert {wanted.text for wanted in CORPUS} <= set(found) <= {own.text for own in CROWDED}
    assert len(found) == len(set(found))


def test_the_chats_search_for_the_rewritten_question(recipe):
    model = FakeListChatModel(responses=["3.5%", "第23条", "可以报销"])
    store = backend("langchain/memory", CROWDED).store
    chat, history = recipe("chat_history", vector_store=store, model=model)["chat"], []
    assert chat("华东区退货率", history)[1][0].page_content == CORPUS[0].text
    answer, passages = chat("那条规定呢？", history)
    assert (answer, passages[0].page_content, len(history)) == ("可以报销", CORPUS[1].text, 4)

    llm = llama_llm(lambda question, replies: "ECONNRESET")
    index = backend("llamaindex/memory", CROWDED).index
    engine = recipe("ChatEngine", vector_index=index, llm=llm)["engine"]
    assert engine.chat("华东区退货率").source_nodes[0].text == CORPUS[0].text
    assert engine.chat("And that error?").source_nodes[0].text == "ECONNRESET"


def test_the_agent_resumes_with_nothing_but_its_checkpoint(recipe):
    store = backend("langchain/memory", [*CORPUS, passage("r", "ECONNRESET!", tenant="rival")])
    saver = InMemorySaver()

    def ask(model, tenant):
        names = recipe("create_agent", vector_store=store.store, model=model, checkpointer=saver)
        return names["ask"]("ECONNRESET", names["User"](tenant), "1")

    answer, citations = ask(Chat(), "acme")
    assert (citations[0].text, len(citations), citations.flagged) == ("ECONNRESET", 3, [])
    repeats = Chat(script=lambda question, replies: answer)
    assert ask(repeats, "acme")[1] == citations
    assert {citation.status for citation in ask(repeats, "rival")[1]} == {"not retrieved"}
    assert [citation.text for citation in ask(Chat(), "rival")[1]] == ["ECONNRESET!"]
    store.delete([CORPUS[2].id])
    assert [citation.status for citation in ask(repeats, "acme")[1].flagged] == ["stale"]


def test_the_retriever_follows_the_ingestion_pipeline(recipe, tmp_path):
    names = recipe("IngestionPipeline", embed_model=LlamaEmbedding())
    folder = tmp_path / "manuals"
    folder.mkdir()
    for number in range(80):
        (folder / f"{number}.txt").write_text(f"routine note {number}")

    def ingested(query):
        names["ingest"](folder)
        return [hit.text for hit in names["retriever"].retrieve(query)]

    (folder / "pump.txt").write_text("ERR-4201 means a blocked pump")
    assert ingested("ERR-4201")[0] == "ERR-4201 means a blocked pump"
    (folder / "pump.txt").write_text("ERR-7733 means a dry pump")
    assert ingested("ERR-7733")[0] == "ERR-7733 means a dry pump"
    assert not any("ERR-4201" in text for text in ingested("ERR-4201"))
    (folder / "pump.txt").unlink()
    assert not any("pump" in text for text in ingested("ERR-7733 pump"))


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
