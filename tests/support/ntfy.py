"""A real ntfy server on loopback, on which anyone may use the topic `phone` and no other."""

import json
import shutil
import subprocess
import urllib.request
from contextlib import contextmanager, suppress

import pytest

from tests.support.postgres import free_port
from tests.support.world import until


class Ntfy:
    def __init__(self, port):
        self.address = f"127.0.0.1:{port}"

    def url(self, *topics):
        return f"ntfy://{self.address}/{'/'.join(topics)}?mode=private"

    def messages(self):
        """None until the server is up."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with suppress(OSError), direct.open(f"http://{self.address}/phone/json?poll=1") as lines:
            return [json.loads(line) for line in lines]


@contextmanager
def running(folder):
    if not (program := shutil.which("ntfy")):
        pytest.skip("ntfy is not installed; conda-forge has it")
    ntfy, config = Ntfy(free_port()), folder / "ntfy.yml"
    settings = {
        "listen-http": ntfy.address,
        "auth-file": str(folder / "auth.db"),
        "auth-default-access": "deny-all",
        "auth-access": ["*:phone:rw"],
    }
    config.write_text(json.dumps(settings))
    with subprocess.Popen([program, "serve", "--config", config], env={}) as server:
        try:
            until(lambda: ntfy.messages() is not None)
            yield ntfy
        finally:
            server.kill()
