"""Installs a pinned program from npm, once for all test runs."""

import shutil
import subprocess
from pathlib import Path

import pytest

from cruxd.system.files import locked

_CACHE = Path(__file__).parents[2] / ".cache"


def installed(program, package, version):
    if not shutil.which("npm"):
        pytest.skip(f"npm is absent, so the pinned {program} cannot be installed")
    prefix = _CACHE / f"{program}-{version}"
    prefix.mkdir(parents=True, exist_ok=True)
    with locked(prefix / "install.lock", patience=170):
        if not (prefix / "installed").exists():
            install = ["npm", "install", "--silent", "--no-package-lock", "--prefix", prefix]
            subprocess.run([*install, f"{package}@{version}"], check=True)
            (prefix / "installed").touch()
    return prefix / "node_modules/.bin" / program
