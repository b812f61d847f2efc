"""Compare vector, BM25 and hybrid retrieval over a folder of documents."""

import argparse
import codecs
import io
import logging
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NoReturn

from bm25_hybrid.display import printable, wrap

from .embeddings import ENGLISH, MULTILINGUAL, MissingExtraError, load_embeddings
from .library import Library, UnusableIndex
from .loading import SUPPORTED, load_folder
from .questions import DEFAULT_QUESTIONS, Question

KNOWLEDGE_BASE = Path(__file__).parent / "knowledge_base"
CHINESE = re.compile("[\u3400-\u9fff]")
EXAMPLES = """examples:
  %(prog)s                          sample questions, sample knowledge base
  %(prog)s --ask "年休假有几天？"   your question, sample knowledge base
  %(prog)s docs "What is E03?"      your question, your folder
  %(prog)s docs                     your folder, questions from standard input
  %(prog)s docs --index saved       the same, embedding only what changed since last time"""


def main(argv: Sequence[str] | None = None) -> None:
    options = parse_arguments(argv)
    model = MULTILINGUAL if options.multilingual else ENGLISH
    library = index_folder(find_folder(options.folder), model, options.index, options.encoding)
    retriever = library.retriever.with_options(k=options.k)

    warn_of_chinese = model == ENGLISH
    for question in questions(options):
        if warn_of_chinese and CHINESE.search(question.text):
            warn_of_chinese = False
            say(
                "Note: Chinese questions are running with the English model, which handicaps "
                "the vector column. For a fair comparison add --multilingual, which downloads "
                "PyTorch and a 480 MB model."
            )
        found = retriever.side_by_side(question.text)
        print(f"\n{found}", flush=True)
        if question.answer:
            vector, bm25, hybrid = map(question.rank_in, (found.vector, found.bm25, found.hybrid))
            print(f"Rank of the answer: vector {vector}, BM25 {bm25}, hybrid {hybrid}", flush=True)
        if options.explain:
            print(f"\n{retriever.explain(question.text)}", flush=True)


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python run.py demo",
        description=__doc__,
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("folder", nargs="?", help=f"a folder of {SUPPORTED} (default: the sample knowledge base)")
    add("question", nargs="*", default=[], help="each in its own quotes")
    add("-q", "--ask", action="append", default=[], metavar="QUESTION", help="needs no folder")
    add("-k", type=int, default=3, help="results in each column (default: 3)")
    add("--index", type=Path, metavar="FOLDER", help="keep the index here between runs")
    add("--encoding", metavar="NAME", help="of the text files, such as big5 (default: detected)")
    add("--multilingual", action="store_true", help="use a multilingual model (480 MB, PyTorch)")
    add("--explain", action="store_true", help="show what each side and each word scored")
    options = parser.parse_intermixed_args(argv)
    options.question += options.ask
    if options.k < 1:
        parser.error(f"-k must be at least 1, not {options.k}")
    try:
        codecs.lookup(options.encoding or "utf-8")
    except LookupError:
        parser.error(f"--encoding must be a name such as gbk or big5, not {options.encoding}")
    if not all(text.strip() for text in options.question):
        parser.error("a question is blank")
    return options


def find_folder(name: str | None) -> Path:
    if name is not None and os.path.isfile(name):
        fail(f"{name} is a file. Give the folder that holds it.")
    if name is not None and not os.path.isdir(name):
        fail(f'There is no folder "{name}". To ask the sample knowledge base, use --ask QUESTION.')
    return KNOWLEDGE_BASE if name is None else Path(name)


def index_folder(
    folder: Path, model: str, saved: Path | None, encoding: str | None = None
) -> Library:
    loaded = load_folder(folder, ignored=saved, encoding=encoding)
    for note in loaded.notes:
        say(f"Note: {note}")
    if not loaded.chunks:
        fail(f"Found no text in {folder}. The demo reads {SUPPORTED}.")
    say(f"Indexing {len(loaded.chunks):,} chunks with {model} (downloaded on first use) ...")
    try:
        embeddings = load_embeddings(model)
    except MissingExtraError as error:
        fail(str(error))
    except OSError as error:
        fail(f"Could not get {model}. Its first use needs huggingface.co or HF_ENDPOINT. {error}")
    try:
        library = Library(embeddings, saved, f"{folder.resolve()}, embedded with {model}")
        update = library.update(loaded)
    except UnusableIndex as error:
        fail(f"{error} Give --index a new or empty folder.")
    if saved:
        say(f"Chunks embedded: {update.embedded:,}. Sources forgotten: {update.forgotten:,}.")
    for name in update.kept:
        say(f"Note: Answers still use the text that {name} had when it could last be read.")
    return library


def questions(options: argparse.Namespace) -> Iterable[Question]:
    if options.question:
        return map(Question, options.question)
    return DEFAULT_QUESTIONS if options.folder is None else typed_questions()


def typed_questions() -> Iterator[Question]:
    say("Reading questions, one a line. Ctrl-C ends.")
    return (Question(line.strip()) for line in sys.stdin if line.strip())


def say(message: str) -> None:
    print(*wrap(message), sep="\n", file=sys.stderr)


def fail(message: str) -> NoReturn:
    sys.exit(f"Error: {printable(message)}")


if __name__ == "__main__":
    # A console that lacks Chinese should show question marks, not a traceback.
    for stream in (sys.stdin, sys.stdout):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    # pypdf warns of each oddity without naming the file. The demo names those that it skips.
    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        # The reader, such as `head`, has left. This keeps the flush at exit from failing too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
