"""The page in Chromium, at a phone's width, against the real daemon and the scripted agent."""

import http.server
import json
import re
import signal
import threading
import time
import urllib.error
import urllib.request
from pathlib import Path

import pytest
from playwright.sync_api import expect

import cruxd
from tests.support.world import script, until
from tests.web.phone import fits, lose_replies, middle_of, press
from tests.web.visitors import HOSTILE

PICTURE = Path(cruxd.__file__).parent / "server/web/static/icon.png"


@pytest.mark.parametrize("width", [390, 1280], ids=["phone", "desktop"])
def test_a_morning_on_the_page(desk, open_page, width):
    asking = desk.queue(
        "crux('need', '--item', item, '--kind', 'decide', 'Tabs or **spaces**?')", "report()"
    )
    page = open_page(width=width, permissions=["clipboard-read", "clipboard-write"])

    # Push a thread, and see its report arrive with no reload.
    page.get_by_role("link", name="Threads").click()
    page.get_by_label("A new thread").fill(
        script(f"until('{width}')", "report('It is **fixed**.')")
    )
    page.get_by_label("Project", exact=True).first.select_option("web")
    press(page, "Push and spawn")
    expect(page.locator(".run h2")).to_have_text("Running")
    page.evaluate("window.neverReloaded = true")
    (desk.home / str(width)).touch()
    expect(page.locator(".ending.is-reported strong")).to_have_text("fixed")
    assert page.evaluate("window.neverReloaded") and fits(page)
    press(page, "Copy the resume command")
    assert desk.wait(asking + 1)["session_id"] in page.evaluate("navigator.clipboard.readText()")

    # Answer a need in place, and cancel the run that the answer sets going.
    page.get_by_role("link", name="Home").click()
    page.get_by_label(f"Your answer on #{asking}").fill(answer := script("hang()"))
    press(page, "Answer")
    expect(page.get_by_role("heading", name="Nothing needs you")).to_be_visible()
    desk.running(asking)
    page.locator("#open a").click()
    page.get_by_text("Cancel this run").click()
    page.get_by_label("Why it is cancelled").fill("I changed my mind")
    page.reload()
    press(page, "Cancel run")
    expect(page.locator(".ending.is-cancelled")).to_contain_text("I changed my mind")

    # Carry on after the server is killed, with a half-typed message intact.
    box = page.get_by_label("Message")
    expect(box).to_have_attribute("placeholder", "Say what to do next")
    box.press_sequentially("Half a ")
    desk.daemon().send(signal.SIGKILL)
    expect(page.get_by_role("status")).to_contain_text("out of reach")
    desk.crux("activity", "--item", asking, "--actor", "lead-web", "Back again.")
    expect(page.locator(".bubble").last).to_contain_text("Back again.")
    expect(page.get_by_role("status")).to_be_empty()
    page.keyboard.type("thought")
    press(page, "Send")
    expect(page.locator(".bubble.mine").last).to_contain_text("Half a thought")
    expect(box).to_be_empty()
    assert desk.said(asking).count(answer) == desk.said(asking).count("Half a thought") == 1


def test_it_works_by_keyboard_alone(desk, open_page):
    desk.push()
    desk.api("POST", "/api/gate", paused=True)
    page = open_page()

    def tab_to(locator):
        locator.wait_for()
        for _ in range(60):
            page.keyboard.press("Tab")
            if locator.evaluate("element => element === document.activeElement"):
                return
        raise AssertionError(f"Tab never reached {locator}")

    def enter(locator):
        tab_to(locator)
        page.keyboard.press("Enter")

    enter(page.get_by_role("link", name="Threads"))
    tab_to(page.get_by_label("A new thread"))
    page.keyboard.type("A task.")
    enter(page.get_by_role("button", name="Push", exact=True))
    tab_to(page.get_by_label("Message"))
    page.keyboard.type("A message.")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".bubble").last).to_contain_text("A message.")
    enter(page.get_by_text("Close this thread"))
    enter(page.get_by_role("button", name="Done"))
    expect(page.locator("#about .pill")).to_have_text("done")
    enter(page.get_by_role("link", name="Projects"))
    enter(page.get_by_text("Sign this browser out"))
    enter(page.get_by_role("button", name="Sign out"))
    expect(page.locator("h1")).to_have_text("Sign in to cruxd")


def test_a_message_with_a_photo_waits_while_the_queue_is_paused_and_is_then_heard(desk, open_page):
    page = open_page("/queue")
    press(page, "Pause")
    expect(page.locator(".banner")).to_contain_text("The queue is paused")
    item = desk.queue("mark('brief', brief)", "report()")
    page.locator("#waiting a").click()
    drawing = b"<svg xmlns='http://www.w3.org/2000/svg' onload='alert(1)'/>"
    page.get_by_label("Attach a photo or a file").set_input_files(
        [
            {"name": "photo.png", "mimeType": "image/png", "buffer": PICTURE.read_bytes()},
            {"name": "<i>.svg.png", "mimeType": "image/svg+xml", "buffer": drawing},
            {"name": "film.mov", "mimeType": "video/quicktime", "buffer": bytes(9 << 20)},
        ]
    )
    expect(page.locator(f"#say-{item} .problem")).to_contain_text("film.mov is over the limit")
    page.get_by_label("Message").fill("Make it look like this.")
    page.reload()
    expect(page.locator(".chosen button")).to_have_text(["photo.png", "<i>.svg.png"])
    press(page, "Send")
    expect(page.locator(".receipt")).to_have_text("Not heard yet")
    expect(page.locator(".attachment canvas")).to_have_count(1)
    expect(page.locator(".chosen")).to_be_empty()
    press(page, "Release")
    expect(page.locator(".receipt")).to_have_text("Heard")
    assert "like this" in desk.marked("brief") and "photo.png" in desk.marked("brief")
    with page.expect_download() as saved:
        page.locator(".attachment", has_text=".svg").click()
    assert Path(saved.value.path()).read_bytes() == drawing


def test_only_what_is_ticked_is_allowed_and_the_worker_goes_on(desk, open_page):
    denials = [{"tool_name": name, "tool_input": {}} for name in ("WebSearch", "mcp__figma__read")]
    item = desk.queue(f"report(permission_denials={denials!r})")
    page = open_page()
    page.get_by_label("Use WebSearch").uncheck()
    press(page, "Allow")
    expect(page.locator(f"#thread-{item}")).to_be_visible()
    [allowed] = [text for text in desk.said(item) if text.startswith("Now allowed")]
    assert "mcp__figma__read" in allowed and "WebSearch" not in allowed


def test_always_allow_is_saved_for_the_project(desk, open_page):
    denials = [{"tool_name": "mcp__linear__read", "tool_input": {}}]
    item = desk.queue(f"report(permission_denials={denials!r})")
    page = open_page(f"/threads/{item}")
    press(page, "Always allow")
    expect(page.locator("#toast")).to_contain_text("Allowed for this project")
    assert "mcp__linear__read" in (desk.config_dir / "config.toml").read_text()


def test_the_queue_has_live_cost_the_windows_and_the_schedules(desk, open_page):
    desk.configure(worker={"output_format": "stream-json"})
    usage = {"input_tokens": 1_000_000, "output_tokens": 0}
    message = {"id": "m", "model": "claude-sonnet-4-5", "usage": usage, "content": "Thinking."}
    limits = {"status": "allowed", "rateLimitType": "five_hour", "utilization": 0.42}
    events = [
        {"type": "assistant", "message": message},
        {"type": "rate_limit_event", "rate_limit_info": limits | {"resetsAt": time.time() + 3600}},
    ]
    printing = (f"print({json.dumps(event)!r}, flush=True)" for event in events)
    desk.push()
    page = open_page("/queue", timezone_id="Asia/Tokyo")
    page.get_by_text("Add a schedule").tap()
    page.get_by_label("The task").fill(script(*printing, "until('paid')", "report()"))
    page.get_by_label("Its name").fill("nightly")
    page.get_by_label("Project", exact=True).select_option("web")
    page.get_by_label("Time", exact=True).fill("03:15")
    page.reload()
    press(page, "Add")
    expect(page.locator("#schedule-nightly")).to_contain_text(re.compile("3:15.*Asia/Tokyo"))
    press(page, "Pause it")
    expect(page.locator("#schedule-nightly .pill")).to_have_text("paused")
    press(page, "Run now")
    expect(page.locator(".run header")).to_contain_text(re.compile(r"sonnet.*\$[1-9].* so far"))
    (desk.home / "paid").touch()
    page.get_by_role("link", name="Queue").tap()
    expect(page.locator("#windows")).to_contain_text("42% used")
    expect(page.locator("#schedule-nightly")).to_contain_text("last #")
    page.get_by_text("Remove this schedule").tap()
    press(page, "Remove nightly")
    expect(page.locator("#no-schedules")).to_be_visible()


def test_a_double_tap_confirms_only_the_need_that_was_under_the_finger(desk, open_page):
    item = desk.push()
    for name in ("A", "B"):
        desk.ask(item, "secret", f"Put key {name} in place.")
    page = open_page()
    place = middle_of(page.get_by_role("button", name="It is in place").first)
    # The second tap comes in the very frame in which the other need has slid into that place.
    page.evaluate(
        """([x, y]) => addEventListener("shown", function tap() {
            if (document.querySelectorAll(".need").length > 1) return;
            removeEventListener("shown", tap);
            requestAnimationFrame(() => {
                const under = document.elementFromPoint(x, y);
                const tap = new MouseEvent("click", {bubbles: true, cancelable: true, detail: 2});
                window.second = {on: under.textContent, acted: under.dispatchEvent(tap)};
            });
        })""",
        place,
    )
    page.touchscreen.tap(*place)
    second = until(lambda: page.evaluate("window.second"))
    assert second == {"on": "It is in place", "acted": False} and len(desk.show(item)["needs"]) == 1
    press(page, "It is in place")
    until(lambda: not desk.show(item)["needs"])


def test_cancel_on_a_stale_page_spares_the_newer_run_and_says_why(desk, open_page):
    item = desk.queue("hang()")
    desk.running(item)
    page = open_page()
    page.route("**/live", lambda route: None)
    page.goto(f"/threads/{item}")
    page.get_by_text("Cancel this run").click()
    desk.crux("cancel", item, "--note", "Once more.")
    desk.wait(item)
    newer = desk.json("spawn", item)["run"]
    press(page, "Cancel run")
    expect(page.locator("#toast")).to_contain_text("has ended")
    assert desk.running(item)["run"] == newer


def test_the_first_tap_outside_the_empty_box_lands(desk, open_page):
    item = desk.push()
    page = open_page("/threads")
    page.get_by_label("A new thread").tap()
    page.touchscreen.tap(*middle_of(page.locator(f"#thread-{item} a")))
    expect(page).to_have_url(f"/threads/{item}")


def test_signing_in_outlasts_a_double_tap_a_lost_reply_and_a_reload(open_page):
    page = open_page(sign_in=False)
    lose_replies(page)
    page.get_by_role("button", name="Sign in").dblclick()
    expect(page.locator(".problem")).to_contain_text("safe to send this again")
    page.unroute_all(behavior="wait")
    page.context.clear_cookies()
    page.reload()
    network = page.context.new_cdp_session(page)
    slow = {"offline": False, "latency": 120, "downloadThroughput": -1, "uploadThroughput": -1}
    network.send("Network.emulateNetworkConditions", slow)
    page.get_by_role("button", name="Sign in").dblclick(delay=40)
    expect(page.get_by_role("heading", name="Nothing needs you")).to_be_visible()


def test_a_draft_is_the_whole_form_and_is_sent_once_whatever_is_lost(desk, open_page):
    for project in ("api", "shop"):
        desk.push(project=project)
    page = open_page("/threads?project=api")
    page.get_by_label("A new thread").fill("Only once.")
    page.locator("#push-project").select_option("shop")
    page.reload()
    expect(page.locator("#push-project")).to_have_value("shop")

    desk.api("POST", "/api/web/sign-out")
    desk.push("News.")
    page.get_by_label("Sign-in link").fill(desk.site + desk.link())
    press(page, "Sign in")

    expect(page.get_by_label("A new thread")).to_have_value("Only once.")
    lose_replies(page)
    press(page, "Push and spawn")
    expect(page.locator("#push .problem")).to_contain_text("safe to send this again")
    desk.push("More news.")
    expect(page.locator("#push .problem")).to_contain_text("The server is back")
    page.unroute_all(behavior="wait")
    page.reload()
    press(page, "Push and spawn")
    expect(page.locator("h1")).to_have_text("Only once.")
    assert [run["project"] for run in desk.api("GET", "/api/runs")] == ["shop"]
    page.go_back()
    expect(page.get_by_label("A new thread")).to_be_empty()


def test_after_back_the_filters_agree_with_the_list(desk, open_page):
    desk.push("Paint the shed.")
    page = open_page("/threads")
    page.get_by_label("Search").fill("nothing-like-it")
    page.get_by_label("State").select_option("died")
    expect(page.get_by_text("No thread matches.")).to_be_visible()
    page.go_back()
    expect(page.locator("#rows .title")).to_have_text(["Paint the shed."])
    expect(page.get_by_label("State")).to_have_value("open")
    expect(page.get_by_label("Search")).to_be_empty()


def test_an_answer_being_typed_stays_in_its_box_as_other_needs_come_and_go(desk, open_page):
    first, second, third = (desk.push(f"Task {n}.") for n in (1, 2, 3))
    desk.ask(first)
    desk.ask(second)
    page = open_page()
    page.get_by_label(f"Your answer on #{second}").press_sequentially("The sec")
    desk.ask(third)
    desk.crux("answer", first, "The first.")
    expect(page.locator(".need h2")).to_have_text(["Task 3.", "Task 2."])
    page.keyboard.type("ond.")
    page.keyboard.press("Control+Enter")
    until(lambda: "The second." in desk.said(second))


def test_a_frozen_daemon_does_not_look_live(desk, open_page):
    page = open_page()
    page.clock.install()
    with page.expect_response("**/live"):
        page.reload()
    desk.daemon().send(signal.SIGSTOP)
    try:
        until(lambda: page.clock.fast_forward(13_000) or page.get_by_role("status").inner_text())
        expect(page.get_by_role("status")).to_contain_text("This is how things stood at")
    finally:
        desk.daemon().send(signal.SIGCONT)
    expect(page.get_by_role("status")).to_be_empty()


def test_the_cookie_that_another_port_receives_opens_nothing(desk, open_page):
    cookies = []

    class DevServer(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            cookies.append(self.headers["Cookie"])
            self.send_error(404)

    item, page = desk.push("A private matter."), open_page()
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), DevServer) as dev:
        threading.Thread(target=dev.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{dev.server_port}/")
        dev.shutdown()
    assert cookies[0].startswith("crux-") and page.evaluate("localStorage.length") == 0
    stolen = urllib.request.Request(f"{desk.site}/threads/{item}", headers={"Cookie": cookies[0]})
    with pytest.raises(urllib.error.HTTPError, match="401"):
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(stolen)
    page.goto(f"/threads/{item}")
    expect(page.locator("h1")).to_have_text("A private matter.")


def test_it_needs_nothing_that_an_older_safari_lacks_and_has_a_manifest(desk, open_page):
    item, page = desk.push(), open_page()
    page.add_init_script(
        """const Whole = FormData;
        window.FormData = class extends Whole { constructor(form) { super(form); } };
        delete AbortSignal.timeout;
        delete HTMLFormElement.prototype.requestSubmit;"""
    )
    page.goto(f"/threads/{item}")
    page.get_by_text("Close this thread").click()
    press(page, "Drop")
    expect(page.locator("#about .pill")).to_have_text("dropped")
    manifest = page.context.new_cdp_session(page).send("Page.getAppManifest")
    assert not manifest["errors"] and json.loads(manifest["data"])["display"] == "standalone"
    for icon in json.loads(manifest["data"])["icons"]:
        assert page.request.get(icon["src"]).headers["content-type"] == icon["type"]


def test_hostile_text_is_inert_on_every_page_and_in_a_workers_progress(desk, open_page):
    desk.configure(worker={"output_format": "stream-json"})
    table = "| File | Why |\n|---|---|\n| `src/checkout/cart/totals/rounding.py` | " + "word " * 20
    tag, report = HOSTILE[1], "\n\n".join([*HOSTILE, table])
    line = json.dumps({"type": "assistant", "message": {"content": tag}})
    item = desk.queue(
        f"print({line!r}, flush=True)",
        f"crux('need', '--item', item, '--kind', 'desk', '--status', {tag!r}, {report!r})",
        "until('go')",
        f"report({report!r})",
        title=tag,
    )
    page = open_page(f"/threads/{item}")
    expect(page.locator("#progress li").first).to_contain_text(tag)
    (desk.home / "go").touch()
    expect(page.locator(".ending")).to_contain_text("<script>alert(1)</script>")
    assert page.locator(".ending td").last.bounding_box()["width"] > 180
    for path in (f"/threads/{item}", "/", "/threads", "/timeline"):
        page.goto(path)
        expect(page.locator("main")).to_contain_text(tag)
        unwanted = "script, img, iframe, [onclick], [onerror], .prose a:not([href^='https:'])"
        assert page.locator("main").locator(unwanted).count() == 0 and fits(page)
