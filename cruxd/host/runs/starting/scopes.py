"""The systemd scope that a run, a test or a check gets when the daemon is a service."""

from functools import cache

from cruxd.config import Project
from cruxd.system.errors import Refusal
from cruxd.system.linux import systemd, units


def properties(project: Project) -> list[str] | None:
    """None if there is to be no scope. The first call blocks, to ask systemd what it knows."""
    if not systemd.is_service():
        return None
    cap = [f"MemoryMax={project.memory_max}", "MemorySwapMax=0"] if project.memory_max else []
    # By default, systemd would stop the whole scope when the kernel killed one compiler in it.
    return cap + ["OOMPolicy=continue"] * _scopes_have_an_oom_policy()


@cache
def _scopes_have_an_oom_policy() -> bool:
    """An older systemd has none, lets the scope go on, and would refuse the property."""
    try:
        return "OOMPolicy=" in units.systemctl("show", "--property=OOMPolicy", "init.scope")
    except Refusal:
        return False
