"""The page in Chromium, against the real daemon and the scripted agent."""

import json
import re
import signal

import pytest
from playwright.sync_api import expect

from tests.support.receiver import Receiver
from tests.support.world import script, until
from tests.web.visitors import HOSTILE


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def go(page, path):
    page.goto(re.match(r"http://[^/]+", page.url)[0] + path)


def said(world, item):
    return [activity["text"] for activity in world.json("show", item)["activities"]]


@pytest.mark.parametrize("width", [390, 1280], ids=["phone", "desktop"])
def test_a_morning_on_the_page(world, open_page, width):
    world.spawn(
        "crux('need', '--item', item, '--kind', 'decide', 'Tabs or **spaces**?')",
        "report()",
    )
    page = open_page(width, permissions=["clipboard-read", "clipboard-write"])

    # Push a thread, and see its report arrive with no reload.
    page.get_by_role("link", name="Threads").click()
    page.get_by_label("A new thread").fill(script("until('go')", "report('It is **fixed**.')"))
    page.get_by_label("Project", exact=True).first.select_option("web")
    press(page, "Push and spawn")
    expect(page.locator(".run h2")).to_have_text("Running")
    page.evaluate("window.neverReloaded = true")
    (world.home / "go").touch()
    expect(page.locator(".ending.is-reported strong")).to_have_text("fixed")
    assert page.evaluate("window.neverReloaded")
    assert page.evaluate("document.documentElement.scrollWidth") == width
    press(page, "Copy the resume command")
    assert world.wait(2)["session_id"] in page.evaluate("navigator.clipboard.readText()")

    # Answer a need in place, and cancel the run that the answer sets going.
    page.get_by_role("link", name="Home").click()
    page.get_by_label("Your answer on #1").fill(answer := script("hang()"))
    press(page, "Answer")
    expect(page.get_by_role("heading", name="Nothing needs you")).to_be_visible()
    world.running(1)
    page.locator("#open a").click()
    page.get_by_text("Cancel this run").click()
    page.get_by_label("Why it is cancelled").fill("I changed my mind")
    press(page, "Cancel run")
    expect(page.locator(".ending.is-cancelled")).to_contain_text("I changed my mind")

    # Carry on after the server is killed, with a half-typed reply intact.
    reply = page.get_by_label("Reply")
    reply.press_sequentially("Half a ")
    world.daemon().send(signal.SIGKILL)
    expect(page.get_by_role("status")).to_contain_text("out of reach")
    world.crux("activity", "--item", 1, "--actor", "lead-web", "Back again.")
    expect(page.locator(".bubble").last).to_contain_text("Back again.")
    expect(page.get_by_role("status")).to_be_empty()
    page.keyboard.type("thought")
    press(page, "Reply")
    expect(page.locator(".bubble.mine").last).to_contain_text("Half a thought")
    expect(reply).to_be_empty()
    assert said(world, 1).count(answer) == said(world, 1).count("Half a thought") == 1


def test_a_push_links_to_its_thread_on_the_page(world, open_page):
    page = open_page()
    with Receiver() as receiver:
        public_url = world.json("web")["server"] + "/"
        world.configure(server={"public_url": public_url}, push={"urls": [receiver.url("phone")]})
        world.spawn("fail('It broke.')")
        [push] = until(lambda: receiver.got("phone"))
    page.goto(push["message"].splitlines()[-1])
    expect(page.locator(".ending.is-died")).to_contain_text("It broke.")


def test_it_works_by_keyboard_alone(world, open_page):
    page = open_page(390)

    def tab_to(locator):
        locator.wait_for()
        page.wait_for_load_state()
        for _ in range(30):
            page.keyboard.press("Tab")
            if locator.evaluate("element => element === document.activeElement"):
                return
        raise AssertionError(f"Tab never reached {locator}")

    tab_to(page.get_by_role("link", name="Threads"))
    page.keyboard.press("Enter")
    tab_to(page.get_by_label("A new thread"))
    page.keyboard.type("A task.")
    page.keyboard.press("Tab")
    page.keyboard.type("web\n")
    tab_to(page.get_by_label("Reply"))
    page.keyboard.type("A reply.")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".bubble").last).to_contain_text("A reply.")
    tab_to(page.get_by_text("Close this thread"))
    page.keyboard.press("Enter")
    tab_to(page.get_by_role("button", name="Done"))
    page.keyboard.press("Enter")
    expect(page.locator("#about .pill")).to_have_text("done")
    tab_to(page.get_by_role("button", name="Sign out"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading")).to_have_text("Sign in to cruxd")


def test_a_draft_outlasts_a_refusal_a_lost_reply_a_reload_and_a_sign_out(world, open_page):
    world.crux("push", "A task.")
    page = open_page()
    go(page, "/threads/1")
    press(page, "Reply")
    expect(page.locator("#reply-1 .problem")).to_contain_text("is empty")
    reply = page.get_by_label("Reply")
    reply.fill("Only once.")
    page.reload()

    world.crux("web", "--sign-out")
    world.crux("activity", "--item", 1, "News.")
    page.get_by_label("Sign-in link").fill(world.json("web")["url"])
    press(page, "Sign in")
    expect(reply).to_have_value("Only once.")

    def lose_the_reply(route):
        if route.request.method == "POST":
            route.fetch()
            return route.abort()
        route.fallback()

    page.route("**/threads/1", lose_the_reply)
    press(page, "Reply")
    expect(page.locator("#reply-1 .problem")).to_contain_text("safe to send this again")
    expect(page.locator(".bubble").last).to_contain_text("Only once.")
    page.unroute_all(behavior="wait")
    press(page, "Reply")
    expect(reply).to_be_empty()
    assert said(world, 1) == ["News.", "Only once."]


def test_an_answer_being_typed_stays_in_its_box_as_other_needs_come_and_go(world, open_page):
    def ask(item):
        world.crux("push", f"Task {item}.")
        world.crux("need", "--item", item, "--kind", "answer", "--actor", "lead-web", "Which?")

    ask(1)
    ask(2)
    page = open_page()
    page.get_by_label("Your answer on #2").press_sequentially("The sec")
    ask(3)
    world.crux("answer", 1, "The first.")
    expect(page.locator(".need h2")).to_have_text(["Task 2.", "Task 3."])
    page.keyboard.type("ond.")
    page.keyboard.press("Control+Enter")
    until(lambda: "The second." in said(world, 2))


def test_hostile_text_is_inert_on_every_page_and_in_a_workers_progress(world, open_page):
    world.configure(worker={"output_format": "stream-json"})
    tag, report = HOSTILE[1], "\n\n".join(HOSTILE)
    line = json.dumps({"type": "assistant", "message": {"content": tag}})
    world.spawn(
        f"print({line!r}, flush=True)",
        f"crux('need', '--item', item, '--kind', 'desk', '--status', {tag!r}, {report!r})",
        "until('go')",
        f"report({report!r})",
        flags=("--title", tag),
    )
    page = open_page()
    go(page, "/threads/1")
    expect(page.locator("#progress li").first).to_have_text(tag)
    (world.home / "go").touch()
    expect(page.locator(".ending")).to_contain_text("<script>alert(1)</script>")
    for path in ("/threads/1", "/", "/threads", "/timeline"):
        go(page, path)
        expect(page.locator("main")).to_contain_text(tag)
        unwanted = "script, img, iframe, [onclick], [onerror], .prose a:not([href^='https:'])"
        assert page.locator("main").locator(unwanted).count() == 0
