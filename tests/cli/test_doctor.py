"""`doctor`, on the real claude."""

import json
import shutil
import subprocess

import pytest

from tests.support.repos import git, make_repo, write


def doctor(world, status=0, **options):
    found = world.json("doctor", status=status, **options)
    assert found["ok"] == (status == 0)
    return {c["name"]: f"{c['status']}: {c['detail']} {c['fix']}" for c in found["checks"]}


def test_it_says_who_pays_for_what_the_daemon_really_starts(world, mock):
    del world.config["worker"]["env"]["ANTHROPIC_API_KEY"]
    world.configure()
    world.crux("ps")
    world.env["ANTHROPIC_API_KEY"] = "sk-ant-dummy"
    checks = doctor(world, 2)
    assert checks["binary"].startswith("ok") and "(Claude Code)" in checks["binary"]
    assert checks["login"].startswith("fail") and "claude auth login" in checks["login"]
    assert "ANTHROPIC_API_KEY" in checks["keys"] and "sk-ant-dummy" not in str(checks)

    login = {"accessToken": "dummy", "expiresAt": 4102444800000, "subscriptionType": "max"}
    login["scopes"] = ["user:inference", "user:profile"]
    (world.home / ".claude").mkdir(exist_ok=True)
    (world.home / ".claude/.credentials.json").write_text(json.dumps({"claudeAiOauth": login}))
    world.configure(projects={"web": {"repo": world.cwd, "pass_env": ["ANTHROPIC_API_KEY"]}})
    checks = doctor(world)
    assert "bills your subscription (max)" in checks["login"] and "web: login" not in checks
    assert "the daemon has no ANTHROPIC_API_KEY" in checks["web: pass_env"]

    world.crux("daemon", "--restart")
    checks = doctor(world)
    assert "subscription" in checks["login"] and "bills the API" in checks["web: login"]
    assert mock.requests == []


def test_a_login_is_not_called_ok_untried_and_fails_once_a_run_was_refused(world, mock):
    world.configure(worker={"env": {"CLAUDE_CODE_MAX_RETRIES": "0"}})
    assert doctor(world)["login"].startswith("note: found, but not tried: bills the API")
    mock.load([{"status": 401, "error": ("authentication_error", "invalid x-api-key")}])
    assert world.wait(world.spawn())["cause"] == "auth"
    assert doctor(world, 2)["login"].startswith("fail: the last run was refused its login")
    mock.load([{"text": "Done."}])
    world.crux("unpause")
    assert doctor(world)["login"].startswith("note")


def test_it_names_what_is_missing_with_the_fix(world):
    (world.home / ".gitconfig").write_text("[user]\nuseConfigOnly = true")
    world.configure(
        worker={"command": ["no-such-agent"], "memory_max": "1G"},
        push={"urls": ["SECRET"]},
        projects={
            "web": {"repo": make_repo(world.cwd), "test": "make check"},
            "old": {"repo": world.home / "gone"},
        },
    )
    checks = doctor(world, 2)
    assert checks["binary"].startswith("fail") and "worker.command" in checks["binary"]
    assert checks["push"].startswith("fail") and "SECRET" not in checks["push"]
    assert checks["git"].startswith("warn") and "tess@example.invalid" in checks["web: git"]
    assert "make check" in checks["web: permissions"] and "is gone" in checks["old: folder"]
    assert "service install" in checks["daemon"] and "nothing enforces" in checks["memory_max"]
    assert "`cruxd server` on another machine" in checks["witness"]
    assert "GiB free" in checks["disk"]

    world.configure(push={"url": []})
    shown = world.crux("doctor", status=2).stdout
    assert shown.startswith("FAIL  config") and "push.urls" in shown


def test_it_knows_when_a_repo_or_a_withheld_provider_changes_who_pays(world, mock):
    world.config["worker"]["env"] = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    login = {"accessToken": "dummy", "expiresAt": 4102444800000, "subscriptionType": "max"}
    login["scopes"] = ["user:inference", "user:profile"]
    write(world.home, {".claude/.credentials.json": json.dumps({"claudeAiOauth": login})})
    settings = json.dumps({"env": {"ANTHROPIC_API_KEY": "sk-ant-dummy"}})
    write(make_repo(world.cwd), {".claude/settings.local.json": settings})
    world.configure(projects={"web": {"repo": world.cwd}})
    world.env |= {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "eu-west-1"}
    checks = doctor(world)
    assert "subscription" in checks["login"] and "sk-ant-dummy" not in str(checks)
    assert "bills the API" in checks["web: login"] and "settings.local.json" in checks["web: login"]
    assert checks["keys"].startswith("warn")
    assert "CLAUDE_CODE_USE_BEDROCK, AWS_REGION" in checks["keys"]


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="there is no ssh-keygen to sign with")
def test_it_tries_whether_commits_can_be_signed(world):
    world.configure(projects={"web": {"repo": make_repo(world.cwd)}})
    subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", world.home / "key"], check=True)
    for key, value in (("commit.gpgsign", "true"), ("gpg.format", "ssh")):
        git(world.cwd, "config", key, value)
    objects = git(world.cwd, "count-objects")
    for key, verdict in (("key", "ok: commits as"), ("gone", "warn: git cannot sign")):
        git(world.cwd, "config", "user.signingkey", world.home / key)
        checks = world.json("doctor", status=None)["checks"]
        [found] = (check for check in checks if check["name"] == "web: git")
        assert f"{found['status']}: {found['detail']}".startswith(verdict)
    assert git(world.cwd, "count-objects") == objects
