"""What a thread, a status line and a notification say about an ending. Notes are Markdown.

A newer host may report a run of an agent CLI that this version does not know. Its note then goes
without that CLI's commands, because wording must never keep an outcome from its thread.
"""

import re
import shlex
from typing import cast

from cruxd.agents.registry import AGENTS
from cruxd.contract.outcome import UNNAMED_CLI, Cause, Outcome
from cruxd.protocol.runs.routes import Awaited
from cruxd.system.markdown import code_span, fenced
from cruxd.system.text import dollars, one_line, span

LISTED = 20  # A note names this many hosts, and tools. `allow` grants none that it does not name.

# For each cause: what happened, and what to do next.
_DEATHS: dict[Cause, tuple[str, str]] = {
    "silent": ("it ended without a result", "Check its last output, then {again}."),
    "error": ("it ended on an error", "Once that is fixed, {again}."),
    "empty": ("its last message was blank", "To ask what it did, {again}."),
    "exit": ("it reported, but then failed or was killed", "Check its work, or {again}."),
    "timeout": (
        "it was stopped at its deadline",
        "To go on, {again}. `--timeout` gives it longer.",
    ),
    "launch": ("it could not be started", "`cruxd doctor` checks the set-up. Then {afresh}."),
    "lost": ("its machine restarted, or its keeper or its output was lost", "To go on, {again}."),
    "auth": (
        "{cli} is not logged in",
        "{log_in} on its host, then {again}. The queue is held for up to an hour after a lost "
        "login, and `cruxd unpause` ends that wait.",
    ),
    "quota": ("the usage limit was reached", "Once the limit resets, {again}."),
    "limit": ("it used up its budget or its turns", "Raise `--budget`, and {again}."),
    "oom": ("it ran out of memory", "Raise `worker.memory_max`, and {again}."),
}
_TOO_LONG = re.compile(r"prompt is too long|context.(window|length)", re.IGNORECASE)


def headline(outcome: Outcome) -> str:
    """One line with none of the worker's words, for a status line or a notification."""
    if outcome.cause:
        then = "; it will be resumed" * (outcome.resumes_in is not None)
        return f"worker died ({outcome.cause}): {what_happened(outcome)}{then}"
    if outcome.ending == "cancelled" and outcome.cancel:
        return f"worker cancelled by {outcome.cancel.actor}: {outcome.cancel.note}"
    return "worker reported" if outcome.ending == "reported" else "worker's report is partial"


def what_happened(outcome: Outcome) -> str:
    return _death(outcome, outcome.cause)[0] if outcome.cause else outcome.ending


def resume_command(outcome: Outcome) -> str | None:
    agent = AGENTS.get(outcome.cli)
    if not (agent and outcome.session_id):
        return None
    folder = f"cd {_for_shell(outcome.workdir)} && " if outcome.workdir else ""
    variables = "".join(f"{name}={_for_shell(v)} " for name, v in outcome.resume_env.items())
    return folder + variables + shlex.join(agent.resume_command(outcome.session_id))


def _for_shell(path: str) -> str:
    """Quotes a path. One that is not UTF-8 has been escaped, and `$'…'` gives its bytes back."""
    if not re.search(r"\\x[89a-f][0-9a-f]", path):
        return shlex.quote(path)
    return "$'" + re.sub(r"'|\\(?!x[89a-f][0-9a-f])", r"\\\g<0>", path) + "'"


def note(outcome: Outcome) -> str:
    return "\n\n---\n\n".join(part for part in (body(outcome), footer(outcome)) if part)


def with_note(outcome: Outcome) -> Awaited:
    """An outcome as `--json` prints it."""
    return cast(Awaited, outcome.model_dump(mode="json") | {"note": note(outcome)})


def body(outcome: Outcome) -> str:
    parts = [*_opening(outcome), _closed(outcome.report or "")]
    if outcome.report_path:
        parts.append(f"**Shortened.** The whole report is in {_code(outcome.report_path)}.")
    if outcome.cancel and outcome.ending != "cancelled":
        actor, why = outcome.cancel.actor, outcome.cancel.note
        parts.append(f"A cancel by {actor} did not decide this ending. Its reason: {why}")
    if outcome.afresh:
        parts.append("The old conversation had expired, so a new one was told what had been said.")
    if outcome.cut_off:
        parts.append(
            "**A background task was cut off.** It was still running when the run ended, so "
            "whatever it was to do or to check is unfinished."
        )
    parts.append(_withheld(outcome))
    parts += _about_git(outcome)
    return "\n\n".join(part for part in (*parts, *_refusals(outcome)) if part)


def _refusals(outcome: Outcome) -> list[str]:
    """What the run was kept from doing, and how the owner can let it."""
    lists = {"Blocked hosts": outcome.blocked_hosts, "Denied tools": outcome.denied}
    parts = [f"**{title}:** {_listed(names)}." for title, names in lists.items() if names]
    if parts and outcome.item:
        parts.append(
            f"`cruxd allow {outcome.item}` grants these and resumes. `--always` adds them to the "
            "project's `worker.hosts` and `worker.allow`."
        )
    if outcome.set_aside:
        parts.append(
            f"**Set aside:** {_listed(outcome.set_aside)}. The worker made these, and your own "
            "tools would have obeyed them. Read each before you rename it back."
        )
    return parts


def _listed(names: tuple[str, ...]) -> str:
    more = f" and {len(names) - LISTED} more" if len(names) > LISTED else ""
    return ", ".join(map(_code, names[:LISTED])) + more


def _about_git(outcome: Outcome) -> list[str]:
    """What is not saved, or not known, of the run's work."""
    parts = []
    if outcome.git_pending:
        parts.append(
            "**Git had not answered in time,** so what the run committed or left is not known yet. "
            "That follows on this thread."
        )
    if outcome.left_out:
        names = ", ".join(map(_code, outcome.left_out))
        parts.append(f"**Not saved, and only in the worktree:** {names}.")
    if outcome.git_trouble:
        parts += ["**Check its work in git:**", _block(outcome.git_trouble)]
    return parts


def _work(outcome: Outcome) -> list[object]:
    saved = "partly saved in" if outcome.left_out else "saved as"
    return [
        outcome.branch and _code(outcome.branch),
        outcome.diffstat,
        outcome.dirty and "uncommitted changes",
        outcome.snapshot and f"{saved} {_code(outcome.snapshot)}",
    ]


def late_facts(outcome: Outcome) -> str:
    """The note that follows an outcome which could not wait for git."""
    line = " · ".join(figure for figure in _work(outcome) if isinstance(figure, str) and figure)
    return "\n\n".join(
        [f"Git has now answered about run {outcome.run}. {line}", *_about_git(outcome)]
    )


def footer(outcome: Outcome) -> str:
    figures = [
        outcome.cli != UNNAMED_CLI and outcome.cli,
        outcome.model and _code(outcome.model),
        outcome.turns and f"{outcome.turns} turn{'s' * (outcome.turns != 1)}",
        _cost(outcome),
        outcome.seconds is not None and span(outcome.seconds),
        outcome.exit_code and f"exit {outcome.exit_code}",
        *_work(outcome),
        outcome.host and f"on {outcome.host}",
    ]
    line = " · ".join(figure for figure in figures if isinstance(figure, str) and figure)
    command = resume_command(outcome)
    return f"{line}\n\n{_block(command)}" if command else line


def _cost(outcome: Outcome) -> str | None:
    if outcome.cost_usd is not None:
        return dollars(outcome.cost_usd, estimated=outcome.estimated)
    return "cost unknown" if outcome.exit_code is not None and outcome.cause != "launch" else None


def _opening(outcome: Outcome) -> list[str]:
    if outcome.ending == "reported":
        return []
    if outcome.ending == "unreadable":
        loss = "may be partial" if outcome.partial else "looks whole, but its record is partial"
        return [
            f"**Unreadable: the report {loss}.** The worker finished, and its output was damaged "
            "on the way out. That is not the worker's fault."
        ]
    if not outcome.cause:
        return [headline(outcome)]
    happened, advice = _death(outcome, outcome.cause)
    parts = [f"**Died ({outcome.cause}): {happened}.** {advice}"]
    if outcome.error:
        parts.append(_block(outcome.error))
    if outcome.stderr:
        parts += ["The end of its stderr:", _block(outcome.stderr)]
    if outcome.report:
        parts.append("What it had said:")
    return parts


def _withheld(outcome: Outcome) -> str:
    """A missing key matters only if the login failed. A missing provider changes who is billed."""
    agent, names = AGENTS.get(outcome.cli), ", ".join(outcome.withheld)
    if agent and set(outcome.withheld) & set(agent.variables.providers):
        return (
            f"**The worker was not given {names}**, so it went to its vendor with its own login. "
            "To use that provider, name all of these in `worker.pass_env`."
        )
    if names and outcome.cause in ("auth", "quota"):
        return f"The worker was not given {names}. To use it, name it in `worker.pass_env`."
    return ""


def _has_expired(outcome: Outcome) -> bool:
    agent, said = AGENTS.get(outcome.cli), outcome.stderr or outcome.error or ""
    return bool(agent and not outcome.turns and agent.lost_conversation(said))


def is_resumable(outcome: Outcome) -> bool:
    """Whether `--resume` is good advice after this death."""
    # A conversation that has outgrown its model would fail in the same way again.
    spoiled = _has_expired(outcome) or _TOO_LONG.search(outcome.error or "")
    return bool(outcome.item and outcome.session_id and not spoiled)


def _death(outcome: Outcome, cause: Cause) -> tuple[str, str]:
    """What happened, and what to do next."""
    agent = AGENTS.get(outcome.cli)
    if _has_expired(outcome):
        return "its conversation has expired", "The thread's next run begins a new one."
    spawn = f"cruxd spawn {outcome.item}{' --reopen' * outcome.closed}"
    afresh = f"run `{spawn}`" if outcome.item else "try again"
    words = {
        "cli": agent.name if agent else "its agent CLI",
        "log_in": f"Run `{agent.login_command}`" if agent else "Log in",
        "afresh": afresh,
        "again": f"run `{spawn} --resume`" if is_resumable(outcome) else afresh,
    }
    happened, advice = _DEATHS[cause]
    if outcome.project_trouble:
        advice = "Its project's `setup` or repo is at fault. Once that is fixed, {afresh}."
    if outcome.resumes_in is not None:
        when = f"in {span(outcome.resumes_in)}" if outcome.resumes_in else "once the limit resets"
        advice = f"It will be resumed {when}. `cruxd cancel {outcome.item}` prevents that."
    return happened.format_map(words), advice.format_map(words)


def _code(text: str) -> str:
    return code_span(one_line(text, 300))


def _block(text: str) -> str:
    return fenced(text.strip())


def _closed(report: str) -> str:
    """Closes a code block that a cut report left open, or it would swallow the footer."""
    opened = ""
    for fence, rest in re.findall(r"^ {0,3}(`{3,}|~{3,})(.*)", report, re.MULTILINE):
        if not opened and "`" not in rest:
            opened = fence
        elif opened and fence.startswith(opened) and not rest.strip():
            opened = ""
    return f"{report}\n{opened}" if opened else report
