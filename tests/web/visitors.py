"""A browser's side of the page, over plain HTTP, for the tests that need no script."""

import os

import aiohttp

from cruxd.protocol.web.operations import SignInLink
from cruxd.server import api
from cruxd.server.hub import OPERATOR
from cruxd.server.web import app as page

CHROMIUM_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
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


class Visitor:
    def __init__(self, office, site):
        self.office, self.site = office, site
        self.http = aiohttp.ClientSession(site, cookie_jar=aiohttp.CookieJar(unsafe=True))

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await self.http.close()

    async def sign_in(self, caller=OPERATOR):
        link = (await self.office.do(SignInLink(), caller))["path"]
        return await self.post("/sign-in", link=link)

    async def get(self, path, status=200, headers=None):
        async with self.http.get(path, headers=headers) as response:
            text = await response.text()
        assert response.status == status, text
        return text

    async def post(self, path, /, status=303, headers=None, **form):
        """A header given as None is left out."""
        headers = {k: v for k, v in ({"Origin": self.site} | (headers or {})).items() if v}
        form = {"key": os.urandom(8).hex()} | form
        async with self.http.post(path, data=form, headers=headers, allow_redirects=False) as reply:
            assert reply.status == status, await reply.text()
            await reply.read()
        return reply
