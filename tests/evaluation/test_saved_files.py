"""Files as Windows, Excel and pandas save them. Only the embeddings are fake."""

import csv
import json
import subprocess
import sys

import pandas as pd
import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding
from llama_index.core import MockEmbedding, VectorStoreIndex
from llama_index.core.schema import TextNode

import langchain_bm25_hybrid
import llamaindex_bm25_hybrid
from bm25_hybrid import Analyzer, Index, Passage, UnknownIdWarning, read_questions
from examples import demo
from examples.loading import load_folder

SIMPLIFIED = ["退货率", "退款率", "年假", "年休假"]
TRADITIONAL = ["退貨率", "退款率", "伺服器", "主機"]
SAVED = [
    *((encoding, SIMPLIFIED) for encoding in ("utf-8", "utf-8-sig", "utf-16", "gbk", "gb18030")),
    ("big5", TRADITIONAL),
    ("gbk", TRADITIONAL),
    ("cp1252", ["Rückgabe", "Retoure", "Gebühr", "Entgelt"]),
    # Valid UTF-8 that looks more like text in another encoding.
    ("utf-8", ["é", "è", "ö", "ü"]),
    ("utf-8", ["ß°", "Жé", "ñö", "ç"]),
]


def saved(path, text, encoding="utf-8"):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text, encoding, newline="\r\n")
    return path


def labels(given, **arguments):
    return {question.text: question.relevant for question in read_questions(given, **arguments)}


def sheet(folder, *rows):
    with (folder / "sheet.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("question", "relevant"), *rows])
    return folder / "sheet.csv"


@pytest.mark.parametrize(("encoding", "words"), SAVED)
def test_short_files_read_like_clean_ones(tmp_path, encoding, words):
    groups = "{}, {}\n{}, {}".format(*words)
    analyzer = Analyzer(
        synonyms=saved(tmp_path / "docs" / "synonyms.txt", groups, encoding),
        words=saved(tmp_path / "words.txt", " 5 n\n".join(words), encoding),
    )
    assert analyzer.same_as(Analyzer(synonyms=[words[:2], words[2:]], words=words))
    rows = "question,relevant\n" + "".join(f"{word},a1\n" for word in words)
    assert list(labels(saved(tmp_path / "a.csv", rows, encoding))) == words
    assert [chunk.page_content for chunk in load_folder(tmp_path / "docs").chunks] == [groups]


def test_one_chinese_row_in_a_long_english_sheet(tmp_path):
    rows = [f"What does error {n} mean?" for n in range(300)]
    rows[50] = "华东区上个季度的退货率是多少？"
    text = "question,relevant\n" + "".join(f"{row},a1\n" for row in rows)
    assert list(labels(saved(tmp_path / "a.csv", text, "gbk"))) == rows


def test_a_named_encoding_overrides_detection_and_is_not_kept(tmp_path):
    path = saved(tmp_path / "docs" / "a.txt", "возврат, отмена\nотпуск, отдых", "cp1251")
    with pytest.raises(ValueError, match=r"a\.txt is not text in .*encoding="):
        Analyzer(synonyms=path)
    for wrong in ("utf-8", "no such"):
        with pytest.raises(ValueError, match=f"cannot be read as {wrong}.*encoding="):
            Analyzer(synonyms=path, encoding=wrong)
    plain = Analyzer(synonyms=[["возврат", "отмена"], ["отпуск", "отдых"]])
    named = Analyzer(synonyms=path, encoding="cp1251")
    assert named.same_as(plain)
    assert Analyzer().with_options(synonyms=path, encoding="cp1251").settings == plain.settings
    Index(tmp_path / "a.db", analyzer=named).close()
    with Index(tmp_path / "a.db") as index:
        index.upsert([Passage("a", "отдых")])
        assert index.search("отпуск")[0].id == "a"

    questions = saved(tmp_path / "a.csv", "question,relevant\nвозврат,a1", "cp1251")
    assert labels(questions, encoding="cp1251") == {"возврат": {"a1": 1}}
    assert "--encoding" in load_folder(path.parent).notes[0]
    encoding = demo.parse_arguments(["--encoding", "cp1251"]).encoding
    assert "отпуск" in load_folder(path.parent, encoding=encoding).chunks[0].page_content


def test_the_detector_is_imported_only_to_read_a_file():
    code = (
        "import sys; from bm25_hybrid import Analyzer, read_questions; Analyzer(words=['a']);"
        "read_questions({'q': 'a'}); assert 'charset_normalizer' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("cell", "ids"),
    [
        *((cell, ["a1", "a2"]) for cell in ("a1, a2", "a1、a2", "a1，a2，", "a1；a2", "[a1, a2]")),
        *((cell, ["a1", "a2"]) for cell in ("['a1', 'a2']", '["a1","a2"]', "['a1' 'a2']")),
        ("[‘a1’, ‘a2’]", ["a1", "a2"]),
        ("[1, 2]", ["1", "2"]),
        ("['Li, Na', 'a;b']", ["Li, Na", "a;b"]),
        ("Q1, final.pdf, b.md", ["Q1, final.pdf", "b.md"]),
        ("[草稿]退货、换货.docx", ["[草稿]退货、换货.docx"]),
        ("{'a1': 1, 'a2': 0}", ["a1"]),
        ("[]", []),
    ],
)
def test_a_cell_may_hold_several_ids(tmp_path, cell, ids):
    path = sheet(tmp_path, ("q", cell))
    assert labels(path) == labels(pd.read_csv(path)) == {"q": dict.fromkeys(ids, 1)}


@pytest.mark.parametrize("adapter", ["langchain", "llamaindex"])
def test_the_retriever_tells_which_commas_belong_to_an_id(tmp_path, adapter):
    ids, source = ["Li, Na", "Li", "Na", "a1", "b.md", "[7]"], {"source": "退货、换货"}
    if adapter == "langchain":
        retriever = langchain_bm25_hybrid.HybridRetriever.from_texts(
            ids, DeterministicFakeEmbedding(size=8), ids=ids, metadatas=[source] * len(ids)
        )
    else:
        nodes = [TextNode(id_=id, text=id, metadata=source) for id in ids]
        index = VectorStoreIndex(nodes, embed_model=MockEmbedding(8))
        retriever = llamaindex_bm25_hybrid.HybridRetriever.from_index(index)
    meant = {
        "Li, Na": {"Li, Na"},
        "Na, Li": {"Na", "Li"},
        "a1, Li, Na": {"a1", "Li, Na"},
        "a1, b.md": {"a1", "b.md"},
        "gone, b.md": {"b.md"},
        "退货、换货": {"退货、换货"},
        "[7]": {"[7]"},
    }
    path = sheet(tmp_path, *((cell, cell) for cell in meant), ("two", "Li, Na"), ("two", "a1"))
    for given in (path, read_questions(path), pd.read_csv(path)):
        with pytest.warns(UnknownIdWarning):
            report = retriever.evaluate(given)
        found = {question.text: set(question.relevant) for question in report.questions}
        assert found == meant | {"two": {"Li, Na", "a1"}}
        assert list(report.unknown) == ["gone"]


def beir(folder, qrels):
    queries = [json.dumps({"_id": id, "text": f"q{id}"}) for id in "12"]
    saved(folder / "queries.jsonl", "\n".join(queries))
    saved(folder / "qrels" / "test.tsv", qrels, "utf-16")
    return folder


@pytest.mark.parametrize(
    "qrels",
    [
        "1\t7\t2\n2\t8\t1",
        "问题\t文档\t分数\n1\t7\t2\n2\t8\t1\n",
        '"query-id"\t"corpus-id"\t"score"\n"1"\t"7"\t"2"\n"2"\t"8"\t"1"\n',
        "Labels\n\nScore\tDoc ID\tquery_id\n2\t7\t1\n\t\t\n1.0\t8\t2\n",
        "\tquery-id\tcorpus-id\tscore\tnote\n0\t1\t7\t2\tsure\n1\t2\t8\t1\n",
        "query-id,corpus-id,score\n1,7,2\n2,8,1\n",
        "1\t7\t2\t5\n2\t8\t1\t5\n",
        "1\t0\t7\t2\n2\t0\t8\t1\n",
        "1 Q0  7 2\n2 Q0  8 1\n",
    ],
)
def test_qrels_in_other_layouts(tmp_path, qrels):
    assert labels(beir(tmp_path, qrels)) == {"q1": {"7": 2}, "q2": {"8": 1}}


@pytest.mark.parametrize("row", ["2\tb", "2\tb\thigh", "2\t\t1"])
def test_a_bad_row_of_qrels_is_named(tmp_path, row):
    with pytest.raises(ValueError, match="line 2: expected a query id"):
        read_questions(beir(tmp_path, f"1\ta\t2\n{row}\n"))
