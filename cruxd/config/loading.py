"""Reads `config.toml`: once for a command, and after every change for a daemon."""

from cruxd.config.gates import check_gate_files
from cruxd.config.schema import Config
from cruxd.config.validating import load_file
from cruxd.system import paths
from cruxd.system.errors import Refusal


def load_config() -> Config:
    return load_file(paths.config_file(), Config)


class LiveConfig:
    """The configuration as it is on disk now or, while that is broken, as it last was whole."""

    def __init__(self) -> None:
        self._path = paths.config_file()
        self._stamp = self._stat()
        self._config = load_config()
        check_gate_files()
        self.trouble: str | None = None

    def __call__(self) -> Config:
        if (stamp := self._stat()) != self._stamp:
            self._stamp = stamp
            try:
                self._config, self.trouble = load_config(), None
            except Refusal as refusal:
                self.trouble = str(refusal)
        return self._config

    def _stat(self) -> tuple[int, int, int] | None:
        try:
            stat = self._path.stat()
        except OSError:
            return None
        return stat.st_ino, stat.st_mtime_ns, stat.st_size
