"""A web server on loopback whose answers a test decides."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit


@contextmanager
def web_server(answer):
    """`answer(request)` gives a body, or a status, a body and headers."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            body, address = self.rfile.read(int(self.headers.get("Content-Length", 0))), urlsplit(self.path)
            request = SimpleNamespace(
                path=address.path, query=dict(parse_qsl(address.query)), headers=self.headers, body=body
            )
            server.requests.append(request)
            status, content, headers = found if isinstance(found := server.answer(request), tuple) else (200, found, {})
            content = content if isinstance(content, bytes) else json.dumps(content).encode()
            self.send_response(status)
            for name, value in ({"Content-Length": len(content), "Content-Type": "application/json"} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = respond

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.answer, server.url = [], answer, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
