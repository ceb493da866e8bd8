"""Finds the result in a worker's output as it arrives: whole, damaged, or nothing.

`framing` cuts the bytes into pieces, `salvage` reads their fields and `totals` adds the results
up. This module decides what each piece means.
"""

import re
from dataclasses import replace
from typing import NamedTuple

from cruxd.agents.claude.framing import TURN_EVENTS, TURN_OPENINGS, Framer, Kind, Piece
from cruxd.agents.claude.meter import windows
from cruxd.agents.claude.salvage import (
    RESULT_KEYS,
    Fields,
    goes_on,
    past_damage,
    read_object,
    read_tail,
)
from cruxd.agents.claude.totals import Totals
from cruxd.agents.usage import amount
from cruxd.contract.result import Result, Window

_BOOKKEEPING = re.compile(rb'"(?:modelUsage|permission_denials|result_index)"\s*:')
_TURN_NOTICES = ("init", "api_retry", "compact_boundary")
_TASK_ENDINGS = ("completed", "failed", "killed", "stopped", "cancelled")
_MAX_TASKS = 256
_RESTARTS = 3  # in one piece; each may read all the rest of it again
_LAST_EPOCH = 10**10


class _Seen(NamedTuple):
    """What the output has shown so far. Immutable, so that a step is easily taken back."""

    earlier: Totals = Totals()
    last: Fields | None = None  # not yet in the totals: the rest of it may still turn up
    working: bool = False  # a turn began after the last result
    tasks: frozenset[str] = frozenset()
    resets_at: float | None = None
    windows: tuple[Window, ...] = ()


class _Reading(NamedTuple):
    seen: _Seen = _Seen()
    # If an event loses its head, the objects nested in it look top-level until the text after
    # them goes on as JSON. Then the reading goes back to `sure`.
    sure: _Seen = _Seen()
    wrapped: bool = False  # the last object spanned lines


class Detector:
    """The `Reader` of claude's output, whether that is `json` or `stream-json`."""

    def __init__(self) -> None:
        self._framer = Framer()
        self._reading = _Reading()

    def feed(self, chunk: bytes) -> None:
        self._framer.feed(chunk, self._take)

    def result(self) -> Result | None:
        """What has been found if the output ended here. Feeding may go on."""
        seen = _read(self._reading, self._framer.rest()).seen
        if not seen.last:
            return None
        return replace(seen.earlier.plus(seen.last).result(seen.resets_at), windows=seen.windows)

    @property
    def settled(self) -> bool:
        """There is a whole result, and no sign of a later turn or an open background task."""
        seen = self._reading.seen
        busy = seen.working or seen.tasks or self._framer.in_event
        return seen.last is not None and seen.last.whole and not busy

    def _take(self, piece: Piece) -> None:
        self._reading = _read(self._reading, piece)


def _read(reading: _Reading, piece: Piece, restarts: int = _RESTARTS) -> _Reading:
    seen = reading.seen
    if piece.kind is Kind.LOOSE:
        return _read_loose(reading, piece)
    if piece.kind is Kind.TURN or piece.text.startswith(TURN_OPENINGS):
        seen = seen if seen.working else seen._replace(working=True)
        return _read_on(_Reading(seen, reading.sure), piece, restarts)
    fields = read_object(piece.text, piece.tail)
    is_result = _is_result(fields, piece.kind)
    seen = _with_result(seen, fields) if is_result else _with_event(seen, fields.values)
    # Damage can close an object early, so what follows a broken one proves nothing.
    reading = _Reading(seen, reading.sure if fields.whole else seen, b"\n" in piece.text)
    return reading if is_result or fields.whole else _read_on(reading, piece, restarts)


def _read_on(reading: _Reading, event: Piece, restarts: int) -> _Reading:
    """A broken event swallows what follows it on its line: read that as output with no head."""
    may_hide_one = b'"result"' in event.text or b'"result"' in event.tail
    if not (restarts and may_hide_one and len(rest := past_damage(event.text)) > 2):
        return reading
    framer, reading = Framer(), _Reading(reading.seen, reading.seen)

    def take(piece: Piece) -> None:
        nonlocal reading
        reading = _read(reading, piece, restarts - 1)

    framer.feed(b"\n".join(filter(None, (rest, event.tail))), take)
    take(framer.rest())
    return reading


def _read_loose(reading: _Reading, piece: Piece) -> _Reading:
    if piece.text.strip() == b",":
        return reading  # still in a list, which may yet prove nested
    sure = reading.sure if goes_on(piece.text, wrapped=reading.wrapped) else reading.seen
    torn = sure.last if sure.last and not (sure.last.closed or sure.working) else None
    end = read_tail(piece.tail or piece.text, known=torn is not None)
    if end is None:
        last = reading.seen.last
        withdrawn = last is not sure.last
        if last and withdrawn and "session_id" in last.values and _BOOKKEEPING.search(piece.text):
            # No decoy, but a result that lost an opening brace and so closed early.
            sure = reading.seen._replace(last=Fields(last.values, closed=True, cut=last.cut))
        return _Reading(sure, sure)
    if torn:
        return _Reading(sure._replace(last=torn.joined(end)), sure)
    return _Reading(_with_result(sure, end), sure)


def _is_result(fields: Fields, kind: Kind) -> bool:
    if fields.values.get("type") == "result":
        return True
    if fields.whole or fields.other_event:
        return False
    # A banner may hold `{"result": ok}`, so a closed object needs more than one such key.
    return len(RESULT_KEYS & fields.values.keys()) > (0 if kind is Kind.CUT else 1)


def _with_result(seen: _Seen, fields: Fields) -> _Seen:
    earlier = seen.earlier.plus(seen.last) if seen.last else seen.earlier
    return _Seen(earlier, fields, False, seen.tasks, seen.resets_at, seen.windows)


def _with_event(seen: _Seen, event: dict[str, object]) -> _Seen:
    match event:
        case {"type": kind} if kind in TURN_EVENTS:
            return seen._replace(working=True)
        case {"type": "system", "subtype": subtype} if subtype in _TURN_NOTICES:
            return seen._replace(working=True)
        case {"type": "system"}:
            return seen._replace(tasks=_open_tasks(seen.tasks, event))
        case {"type": "rate_limit_event", "rate_limit_info": dict(info)}:
            refused = info.get("status") == "rejected"
            at = amount(info.get("resetsAt"), _LAST_EPOCH) if refused else None
            return seen._replace(resets_at=at, windows=tuple(windows(info)) or seen.windows)
    return seen


def _open_tasks(tasks: frozenset[str], event: dict[str, object]) -> frozenset[str]:
    match event:
        case {"subtype": "background_tasks_changed", "tasks": list(listed)}:
            ids = (task.get("task_id") if isinstance(task, dict) else task for task in listed)
            return frozenset(task if isinstance(task, str) else "" for task in ids)
        case _ if len(tasks) >= _MAX_TASKS:
            pass  # past counting: only a new list can say that all have ended
        case {"subtype": "task_started", "task_id": str(task)}:
            return tasks if event.get("is_backgrounded") is False else tasks | {task}
        case {"subtype": "task_notification", "task_id": str(task)}:
            return tasks - {task}
        case {"subtype": "task_updated", "task_id": str(task), "patch": dict(patch)}:
            if patch.get("status") in _TASK_ENDINGS:
                return tasks - {task}
            return tasks | {task} if patch.get("is_backgrounded") is True else tasks
    return tasks
