"""Builds bubblewrap's command line, and finds out whether this machine lets it work."""

import os
import re
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from cruxd.system import children
from cruxd.system.errors import Refusal
from cruxd.system.sandbox import machine, mounts
from cruxd.system.sandbox.mounts import Mount
from cruxd.system.sandbox.toolchains import Toolchains
from cruxd.system.text import one_line

# A new session keeps the sandbox from typing into a terminal, or signalling a group outside.
_ISOLATION = ("--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session")
_INSTALLERS = {
    "apt-get": "sudo apt-get install bubblewrap",
    "dnf": "sudo dnf install bubblewrap",
    "pacman": "sudo pacman -S bubblewrap",
    "zypper": "sudo zypper install bubblewrap",
    "apk": "sudo apk add bubblewrap",
}
_OR_GO_WITHOUT = "Or set `sandbox = false` under [worker], and workers run with your own rights."
_proven: set[str] = set()  # A failure is not remembered, so that a fix needs no restart.


def program() -> str | None:
    searched = os.environ.get("PATH", os.defpath).split(":")
    return shutil.which("bwrap", path=":".join(filter(os.path.isabs, searched)))


def home_of(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or Path.home())


def command_line(shown: Iterable[Mount], command: children.Command) -> list[str]:
    """Runs the command with the system and these mounts, and nothing else."""
    if not (bwrap := program()):
        raise Refusal(_missing())
    return [
        *(bwrap, *_ISOLATION, "--proc", "/proc", "--dev", "/dev", *machine.links()),
        *mounts.arguments(mounts.in_order([*machine.mounts(), *shown])),
        *("--remount-ro", "/", "--chdir", str(command.cwd), "--", *command.argv),
    ]


def offline(command: children.Command, shown: Iterable[Mount]) -> children.Command:
    """Confines a short command, such as git, with no network and an empty home.

    The sandbox dies with the thread that starts it, so that thread must wait for it.
    """
    home, shown = home_of(command.env), list(shown)
    tools, writable = Toolchains(home), [mount.target for mount in shown if mount.writable]
    tools.add_search_path(command.env.get("PATH", os.defpath).split(":"))
    outside = [mount for mount in tools.mounts() if not mounts.within(mount.target, writable)]
    shown = [Mount(None, home), *outside, *shown]
    return children.Command(command_line(shown, command), "/", {**command.env, "TMPDIR": "/tmp"})


def trouble() -> str | None:
    """Why no sandbox can be made here, with the fix on a second line. None if one can."""
    if not (bwrap := program()):
        return _missing()
    if bwrap in _proven:
        return None
    trial = children.Command(["/bin/sh", "-c", ":"], "/", {})
    try:
        status, _, said = children.run(trial._replace(argv=command_line([], trial)), timeout=20)
    except OSError as error:
        status, said = 1, str(error).encode()
    if not status:
        _proven.add(bwrap)
        return None
    cause = one_line(said.decode(errors="replace"), 200) or f"exit status {status}"
    return f"This machine does not let bubblewrap make a sandbox ({cause}).\n{_fix(bwrap)}"


def _missing() -> str:
    commands = (command for manager, command in _INSTALLERS.items() if shutil.which(manager))
    install = next((f"Run `{command}`." for command in commands), "Install bubblewrap.")
    return f"The sandbox needs bubblewrap, and bwrap is not on PATH.\n{install} {_OR_GO_WITHOUT}"


def _setting(name: str) -> str | None:
    with suppress(OSError):
        return Path("/proc/sys", name.replace(".", "/")).read_text().strip()
    return None


def _fix(bwrap: str) -> str:
    closed = ("user.max_user_namespaces", "kernel.unprivileged_userns_clone")
    if any(map(os.path.exists, ("/.dockerenv", "/run/.containerenv"))):
        fix = (
            "Start this container with `--security-opt seccomp=unconfined --security-opt "
            "apparmor=unconfined --security-opt systempaths=unconfined`."
        )
    elif _setting("kernel.apparmor_restrict_unprivileged_userns") == "1":
        path = re.sub(r"[^\w./-]", "?", os.path.realpath(bwrap))
        fix = (
            f"AppArmor forbids it. Run `echo 'abi <abi/4.0>, profile bwrap {path} "
            "flags=(unconfined) { userns, }' | sudo tee /etc/apparmor.d/bwrap && "
            "sudo systemctl reload apparmor`."
        )
    elif off := [name for name in closed if _setting(name) == "0"]:
        fix = f"Run `sudo sysctl {off[0]}={10000 if off[0] == closed[0] else 1}`."
    else:
        fix = "Allow unprivileged user namespaces on this machine."
    return f"{fix} {_OR_GO_WITHOUT}"
