"""The PostgreSQL readers pass the conformance suite, as does the older PGVector's."""

import pytest

from ..backends import LangChain, LangChainEmbeddings, backend
from ..both.test_readers import CORPUS, conforms
from ..both.test_vector_side import works_as_a_known_store
from .postgres import POSTGRES


@pytest.mark.parametrize("name", POSTGRES)
def test_our_readers_conform(name):
    conforms(backend(name, CORPUS))


@pytest.mark.filterwarnings("ignore")
async def test_the_older_class_attaches_by_itself(server):
    from langchain_community.vectorstores import PGVector

    store = LangChain("memory")
    options = {"options": f"-csearch_path={server.path}"}
    store.store, other = (
        PGVector(
            server.url.render_as_string(hide_password=False),
            LangChainEmbeddings(),
            collection_name=name,
            engine_args={"connect_args": options},
        )
        for name in ("kb", "other")
    )
    store.add(CORPUS)
    other.add_texts(["another collection's"], ids=[CORPUS[0].id])
    own = store.hybrid(search_kwargs={"filter": {"tenant": "t1"}})
    assert [hit.passage.metadata["tenant"] for hit in own.search("note")] == ["t1"] * 4
    await works_as_a_known_store(store)
    store.hybrid().delete([CORPUS[0].id])
    assert len(other.similarity_search("note")) == 1
    for each in (store.store, other):
        each._bind.dispose()
