"""Show a vector search as a child run, with only the hits that the scope admits."""

from collections.abc import Awaitable, Callable
from typing import Any

from langchain_core.documents import Document

from bm25_hybrid.vector.source import Page, VectorQuery

from .convert import to_document


def traced(search: Callable[[], Page], query: VectorQuery, name: str, like: object = None) -> Page:
    """`like` is a retriever whose tags and metadata the run takes."""
    if (callbacks := _callbacks(query, like)) is None:
        return search()
    run = callbacks.on_retriever_start(None, query.text, name=name)
    try:
        page = search()
    except Exception as error:
        run.on_retriever_error(error)
        raise
    run.on_retriever_end(_visible(page, query))
    return page


async def atraced(
    search: Callable[[], Awaitable[Page]], query: VectorQuery, name: str, like: object = None
) -> Page:
    if (callbacks := _callbacks(query, like)) is None:
        return await search()
    run = await callbacks.on_retriever_start(None, query.text, name=name)
    try:
        page = await search()
    except BaseException as error:  # Cancelled too, when the deadline passes.
        await run.on_retriever_error(error)
        raise
    await run.on_retriever_end(_visible(page, query))
    return page


def _callbacks(query: VectorQuery, like: object) -> Any:
    callbacks = query.context.get("callbacks")
    if not getattr(callbacks, "handlers", None):
        return None
    callbacks = callbacks.copy()
    callbacks.add_tags(getattr(like, "tags", None) or [], inherit=False)
    callbacks.add_metadata(getattr(like, "metadata", None) or {}, inherit=False)
    return callbacks


def _visible(page: Page, query: VectorQuery) -> list[Document]:
    passages = (hit.passage for hit in page.hits)
    return [
        to_document(each.copy())
        for each in passages
        if not query.scope or query.scope.admits(each.metadata)
    ]
