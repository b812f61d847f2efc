"""langchain-pinecone's PineconeVectorStore."""

from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.documents import Document

from bm25_hybrid import Passage
from bm25_hybrid.stores.backends.pinecone import UPSERT_BATCH, PineconeReader
from bm25_hybrid.stores.protocol import NO_TEXT, VectorQuery, VectorResult

from .base import LangChainStore, Scored
from .embedding import embed


class PineconeStore(PineconeReader, LangChainStore):
    """A record's text is one key of its metadata."""

    def prepare(self) -> None:
        self.namespace, self._writes = self.store._namespace, {}
        self.allow_own_search()

    @property
    def client(self) -> Any:
        return self.store.index

    def keeps(self, key: str) -> bool:
        return bool(key != self.store._text_key)

    def _document(self, id: str, metadata: Mapping[str, Any] | None) -> Document:
        metadata = dict(metadata or {})
        text = metadata.pop(self.store._text_key, None)
        return Document(text if isinstance(text, str) else NO_TEXT, id=id, metadata=metadata)

    def converted(self, records: Iterable[Any]) -> Iterable[Passage]:
        passages = (self.passage(self._document(*record)) for record in records)
        return [passage for passage in passages if passage.text != NO_TEXT]

    def lookup(self, ids: list[str]) -> Iterable[Passage]:
        if self.is_changed("get_by_ids"):
            return LangChainStore.lookup(self, ids)
        return super().lookup(ids)

    def scored(self, query: VectorQuery, kwargs: dict[str, Any]) -> Scored:
        if self.has_own_search:
            return super().scored(query, kwargs)
        # The store's own search drops records without text, so a full reply could look short.
        reply = self.client.query(
            vector=embed(self.store.embeddings.embed_query, query),
            top_k=kwargs["k"],
            include_metadata=True,
            namespace=kwargs.get("namespace", self.namespace),
            filter=kwargs.get("filter"),
        )
        return [(self._document(hit.id, hit.metadata), hit.score) for hit in reply.matches]

    def search_untraced(self, query: VectorQuery) -> VectorResult:
        result = super().search_untraced(query)
        return result._replace(hits=self.settled(list(result.hits)))

    async def ascored(self, query: VectorQuery, kwargs: dict[str, Any]) -> Scored | None:
        # The store's async searches share one session, which the first to end closes.
        is_own = self.is_changed("asimilarity_search_with_score")
        return await super().ascored(query, kwargs) if is_own else None

    def check_write(self, passages: list[Passage], replaces: bool) -> None:
        super().check_write(passages, replaces)
        for passage in passages:
            if passage.metadata.get(self.store._text_key, passage.text) != passage.text:
                raise ValueError(
                    f"Passage {passage.id!r}: {self.name} keeps the text under the metadata key "
                    f"{self.store._text_key!r}. Nothing was written; rename that key."
                )

    def write(self, passages: list[Passage], old: Mapping[str, Passage]) -> None:
        ids = [passage.id for passage in passages]
        self.store.add_documents(self.documents(passages), ids=ids, batch_size=UPSERT_BATCH)
        self.note_writes(dict(zip(ids, passages, strict=True)), old)
