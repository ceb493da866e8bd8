import shutil
from urllib.parse import urlsplit

import pytest
from aiohttp.test_utils import TestServer

from tests.web.visitors import CHROMIUM_FLAGS, Visitor, page_app


@pytest.fixture
async def site(office):
    """The office's page, on a loopback port."""
    async with TestServer(page_app(office)) as server:
        yield f"http://127.0.0.1:{server.port}"


@pytest.fixture
async def stranger(office, site):
    async with Visitor(office, site) as visitor:
        yield visitor


@pytest.fixture
async def visitor(office, site):
    async with Visitor(office, site) as visitor:
        await visitor.sign_in()
        yield visitor


# Playwright runs an event loop of its own, which must be gone before an async test begins.
@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


@pytest.fixture
def open_page(browser, world):
    """Signs a new tab in. A script error, a breach of the policy or an outside request fails."""
    contexts, faults = [], []

    def only_loopback(request):
        if urlsplit(request.url).hostname != "127.0.0.1":
            faults.append(request.url)

    def open_page(width=390, **options):
        contexts.append(browser.new_context(viewport={"width": width, "height": 800}, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda m: "Content Security Policy" in m.text and faults.append(m.text))
        page.on("request", only_loopback)
        page.goto(world.json("web", "--port", 0)["url"])
        page.get_by_role("button", name="Sign in").press("Enter")
        page.get_by_role("navigation").wait_for()
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults
