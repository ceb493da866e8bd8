"""Each mistake gets a short message with its fix, and loses nothing."""

import pytest


def short(message):
    assert len(message.splitlines()) <= 2, message
    return message


def test_no_claude_is_a_failed_launch_that_keeps_the_task(world):
    world.configure(worker={"command": ["no-such-claude"]})
    outcome = world.json("supervise", "--new", "My task", status=1)
    assert outcome["cause"] == "launch" and "worker.command" in outcome["note"]
    assert "--resume" not in outcome["note"]
    assert world.json("show", 1)["text"] == "My task"


def test_an_unknown_thread(world):
    for command in (["supervise"], ["spawn"], ["wait"], ["show"], ["cancel", "--note", "x"]):
        assert "no thread #9" in short(world.refused(*command, 9))
    assert "7 or '#7'" in short(world.refused("show", "seven"))
    assert list(world.state.glob("runs/*/*")) == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"\xef\xbb\xbf \r\n", "is empty"),
        (b"caf\xe9", "UTF-8"),
        ("Fix it".encode("utf-16"), "UTF-8"),
        (b"x" * (2**20 + 1), "1 MB"),
    ],
    ids=["missing", "blank", "latin-1", "utf-16", "huge"],
)
def test_a_bad_brief(world, content, cause):
    if content is not None:
        (world.cwd / "brief.md").write_bytes(content)
    message = short(world.refused("supervise", 1, "--brief", "brief.md"))
    assert cause in message and "brief.md" in message


def test_an_endless_brief_is_refused_unread(world):
    assert "/dev/zero" in world.refused("spawn", 1, "--brief", "/dev/zero")


def test_an_empty_task(world):
    for command in (["push", " "], ["supervise", "--new", ""], ["spawn", "--new", "\n"]):
        assert "empty" in short(world.refused(*command))
    assert world.json("list") == []


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[worker\n", ["line 1"]),
        ('[worker]\ntimout = "1h"\n', ["worker.timout", "worker.timeout"]),
        ("[worker]\nmax_workers = 2\n", ["limits.max_workers"]),
        ('[projects.web]\nsetpu = "x"\n', ["projects.web.setup"]),
        ("[worker]\ntimeout = 90\n", ["worker.timeout", "1h30m"]),
        ('[worker]\ncommand = "claude"\n', ["worker.command", "list"]),
    ],
)
def test_a_broken_config_names_the_file_and_the_key(world, text, words):
    (world.config_dir / "config.toml").write_text(text)
    message = short(world.refused("supervise", "--new", "x"))
    assert all(word in message for word in ["config.toml", *words]), message


@pytest.mark.parametrize("key", ["worker", "projects", "clis"])
def test_spawn_names_a_key_that_should_be_a_table(world, key):
    (world.config_dir / "config.toml").write_text(f"{key} = 3\n")
    message = short(world.refused("spawn", "--new", "x", "--cli", "claude"))
    assert "config.toml" in message and key in message


def test_a_broken_config_is_named_by_a_daemon_that_cannot_start(world):
    (world.config_dir / "config.toml").write_text("[limits]\nmax_worker = 2\n")
    assert "limits.max_workers" in short(world.refused("ps"))


def test_a_config_that_breaks_later_harms_no_run(world):
    item = world.spawn("until('go')", "report()")
    world.running(item)
    world.configure(limits={"max_worker": 2})
    assert "limits.max_workers" in world.refused("spawn", "--new", "x")
    (world.home / "go").touch()
    assert world.wait(item)["ending"] == "reported"


def test_an_unwritable_state_folder(world):
    (world.home / "file").touch()
    world.env["XDG_STATE_HOME"] = str(world.home / "file")
    for command in (["ps"], ["push", "x"], ["supervise", "--new", "x"], ["daemon"]):
        assert "XDG_STATE_HOME" in short(world.refused(*command))


def test_a_reader_that_has_gone_changes_neither_the_ending_nor_the_exit_status(world):
    child = world.start("supervise", "--new", "Hello.")
    child.stdout.close()
    child.stderr.close()
    assert child.wait(60) == 0 and world.endings(1) == ["reported"]


def test_a_cancel_that_stopped_the_worker_succeeds_though_no_daemon_can_start(world):
    row = world.running(world.spawn("hang()"))
    world.crux("daemon", "--stop")
    (world.config_dir / "config.toml").write_text("[worker")
    assert "not valid TOML" in world.crux("cancel", 1, "--note", "why").stderr
    assert not world.processes(row["run"])


def test_a_damaged_run_folder_is_named(world):
    folder = world.state / "runs/open/9f3a1c0b22de"
    folder.mkdir(parents=True)
    (folder / "run.json").write_text('{"version": 1}')
    assert "run.json is damaged" in short(world.refused("ps"))


def test_a_worktree_outside_git_is_refused_rather_than_run_in_place(world):
    assert "not a git repo" in short(world.refused("supervise", "--new", "x", "--worktree"))
    assert world.json("list") == []
