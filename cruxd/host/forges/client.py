"""HTTP for every forge: paging, conditional requests, back-off, and where the token may go.

The token is sent to one origin, that of the API. A redirect or a link to a next page that leads
anywhere else is never followed with it.
"""

import json
import time
import urllib.request
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Any

import aiohttp
import anyio
from yarl import URL

from cruxd import __version__
from cruxd.system.errors import Refusal
from cruxd.system.text import one_line

_TIMEOUT = aiohttp.ClientTimeout(total=120, sock_connect=15, sock_read=30)
_MOST_REDIRECTS = 5
_MOST_PAGES = 200
_CACHE_BYTES = 32 << 20
_LONGEST_PAUSE = 900  # seconds, unless the forge itself names a later time


class ForgeDown(Refusal):
    """The forge cannot be used just now. A write may or may not have been carried out."""

    def __init__(self, message: str, retry_in: float) -> None:
        super().__init__(message)
        self.retry_in = retry_in


class Rejected(Refusal):
    """The forge understood a request, and said no."""

    def __init__(self, message: str, http_status: int) -> None:
        super().__init__(message)
        self.http_status = http_status


@dataclass(frozen=True)
class _Page:
    body: bytes
    etag: str | None
    next: URL | None
    total: int | None


@dataclass
class Memory:
    """What outlasts one errand, for one token on one forge. Losing it costs only requests."""

    pages: dict[URL, _Page] = field(default_factory=dict)  # the least recently used comes first
    size: int = 0
    failures: int = 0
    paused_until: float = 0
    paused_by: str = ""
    wrote_at: float = 0
    turn: anyio.Lock = field(default_factory=anyio.Lock)  # GitHub asks for one request at a time

    def keep(self, url: URL, page: _Page) -> None:
        if old := self.pages.pop(url, None):
            self.size -= len(old.body)
        self.pages[url] = page
        self.size += len(page.body)
        while self.size > _CACHE_BYTES:
            self.size -= len(self.pages.pop(next(iter(self.pages))).body)


def pause_asked(status: int, headers: Mapping[str, str], said: str, now: float) -> float | None:
    """The seconds for which a reply asks to be left alone. None if it is no rate limit."""
    if status not in (403, 429, 503):
        return None
    after = headers.get("Retry-After", "")
    if after.isdecimal():
        return float(after)
    with suppress(ValueError):  # Times are on the forge's clock, which may differ from ours.
        now = parsedate_to_datetime(headers.get("Date", "")).timestamp()
    with suppress(ValueError):
        return parsedate_to_datetime(after).timestamp() - now
    reset = headers.get("X-RateLimit-Reset", "")
    if headers.get("X-RateLimit-Remaining") == "0" and reset.isdecimal():
        return int(reset) - now + 1
    return 60 if status == 429 or "rate limit" in said.lower() else None


class Client:
    def __init__(
        self, session: aiohttp.ClientSession, api: URL, token: str, memory: Memory, spacing: float
    ) -> None:
        self._session = session
        self._api = api
        self._token = token
        self._memory = memory
        self._spacing = spacing  # seconds between writes

    def scrub(self, text: str) -> str:
        """A CI job may print the token, and so a reply may hold it."""
        return text.replace(self._token, "***")

    async def get(self, path: str, **query: str | int) -> Any:
        return self._parse(await self._read(self._url(path).with_query(query)))

    async def every(self, path: str, inside: str | None = None, **query: str | int) -> list[Any]:
        """The rows of every page. `inside` names the list, if a page is an object."""
        url = self._url(path).with_query(query)
        rows: list[Any] = []
        for number in range(2, _MOST_PAGES + 2):
            page = await self._read(url)
            found = (self._parse(page)[inside] if inside else self._parse(page)) or []
            rows += found
            # Some of Gitea's lists give only a count. A full page that has not changed may have
            # gained a successor, which the reply "not modified" need not mention.
            more = len(found) == query.get("per_page") or len(rows) < (page.total or 0)
            if not (page.next or (found and more)):
                return rows
            # Only the query is taken from the link, as a forge behind a proxy may misname itself.
            url = url.update_query(page.next.query if page.next else {"page": number})
        raise Refusal(f"{self._api.host} lists over {_MOST_PAGES} pages at {path}.")

    async def write(self, method: str, path: str, **fields: object) -> Any:
        await anyio.sleep_until(self._memory.wrote_at + self._spacing)
        self._memory.wrote_at = anyio.current_time()
        return await self.send(method, self._url(path), fields)

    async def send(self, method: str, url: URL, fields: Mapping[str, object]) -> Any:
        body = self.scrub(json.dumps(fields)).encode()
        async with self._request(method, url, {"Content-Type": "application/json"}, body) as reply:
            return self._parse(_Page(await reply.read(), None, None, None))

    async def tail(self, path: str, size: int) -> str:
        """The end of a log of any length. GitHub serves these from another host."""
        kept, extra = b"", len(self._token)  # so that the cut cannot leave half of the token
        async with self._request("GET", self._url(path), {}, elsewhere=True) as reply:
            async for chunk in reply.content.iter_any():
                kept = (kept + chunk)[-size - extra :].replace(self._token.encode(), b"*" * extra)
        return kept[-size:].decode(errors="replace")

    def _url(self, path: str) -> URL:
        return URL(f"{self._api}{path}", encoded=True)

    def _parse(self, page: _Page) -> Any:
        try:
            return json.loads(self.scrub(page.body.decode(errors="replace")))
        except ValueError:  # as from the sign-in page of a hotel's network
            raise self._pause(f"{self._api.host} did not answer in JSON", None) from None

    async def _read(self, url: URL) -> _Page:
        page = self._memory.pages.get(url)
        known = {"If-None-Match": page.etag} if page and page.etag else {}
        async with self._request("GET", url, known) as reply:
            if not (page and reply.status == 304):
                link, total = reply.links.get("next"), reply.headers.get("X-Total-Count", "")
                page = _Page(
                    await reply.read(),
                    reply.headers.get("ETag"),
                    URL(link["url"]) if link else None,
                    int(total) if total.isdecimal() else None,
                )
        if page.etag:
            self._memory.keep(url, page)
        return page

    @asynccontextmanager
    async def _request(
        self,
        method: str,
        url: URL,
        headers: dict[str, str],
        body: bytes | None = None,
        *,
        elsewhere: bool = False,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Yields a successful reply. `elsewhere` allows a redirect to another host, tokenless."""
        memory, asked = self._memory, f"{method} {url.path}"
        async with memory.turn:
            if (left := memory.paused_until - time.time()) > 0:
                raise ForgeDown(memory.paused_by, left)
            try:
                for _ in range(_MOST_REDIRECTS):
                    home = url.origin() == self._api.origin()
                    if not (home or elsewhere):
                        break
                    signed = {"Authorization": f"token {self._token}"} if home else {}
                    async with self._session.request(
                        method,
                        url,
                        headers=headers | signed,
                        data=body,
                        allow_redirects=False,
                        proxy=_proxy_for(url),
                    ) as reply:
                        if reply.status in (301, 302, 303, 307, 308):
                            url = url.join(URL(reply.headers.get("Location", ""), encoded=True))
                            continue
                        if reply.status >= 400:
                            raise await self._failure(asked, reply, home)
                        yield reply
                        memory.failures = 0
                        return
            except (aiohttp.ClientError, OSError) as error:
                if not home:  # The error may hold a signed address, and the forge itself is well.
                    raise Rejected(f"{url.host} cannot be reached.", 502) from None
                cause = one_line(str(error)) or "no answer"
                raise self._pause(f"{self._api.host} cannot be reached: {cause}", None) from None
        raise Rejected(f"{asked} was redirected to {url.host}, where the token may not go.", 302)

    async def _failure(self, asked: str, reply: aiohttp.ClientResponse, home: bool) -> Refusal:
        said, host = "", self._api.host
        with suppress(ValueError, LookupError, TypeError):
            error = json.loads(await reply.read())
            said = one_line(self.scrub(f"{error['message']} {error.get('errors') or ''}"), 300)
        if home:
            if (pause := pause_asked(reply.status, reply.headers, said, time.time())) is not None:
                return self._pause(f"{host} has asked cruxd to slow down", max(pause, 1))
            if reply.status >= 500:
                return self._pause(f"{host} answered HTTP {reply.status}", None)
        if reply.status == 401:
            return Rejected(f"{host} refuses the token. It may be revoked or expired.", 401)
        return Rejected(f"{host} refused {asked} with HTTP {reply.status}: {said}", reply.status)

    def _pause(self, cause: str, asked: float | None) -> ForgeDown:
        """Stops all requests for as long as the forge asked, and longer after each failure."""
        memory = self._memory
        seconds = max(asked or 0, min(2 ** min(memory.failures + 1, 20), _LONGEST_PAUSE))
        memory.failures += 1
        memory.paused_until, memory.paused_by = time.time() + seconds, self.scrub(f"{cause}.")
        return ForgeDown(memory.paused_by, seconds)


def _proxy_for(url: URL) -> str | None:
    """aiohttp's own look-up would also read ~/.netrc, whose password would clash with the token."""
    if urllib.request.proxy_bypass(url.host or ""):
        return None
    return urllib.request.getproxies().get(url.scheme)


def session() -> aiohttp.ClientSession:
    headers = {"Accept": "application/json", "User-Agent": f"cruxd/{__version__}"}
    return aiohttp.ClientSession(
        headers=headers, timeout=_TIMEOUT, cookie_jar=aiohttp.DummyCookieJar()
    )
