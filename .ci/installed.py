"""Use an installed copy with one framework or none: `installed.py core|langchain|llamaindex`."""

import importlib
import sys
import tempfile
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

from bm25_hybrid import Analyzer, Index, Passage

extra = sys.argv[1]
texts = ["食堂菜单", "华东区退货率为3.5%"]

assert "site-packages" in str(files("bm25_hybrid"))
assert files("bm25_hybrid").joinpath("py.typed").is_file()
assert find_spec("shared") is None

with tempfile.TemporaryDirectory() as folder:
    synonyms = Path(folder, "synonyms.txt")
    synonyms.write_text("退货率, 退款率\n年假, 年休假\n", encoding="gbk")
    index = Index(analyzer=Analyzer(synonyms=synonyms))
index.upsert(Passage(text, text) for text in texts)
best = index.search("退货率")[0].id
assert index.search("colour waranty").missing == ("colour", "waranty")  # It reads both word lists.
assert index.search("退款率").missing == ()

for name, framework in {"langchain": "langchain_core", "llamaindex": "llama_index"}.items():
    assert (find_spec(framework) is not None) == (name == extra)
    try:
        adapter = importlib.import_module(f"{name}_bm25_hybrid")
    except ImportError as error:
        assert name != extra and f"the {name} extra" in str(error), error  # noqa: PT017, PT018
        continue
    assert files(adapter).joinpath("py.typed").is_file()
    if name == "langchain":
        from langchain_core.embeddings import DeterministicFakeEmbedding

        retriever = adapter.HybridRetriever.from_texts(texts, DeterministicFakeEmbedding(size=8))
        best = retriever.invoke("退货率")[0].page_content
    else:
        from llama_index.core import MockEmbedding, VectorStoreIndex
        from llama_index.core.schema import TextNode

        nodes = [TextNode(text=text) for text in texts]
        vectors = VectorStoreIndex(nodes, embed_model=MockEmbedding(8))
        best = adapter.HybridRetriever.from_index(vectors).retrieve("退货率")[0].text

assert best == texts[1]
print(f"{extra}: installed and working")
