"""One notification to one Apprise URL. Apprise is slow to import, so that waits for its use.

Apprise says only whether a whole URL succeeded. cruxd needs two more facts. One URL can name
several recipients, and a retry must skip those that have the notification. And a service that asks
for a pause must get it, which takes the HTTP responses that Apprise does not pass on.
"""

import time
from collections.abc import Collection
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, wraps
from typing import Any

_LONGEST_PAUSE = 6 * 3600
# Services that can open an address when their notification is tapped call it one of these.
_TAP_ADDRESSES = ("click", "supplemental_url")


@dataclass
class Attempt:
    """What came of one try. Its `causes` hold no part of the URL, which is a secret."""

    sent: bool = False
    reached: list[str] = field(default_factory=list)  # The recipients that took it this time.
    causes: list[str] = field(default_factory=list)
    retry_after: float = 0
    refused: bool = True  # Every failure was a refusal that trying again will not change.


_attempt: ContextVar[Attempt | None] = ContextVar("attempt", default=None)


def understood(url: str) -> bool:
    import apprise

    return bool(apprise.Apprise().add(url))


def notify(
    url: str, title: str, body: str, link: str | None = None, skip: Collection[str] = ()
) -> Attempt:
    """Sends to each recipient in the URL, except those whose fingerprint is in `skip`."""
    import hashlib

    import apprise

    def fingerprint(recipient: object) -> str:
        return hashlib.sha256(f"{url} {recipient!r}".encode(errors="replace")).hexdigest()[:16]

    attempt = Attempt()
    service: Any = apprise.Apprise.instantiate(url)
    if not service:
        return Attempt(causes=["it is not an Apprise URL"])
    service.is_delivered = lambda key, per_message=False: fingerprint(key) in skip
    service.mark_delivered = lambda key, per_message=False: attempt.reached.append(fingerprint(key))
    for name in _TAP_ADDRESSES:
        if getattr(service, name, "absent") is None:
            setattr(service, name, link)
    _watch_responses()
    token = _attempt.set(attempt)
    try:
        text = apprise.NotifyFormat.TEXT
        attempt.sent = bool(apprise.Apprise(service).notify(body, title, body_format=text))
    finally:
        _attempt.reset(token)
    if not (attempt.sent or attempt.causes):
        attempt.causes, attempt.refused = [f"{service.service_name} did not take it"], False
    return attempt


@cache
def _watch_responses() -> None:
    """Wraps the one call through which Apprise's HTTP services send, to note their failures."""
    from requests import Session

    send = Session.send

    @wraps(send)
    def noting(*args: Any, **options: Any) -> Any:
        attempt = _attempt.get() or Attempt()
        try:
            response = send(*args, **options)
        except OSError as error:  # Its text quotes the URL, so only its kind is kept.
            attempt.causes.append(type(error).__name__)
            attempt.refused = False
            raise
        if (status := response.status_code) >= 400:
            attempt.causes.append(f"HTTP {status}")
            attempt.refused &= status < 500 and status not in (408, 429)
            pause = seconds_asked(response.headers.get("Retry-After", ""), time.time())
            attempt.retry_after = max(attempt.retry_after, pause)
        return response

    Session.send = noting  # type: ignore[method-assign]


def seconds_asked(retry_after: str, now: float) -> float:
    """The pause that a Retry-After header asks for, as seconds or as a date. Otherwise, zero."""
    from email.utils import parsedate_to_datetime

    with suppress(ValueError):
        if retry_after.strip().isdecimal():
            return min(int(retry_after), _LONGEST_PAUSE)
        return min(max(parsedate_to_datetime(retry_after).timestamp() - now, 0), _LONGEST_PAUSE)
    return 0
