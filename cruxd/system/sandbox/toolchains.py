"""Finds what the programs on a PATH need in order to run, and nothing else of their owner's.

A toolchain is more than its `bin`, but the folder above that often holds credentials too, as
~/.cargo does, or everything, as HOME does. So only the parts that installations are made of are
taken from it, by name.
"""

import os
import re
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from cruxd.system import git
from cruxd.system.sandbox import machine
from cruxd.system.sandbox.mounts import Mount, hiding, reading, within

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
# What managers keep in HOME, wherever their own programs are. Each of uv's Pythons is taken by
# itself, which leaves uv free to install others beside them.
_MANAGED = (
    *(".rustup/toolchains", ".rustup/settings.toml", ".tool-versions", ".nvm/nvm.sh", ".nvm/alias"),
    *(".local/share/uv/python/*python-*", ".local/share/mise/installs", ".pyenv/versions"),
)
# These are within the parts of an installation, and can hold the password of a package index.
_SETTINGS = (
    *("versions/*/pip.conf", "versions/*/envs/*/pip.conf", "installs/*/*/pip.conf"),
    *("installs/*/*/etc/npmrc", "conda-meta/state"),
)
# A path in a shell command: absolute, or below HOME, or below what may be the script's own folder.
_NAMED = re.compile(r"""(?:(~|\$\{?HOME\b\}?)|(\$\w+|[)}]))?["']?(/[\w./@+-]+)""")
_SCRIPTS = (".py", ".js", ".ts", ".mjs", ".cjs", ".rb")
MISE_SETTINGS = ".config/mise/config.toml"
_OF_MISE = ("tools", "settings", "alias", "tool_alias")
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
        self._secrets: set[Path] = set()
        self._prefixes: set[Path] = set()
        self._programs: set[Path] = set()

    def mounts(self) -> list[Mount]:
        outermost: list[Path] = []
        for path in sorted(self._found):
            if not within(path, outermost[-1:]):
                outermost.append(path)
        secrets = (path for path in self._secrets if within(path, outermost))
        return [*reading(outermost), *(hiding(path) for path in secrets if not path.is_symlink())]

    def add_search_path(self, folders: Iterable[str]) -> None:
        for path in (path for pattern in _MANAGED for path in self._home.glob(pattern)):
            self.add(path)
            self._note_settings_in(path.parent)
        for name in dict.fromkeys(map(os.path.normpath, filter(os.path.isabs, folders))):
            if name in ("/bin", "/sbin", "/usr/bin", "/usr/sbin") or not os.path.isdir(name):
                continue  # The distribution's own programs need nothing outside the system.
            real = Path(os.path.realpath(name))
            planted = os.path.islink(name) and real.name not in _PROGRAM_FOLDERS
            if planted and git.nearest_checkout(Path(name).parent) not in (None, self._home):
                continue  # A worker in that checkout could have aimed the link at anything.
            for folder in {Path(name), real}:
                if self._add_surroundings(folder) or within(folder, _SYSTEM):
                    self._look_through(folder)

    def add_program(self, path: Path) -> None:
        """Adds a program, its installation, its interpreter, and whatever it wraps."""
        if path in self._programs or not os.path.isfile(path):
            return
        self._programs.add(path)
        self._add_file(path)
        with suppress(OSError), open(path, "rb") as file:
            if named := re.match(rb"#! *(/\S+)", first := file.readline(500)):
                self._add_file(Path(os.fsdecode(named[1])))
                if re.search(rb"\b(ba|da|z)?sh\b", first) and not within(path, _SYSTEM):
                    self._add_programs_in(os.fsdecode(file.read(16 << 10)), path.resolve().parent)

    def add_argument(self, word: str) -> None:
        """Adds the file or folder that an argument names, or the programs of a shell command."""
        named = re.sub(r"^-[\w-]+=", "", word)
        if os.path.isabs(named) and self.add(Path(named)):
            self.add_program(Path(named))
        else:
            self._add_programs_in(word, Path("/"))

    def _add_programs_in(self, script: str, folder: Path) -> None:
        """Files that are only read are left out, as a wrapper may read keys from one."""
        for in_home, beside, name in _NAMED.findall(script):
            path = Path(
                os.path.normpath(f"{self._home if in_home else folder if beside else ''}{name}")
            )
            if os.access(path, os.X_OK) or path.suffix in _SCRIPTS:
                self.add_program(path)

    def add_installation(self, prefix: Path) -> None:
        if prefix in self._prefixes or within(prefix, _SYSTEM):
            return
        self._prefixes.add(prefix)
        for part in self._parts_of(prefix):
            if within(os.path.realpath(part), [os.path.realpath(prefix)]):
                self.add(part)
        self._note_settings_in(prefix)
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

    def _note_settings_in(self, prefix: Path) -> None:
        self._secrets.update(path for pattern in _SETTINGS for path in prefix.glob(pattern))

    def _look_through(self, folder: Path) -> None:
        """Follows the links in a folder of programs, and notes what is private and no program."""
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_symlink():
                    if "/" in os.readlink(entry) and os.access(entry, os.X_OK):
                        self._add_file(Path(entry))
                elif entry.name.startswith((".env", ".git")) or (
                    entry.is_file() and not entry.stat().st_mode & (stat.S_IXUSR | stat.S_IROTH)
                ):
                    self._secrets.add(Path(entry))


def settings_of_mise(home: Path) -> str | None:
    """Which tools mise is to use. The rest of its settings, such as `[env]`, can hold secrets."""
    with suppress(OSError, ValueError):
        text = (home / MISE_SETTINGS).read_text()
        import tomlkit  # It is slow to import, and few users need it.

        found = tomlkit.parse(text).unwrap()
        return tomlkit.dumps({key: found[key] for key in _OF_MISE if key in found})
    return None
