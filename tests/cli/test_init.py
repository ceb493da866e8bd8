"""`init`: what it proposes, what it asks, and that the user's config.toml stays theirs."""

import os
import re
import tomllib

import pytest

from cruxd.host.setup.proposals import propose
from cruxd.system.errors import Refusal
from cruxd.system.toml_edit import update_toml
from tests.support.receiver import Receiver
from tests.support.repos import git, make_repo, write

NPM = {"package.json": '{"scripts": {"test": "jest"}}', "package-lock.json": "{}"}


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


def saved(world):
    return tomllib.loads((world.config_dir / "config.toml").read_text())


@pytest.mark.parametrize(
    ("files", "proposal"),
    [
        ({}, (None, None)),
        (NPM, ("npm ci", "npm test")),
        (NPM | {"pnpm-lock.yaml": ""}, ("pnpm install --frozen-lockfile", "pnpm test")),
        (NPM | {"package.json": "[broken"}, ("npm ci", None)),
        (NPM | {"package.json": "{}", "go.mod": ""}, (None, "go test ./...")),
        (NPM | {"Makefile": "all:\ntest: all\n"}, ("npm ci", "make test")),
        ({"Cargo.toml": "", "Makefile": "test := x\n"}, (None, "cargo test")),
    ],
)
def test_commands_are_proposed_from_the_repos_files(tmp_path, files, proposal):
    write(tmp_path, files)
    assert propose(tmp_path) == proposal


@pytest.mark.parametrize(
    "before",
    [
        "# only a comment",
        '# Mine.\n[push]\nurls = [\n  "a://b",  # phone\n]\n\n[projects.api]  # work\ntest = "t"\n',
        '[projects.api]\ntest = "t"\n\n[limits]\nmax_workers   = 2\n\n[projects.cli]\ntest = "t"\n',
        '[projects.web]\r\nrepo = "~/web"  # here\r\n\r\n[limits]\r\nmax_workers = 2\r\n',
        '[projects]\napi.test = "t"\ncli = { test = "t" }\n',
    ],
)
def test_every_line_of_the_users_file_is_kept_in_order(tmp_path, before):
    (link := tmp_path / "config.toml").symlink_to(real := tmp_path / "dotfile")
    real.write_bytes(before.encode())
    test = 'say "it\'s" \\ é'
    update_toml(link, {"projects": {"web": {"test": test}}, "push": {"urls": ["c://d"]}})
    after = real.read_bytes().decode()
    lines = iter(after.splitlines())
    assert all(line in lines for line in before.splitlines()), after
    assert tomllib.loads(after)["projects"]["web"]["test"] == test
    assert tomllib.loads(after)["push"]["urls"][-1] == "c://d"


def test_an_edit_that_would_change_the_meaning_of_other_lines_is_left_to_the_user(tmp_path):
    before = 'projects.api.test = "t"\nlimits.max_workers = 2\n'
    (file := tmp_path / "config.toml").write_text(before)
    with pytest.raises(Refusal, match=r'Add this to it:\n\[projects.web\]\ntest = "u"'):
        update_toml(file, {"projects": {"web": {"test": "u"}}})
    assert file.read_text() == before


def test_on_a_terminal_it_asks_until_a_push_gets_through(world, receiver):
    make_repo(world.cwd, NPM)
    receiver.refuses = lambda path, _: path == "broken"
    keyboard, terminal = os.openpty()
    answers = ["", "npm run check", "nonsense", receiver.url("broken"), receiver.url("phone")]
    os.write(keyboard, "".join(f"{answer}\n" for answer in answers).encode())
    _, said = world.start("init", stdin=terminal).communicate()
    for fd in (keyboard, terminal):
        os.close(fd)
    assert "not an Apprise URL" in said and "test push failed" in said
    web = {"repo": str(world.cwd), "setup": "npm ci", "test": "npm run check"}
    assert saved(world)["projects"] == {"web": web}
    assert (saved(world)["push"]["urls"], len(receiver.got("phone"))) == (
        [receiver.url("phone")],
        1,
    )
    assert "Warning" not in world.crux("spawn", "--new", "Go.").stderr


def test_elsewhere_it_takes_flags_and_proposals_only_with_yes(world):
    make_repo(world.cwd, NPM | {"src/a.js": ""})
    assert "Proposed test: npm test" in world.crux("init", cwd=world.cwd / "src").stderr
    assert saved(world)["projects"] == {"web": {"repo": str(world.cwd)}}
    assert world.json("init", "--yes", "--test", "make check")["setup"] == "npm ci"
    before = (world.config_dir / "config.toml").read_text()
    world.crux("init", "--yes")
    assert "not an Apprise URL" in world.refused("init", "--test", "x", "--push", "secret")
    assert (world.config_dir / "config.toml").read_text() == before
    world.crux("init", "--setup", "none")
    assert saved(world)["projects"] == {"web": {"repo": str(world.cwd), "test": "make check"}}


def test_a_first_config_is_private_and_its_ntfy_topic_cannot_be_guessed(world):
    (file := world.config_dir / "config.toml").unlink()
    address = world.json("init", "--push", "ntfy", "--no-test-push")["subscribe"]
    assert re.fullmatch(r"https://ntfy.sh/cruxd-[0-9a-f]{32}", address)
    assert saved(world)["push"]["urls"] == [address.replace("https", "ntfys")]
    assert (file.stat().st_mode & 0o777, world.daemon()) == (0o600, None)


def test_a_name_is_taken_over_only_when_its_folder_is_gone(world):
    world.crux("init")
    (other := world.home / "other").mkdir()
    assert "already the project web" in world.refused("init", "--project", "api")
    assert "Choose another" in world.refused("init", "--project", "web", cwd=other)
    assert "not a valid name" in world.refused("init", "--project", "a b", cwd=other)
    world.cwd.rmdir()
    assert world.json("init", "--project", "web", cwd=other)["repo"] == str(other)
    assert saved(world)["projects"]["web"]["repo"] == str(other)


def test_a_moved_repo_keeps_its_worktrees(world):
    old = make_repo(world.home / "old")
    world.crux("init", "--project", "shop", cwd=old)
    git(old, "worktree", "add", "-q", "-b", "crux/1", str(world.home / "tree"))
    world.crux("init", "--project", "shop", cwd=old.rename(world.home / "new"))
    assert git(world.home / "tree", "branch", "--show-current") == "crux/1"
