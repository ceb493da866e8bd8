"""The part of the machine that every sandbox sees: its programs and its public configuration.

/run, /var, /home and /mnt are left out whole. They hold the sockets of D-Bus, Docker and databases,
and a socket can be connected to even on a read-only mount.
"""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from cruxd.system.sandbox.mounts import Mount, hiding, reading

# On most systems, all but /usr and /etc are symbolic links into /usr or are absent.
FOLDERS = ("/usr", "/etc", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")
FOLDERS_OF_PACKAGES = ("/nix/store", "/gnu/store")
TEMPORARY = ("/tmp", "/var/tmp")
_FACTS = ("/sys/devices/system/cpu", "/var/cache/fontconfig", "/var/lib/ca-certificates")
_CONFIGURATION = ("/etc", "/usr/local/etc")


def links() -> list[str]:
    """The arguments that repeat the system's own links, such as /bin to usr/bin."""
    linked = filter(os.path.islink, FOLDERS)
    return [word for path in linked for word in ("--symlink", os.readlink(path), path)]


def mounts() -> list[Mount]:
    real = [path for path in FOLDERS if not os.path.islink(path)]
    return [
        *reading(map(Path, (*real, *FOLDERS_OF_PACKAGES, *_FACTS))),
        *(hiding(path) for path in _secrets(time.monotonic() // 30) if os.path.exists(path)),
        # Root may write the kernel's settings with no capability at all.
        *reading([Path("/proc/sys")]),
        *(Mount(None, Path(path)) for path in TEMPORARY),
    ]


@lru_cache(maxsize=1)
def _secrets(_period: float) -> list[Path]:
    """The argument makes one search serve all the commands that start within half a minute."""
    return [path for folder in _CONFIGURATION for path in private_in(folder)]


def private_in(folder: str) -> Iterator[Path]:
    """The sockets, and what this user may read but others may not, as root may /etc/shadow."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_symlink():
                continue
            mode = entry.stat().st_mode
            if stat.S_ISSOCK(mode) or (not mode & stat.S_IROTH and os.access(entry, os.R_OK)):
                yield Path(entry)
            elif stat.S_ISDIR(mode):
                yield from private_in(entry.path)
