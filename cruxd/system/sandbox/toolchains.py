"""Finds what the programs on a PATH need in order to run, and nothing else of their owner's.

A toolchain is more than its `bin`, but the folder above that often holds credentials too, as
~/.cargo does, or everything, as HOME does. So only the parts that installations are made of are
taken from it, by name.
"""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from cruxd.system import git
from cruxd.system.sandbox import machine
from cruxd.system.sandbox.mounts import within

_PROGRAM_FOLDERS = ("bin", "sbin", "shims", "condabin")
_PARTS = frozenset(
    (
        *_PROGRAM_FOLDERS,
        *("lib", "lib32", "lib64", "libexec", "include", "share", "pyvenv.cfg"),
        *("versions", "version", "installs", "plugins", "pyenv.d", "rbenv.d", "tools"),  # managers
        *("conda-meta", "ssl", "Cellar", "opt", "Library"),  # conda and Homebrew
        *("conf", "jmods", "release", "boot"),  # Java and Maven
    )
)
# What a manager's programs need from elsewhere in HOME, by the name of the folder above them.
_COMPANIONS = {
    ".cargo": (".rustup/toolchains", ".rustup/settings.toml"),
    ".asdf": (".tool-versions",),
    "mise": (".tool-versions", ".config/mise/config.toml", ".local/state/mise/trusted-configs"),
}
_SYSTEM = (*machine.FOLDERS, *machine.FOLDERS_OF_PACKAGES)
_MOST_LINKS = 10


class Toolchains:
    """Collects the paths to show, read-only, in a sandbox."""

    def __init__(self, home: Path, private: Iterable[Path] = ()) -> None:
        """No path is ever taken that is HOME or a `private` folder, or that holds one."""
        self._home = home
        shared = (home / ".local/share", home / ".config", Path("/tmp"), Path("/var/tmp"))
        self._private = [
            form for path in (home, *shared, *private) for form in (path, os.path.realpath(path))
        ]
        self._found: set[Path] = set()
        self._prefixes: set[Path] = set()

    def paths(self) -> list[Path]:
        outermost: list[Path] = []
        for path in sorted(self._found):
            if not within(path, outermost[-1:]):
                outermost.append(path)
        return outermost

    def add_search_path(self, folders: Iterable[str]) -> None:
        for name in dict.fromkeys(map(os.path.normpath, filter(os.path.isabs, folders))):
            if name in ("/bin", "/sbin", "/usr/bin", "/usr/sbin") or not os.path.isdir(name):
                continue  # The distribution's own programs need nothing outside the system.
            real = Path(os.path.realpath(name))
            planted = os.path.islink(name) and real.name not in _PROGRAM_FOLDERS
            if planted and git.nearest_checkout(Path(name).parent) not in (None, self._home):
                continue  # A worker in that checkout could have aimed the link at anything.
            for folder in {Path(name), real}:
                if self._add_surroundings(folder) or within(folder, _SYSTEM):
                    self._follow_links_in(folder)
                    self._add_pythons_of_uv(folder)

    def add_program(self, path: Path) -> None:
        """Adds a program, its installation, and the interpreter that its first line names."""
        self._add_file(path)
        with suppress(OSError), open(path, "rb") as file:
            if named := re.match(rb"#! *(/\S+)", file.readline(500)):
                self._add_file(Path(os.fsdecode(named[1])))

    def add_installation(self, prefix: Path) -> None:
        if prefix in self._prefixes or within(prefix, _SYSTEM):
            return
        self._prefixes.add(prefix)
        for part in self._parts_of(prefix):
            if within(os.path.realpath(part), [os.path.realpath(prefix)]):
                self.add(part)
        for companion in _COMPANIONS.get(prefix.name, ()):
            self.add(self._home / companion)
        if (prefix / "pyvenv.cfg").exists() and os.access(prefix / "bin/python", os.X_OK):
            self._add_file(prefix / "bin/python")

    def add(self, path: Path) -> bool:
        """Adds just this file or folder, under its own name and its real one, if it may be."""
        forms = {path, Path(os.path.realpath(path))}
        if not os.path.exists(path) or any(within(kept, forms) for kept in self._private):
            return False
        self._found.update(form for form in forms if not within(form, _SYSTEM))
        return True

    def _parts_of(self, prefix: Path) -> list[Path]:
        if prefix == self._home / ".local":  # Its `share` has every program's data, keyrings too.
            return [prefix / "lib"]
        try:
            names = set(os.listdir(prefix))
        except OSError:
            return []
        if any(within(kept, [prefix]) for kept in self._private):
            return []
        if ".git" in names and not names & {"libexec", "Cellar"}:
            return []  # This is one of the user's projects, and not a manager such as pyenv.
        if {"VERSION", "pkg", "src"} <= names:  # Go builds its standard library from source.
            return [prefix]
        return [prefix / name for name in names & _PARTS]

    def _add_surroundings(self, folder: Path) -> bool:
        """Adds a folder of programs, with the installation that it is part of."""
        if "node_modules" in folder.parts:
            return self.add(Path(*folder.parts[: folder.parts.index("node_modules") + 1]))
        if folder.name in _PROGRAM_FOLDERS:
            self.add_installation(folder.parent)
        return self.add(folder)

    def _add_file(self, path: Path) -> None:
        """Follows symbolic links one at a time, because each of them must resolve inside."""
        for _ in range(_MOST_LINKS):
            if not os.path.isfile(path):
                return
            for folder in {path.parent, Path(os.path.realpath(path.parent))}:
                if folder.name in _PROGRAM_FOLDERS or "node_modules" in folder.parts:
                    self._add_surroundings(folder)
            if not os.path.islink(path):
                break
            path = Path(os.path.normpath(os.path.realpath(path.parent) / path.readlink()))
        self.add(path)

    def _follow_links_in(self, folder: Path) -> None:
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_symlink() and "/" in os.readlink(entry) and os.access(entry, os.X_OK):
                    self._add_file(Path(entry))

    def _add_pythons_of_uv(self, folder: Path) -> None:
        """Each is added by itself, which leaves uv free to install others beside them."""
        if (folder / "uv").exists():
            for python in self._home.glob(".local/share/uv/python/*python-*"):
                self.add(python)
