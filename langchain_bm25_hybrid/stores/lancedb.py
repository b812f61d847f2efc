"""langchain-community's LanceDB."""

from typing import Any

from langchain_core.documents import Document

from bm25_hybrid import Passage
from bm25_hybrid.stores.backends.lancedb import LanceReader
from bm25_hybrid.stores.backends.tables import all_of
from bm25_hybrid.stores.protocol import NO_TEXT, VectorQuery
from bm25_hybrid.stores.views import Overlay, view_of

from .base import LangChainStore, Scored


class LanceStore(LanceReader, LangChainStore):
    """The store's own search and add run on a view of it, which keeps ids and erases nothing."""

    def prepare(self) -> None:
        self.id_column, self.text_column = self.store._id_key, self.store._text_key
        self.has_own_search = bool(self.changed_search)

    def locked(self) -> Any:
        return view_of(self.store, results_to_docs=self._documents)

    def _documents(self, rows: Any, score: bool = False) -> list[Any]:
        documents = [
            Document(NO_TEXT if text is None else text, id=id, metadata=metadata)
            for id, text, metadata in self.records(rows)
        ]
        if not score:
            return documents
        return list(zip(documents, rows["_distance"].to_pylist(), strict=True))

    def reads(self, filter: dict[str, Any]) -> bool:
        columns = table.schema.names if (table := self.table()) is not None else ["metadata"]
        return any(key.partition(".")[0] in columns for key in filter)

    def may_push(self, key: str) -> bool:
        return self.has_scores  # It is joined to the user's own filter.

    def scored(self, query: VectorQuery, kwargs: dict[str, Any]) -> Scored:
        if (table := self.table()) is None:
            return []
        if self.has_own_search:
            return super().scored(query, kwargs)
        if isinstance(self.reader, LanceReader) and (where := self.where(table, query.pushed)):
            if isinstance(own := kwargs.get("filter"), dict):
                own = " AND ".join(f"{key} = '{value}'" for key, value in own.items())
            kwargs = kwargs | {"filter": all_of([own, where]), "prefilter": True}
        # By default it would filter the k nearest, and not find the k nearest that pass.
        return super().scored(query, {"prefilter": True} | kwargs)

    def check_write(self, passages: list[Passage], replaces: bool) -> None:
        self.check_rows(passages)

    def add(self, passages: list[Passage]) -> list[str]:
        table = Overlay(None, add=lambda rows, **_: self.put(rows))
        view, ids = view_of(self.store, get_table=lambda: table), [new.id for new in passages]
        return list(view.add_documents(self.documents(passages), ids=ids))

    def delete(self, ids: list[str]) -> None:
        self.delete_rows(ids)
