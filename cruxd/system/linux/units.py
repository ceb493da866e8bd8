"""The user units: writing them with real paths, and asking systemd to act on them."""

import os
import pwd
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cruxd.system import children, files, paths
from cruxd.system.errors import Refusal
from cruxd.system.text import one_line

_PACKAGE = Path(__file__).parents[2]
_PATIENCE = 200  # seconds; by default systemd allows a unit 90 to stop and 90 to start


@dataclass(frozen=True)
class Unit:
    name: str

    @property
    def file(self) -> Path:
        return paths.config_home() / "systemd" / "user" / f"{self.name}.service"

    @property
    def environment_file(self) -> Path:
        return paths.config_dir() / f"{self.name}.env"

    def serves(self, state: Path) -> bool:
        """Whether it is installed, and for this state folder rather than another."""
        if not self.file.exists():
            return False
        if not self.environment_file.exists():  # copied by hand
            return state == Path.home() / ".local/state/crux"
        return (
            _assignment("XDG_STATE_HOME", str(state.parent)) in self.environment_file.read_bytes()
        )

    def text(self, command: Sequence[str]) -> bytes:
        # A wheel has the templates inside the package, and a checkout has them beside it.
        folder = (
            _PACKAGE / "units" if (_PACKAGE / "units").is_dir() else _PACKAGE.parent / "systemd"
        )
        values = {
            "ExecStart": _command_line(command),
            "EnvironmentFile": _pattern(self.environment_file),
        }
        template = (folder / self.file.name).read_text()
        filled = re.sub(
            r"(?m)^(ExecStart|EnvironmentFile)=.*", lambda m: f"{m[1]}={values[m[1]]}", template
        )
        return os.fsencode(filled)

    def write(self, text: bytes, environment: Mapping[str, str], state: Path) -> None:
        folders = {"XDG_STATE_HOME": str(state.parent), "XDG_CONFIG_HOME": str(paths.config_home())}
        lines = (_assignment(*pair) for pair in sorted({**environment, **folders}.items()))
        for path, data in ((self.environment_file, b"".join(lines)), (self.file, text)):
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            files.publish(path, data)

    def ask(self, verb: str) -> bool:
        """False if that failed, or systemd cannot be asked."""
        try:
            systemctl(verb, self.file.name)
        except Refusal:
            return False
        return True


DAEMON, SERVER = Unit("cruxd"), Unit("cruxd-server")


def systemctl(*arguments: str) -> str:
    # cron sets no XDG_RUNTIME_DIR, which is how systemctl finds the user's manager.
    env = {"XDG_RUNTIME_DIR": f"/run/user/{os.getuid()}", **children.inherited()}
    command = children.Command(["systemctl", "--user", *arguments], "/", env)
    try:
        done = children.run(command, timeout=_PATIENCE)
        failure = done.status and (os.fsdecode(done.stderr) or "it failed")
    except OSError as error:
        failure = str(error)
    if failure:
        raise Refusal(f"systemctl --user {arguments[0]}: {one_line(failure, 200)}")
    return os.fsdecode(done.stdout)


def journal_command(unit: Unit) -> str | None:
    """The first way of asking that shows this user any of the unit's log.

    A journal that is kept only in memory has no file for each user, so `--user` finds nothing.
    """
    for way in (f"--user -u {unit.name}", f"--user-unit {unit.name}", "-t cruxd"):
        argv = ["journalctl", *way.split(), "--quiet", "--no-pager", "--lines=1"]
        if children.output_of(children.Command(argv, "/", children.inherited()), timeout=10):
            return f"journalctl {way}"
    return None


def user() -> str:
    return pwd.getpwuid(os.getuid()).pw_name


def lingers() -> bool:
    """Whether the user's manager starts at boot and outlasts their last logout."""
    return Path("/var/lib/systemd/linger", user()).exists()


def _command_line(command: Sequence[str]) -> str:
    for word in command:
        if re.search(r"""["'\\]""", word) or not word.isprintable():
            raise Refusal(
                f"systemd cannot run {word!r}, which holds a quote, a backslash or a control "
                "character.\nInstall cruxd in a folder with a plainer name."
            )
    # The colon turns off the expansion of $NAME.
    return ":" + " ".join(f'"{word}"' for word in command).replace("%", "%%")


def _pattern(path: Path) -> str:
    """systemd takes this path without quotes, and as a glob."""
    if not str(path).isprintable():
        raise Refusal(f"systemd cannot read {str(path)!r}. Set XDG_CONFIG_HOME to a plainer path.")
    return re.sub(r"[][*?\\]", r"\\\g<0>", str(path)).replace("%", "%%")


def _assignment(name: str, value: str) -> bytes:
    escaped = re.sub(r'["\\`$]', r"\\\g<0>", value)
    return os.fsencode(f'{name}="{escaped}"\n')
