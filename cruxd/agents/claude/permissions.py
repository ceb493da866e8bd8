"""Spells what a run may do as claude's permission flags."""

import re
from collections.abc import Mapping

from cruxd.agents.interface import Finding
from cruxd.agents.settings import Settings
from cruxd.contract.access import Access

# A reader's tools are listed because some that write, such as EnterWorktree, ask no permission.
_READ_ONLY = ("--tools=Bash,Read,Glob,Grep", "--disallowedTools=Edit,Write,NotebookEdit")


def flags(settings: Settings, access: Access) -> list[str]:
    """The user's own mode and rules apply only to a run that edits."""
    # claude checks each part of `a && b` against the rules on its own.
    parts = (part.strip() for command in access.commands for part in command.split("&&"))
    rules = [
        *(f"Bash({part}:*)" for part in parts if part),
        "mcp__crux",  # All of `cruxd mcp` is allowed, because the run's token limits its verbs.
        # These are rules because `--add-dir` makes an interactive claude ask at every start.
        *(f"Read(/{_pattern(path)})" for path in access.files),
        *(f"Read(/{_pattern(path)}/**)" for path in access.folders),
        *(settings.allow if access.edits else ()),
    ]
    allowed = "--allowedTools=" + ",".join(rules)
    if access.edits:
        return ["--permission-mode", settings.permission_mode, allowed]
    return ["--permission-mode", "dontAsk", allowed, *_READ_ONLY]


def _pattern(path: str) -> str:
    """Any character that could mean something in a rule is matched by a wildcard instead."""
    return re.sub(r"[^\w ./-]", "*", path)


def check(settings: Settings, test: str | None, env: Mapping[str, str], *, root: bool) -> Finding:
    if settings.permission_mode != "bypassPermissions":
        allowed = filter(None, ["crux verbs", "git add", "git commit", test, *settings.allow])
        return Finding("ok", f"{settings.permission_mode}; allowed: {', '.join(allowed)}")
    if root and "IS_SANDBOX" not in env:
        fix = "Run cruxd as another user, or change worker.permission_mode."
        return Finding("fail", "claude refuses bypassPermissions as root", fix)
    return Finding("warn", "bypassPermissions: a worker may run anything that you may")
