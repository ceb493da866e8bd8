"""A newcomer's five commands, with no configuration, the real claude and the sandbox."""

import json

import pytest

from cruxd.system.sandbox import bubblewrap
from tests.support import real_claude
from tests.support.mock_api import Mock
from tests.support.real_claude import bash
from tests.support.repos import git, make_repo

SHOP = {
    "Makefile": "test:\n\tpython3 -B -m unittest -q\n",
    "session.py": "TIMEOUT = 30\n",
    "test_session.py": (
        "import unittest\n\nimport session\n\n\nclass Session(unittest.TestCase):\n"
        "    def test_it_ends(self):\n        self.assertLess(session.TIMEOUT, 86400)\n"
    ),
}
STEPS = [
    bash("sed -i s/30/1800/ session.py && make test && git commit -qam 'Keep sessions longer'"),
    {"text": "Sessions ended after 30 seconds, not 30 minutes. They now last 30 minutes."},
    bash("sed -i s/1800/3600/ session.py && touch ~/escaped && git commit -qam 'Make it an hour'"),
    {"text": "Sessions now last an hour."},
]


def move_in(world, mock):
    """Leaves the home as a user of claude has it who has never run cruxd."""
    (world.config_dir / "config.toml").unlink()
    world.config_dir.rmdir()
    (world.home / "bin/claude").unlink()
    (world.home / "bin/claude").symlink_to(real_claude.installed())
    (world.home / ".claude").mkdir()
    settings = {"env": real_claude.aimed_at(mock)}
    (world.home / ".claude/settings.json").write_text(json.dumps(settings))
    make_repo(world.cwd, SHOP)


def test_a_newcomer_goes_from_init_to_a_merge(world):
    if trouble := bubblewrap.trouble():
        pytest.skip(trouble.partition("\n")[0])
    with Mock(STEPS, port=0) as mock:
        move_in(world, mock)
        begun = world.crux("init", "--yes")
        assert "make test" in begun.stdout and "In the sandbox" in begun.stderr
        assert world.crux("spawn", "--new", "Fix the login timeout").stdout.startswith("#1 queued")
        world.crux("wait", 1, "--checked")  # The night passes.
        morning = world.crux("digest")
        assert "Ready. Tests passed." in morning.stdout and "$ cruxd merge 1" in morning.stdout
        said = world.crux("say", 1, "Make it an hour.")
        world.crux("wait", 1)
        merged = world.crux("merge", 1)
        assert "Merged crux/1 into main" in merged.stdout and "tests passed" in merged.stdout
        assert morning.stderr + said.stderr + merged.stderr == ""
        assert "Make it an hour." in json.dumps(mock.requests[-1]["body"])
        mock.shutdown()
    assert (world.cwd / "session.py").read_text() == "TIMEOUT = 3600\n"
    assert git(world.cwd, "status", "--porcelain") == "" and not (world.home / "escaped").exists()
