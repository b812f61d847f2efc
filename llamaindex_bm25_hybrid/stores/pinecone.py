"""llama-index-vector-stores-pinecone's PineconeVectorStore."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from llama_index.core.retrievers import VectorIndexRetriever
from llama_index.core.schema import BaseNode
from pydantic_core import to_jsonable_python

from bm25_hybrid import Passage
from bm25_hybrid.errors import SyncError
from bm25_hybrid.filters import Filter
from bm25_hybrid.stores.backends.pinecone import UPSERT_BATCH, PineconeReader
from bm25_hybrid.stores.protocol import VectorHit, batches
from bm25_hybrid.stores.views import view_of

from ..convert import to_node
from .base import LlamaIndexStore, stored_node


class PineconeStore(PineconeReader, LlamaIndexStore):
    """A node is stored as `ref_doc_id#node_id`, so finding it by id means knowing its source."""

    obeys_node_ids = False

    def prepare(self) -> None:
        self.namespace, self._writes = self.store.namespace, {}
        self._places: dict[str, set[str]] = {}
        """The ids of the records that may hold each node."""
        self._seen: set[str] = set()
        """The ids of the records that were last listed, or written since."""
        self.has_own_search = bool(self.changed_search)
        batch_size = min(self.store.batch_size, UPSERT_BATCH)
        self.use_copy(view_of(self.store, batch_size=batch_size))

    @property
    def client(self) -> Any:
        return self.store.client

    def expect(self, passages: Iterable[Passage]) -> None:
        for passage in passages:
            self._places.setdefault(passage.id, set()).update((passage.id, _record_id(passage)))

    def record_ids(self) -> list[str]:
        self._seen = set(ids := super().record_ids())
        for id in ids:
            parts = id.split("#")  # Either half may have a # of its own.
            for start in range(len(parts)):
                self._places.setdefault("#".join(parts[start:]), set()).add(id)
        return ids

    def located(self, ids: list[str]) -> list[str]:
        if self.keyword_index is not None:
            self.expect(self.keyword_index.get([id for id in ids if id not in self._places]))
        if any(id not in self._places for id in ids) and self.size() > len(self._seen):
            with suppress(NotImplementedError, SyncError):
                self.record_ids()
        return sorted({place for id in ids for place in tuple(self._places.get(id, [id]))})

    def _nodes(self, records: Iterable[Any]) -> Iterator[tuple[str, BaseNode]]:
        """Each record's id and node, unless another program wrote it without a text."""
        for id, metadata in records:
            if "_node_content" in metadata:
                yield id, stored_node(id, None, metadata)
            elif isinstance(text := metadata.pop(self.store.text_key, None), str):
                yield id, stored_node(id, text, metadata)

    def converted(self, records: Iterable[Any]) -> Iterable[Passage]:
        return self.own(node for _, node in self._nodes(records))

    def vectors(self, ids: list[str]) -> dict[str, list[float]]:
        # A node that was written just now may still show the vector of its old text.
        ids = [id for id in ids if not (id in self._writes and self._writes[id].outdated)]
        return {
            node.node_id: list(vector.values)
            for vector in self.fetched(self.located(ids))
            for _, node in self._nodes([(vector.id, dict(vector.metadata or {}))])
        }

    def narrow(self, retriever: VectorIndexRetriever, pushed: Filter | None) -> None:
        if not self.has_own_search:  # The vectors would use up a reply's 4 MB.
            retriever._kwargs = {"include_values": False} | retriever._kwargs
        super().narrow(retriever, pushed)

    def corrected(self, hits: list[VectorHit]) -> list[VectorHit]:
        if self.keyword_index is not None:
            self.expect(hit.passage for hit in hits if hit.passage.id not in self._places)
        return self.settled(super().corrected(hits))

    def check_write(self, passages: list[Passage], replaces: bool) -> None:
        # The store writes a date or a tuple as JSON would.
        as_json = partial(to_jsonable_python, fallback=lambda value: None)
        written = [replace(passage, metadata=as_json(passage.metadata)) for passage in passages]
        super().check_write(written, replaces)

    def write(self, passages: list[Passage], old: Mapping[str, Passage]) -> None:
        places = {passage.id: _record_id(passage) for passage in passages}
        earlier = self._holding([id for id in places if id in old])
        self.expect(passages)
        super().write(passages, old)
        self._seen.update(places.values())
        self.note_writes({passage.id: passage for passage in passages}, old)
        # A node whose source has changed is a new record.
        self._delete_records(earlier - set(places.values()))

    def delete(self, ids: list[str]) -> None:
        self._delete_records(self._holding(ids))
        if in_docstore := [id for id in ids if id in self.index.index_struct.nodes_dict]:
            super().delete(in_docstore)

    def _holding(self, ids: list[str]) -> set[str]:
        """The ids of the records that hold these nodes, or will when our writes show."""
        wanted, records = set(ids), self.records(self.located(ids))
        written = (self._writes[id].passage for id in ids if id in self._writes)
        held = {id for id, node in self._nodes(records) if node.node_id in wanted}
        return held | set(map(_record_id, filter(None, written)))

    def _delete_records(self, ids: set[str]) -> None:
        for page in batches(self, sorted(ids)):
            self.client.delete(ids=page, **self.scope)


def _record_id(passage: Passage) -> str:
    source = to_node(passage.copy()).ref_doc_id
    return passage.id if source is None else f"{source}#{passage.id}"
