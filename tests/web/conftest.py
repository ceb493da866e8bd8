import shutil
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from aiohttp.test_utils import TestServer

from tests.web.desk import Desk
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


@pytest.fixture(scope="module")
def shared_desk(tmp_path_factory):
    with closing(Desk(tmp_path_factory.mktemp("desk") / "home")) as desk:
        yield desk


@pytest.fixture
def desk(shared_desk):
    """A daemon and a repo, which the tests of one module share. Each leaves no thread open."""
    yield shared_desk
    shared_desk.clear()


@pytest.fixture
def open_page(browser, desk):
    """Signs a new phone in. A script error, a breach of the policy or an outside request fails."""
    contexts, faults = [], []

    def only_loopback(request):
        if urlsplit(request.url.removeprefix("blob:")).hostname != "127.0.0.1":
            faults.append(request.url)

    def open_page(path="/", width=390, sign_in=True, site=None, **options):
        size, site = {"width": width, "height": 800}, site or desk.site
        phone = {"has_touch": True, "is_mobile": True} if width < 600 else {}
        options |= phone | {"reduced_motion": "reduce"}  # A spinner would keep a core busy.
        contexts.append(browser.new_context(base_url=site, viewport=size, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda m: "Content Security Policy" in m.text and faults.append(m.text))
        page.on("request", only_loopback)
        if not sign_in:
            page.goto(desk.link())
            return page
        # This is what the Sign in button does, without the two screens that it takes.
        form = {"link": desk.link(), "key": "attempt"}
        key = page.request.post("/sign-in", form=form, headers={"Origin": site}).json()["session"]
        page.add_init_script(
            f"if (origin === {site!r} && !sessionStorage.begun)"
            f" sessionStorage.begun = localStorage.session = {key!r}"
        )
        page.goto(path)
        page.get_by_role("navigation").wait_for()
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults
