"""llama-index-vector-stores-milvus's MilvusVectorStore."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from llama_index.core.retrievers import VectorIndexRetriever
from llama_index.core.schema import BaseNode, TextNode
from llama_index.core.vector_stores.utils import metadata_dict_to_node

from bm25_hybrid import Passage
from bm25_hybrid.filters import Filter
from bm25_hybrid.stores.backends.milvus import LATEST, MilvusReader, Row, deepened
from bm25_hybrid.stores.protocol import NO_TEXT, batches
from bm25_hybrid.stores.views import Overlay, view_of

from ..convert import to_node, to_passage
from .tables import TableStore


class MilvusStore(MilvusReader, TableStore):
    """A row holds a node, or else a text and other fields. A node's id is its row's key."""

    def opened(self) -> str | None:
        name = self.store.collection_name
        for index in self.client.list_indexes(name, field_name=self.store.embedding_field):
            self.client.load_collection(name)
            return str(self.client.describe_index(name, index)["metric_type"])
        return None

    @property
    def _filled(self) -> set[str]:
        """The fields that the store writes over any metadata of the same name."""
        store = self.store
        vectors = store.embedding_field, store.sparse_embedding_field
        return {"id", "text", "doc_id", store.doc_id_field, *vectors}

    def keeps(self, key: str) -> bool:
        return super().keeps(key) and key not in (*self._filled, self.text_column)

    def _node(self, row: Row) -> BaseNode:
        id, text = str(row[self.id_column]), row[self.text_column]
        text = NO_TEXT if text is None else text
        if row.get("_node_content"):
            return metadata_dict_to_node(row, text=text).model_copy(update={"id_": id})
        # Another program wrote it. Filters see all its fields, and models only `output_fields`.
        taken = self.id_column, self.text_column, self.store.embedding_field
        metadata = {key: value for key, value in row.items() if key not in taken}
        node = TextNode(id_=id, text=text, metadata=metadata)
        hidden = sorted(metadata.keys() - set(self.store.output_fields))
        node.excluded_llm_metadata_keys, node.excluded_embed_metadata_keys = hidden, list(hidden)
        return node

    def converted(self, records: Iterable[Any]) -> Iterable[Passage]:
        return self.own(self._node(row) for row in records if row[self.text_column] is not None)

    def vectors(self, ids: list[str]) -> dict[str, list[float]]:
        column = self.store.embedding_field
        return {
            str(row[self.id_column]): list(map(float, row[column]))
            for page in batches(self, ids if self.store.enable_dense else [])
            for row in self.query(self.among(page), [column])
        }

    def narrow(self, retriever: VectorIndexRetriever, pushed: Filter | None) -> None:
        if self.reader is not self:
            super().narrow(retriever, pushed)
        elif not (retriever._doc_ids or retriever._node_ids) and (where := self.where(pushed)):
            retriever._kwargs = retriever._kwargs | {"string_expr": where}
        client = Overlay(
            self.client,
            search=partial(self.client.search, **LATEST),
            hybrid_search=partial(self.client.hybrid_search, **LATEST),
        )
        retriever._vector_store = view_of(
            self.store,
            _milvusclient=client,
            _parse_from_milvus_results=self._parse,
            output_fields=self.columns,
            search_config=deepened(self.store.search_config, retriever.similarity_top_k),
        )

    def _parse(self, results: Any) -> tuple[list[BaseNode], list[float], list[str]]:
        nodes = [self._node(dict(hit["entity"])) for hit in results[0]]
        return nodes, [hit["distance"] for hit in results[0]], [node.node_id for node in nodes]

    def check_write(self, passages: list[Passage], replaces: bool) -> None:
        super().check_write(passages, replaces)
        filled = self._filled - {self.text_column} | {"_node_content", "_node_type"}
        if passages and not self.is_empty() and not {"$meta", "_node_content"} & {*self.columns}:
            raise ValueError(
                f"{self.collection} has no dynamic fields, which LlamaIndex keeps nodes in. "
                "Nothing was written; write with the program that made it."
            )
        self.check_rows(passages, filled)

    def write(self, passages: list[Passage], old: Mapping[str, Passage]) -> None:
        # An id may have been hashed to an integer key.
        nodes = (to_node(new.copy()).model_copy(update={"id_": new.id}) for new in passages)
        super().write(list(map(to_passage, nodes)), old)

    def add(self, nodes: list[BaseNode]) -> Iterable[str]:
        rows: list[Row] = []
        client = Overlay(self.client, insert=lambda _, batch, **__: rows.extend(batch))
        # The store's own add fails under other field names.
        view_of(self.store, _milvusclient=client, upsert_mode=False, text_key="text").add(nodes)
        for row in rows:
            row[self.text_column], row[self.store.doc_id_field] = row.pop("text"), row["doc_id"]
        return self.put([row.pop("id") for row in rows], rows)
