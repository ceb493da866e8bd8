"""The user's configuration: `config.toml` and the gate files."""

from cruxd.config.gates import GateFile, check_gate_files, load_gates, read_gates
from cruxd.config.loading import LiveConfig, load_config
from cruxd.config.schema import Cli, Config, Exec, Project, Push, Server, Worker, command_key
from cruxd.config.validating import load_file

__all__ = [
    "Cli",
    "Config",
    "Exec",
    "GateFile",
    "LiveConfig",
    "Project",
    "Push",
    "Server",
    "Worker",
    "check_gate_files",
    "command_key",
    "load_config",
    "load_file",
    "load_gates",
    "read_gates",
]
