"""Where configuration and state live, by the XDG rules."""

import os
from functools import cache
from pathlib import Path

from cruxd.system.errors import Refusal
from cruxd.system.linux.disk import short_name


def _base(variable: str, default: str) -> Path:
    value = os.environ.get(variable, "")
    return Path(value) if os.path.isabs(value) else Path.home() / default


def typed(name: str) -> Path:
    """Expands `~`. Like a shell, and unlike pathlib, it leaves a `~name` that is no user's."""
    return Path(os.path.expanduser(name))


def config_home() -> Path:
    return _base("XDG_CONFIG_HOME", ".config")


def config_dir() -> Path:
    return config_home() / "crux"


def config_file() -> Path:
    return config_dir() / "config.toml"


def tombstones_file() -> Path:
    return config_dir() / "cancelled.json"


def state_dir() -> Path:
    return _base("XDG_STATE_HOME", ".local/state") / "crux"


def database_file() -> Path:
    return state_dir() / "crux.db"


def writable_state_dir() -> Path:
    state = state_dir()
    try:
        state.mkdir(0o700, parents=True, exist_ok=True)
        os.close(os.open(state / "daemon.log", os.O_WRONLY | os.O_CREAT, 0o600))
    except OSError as error:
        raise Refusal(
            f"Cannot write to the state folder {state}: {error.strerror}.\n"
            "Fix its permissions, or set XDG_STATE_HOME to a folder that you own."
        ) from None
    return state


@cache
def socket_address(state: Path) -> str:
    """`crux.sock` by a name that fits a socket address, which holds only 108 bytes."""
    path = str(state / "crux.sock")
    if len(os.fsencode(path)) < 100:
        return path
    return f"{short_name(state)}/crux.sock"
