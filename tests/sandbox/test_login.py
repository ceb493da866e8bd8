"""A subscription login is shared with sandboxes, and each refresh token is spent only once."""

import base64
import io
import json
import ssl
import subprocess
import threading
import time
from urllib.parse import parse_qs

import pytest

from cruxd.agents.footprint import Login, StateFolder
from cruxd.host.sandbox import logins
from tests.sandbox.test_real_claude import outside
from tests.support import mock_api, npm, real_clis, repos
from tests.support.world import until

HOSTS = ("api.anthropic.com", "platform.claude.com", "auth.openai.com", "chatgpt.com")


class Vendor(mock_api.Handler):
    """Poses as a proxy, and behind that as the API and as a login service that rotates tokens."""

    def do_CONNECT(self):
        self.send_head(200, {})
        self.close_connection = False  # urllib asks for its tunnel in HTTP/1.0.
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


def pose_as(vendor, mock, world):
    """Returns the variables that lead every connection to the mock, and make it trusted."""
    key, certificate = world.home / "key.pem", world.home / "certificate.pem"
    names = "subjectAltName=" + ",".join(f"DNS:{host}" for host in HOSTS)
    make = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=mock"]
    files = ["-keyout", key, "-out", certificate, "-addext", names]
    files += ["-addext", "basicConstraints=CA:FALSE"]
    subprocess.run([*make, *files], check=True, capture_output=True)
    mock.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    mock.tls.load_cert_chain(certificate, key)
    mock.RequestHandlerClass, mock.refreshes, mock.all_started = vendor, [], threading.Event()
    mock.load([{"text": "Still logged in."}])
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "CLAUDE_CODE_MAX_RETRIES"):
        del world.config["worker"]["env"][name]
    trusted = dict.fromkeys(("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"), str(certificate))
    return {"HTTPS_PROXY": f"http://127.0.0.1:{mock.server_port}", **trusted}


@pytest.mark.parametrize("first", ["a worker", "the user"])
def test_an_expired_login_is_refreshed_once_and_all_three_go_on(boxed, mock, first):
    boxed.configure(worker={"env": pose_as(Vendor, mock, boxed)})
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


def token(serial, expires):
    claims = {
        "exp": expires,
        "n": serial,
        "https://api.openai.com/auth": {"chatgpt_account_id": "a"},
    }
    return f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.x"


class OpenAI(Vendor):
    FRESH = token(2, 4_000_000_000)

    def do_GET(self):
        if not self.path.endswith("/accounts/check"):
            return super().do_GET()
        account = {"id": "a", "workspace_backend_origin": "https://chatgpt.com"}
        self.send_json(200, {"accounts": [account | {"account_routing_override": "NO_CONSTRAINT"}]})

    def do_POST(self):
        if self.headers.get("Authorization") == f"Bearer {self.FRESH}" and "responses" in self.path:
            body = self.rfile.read(int(self.headers["content-length"]))
            plain = b"{}" if self.headers.get("content-encoding") else body
            self.close_connection = True
            self.rfile = io.BytesIO(json.dumps(json.loads(plain) | {"input": []}).encode())
            self.headers.replace_header("content-length", str(len(self.rfile.getvalue())))
            return mock_api.Handler.do_POST(self)
        asked = self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.path != "/oauth/token":
            return self.send_json(401, {"error": {"message": "expired"}})
        self.server.refreshes += parse_qs(asked.decode())["refresh_token"]
        self.server.all_started.wait(60)
        tokens = {"access_token": self.FRESH, "id_token": self.FRESH, "refresh_token": "refresh-2"}
        return self.send_json(200, tokens | {"expires_in": 864000})


@pytest.mark.parametrize("cli", ["codex", "opencode"])
def test_two_workers_renew_a_chatgpt_login_once(boxed, mock, cli):
    env, old = pose_as(OpenAI, mock, boxed), token(1, 1000)
    if cli == "codex":
        tokens = {"access_token": old, "id_token": old, "refresh_token": "refresh-1"}
        login = {"tokens": tokens | {"account_id": "a"}, "last_refresh": "2020-01-01T00:00:00Z"}
        name, model = ".codex/auth.json", "gpt-5.2"
    else:
        login = {"openai": {"type": "oauth", "access": old, "refresh": "refresh-1", "expires": 1}}
        name, model = ".local/share/opencode/auth.json", "openai/gpt-5.5"
    repos.write(boxed.home, {name: json.dumps(login)})
    command = [npm.installed(cli, *real_clis.PINNED[cli])]
    boxed.configure(clis={cli: {"command": command, "model": model, "env": env}})
    items = [boxed.json("spawn", "--new", "Work.", "--cli", cli)["item"] for _ in range(2)]
    until(lambda: len(list(boxed.state.glob("runs/open/*/sandbox/*/auth.json"))) == 2)
    mock.all_started.set()
    for outcome in map(boxed.wait, items):
        assert outcome["report"] == "Still logged in.", outcome["note"]
    assert mock.refreshes == ["refresh-1"] and "refresh-2" in (boxed.home / name).read_text()


def test_a_worker_can_neither_read_the_refresh_token_nor_spoil_the_login(boxed, serve):
    login = json.dumps({"claudeAiOauth": {"accessToken": "access-1", "refreshToken": "refresh-1"}})
    repos.write(boxed.home, {".claude/.credentials.json": login})
    upstream = serve()  # Whatever the warden let out would arrive here.
    boxed.configure(worker={"env": {"HTTPS_PROXY": f"http://127.0.0.1:{upstream.server_port}"}})
    item = boxed.spawn(
        "copy = home / '.claude/.credentials.json'; seen = copy.read_text()",
        f"subprocess.getoutput('curl -s https://{HOSTS[1]}/')",
        "copy.write_text(seen.replace('access-1', 'spoilt')); report(seen)",
    )
    seen = boxed.wait(item)["report"]
    assert "access-1" in seen and "refresh-1" not in seen and not upstream.seen
    assert (boxed.home / ".claude/.credentials.json").read_text() == login


def test_no_program_that_a_worker_could_write_is_run_to_renew_a_login(tmp_path):
    repos.write(tmp_path, {"bin/claude": "#!/bin/sh"})
    (tmp_path / "bin/claude").chmod(0o755)
    state = StateFolder(tmp_path, login=Login("file", None, [], arguments=["renew"]))
    for program in (["claude"], [f"{tmp_path}/bin/claude"], ["sh", f"{tmp_path}/bin/claude"]):
        env = {"PATH": f"{tmp_path}/bin:.:/nowhere"}
        renew = logins.orders(state, tmp_path, program, env, [], [tmp_path])["renew"]
        assert "PATH=/nowhere" in renew and str(tmp_path) not in str(renew)
