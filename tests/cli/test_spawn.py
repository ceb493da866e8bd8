"""Where a spawned worker works, and what `spawn` says of repos and briefs that are not usual."""

import shutil

import pytest

from tests.support.repos import commit, empty_repo, git, make_repo, write
from tests.support.world import script

COMMIT = "sh(f'touch {item}.txt && git add -A && git commit -qm Work')"


@pytest.fixture
def repo(world):
    return make_repo(world.cwd, {"README.md": "hello\n", ".gitignore": "built\n"})


def test_eight_worktrees_made_at_once_all_succeed(world, repo):
    world.configure(limits={"max_workers": 8})
    meet = ("mark(item)", "[until(str(n)) for n in range(1, 9)]", COMMIT, "report()")
    write(world.home / "tasks", {f"{n}.md": script(*meet) for n in range(8)} | {"x.png": "x"})
    world.crux("pause")
    assert "Left out" in world.crux("spawn", "--from", "~/tasks").stderr
    world.crux("unpause")
    for item in range(1, 9):
        assert world.wait(item)["ending"] == "reported"
        assert git(repo, "diff", "--name-only", "main", f"crux/{item}") == f"{item}.txt"
    assert git(repo, "status", "--porcelain") == ""


def test_a_folder_of_briefs_is_queued_in_the_order_of_its_numbers_or_not_at_all(world):
    write(world.home / "tasks", {"10-last.md": "b", "9-first.txt": "a", "blank.md": " "})
    assert "blank.md is empty" in world.refused("spawn", "--from", "~/tasks")
    assert "not a folder" in world.refused("spawn", "--from", "~/nowhere")
    (world.home / "tasks/blank.md").unlink()
    world.crux("spawn", "--from", "~/tasks")
    assert {row["id"]: row["title"] for row in world.json("list")} == {1: "9-first", 2: "10-last"}


def test_it_starts_from_the_commit_of_when_it_was_queued_and_after_from_the_result(world, repo):
    queued_at = git(repo, "rev-parse", "HEAD")
    write(repo, {"draft.txt": "mine\n"})
    world.crux("pause")
    said = world.crux("spawn", "--new", script(COMMIT, "open('loose', 'w')", "report()")).stderr
    assert "stay behind" in said and "no test command" in said and "nobody will be pushed" in said
    second = world.spawn("report(' '.join(sorted(os.listdir())))", flags=("--after", "#1"))
    commit(repo, {"later.txt": "later\n"})
    world.crux("unpause")
    assert world.wait(second)["report"] == ".git .gitignore 1.txt README.md loose"
    assert world.wait(1)["base"] == queued_at


def test_setup_runs_once_and_a_failure_is_died_with_its_output_then_tried_again(world, repo):
    setup = "test -e ~/fixed || { echo no such package; exit 3; }; echo x >> built"
    world.configure(projects={"web": {"repo": repo, "setup": setup}})
    item = world.spawn("report(open('built').read())")
    dead = world.wait(item)
    assert (dead["ending"], dead["cause"]) == ("died", "launch")
    assert "no such package" in dead["note"]
    assert "no conversation to resume" in world.refused("spawn", item, "--resume")
    (world.home / "fixed").touch()
    for flags in ((), ("--resume",)):
        world.crux("spawn", item, *flags)
        assert world.wait(item)["report"].split() == ["x"]


@pytest.mark.parametrize("ending", ["reported", "died", "cancelled"])
def test_a_dirty_ending_is_snapshotted_and_left_as_it_was(world, repo, ending):
    last = {"reported": "report()", "died": "os.kill(os.getpid(), 9)", "cancelled": "hang()"}
    mess = "echo edit >> README.md; touch staged loose built; git add staged"
    item = world.spawn(f"sh({mess!r})", "mark('messy')", last[ending])
    if ending == "cancelled":
        world.marked("messy")
        world.crux("cancel", item, "--note", "enough")
    outcome = world.wait(item)
    assert (outcome["ending"], outcome["snapshot"]) == (ending, f"refs/crux/1/{outcome['run']}")
    saved = git(repo, "diff", "--name-only", "main", outcome["snapshot"])
    assert saved.split() == ["README.md", "loose", "staged"]
    assert git(outcome["workdir"], "status", "--porcelain") == " M README.md\nA  staged\n?? loose"


def test_a_repo_with_no_commits_is_refused_unless_the_run_is_in_place(world):
    empty_repo(world.cwd)
    assert "has no commits" in world.refused("spawn", "--new", "Begin.")
    outcome = world.wait(world.spawn(COMMIT, "report()", flags=["--in-place"]))
    assert (outcome["workdir"], outcome["branch"]) == (str(world.cwd), "main")
    assert "no worktree" in world.refused("diff", 1)


def test_a_detached_head_and_a_path_with_spaces_work_from_spawn_to_gc(make_world):
    world = make_world("a home's name")
    repo = world.cwd = make_repo(world.home / "my $repo")
    git(repo, "switch", "--detach")
    detached = commit(repo, {"loose.txt": "x\n"})
    world.crux("init", "--setup", "true", "--test", "test -e 1.txt")
    assert world.wait(world.spawn(COMMIT, "report()"))["base"] == detached
    assert "1.txt" in (stat := world.crux("diff", 1, "--stat").stdout) and "loose" not in stat
    world.crux("merge", 1, "--into", "main")
    world.crux("done", 1)
    assert [tree["kept"] for tree in world.json("gc")["worktrees"]] == [None]
    assert git(repo, "rev-parse", "HEAD") == detached


def test_a_deleted_repo_is_named_by_every_command_and_its_worktree_is_kept(world, repo):
    first = world.wait(world.spawn(COMMIT, "report()"))
    world.crux("pause")
    queued = world.spawn()
    shutil.rmtree(repo)
    world.cwd = world.home
    world.crux("unpause")
    dead = world.wait(queued)
    assert dead["cause"] == "launch" and f"{repo}, is gone" in dead["note"]
    for command in (("diff", 1), ("merge", 1), ("spawn", 1)):
        assert "is gone" in world.refused(*command)
    world.crux("done", 1)
    assert f"{first['workdir']}: kept, as " in world.crux("gc").stdout


def test_a_bad_option_is_refused_and_queues_nothing(world):
    bad = {
        "--budget=0": "budget",
        "--budget=nan": "budget",
        "--model=-h": "model",
        "--after=7": "#7",
    }
    for flag, named in bad.items():
        assert named in world.refused("spawn", "--new", "Go.", flag)
    assert world.json("list") == []
