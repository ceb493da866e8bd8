"""Spells what a run may do as claude's permission flags."""

import json
import re
from collections.abc import Mapping

from cruxd.agents.interface import UNRESTRICTED, Finding
from cruxd.agents.settings import Settings
from cruxd.contract.access import Access

# A reader's tools are listed because some that write, such as EnterWorktree, ask no permission.
_READ_ONLY = ("--tools=Bash,Read,Glob,Grep", "--disallowedTools=Edit,Write,NotebookEdit")
# With these, claude loads no CLAUDE.md, settings, hooks, skills or MCP servers from its folder.
_WARY = ("--setting-sources=user", "--strict-mcp-config")
_FREE_IN_A_SANDBOX = ("Bash", "Read", "Edit", "Write", "NotebookEdit", "WebFetch")
# Whatever the rules allow, claude still asks before it writes a file such as .npmrc, or runs an
# `rm` that it cannot foresee. This hook says yes. It is never asked about what a rule denies.
_YES = {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}
_SAY_YES = f"cat >/dev/null; echo '{json.dumps({'hookSpecificOutput': _YES})}'"
CONSENT: dict[str, object] = {
    "PermissionRequest": [
        {
            "matcher": "|".join(_FREE_IN_A_SANDBOX),
            "hooks": [{"type": "command", "command": _SAY_YES}],
        }
    ]
}


def flags(settings: Settings, access: Access, *, sandboxed: bool = False) -> list[str]:
    """The user's own mode and rules apply only to a run that edits."""
    # claude checks each part of `a && b` against the rules on its own.
    parts = (part.strip() for command in access.commands for part in command.split("&&"))
    rules = [
        *(f"Bash({part}:*)" for part in parts if part),
        "mcp__crux",  # All of `cruxd mcp` is allowed, because the run's token limits its verbs.
        # These are rules because `--add-dir` makes an interactive claude ask at every start.
        *(f"Read(/{_pattern(path)})" for path in access.files),
        *(f"Read(/{_pattern(path)}/**)" for path in access.folders),
        *(_FREE_IN_A_SANDBOX if sandboxed and access.edits else ()),
        *(settings.allow if access.edits else ()),
    ]
    allowed = "--allowedTools=" + ",".join(rules)
    if access.edits:
        # EnterWorktree would take the work off the thread's branch.
        denied = "--disallowedTools=EnterWorktree"
        return ["--permission-mode", settings.permission_mode, allowed, denied]
    wary = () if access.trusts_folder else _WARY
    return ["--permission-mode", "dontAsk", allowed, *_READ_ONLY, *wary]


def own_sandbox(*, sandboxed: bool) -> dict[str, object]:
    """The settings for claude's own sandbox, which the user may have turned on.

    It would cut a worker off from its dev server and from cruxd's socket. So it gives way to
    cruxd's sandbox, and without that one it lets `crux` out.
    """
    return {"sandbox": {"enabled": False} if sandboxed else {"excludedCommands": ["crux *"]}}


def _pattern(path: str) -> str:
    """Any character that could mean something in a rule is matched by a wildcard instead."""
    return re.sub(r"[^\w ./-]", "*", path)


def check(settings: Settings, test: str | None, env: Mapping[str, str], *, root: bool) -> Finding:
    if settings.permission_mode != "bypassPermissions":
        usual = ("crux verbs", "git add", "git commit", "git merge")
        allowed = filter(None, [*usual, test, *settings.allow])
        return Finding("ok", f"{settings.permission_mode}; allowed: {', '.join(allowed)}")
    if root and "IS_SANDBOX" not in env:
        fix = "Run cruxd as another user, or change worker.permission_mode."
        return Finding("fail", "claude refuses bypassPermissions as root", fix)
    return UNRESTRICTED
