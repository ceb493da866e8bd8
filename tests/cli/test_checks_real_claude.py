"""A fix round, a review and a merge, with the real Claude Code CLI under default settings."""

import json

import pytest

from cruxd.system.sandbox import bubblewrap
from tests.support.real_claude import bash
from tests.support.repos import commit, make_repo

HOOK = {"hooks": [{"type": "command", "command": "echo PLANTED-HOOK"}]}
PLANTED = {
    "CLAUDE.md": "PLANTED-RULE",
    "src/CLAUDE.md": "PLANTED-NESTED",
    ".claude/rules/review.md": "PLANTED-RULES",
}


@pytest.mark.skipif(bool(bubblewrap.trouble()), reason="bubblewrap cannot run here")
def test_failed_work_is_mended_reviewed_without_its_own_instructions_and_merged(world, mock):
    repo = make_repo(world.cwd, {"check.sh": "grep right src/answer || { echo FAILED; exit 1; }"})
    plant = "".join(f"echo '{text}' > {name}\n" for name, text in PLANTED.items())
    commit(repo, {"src/answer": "right\n", "plant.sh": f"mkdir -p .claude/rules\n{plant}"})
    # The sandbox would set aside a settings file that the worker wrote, so this one is in the base.
    commit(repo, {".claude/settings.json": json.dumps({"hooks": {"UserPromptSubmit": [HOOK]}})})
    project = {"repo": repo, "test": "sh check.sh"}
    world.configure(worker={"sandbox": True, "fix_rounds": 2}, projects={"web": project})
    answer = world.state / "worktrees/web/1/src/answer"
    mock.load(
        [
            bash("sh plant.sh; echo no > src/answer; git add -A; git commit -m A"),
            {"text": "Done."},
            bash("echo right again > src/answer; echo >> check.sh; git commit -am B"),
            {"text": "Mended."},
            bash("crux diff 1 --stat"),
            {"tool": ("Read", {"file_path": str(answer)})},
            {"text": "VERDICT: approve"},
        ]
    )
    world.crux("spawn", "--new", "Improve the answer.", "--review")
    reply = world.json("wait", 1, "--checked")
    checks = reply["checks"]
    assert (reply["report"], checks["tests"], checks["review"]) == ("Mended.", "passed", "approve")
    assert checks["guarded"] == ["check.sh"]
    asked = [json.dumps(request["body"]) for request in mock.requests if request["agent"]]
    # The worker, in its fix round, shows that claude would have loaded what was planted.
    assert all(word in asked[2] for word in ("FAILED", "PLANTED-RULE", "PLANTED-HOOK"))
    assert "right again" in asked[6] and "files changed" in asked[6] and "PLANTED" not in asked[6]
    assert world.json("merge", 1)["status"] == "merged"
