"""No child can hold its caller, and none is given the caller's token."""

import os
import sys

import psutil
import pytest

from cruxd.system import children
from cruxd.system import git as system
from cruxd.system.errors import Refusal
from cruxd.system.linux.processes import Process
from tests.support.repos import git, make_repo, no_machine_config  # noqa: F401
from tests.support.world import until


def hooked(tmp_path, lines):
    repo = make_repo(tmp_path / "repo")
    hook = repo / ".git/hooks/post-checkout"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text(f"#!/bin/sh\n{lines}\n")
    hook.chmod(0o755)
    return repo


def test_all_output_is_collected_however_much_there_is(tmp_path):
    code = "import sys; print('o' * 3_000_000); print('e' * 300_000, file=sys.stderr); exit(3)"
    done = children.run(children.Command([sys.executable, "-c", code], tmp_path, {}), timeout=60)
    assert done == (3, b"o" * 3_000_000 + b"\n", b"e" * 300_000 + b"\n")


def test_a_hook_that_leaves_a_child_on_the_pipe_does_not_hold_git(tmp_path):
    repo = hooked(tmp_path, "sleep 600 & echo $! >left")
    system.git(repo, "switch", "-c", "other", timeout=60)
    left = psutil.Process(int((repo / "left").read_text()))
    assert left.status() != psutil.STATUS_ZOMBIE
    left.kill()


def test_a_hook_that_hangs_and_ignores_term_is_ended_at_the_default_deadline(tmp_path, monkeypatch):
    repo = hooked(tmp_path, "trap '' TERM; echo $$ >hook; exec sleep 600")
    monkeypatch.setattr(system, "_PATIENCE", 2)
    with pytest.raises(Refusal, match="no answer in 2 s"):
        system.git(repo, "switch", "-c", "other")
    until(lambda: not Process.find(int((repo / "hook").read_text())))


def test_endless_output_does_not_put_off_the_deadline(tmp_path):
    chatter = children.Command(["sh", "-c", "while :; do echo; done"], tmp_path, os.environ)
    with pytest.raises(children.Overdue):
        children.run(chatter, timeout=0.1)


def test_a_hook_is_not_given_the_api_token(tmp_path, monkeypatch):
    repo = hooked(tmp_path, 'echo "$CRUX_API_TOKEN,$OTHER" >seen')
    monkeypatch.setenv("CRUX_API_TOKEN", "secret")
    monkeypatch.setenv("OTHER", "kept")
    system.git(repo, "switch", "-c", "other")
    assert (repo / "seen").read_text() == ",kept\n"
