"""Synonyms, dictionaries, fields and boosts."""

import pytest

from bm25_hybrid import Analyzer, Index, Passage

from .helpers import found, index_of, scores

SYNONYMS = Analyzer(
    synonyms=[
        ["AI", "人工智能", "artificial intelligence"],
        ["退货率", "退款率"],
        ["IT", "信息技术"],
    ]
)


@pytest.mark.parametrize(
    "query",
    [
        "AI",
        "ai的应用",
        "人工智能",
        "人工 智能",
        "Artificial Intelligence",
        "artificial-intelligence",
    ],
)
def test_synonyms_work_across_scripts_and_words(query):
    texts = [
        "AI",
        "发展人工智能",
        "on artificial intelligence",
        "artificial-intelligence lab",
        "lunch 食堂",
    ]
    assert set(found(texts, query, analyzer=SYNONYMS)) == {0, 1, 2, 3}


def test_only_a_whole_synonym_matches():
    assert (
        found(["工人的智慧和能力", "intelligence about artificial grass"], "AI", analyzer=SYNONYMS)
        == []
    )


def test_a_group_scores_as_its_best_member():
    index = index_of(
        ["退货率 ; 退款率", "退货率 ; 午餐券", "退款率 ; 午餐券", "食堂"], analyzer=SYNONYMS
    )
    by_id = scores(index, "退货率")
    assert by_id["0"] == pytest.approx(max(by_id["1"], by_id["2"]))
    assert scores(index, "退货率 退款率") == by_id


def test_an_acronym_is_not_the_stop_word_that_it_spells():
    assert found(["信息技术部", "it rained"], "信息技术", analyzer=SYNONYMS) == [0]
    assert found(["信息技术部", "rain"], "will it rain", analyzer=SYNONYMS) == [1]
    assert set(found(["信息技术部", "ask IT"], "IT", analyzer=SYNONYMS)) == {0, 1}


def test_a_synonym_is_not_read_across_the_querys_words():
    analyzer = Analyzer(synonyms=[["和服", "kimono"]])
    assert found(["kimono"], "产品和服务", analyzer=analyzer) == []
    assert found(["kimono"], "出租和服吗", analyzer=analyzer) == [0]


def test_a_mapping_goes_one_way():
    analyzer = Analyzer(synonyms={"PTO": ["annual leave"]})
    assert set(found(["annual leave", "PTO"], "pto", analyzer=analyzer)) == {0, 1}
    assert found(["annual leave", "PTO"], "annual leave", analyzer=analyzer) == [0]


def test_synonyms_work_with_a_tokenizer():
    analyzer = Analyzer(tokenizer=str.split, synonyms=[["NY", "New York"]], boosts={"pizza": 3})
    assert found(["New York", "York", "pizza"], "NY pizza", analyzer=analyzer) == [2, 0]


@pytest.mark.parametrize(
    "content",
    [
        "# sales\n\n退货率, 退款率\nPTO => annual leave, holiday\nC#, csharp\n",
        "\ufeff退货率，退款率\r\nPTO ＝＞ annual leave、holiday  # leave\r\nC#\tcsharp",
        '"退货率";"退款率";;\r;;;\rPTO=>annual\xa0leave,holiday,\r C# , csharp ',
    ],
)
def test_a_solr_file_as_people_type_it(tmp_path, content):
    path = tmp_path / "synonyms.txt"
    path.write_bytes(content.encode())
    index = index_of(
        ["退款率", "annual leave", "holiday", "csharp", "PTO"], analyzer=Analyzer(synonyms=path)
    )
    by_query = [set(scores(index, query)) for query in ("退货率", "PTO", "holiday", "C#")]
    assert by_query == [{"0"}, {"1", "2", "4"}, {"2"}, {"3"}]


@pytest.mark.parametrize(
    ("argument", "content", "named"),
    [
        ("synonyms", "a, b\nAI 人工智能\n".encode(), "line 2.*AI 人工智能"),
        ("synonyms", b"a => b => c", "line 1"),
        ("synonyms", b"a, b\n\n=> b", "line 3"),
        ("synonyms", "a, b\n退货率 退款率".encode("gbk"), "line 2.*退货率 退款率"),
        ("synonyms", "a, b".encode("utf-16-le"), "encoding="),
        ("words", "退货率 5 n\n退货率 退款率\n".encode(), "line 2"),
        ("words", "退货率 3.5 n".encode(), "line 1"),
    ],
)
def test_a_line_that_cannot_be_read_is_named(tmp_path, argument, content, named):
    path = tmp_path / "list.txt"
    path.write_bytes(content)
    with pytest.raises(ValueError, match=f"list.txt.*{named}"):
        Analyzer(**{argument: path})


@pytest.mark.parametrize("segmenter", ["rjieba", "jieba", lambda text: [text[:1], text[2:]]])
def test_a_dictionary_keeps_words_whole(tmp_path, segmenter, capfd):
    path = tmp_path / "words.txt"
    path.write_text("饿了没 5 nz\n\n5G套餐\t3\n的话 0\nEdu Trust认证 2000\n", encoding="utf-8-sig")
    for words in (path, ["饿了没", "5G套餐", "Edu Trust认证"]):
        read = Analyzer(words=words, segmenter=segmenter).words("退货饿了没的5G套餐和edu trust认证")
        assert {"饿了没", "5G套餐", "edu trust认证"} <= set(read)
    assert capfd.readouterr() == ("", "")


def test_a_dictionary_word_is_no_function_word():
    texts = ["饿了没订单", "很饿"]
    plain, taught = (
        scores(index_of(texts, analyzer=Analyzer(words=words)), "饿了没")
        for words in ([], ["饿了没"])
    )
    assert taught["0"] / taught["1"] > plain["0"] / plain["1"]
    assert Analyzer().words("饿了没") != ["饿了没"], "one analyzer's words must not reach another"


def with_metadata(rows, **options):
    index = Index(**options)
    index.upsert(Passage(str(at), *row) for at, row in enumerate(rows))
    return index


@pytest.mark.parametrize(
    "metadata", [{"title": "refund"}, {"heading": "refund"}, {"tags": ["refund"]}]
)
def test_a_field_counts_as_its_text_twice(metadata):
    by_id = scores(
        with_metadata([("lunch", metadata), ("refund refund lunch", {}), ("other", {})]), "refund"
    )
    assert by_id["0"] == pytest.approx(by_id["1"])


def test_other_metadata_and_key_names_never_match():
    index = with_metadata(
        [
            (
                "lunch",
                {"author": "refund", "title": None, "heading": float("nan"), "tags": ["退", "货"]},
            )
        ]
    )
    assert [
        index.search(query) for query in ("refund", "author title tags", "none nan", "退货")
    ] == [[]] * 4


def test_fields_and_their_weights_are_configurable():
    index = with_metadata(
        [("x", {"sku": "refund"}), ("refund", {"title": "lunch"})], fields={"sku": 5}
    )
    assert list(scores(index, "refund")) == ["0", "1"]
    assert scores(index, "lunch") == {}
    assert list(scores(index.with_options(fields={"sku": 0.1}), "refund")) == ["1", "0"]
    assert list(scores(index.with_options(fields={}), "refund")) == ["1"]


def test_a_boost_multiplies_a_words_score():
    index = index_of(["华东区", "lunch"])
    boosted = index.with_options(analyzer=Analyzer(boosts={"华东区": 2}))
    assert scores(boosted, "华东区 lunch") == pytest.approx(
        {id: each * (2 if id == "0" else 1) for id, each in scores(index, "华东区 lunch").items()}
    )


def test_an_idf_floor_keeps_a_common_word_in_play():
    texts = ["华东区销量", "华南区退货", *["华东区周报"] * 50, *["海外退货说明书和其他事项"] * 3]
    assert found(texts, "华东区退货")[0] == 1
    assert texts[
        found(texts, "华东区退货", analyzer=Analyzer(idf_floors={"华东区": 4}))[0]
    ].startswith("华东区")


def test_a_metadata_boost_moves_scores_but_not_strength():
    index = with_metadata([("refund", {"type": "faq"}), ("refund", {})])
    boosted = index.with_options(metadata_boosts=[({"type": "faq"}, 1.3)]).search("refund")
    assert boosted[0].id == "0"
    assert boosted[0].score == pytest.approx(1.3 * boosted[1].score)
    assert boosted.strength == index.search("refund").strength


def test_query_settings_change_without_a_reindex(monkeypatch):
    index = index_of(["人工智能"])
    with monkeypatch.context() as patched:
        patched.setattr(Analyzer, "occurrences", None)
        view = index.with_options(analyzer=SYNONYMS, k1=0.9)
        assert (list(scores(view, "AI")), scores(index, "AI")) == (["0"], {})
    index.delete(["0"])
    assert len(view) == 0


@pytest.mark.parametrize(
    "options", [{"analyzer": Analyzer(language="german")}, {"fields": {"sku": 1}}]
)
def test_index_settings_need_a_new_index(options):
    with pytest.raises(ValueError, match="not indexed with"):
        index_of(["x"]).with_options(**options)


def test_a_rare_synonym_does_not_beat_the_typed_word():
    by_id = scores(
        index_of(["退货率高低", "退款率高低", *["退货率周报汇总"] * 4], analyzer=SYNONYMS), "退货率"
    )
    assert by_id["0"] == pytest.approx(by_id["1"])


def test_an_acronym_among_synonyms_is_not_stemmed():
    analyzer = Analyzer(synonyms=[["AIDS", "艾滋病"], ["dotnet", ".NET"]])
    texts = ["艾滋病防治", "first aid", "AIDS care", "net income", "ASP.NET"]
    by_query = [
        set(found(texts, query, analyzer=analyzer)) for query in ("艾滋病", "first aid", "dotnet")
    ]
    assert by_query == [{0, 2}, {1, 2}, {4}]


@pytest.mark.parametrize(
    ("settings", "query", "words"),
    [
        ({"words": ["和服"]}, "产品和服务", ["产品", "和", "服务"]),
        ({"boosts": {"税": 3}}, "税务局", ["税务局"]),
        ({"words": ["退货率"], "synonyms": [["退货", "returns"]]}, "退货率", ["退货率"]),
    ],
)
def test_the_vocabulary_cuts_no_real_word(settings, query, words):
    assert Analyzer(**settings).words(query) == words


def test_a_dictionary_line_keeps_all_of_its_word(tmp_path):
    path = tmp_path / "words.txt"
    path.write_text(
        "Power BI\napple pay\nWindows 11 Pro\n退货率 10 userword\n12306 5 nz\n云计算 n\n", "utf-8"
    )
    assert Analyzer(words=path).settings["words"] == (
        "Power BI",
        "apple pay",
        "Windows 11 Pro",
        "退货率",
        "12306",
        "云计算",
    )


@pytest.mark.parametrize(
    "line", ["AI -> 人工智能, ML", "AI = 人工智能, ML", "AI, 人工智能, ???", ["AI, 人工智能"]]
)
def test_an_unclear_synonym_line_is_refused(line):
    with pytest.raises(ValueError, match=r"synonyms\[1\]"):
        Analyzer(synonyms=["a1, b1 #note", line])
