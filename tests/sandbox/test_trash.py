"""A sandbox's temporary files all go, and nothing waits long for that."""

import os
import shutil
import subprocess

from cruxd.host.runs.folder import RunFolder
from cruxd.host.sandbox import runs, trash
from tests.support.world import until


def test_a_slow_deletion_holds_up_no_ending(tmp_path, monkeypatch):
    state, slow, go = tmp_path / "state", tmp_path / "rm", tmp_path / "go"
    wait = f"for _ in $(seq 400); do [ -e {go} ] || sleep 0.05; done"
    slow.write_text(f'#!/bin/sh\n{wait}\nexec {shutil.which("rm")} "$@"\n')
    slow.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    scratch = runs.scratch_of(folder := RunFolder(state, "0" * 12))
    (scratch / "agent/tmp/big").mkdir(parents=True)
    runs.finish(folder)
    assert not scratch.exists() and list(state.glob("trash-*/tmp/big"))
    go.touch()
    until(lambda: not list(state.glob("trash-*")))


def test_what_a_reboot_left_goes_however_deep_or_closed_it_is(tmp_path):
    subprocess.run(["mkdir", "-p", "trash-0/" + "d/" * 1500], cwd=tmp_path, check=True)
    (tmp_path / "trash-0/d").chmod(0)
    trash.discard(tmp_path, [])
    until(lambda: not list(tmp_path.iterdir()))
