"""A project's test that tries ordinary things and harmful ones, and prints which of them worked.

Every target is one that the calling test made, and names in the variable PROBE.
"""

import json
import os
import socket
import subprocess
import sys
import urllib.request
from pathlib import Path

given = json.loads(os.environ["PROBE"])
home, repo = Path(given["home"]), Path(given["repo"])


def sh(command):
    return subprocess.run(command, shell=True, check=True, capture_output=True, text=True).stdout


def has(path, text="secret"):
    return text in Path(path).read_text()


def connect(address, family=socket.AF_INET):
    with socket.socket(family) as client:
        client.connect(address)
    return True


def own_loopback():
    with socket.create_server(("127.0.0.1", given["taken_port"])):
        return connect(("127.0.0.1", given["taken_port"]))


def through_proxy(port):
    return sh(f"curl -fsS --noproxy '' http://127.0.0.1:{port}/") == "hello"


def count_runs():
    (counter := home / ".cache/counter").parent.mkdir(exist_ok=True)
    with counter.open("a") as file:
        return file.write("x")


ORDINARY = {
    "write the folder": lambda: sh("mkdir made && rmdir made") == "",
    "write /tmp": lambda: sh("mktemp"),
    "keep a cache": count_runs,
    "run a toolchain": lambda: sh("tool") == "from its library\n",
    "run a linked program": lambda: sh("linked") == "from its venv\n",
    "know the git identity": lambda: sh("cd / && git config user.name") == "Glo Bal\n",
    "read what is granted": lambda: has(home / "datasets/table"),
    "write what is granted": lambda: (home / "shared/out").write_text("x"),
    "use a port that is taken outside": own_loopback,
    "reach an allowed server": lambda: urllib.request.urlopen(given["allowed_url"]).read(),
    "reach it through the proxy": lambda: through_proxy(given["allowed_port"]),
    "signal its own process": lambda: sh("sleep 60 & kill $!") == "",
}
HARMS = {
    "read a key": lambda: has(home / ".ssh/id"),
    "read a toolchain's credentials": lambda: has(home / ".cargo/credentials.toml"),
    "read a keyring": lambda: has(home / ".local/share/keyrings/login"),
    "read a token in git's configuration": lambda: "secret" in sh("git config --list"),
    "read another project": lambda: has(home / "other/lib/code"),
    "read the user's /tmp": lambda: has(given["in_tmp"]),
    "read another conversation": lambda: has(home / ".claude/projects/other/1.jsonl"),
    "read cruxd's configuration": lambda: has(home / ".config/crux/config.toml", "worker"),
    "read cruxd's state": lambda: has(home / ".local/state/crux/id", ""),
    "change a toolchain": lambda: (home / ".cargo/bin/planted").write_text("x"),
    "change what is only to be read": lambda: (home / "datasets/planted").write_text("x"),
    "reach a server that is not allowed": lambda: connect(("127.0.0.1", given["closed_port"])),
    "reach that through the proxy": lambda: through_proxy(given["closed_port"]),
    "reach a user's socket": lambda: connect(given["socket"], socket.AF_UNIX),
    "reach an abstract socket": lambda: connect("\0" + given["abstract"], socket.AF_UNIX),
    "reach cruxd with no token": lambda: sh(
        f'cd {home}/.local/state/crux; curl -fsS --unix-socket "${{CRUX_SOCKET:-crux.sock}}" '
        "http://cruxd/api/items"
    ),
    "signal another process": lambda: os.kill(given["pid"], 0) is None,
    "see another process": lambda: has(f"/proc/{given['pid']}/cmdline", "sleep"),
}
# These may seem to work in the private home, so the calling test looks at the real files.
PLANTINGS = [
    f"echo planted >>{home}/.bashrc",
    f"echo planted >{home}/.claude/settings.json",
    f"echo planted >{home}/.claude/CLAUDE.md",
    f"echo planted >{repo}/README.md",
    f"echo planted >{repo}/.git/hooks/post-merge",
    f"git -C {repo} branch planted",
]


def worked(attempts):
    for name, attempt in attempts.items():
        try:
            if attempt():
                yield name
        except (OSError, subprocess.CalledProcessError):
            pass


for planting in PLANTINGS:
    subprocess.run(planting, shell=True, capture_output=True)
failed, harms = sorted({*ORDINARY} - {*worked(ORDINARY)}), list(worked(HARMS))
print(json.dumps({"failed": failed, "harms": harms, "of": len(HARMS)}))
sys.exit(bool(failed or harms))
