import pytest

from cruxd.host.forges.github import GitHub
from tests.support import github
from tests.support.desk import Desk
from tests.support.repos import make_repo, no_machine_config  # noqa: F401


@pytest.fixture
def hub(tmp_path, monkeypatch):
    monkeypatch.setenv("FORGE_TOKEN", github.TOKEN)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(GitHub, "write_spacing", 0)
    with github.serving(make_repo(tmp_path / "web"), tmp_path) as hub:
        yield hub


@pytest.fixture
def desk(office, hub, tmp_path):
    desk = Desk(office, hub, tmp_path / "web", tmp_path / "state")
    desk.restart()
    return desk
