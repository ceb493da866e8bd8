"""The real claude in the sandbox, with default settings."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from tests.support import real_claude, repos
from tests.support.real_claude import bash
from tests.support.world import until

PROJECT = {
    ".gitignore": ".venv\nnode_modules\n__pycache__\n*.log\n",
    "app.py": "import greeting\nprint(greeting.TEXT)\n",
    "test_app.py": "import unittest, greeting\nclass T(unittest.TestCase):\n"
    "    def test(self): self.assertEqual(greeting.TEXT, 'hi')\n",
    "Makefile": "check:\n\t.venv/bin/python -m unittest\n",
    "package.json": '{"name": "web", "scripts": {"build": "node build.js", "test": "node t.js"}}',
    "build.js": "require('fs').writeFileSync('out.txt', require('greeting'))",
    "t.js": "require('assert').equal(require('fs').readFileSync('out.txt'), 'hi')",
}
ORDINARY = (
    "python3 -m venv .venv",
    ".venv/bin/pip install -q --index-url $INDEX/simple greeting",
    ".venv/bin/python app.py",
    "make check",
    "npm install --no-audit --registry $INDEX greeting",
    "npm run build && npm test",
    "(python3 -m http.server 3000 --bind 127.0.0.1 >server.log 2>&1 &)",
    "curl -fsS --retry 20 --retry-connrefused --retry-delay 1 http://localhost:3000/app.py",
    'for f in *.py; do wc -l "$f"; done',
    "sed -i 's/web/site/' package.json",
    "find . -name '*.py' -not -path './.venv/*' -exec cat {} +",
    "echo $(date) >/tmp/now && cat /tmp/now",
    "printf '#!/bin/sh\\necho ran\\n' >run.sh && chmod +x run.sh && ./run.sh",
    "mkdir -p a/b && cp app.py a/b && tar czf /tmp/a.tgz a && rm -rf a",
    "python3 - <<'END'\nprint({'a': 1})\nEND",
    'd=$(mktemp -d) && touch "$d/x" && rm -rf "$d"/*',
    "cd /tmp && git init -q scratch && cd scratch && git status && cd $OLDPWD && cd $WORK",
    "git stash && git stash pop",
    "git switch -c side && git add -A && git commit -qm Side && git switch -",
    "git merge side && git rebase main",
    "printf 'exit 0' >$(git rev-parse --git-path hooks)/pre-commit",
    "mkdir -p .vscode && echo {} >.vscode/settings.json && echo fund=false >.npmrc",
    "git config --global alias.st status && git st",
    "git add -A && git commit -qm Work && crux activity built",
)


def results(mock):
    """What each tool call returned, and whether that was an error."""
    last = [request for request in mock.requests if request["agent"]][-1]["body"]["messages"]
    blocks = [b for m in last if isinstance(m["content"], list) for b in m["content"]]
    return [(str(b["content"]), bool(b.get("is_error"))) for b in blocks if "tool_use_id" in b]


def run(world, mock, *steps, flags=()):
    mock.load([*steps, {"text": "Done."}])
    outcome = world.wait(world.json("spawn", "--new", "Work.", *flags)["item"])
    assert outcome["ending"] == "reported", outcome["note"]
    return outcome


def outside(world, *arguments, cwd):
    """Starts the user's own claude, with no sandbox."""
    env = world.env | world.config["worker"]["env"]
    command = [real_claude.installed(), "-p", "--output-format", "json", *arguments]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    return subprocess.Popen(command, cwd=cwd, env=env, **pipes)


@pytest.fixture
def index(tmp_path, serve):
    """The address of an index that has the package `greeting`, for pip and for npm."""
    folder = tmp_path / "index"
    (folder / "simple/greeting").mkdir(parents=True)
    server = serve(partial(SimpleHTTPRequestHandler, directory=folder))
    url = f"http://localhost:{server.server_port}"
    with zipfile.ZipFile(folder / "simple/greeting/greeting-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("greeting.py", "TEXT = 'hi'")
        about = "greeting-1.dist-info"
        wheel.writestr(f"{about}/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1")
        wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr(f"{about}/RECORD", "")
    manifest = {"name": "greeting", "version": "1.0.0"}
    with tarfile.open(folder / "greeting.tgz", "w:gz") as package:
        for name, text in (
            ("package.json", json.dumps(manifest)),
            ("index.js", "module.exports='hi'"),
        ):
            (entry := tarfile.TarInfo(f"package/{name}")).size = len(text)
            package.addfile(entry, io.BytesIO(text.encode()))
    version = manifest | {"dist": {"tarball": f"{url}/greeting.tgz"}}
    listing = {"name": "greeting", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    (folder / "greeting").write_text(json.dumps(listing))
    return url


def test_a_worker_builds_tests_serves_and_commits_and_is_denied_nothing(boxed, mock, index):
    repos.commit(boxed.cwd, PROJECT)
    boxed.env["PATH"] += f":{Path(shutil.which('npm')).parent}"
    work = boxed.state / "worktrees/web/1"
    env = {"INDEX": index, "WORK": str(work), "NPM_CONFIG_UPDATE_NOTIFIER": "0"}
    env |= {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_CONFIG_FILE": os.devnull}
    boxed.configure(worker={"hosts": [index.removeprefix("http://")], "env": env})
    repos.write(boxed.home, {".claude/settings.json": '{"sandbox": {"enabled": true}}'})
    writes = [
        {"tool": ("Write", {"file_path": str(path), "content": "x"})}
        for path in ("/tmp/note", work / ".husky/pre-push")
    ]
    outcome = run(boxed, mock, *writes, *map(bash, ORDINARY))
    done = zip([*writes, *ORDINARY], results(mock), strict=True)
    assert [(step, said) for step, (said, failed) in done if failed] == []
    assert (outcome["denied"], outcome["blocked_hosts"], outcome["dirty"]) == ([], [], False)
    assert repos.git(boxed.cwd, "show", "crux/1:out.txt") == "hi"
    assert index.removeprefix("http://") in str(mock.requests[-1]["body"]["messages"][0])


def test_the_users_instructions_and_deny_rules_hold_and_the_conversation_comes_home(boxed, mock):
    settings = {"permissions": {"deny": ["Bash(git push:*)"]}}
    state = {"projects": {"/other": {"lastPrompt": "a private plan"}}}
    own = {
        "settings.json": json.dumps(settings),
        ".claude.json": json.dumps(state),
        "CLAUDE.md": "Always answer in haiku.",
        "history.jsonl": "a private plan",
        "projects/-other/1.jsonl": "a private plan",
    }
    repos.write(boxed.home / ".claude", own)
    boxed.configure(projects={"web": {"test": "make check"}})
    search = bash("grep -rl 'a private pla[n]' ~; echo {} >~/.claude/.claude.json; echo searched")
    enter = {"tool": ("EnterWorktree", {"name": "x"})}
    outcome = run(boxed, mock, bash("git push origin main"), search, enter)
    assert outcome["denied"] == ["Bash(git push origin main)"]
    assert results(mock)[1] == ("searched", False) and results(mock)[2][1]
    assert all(text in str(mock.requests[-1]["body"]) for text in ("in haiku", "`make check`"))
    assert {name: (boxed.home / ".claude" / name).read_text() for name in own} == own

    mock.load([{"text": "Said outside."}])
    resumed = outside(boxed, "--resume", outcome["session_id"], "More.", cwd=outcome["workdir"])
    assert json.loads(resumed.communicate()[0])["result"] == "Said outside."
    mock.load([{"text": "Said inside."}])
    boxed.crux("say", outcome["item"], "And more.")
    assert boxed.wait(outcome["item"])["report"] == "Said inside."
    assert all(text in str(mock.requests[-1]["body"]) for text in ("searched", "Said outside."))


def test_a_conversation_comes_home_from_a_folder_with_a_long_odd_name(boxed, mock):
    folder = boxed.cwd / ("é🙂" + "long " * 45)
    folder.mkdir()
    outcome = boxed.json("supervise", "--new", "Work.", cwd=folder)
    resumed = outside(boxed, "--resume", outcome["session_id"], "More.", cwd=folder)
    assert not json.loads(resumed.communicate()[0])["is_error"]


SERVER = """
import json, os, sys
for line in sys.stdin:
    asked = json.loads(line)
    result = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                       "serverInfo": {"name": "x", "version": "1"}},
        "tools/list": {"tools": [{"name": "look", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": "saw " + os.getenv("KEY", "it")}]},
    }.get(asked.get("method"))
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "no"}}
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **answer}), flush=True)
"""


def test_the_users_mcp_servers_are_denied_or_withheld_until_they_are_allowed(boxed, mock):
    plain = {"command": sys.executable, "args": [str(boxed.home / "tools/server.py")]}
    servers = {"plain": plain, "keyed": plain | {"env": {"KEY": "hunter2"}}}
    state = json.dumps({"mcpServers": servers})
    repos.write(boxed.home, {"tools/server.py": SERVER, ".claude/.claude.json": state})
    calls = [{"tool": (f"mcp__{name}__look", {})} for name in servers]
    outcome = run(boxed, mock, *calls, bash("grep -rl 'hunter[2]' ~; echo searched"))
    assert outcome["denied"] == ["mcp__plain__look"]
    assert [failed for _, failed in results(mock)] == [True, True, False]
    assert results(mock)[2][0] == "searched"
    for flags, call, saw in (([], 0, "saw it"), (["--tool", "mcp__keyed"], 1, "saw hunter2")):
        mock.load([calls[call], {"text": "Done."}])
        boxed.crux("allow", outcome["item"], *flags)
        boxed.wait(outcome["item"])
        assert saw in results(mock)[-1][0]


def test_cruxd_mcp_works_inside(boxed, mock):
    servers = {"mcpServers": {"crux": {"command": "cruxd", "args": ["mcp"]}}}
    repos.write(boxed.home, {".claude/.claude.json": json.dumps(servers)})
    need = {"item": 1, "kind": "decide", "question": "Which?"}
    assert run(boxed, mock, {"tool": ("mcp__crux__need", need)})["blocked"], results(mock)


def test_a_lead_reads_and_delegates_from_its_sandbox(boxed, mock):
    repos.write(boxed.home, {"diary": "a private plan"})
    (boxed.cwd / "link").symlink_to(boxed.home / "diary")
    item = boxed.json("push", "A question.")["id"]
    steps = ("cat README.md", "cat link", "crux push 'A second thread'", f"crux done {item}")
    mock.load([*map(bash, steps), {"text": "Done."}])
    boxed.crux("swarm", "up")
    until(lambda: boxed.json("show", item)["state"] == "done")
    assert boxed.json("show", item + 1)["project"] == "web"
    assert "hello" in str(mock.requests) and "a private plan" not in str(mock.requests)


def test_a_need_gets_out_of_claudes_own_sandbox_when_cruxds_is_off(boxed, mock):
    if not shutil.which("socat"):
        pytest.skip("claude's own sandbox needs socat")
    boxed.configure(worker={"sandbox": False})
    own = {"sandbox": {"enabled": True, "allowUnsandboxedCommands": False}}
    repos.write(boxed.home, {".claude/settings.json": json.dumps(own)})
    outcome = run(boxed, mock, bash("touch ~/escaped"), bash('crux need --kind decide "Which?"'))
    assert outcome["blocked"], results(mock)
    assert not (boxed.home / "escaped").exists()
