"""A loopback proxy before the real server, for TLS, passwords and failures on demand."""

import json
import ssl
import threading
from base64 import b64encode
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from opensearchpy import OpenSearch

from ..opensearch import urls


class Handler(BaseHTTPRequestHandler):
    def handle_any(self):
        proxy = self.server
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if proxy.login and self.headers.get("authorization") != proxy.login:
            answer = 401, {"error": "Unauthorized"}
        else:
            answer = proxy.intercept(self.path, body, self.forward)
        if answer is None:  # The connection drops.
            return
        data = json.dumps(answer[1]).encode()
        self.send_response(answer[0])
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_DELETE = handle_any

    def forward(self, body):
        connection = HTTPConnection(urlsplit(urls()[0]).netloc, timeout=60)
        try:
            headers = {"content-type": self.headers["content-type"]}
            connection.request(self.command, self.path, body, headers)
            response = connection.getresponse()
            return response.status, json.load(response)
        finally:
            connection.close()

    def log_message(self, *_):
        pass


class Proxy(ThreadingHTTPServer):
    def __init__(self, certificate=None, key=None, login=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.login = login and f"Basic {b64encode(':'.join(login).encode()).decode()}"
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, key)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.heal()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def heal(self):
        self.intercept = lambda path, body, forward: forward(body)

    def client(self, **options):
        return OpenSearch(self.url, **options)

    def handle_error(self, *_):
        """A client that gave up has closed its end."""

    def __exit__(self, *error):
        self.shutdown()
        super().__exit__(*error)
