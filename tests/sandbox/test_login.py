"""A subscription login is shared with sandboxes, and each refresh token is spent only once."""

import json
import socket
import ssl
import subprocess
import threading
import time

import pytest

from cruxd.system.sandbox.destinations import Destination
from cruxd.system.sandbox.warden.login import SharedLogin
from tests.sandbox.test_real_claude import outside
from tests.support import mock_api, repos
from tests.support.world import until

HOSTS = ("api.anthropic.com", "platform.claude.com")


class Vendor(mock_api.Handler):
    """Poses as a proxy, and behind that as the API and as a login service that rotates tokens."""

    def do_CONNECT(self):
        self.send_head(200, {})
        self.connection = self.server.tls.wrap_socket(self.connection, server_side=True)
        self.rfile, self.wfile = self.connection.makefile("rb"), self.connection.makefile("wb", 0)

    def do_POST(self):
        if self.path == "/v1/oauth/token":
            asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
            self.server.refreshes.append(asked["refresh_token"])
            if len(self.server.refreshes) > 1:
                return self.send_json(400, {"error": "invalid_grant"})
            self.server.all_started.wait(60)
            time.sleep(1)  # The others now find the login expired, and must wait for this refresh.
            renewed = {"access_token": "access-2", "refresh_token": "refresh-2"}
            return self.send_json(200, renewed | {"expires_in": 28800, "scope": "user:inference"})
        if self.headers.get("Authorization") == "Bearer access-2":
            return super().do_POST()
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.send_json(401, {"error": {"type": "authentication_error", "message": "expired"}})


@pytest.mark.parametrize("first", ["a worker", "the user"])
def test_an_expired_login_is_refreshed_once_and_all_three_go_on(boxed, mock, first):
    key, certificate = boxed.home / "key.pem", boxed.home / "certificate.pem"
    names = "subjectAltName=" + ",".join(f"DNS:{host}" for host in HOSTS)
    make = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=mock"]
    files = ["-keyout", key, "-out", certificate, "-addext", names]
    subprocess.run([*make, *files], check=True, capture_output=True)
    mock.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    mock.tls.load_cert_chain(certificate, key)
    mock.RequestHandlerClass, mock.refreshes, mock.all_started = Vendor, [], threading.Event()
    mock.load([{"text": "Still logged in."}])
    env = boxed.config["worker"]["env"]
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "CLAUDE_CODE_MAX_RETRIES"):
        del env[name]
    proxy = f"http://127.0.0.1:{mock.server_port}"
    boxed.configure(worker={"env": {"HTTPS_PROXY": proxy, "NODE_EXTRA_CA_CERTS": str(certificate)}})
    login = {"accessToken": "access-1", "refreshToken": "refresh-1", "expiresAt": 1000}
    whole = {"claudeAiOauth": login | {"scopes": ["user:inference"]}, "mcpOAuth": {"mail": "key"}}
    repos.write(boxed.home, {".claude/.credentials.json": json.dumps(whole)})

    def user():
        return outside(boxed, "Hello.", cwd=boxed.cwd)

    own = user() if first == "the user" else None
    until(lambda: mock.refreshes or not own)
    items = [boxed.json("spawn", "--new", "Work.")["item"] for _ in range(2)]
    until(lambda: mock.refreshes)
    own = own or user()
    until(lambda: len(list(boxed.state.glob("runs/open/*/sandbox/0/.credentials.json"))) == 2)
    mock.all_started.set()

    assert json.loads(own.communicate()[0])["result"] == "Still logged in."
    for outcome in map(boxed.wait, items):
        assert (outcome["report"], outcome["blocked_hosts"]) == ("Still logged in.", []), outcome
    assert mock.refreshes == ["refresh-1"]
    saved = json.loads((boxed.home / ".claude/.credentials.json").read_text())
    assert (saved["claudeAiOauth"]["refreshToken"], saved["mcpOAuth"]) == (
        "refresh-2",
        {"mail": "key"},
    )
    assert not list(boxed.state.glob("runs/*/*/sandbox"))


@pytest.mark.parametrize(
    ("written", "token"),
    [
        ({"login": {"token": "new", "server": "elsewhere"}, "other": "planted"}, "new"),
        ({"login": {"token": ""}}, "old"),
        ({}, "old"),
        ("link", "old"),
    ],
)
def test_only_renewed_tokens_are_handed_back(tmp_path, written, token):
    original, copy, lock = (tmp_path / name for name in ("original", "copy", "lock"))
    original.write_text(json.dumps({"login": {"token": "old"}, "other": "mine"}))
    paths = {"original": str(original), "copy": str(copy), "locks": [str(lock)]}
    paths["seed"] = str(tmp_path / "seed")
    login = SharedLogin(paths | {"section": "login", "renewed": ["token"], "hosts": ["login.test"]})
    login.seed()
    assert json.loads(copy.read_text()) == {"login": {"token": "old"}}
    with socket.socket() as client:
        login.before_connecting(Destination("login.test", 443), client)
        assert lock.is_dir()
        if written == "link":
            (tmp_path / "another").write_text('{"login": {"token": "stolen"}}')
            copy.unlink()
            copy.symlink_to("another")
        else:
            copy.write_text(json.dumps(written))
        login.finish()
    assert json.loads(original.read_text()) == {"login": {"token": token}, "other": "mine"}
    assert not lock.exists()
