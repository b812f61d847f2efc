"""The demo, as its users run it, with the real default model."""

import io
import json
import subprocess
import sys
from pathlib import Path

import pytest

from examples import demo
from examples.columns import width, wrap
from examples.loading import body, load_folder
from examples.questions import DEFAULT_QUESTIONS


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


def hybrid_column(output):
    return [line.split(" | ")[1] for line in output.splitlines() if " | " in line]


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
        assert hybrid_column(table)[1].startswith("1. [answer]"), table
    assert any("[answer]" in line for line in hybrid_column(paraphrase))
    assert output.stderr.count("--multilingual") == 1
    lines = output.stdout.splitlines()
    assert max(map(width, lines)) <= 100
    assert {width(line.split(" |")[0]) for line in lines if " |" in line} == {48}


def test_own_folder_and_questions(folder, capsys):
    demo.main([str(folder), "年假有几天？", "--explain", "--ask", "E42 \x1b[31m\udcff"])
    output = capsys.readouterr().out
    first, second = output.split("\nQ: ")[1:]
    assert hybrid_column(first)[1:3] == ["1. hr/leave.md", "   手册 > 年假"]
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
    monkeypatch.delattr(demo, "OnnxEmbeddings")
    with pytest.raises(SystemExit, match=message):
        demo.main([str(folder / name), "question"])


def test_files_left_out_are_reported(folder):
    (folder / ".git").mkdir()
    (folder / ".git" / "notes.md").write_text("hidden")
    (folder / "old.txt").write_text("退货政策", encoding="gbk")
    (folder / "corpus.jsonl").write_text('{"_id": "a", "text": "fine"}\n{"_id": "b"}\n')
    (folder / "report.pdf").touch()
    chunks, (corpus, encoding, types) = load_folder(folder)
    assert [chunk.metadata["source"] for chunk in chunks] == ["errors.TXT", "hr/leave.md"]
    assert "corpus.jsonl: line 2" in corpus
    assert "old.txt: it is not UTF-8. Save it as UTF-8" in encoding
    assert "1 .pdf" in types


def test_both_sides_see_the_heading_of_every_chunk(tmp_path):
    record = {"_id": "a1", "title": "Pumps", "text": "one\u2028two"}
    (tmp_path / "corpus.jsonl").write_text(json.dumps(record, ensure_ascii=False), encoding="utf-8")
    (tmp_path / "long.md").write_text("# Pumps\n" + "Clean\tthe filter. " * 60)
    (passage, *pieces), notes = load_folder(tmp_path)
    assert (passage.id, body(passage), notes) == ("corpus.jsonl#a1", "one\u2028two", [])
    assert len(pieces) > 1
    for piece in pieces:
        assert piece.metadata["heading"] == "Pumps"
        assert piece.page_content.startswith("Pumps\nClean the filter.")


def test_wrapping_counts_columns():
    assert wrap("华东区退货率。", 6) == ["华东区", "退货", "率。"]
    assert wrap("华东区退货率", 7, max_lines=1) == ["华东..."]
    assert wrap("cafe\u0301 ECONNRESET", 5) == ["cafe\u0301", "ECONN", "RESET"]
