"""Loopback stand-ins for servers that cannot run here, with their documented limits and errors."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.parse import parse_qs, urlsplit

import numpy as np


class Refusal(Exception):
    """An HTTP status and its message."""


def require(holds, message, status=400):
    if not holds:
        raise Refusal(status, message)


def cosine(left, right):
    return float(np.dot(left, right) / np.linalg.norm(left) / np.linalg.norm(right))


def members(value):
    return value if isinstance(value, list) else [] if value is None else [value]


class Served:
    def serve(self, server):
        self.server, server.daemon_threads = server, True
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        self.address = f"127.0.0.1:{server.server_address[1]}"

    def close(self):
        self.server.shutdown()
        self.server.server_close()


class HttpStandIn(Served):
    def __init__(self):
        self.requests, self.refused, lock, owner = [], {}, threading.Lock(), self

        class Handler(BaseHTTPRequestHandler):
            def log_message(self, *arguments):
                pass

            def reply(self):
                url, raw = (
                    urlsplit(self.path),
                    self.rfile.read(int(self.headers.get("content-length", 0))),
                )
                try:
                    require(len(self.path) < 8192, "URI too long", 414)
                    for part, status in owner.refused.items():
                        require(part not in self.path, "Not supported here", status)
                    with lock:
                        owner.requests.append((url.path, raw))
                        status, body = (
                            200,
                            owner.answer(self.command, url.path, parse_qs(url.query), raw),
                        )
                except Refusal as refusal:
                    status, body = refusal.args[0], owner.error(refusal.args[1])
                data = json.dumps(body).encode()
                self.send_response(status)
                self.send_header("X-Elastic-Product", "Elasticsearch")
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(data)))
                self.end_headers()
                self.wfile.write(b"" if self.command == "HEAD" else data)

            do_GET = do_POST = do_PUT = do_DELETE = do_HEAD = reply

        ThreadingHTTPServer.request_queue_size = 64
        self.serve(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        self.url = f"http://{self.address}"


class Elasticsearch(HttpStandIn):
    """One index, `kb`. Any other name in `aliases` shows the records that its query admits."""

    def __init__(self):
        self.records, self.searchable, self.scrolls, self.aliases = {}, {}, {}, {}
        self.mapping, self.window = None, 10_000
        self.spoil = lambda path, reply: reply
        super().__init__()

    def error(self, message):
        return {"error": {"root_cause": [{"type": message, "reason": message}], "type": message}}

    def answer(self, method, path, params, raw):
        name, _, action = path[1:].partition("/")
        if name == "_bulk":
            return self.bulk(map(json.loads, raw.splitlines()), params)
        body = json.loads(raw or "{}")
        if not name:
            return {"version": {"number": "8.19.0"}}
        if method == "PUT":
            self.mapping = body["mappings"]["properties"].get("metadata", {"properties": {}})
            return {"acknowledged": True}
        if action == "scroll":
            if method == "DELETE":
                return {"succeeded": bool(self.scrolls.pop(body["scroll_id"]))}
            return self.spoil(path, self.page(body["scroll_id"]))
        fields = params.get("_source_includes", [""])[0].split(",")
        if action == "_mget":
            return {"docs": [self.get(id, fields) for id in body["ids"]]}
        require(self.mapping is not None, "index_not_found_exception", 404)
        if action == "_mapping":
            return {"kb": {"mappings": {"properties": {"metadata": self.mapping}}}}
        knn = body.get("knn", {})
        clauses = [body.get("query"), self.aliases.get(name), *knn.get("filter", [])]
        query = {"bool": {"filter": [clause for clause in clauses if clause]}}
        ids = [id for id in self.searchable if self.matches(query, id)]
        if action != "_search":
            return {"count": len(ids)}
        size, scores = body.get("size", 10), {}
        require(size <= self.window, "Result window is too large")
        if knn:
            require(knn["k"] <= knn["num_candidates"], "[num_candidates] cannot be less than [k]")
            require(knn["num_candidates"] <= 10_000, "[num_candidates] cannot exceed [10000]")
            scores = {
                id: (1 + cosine(self.searchable[id][knn["field"]], knn["query_vector"])) / 2
                for id in ids
            }
            ids = sorted(ids, key=scores.get, reverse=True)[: knn["k"]]
        hits = [
            self.hit(id, self.searchable[id], fields) | {"_score": scores.get(id)} for id in ids
        ]
        scroll_id = str(len(self.requests))
        self.scrolls[scroll_id] = [hits, size, len(hits)]
        reply = self.page(scroll_id)
        if "scroll" not in params:
            del self.scrolls[reply.pop("_scroll_id")]
        return self.spoil(path, reply)

    def page(self, scroll_id):
        hits, size, total = scroll = self.scrolls[scroll_id]
        scroll[0] = hits[size:]
        shards = {"total": 2, "successful": 2, "failed": 0}
        found = {"total": {"value": total, "relation": "eq"}, "hits": hits[:size]}
        return {"_scroll_id": scroll_id, "timed_out": False, "_shards": shards, "hits": found}

    def hit(self, id, source, fields):
        return {
            "_index": "kb",
            "_id": id,
            "_source": {key: source[key] for key in source if key in fields or fields == [""]},
        }

    def get(self, id, fields):
        if self.mapping is None:
            return {"_index": "kb", "_id": id} | self.error("index_not_found_exception")
        found = self.hit(id, self.records[id], fields) if id in self.records else {}
        return {"_index": "kb", "_id": id, "found": bool(found)} | found

    def bulk(self, lines, params):
        items = []
        for line in lines:
            ((action, target),) = line.items()
            self.records.pop(target["_id"], None)
            if action == "index":
                source = self.records[target["_id"]] = next(lines)
                for key, value in source["metadata"].items():
                    for first in members(value)[:1]:
                        self.mapping["properties"].setdefault(key, self.dynamic(first))
            items.append({action: {"_id": target["_id"], "status": 200}})
        if params.get("refresh") == ["true"]:
            self.searchable = dict(self.records)
        return {"errors": False, "items": items}

    def dynamic(self, value):
        if isinstance(value, str):
            return {"type": "text", "fields": {"keyword": {"type": "keyword", "ignore_above": 256}}}
        return {"type": {bool: "boolean", int: "long", float: "float"}.get(type(value), "object")}

    def terms(self, path, id):
        """What the mapping indexes for a record under this field's name."""
        _, key, *subfield = path.split(".")
        field = self.mapping["properties"].get(key, {})
        field = field.get("fields", {}).get(subfield[0], {}) if subfield else field
        values = members(self.searchable[id]["metadata"].get(key))
        if field.get("type") == "text":
            return re.findall(r"\w+", " ".join(values).lower())
        if field.get("type") == "keyword":
            return [
                str(value)
                for value in values
                if len(str(value)) <= field.get("ignore_above", 32766)
            ]
        return list(map(int, values)) if field.get("type") == "long" else values if field else []

    def matches(self, query, id):
        ((kind, arguments),) = query.items()
        if kind == "bool":

            def tested(part):
                return [self.matches(clause, id) for clause in arguments.get(part, [])]

            return (
                all(tested("filter") + tested("must"))
                and any(tested("should") or [True])
                and not any(tested("must_not"))
            )
        if kind in ("match_all", "match", "ids"):
            return id in arguments.get("values", [id])
        ((path, wanted),) = arguments.items()
        if kind == "exists":
            return bool(self.terms(wanted, id))
        terms = [id] if path == "_id" else self.terms(path, id)
        if kind == "range":
            return any(wanted.get("gte", term) <= term <= wanted.get("lte", term) for term in terms)
        wanted = members(wanted["value"] if isinstance(wanted, dict) else wanted)
        return any(term in wanted for term in terms)


class Pinecone(HttpStandIn):
    """One index. While it `lags`, writes are accepted and wait for `settle`."""

    def __init__(self):
        self.spaces, self.waiting, self.unindexed = {}, [], set()
        self.metric, self.lags, self.reply_bytes, self.most_listed = "cosine", False, 4 << 20, None
        super().__init__()

    def error(self, message):
        return {"code": 3, "message": message, "details": []}

    def settle(self):
        for space, id, record in self.waiting:
            space.pop(id, None)
            space.update({id: record} if record else {})
        self.waiting.clear()

    def answer(self, method, path, params, raw):
        body = json.loads(raw or "{}")
        name = body.get("namespace") or params.get("namespace", [""])[0]
        space, reply = (
            self.spaces.setdefault(name, {}),
            {"namespace": name, "usage": {"readUnits": 1}},
        )
        if path == "/describe_index_stats":
            counts = {
                name: {"vectorCount": len(space)} for name, space in self.spaces.items() if space
            }
            total = sum(map(len, self.spaces.values()))
            return {
                "namespaces": counts,
                "dimension": 16,
                "indexFullness": 0.0,
                "totalVectorCount": total,
                "metric": self.metric,
            }
        if path == "/vectors/list":
            start, ids = (
                int(params.get("paginationToken", [0])[0]),
                sorted(space)[: self.most_listed],
            )
            more = {"pagination": {"next": str(start + 100)}} if ids[start + 100 :] else {}
            return reply | more | {"vectors": [{"id": id} for id in ids[start : start + 100]]}
        if path == "/vectors/fetch":
            require(0 < len(params["ids"]) <= 1000, "Too many ids")
            return reply | {"vectors": {id: space[id] for id in params["ids"] if id in space}}
        if path == "/query":
            return reply | self.query(space, body)
        if path == "/vectors/upsert":
            require(
                len(raw) <= 2 << 20 and len(body["vectors"]) <= 1000, "Request size exceeds 2MB"
            )
            self.waiting += [
                (space, vector["id"], self.stored(vector)) for vector in body["vectors"]
            ]
            reply = {"upsertedCount": len(body["vectors"])}
        else:
            require(len(body["ids"]) <= 1000, "Too many ids")
            self.waiting += [(space, id, None) for id in body["ids"]]
            reply = {}
        if not self.lags:
            self.settle()
        return reply

    def stored(self, vector):
        metadata = vector.get("metadata", {})
        require(
            len(json.dumps(metadata, ensure_ascii=False).encode()) <= 40960,
            "Metadata size exceeds the limit",
        )
        require(
            not any(value is None or isinstance(value, dict) for value in metadata.values()),
            "Bad metadata value",
        )
        return vector | {
            "metadata": {
                key: float(value) if type(value) is int else value
                for key, value in metadata.items()
            }
        }

    def query(self, space, body):
        require(1 <= body["topK"] <= 10_000, "top_k must be at most 10000")
        measure = {"cosine": cosine, "dotproduct": np.dot}.get(
            self.metric, lambda left, right: np.sum(np.subtract(left, right) ** 2)
        )
        matches = [
            record
            | {"score": float(measure(record["values"], body["vector"]))}
            | ({} if body.get("includeValues") else {"values": []})
            for record in space.values()
            if self.admits(body.get("filter") or {}, record["metadata"])
        ]
        matches.sort(key=lambda match: match["score"], reverse=self.metric != "euclidean")
        reply = {"matches": matches[: body["topK"]]}
        require(len(json.dumps(reply)) <= self.reply_bytes, "Response size exceeds the maximum")
        return reply

    def admits(self, filter, metadata):
        for key, test in filter.items():
            if key in ("$and", "$or"):
                return (all if key == "$and" else any)(self.admits(part, metadata) for part in test)
            ((operator, wanted),) = test.items()
            values = [] if key in self.unindexed else members(metadata.get(key))
            if operator in ("$eq", "$in"):
                return any(value in members(wanted) for value in values)
            numbers = [value for value in values if type(value) is float]
            return any(
                number >= wanted if operator == "$gte" else number <= wanted for number in numbers
            )
        return True


class Redis(Served):
    """Hashes, and as much of the search module as the two frameworks' stores send."""

    def __init__(self):
        self.hashes, owner = {}, self

        class Handler(StreamRequestHandler):
            disable_nagle_algorithm = True

            def handle(self):
                queued = None
                while line := self.rfile.readline():
                    words = [
                        self.rfile.read(int(self.rfile.readline()[1:]) + 2)[:-2]
                        for _ in range(int(line[1:]))
                    ]
                    if words[0] == b"MULTI":
                        queued, reply = [], "OK"
                    elif words[0] == b"EXEC":
                        queued, reply = None, [owner.answer(*command) for command in queued]
                    elif queued is not None:
                        queued, reply = [*queued, words], "QUEUED"
                    else:
                        reply = owner.answer(*words)
                    self.wfile.write(owner.encoded(reply))

        self.serve(ThreadingTCPServer(("127.0.0.1", 0), Handler))
        self.url = f"redis://{self.address}?protocol=2"

    def encoded(self, value):
        if isinstance(value, list):
            return b"*%d\r\n" % len(value) + b"".join(map(self.encoded, value))
        if isinstance(value, bytes):
            return b"$%d\r\n%s\r\n" % (len(value), value)
        return f"{':' if isinstance(value, int) else '+'}{value}\r\n".encode()

    def answer(self, command, *words):
        match command.upper():
            case b"MODULE":
                return [[b"name", b"search", b"ver", 21005]]
            case b"FT._LIST":
                return []
            case b"HSET":
                self.hashes.setdefault(words[0], {}).update(
                    zip(words[1::2], words[2::2], strict=True)
                )
                return 1
            case b"HGETALL":
                return [part for pair in self.hashes.get(words[0], {}).items() for part in pair]
            case b"DEL" | b"UNLINK":
                return sum(bool(self.hashes.pop(key, None)) for key in words)
            case b"FT.SEARCH":
                return self.search(words[1].decode(), list(words))
        return "OK"

    def search(self, query, words):
        found = dict(self.hashes)
        if ids := re.findall(r"@id:\{(.*?)\}", query):
            ids = "|".join(ids).replace("\\", "").encode().split(b"|")
            found = {key: fields for key, fields in found.items() if fields[b"id"] in ids}
        if knn := re.search(r"KNN (\d+) @(\w+)", query):
            vector = np.frombuffer(
                words[
                    words.index(
                        b"vector", words.index(b"params" if b"params" in words else b"PARAMS")
                    )
                    + 1
                ],
                "f",
            )
            distances = {
                key: 1 - cosine(np.frombuffer(fields[knn[2].encode()], "f"), vector)
                for key, fields in found.items()
            }
            nearest = sorted(found, key=distances.get)[: int(knn[1])]
            found = {
                key: found[key] | {b"vector_distance": b"%f" % distances[key]} for key in nearest
            }
        start = words.index(b"RETURN") + 2 if b"RETURN" in words else 0
        returned = words[start : start + int(words[start - 1])] if start else []
        reply = [len(found)]
        for key in list(found)[: int(words[words.index(b"LIMIT") + 2])]:
            fields = [part for pair in found[key].items() if pair[0] in returned for part in pair]
            reply += [key] if b"NOCONTENT" in words else [key, fields]
        return reply
