"""The page's routes, and the checks that every request to them passes."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import anyio
import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from cruxd import __version__
from cruxd.protocol.hosts.operations import Hosts
from cruxd.server.hub import Hub
from cruxd.server.web import guard, sessions
from cruxd.server.web.pages import actions, attachments, forms, home, live, review, thread, views
from cruxd.server.web.pages.visit import Page, Visit
from cruxd.server.web.queries import BACKLOG
from cruxd.server.web.rendering.html_cache import HtmlCache
from cruxd.system.errors import Refusal, Unreachable

log = structlog.get_logger()

View = Callable[[Visit], Awaitable[Page | web.StreamResponse]]

_STATIC = Path(__file__).with_name("static")
_STATIC_FILES = sorted(path.name for path in _STATIC.iterdir())
_ITEM = r"/threads/{item:\d+}"
_VIEWS: dict[str, View] = {
    "/": home.screen,
    "/threads": views.threads,
    _ITEM: thread.screen,
    _ITEM + r"/posts/{post:\d{1,18}}": thread.post,
    _ITEM + "/review": review.screen,
    _ITEM + "/review/lines": review.lines,
    _ITEM + "/progress": live.progress,
    "/attachments/{attachment}": attachments.download,
    "/queue": views.queue,
    "/projects": views.projects,
    "/board": views.board,
    "/timeline": views.timeline,
    "/live": live.news,
}
_SECURE_COOKIE = "__Host-crux"
_KEY_HEADER = "Crux-Session"


def mount(app: web.Application, hub: Hub) -> None:
    site = _Site(hub)
    routes: list[tuple[str, str, Handler]] = [
        *(("GET", path, partial(site.show, view)) for path, view in _VIEWS.items()),
        ("POST", "/threads", site.submit),
        ("POST", "/attachments", partial(site.show, attachments.upload)),
        ("POST", "/queue", site.submit),
        ("POST", _ITEM, site.submit),
        ("GET", "/sign-in/{code}", site.offer_sign_in),
        ("POST", "/sign-in", site.sign_in),
        ("POST", "/sign-out", site.sign_out),
        ("GET", r"/static/{name:[a-z]+\.[a-z]+}", _static),
        ("GET", "/{anything:(?!api/).*}", partial(site.show, _nowhere)),
    ]
    for method, path, handler in routes:
        app.router.add_route(method, path, partial(site.guarded, handler))
    app.on_response_prepare.append(_add_headers)


async def _add_headers(_request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(guard.HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")


async def _static(request: web.Request) -> web.StreamResponse:
    path = _STATIC / request.match_info["name"]
    return web.FileResponse(path, headers={"Cache-Control": "no-cache"})


async def _nowhere(_visit: Visit) -> Page:
    raise Refusal("There is no such page.", "not_found")


def _plain_cookie(request: web.Request) -> str:
    """Names the cookie for the port: browsers share cookies among all the ports of a host."""
    return "crux-" + "".join(filter(str.isdecimal, request.host.rpartition(":")[2]))


def _wants_json(request: web.Request) -> bool:
    return request.method == "POST" or request.headers.get("Accept") == "application/json"


def _fill(template: str, values: dict[str, object]) -> str:
    from cruxd.server.web.pages.templating import TEMPLATES

    return TEMPLATES.get_template(f"{template}.html").render(values)


class _Site:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._markdown = HtmlCache("commonmark")
        self._syntax = HtmlCache("syntax")

    async def guarded(self, handler: Handler, request: web.Request) -> web.StreamResponse:
        public_url, host = self._hub.config().server.public_url, request.headers.get("Host", "")
        try:
            guard.check_host(host, request.get_extra_info("sockname", [None])[0], public_url)
        except Refusal as refusal:
            return web.Response(text=f"{refusal}\n", status=refusal.status)
        try:
            if request.method != "GET":
                guard.check_origin(request.headers.get("Origin"), host, public_url)
            return await handler(request)
        except Refusal as refusal:
            return await self._trouble(request, str(refusal), refusal.status)
        except Unreachable as trouble:
            return await self._trouble(request, str(trouble), 503)

    async def _trouble(self, request: web.Request, message: str, status: int) -> web.Response:
        if _wants_json(request):
            return web.json_response({"error": message}, status=status)
        if status == 401:
            values = {"code": None, "message": message}
            return await self._html(request, Page("sign_in", values), status=status)
        return await self._html(request, Page("trouble", {"message": message}), status=status)

    async def _html(self, request: web.Request, page: Page, *, status: int = 200) -> web.Response:
        values = {
            "needs_open": 0,
            "hosts": [],
            **page.values,
            "rendered": await self._markdown.render(page.markdown),
            "path": request.path,
            "static": _STATIC_FILES,
            "version": __version__,
        }
        html = await anyio.to_thread.run_sync(_fill, page.template, values)
        return web.Response(text=html, content_type="text/html", status=status)

    async def _visit(self, request: web.Request) -> Visit:
        cookies = request.cookies
        cookie = cookies.get(_SECURE_COOKIE) or cookies.get(_plain_cookie(request), "")
        secret = sessions.Secret(cookie, request.headers.get(_KEY_HEADER, ""))
        caller = await sessions.caller_of(self._hub, secret)
        return Visit(request, self._hub, caller, secret, self._syntax)

    async def show(self, view: View, request: web.Request) -> web.StreamResponse:
        visit = await self._visit(request)
        page = await view(visit)
        if not isinstance(page, Page):
            return page
        backlog = await self._hub.db.transact(
            visit.caller.account, lambda tx: tx.one(BACKLOG), writes=False
        )
        everywhere = {"needs_open": backlog.needs, "hosts": await visit.ask(Hosts)}
        return await self._html(request, replace(page, values={**everywhere, **page.values}))

    async def submit(self, request: web.Request) -> web.Response:
        form = forms.Form(await self._visit(request), await forms.read(request))
        return web.json_response(await actions.carry_out(form))

    async def offer_sign_in(self, request: web.Request) -> web.Response:
        """Shows a button that uses the link up. A GET must not: chat apps fetch it to preview."""
        values = {"code": request.match_info["code"], "message": None}
        return await self._html(request, Page("sign_in", values))

    async def sign_in(self, request: web.Request) -> web.Response:
        form = await forms.read(request.clone(client_max_size=4096))
        code = form.get("link", "").strip().rpartition("/")[2]
        secret = await sessions.begin(self._hub, code, form.get("key", ""))
        log.info("signed_in")
        response = web.json_response({"session": secret.key})
        secure = request.headers["Origin"].startswith("https:")
        response.set_cookie(
            _SECURE_COOKIE if secure else _plain_cookie(request),
            secret.cookie,
            max_age=sessions.SESSION_LIFE,
            secure=secure,
            httponly=True,
            samesite="Lax",  # so that a notification's link opens signed in
        )
        return response

    async def sign_out(self, request: web.Request) -> web.Response:
        visit = await self._visit(request)
        await sessions.end(self._hub, visit.caller, visit.secret)
        response = web.json_response({"signed_out": True, "location": "/"})
        response.del_cookie(_SECURE_COOKIE, secure=True)
        response.del_cookie(_plain_cookie(request))
        return response
