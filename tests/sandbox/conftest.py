import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from cruxd.system.sandbox import bubblewrap
from tests.support import repos


@pytest.fixture
def boxed(world):
    """A world with the sandbox on, whose project `web` is a git repo."""
    if trouble := bubblewrap.trouble():
        pytest.skip(trouble.partition("\n")[0])
    repos.make_repo(world.cwd)
    world.configure(worker={"sandbox": True}, projects={"web": {"repo": str(world.cwd)}})
    return world


class _Hello(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append((self.command, self.path, self.headers, body))
        self.send_response(200)
        self.send_header("Content-Length", "5")
        self.end_headers()
        self.wfile.write(b"hello")

    def do_CONNECT(self):
        """As a proxy, it plays the server at the tunnel's other end too."""
        self.server.seen.append((self.command, self.path, self.headers, b""))
        self.send_response(200)
        self.end_headers()

    do_POST = do_GET

    def log_message(self, *args):
        pass


@pytest.fixture
def serve():
    """Starts servers on loopback. By default one says hello, and keeps its requests in `seen`."""
    with ExitStack() as stack:

        def start(handler=_Hello):
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
            server.seen, server.daemon_threads = [], True
            threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
            stack.callback(server.shutdown)
            return server

        yield start
