"""Guesses a project's `setup` and `test` commands from its files, and its forge from its remote."""

import json
import re
from pathlib import Path

from cruxd.system.errors import Refusal
from cruxd.system.git import git

Proposal = tuple[str | None, str | None]  # setup, test

# A worktree starts with no dependencies, and installing them must change no tracked file.
_NODE = {
    "pnpm-lock.yaml": ("pnpm install --frozen-lockfile", "pnpm test"),
    "yarn.lock": ("yarn install --frozen-lockfile", "yarn test"),
    "bun.lock": ("bun install --frozen-lockfile", "bun run test"),
    "bun.lockb": ("bun install --frozen-lockfile", "bun run test"),
    "package-lock.json": ("npm ci", "npm test"),
    "package.json": ("npm install --no-package-lock", "npm test"),
}
_VENV, _PYTEST = "python3 -m venv .venv && .venv/bin/pip install pytest", ".venv/bin/pytest"
_OTHERS: dict[str, Proposal] = {
    "uv.lock": ("uv sync --frozen --all-extras", "uv run pytest"),
    "poetry.lock": ("poetry install", "poetry run pytest"),
    "Cargo.toml": (None, "cargo test"),
    "go.mod": (None, "go test ./..."),
    "Gemfile": ("bundle install", "bundle exec rake test"),
    "mix.exs": ("mix deps.get", "mix test"),
    "gradlew": (None, "./gradlew test"),
    "pom.xml": (None, "mvn test"),
    "requirements.txt": (f"{_VENV} -r requirements.txt", _PYTEST),
    "pyproject.toml": (f"{_VENV} -e .", _PYTEST),
}
_FORGES = {
    "codeberg": "forgejo",
    "forgejo": "forgejo",
    "gitea": "gitea",
    "github": "github",
    ".ghe.com": "github",
}


def propose(repo: Path) -> Proposal:
    """The first tool that has tests, unless a Makefile says how this project runs them."""
    node = [commands for name, commands in _NODE.items() if (repo / name).is_file()][:1]
    others = [commands for name, commands in _OTHERS.items() if (repo / name).is_file()]
    if node and not _has_test_script(_text(repo / "package.json")):
        node, others = [], [*others, (node[0][0], None)]
    setup, test = [*node, *others, (None, None)][0]
    if re.search(r"^test *:(?!=)", _text(repo / "Makefile"), re.MULTILINE):
        test = "make test"
    return setup, test


def remote_url(repo: Path, remote: str) -> str | None:
    try:
        return git(repo, "remote", "get-url", "--push", "--", remote)
    except Refusal:
        return None


def remote_host(url: str) -> str | None:
    """The host in `https://host/…`, `ssh://user@host:22/…` or `user@host:…`."""
    found = re.match(r"[\w+]+://(?:[^/]*@)?([^/:]+)|(?:[^/:]*@)?([^/:]+):(?!//)", url)
    return (found[1] or found[2]).lower() if found else None


def propose_forge(repo: Path, remote: str) -> str | None:
    """Goes by the name of the remote's host, or else by the folder that holds the repo's CI."""
    if not (host := remote_host(remote_url(repo, remote) or "")):
        return None
    named = [kind for sign, kind in _FORGES.items() if sign in host]
    with_ci = [kind for kind in _FORGES.values() if (repo / f".{kind}").is_dir()]
    return next(iter(named + with_ci), None)


def _has_test_script(package: str) -> bool:
    try:
        return "no test specified" not in json.loads(package)["scripts"]["test"]
    except (ValueError, LookupError, TypeError):
        return False


def _text(path: Path) -> str:
    return path.read_text("utf-8-sig", errors="replace") if path.is_file() else ""
