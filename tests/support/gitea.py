"""A real Gitea on loopback, with its own folder, its own users and no way out to the network."""

import base64
import getpass
import json
import os
import shutil
import socket
import subprocess
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress

import pytest

from tests.support.repos import git
from tests.support.world import until

_PASSWORD = "a-password-for-tests"
_SETTINGS = """
RUN_USER = {user}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
WORK_PATH = {home}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
PATH = {home}/gitea.db
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1$16
DISABLE_WEBHOOKS = true
[api]
MAX_RESPONSE_ITEMS = 5
[indexer]
ISSUE_INDEXER_TYPE = db
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""


class Gitea:
    """`owner` owns each repo, `mate` may write to it, and `stranger` may only read it."""

    def __init__(self, url):
        self.url, self.tokens = url, {}

    def api(self, method, path, who="owner", **fields):
        basic = base64.b64encode(f"{who}:{self.tokens.get(who, _PASSWORD)}".encode()).decode()
        return self._ask(
            method, f"/api/v1{path}", {"Authorization": f"Basic {basic}"}, fields or None
        )

    def _ask(self, method, path, headers, fields):
        body = None if fields is None else json.dumps(fields).encode()
        headers = {**headers, "Content-Type": "application/json"}
        request = urllib.request.Request(self.url + path, body, headers, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return json.loads(reply.read() or "null")

    def fail_job(self, repo, label, lines):
        """Plays a runner of Gitea Actions, which takes one job, logs these lines and fails it."""
        signed, at = {}, "2030-01-01T00:00:00Z"

        def call(name, /, **fields):
            return self._ask("POST", f"/api/actions/runner.v1.RunnerService/{name}", signed, fields)

        token = self.api("POST", f"{repo}/actions/runners/registration-token")["token"]
        runner = call("Register", name="tests", token=token, labels=[label])["runner"]
        signed |= {"x-runner-uuid": runner["uuid"], "x-runner-token": runner["token"]}
        task = until(lambda: call("FetchTask").get("task"))["id"]
        rows = [{"time": at, "content": line} for line in lines]
        call("UpdateLog", taskId=task, rows=rows, noMore=True)
        call("UpdateTask", state={"id": task, "result": "RESULT_FAILURE", "stoppedAt": at})

    def is_up(self):
        with suppress(OSError):
            return self.api("GET", "/version", "admin")

    def remote(self, name, who):
        """The repo's address with a user's token in it, for the test's own git."""
        return f"{self.url.replace('//', f'//{who}:{self.tokens[who]}@')}/owner/{name}.git"

    def publish(self, repo, name):
        """Puts a local repo on the forge as its `origin`, and returns the repo's API path."""
        self.api("POST", "/user/repos", name=name, default_branch="main")
        self.api("PUT", f"/repos/owner/{name}/collaborators/mate", permission="write")
        git(repo, "push", "--quiet", self.remote(name, "owner"), "main")
        git(repo, "remote", "add", "origin", f"{self.url}/owner/{name}.git")
        git(repo, "fetch", "--quiet", "origin")
        until(lambda: not self.api("GET", f"/repos/owner/{name}")["empty"])
        return f"/repos/owner/{name}"


@contextmanager
def running(home):
    if not (program := shutil.which("gitea")):
        pytest.skip("gitea is absent; conda-forge has it")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (home / "app.ini").write_text(_SETTINGS.format(home=home, port=port, user=getpass.getuser()))
    command = [program, "--config", home / "app.ini"]
    env = {"HOME": str(home), "PATH": os.environ["PATH"]}
    with (home / "log").open("w") as log:
        options = {"env": env, "cwd": home, "stdout": log, "stderr": log}
        subprocess.run([*command, "migrate"], check=True, **options)
        account = [
            "--username",
            "admin",
            "--password",
            _PASSWORD,
            "--email",
            "admin@example.invalid",
        ]
        subprocess.run(
            [*command, "admin", "user", "create", "--admin", *account], check=True, **options
        )
        server = subprocess.Popen([*command, "web"], **options)
    try:
        gitea = Gitea(f"http://127.0.0.1:{port}")
        until(gitea.is_up, 90)
        for name in ("owner", "mate", "stranger"):
            user = {"username": name, "email": f"{name}@example.invalid", "password": _PASSWORD}
            gitea.api("POST", "/admin/users", "admin", must_change_password=False, **user)
            made = gitea.api("POST", f"/users/{name}/tokens", name, name="tests", scopes=["all"])
            gitea.tokens[name] = made["sha1"]
        yield gitea
    finally:
        server.kill()
        server.wait()
