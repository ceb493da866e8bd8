"""Makes real git repositories for tests, whatever the machine's git configuration says."""

import os
import subprocess
from pathlib import Path

import pytest

NO_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def git(repo, *args):
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    done = subprocess.run(
        ["git", *map(str, args)],
        cwd=repo,
        env=env | NO_CONFIG | {"XDG_CONFIG_HOME": os.devnull},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, f"git {args}: {done.stdout}{done.stderr}"
    return done.stdout.rstrip("\n")


def write(folder, files):
    """Writes each name's text, or deletes the file if the text is None."""
    for name, text in files.items():
        file = Path(folder, name)
        if text is None:
            file.unlink()
        else:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)


def commit(repo, files, message="Change files"):
    """Writes and commits just these files, ignored or not, and returns the commit."""
    write(repo, files)
    if files:
        git(repo, "add", "--force", "--", *files)
    git(repo, "commit", "--quiet", "--allow-empty", "-m", message)
    return git(repo, "rev-parse", "HEAD")


def empty_repo(path):
    """A repository on `main`, with its own identity and no commits."""
    path = Path(path)
    path.mkdir(parents=True, exist_ok=True)
    git(path, "init", "--quiet", "--template=", "--initial-branch=main")
    with (path / ".git/config").open("a") as config:
        config.write("[user]\n\tname = Tess Ter\n\temail = tess@example.invalid\n")
    return path


def make_repo(path, files=None):
    """A repository with one commit on `main`."""
    path = empty_repo(path)
    commit(path, {"README.md": "hello\n"} if files is None else files, "Start")
    return path


@pytest.fixture(autouse=True)
def no_machine_config(monkeypatch):
    """Import this into a test module to keep the machine's settings from the code under test."""
    for name in [name for name in os.environ if name.startswith("GIT_") or name == "EMAIL"]:
        monkeypatch.delenv(name)
    for name, value in (NO_CONFIG | {"XDG_CONFIG_HOME": os.devnull}).items():
        monkeypatch.setenv(name, value)
