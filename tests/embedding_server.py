"""An OpenAI-compatible embedding service on the loopback interface, which fails on request."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .backends import vector


class EmbeddingServer(ThreadingHTTPServer):
    """`fault` is None, "stall", "hang up" or an HTTP status."""

    fault = None

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.closing.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        given = request.get("input") or request["prompt"]  # The second is Ollama's.
        texts, fault = [given] if isinstance(given, str) else given, self.server.fault
        if fault == "stall":
            self.server.closing.wait()
        elif fault is None:
            rows = [{"index": at, "embedding": vector(text)} for at, text in enumerate(texts)]
            self.reply(200, {"object": "list", "data": rows})
        elif fault != "hang up":
            # Real services quote the input too.
            self.reply(fault, {"error": {"message": f"Could not embed {texts}"}})

    def reply(self, status, content):
        body = json.dumps(content).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass
