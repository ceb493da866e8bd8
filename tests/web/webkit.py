"""Drives WebKit, the engine of every browser on an iPhone, through its WebDriver on loopback."""

import http.client
import json
import os
import signal
import socket
import subprocess
from contextlib import closing, contextmanager, suppress

from tests.support.world import until

_ELEMENT = "element-6066-11e4-a52e-4f735466cecf"  # how WebDriver marks an element in JSON


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


@contextmanager
def serving(command, port, **options):
    """Runs a server, and ends it with all that it started."""
    with subprocess.Popen(command, start_new_session=True, **options) as process:
        try:
            until(lambda: is_listening(port) or process.poll() is not None)
            assert process.poll() is None, f"{command[0]} did not start"
            yield
        finally:
            os.killpg(process.pid, signal.SIGTERM)


class WebKit:
    def __init__(self, port):
        self._port, self._session = port, "/session"
        wanted = {"acceptInsecureCerts": True, "timeouts": {"implicit": 30_000}}
        self._session += "/" + self._ask("", capabilities={"alwaysMatch": wanted})["sessionId"]
        self._ask("/window/rect", width=390, height=850)

    def _ask(self, path, **fields):
        with closing(http.client.HTTPConnection("127.0.0.1", self._port)) as connection:
            connection.request("POST", self._session + path, json.dumps(fields))
            reply = connection.getresponse()
            value = json.load(reply)["value"]
        assert reply.status == 200, (fields, value)
        return value

    def find(self, xpath):
        [element] = self._ask("/element", using="xpath", value=xpath).values()
        return element

    def open(self, url):
        self._ask("/url", url=url)

    def tap(self, xpath):
        element = self.find(f"({xpath})[not(@aria-disabled)]")
        # WebDriver would scroll it only as far as the edge, where the tab bar covers it.
        centre = "arguments[0].scrollIntoView({block: 'center'})"
        self._ask("/execute/sync", script=centre, args=[{_ELEMENT: element}])
        self._ask(f"/element/{element}/click")

    def type(self, xpath, text):
        self._ask(f"/element/{self.find(xpath)}/value", text=text)

    def evaluate(self, expression):
        return self._ask("/execute/sync", script=f"return {expression}", args=[])


@contextmanager
def started(home):
    port = free_port()
    command = ["xvfb-run", "--auto-servernum", "WebKitWebDriver", f"--port={port}"]
    # WebKit must not reach for a GPU, a session bus or the contributor's own settings.
    env = {"HOME": str(home), "TMPDIR": str(home), "PATH": os.environ["PATH"], "NO_AT_BRIDGE": "1"}
    env |= {"WEBKIT_DISABLE_COMPOSITING_MODE": "1", "DBUS_SESSION_BUS_ADDRESS": "disabled:"}
    with serving(command, port, env=env, stderr=subprocess.DEVNULL):
        yield WebKit(port)
