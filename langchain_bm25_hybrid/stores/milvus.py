"""langchain-milvus's Milvus, and langchain-community's."""

from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.documents import Document
from pymilvus import Collection, utility

from bm25_hybrid import Passage
from bm25_hybrid.stores.backends.milvus import LATEST, MilvusReader, Row, deepened
from bm25_hybrid.stores.backends.tables import all_of
from bm25_hybrid.stores.protocol import NO_TEXT, VectorQuery
from bm25_hybrid.stores.views import Overlay, view_of

from .base import LangChainStore, Scored


class MilvusStore(MilvusReader, LangChainStore):
    """The store's own search and add run on a view of it, which keeps ids and replaces by them."""

    def prepare(self) -> None:
        store = self.store
        self.text_column, self.json_column = store._text_field, store._metadata_field
        self.is_dynamic = getattr(store, "enable_dynamic_field", False)
        self.has_integer_keys = self.has_auto_id = store.auto_id
        self._name_key(store._primary_field)
        self.has_own_search = bool(self.changed_search)

    def _name_key(self, name: str) -> None:
        self.id_column, self.added_keys = name, () if self.json_column else (name,)

    @property
    def _vector_fields(self) -> list[str]:
        return list(dict.fromkeys(getattr(self.store, "vector_fields", [self.store._vector_field])))

    def opened(self) -> str | None:
        store = self.store
        self._name_key(self.id_column)
        if not (store.search_params and set(store.fields) == self.fields.keys()):
            store._init(partition_names=store.partition_names, replica_number=store.replica_number)
        if self._vector_fields[1:]:
            return "fused"
        index = store._get_index()
        return str(index["index_param"]["metric_type"]) if index else None

    def _document(self, row: Row) -> Document:
        text, id = row[self.text_column], str(row[self.id_column])
        row = {**row, self.text_column: NO_TEXT if text is None else text}
        document: Document = self.store._parse_document(row)
        return document.model_copy(update={"id": id})

    def converted(self, records: Iterable[Any]) -> Iterable[Passage]:
        rows = (row for row in records if row[self.text_column] is not None)
        return [self.passage(self._document(row)) for row in rows]

    def locked(self) -> Any:
        # langchain-milvus 0.4.0 appends to its list of fields in each search, and then fails.
        fields = self._vector_fields
        own = fields if fields[1:] else fields[0]
        return view_of(self.store, _parse_document=self._document, _vector_field=own)

    def reads(self, filter: dict[str, Any]) -> bool:
        return False

    def may_push(self, key: str) -> bool:
        return self.has_scores and self.keeps(key)  # It is joined to the user's own `expr`.

    def scored(self, query: VectorQuery, kwargs: dict[str, Any]) -> Scored:
        if self.is_empty():
            return []
        if self.has_own_search:
            return super().scored(query, kwargs)
        kwargs = LATEST | kwargs
        kwargs["param"] = deepened(kwargs.get("param") or self.store.search_params, query.k)
        if isinstance(self.reader, MilvusReader) and (where := self.where(query.pushed)):
            kwargs["expr"] = all_of([kwargs.get("expr"), where])
        if self._vector_fields[1:]:  # Each field's own search would stop at 4.
            kwargs["fetch_k"] = max(kwargs.get("fetch_k", 0), query.k)
        return super().scored(query, kwargs)

    async def ascored(self, query: VectorQuery, kwargs: dict[str, Any]) -> None:
        """Nothing, as the async client belongs to one event loop. A thread is used instead."""

    def check_ids(self) -> None:
        """Nothing, as writes follow the ids that Milvus assigns."""

    def check_write(self, passages: list[Passage], replaces: bool) -> None:
        reserved = () if self.json_column else (self.text_column, *self._vector_fields)
        for passage in passages:
            if taken := passage.metadata.keys() & reserved:
                raise ValueError(
                    f"Passage {passage.id!r} has the metadata key {taken.pop()!r}, which is the "
                    "name of Milvus's text or vector field. Nothing was written; rename the key."
                )
        self.check_rows(passages, [self.json_column] if self.json_column else self.added_keys)

    def write(self, passages: list[Passage], old: Mapping[str, Passage]) -> None:
        ids = [passage.id for passage in passages]
        client = Overlay(self.client, insert=lambda _, rows, **__: {"ids": self.put(ids, rows)})
        view = view_of(self.store, _milvus_client=client, auto_id=self.has_auto_id)
        view.add_documents(self.documents(passages), ids=None if view.auto_id else ids)

    def delete(self, ids: list[str]) -> None:
        self.delete_rows(ids)


class OlderMilvusStore(MilvusStore):
    """langchain-community's class, which has a `Collection` where the newer one has a client."""

    @property
    def client(self) -> Any:
        store = self.store
        return Overlay(
            None,
            has_collection=lambda name: utility.has_collection(name, using=store.alias),
            describe_collection=lambda name: Collection(name, using=store.alias).describe(),
            query=lambda _, where, **options: store.col.query(where, **options),
            insert=lambda _, rows: {"ids": store.col.insert(rows).primary_keys},
            upsert=lambda _, rows: {"ids": store.col.upsert(rows).primary_keys},
            delete=lambda _, filter: store.col.delete(filter),
        )

    def opened(self) -> str | None:
        if self.store.fields != list(self.fields):  # Its `_init` would only append to them.
            self.store.col = Collection(self.store.collection_name, using=self.store.alias)
            self.store.fields = []
        return super().opened()

    def write(self, passages: list[Passage], old: Mapping[str, Passage]) -> None:
        # Its own add sends columns, which a missing value would put out of line.
        store, column = self.store, self.json_column
        metadatas = [document.metadata for document in self.documents(passages)]
        vectors = store.embeddings.embed_documents([passage.text for passage in passages])
        if self.is_empty():
            store._init(vectors, metadatas, store.partition_names, store.replica_number)
        rows = [
            {self.text_column: passage.text, store._vector_field: vector}
            | ({column: metadata} if column else metadata)
            for passage, metadata, vector in zip(passages, metadatas, vectors, strict=True)
        ]
        self.put([passage.id for passage in passages], rows)
