"""A docstore on its own, behind a keyword retriever."""

from collections.abc import Iterable, Iterator

from llama_index.core.schema import BaseNode
from llama_index.core.storage.docstore import BaseDocumentStore

from bm25_hybrid import Passage
from bm25_hybrid.vector.source import PassageStore

from ..convert import to_passage


def stored_nodes(docstore: BaseDocumentStore, ids: Iterable[str]) -> Iterator[BaseNode]:
    return filter(None, (docstore.get_document(id, raise_error=False) for id in ids))


class Docstore(PassageStore):
    name = "the docstore"
    can_look_up = True

    def __init__(self, docstore: BaseDocumentStore) -> None:
        self._docstore = docstore

    def passages(self) -> Iterable[Passage]:
        return map(to_passage, self._docstore.docs.values())

    def lookup(self, ids: list[str]) -> Iterable[Passage]:
        return map(to_passage, stored_nodes(self._docstore, ids))
