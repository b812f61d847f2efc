import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bm25_hybrid import Analyzer, Index, Passage

from .helpers import index_of
from .test_analysis import TEXTS

TEXT = "ﬁ ①華東區的退 款\n率为3.5%，见第二十三条；华东区"


@pytest.fixture
def index():
    analyzer = Analyzer(synonyms=[["退货率", "退款率"]])
    index = Index(analyzer=analyzer, metadata_boosts=[({"type": "faq"}, 1.3)])
    index.upsert(
        [
            Passage("a", TEXT, {"type": "faq", "tags": ["x", "华东区"]}),
            Passage("b", "华东区周报"),
            Passage("c", "Replacing batteries"),
        ]
    )
    return index


def test_the_score_is_broken_down_by_the_querys_own_words(index):
    hit = index.explain("华东区退货率 第23条").hits[0]
    assert [(word.word, word.synonym, word.frequency, word.doc_count) for word in hit.words] == [
        ("华东区", None, 3, 2),
        ("退货率", "退款率", 1, 1),
        ("第23条", None, 1, 1),
    ]
    assert [[TEXT[start:end] for start, end in word.spans] for word in hit.words] == [
        ["華東區", "华东区"],
        ["退 款\n率"],
        ["第二十三条"],
    ]
    assert hit.words[0].field_spans == {"tags[1]": [(0, 3)]}
    assert hit.words[2].idf == pytest.approx(math.log(1 + 2.5 / 1.5))
    assert (hit.boost, sum(word.score for word in hit.words)) == (1.3, pytest.approx(hit.score))


@pytest.mark.parametrize(
    ("expected", "options", "reason"),
    [
        ("a", {}, "returned"),
        ("z", {}, "not indexed"),
        ("b", {"filter": {"type": "faq"}}, "filtered out"),
        ("c", {}, "no word in common"),
        ("b", {"k": 1}, "outranked"),
        ("b", {"min_strength": 5}, "refused"),
    ],
)
def test_why_a_passage_was_missed(index, expected, options, reason):
    report = index.explain("华东区退货率", expected, **options)
    assert report.expected.reason == reason
    assert reason in str(report)
    if reason == "outranked":
        assert report.expected.bm25_rank == 2
    if reason == "no word in common":
        assert (report.query_words, report.expected.passage_words) == (
            ["华东区", "退货率"],
            ["replac", "batteri"],
        )


def test_a_result_says_what_is_found_nowhere_and_can_refuse(index):
    assert index.search("华东区的退货率是多少").missing == ()
    assert index.search("华东区 batteries", filter={"type": "faq"}).missing == ("batteries",)
    weak = index.search("华东区 INV-20240312-8831 的发票")
    assert weak.missing == ("INV-20240312-8831", "发票")
    refused = index.search("华东区 INV-20240312-8831 的发票", min_strength=weak.strength + 0.01)
    assert (refused, refused.status.refused, refused.missing) == ([], True, weak.missing)
    assert index.search("华东区周报", min_strength=weak.strength + 0.01)[0].id == "b"


def test_a_near_miss_does_not_hide_a_missing_identifier():
    index = index_of(["INV-20240312-8813 paid", "INV-20240311-8831 open", "lunch"])
    near, exact = index.search("INV-20240312-8831"), index.search("INV-20240312-8813")
    assert near.missing == ("INV-20240312-8831",)
    assert near.strength < 0.5 < exact.strength


def test_users_text_stays_text():
    attack = '<img src=x onerror="alert(1)">\x1b[2J\ud800'
    index = Index()
    index.upsert([Passage(attack, f"refund {attack}")])
    report = index.explain(f"refund {attack} <b>", attack)
    page = report._repr_html_()
    assert "<mark>refund</mark>" in page
    assert "<img" not in page
    assert "\x1b" not in str(report) + page
    assert (str(report) + page).encode()
    assert "«refund»" in str(report)


ANALYZERS = [
    Analyzer(synonyms=[["退货", "getUser", "a b"]], boosts={"率": 2}),
    Analyzer(tokenizer=str.split),
]


@settings(max_examples=300)
@given(st.lists(TEXTS, min_size=1, max_size=4), TEXTS, st.sampled_from(ANALYZERS))
def test_parts_add_up_and_spans_stay_inside_for_any_text(texts, query, analyzer):
    report = index_of(texts, analyzer=analyzer).explain(f"{query} {texts[0]}", expected="0")
    for hit in report.hits:
        assert sum(word.score for word in hit.words) == pytest.approx(hit.score)
        assert all(0 <= start < end <= len(hit.text) for start, end in hit.spans)
    assert json.loads(json.dumps(report.to_dict())) == report.to_dict()
    assert str(report).encode() != report._repr_html_().encode()


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("v4.2.11", "4.2.11"),
        ("e-mail", "email"),
        ("9fceb02", "9fceb02d0ae598e95dc970b74767f19372d61af8"),
        ("Müller", "Mueller"),
        ("iPhone15", "iPhone 15"),
        ("org.apache.kafka", "import org.apache.kafka.clients.Producer"),
        ("www.example.com/api/v2", "https://example.com/api/v2/users"),
        ("刑法264条", "刑法第二百六十四条"),
    ],
)
def test_another_spelling_is_a_strong_match_and_not_missing(query, text):
    report = index_of([text, "lunch is at noon", "食堂菜单"]).explain(query)
    assert (report.missing, report.strength > 0.5) == ([], True)
    assert report.hits[0].spans


@pytest.mark.parametrize(("query", "text"), [("IT", "it rains"), (".NET", "net income")])
def test_a_name_is_missing_where_only_the_word_that_it_spells_is_there(query, text):
    result = index_of([text, "lunch"]).search(query)
    assert (result.missing, result.strength < 0.2) == ((query,), True)


def test_scattered_pairs_are_not_the_word():
    assert index_of(["退货多，到货率低"]).explain("退货率").hits[0].words[0].frequency == 0
