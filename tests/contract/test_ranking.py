"""The right passage comes first, with a real model, in both adapters and on every index.

The passages and data/handbook.jsonl are model-written and model-labelled.
"""

import json
from functools import cache
from itertools import pairwise
from pathlib import Path

import pytest
from langchain_core.documents import Document
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_text_splitters import MarkdownHeaderTextSplitter
from llama_index.core import VectorStoreIndex
from llama_index.core.schema import TextNode

import langchain_bm25_hybrid
import llamaindex_bm25_hybrid
from bm25_hybrid import Analyzer, Index, Passage
from examples.embeddings import load_embeddings

from ..backends import LangChainEmbeddings, LlamaEmbedding
from ..core.helpers import index_of
from ..core.test_analysis import ASKED, error_code_corpus

HANDBOOK = [
    json.loads(line)
    for line in (Path(__file__).parents[1] / "data" / "handbook.jsonl").read_text().splitlines()
]
RULES = [rule["text"] for rule in HANDBOOK]
RESET = (
    "To reset the filter light of the ZM7200, unplug the unit, open the rear cover, take out the "
    "cartridge and rinse it. Let it dry for a day, put it back, and hold the power button."
)
LONG = "经济补偿按劳动者在本单位工作的年限，每满一年支付一个月工资的标准向劳动者支付。" * 4
STATUTES = [
    *(
        f"{law}第{number}\n{text}"
        for law, text in [("中华人民共和国劳动合同法", LONG), ("劳动法", "略。"), ("劳动合同法实施条例", "略。")]
        for number in ("三十六条", "三十七条", "三十八条", "三十九条", "四十条", "四十七条")
    ),
    "劳动合同法第八十七条\n依照劳动合同法第四十七条、第三十九条、第四十条支付。",
    "根据《劳动合同法》第四十七条，应当补偿。详见劳动合同法第四十七条。",
    f"刑法第一百三十三条\n{LONG}",
    f"刑法第一百三十三条之一\n{LONG}",
    "刑事诉讼法第一百三十三条\n依照刑法第一百三十三条之一处理。",
    f"民法典第一千零七十九条\n{LONG}",
    "民法典解释第二条\n适用民法典第1079条的规定。",
    *(
        f"{law}\n{heading}\n{text}"
        for law in ("General Data Protection Regulation (GDPR)", "Digital Services Act")
        for heading, text in [
            ("Article 23", RESET),
            ("Article 24", "Subject to Article 23 of the GDPR, see Article 23."),
            ("Article 230", "Final."),
        ]
    ),
    f"Master Services Agreement, Section 4.2: Payment. {RESET}",
    "Section 4.2 of the Master Services Agreement is amended.",
    f"Lease Agreement\n\n4.2 Rent\n{RESET}",
    "Under the Lease Agreement section 4.2 applies.",
    f"BGB § 823 Schadensersatzpflicht\n{RESET}",
    "Ansprüche nach § 823 BGB verjähren.",
]  # fmt: skip
LAW = "中华人民共和国劳动合同法第"
OPENINGS = {
    "劳动合同法第47条": [f"{LAW}四十七条"],
    "劳动合同法47条": [f"{LAW}四十七条"],
    "请问《劳动合同法》第四十七条是怎么规定的？": [f"{LAW}四十七条"],
    "第47条 劳动法": ["劳动法第四十七条"],
    "劳动合同法实施条例第47条": ["劳动合同法实施条例第四十七条"],
    "民法典1079": ["民法典第一千零七十九条"],
    "刑法第133条": ["刑法第一百三十三条\n"],
    "刑法第133条之一": ["刑法第一百三十三条之一"],
    "劳动合同法第36-38条": [f"{LAW}三十六条", f"{LAW}三十七条", f"{LAW}三十八条"],
    "劳动合同法第三十六条至第三十八条": [f"{LAW}三十六条", f"{LAW}三十七条", f"{LAW}三十八条"],
    "劳动合同法第三十九、四十条": [f"{LAW}三十九条", f"{LAW}四十条"],
    "Article 23 GDPR": ["General Data Protection Regulation (GDPR)\nArticle 23\n"],
    "What does art. 23 of the Digital Services Act say?": ["Digital Services Act\nArticle 23\n"],
    "Section 4.2 of the master services agreement": ["Master Services Agreement, Section 4.2"],
    "lease agreement section 4.2": ["Lease Agreement\n\n4.2"],
    "§ 823 BGB": ["BGB § 823"],
}


@cache
def vector(text, model=cache(load_embeddings)):  # noqa: B008
    return model().embed_query(text)


class Embeddings(LangChainEmbeddings):
    def embed_documents(self, texts):
        return list(map(vector, texts))

    def embed_query(self, text):
        return vector(text)


class Embedding(LlamaEmbedding):
    def _get_text_embedding(self, text):
        return vector(text)

    def _get_query_embedding(self, query):
        return vector(query)


def langchain(texts, **options):
    store = InMemoryVectorStore(Embeddings())
    store.add_documents([Document(text, id=str(n)) for n, text in enumerate(texts)])
    return langchain_bm25_hybrid.HybridRetriever.from_vectorstore(store, **options)


def llamaindex(texts, **options):
    nodes = [TextNode(id_=str(n), text=text) for n, text in enumerate(texts)]
    vectors = VectorStoreIndex(nodes, embed_model=Embedding())
    return llamaindex_bm25_hybrid.HybridRetriever.from_index(vectors, **options)


@pytest.fixture(params=[langchain, llamaindex])
def hybrid(request):
    return request.param


def firsts(retriever, query, count=1):
    return [hit.passage.text for hit in retriever.search(query)[:count]]


def test_a_stray_word_does_not_outvote_the_vectors(hybrid):
    retriever = hybrid(RULES)
    assert firsts(retriever, "How do I get reimbursed?") == [RULES[1]]

    def right(**options):
        return sum(
            retriever.search(question, **options)[0].passage.text == rule["text"]
            for rule in HANDBOOK
            for question in rule["questions"]
        )

    assert right() >= right(vector_weight=1) > right(fusion="minmax")


@pytest.mark.parametrize(("offers", "others"), [(1, 0), (2, 20), (10, 20), (11, 20), (40, 20)])
def test_among_the_holders_of_a_code_the_other_words_decide(offers, others):
    sales = [f"ZM7200, offer {number}" for number in range(offers)]
    texts = [RESET, *sales, "ZM5100 filter reset: hold the button.", *RULES[:others]]
    retriever = langchain(texts)
    assert firsts(retriever, "ZM7200 filter reset") == [RESET]
    holders = [hit.id for hit in retriever.index.search("ZM7200 filter reset", 100)]
    assert holders.index("0") < min(holders.index(str(n + 1)) for n in range(offers))


def test_the_lead_of_a_code_fades_evenly():
    def bonus(holders):
        index = Index()
        texts = ["filter reset"] * 5 + ["ZM7200"] * holders + ["lunch"] * (200 - holders)
        index.upsert(Passage(str(number), text) for number, text in enumerate(texts))
        return index.explain("ZM7200 filter reset", "5").expected.hit.words[0].bonus

    bonuses = [bonus(holders) for holders in range(1, 30)]
    assert all(0.97 * before < after < before for before, after in pairwise(bonuses))
    assert bonus(150) < bonuses[0] / 10


def test_an_error_code_leads_after_fusion_too(hybrid, make):
    retriever = hybrid(error_code_corpus(30), index=make())
    assert [retriever.search(question)[0].id for question in ASKED] == ["0"] * len(ASKED)


def test_an_article_beats_the_passages_that_cite_it(hybrid, make):
    retriever = hybrid(STATUTES, index=make())
    for query, openings in OPENINGS.items():
        found = firsts(retriever, query, len(openings))
        assert all(any(text.startswith(start) for text in found) for start in openings), query


def test_a_heading_that_the_splitter_moved_to_metadata_is_still_the_passages_own():
    page = f"# 劳动合同法\n## 第四十七条\n{LONG}\n## 第八十七条\n依照劳动合同法第四十七条支付。"
    splitter = MarkdownHeaderTextSplitter([("#", "Header 1"), ("##", "Header 2")])
    retriever = langchain_bm25_hybrid.BM25Retriever.from_documents(splitter.split_text(page))
    assert retriever.invoke("劳动合同法第47条")[0].metadata["Header 2"] == "第四十七条"


@pytest.mark.parametrize(
    "clause",
    ["4.2 Fees", '4.2 "Fee" means', "4.2 (a) The", "4.2\nFees", "It ends. 4.2 Fees", "§ 4.2 Fees"],
)
def test_a_clause_beats_its_citation_and_the_table_of_contents(clause):
    contents = "\n".join(f"4.{number} Title {number}" for number in range(1, 6))
    texts = [f"{clause} {RESET}", "As Section 4.2 says.", contents, "lunch"]
    assert index_of(texts).search("Section 4.2")[0].id == "0"


@pytest.mark.parametrize(
    ("query", "texts"),
    [
        ("firewall rule 12", ["Firewall rule 12 blocks mail.", "Rule 12: No glass", "A firewall"]),
        ("会议室12", ["会议室12在三楼东侧", "第十二条 访客须登记。", "会议室须预订"]),
        ("What does ECONNRESET mean?", ["ECONNRESET: the peer left.", f"What does it print? ECONNRESET. {RESET}", "lunch"]),
    ],
)  # fmt: skip
def test_a_heading_or_stop_words_do_not_take_over_a_query(query, texts):
    assert index_of(texts).search(query)[0].id == "0"


@pytest.mark.parametrize("question", ["Tell me about {}", "How do I contact {}?", "请介绍一下{}"])
def test_a_name_is_no_stray_word(question):
    texts = [*RULES, "The east wing is looked after by Okonkwo."]
    report = langchain(texts).explain(question.format("Okonkwo"))
    assert (report.hits[0].text, report.trust.evidence) == (texts[-1], 1)


def test_the_synonym_of_a_code_leads_too():
    texts = ["BaristaPro warranty is two years", "QX4410 on sale", "Other warranty", "lunch"]
    analyzer = Analyzer(synonyms=[["QX4410", "BaristaPro"]])
    assert index_of(texts, analyzer=analyzer).search("QX4410 warranty")[0].id == "0"


def test_equal_texts_that_the_query_names_apart_each_get_a_place():
    paid = [
        Document("Paid in full.", metadata={"Header 2": f"INV-2024-{n}"}) for n in (101, 102, 103)
    ]
    retriever = langchain_bm25_hybrid.BM25Retriever.from_documents(
        [*paid, Document("Not paid yet.")], k=2
    )
    found = retriever.invoke("Are INV-2024-101 and INV-2024-102 paid?")
    assert {it.metadata.get("Header 2") for it in found} == {"INV-2024-101", "INV-2024-102"}
    assert len({it.page_content for it in retriever.invoke("paid")}) == 2


def test_a_citation_is_found_where_the_article_itself_is_absent():
    index = Index()
    texts = ["根据劳动合同法第四十七条，应当补偿。", "员工手册第四十七条\n不得迟到。", "午餐时间"]
    index.upsert(Passage(str(number), text) for number, text in enumerate(texts))
    assert index.search("劳动合同法第47条")[0].id == "0"


@pytest.mark.parametrize("query", ["劳动合同法第47条", "ZM7200 filter light", "reset the cover"])
def test_an_explanation_shows_each_factor_and_adds_up(query):
    report = langchain(STATUTES).explain(query)
    trust, best = report.trust, report.hits[0]
    assert trust.value == min(max(trust.match * trust.evidence * trust.contrast, trust.lead), 1)
    assert max(hit.bm25_share for hit in report.hits) == pytest.approx(0.7 * trust.value)
    for hit in report.hits:
        assert hit.score == pytest.approx(hit.vector_share + hit.bm25_share)
        assert hit.bm25_score == pytest.approx(sum(word.score for word in hit.words))
    assert 0.5 < best.coverage <= 1
    assert any(word.bonus for word in best.words) == (query != "reset the cover")
    assert f"Trust in BM25 {trust.value:.2f}" in repr(report)
    assert json.loads(json.dumps(report.to_dict()))["trust"]["value"] == trust.value
