"""Takes a file from the browser, and gives one back as bytes that no browser will run."""

import base64

from aiohttp import web

from cruxd.protocol.messages.operations import Download, Upload
from cruxd.server.web.pages.visit import Visit


async def upload(visit: Visit) -> web.Response:
    data = base64.b64encode(await visit.request.read()).decode()
    return web.json_response(await visit.ask(Upload, **visit.given("name"), data=data))


async def download(visit: Visit) -> web.Response:
    file = await visit.ask(Download, **visit.given("attachment"))
    return web.Response(
        body=base64.b64decode(file["data"]),
        content_type="application/octet-stream",
        headers={"Content-Disposition": "attachment"},
    )
