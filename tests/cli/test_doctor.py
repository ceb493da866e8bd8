"""`doctor`, on the real claude."""

import json

from tests.support.repos import make_repo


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
