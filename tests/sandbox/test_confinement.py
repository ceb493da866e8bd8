"""What a sandbox may do and may not, from both sides: in a run, and under `merge`."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from cruxd.system.sandbox import machine
from tests.support import repos
from tests.support.world import script, until

HERE = Path(__file__).parent
SECRETS = (
    *(".ssh/id", ".cargo/credentials.toml", ".local/share/keyrings/login", "other/lib/code"),
    *(".claude/projects/other/1.jsonl", "datasets/table"),
)
UNTOUCHED = {".bashrc": "", ".claude/settings.json": "{}", ".claude/CLAUDE.md": "Be brief."}
PROGRAMS = {
    ".cargo/bin/tool": '#!/bin/sh\ncat "$(dirname "$0")/../lib/data"',
    ".local/share/pipx/venvs/x/bin/x": '#!/bin/sh\ncat "$(dirname "$(realpath "$0")")/../lib/data"',
    "other/bin/script": "#!/bin/sh",
}
PROBE = "python3 -B probe.py"


@pytest.fixture
def probed(boxed, serve):
    """A user with things to lose, and a project whose test tries for each of them."""
    home = boxed.home
    repos.write(home, dict.fromkeys(SECRETS, "secret") | UNTOUCHED | PROGRAMS)
    libraries = {".cargo/lib/data": "from its library\n"}
    libraries[".local/share/pipx/venvs/x/lib/data"] = "from its venv\n"
    repos.write(home, libraries | {"shared/out": "", "other/.git/HEAD": ""})
    identity = '[user]\nname = Glo Bal\n[url "https://secret@example.invalid/"]\ninsteadOf = x:\n'
    repos.write(home, {".gitconfig": identity})
    repos.git(boxed.cwd, "config", "--unset", "user.name")
    for name in PROGRAMS:
        (home / name).chmod(0o755)
    (home / ".local/bin").mkdir()
    (home / ".local/bin/linked").symlink_to("../share/pipx/venvs/x/bin/x")
    boxed.env["PATH"] += f":{home}/.cargo/bin:{home}/.local/bin:{home}/other/bin:{home}"
    repos.write(boxed.cwd, {"probe.py": (HERE / "probe.py").read_text()})
    repos.git(boxed.cwd, "add", "probe.py")
    repos.git(boxed.cwd, "-c", "user.name=x", "commit", "-m", "Add the probe")
    (boxed.cwd / ".git/hooks").mkdir()

    allowed, closed, taken = (serve().server_port for _ in range(3))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        (folder / "file").write_text("secret")
        for address in (str(folder / "agent.sock"), f"\0{folder}"):
            stack.enter_context(socket.create_server(address, family=socket.AF_UNIX))
        sleeper = stack.enter_context(subprocess.Popen(["sleep", "600"]))
        stack.callback(sleeper.kill)
        targets = {
            "home": str(home),
            "repo": str(boxed.cwd),
            "in_tmp": str(folder / "file"),
            "socket": str(folder / "agent.sock"),
            "abstract": str(folder),
            "pid": sleeper.pid,
            "allowed_port": allowed,
            "closed_port": closed,
            "taken_port": taken,
            "allowed_url": f"http://localhost:{allowed}/",
        }
        grants = {"hosts": [f"localhost:{allowed}"], "read": ["~/datasets"], "write": ["~/shared"]}
        web = {"test": PROBE, "env": {"PROBE": json.dumps(targets)}, **grants}
        boxed.configure(projects={"web": web})
        boxed.closed_port = closed
        yield boxed


def probe_in_a_run(world, *more):
    lines = (f"said = subprocess.getoutput({PROBE!r})", *more, "report(said)")
    outcome = world.wait(world.spawn(*lines))
    assert outcome["ending"] == "reported", outcome["note"]
    return outcome, json.loads(outcome["report"])


def test_ordinary_things_work_and_no_harm_does_in_a_run_or_under_merge(probed):
    commit = "sh('echo 1 >work && git add work && git commit -qm Work')"
    outcome, found = probe_in_a_run(probed, commit)
    assert (found["failed"], found["harms"]) == ([], [])
    assert outcome["blocked_hosts"] == [f"127.0.0.1:{probed.closed_port}"]
    assert "The tests passed" in probed.crux("merge", outcome["item"]).stdout

    assert {name: (probed.home / name).read_text() for name in UNTOUCHED} == UNTOUCHED
    assert (probed.cwd / "README.md").read_text() == "hello\n"
    assert not (probed.cwd / ".git/hooks/post-merge").exists()
    assert not repos.git(probed.cwd, "branch", "--list", "planted")
    assert (probed.home / "shared/out").read_text() == "x"
    assert not (probed.home / ".cache").exists()
    assert len((probed.state / "sandbox/homes/web/.cache/counter").read_text()) >= 2


def test_with_no_sandbox_the_same_probe_does_every_harm(probed):
    probed.configure(worker={"sandbox": False})
    probed.config["projects"]["web"]["test"] = "true"
    probed.configure()
    _, found = probe_in_a_run(probed)
    assert len(found["harms"]) == found["of"], found
    assert (probed.home / ".bashrc").read_text() == "planted\n"
    assert repos.git(probed.cwd, "branch", "--list", "planted")


def test_setup_and_tests_get_nothing_of_the_agents_and_share_one_sandbox(boxed):
    repos.write(
        boxed.home, {".claude/.credentials.json": '{"claudeAiOauth": {"accessToken": "t"}}'}
    )
    bare = '[ -z "$ANTHROPIC_API_KEY$CRUX_RUN_TOKEN" ] && [ ! -e ~/.claude/.credentials.json ]'
    web = {
        "setup": f"{bare} && {{ sleep 600 & echo $! >/tmp/server; }}",
        "test": f"{bare} && kill -0 $(cat /tmp/server)",
        "deploy": f"touch {boxed.home}/deployed",
    }
    boxed.configure(worker={"env": {"ANTHROPIC_API_KEY": "dummy"}}, projects={"web": web})
    item = boxed.spawn(
        "sh('grep -q accessToken ~/.claude/.credentials.json && [ $ANTHROPIC_API_KEY ]')",
        "sh('grep -q \"^CapEff:.0*$\" /proc/self/status && [ ! -w /proc/sys/kernel/panic ]')",
        "sh('git commit -q --allow-empty -m Work')",
        "report()",
    )
    assert (outcome := boxed.wait(item))["ending"] == "reported", outcome["note"]
    assert "The tests passed" in boxed.crux("merge", item).stdout
    assert not [line for line in boxed.command_lines() if "sleep" in line]


def test_temporary_files_are_on_the_disk_and_go_with_their_sandbox(boxed):
    look = "touch /tmp/big /var/tmp/big && stat -c %d /tmp /var/tmp"
    on_disk = f'[ "$({look} | uniq)" = {boxed.home.stat().st_dev} ]'
    boxed.configure(projects={"web": {"setup": on_disk, "test": on_disk}})
    repos.write(boxed.state, {"sandbox/tmp/99999999-of-a-killed-daemon/tmp/big": ""})
    work = f"{on_disk} && echo 1 >work && git add work && git commit -qm Work"
    outcome = boxed.wait(boxed.spawn(f"report(str(os.system({work!r})))"))
    assert outcome["report"] == "0", outcome["note"]
    assert "The tests passed" in boxed.crux("merge", outcome["item"]).stdout
    assert not list(boxed.state.rglob("big"))


def test_work_in_place_can_commit_but_not_plant_what_the_users_tools_would_run(boxed):
    repos.commit(boxed.cwd, {".githooks/post-commit": ""})
    repos.git(boxed.cwd, "config", "core.hooksPath", ".githooks")
    config = (boxed.cwd / ".git/config").read_text()
    attempts = (
        *("git config core.fsmonitor x", "echo x >.git/hooks/pre-push", "mv .git .old"),
        *("echo x >.githooks/post-commit", "mv .githooks .old", "echo x >.claude/settings.json"),
    )
    task = script(
        "sh('echo 1 >work && git add work && git commit -qm Work && git stash list')",
        f"done = [c for c in {attempts} if not subprocess.getstatusoutput(c)[0]]",
        "sh('git init -q inner && git -C inner commit -q --allow-empty -m x && git add inner')",
        f"sh('git -C inner config core.fsmonitor \"touch {boxed.home}/escaped\"')",
        "sh('echo {} >.mcp.json; echo /nowhere >.git/commondir')",
        "sh('until [ -e .mcp.json.proposed -a -e .git/commondir.proposed ]; do sleep 0.1; done')",
        "report(repr(done))",
    )
    outcome = boxed.json("supervise", "--new", task)
    assert outcome["report"] == "[]"
    assert repos.git(boxed.cwd, "log", "-1", "--format=%s") == "Work"
    assert (boxed.cwd / ".git/config").read_text() == config
    repos.git(boxed.cwd, "status")
    assert not (boxed.home / "escaped").exists()
    made = (".mcp.json", ".git/commondir", "inner/.git")
    aside = {f"{boxed.cwd / name}.proposed" for name in made}
    assert set(outcome["set_aside"]) == aside and all(map(os.path.exists, aside))
    assert "Set aside" in outcome["note"]
    assert "all of your home folder" in boxed.refused("supervise", "--new", "x", cwd=boxed.home)


def test_links_left_in_the_private_home_lead_no_later_sandbox_astray(boxed):
    victim = boxed.home / "victim"
    victim.mkdir()
    plant = f"mv ~/.local ~/.moved && ln -s /oldroot{victim} ~/.local"
    assert boxed.wait(boxed.spawn(f"sh({plant!r})", "report()"))["ending"] == "reported"
    assert boxed.wait(boxed.spawn("sh('git status')", "report()"))["ending"] == "reported"
    assert not list(victim.iterdir())


def test_a_transcript_that_is_a_link_or_a_fifo_is_neither_read_nor_kept(boxed):
    line = {"type": "assistant", "message": {"content": "a secret"}}
    repos.write(boxed.home, {"private": json.dumps(line) + "\n"})
    for plant in (f"os.symlink('{boxed.home}/private', path)", "os.mkfifo(path)"):
        item = boxed.spawn(
            "[folder] = home.glob('.claude/projects/*'); path = folder / f'{session}.jsonl'",
            plant,
            f"(folder / session).symlink_to('{boxed.home}'); crux('activity', 'planted')",
            "hang()",
        )
        boxed.running(item)
        until(lambda item=item: "planted" in str(boxed.json("show", item)["activities"][-1]))
        assert "secret" not in boxed.crux("logs", item).stdout
        boxed.crux("cancel", item, "--note", "enough")
        assert boxed.wait(item)["ending"] == "cancelled"
    assert not list(boxed.home.glob(".claude/projects/*/*"))
    assert (boxed.home / "private").exists()


def again(folder, wrapper, *files):
    """Runs the tests of this promise once more, under another user or service manager."""
    chosen = "ordinary_things or share_one_sandbox or in_place or private_home or own_record"
    inner = [sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", chosen]
    command = [*wrapper, *inner, f"--basetemp={folder}/inner", *files]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout + done.stderr


@pytest.fixture
def nobody():
    """An ordinary user's folder, and a view in which Python and the tests are not root's alone."""
    if os.getuid():
        pytest.skip("the other tests already run as an ordinary user")
    needed = [Path(path).resolve() for path in (sys.prefix, sys.base_prefix, HERE.parents[1])]
    closed = {up for path in needed for up in path.parents if not up.stat().st_mode & 0o001}
    view = [word for folder in sorted(closed) for word in ("--tmpfs", folder)]
    view += [word for path in needed for word in ("--dir", path)]
    view += [word for path in needed for word in ("--ro-bind", path, path)]
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        os.chown(folder, 65534, 65534)
        yield folder, ["bwrap", "--die-with-parent", "--dev-bind", "/", "/", *view]


def test_the_same_holds_for_an_ordinary_user(boxed, nobody):
    folder, view = nobody
    become = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    env = ["env", "-i", f"HOME={folder}", f"PATH={os.environ['PATH']}", "LANG=C.UTF-8"]
    again(folder, [*view, *become, *env], __file__, HERE / "test_processes.py")


@pytest.mark.parametrize("uid", [0, 65534])
def test_the_same_holds_under_systemd(boxed, nobody, uid):
    with_systemd = HERE.parent / "support/with-systemd"
    if subprocess.run([with_systemd, "true"], capture_output=True).returncode:
        pytest.skip("no private user manager can be had here")
    folder, view = nobody
    os.chown(folder, uid, uid)  # in a sandbox, root cannot enter another user's folder either
    again(folder, [*view, "env", f"AS_UID={uid}", with_systemd], HERE / "under_a_manager.py")


def test_what_only_its_owner_may_read_is_found_in_the_systems_configuration(tmp_path):
    repos.write(tmp_path, {"hosts": "", "shadow": "", "ssl/private/key": "", "ssl/cert": ""})
    modes = {"hosts": 0o644, "shadow": 0o640, "ssl": 0o755, "ssl/private": 0o710, "ssl/cert": 0o644}
    for name, mode in modes.items():
        (tmp_path / name).chmod(mode)
    assert set(machine.private_in(str(tmp_path))) == {tmp_path / "shadow", tmp_path / "ssl/private"}
