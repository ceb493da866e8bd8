"""A browser's side of the page, over plain HTTP, for the tests that need no script."""

import html
import os
import re

import aiohttp

from cruxd.protocol.web.operations import SignInLink
from cruxd.server import api
from cruxd.server.hub import OPERATOR
from cruxd.server.web import app as page

CHROMIUM_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    # Each window would otherwise load the browser's own toolbar, which costs more than the page.
    "--disable-features=InitialWebUI,PreloadTopChromeWebUI,WebUIOmniboxAimPopup,"
    "WebUIOmniboxFullPopup,WebUIOmniboxPopup,WebUIReloadButton,"
    "HttpsUpgrades,MediaRouter,OptimizationHints,PaintHolding,Translate",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
HOSTILE = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    "</textarea></div><form action=/threads><iframe src=/>",
    "[press](javascript:alert(1))",
    "[press](JaVa&#x53;cript:alert(1))",
    "<javascript:alert(1)>",
    "[press][r]\n\n[r]: data:text/html,x",
    "[press](/sign-out)",
    "![pixel](https://tracker.invalid/pixel.png)",
    "![pixel](data:image/png;base64,AAAA)",
    '[press](https://tracker.invalid/"onclick="alert(1) "a\\" onclick=\\"alert(1)")',
    '```ending" onclick="alert(1)\ncode\n```',
    "{{ 7 * 7 }} {% raw %}",
]


def page_app(office):
    app = api.application(office.hub, private=False)
    page.mount(app, office.hub)
    return app


def form_of(page, id):
    """A form's action and its hidden fields."""
    action, inside = re.search(
        rf'<form id="{id}"[^>]* action="(.*?)">(.*?)</form>', page, re.S
    ).groups()
    hidden = re.findall(r'<input type="hidden" name="(\w+)" value="(.*?)">', inside)
    return action, {name: html.unescape(value) for name, value in hidden}


class Visitor:
    def __init__(self, office, site):
        self.office, self.site, self.key = office, site, None
        self.http = aiohttp.ClientSession(site, cookie_jar=aiohttp.CookieJar(unsafe=True))

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await self.http.close()

    async def sign_in(self, caller=OPERATOR):
        link = (await self.office.do(SignInLink(), caller))["path"]
        return await self.post("/sign-in", link=link)

    def send(self, method, path, headers=None, **options):
        """Sends the session's key, as the page's script does. A header of None is left out."""
        headers = {"Origin": self.site, "Crux-Session": self.key} | (headers or {})
        given = {name: value for name, value in headers.items() if value}
        return self.http.request(method, path, headers=given, **options)

    async def get(self, path, status=200, headers=None):
        async with self.send("GET", path, headers) as response:
            text = await response.text()
        assert response.status == status, text
        return text

    async def post(self, path, /, status=200, headers=None, **form):
        form = {"key": os.urandom(8).hex()} | form
        async with self.send("POST", path, headers, data=form) as reply:
            assert reply.status == status, await reply.text()
            if reply.content_type == "application/json":
                self.key = (await reply.json()).get("session", self.key)
        return reply

    async def press(self, path, form_id, do, /, status=200, **typed):
        """Sends a form of the screen at `path`, with the hidden fields that it has now."""
        action, hidden = form_of(await self.get(path), form_id)
        return await (await self.post(action, status, do=do, **hidden | typed)).json()
