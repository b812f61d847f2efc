import json
from types import SimpleNamespace

import pandas as pd
import pytest

from bm25_hybrid import read_questions

EXPECTED = [("华东区退货率", {"007": 1, "a, b.md": 1}), ("E03; why?", {"12": 1}), ("天气", {})]
LABELS = {text: list(grades) for text, grades in EXPECTED}
DATASET = {
    "queries": {f"q{n}": text for n, text in enumerate(LABELS)},
    "corpus": {},
    "relevant_docs": {f"q{n}": ids for n, ids in enumerate(LABELS.values())},
}
RECORDS = [{"question": text, "relevant": ids} for text, ids in LABELS.items()]


def read(given, **arguments):
    return [(each.text, each.relevant) for each in read_questions(given, **arguments)]


def saved(folder, name, text, encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return folder / name


@pytest.mark.parametrize(
    "given",
    [LABELS, RECORDS, LABELS.items(), DATASET, SimpleNamespace(**DATASET), pd.DataFrame(RECORDS)],
    ids=lambda given: type(given).__name__,
)
def test_objects(given):
    assert read(given) == EXPECTED


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", json.dumps(DATASET)),
        ("a.jsonl", "\ufeff" + "\r\n\r\n".join(map(json.dumps, RECORDS))),
        ("a.csv", 'question,relevant\n华东区退货率,"007; a, b.md"\nE03; why?,12\n天气,none'),
        (
            "a.CSV",
            '\ufeffsep=;\r\n评测;\r\n\r\n问题;相关文档\r\n华东区退货率;007\r\n;\r\n"E03; why?"; 12 \r\n天气;无\r\n华东区退货率;a, b.md\r\n',
        ),
        (
            "a.tsv",
            'Source\tRelevant \tQuery\nmail\t"007\na, b.md"\t华东区退货率\n\t12\tE03; why?\t\n\tNone\t天气\n',
        ),
    ],
)
def test_files(tmp_path, name, text):
    assert read(saved(tmp_path, name, text)) == EXPECTED


def test_kinds_and_grades(tmp_path):
    path = saved(tmp_path, "a.csv", "question,relevant,grade,kind\nq,a,2,faq\nq,b,0,\nq,c,1,\n")
    (question,) = read_questions(path)
    assert (question.relevant, question.kind) == ({"a": 2, "c": 1}, "faq")


def test_a_beir_folder_gives_one_split(tmp_path):
    (tmp_path / "qrels").mkdir()
    rows = [{"_id": 1, "text": "same"}, {"_id": "2", "text": "same"}, {"_id": "3", "text": "train"}]
    saved(tmp_path, "queries.jsonl", "\n".join(map(json.dumps, rows)))
    saved(tmp_path, "qrels/dev.tsv", "query-id\tcorpus-id\tscore\n1\ta\t2\n1\tb\t0\n2\tc\t1\n")
    assert read(tmp_path, split="dev") == [("same", {"a": 2}), ("same", {"c": 1})]
    with pytest.raises(FileNotFoundError, match="here: dev"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "q,a\n", "needs a header row"),
        ("a.csv", "title\nquestion,relevant\nq,\n", "line 3: 'q' has no id"),
        ("a.csv", "question,relevant\nq,a\n,b\n", "line 3: The question is blank"),
        ("a.csv", "question,relevant\nwhy, then,a\n", "line 2: There are more cells"),
        ("a.csv", 'question,relevant\nq,"a\nr,b\n', "quotation marks"),
        ("a.csv", "question,source,doc_id\nq,a,b\n", "'source' and 'doc_id' could each be"),
        ("a.csv", "question,relevant,grade\nq,a,high\n", "line 2: The grade 'high'"),
        ("a.csv", "question,relevant,grade\nq,a,\n", "line 2: The grade ''"),
        ("a.csv", "question,relevant\n", "no questions"),
        ("a.jsonl", '{"question": "q", "relevant": null}', "line 1: 'q' has the label None"),
        ("a.jsonl", '\n{"question": "q"}', "line 2: A question must look like"),
        ("a.jsonl", "{", "line 1: .* one JSON object on each line"),
        ("a.xlsx", "", "CSV UTF-8"),
    ],
)
def test_errors_name_the_line_and_the_remedy(tmp_path, name, text, message):
    with pytest.raises(ValueError, match=message):
        read(saved(tmp_path, name, text))


def test_a_sheet_means_the_same_when_pandas_has_read_it(tmp_path):
    text = 'question,relevant\n华东区退货率,"007; a, b.md"\nE03; why?,12\n天气,none'
    assert read(pd.read_csv(saved(tmp_path, "a.csv", text))) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8", "gb18030"])
def test_a_byte_order_mark_is_dropped_in_any_encoding(tmp_path, encoding):
    path = saved(tmp_path, "a.csv", "\ufeff问题,相关文档\n退货率,a\n", encoding)
    assert read(path, encoding=encoding) == [("退货率", {"a": 1})]


def test_what_would_be_misread_is_refused(tmp_path):
    for given in (RECORDS[0], {"question": ["a", "b"], "relevant": ["1", "2"]}):
        with pytest.raises(ValueError, match="one record, or like columns"):
            read(given)
    with pytest.raises(ValueError, match="Only a BEIR folder has splits"):
        read(saved(tmp_path, "a.json", json.dumps(DATASET)), split="dev")
    with pytest.raises(FileNotFoundError, match="no file or folder"):
        read(tmp_path / "scifact")
