"""The demo, as its users run it, with the real default model."""

import io
import json
import subprocess
import sys
from pathlib import Path

import docx
import pypdf
import pytest
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from pypdf.generic import DictionaryObject, NameObject, StreamObject

from bm25_hybrid.display import wrap
from examples import demo
from examples.library import Library, UnusableIndex
from examples.loading import body, load_folder
from examples.questions import DEFAULT_QUESTIONS

from .backends import LangChainEmbeddings
from .both.test_side_by_side import width


@pytest.fixture(autouse=True)
def terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.setenv("PYTHONUTF8", "1")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "hr").mkdir()
    (tmp_path / "hr" / "leave.md").write_text("# 手册\n## 年假\n每年十天。", encoding="utf-8-sig")
    (tmp_path / "errors.TXT").write_text("E42 means a blocked pump. \x1b[2J", encoding="utf-8")
    return tmp_path


def write_pdf(path, pages, bookmarks=()):
    def entries(**values):
        return DictionaryObject({NameObject(f"/{key}"): each for key, each in values.items()})

    writer = pypdf.PdfWriter()
    font = entries(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for text in pages:
        page, stream = writer.add_blank_page(600, 800), StreamObject()
        lines = "".join(f"({line}) Tj 0 -14 Td " for line in text.splitlines())
        stream.set_data(f"BT /F 12 Tf 50 750 Td {lines}ET".encode())
        page.update(entries(Resources=entries(Font=entries(F=font))))
        page.replace_contents(stream)
    writer.set_page_label(0, 0, "/r")
    parent = None
    for title, number in bookmarks:
        item = writer.add_outline_item(title=title, page_number=number, parent=parent)
        parent = parent or item
    writer.write(path)


def places(chunks):
    return [(c.metadata["heading"], c.metadata.get("page_label"), body(c)) for c in chunks]


def hybrid_column(output):
    return [line.split(" | ")[-1] for line in output.splitlines() if " | " in line]


def test_default_questions_find_their_passages():
    output = subprocess.run(
        [sys.executable, "-m", "examples.demo"],
        cwd=Path(__file__).parent.parent,
        capture_output=True,
        encoding="utf-8",
        check=True,
    )
    *exact, paraphrase = tables = output.stdout.split("\nQ: ")[1:]
    assert len(tables) == len(DEFAULT_QUESTIONS)
    for table in exact:
        assert table.rstrip().endswith("hybrid 1"), table
    assert paraphrase.rstrip().endswith(("hybrid 1", "hybrid 2", "hybrid 3"))
    assert output.stderr.count("--multilingual") == 1
    lines = output.stdout.splitlines()
    assert max(map(width, lines)) <= 100
    assert {width(line.split(" |")[0]) for line in lines if " |" in line} == {31}


def test_own_folder_and_questions(folder, capsys):
    demo.main([str(folder), "年假有几天？", "--explain", "--ask", "E42 \x1b[31m\udcff"])
    output = capsys.readouterr().out
    first, second = output.split("\nQ: ")[1:]
    assert hybrid_column(first)[1:3] == ["1. hr/leave.md", "   年假"]
    assert hybrid_column(second)[1] == "1. errors.TXT"
    assert "Read as:" in first
    assert output.replace("\n", "").isprintable()


def test_own_folder_reads_questions_from_stdin(folder, capsys, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("What is E42?\n\npump\n"))
    demo.main([str(folder)])
    output = capsys.readouterr()
    assert output.out.count("\nQ: ") == 2
    assert "--multilingual" not in output.err


def test_ask_needs_no_folder(folder, capsys, monkeypatch):
    monkeypatch.setattr(demo, "KNOWLEDGE_BASE", folder)
    demo.main(["--ask", "What is E42?"])
    assert hybrid_column(capsys.readouterr().out)[1] == "1. errors.TXT"


@pytest.mark.parametrize(
    ("name", "message"),
    [("missing", "no folder.*--ask"), ("empty", "no text"), ("errors.TXT", "is a file")],
)
def test_a_bad_folder_fails_before_any_download(folder, monkeypatch, name, message):
    (folder / "empty").mkdir()
    monkeypatch.delattr(demo, "load_embeddings")
    with pytest.raises(SystemExit, match=message):
        demo.main([str(folder / name), "question"])


def test_the_multilingual_model_names_its_extra(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)  # As if not installed.
    with pytest.raises(SystemExit, match=r'pip install "\.\[multilingual\]"'):
        demo.main([str(folder), "年假有几天？", "--multilingual"])


def test_files_left_out_are_reported(folder):
    (folder / ".git").mkdir()
    (folder / ".git" / "notes.md").write_text("hidden")
    (folder / "old.txt").write_bytes(b"\x00\x81\xff")
    (folder / "corpus.jsonl").write_text('{"_id": "a", "text": "fine"}\n{"_id": "b"}\n')
    for name in ("report.pdf", "sheet.xlsx", "word.docx", "~$word.docx"):
        (folder / name).write_text("not what its name says")
    write_pdf(folder / "scan.pdf", [""])
    loaded = load_folder(folder)
    corpus, encoding, pdf, scan, word, types = loaded.notes
    assert [chunk.metadata["source"] for chunk in loaded.chunks] == ["errors.TXT", "hr/leave.md"]
    assert "corpus.jsonl: line 2" in corpus
    assert "old.txt: its encoding could not be told. Save it as UTF-8" in encoding
    assert "report.pdf: it could not be read as a PDF" in pdf
    assert "scan.pdf: its pages have no text" in scan
    assert "word.docx: it could not be read as a Word document" in word
    assert "1 .xlsx" in types


def test_both_sides_see_the_heading_of_every_chunk(tmp_path):
    record = {"_id": "a1", "title": "Pumps", "text": "one\u2028two"}
    (tmp_path / "corpus.jsonl").write_text(json.dumps(record, ensure_ascii=False), encoding="utf-8")
    (tmp_path / "long.md").write_text("# Pumps\n" + "Clean\tthe filter. " * 160)
    loaded = load_folder(tmp_path)
    (passage, *pieces), notes = loaded.chunks, loaded.notes
    assert (passage.id, body(passage), notes) == ("corpus.jsonl#a1", "one\u2028two", [])
    assert len(pieces) > 1
    for piece in pieces:
        assert piece.metadata["heading"] == "Pumps"
        assert piece.page_content.startswith("Pumps\nClean\tthe filter.")


def test_markdown_keeps_sections_apart_and_code_whole(tmp_path):
    code = "```python\n# not a heading\n" + "if ready:\n\n    start()\n" * 30 + "```"
    lines = [f"    step({n})" for n in range(300)]
    text = f"手册\n===\n{'先关闭电源。' * 150}\n\n{code}\n## 空\n## 长\n~~~sh\n" + "\n".join(lines)
    (tmp_path / "a.md").write_text(text, encoding="utf-8", newline="\r\n")
    prose, whole, empty, *long = places(load_folder(tmp_path).chunks)
    assert (prose, whole) == (("手册", None, "先关闭电源。" * 150), ("手册", None, code))
    assert empty == ("手册 > 空", None, "")
    assert all(900 < len(text) <= 1300 for _, _, text in long[:-1])
    pieces = [text.split("\n") for _, _, text in long]
    assert {(each[0], each[-1]) for each in pieces} == {("~~~sh", "~~~")}
    assert [line for each in pieces for line in each[1:-1]] == lines


def test_pdf_and_word_keep_heading_and_page(tmp_path, capsys):
    pages = ["Manual\nRead this first.", "Still the preface.\nErrors\nE42 is a blocked pump.", ""]
    write_pdf(tmp_path / "a.pdf", pages, [("Manual", 0), ("Errors", 1)])
    word = docx.Document()
    word.add_heading("差旅", 1)
    word.add_heading("住宿", 2)
    word.add_paragraph("上限如下。")
    city, limit, merged = word.add_table(1, 3).rows[0].cells
    city.text, limit.merge(merged).text = "上海", "500 元"
    word.add_heading("年假", 1)
    word.add_paragraph("十天。")
    word.save(tmp_path / "b.docx")
    loaded = load_folder(tmp_path)
    assert places(loaded.chunks) == [
        ("Manual", "i", "Read this first."),
        ("Manual", "1", "Still the preface."),
        ("Manual > Errors", "1", "E42 is a blocked pump."),
        ("差旅 > 住宿", None, "上限如下。\n\n上海 | 500 元"),
        ("年假", None, "十天。"),
    ]
    assert loaded.notes == ["1 of the 3 pages of a.pdf have no text. Scans need OCR."]

    arguments = [str(tmp_path), "What is E42?", "--index", str(tmp_path / "saved")]
    for embedded in (5, 0):
        demo.main(arguments)
        output = capsys.readouterr()
        assert hybrid_column(output.out)[1] == "1. a.pdf, page 1"
        assert f"Chunks embedded: {embedded}." in output.err
        assert "other types" not in output.err


def run(text):
    return f'<w:r><w:t xml:space="preserve">{text}</w:t></w:r>'


def field(mark):
    return f'<w:r><w:fldChar w:fldCharType="{mark}"/></w:r>'


def word_with(*paragraphs):
    """A document whose paragraphs hold this XML."""
    names = nsdecls("w", "m", "wp") + (
        ' xmlns:v="urn:schemas-microsoft-com:vml"'
        ' xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006"'
    )
    word = docx.Document()
    for position, xml in enumerate(paragraphs):
        word.element.body.insert(position, parse_xml(f"<w:p {names}>{xml}</w:p>"))
    return word


def test_word_keeps_the_text_that_shows_and_drops_what_was_deleted(tmp_path):
    new = run("500")
    forms = [
        f"<w:del><w:r><w:delText>300</w:delText></w:r></w:del><w:ins>{new}</w:ins>",
        f"<w:moveFrom>{run('300')}</w:moveFrom><w:moveTo>{new}</w:moveTo>",
        f"<w:sdt><w:sdtContent>{new}</w:sdtContent></w:sdt>",
        f'<w:fldSimple w:instr="DOCPROPERTY limit">{new}</w:fldSimple>',
        f"{field('begin')}<w:r><w:instrText>REF limit</w:instrText></w:r>{field('separate')}{new}{field('end')}",
        f'<w:smartTag w:element="chmetcnv">{new}</w:smartTag>',
        f'<w:customXml w:element="limit"><w:dir w:val="ltr">{new}</w:dir></w:customXml>',
        f'<w:hyperlink w:anchor="limits">{new}</w:hyperlink>',
        f"<w:r><w:ruby><w:rt>{run('wubai')}</w:rt><w:rubyBase>{new}</w:rubyBase></w:ruby></w:r>",
        "<m:oMath><m:r><m:t>500</m:t></m:r></m:oMath>",
    ]
    word_with(*(run("Up to ") + form + run(" yuan.") for form in forms)).save(tmp_path / "a.docx")
    (chunk,) = load_folder(tmp_path).chunks
    assert chunk.page_content.split("\n\n") == ["Up to 500 yuan."] * len(forms)


@pytest.mark.parametrize("gap", ["br", "cr", "tab", "ptab"])
def test_word_keeps_numbers_apart(tmp_path, gap):
    word_with(f"{run('500')}<w:r><w:{gap}/></w:r>{run('600')}").save(tmp_path / "a.docx")
    assert load_folder(tmp_path).chunks[0].page_content.split() == ["500", "600"]


def test_word_keeps_text_boxes_and_footnotes_under_their_heading(tmp_path):
    def box(text):
        return f"<w:txbxContent><w:p>{run(text)}</w:p></w:txbxContent>"

    word = word_with(
        f'<w:pPr><w:pStyle w:val="Clause"/></w:pPr>{run("住宿")}',
        f'{run("上限")}<w:r><w:footnoteReference w:id="2"/><w:br/></w:r>{run("a &lt; b")}',
        f"<w:r><mc:AlternateContent><mc:Choice><w:drawing><wp:anchor>{box('Once')}</wp:anchor></w:drawing></mc:Choice>"
        f"<mc:Fallback><w:pict><v:shape><v:textbox>{box('Once')}</v:textbox></v:shape></w:pict></mc:Fallback></mc:AlternateContent></w:r>",
        f"<w:r><w:drawing><wp:anchor>{box('New form only')}</wp:anchor></w:drawing></w:r>",
    )
    word.styles.add_style("Clause", 1).base_style = word.styles["Heading 1"]
    notes = f'<w:footnotes {nsdecls("w")}><w:footnote w:id="2"><w:p><w:fldSimple w:instr="REF tax">{run("含税")}</w:fldSimple></w:p></w:footnote></w:footnotes>'
    word.part.relate_to(
        Part(PackURI("/word/footnotes.xml"), "application/xml", notes.encode()),
        docx.opc.constants.RELATIONSHIP_TYPE.FOOTNOTES,
    )
    word.add_heading("交通", 1)
    table = word.add_table(2, 2)
    table.cell(0, 0).merge(table.cell(1, 0)).text = "上海"
    table.cell(0, 1).text, table.cell(1, 1).text = "地铁", "出租车"
    word.save(tmp_path / "a.docx")
    docx.Document().save(tmp_path / "blank.docx")
    (tmp_path / "cut.docx").write_bytes((tmp_path / "a.docx").read_bytes()[:-200])
    loaded = load_folder(tmp_path)
    assert places(loaded.chunks) == [
        ("住宿", None, "上限\na < b\n\n含税\n\nOnce\n\nNew form only"),
        ("交通", None, "上海 | 地铁\n上海 | 出租车"),
    ]
    assert loaded.unreadable == ["cut.docx"]


def test_a_saved_index_embeds_what_changed_and_forgets_what_is_gone(folder, tmp_path_factory):
    saved = tmp_path_factory.mktemp("saved")

    def update():
        embeddings = LangChainEmbeddings()
        library = Library(embeddings, saved, "these")
        update = library.update(load_folder(folder))
        held = sorted(each["text"] for each in library.store.store.values())
        assert held == sorted(each.text for each in library.retriever.index)
        assert update.embedded == embeddings.calls.passages
        return update, held

    leave, files = folder / "hr" / "leave.md", sorted(folder.rglob("*"))
    assert [update()[0] for _ in range(2)] == [(2, 0, []), (0, 0, [])]
    assert sorted(folder.rglob("*")) == files
    # A section that only moves down is not embedded again.
    leave.write_text("# 手册\n## 病假\n须有证明。\n## 年假\n每年十天。", encoding="utf-8")
    (folder / "errors.TXT").unlink()
    both = ["手册 > 年假\n每年十天。", "手册 > 病假\n须有证明。"]
    assert update() == ((1, 1, []), both)
    leave.write_bytes(b"\x00\x81\xff")
    assert update() == ((0, 0, ["hr/leave.md"]), both)
    leave.write_text("年假五天", encoding="utf-8")
    assert update() == ((1, 0, []), ["年假五天"])

    with pytest.raises(UnusableIndex, match="index of these, not of others"):
        Library(LangChainEmbeddings(), saved, "others")
    with pytest.raises(UnusableIndex, match="other files"):
        Library(LangChainEmbeddings(), folder, "these")
    (saved / "vectors.json").write_text("{")
    with pytest.raises(UnusableIndex, match="could not be used"):
        update()


def test_wrapping_counts_columns():
    assert wrap("华东区退货率。", 6) == ["华东区", "退货", "率。"]
    assert wrap("华东区退货率", 7, max_lines=1) == ["华东..."]
    assert wrap("cafe\u0301 ECONNRESET", 5) == ["cafe\u0301", "ECONN", "RESET"]
