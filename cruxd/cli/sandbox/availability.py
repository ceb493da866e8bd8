"""Tells the user at once if this machine cannot make the sandbox that their project asks for."""

import shutil

from cruxd.system import files, paths
from cruxd.system.errors import Refusal
from cruxd.system.linux.processes import boot_id


def require() -> None:
    """A success is remembered until the next boot."""
    passed = paths.writable_state_dir() / "sandbox.passed"
    mark = f"{boot_id()} {shutil.which('bwrap')!a}".encode()
    if passed.exists() and passed.read_bytes() == mark:
        return
    from cruxd.system.sandbox import bubblewrap

    if found := bubblewrap.trouble():
        raise Refusal(found)
    files.write(passed, mark)
