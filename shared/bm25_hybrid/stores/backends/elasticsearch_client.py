"""A copy of a user's Elasticsearch client that any thread may call, and that checks its searches.

An async client belongs to the first event loop that uses it. So its copy has connections of its
own, on a loop that runs here, and the user's client stays free for the user's loop.
"""

import asyncio
import inspect
import logging
import threading
import weakref
from contextlib import suppress
from functools import partial
from typing import Any

from ...concurrency.locks import PerProcess

WINDOW = 10_000
"""The most hits, and the most candidates, that one search may ask for."""

_logger = logging.getLogger("bm25_hybrid")


def _start_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="bm25-hybrid-loop", daemon=True).start()
    return loop


_loop = PerProcess(_start_loop)
_twins: PerProcess[weakref.WeakKeyDictionary[Any, Any]] = PerProcess(weakref.WeakKeyDictionary)


def wait(result: Any) -> Any:
    """The result of a call through a `guarded` client, whether that is sync or async."""
    if inspect.iscoroutine(result):
        return asyncio.run_coroutine_threadsafe(result, _loop.own()).result()
    return result


def guarded(client: Any) -> Any:
    """A copy of the client whose searches keep to the limits, and raise for a partial reply."""
    copy = client.options()
    is_async = inspect.iscoroutinefunction(client.transport.perform_request)
    if not isinstance(client.transport, _Transport):
        copy._transport = (_AsyncTransport if is_async else _Transport)(client.transport)
    return copy


class _Transport:
    """A client's transport, through which the frameworks' own searches pass too."""

    def __init__(self, transport: Any) -> None:
        self._transport = transport

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def perform_request(self, method: str, target: str, **request: Any) -> Any:
        response = self._transport.perform_request(method, target, **_limited(request))
        return _checked(target, response)


class _AsyncTransport(_Transport):
    async def perform_request(self, method: str, target: str, **request: Any) -> Any:
        sending = _twin(self._transport).perform_request(method, target, **_limited(request))
        sent = asyncio.run_coroutine_threadsafe(sending, _loop.own())
        return _checked(target, await asyncio.wrap_future(sent))


def _twin(transport: Any) -> Any:
    """An async transport with the same nodes and settings, which is closed when this one goes."""
    twins = _twins.own()
    if transport not in twins:
        nodes = list(transport.node_pool.all())
        twin = type(transport)([node.config for node in nodes], node_class=type(nodes[0]))
        for name in ("serializers", "max_retries", "retry_on_status", "retry_on_timeout"):
            setattr(twin, name, getattr(transport, name))
        if twins.setdefault(transport, twin) is twin:
            weakref.finalize(transport, partial(_close, twin, _loop.own()))
    return twins[transport]


def _close(twin: Any, loop: asyncio.AbstractEventLoop) -> None:
    if loop is _loop.own():  # A forked child leaves its parent's connections alone.
        with suppress(Exception):
            asyncio.run_coroutine_threadsafe(twin.close(), loop).result(0.1)


def _limited(part: Any) -> Any:
    """The request, with each nearest-neighbour search given from k to `WINDOW` candidates."""
    if isinstance(part, list) and part and isinstance(part[0], dict):
        return list(map(_limited, part))
    if type(part) is not dict:
        return part
    if "num_candidates" in part and "k" in part:
        return part | {"num_candidates": min(max(part["num_candidates"], part["k"]), WINDOW)}
    return {key: _limited(value) for key, value in part.items()}


def _checked(target: str, response: Any) -> Any:
    """The response, if it is whole. An index that the first write has yet to create is empty."""
    meta, body = response
    path = target.partition("?")[0]
    if not (path.endswith(("/_search", "/_search/scroll", "/_count")) and isinstance(body, dict)):
        return response
    if meta.status == 404 and "index_not_found" in str(body.get("error")):
        if path.endswith("/_search") and "scroll=" not in target:
            _logger.warning("Elasticsearch has no index %s, so it finds nothing.", path[1:-8])
        meta.status = 200
        return type(response)(meta, {"count": 0, "hits": {"hits": []}})
    shards = body.get("_shards", {})
    answered = shards.get("successful", 0) + shards.get("skipped", 0)
    if body.get("timed_out") or shards.get("failed") or answered < shards.get("total", 0):
        raise ConnectionError(
            "Elasticsearch gave a partial reply, as a shard failed or timed out. Try again."
        )
    return response
