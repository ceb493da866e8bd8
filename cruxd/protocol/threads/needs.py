"""Chooses the need that an answer is for.

The command line makes this choice as well as the server, so that it never sends a secret's text.
"""

from cruxd.protocol.threads.routes import Question
from cruxd.system.errors import Refusal
from cruxd.system.text import one_line


def choose_need(item: int, open_needs: list[Question], wanted: int | None) -> Question:
    matching = [need for need in open_needs if wanted in (None, need["need"])]
    if not matching:
        which = "open need" if wanted is None else f"open need {wanted}"
        raise Refusal(f"#{item} has no {which}. `cruxd needs` lists them.", "not_found")
    if len(matching) > 1:
        choices = "; ".join(f"{n['need']}: {one_line(n['question'], 40)}" for n in matching)
        raise Refusal(f"#{item} has several open needs. Choose one with --need.\n{choices}")
    return matching[0]
