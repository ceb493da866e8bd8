"""What a host finds about branches, how it lands several at once, and that `diff` agrees."""

import random
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from cruxd.config import Config
from cruxd.host.branches.merges import combining
from cruxd.host.checks.paths import guarded
from tests.support.branches import Workshop
from tests.support.repos import commit, git, make_repo, no_machine_config, write  # noqa: F401

LINES = "".join(f"line {n}\n" for n in range(30))


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "my repo", {"a": LINES, "b": LINES.upper()})


@pytest.fixture
def shop(repo, monkeypatch):
    shop = Workshop(repo, monkeypatch)
    shop.runs = 0

    def tests(folder):
        shop.runs += 1
        names = {path.name for path in folder.iterdir()}
        return "it broke" if "broken" in names or {"fire", "petrol"} <= names else None

    shop.tests = tests
    return shop


def threads(shop, *works):
    for item, files in enumerate(works, 1):
        commit(shop.thread(item), files)
    return range(1, len(works) + 1)


def statuses(results):
    return [result.status for _, result in sorted(results.items())]


def test_a_pass_is_reused_for_the_same_tree_and_commands_and_a_failure_is_not(shop, repo):
    threads(shop, {"one": ""}, {"broken": ""})
    assert [shop.check(1).tests, shop.check(1).tests, shop.runs] == ["passed", "passed", 1]
    assert [shop.check(2).tests, shop.check(2).output, shop.runs] == ["failed", "it broke", 4]
    assert (shop.merge(1)[1].status, shop.runs) == ("merged", 4)
    commit(shop.thread(3), {"three": ""})
    shop.check(3)
    shop.config = Config.model_validate({"projects": {"web": {"repo": str(repo), "test": "more"}}})
    assert (shop.check(3).tests, shop.runs) == ("passed", 6)


def test_a_failing_base_is_not_held_against_a_branch_and_one_that_mends_it_clears_the_way(
    shop, repo
):
    commit(repo, {"broken": ""})
    threads(shop, {"one": ""}, {"fire": ""}, {"petrol": ""}, {"broken": None})
    assert shop.check(1).tests == "base-failing"
    assert (shop.merge(1)[1].status, shop.merge(1)[1].at_fault) == ("failed", False)
    results = shop.merge(1, 2, 3, 4)
    assert statuses(results) == ["merged", "failed", "merged", "merged"] and results[2].at_fault


def test_no_more_tests_run_at_once_than_the_limit_allows(shop):
    items, both, running, most = (
        threads(shop, *({str(n): ""} for n in range(4))),
        threading.Barrier(2),
        [],
        [],
    )

    def tests(folder):
        running.append(folder)
        both.wait(30)
        most.append(len(running))
        both.wait(30)
        running.remove(folder)

    shop.tests = tests
    with ThreadPoolExecutor(4) as pool:
        assert {tested.tests for tested in pool.map(shop.check, items)} == {"passed"}
    assert max(most) == 2


@pytest.mark.parametrize("squash", [False, True])
def test_a_batch_is_tested_once_and_moves_the_target_once(shop, repo, squash):
    items = threads(shop, *({f"file{n}": ""} for n in range(8)))
    assert statuses(shop.merge(*items, squash=squash)) == ["merged"] * 8
    assert (shop.runs, len(git(repo, "reflog", "main").splitlines())) == (1, 2)
    assert len(git(repo, "log", "--merges", "--oneline").splitlines()) == (0 if squash else 8)
    assert statuses(shop.merge(*items, squash=squash)) == ["already"] * 8


def test_halving_finds_each_culprit_and_lands_the_rest(shop, repo):
    items = threads(
        shop,
        {"broken": "", "a": "first\n"},
        {"a": "second\n"},  # it conflicts only with a culprit, and so it lands
        {"fire": ""},
        {"a": "third\n"},
        {"petrol": ""},
        {"fine": ""},
    )
    commit(shop.thread(7, "crux/5"), {"on top": ""})
    results = shop.merge(*items, 7)
    assert statuses(results) == [
        "failed",
        "merged",
        "merged",
        "conflict",
        "failed",
        "merged",
        "refused",
    ]
    assert [item for item, result in sorted(results.items()) if result.at_fault] == [1, 4, 5]
    assert "builds on #5" in results[7].detail and "testing main with #6" in shop.progress
    for was in git(repo, "reflog", "--format=%H", "main").split():
        names = set(git(repo, "ls-tree", "--name-only", was).split("\n"))
        assert "broken" not in names and not {"fire", "petrol"} <= names


@pytest.mark.parametrize("squash", [False, True])
def test_a_thread_named_after_one_that_builds_on_it_is_not_taken_for_a_rival(shop, squash):
    threads(shop, {"a": "first\n"})
    commit(shop.thread(2, "crux/1"), {"a": "second\n"})
    assert statuses(shop.merge(2, 1, squash=squash)) == ["already", "merged"]


def test_a_squash_names_the_threads_that_it_carried_in(shop):
    threads(shop, {"a": "first\n"})
    commit(shop.thread(2, "crux/1"), {"a": "second\n"})
    first = shop.survey()[1].head
    assert shop.merge(2, squash=True)[2].carried == {1: first}


def test_work_that_builds_on_a_squashed_thread_still_merges_whole(shop, repo):
    threads(shop, {"a": "first\n", "draft": ""})
    commit(shop.thread(2, "crux/1"), {"a": "second\n", "draft": None})
    shop.merge(1, squash=True)
    assert shop.merge(2, squash=True)[2].status == "merged"
    assert ((repo / "a").read_text(), (repo / "draft").exists()) == ("second\n", False)


@pytest.mark.parametrize("how", ["after", "merged in", "branch deleted"])
def test_a_dropped_threads_commits_are_listed_and_refused(shop, repo, how):
    threads(shop, {"rejected": ""})
    second = shop.thread(2, None if how == "merged in" else "crux/1")
    commit(second, {"own": ""})
    git(second, "merge", "--no-edit", "crux/1")
    shop.survey()
    if how == "branch deleted":
        git(repo, "update-ref", "-d", "refs/heads/crux/1")
    assert [commit["item"] for commit in shop.diff(2)["foreign"]] == [1]
    assert shop.known[2].carries == (1,)
    shop.dropped = {1}
    assert "#1, which was dropped" in shop.merge(2)[2].detail
    assert not (repo / "rejected").exists()


def test_dropping_a_thread_does_not_hold_back_the_one_that_it_built_on(shop):
    threads(shop, {"first": ""})
    commit(shop.thread(2, "crux/1"), {"second": ""})
    shop.dropped = {2}
    assert shop.merge(1)[1].status == "merged"


def test_a_snapshot_in_a_branch_from_an_earlier_release_is_never_merged(shop, repo):
    work = shop.thread(1)
    write(work, {"id_rsa": "secret"})
    git(work, "add", "id_rsa")
    git(work, "commit", "--author=cruxd <cruxd@localhost>", "-m", "Uncommitted work")
    assert "nobody committed" in shop.merge(1)[1].detail


def test_the_target_is_the_branch_that_the_thread_began_from(shop, repo):
    git(repo, "switch", "--create", "dev")
    unfinished = commit(repo, {"unfinished": ""})
    threads(shop, {"own": ""})
    git(repo, "switch", "main")
    assert "began from dev, but main is checked out" in shop.merge(1)[1].detail
    assert [file["path"] for file in shop.diff(1)["files"]] == ["own"]
    into_main = shop.diff(1, into="main")
    assert [file["path"] for file in into_main["files"]] == ["own", "unfinished"]
    assert [(c["commit"], c["item"]) for c in into_main["foreign"]] == [(unfinished, None)]
    assert shop.merge(1, into="dev")[1].status == "merged" and not (repo / "own").exists()


@pytest.mark.parametrize("how", ["merge --no-ff --no-edit", "merge --squash", "cherry-pick"])
def test_a_merge_by_hand_is_found_though_its_lines_were_edited_since(shop, repo, how):
    threads(shop, {"a": "first\n"}, {"a": "rival\n"}, {"b": "apart\n"})
    commit(shop.state / "worktrees/web/1", {"new": ""})
    assert [sight.clashes for sight in shop.survey().values()] == [(2,), (1,), ()]
    before = commit(repo, {"meanwhile": ""})
    git(repo, *how.split(), "main..crux/1" if how == "cherry-pick" else "crux/1")
    commit(repo, {})
    commit(repo, {"a": "edited since\n"})
    found = [(bool(s.merged_as), s.conflicts, s.clashes) for s in shop.survey().values()]
    assert found == [(True, (), ()), (False, ("a",), ()), (False, (), ())]
    git(repo, "reset", "--hard", before)
    assert [(s.merged_as, s.clashes) for s in shop.survey().values()][:2] == [
        (None, (2,)),
        (None, (1,)),
    ]


def test_a_review_gives_each_file_its_patch_and_folds_the_large_and_the_generated(shop, repo):
    commit(repo, {".gitattributes": "made.txt linguist-generated\n", "link": "file\n"})
    work = shop.thread(1)
    (work / "link").unlink()
    (work / "link").symlink_to("a")
    git(work, "mv", "b", "*moved")
    odd = 'tests/né "x"\n.py'
    new = {"big": "x\n" * 5000, "made.txt": "m\n", "uv.lock": "l\n", odd: "diff --git a/x b/x\n"}
    write(work, new | {"a": None, "bin": "\0"})
    git(work, "add", "--all")
    commit(work, {})
    files = {file["path"]: file for file in shop.diff(1, by_file=True)["files"]}
    assert [name for name, file in files.items() if not file["patch"]] == [
        "big",
        "made.txt",
        "uv.lock",
    ]
    assert (files["*moved"]["old_path"], files["a"]["status"], files["bin"]["added"]) == (
        "b",
        "deleted",
        None,
    )
    assert files[odd]["guarded"] == "test" and files[odd]["patch"].endswith("+diff --git a/x b/x\n")
    assert files["link"]["patch"].count("diff --git a/link") == 2
    [big] = shop.diff(1, by_file=True, path="big")["files"]
    assert big["patch"].count("+x\n") == big["added"] == 5000


@pytest.mark.parametrize(
    ("path", "kind"),
    [
        (".github/workflows/ci.yml", "ci"),
        (".gitlab-ci.yml", "ci"),
        ("web/app.test.ts", "test"),
        ("pkg/parse_test.go", "test"),
        ("conftest.py", "test"),
        ("check.sh", "test"),
        ("Makefile", "test"),
        ("src/latest.py", None),
        ("contest/entry.py", None),
    ],
)
def test_tests_ci_and_what_the_test_command_names_are_pointed_out(path, kind):
    assert guarded(path, "sh ./check.sh && make lint") == kind


def edit(dice, folder):
    """Commits a random edit, addition, deletion or rename."""
    names = git(folder, "ls-files").split("\n")
    name, new = dice.choice(names), f"file{dice.randrange(6)}"
    lines = (folder / name).read_text().splitlines(keepends=True)
    move = dice.choice(["edit", "edit", "edit", "add", "delete", "rename"])
    if move == "add" or len(names) == 1:
        return commit(folder, {new: f"{dice.random()}\n{LINES}"})
    if move == "edit":
        lines[dice.randrange(len(lines))] = f"{dice.random()}\n"
        return commit(folder, {name: "".join(lines)})
    return commit(folder, {name: None} | ({new: "".join(lines)} if move == "rename" else {}))


@pytest.mark.parametrize("seed", range(6))
def test_what_merge_adds_is_what_diff_showed(shop, repo, tmp_path, seed):
    dice, works, landed = random.Random(seed), {}, 0
    for step in range(22):
        move = dice.choice(["begin", "work", "main", "catch up", "stray", "merge", "merge"])
        move = "merge" if step in (2, 21) else move
        if move == "begin" or len(works) < 2:
            base = dice.choice([None, None, *(f"crux/{item}" for item in works)])
            works[step + 1] = shop.thread(step + 1, base)
            edit(dice, works[step + 1])
            continue
        item, work = dice.choice(sorted(works.items()))
        if move in ("work", "main"):
            edit(dice, work if move == "work" else repo)
        elif move == "stray":
            write(work, {"id_rsa": "never committed"})
        elif move == "catch up":
            other = dice.choice(["main", *(f"crux/{n}" for n in works)])
            git(
                work, "-c", "alias.try=!git merge --no-edit $1 || git merge --abort #", "try", other
            )
        else:
            shown, before = shop.diff(item, into="main"), git(repo, "rev-parse", "main")
            result = shop.merge(
                item, into="main", expect=shown["head"], squash=dice.random() < 0.4
            )[item]
            expected = (
                "conflict" if shown["conflicts"] else "already" if shown["merged"] else "merged"
            )
            assert result.status == expected
            if expected != "merged":
                assert git(repo, "rev-parse", "main") == before
                continue
            landed += 1
            git(
                repo, "worktree", "add", "--detach", by_hand := tmp_path / f"by hand {step}", before
            )
            apply = ["git", "apply", "--index", "--allow-empty"]
            subprocess.run(apply, cwd=by_hand, input=shown["diff"].encode(), check=True)
            assert git(by_hand, "write-tree") == git(repo, "rev-parse", "main^{tree}")
            assert not (repo / "id_rsa").exists()
    assert landed


@pytest.mark.parametrize("seed", range(3))
def test_a_git_without_merge_tree_gives_the_same_results(shop, repo, seed):
    dice, work = random.Random(seed), shop.thread(1)
    for _ in range(4):
        ours, theirs = edit(dice, repo), edit(dice, work)
        modern = combining.merge_trees(repo, ours, theirs)
        assert combining.merge_in_index(repo, ours, theirs).tree == modern.tree
    assert git(repo, "status", "--porcelain") == ""
