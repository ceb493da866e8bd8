"""A push target on loopback, for Apprise's json:// service."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Receiver(ThreadingHTTPServer):
    """Each path is a target of its own. `refuses` is given a path and a push."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.refuses = lambda path, push: False
        self.refusal = 500, {}
        self.tried, self._accepted = [], []
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def url(self, path):
        """The path `hangs` never answers, and Apprise is told to wait for it."""
        return f"json://127.0.0.1:{self.server_port}/{path}?rto=600"

    def got(self, path):
        return [push for at, push in self._accepted if at == path]

    def server_close(self):
        self.closing.set()
        self.shutdown()
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        path = self.path.strip("/")
        push = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        refused = path == "hangs" or self.server.refuses(path, push)
        self.server.tried.append(path)
        if path == "hangs":
            self.server.closing.wait()
        elif not refused:
            self.server._accepted.append((path, push))
        with suppress(OSError):
            status, headers = self.server.refusal if refused else (200, {})
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()

    do_GET = do_POST

    def log_message(self, *_):
        pass
