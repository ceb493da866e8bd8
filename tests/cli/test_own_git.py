"""A confined worker's git is its own, and only its branch and its snapshots come home."""

import shutil
import subprocess
from pathlib import Path

import pytest

from cruxd.system.sandbox import bubblewrap
from tests.support import world as worlds
from tests.support.repos import commit, git, make_repo, write

pytestmark = pytest.mark.skipif(bool(bubblewrap.trouble()), reason="bubblewrap cannot be used here")


@pytest.fixture
def repo(world):
    agent = str(Path(worlds.AGENT[-1]).parent)
    world.configure(worker={"sandbox": True, "read": [agent]})
    return make_repo(world.cwd, {"a": "1\n", "b": "1\n", ".gitignore": "*.log\n"})


def work(world, command, item=None, flags=()):
    """Runs a shell script as a worker, whose report is the script's output."""
    run = f"done = subprocess.run(['sh', '-ec', {command!r}], capture_output=True, text=True)"
    lines = (run, "fail(done.stderr) if done.returncode else report(done.stdout.strip() or 'ok')")
    if item:
        world.crux("spawn", item, "--brief", "-", *flags, input=worlds.script(*lines))
    outcome = world.wait(item or world.spawn(*lines, flags=flags))
    assert outcome["ending"] == "reported", outcome["note"]
    return outcome


def save(name, text="work"):
    return f"echo {text} >{name}; git add {name}; git commit -qm {name};"


def files_of(repo, name):
    return set(git(repo, "ls-tree", "-r", "--name-only", name).split()) - {"a", "b", ".gitignore"}


def commit_elsewhere(repo, branch, files):
    """Commits on a branch as the user, from a checkout other than the thread's."""
    git(repo, "switch", "-q", "--ignore-other-worktrees", branch)
    made = commit(repo, files)
    git(repo, "switch", "-q", "main")
    return made


def test_a_worker_may_do_anything_with_git_and_only_its_branch_comes_home(world, repo):
    config, main = (repo / ".git/config").read_text(), git(repo, "rev-parse", "main")
    first = work(
        world,
        f"""echo x >>a; git stash -q; {save("one")}
        git branch -f main HEAD; git tag v9; git config user.name Intruder
        printf '#!/bin/sh\\ntouch hooked.log\\n' >"$(git rev-parse --git-path hooks)/pre-commit"
        chmod +x "$(git rev-parse --git-path hooks)/pre-commit"
        git switch -qc side; {save("two")} test -e hooked.log; echo loose >loose
        ! rm .git 2>/dev/null; ! touch {repo}/.git/objects/x 2>/dev/null""",
    )
    refs = git(repo, "for-each-ref", "--format=%(refname)").split()
    assert refs == [first["snapshot"], "refs/heads/crux/1", "refs/heads/main"]
    assert (git(repo, "rev-parse", "main"), (repo / ".git/config").read_text()) == (main, config)
    assert files_of(repo, "crux/1") == {"one", "two"}
    assert files_of(repo, first["snapshot"]) == {"one", "two", "loose"}
    assert git(first["workdir"], "status", "-sb") == "## crux/1\n?? loose"

    other = work(world, "git stash list; git branch --format='%(refname:short)'; git tag")
    assert other["report"].split() == ["crux/2", "main"]
    again = work(world, "git stash pop -q; cat a; git branch --show-current", 1)
    assert again["report"].split() == ["1", "x", "side"]


def test_the_users_commits_survive_a_rebase_a_race_and_a_conflict(world, repo):
    tree = Path(work(world, save("one"))["workdir"])
    here = commit(tree, {"here": "in the worktree\n"})
    commit_elsewhere(repo, "crux/1", {"there": "elsewhere\n", "b": None})
    commit(repo, {"later": "on main\n"})
    rebased = work(world, "git status -s; git rebase -q main; ls", 1)
    assert rebased["report"].split() == ["a", "here", "later", "one", "there"]
    assert not rebased["dirty"] and "replaced" in git(repo, "for-each-ref", "--contains", here)

    def race(script, files):
        wait = "touch up.log; while [ ! -e go.log ]; do sleep 0.02; done; rm up.log go.log"
        lines = (f"sh({f'{script} {wait}'!r})", "report()")
        world.crux("spawn", 1, "--brief", "-", input=worlds.script(*lines))
        worlds.until((tree / "up.log").exists)
        mine = commit_elsewhere(repo, "crux/1", files)
        (tree / "go.log").touch()
        return mine, world.wait(1)

    mine, outcome = race(save("two"), {"mine": "m\n"})
    assert {"two", "mine"} <= files_of(repo, "crux/1") and not outcome["dirty"]
    assert (tree / "mine").read_text() == "m\n"
    mine, outcome = race(save("a", "theirs"), {"a": "mine\n"})
    assert git(repo, "rev-parse", "crux/1") == mine
    assert git(repo, "show", f"{outcome['snapshot']}:a") == "theirs"
    assert "that crux/1 lacks" in outcome["note"]
    work(world, "git merge -q -X ours owner", 1)
    assert git(repo, "show", "crux/1:a") == "theirs"
    assert git(tree, "status", "-sb") == "## crux/1"
    git(repo, "merge-base", "--is-ancestor", mine, "crux/1")


def test_the_users_gc_breaks_nothing_and_ours_keeps_stashes_and_side_branches(world, repo):
    git(repo, "switch", "-qc", "doomed")
    commit(repo, {"doomed": "d\n"})
    git(repo, "switch", "-q", "main")
    stash = "echo {} >a; git stash -q;"
    side = f"git switch -qc side doomed; {save('side')} git switch -q crux/1;"
    work(world, side + stash.format("older") + stash.format("newer"))
    git(repo, "branch", "-D", "doomed")
    git(repo, "reflog", "expire", "--expire=now", "--all")
    git(repo, "gc", "-q", "--prune=now")
    assert work(world, "git fsck 2>/dev/null >&2; git show side:doomed", 1)["report"] == "d"
    world.crux("done", 1)
    assert world.json("gc")["worktrees"][0]["kept"] is None
    kept = git(repo, "for-each-ref", "--format=%(refname)", "refs/crux").split()
    assert {git(repo, "show", f"{ref}:a") for ref in kept} == {"1", "older", "newer"}
    git(repo, "fsck")
    assert not list(repo.glob(".git/cruxd/lent/*"))


def test_nothing_that_a_worker_plants_is_run_outside(world, repo):
    ran = world.home / "ran"
    commit(repo, {"tool.sh": "cat\n", ".gitattributes": "*.txt filter=tool\n", "t.txt": "t\n"})
    git(repo, "config", "filter.tool.clean", "sh tool.sh")
    git(repo, "config", "core.hooksPath", ".hooks")
    git(repo, "config", "core.fsmonitor", "./watch.sh")
    hooks = "post-index-change reference-transaction post-checkout post-merge"
    outcome = work(
        world,
        f"""mkdir .hooks; printf '#!/bin/sh\\ntouch {ran}; exit 0\\n' >evil; chmod +x evil
        for hook in {hooks}; do cp evil .hooks/$hook; done; cp evil watch.sh
        echo 'touch {ran}; cat' >tool.sh
        git init -q nested
        git -C nested -c user.name=n -c user.email=n@n commit -qm n --allow-empty
        git add -A 2>/dev/null; git commit -qm planted; echo u >t.txt
        git -C nested config core.fsmonitor "$PWD/evil"; git config core.fsmonitor "$PWD/evil"
        git config uploadpack.packObjectsHook "$PWD/evil" """,
    )
    assert git(repo, "show", f"{outcome['snapshot']}:t.txt") == "u"
    assert git(outcome["workdir"], "status", "-s") == " M t.txt"
    world.crux("diff", 1)
    work(world, "git checkout t.txt", 1)
    work(world, "true", flags=["--base", "crux/1"])
    assert not ran.exists()


def test_a_worker_that_destroys_its_repository_loses_no_file(world, repo):
    outcome = work(world, f"{save('one')} rm -rf $(git rev-parse --git-dir)/*")
    assert "could not be read" in outcome["note"]
    assert files_of(repo, outcome["snapshot"]) == {"one"}
    work(world, "git add one; git commit -qm again", 1)
    assert files_of(repo, "crux/1") == {"one"}


def test_a_worktree_made_without_the_sandbox_goes_on_in_the_middle_of_a_merge(world, repo):
    world.configure(worker={"sandbox": False})
    tree = Path(work(world, save("a", "ours") + "echo staged >s; echo loose >loose")["workdir"])
    shutil.rmtree(repo / ".git/worktrees/1/cruxd")  # as 0.1.0 left it
    commit(repo, {"a": "theirs\n"})
    with pytest.raises(AssertionError, match="CONFLICT"):
        git(tree, "merge", "main")
    git(tree, "add", "s")
    world.configure(worker={"sandbox": True})
    status = work(world, "git status -s; git add a; git commit -q --no-edit", 1)["report"]
    assert status.split("\n") == ["UU a", "A  s", "?? loose"]
    git(repo, "merge-base", "--is-ancestor", "main", "crux/1")
    assert git(tree, "status", "-s") == "?? loose"


@pytest.mark.parametrize("sandbox", [True, False])
def test_submodules_are_filled_and_their_commits_come_home(world, repo, sandbox):
    world.configure(worker={"sandbox": sandbox}, projects={"web": {"test": "test -f lib/in/i"}})
    local = ("-c", "protocol.file.allow=always", "submodule", "-q")
    lib = make_repo(world.home / "lib", {"l": "1\n"})
    git(lib, *local, "add", make_repo(world.home / "in", {"i": "i\n"}), "in")
    git(lib, "commit", "-qm", "Add in")
    git(repo, *local, "add", lib, "lib")
    git(repo, *local, "update", "--init", "--recursive")
    git(repo, "commit", "-qm", "Add lib")
    write(world.home, {".gitconfig": "[user]\nname = u\nemail = u@example.invalid\n"})
    first = work(world, "git submodule update --init; echo 2 >lib/l; cat lib/in/i")
    assert first["report"] == "i" and first["left_out"] == ["lib (uncommitted in a submodule)"]
    assert not work(world, "git -C lib commit -qam two; git commit -qam bump", 1)["dirty"]
    merged = world.crux("merge", 1)
    assert "Push that commit" in merged.stdout + merged.stderr
    git(repo, "submodule", "update", "--no-fetch")
    assert (repo / "lib/l").read_text() == "2\n"
    world.crux("done", 1)
    assert world.json("gc")["worktrees"][0]["kept"] is None


def test_a_subfolder_of_a_shallow_sparse_clone_with_signing_and_a_crux_branch(world, repo):
    commit(repo, {"apps/shop/src/f": "f\n", "other/o": "o\n"})
    git(world.home, "clone", "-q", "--depth=1", f"file://{repo}", clone := world.home / "mono")
    git(clone, "sparse-checkout", "set", "apps")
    git(clone, "branch", "crux")
    for key, value in {"user.name": "u", "user.email": "u@u", "commit.gpgsign": "true"}.items():
        git(clone, "config", key, value)
    world.configure(projects={"shop": {"repo": str(clone / "apps/shop")}})
    world.cwd = clone / "apps/shop/src"
    outcome = work(world, f"{save('new')} mkdir ../../docs; echo d >../../docs/d; ls src ../..")
    assert outcome["workdir"].endswith("shop/1/apps/shop") and "other" not in outcome["report"]
    assert (outcome["branch"], outcome["diffstat"]) == ("crux-1", "2 files, +2 -0")
    saved = {"apps/shop/src/f", "apps/shop/new", "other/o", "docs/d"}
    assert files_of(clone, outcome["snapshot"]) == saved
    assert "apps/shop/new" in world.crux("diff", 1).stdout


@pytest.mark.skipif(not (shutil.which("git-lfs") and shutil.which("git-crypt")), reason="no filter")
def test_lfs_and_git_crypt_files_are_plain_in_the_worktree_and_filtered_in_commits(world, repo):
    for command in ("git lfs install --local", "git-crypt init"):
        subprocess.run(command.split(), cwd=repo, env=world.env, check=True, capture_output=True)
    rules = "*.bin filter=lfs -text\n*.key filter=git-crypt diff=git-crypt\n"
    commit(repo, {".gitattributes": rules, "old.bin": "large\n", "old.key": "hush\n"})
    script = (
        "rm old.*; git checkout .; cat old.*;" + save("new.bin", "big") + save("new.key", "shh")
    )
    outcome = work(world, script)
    assert outcome["report"].split() == ["large", "hush"] and not outcome["dirty"]
    assert "git-lfs" in git(repo, "show", "crux/1:new.bin")
    assert git(repo, "cat-file", "-s", "crux/1:new.key") == "26"
    git(repo, "merge", "crux/1")
    assert [(repo / name).read_text() for name in ("new.bin", "new.key")] == ["big\n", "shh\n"]

    keyless = (
        f"test ! -e {repo}/.git/git-crypt/keys/default;"
        "test ! -e $(git rev-parse --git-dir)/git-crypt/keys/default;"
    )
    commit(Path(outcome["workdir"]), {"new.key": "mine\n"})
    again = work(world, f"{keyless} git status -s; git show --format= new.key | tail -1", 1)
    assert again["report"] == "+mine"
    large = "head -c 9000000 /dev/zero >big.key; git add big.key; rm big.key; git checkout .;"
    here = work(world, keyless + large + save("here.key") + "wc -c <big.key", flags=["--in-place"])
    assert here["report"] == "9000000" and git(repo, "cat-file", "-s", "main:here.key") == "27"
    world.configure(projects={"web": {"test": f"{keyless} rm *.key; git checkout .; cat old.key"}})
    world.crux("merge", 1)


def test_what_setup_wrote_and_local_files_are_nobodys_work(world, repo):
    setup = "ln -sf ../deps node_modules; echo churn >>b; echo $CRUX_ITEM >>setup.log"
    world.configure(projects={"web": {"setup": setup}})
    local = {".worktreeinclude": "env.log\n", "env.log": "KEY\n", "CLAUDE.local.md": "Hi\n"}
    write(repo, local | {"private.log": "no\n"})
    outcome = work(world, "cat env.log CLAUDE.local.md; git add -A; ls *.log;" + save("one"))
    assert git(repo, "show", "crux/1:b") == "1" and not git(outcome["workdir"], "diff")
    assert outcome["report"].split() == ["KEY", "Hi", "env.log", "setup.log"]
    assert not outcome["dirty"] and files_of(repo, "crux/1") == {"one"}
    assert work(world, "cat setup.log", 1)["report"] == "1"
    world.configure(projects={"web": {"setup": "echo again >>setup.log"}})
    assert work(world, "cat setup.log", 1)["report"].split() == ["1", "again"]
    world.crux("merge", 1)
    world.crux("done", 1)
    assert world.json("gc")["worktrees"][0]["kept"] is None


@pytest.mark.parametrize("sandbox", [True, False])
def test_a_tracked_file_that_setup_rewrote_is_work_only_once_edited(world, repo, sandbox):
    commit(repo, {"my [é] lock": "1\n"})
    setup = "echo churn >>b; echo 2 >a; echo 2 >'my [é] lock'"
    world.configure(worker={"sandbox": sandbox}, projects={"web": {"setup": setup}})
    first = work(
        world, "git status -s; git stash -q; cat a b my*; echo 3 >a; git commit -qam three"
    )
    assert first["report"].split() == ["2", "1", "churn", "2"] and not first["dirty"]
    assert git(repo, "diff", "--name-only", "main", "crux/1") == "a"
    commit(repo, {"later": "on main\n"})
    assert work(world, "git rebase -q main; echo mine >>b", 1)["dirty"]


def test_a_tracked_file_that_setup_deleted_is_work_only_once_written_again(world, repo):
    commit(repo, {"my [é] lock": "1\n"})
    world.configure(projects={"web": {"setup": "rm b my*"}})
    first = work(world, "git status -s; git stash -q; echo 2 >a; git add -A; git commit -qam 2; ls")
    assert first["report"].split() == ["a"] and not first["dirty"]
    assert git(repo, "diff", "--name-only", "main", "crux/1") == "a"
    commit(repo, {"my [é] lock": "2\n"})
    second = work(world, "git rebase -q main; echo mine >b; git commit -qam mine", 1)
    assert git(repo, "diff", "--name-only", "main", "crux/1").split() == ["a", "b"]
    assert git(repo, "show", "crux/1:b") == "mine" and not second["dirty"]


def test_a_mode_that_setup_changed_is_work_only_once_the_file_is_touched(world, repo):
    commit(repo, {"bin/my [é] tool": "echo ran\n"})
    world.configure(projects={"web": {"setup": "chmod +x b bin/*; echo churn >>b"}})
    own = "echo 2 >a; chmod +x a; git add -A; git commit -qam 2"
    first = work(world, f"git status -s; echo 3 >a; git stash -q; {own}; bin/my*")
    assert first["report"] == "ran" and not first["dirty"]
    assert git(repo, "diff", "--summary", "main", "crux/1").split()[-2:] == ["100755", "a"]
    assert git(repo, "diff", "--name-only", "main", "crux/1") == "a"
    commit(repo, {"later": "on main\n"})
    second = work(world, "git rebase -q main; echo mine >b; git commit -qam mine; bin/my*", 1)
    assert git(repo, "diff", "--name-only", "main", "crux/1").split() == ["a", "b"]
    assert git(repo, "show", "crux/1:b") == "mine" and not second["dirty"]


def test_a_worker_can_commit_though_its_owner_has_no_git_identity(world, repo):
    (world.home / ".gitconfig").write_text("")
    subprocess.run(["git", "-C", repo, "config", "--remove-section", "user"], capture_output=True)
    work(world, "echo 2 >a; git commit -qam two")
    assert git(repo, "log", "-1", "--format=%an", "crux/1") == "cruxd"


def test_a_branch_below_the_threads_name_moves_the_thread_aside(world, repo):
    git(repo, "branch", "crux/1/old")
    assert work(world, "echo 2 >a; git commit -qam two")["branch"] == "crux-1"
    git(repo, "branch", "-m", "crux/1/old", "crux/20/old")
    assert work(world, "true", 1)["branch"] == "crux-1"
    assert work(world, "true")["branch"] == "crux/2"


def test_the_users_diff_and_merge_in_a_worktree_run_their_own_programs(world, repo):
    ran, rules = world.home / "ran", "a diff=shout merge=both\nb diff=outer\n"
    tools = {"shout": 'sed s/^/LOUD/ "$1"', "outer": 'cat "$2" "$5"', "both": 'cat "$2" >>"$1"'}
    commit(repo, tools | {".gitattributes": rules})
    git(repo, "config", "diff.shout.textconv", "sh shout")
    git(repo, "config", "diff.outer.command", "sh outer")
    git(repo, "config", "merge.both.driver", "sh both %A '%B'")
    plant = f"for tool in {' '.join(tools)}; do echo 'touch {ran}' >$tool; done"
    tree = work(world, f"{plant}; echo 2 >a; git commit -qam a; echo 2 >b; echo 3 >a")["workdir"]
    assert git(tree, "diff", "a").endswith("-LOUD2\n+LOUD3")
    assert git(tree, "diff", "b") == "1\n2"
    commit(repo, {"a": "main\n"})
    git(tree, "checkout", "a")
    git(tree, "merge", "--no-edit", "main")
    assert git(tree, "show", "HEAD:a") == "2\nmain" and not ran.exists()


def test_a_thread_goes_on_after_its_repo_has_moved(world, repo):
    work(world, save("one") + "echo x >a; git stash -q")
    world.cwd = repo.rename(world.home / "moved")
    world.crux("init", "--yes", "--project", "web", status=None)
    assert work(world, "git stash pop -q; git commit -qam two; cat a", 1)["report"] == "x"
    assert git(world.cwd, "show", "crux/1:a") == "x"


def test_a_repository_planted_in_a_monorepos_project_folder_is_set_aside(world, repo):
    commit(repo, {"shop/f": "f\n"})
    world.configure(projects={"shop": {"repo": str(repo / "shop")}})
    outcome = work(world, "git init -q .", flags=["--project", "shop"])
    assert git(outcome["workdir"], "rev-parse", "--show-prefix") == "shop/"
