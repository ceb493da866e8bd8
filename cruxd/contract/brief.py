"""What a worker is told around its task, and what each kind of run may do by default."""

from collections.abc import Sequence

from cruxd.contract.outcome import Kind

_WRAPPER = """\
You are a headless worker on thread #{item}. Nobody is watching this session.

- Your last message is published on the thread, and is all that the owner will read. Put the
  substance there: what you found, what you changed, what is left. Never end on "done" or a pointer
  to something you said earlier.
- A question that you merely ask will never be answered. If you are stuck, run
  `crux need --item {item} --kind KIND "your question"`, where KIND is decide, answer, secret, desk
  (the owner must be at a computer) or world (something must happen offline). No other post alerts
  the owner. Then finish with what you have; this conversation resumes when the answer comes.
  A secret is never posted or sent back to you, so say which file the owner should put it in.
- `crux activity "text" --status "what is happening now"` posts progress and alerts nobody.
- The owner reads on a phone. Put the conclusion on top, key facts in bold and commands in code
  blocks, and link every PR, issue or thread that you mention.
{worktree}
Your task:

{task}
"""
_WORKTREE = "- You are in this thread's own git worktree. Commit your work on its branch.\n"

_POSTING = ("need", "activity", "show")
_LEADING = ("push", "list", "accept", "needs", "answer", "route", "done", "projects")
_DIRECTING = ("spawn", "cancel", "ps", "logs", "diff", "merge", "digest")
_COORDINATING = (
    "board",
    "change",
    "agent",
    "complete",
    "swarm assign",
    "swarm nudge",
    "swarm stop",
)
_VERBS: dict[Kind, tuple[str, ...]] = {
    "worker": _POSTING,
    "crew": (*_POSTING, "board", "change"),
    "review": ("show", "diff", "change show"),
    "lead": (*_POSTING, *_LEADING, *_DIRECTING, *_COORDINATING),
}
EDITORS: tuple[Kind, ...] = ("worker", "crew")


def wrap(task: str, item: int, *, worktree: bool) -> str:
    return _WRAPPER.format(item=item, task=task, worktree=_WORKTREE * worktree)


def permission_flags(kind: Kind, mode: str, allow: Sequence[str], test: str | None) -> list[str]:
    """Leads and reviewers only read, whatever the user allows the workers."""
    if kind not in EDITORS:
        return reader_flags(kind)
    commands = ["git add", "git commit", *(["git merge"] if kind == "crew" else [])]
    # claude checks each part of `a && b` against the rules on its own.
    commands += [part.strip() for part in (test or "").split("&&") if part.strip()]
    return ["--permission-mode", mode, _allowing(kind, commands, allow)]


def reader_flags(kind: Kind, commands: Sequence[str] = (), rules: Sequence[str] = ()) -> list[str]:
    """The tools are listed, as some that write, such as EnterWorktree, ask for no permission."""
    tools = ("--tools=Bash,Read,Glob,Grep", "--disallowedTools=Edit,Write,NotebookEdit")
    return ["--permission-mode", "dontAsk", _allowing(kind, commands, rules), *tools]


def _allowing(kind: Kind, commands: Sequence[str], rules: Sequence[str]) -> str:
    """All of `cruxd mcp` is allowed, since it is the run's token that limits its verbs."""
    commands = [*(f"crux {verb}" for verb in _VERBS[kind]), *commands]
    bash = (f"Bash({command}:*)" for command in commands)
    return "--allowedTools=" + ",".join([*bash, "mcp__crux", *rules])
