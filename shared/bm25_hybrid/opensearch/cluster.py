"""The cluster through the user's client: its requests, and the steps that copy and swap indexes.

A request gives a whole answer or an error, and is patient with a busy node.
"""

import json
import os
import random
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from time import monotonic, sleep
from typing import Any

from opensearchpy import OpenSearch, exceptions

from ..errors import ClusterError, ClusterUnavailableError, IndexReplacedError

Json = dict[str, Any]

NOT_FOUND = "index_not_found_exception"
TOO_LARGE = 413

_SEARCHES_A_REQUEST = 100
_FIRST_PAGE, _LARGEST_PAGE, _PAGE_GROWTH = 32, 2000, 8
_PAGE_BYTES, _BULK_BYTES = 16 << 20, 5 << 20
_TRIES = 3
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 5.0


class RefusedError(ClusterError):
    """The cluster answered, with an error of this `kind`."""

    status = 0
    kind = ""


class _BusyError(ClusterUnavailableError):
    """The cluster is overloaded, so the request is repeated for as long as there is time."""


class _PartialError(ClusterUnavailableError):
    """A node or shard failed, so the request is repeated a few times."""


def attempts(seconds: float) -> Iterator[None]:
    """Yield at once, and then after ever longer pauses while there is time."""
    deadline, pause = monotonic() + seconds, _FIRST_PAUSE
    yield
    while monotonic() + pause < deadline:
        # Without jitter, workers that were refused together would come back together.
        sleep(random.uniform(pause / 2, pause))
        pause = min(2 * pause, _LONGEST_PAUSE)
        yield


class Cluster:
    """The user's client, with timeouts, retries, paging and errors that name a remedy."""

    def __init__(self, client: OpenSearch, timeout: float, write_timeout: float) -> None:
        self.client = client
        self.timeout = timeout
        self.write_timeout = write_timeout
        self.bulk_bytes = _BULK_BYTES
        """The size of a bulk request. It falls when the server or a proxy refuses one."""
        self._page_size = _FIRST_PAGE
        # Copies of a shard show a write at different moments. What is cached under one copy's
        # totals must not be read from another that lags, or it stays wrong until the next write.
        self._copies = {"preference": os.urandom(4).hex()}

    def read(self, method: str, path: str, body: Json | str | None = None, **params: str) -> Json:
        """The answer to a request that may take `timeout`."""
        return self._request(method, path, body, params, self.timeout)

    def write(self, method: str, path: str, body: Json | str | None = None, **params: str) -> Json:
        """The answer to a request that may take `write_timeout`."""
        return self._request(method, path, body, params, self.write_timeout)

    def search(self, index: str, body: Json, **params: str) -> Json:
        """The answer to a search. Sorted hits arrive in as many requests as their size needs."""
        params = self._copies | params
        if "sort" not in body:
            return self._page(index, body, params)
        pages = list(self._pages(index, body, params, self._page_size, body["size"]))
        hits = [hit for page in pages for hit in page["hits"]["hits"]]
        if hits:
            self._page_size = _next_size(self._page_size, hits)
        return pages[0] | {"hits": pages[0]["hits"] | {"hits": hits}}

    def searches(self, index: str, bodies: Sequence[Json]) -> Iterator[Json]:
        """The answer to each of these searches, many to a request."""
        for start in range(0, len(bodies), _SEARCHES_A_REQUEST):
            batch = bodies[start : start + _SEARCHES_A_REQUEST]
            lines = "".join(f"{json.dumps(self._copies)}\n{json.dumps(body)}\n" for body in batch)
            yield from self._search(index, "_msearch", lines, {})["responses"]

    def scan(self, index: str, query: Json, fields: list[str]) -> Iterator[Json]:
        """These fields of every match.

        It pages by key, since `from` stops at 10,000 and a scroll dies with its node.
        """
        body = {"query": query, "sort": ["key"], "_source": fields, "track_total_hits": False}
        for page in self._pages(index, body, self._copies, _FIRST_PAGE, sys.maxsize):
            yield from (hit["_source"] for hit in page["hits"]["hits"])

    def _pages(
        self, index: str, body: Json, params: Json, size: int, wanted: int
    ) -> Iterator[Json]:
        """Answers with `wanted` hits in all, of which the first has at most `size`."""
        while True:
            size = min(size, wanted)
            yield (page := self._page(index, body | {"size": size}, params))
            hits = page["hits"]["hits"]
            if len(hits) < size or not (wanted := wanted - size):
                return
            body, size = body | {"search_after": hits[-1]["sort"]}, _next_size(size, hits)

    def _page(self, index: str, body: Json, params: Json) -> Json:
        # By default, OpenSearch answers 200 with whatever shards it could reach.
        params = params | {"allow_partial_search_results": "false"}
        return self._search(index, "_search", body, params)

    def _search(self, index: str, endpoint: str, body: Json | str, params: Json) -> Json:
        """The answer to a search, or IndexReplacedError if `index` is gone.

        An index can be deleted between the steps of one request. Through an alias, asking again
        reaches the index that replaced it.
        """
        for _ in range(_TRIES):
            try:
                return self.read("POST", f"/{index}/{endpoint}", body, **params)
            except RefusedError as error:
                if error.status != 404:
                    raise
                refusal = error
        raise IndexReplacedError(
            f"{index} was replaced or deleted while it was being read. Repeat the call."
        ) from refusal

    def _request(
        self, method: str, path: str, body: Json | str | None, params: Json, seconds: float
    ) -> Json:
        last: ClusterError
        for number, _ in enumerate(attempts(seconds), 1):
            try:
                return self._once(method, path, body, params | {"request_timeout": seconds})
            except _BusyError as error:
                last = error
            except _PartialError as error:
                last = error
                # A replica takes over from a lost node at once, or there is none.
                if number >= _TRIES:
                    break
        raise last

    def _once(self, method: str, path: str, body: Json | str | None, params: Json) -> Json:
        """Make one request, and turn any failure into one of our errors."""
        headers = {"content-type": "application/x-ndjson"} if isinstance(body, str) else None
        try:
            answer: Json = self.client.transport.perform_request(
                method, path, params=params, body=body, headers=headers
            )
        except exceptions.ConnectionError as error:
            if isinstance(error, exceptions.SSLError) and "CERTIFICATE" in str(error).upper():
                raise ClusterError(
                    f"OpenSearch's TLS certificate was not accepted ({error.error}). Give the "
                    "client ca_certs=, and the host name that the certificate has."
                ) from error
            raise ClusterUnavailableError(
                f"OpenSearch did not answer ({type(error).__name__}). Check that it is running, "
                "and the client's hosts."
            ) from error
        except exceptions.TransportError as error:
            if not isinstance(error.status_code, int):  # The client's own failure to sniff.
                raise _PartialError(
                    "The client could not sniff OpenSearch's nodes. Check that it is running, and "
                    "the client's hosts and sniff_timeout."
                ) from error
            info = error.info.get("error") if isinstance(error.info, dict) else None
            raise _failure(error.status_code, info) from error
        except exceptions.SerializationError as error:
            raise ClusterUnavailableError(
                "The answer is not OpenSearch's. Check the client's hosts, and any proxy."
            ) from error
        for response in answer.get("responses", [answer]):
            _require_whole(response)
        return answer


def _next_size(size: int, hits: list[Json]) -> int:
    """How many hits like these to ask for at once. A node builds an answer whole, in its heap."""
    values = (value for hit in hits for value in hit.get("_source", {}).values())
    received = sum(len(value) for value in values if isinstance(value, str))
    fitting = _PAGE_BYTES * len(hits) // max(received, 1)
    return max(min(fitting, max(size, _PAGE_GROWTH * len(hits)), _LARGEST_PAGE), 1)


def _require_whole(answer: Json) -> None:
    """Raise if an answer with status 200 is an error, or lacks some shards."""
    if "error" in answer and "status" in answer:
        raise _failure(answer["status"], answer["error"])
    shards = answer.get("_shards", {})
    # A shard without any copy is not counted as failed, only as not successful.
    is_short = "hits" in answer and shards["successful"] < shards["total"]
    if is_short or shards.get("failed") or answer.get("timed_out") is True:
        raise _PartialError(
            f"Only part of OpenSearch answered ({shards.get('successful')} of "
            f"{shards.get('total')} shards{', timed out' if answer.get('timed_out') else ''}). "
            "Check the cluster's health, and try again."
        )


def _failure(status: int, error: object) -> ClusterError:
    """The error for an HTTP status, whose type says whether to try again."""
    detail = error if isinstance(error, dict) else {}
    cause = (detail.get("root_cause") or [detail])[0]
    what = " ".join(filter(None, [str(status), cause.get("type"), cause.get("reason")]))
    if status == 429:
        return _BusyError(f"OpenSearch is overloaded ({what}). Try again later, or add nodes.")
    if status >= 500 or status == 408:
        return _PartialError(f"OpenSearch could not answer ({what}). Check the cluster's health.")
    remedy = ""
    if status in (401, 403):
        remedy = " Check the client's http_auth, and that user's permissions."
    elif status == TOO_LARGE:
        remedy = " It is too large: raise http.max_content_length, or the limit of any proxy."
    refused = RefusedError(f"OpenSearch refused the request ({what}).{remedy}")
    refused.status, refused.kind = status, detail.get("type", "")
    return refused


class Indexes:
    """The cluster's indexes and aliases that belong to one name."""

    def __init__(self, cluster: Cluster, name: str) -> None:
        self.cluster = cluster
        self.name = name

    def mappings(self, alias: str, part: str) -> Json:
        """One part of the mapping of each index behind an alias, by index."""
        # The node's own copy answers, so that searches go on while there is no cluster manager.
        return self.cluster.read(
            "GET", f"/{alias}/_mapping", local="true", filter_path=f"**.mappings.{part}"
        )

    def aliases(self, pattern: str, local: bool = True) -> dict[str, str]:
        """The index of each alias that matches. A node's `local` copy may lag."""
        found = self.cluster.read("GET", f"/{self.name}.*/_alias", local=str(local).lower())
        wanted = "|".join(re.escape(glob).replace(r"\*", ".*") for glob in pattern.split(","))
        return {
            alias: index
            for index, entry in found.items()
            for alias in entry["aliases"]
            if re.fullmatch(wanted, alias)
        }

    def layout_of(self, index: str) -> Json:
        """An index's numbers of shards and replicas."""
        settings = self.cluster.read("GET", f"/{index}/_settings")[index]["settings"]["index"]
        return {name: settings[name] for name in ("number_of_shards", "number_of_replicas")}

    def draft(self, undo: ExitStack, index: str = "") -> str:
        """The name of a new index, which `undo` deletes unless it is in use."""
        index = index or f"{self.name}.{os.urandom(6).hex()}"

        def discard() -> None:
            with suppress(ClusterError):
                # A refused request may be the repeat of one whose answer was lost.
                used = self.aliases(f"{self.name},{self.name}.version.*", local=False)
                if index not in used.values():
                    self.delete(index)

        undo.callback(discard)
        return index

    def clone(self, source: str, target: str, writable: bool) -> None:
        """Copy an index, and wait until the copy can be searched."""
        # A clone takes over the write block, and not the number of replicas.
        settings = self.layout_of(source) | {"blocks.write": not writable}
        body = {"settings": settings, "aliases": {f"{target}.write": {}}}
        self.cluster.write("POST", f"/{source}/_flush", wait_if_ongoing="true")
        self.cluster.write("PUT", f"/{source}/_clone/{target}", body)
        self.wait_for(target)

    def wait_for(self, index: str) -> None:
        """Wait until every shard of an index has an active copy."""
        layout, seconds = self.layout_of(index), f"{self.cluster.write_timeout:.0f}s"
        self.cluster.write(
            "GET",
            f"/_cluster/health/{index}",
            wait_for_status="yellow",
            wait_for_active_shards=layout["number_of_shards"],
            timeout=seconds,
        )

    def delete(self, index: str) -> None:
        """Delete an index, if it exists."""
        self.cluster.write("DELETE", f"/{index}", ignore_unavailable="true")

    def freeze(self, index: str, undo: ExitStack) -> None:
        """Make writers wait, so that no write is lost. `undo` frees them if the index is live."""

        def thaw() -> None:
            with suppress(ClusterError):
                if index in self.aliases(self.name, local=False).values():
                    self.block(index, False)

        undo.callback(thaw)
        self.block(index, True)

    def block(self, index: str, blocked: bool) -> None:
        """Block writes to an index, or allow them again."""
        if blocked:  # Unlike the setting, this waits for the writes that are under way.
            self.cluster.write("PUT", f"/{index}/_block/write")
            self.cluster.write("POST", f"/{index}/_refresh")
        else:
            self.cluster.write("PUT", f"/{index}/_settings", {"blocks.write": False})

    def commit(self, actions: list[Json], undo: ExitStack) -> None:
        """Change aliases, and run `undo` only if the cluster refuses.

        After any other failure the change may yet land, on an index that `undo` would delete.
        """
        pending = undo.pop_all()
        try:
            self.point(actions)
        except RefusedError:
            pending.close()
            raise
        except ClusterError as error:
            error.add_note("It may yet take effect. If not, writes may wait until you repeat it.")
            raise

    def point(self, actions: list[Json]) -> None:
        """Change aliases, all in one step."""
        if not self.cluster.write("POST", "/_aliases", {"actions": actions})["acknowledged"]:
            raise ClusterUnavailableError(
                "Not every node confirmed the change in time. Check index.version and "
                "index.versions() before you repeat it."
            )
