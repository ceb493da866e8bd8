"""How a thread's activities are shown: as an ending, as a chat bubble, or as a passing remark."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import get_args

from cruxd.contract.outcome import Ending, Outcome
from cruxd.protocol.changes.facts import COORDINATOR
from cruxd.protocol.runs import notes
from cruxd.protocol.threads.routes import AttachedFile, Question, ShownPost, ThreadPage
from cruxd.server.checks import records
from cruxd.server.web.inbox import cause_of

ENDINGS = get_args(Ending)
EXCERPT = 20_000  # characters of a post in its thread; the rest is a link away
_REMARKS = (
    *("accepted", "spawned", "reopened", "done", "dropped"),
    *("routed", "merged", "claim", "evidence"),
)
_TESTERS = (records.ACTOR, COORDINATOR)
_BLOCK = re.compile(r"^(`{3,})\n(.*?)\n\1$", re.MULTILINE | re.DOTALL)
_SHORT_LOG = 8  # lines


def shortened(needs: Sequence[Question]) -> list[Question]:
    return [{**need, "question": need["question"][:EXCERPT]} for need in needs]


@dataclass(frozen=True)
class Post:
    id: int  # 0 for the thread's own text
    type: str
    actor: str | None
    at: float
    text: str
    message: str | None = None  # "waiting" or "heard", for a post that a worker is meant to hear
    attachments: Sequence[AttachedFile] = ()
    cut: bool = False
    cause: str = ""  # the agent's own words for its death
    sequel: str = ""  # what cruxd says after a report, which is shown however long that is
    log: str = ""  # the output of a command that failed
    footer: str = ""
    resume: str | None = None

    @classmethod
    def opening(cls, thread: ThreadPage) -> "Post":
        return cls(0, "pushed", None, thread["created_at"], thread["text"])

    @classmethod
    def of(cls, activity: ShownPost, outcome: Outcome | None) -> "Post":
        post = cls(
            id=activity["id"],
            type=activity["type"],
            actor=activity["actor"],
            at=activity["at"],
            text=activity["text"],
            message=activity["message"],
            attachments=activity["attachments"],
        )
        if not outcome:
            return post._with_log_apart() if post.actor in _TESTERS else post
        # The text comes from the post and not from the outcome, because the post's advice was
        # worded for its kind of run. Only the footer is taken off, to be shown apart.
        text = post.text.removesuffix(notes.note(outcome).removeprefix(notes.body(outcome)))
        sequel = ""
        if len(text) > EXCERPT and outcome.report and outcome.report in text:
            # What follows the report begins after any fence that was added to close it.
            opening, _, rest = text.partition(outcome.report)
            text, sequel = opening + outcome.report, rest.partition("\n\n")[2]
        cause = cause_of(outcome) if outcome.cause == "error" and outcome.error else ""
        return replace(
            post,
            text=text.replace(f"```\n{cause}\n```", "", 1) if cause else text,
            cause=cause,
            sequel=sequel,
            footer=notes.footer(outcome.model_copy(update={"session_id": None})),
            resume=notes.resume_command(outcome),
        )

    def _with_log_apart(self) -> "Post":
        """Left in its post, a long log would open on its passing lines and fill the screen."""
        block = _BLOCK.search(self.text)
        if not block or block[2].count("\n") < _SHORT_LOG:
            return self
        return replace(self, text=self.text.replace(block[0], "", 1), log=block[2])

    @property
    def is_ending(self) -> bool:
        return self.type in ENDINGS

    @property
    def is_remark(self) -> bool:
        is_short = len(self.text) <= 140 and "\n" not in self.text
        has_more = self.attachments or self.message or self.log
        return self.type in _REMARKS and is_short and not has_more

    @property
    def markdown(self) -> tuple[str, ...]:
        return () if self.is_remark else (self.text, self.sequel, self.footer)

    def excerpt(self) -> "Post":
        return replace(self, text=self.text[:EXCERPT], cut=len(self.text) > EXCERPT)

    def asks(self, need: Question) -> bool:
        """Whether this is the post that raised the need."""
        return (
            self.type == "need" and self.at == need["at"] and self.text.endswith(need["question"])
        )
