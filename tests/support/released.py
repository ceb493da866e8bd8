"""The first release, installed from this repo's history beside the version under test."""

import io
import subprocess
import sysconfig
import tarfile
import venv
from pathlib import Path

import pytest

COMMIT = "d827020"
_ROOT = Path(__file__).parents[2]


def install(prefix):
    """Returns the folder with its `cruxd`. It shares this environment's libraries."""
    archive = subprocess.run(["git", "-C", _ROOT, "archive", COMMIT, "cruxd"], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this copy of the repo lacks the commit {COMMIT}")
    venv.create(prefix, symlinks=True)
    [packages] = prefix.glob("lib/python*/site-packages")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(packages, filter="data")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    for name in ("cruxd", "crux"):
        program = prefix / "bin" / name
        program.write_text(f"#!{prefix}/bin/python\nfrom cruxd.cli import main\nmain()\n")
        program.chmod(0o755)
    return prefix / "bin"
