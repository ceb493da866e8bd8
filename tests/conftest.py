import os
import re
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

from tests.support import real_claude
from tests.support.databases import fresh_database
from tests.support.office import opened
from tests.support.world import World

for name in list(os.environ):
    if name.startswith(("ANTHROPIC_", "CLAUDE", "CRUX_")):
        del os.environ[name]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


# A kernel may forbid these, and no package can change that.
_NOT_INSTALLABLE = re.compile("bubblewrap|no sandbox|tmpfs|user manager|ordinary user")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Where everything has been installed, a test may skip only for lack of a privilege."""
    report = yield
    if report.skipped and os.environ.get("TEST_EVERYTHING_INSTALLED"):
        reason = report.longrepr[2]
        if not _NOT_INSTALLABLE.search(reason):
            report.outcome, report.longrepr = "failed", f"{reason}, which .ci/run should install"
    return report


@pytest.fixture(autouse=True)
def folders_of_its_own(monkeypatch, tmp_path_factory):
    """Code that runs in the test's own process must not find the contributor's own cruxd."""
    nowhere = tmp_path_factory.getbasetemp() / "in-process"
    monkeypatch.setenv("XDG_STATE_HOME", str(nowhere / "state"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(nowhere / "config"))


@pytest.fixture
def anyio_backend():
    return "asyncio", {"use_uvloop": True}


@pytest.fixture
def make_world(tmp_path):
    """For tests that need several machines."""
    worlds = []

    def make(name):
        worlds.append(World(tmp_path / name))
        return worlds[-1]

    with ExitStack() as stack:
        yield make
        for world in worlds:
            stack.callback(world.close)


@pytest.fixture
def world(make_world):
    return make_world("home")


@pytest.fixture
def mock(world):
    """The scripted API behind the real claude, which becomes the world's worker."""
    with real_claude.use(world) as server:
        yield server
        server.shutdown()


@pytest.fixture
async def office(tmp_path):
    async with opened(fresh_database(tmp_path)) as office:
        yield office
