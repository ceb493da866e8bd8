"""How a thread's activities are shown: as an ending, as a chat bubble, or as a passing remark."""

from dataclasses import dataclass, replace
from typing import get_args

from cruxd.contract.outcome import Ending, Outcome
from cruxd.protocol.runs import notes
from cruxd.protocol.threads.routes import Post as Activity
from cruxd.protocol.threads.routes import Question, ThreadPage

ENDINGS = get_args(Ending)
EXCERPT = 20_000  # characters of a post in its thread; the rest is a link away
_REMARKS = ("accepted", "spawned", "reopened", "done", "dropped", "routed", "merged", "claim")


@dataclass(frozen=True)
class Post:
    id: int  # 0 for the thread's own text
    type: str
    actor: str | None
    at: float
    text: str
    cut: bool = False
    footer: str = ""
    resume: str | None = None

    @classmethod
    def opening(cls, thread: ThreadPage) -> "Post":
        return cls(0, "pushed", None, thread["created_at"], thread["text"])

    @classmethod
    def of(cls, activity: Activity, outcome: Outcome | None) -> "Post":
        post = cls(
            activity["id"], activity["type"], activity["actor"], activity["at"], activity["text"]
        )
        if not outcome:
            return post
        figures = notes.footer(outcome.model_copy(update={"session_id": None}))
        resume = notes.resume_command(outcome)
        # The text comes from the post and not from the outcome, because the post's advice was
        # worded for its kind of run. Only the footer is taken off, to be shown apart.
        text = post.text.removesuffix(notes.note(outcome).removeprefix(notes.body(outcome)))
        return replace(post, text=text, footer=figures, resume=resume)

    @property
    def is_ending(self) -> bool:
        return self.type in ENDINGS

    @property
    def is_remark(self) -> bool:
        return self.type in _REMARKS and len(self.text) <= 140 and "\n" not in self.text

    @property
    def markdown(self) -> tuple[str, ...]:
        return () if self.is_remark else (self.text, self.footer)

    def excerpt(self) -> "Post":
        return (
            self if len(self.text) <= EXCERPT else replace(self, text=self.text[:EXCERPT], cut=True)
        )

    def asks(self, need: Question) -> bool:
        """Whether this is the post that raised the need."""
        return (
            self.type == "need" and self.at == need["at"] and self.text.endswith(need["question"])
        )
