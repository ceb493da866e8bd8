"""A running sandbox keeps cruxd's virtualenv when an installer replaces it."""

import shutil
import subprocess
import sys

from cruxd.config import Config
from cruxd.host.sandbox import confining
from cruxd.system.children import Command
from cruxd.system.sandbox.mounts import reading
from tests.support.repos import write


def test_a_reinstall_leaves_a_running_sandbox_the_old_files(boxed, monkeypatch):
    venv = boxed.home / ".local/share/pipx/venvs/cruxd"
    monkeypatch.setattr(sys, "prefix", str(venv))
    boxed.state.mkdir(parents=True, exist_ok=True)

    def installed_and_started(version):
        shutil.rmtree(venv, ignore_errors=True)
        write(venv, {"lib/code": version, "pipx_metadata.json": "{}"})
        argv = ["sh", "-c", f"echo; read -r _; cat {venv}/lib/code"]
        plain = Command(argv, boxed.cwd, {"HOME": str(boxed.home), "PATH": "/usr/bin:/bin"})
        command = confining.confine(
            boxed.state, Config().project("web"), plain, reading([boxed.cwd])
        )
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        child = subprocess.Popen(command.argv, cwd=command.cwd, env=command.env, **pipes)
        child.stdout.readline()
        return child

    started = [installed_and_started("old"), installed_and_started("new")]
    assert [child.communicate("\n", 20)[0] for child in started] == ["old", "new"]
