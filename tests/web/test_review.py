"""Reviewing, merging and sending back from the page, in Chromium, with a real daemon and repo."""

from playwright.sync_api import expect

from tests.support import github
from tests.support.repos import git
from tests.support.world import script, until
from tests.web.desk import CART, committing
from tests.web.phone import fits, press
from tests.web.visitors import HOSTILE


def worked(desk, files, **fields):
    """A thread whose worker has committed these files, and whose checks have settled."""
    item = desk.queue(*committing(files), **fields)
    desk.checked(item)
    return item


def files_on_main(desk):
    return git(desk.cwd, "ls-tree", "--name-only", "main").splitlines()


def test_a_diff_is_read_commented_on_and_sent_back_as_one_message(desk, open_page):
    odd_name = '"><img src=x onerror=alert(1)>.html'
    files = {
        odd_name: "\n".join(HOSTILE) + "\n" + "wide " * 200,
        "broken": "yes\n",
        "cart.py": CART.replace("total * 7", "subtotal * 7"),
        "large.py": "".join(f"n{n} = {n}\n" for n in range(3000)),
        "package-lock.json": "{}\n",
    }
    item = worked(desk, files)
    page = open_page()
    expect(page.locator(f"#failing #thread-{item} .pill")).to_have_text("failing")
    page.goto(f"/threads/{item}")
    expect(page.locator("#posts .log.failing")).to_contain_text("FAILED test_total")
    page.get_by_role("link", name="Review").tap()
    expect(page.locator("#diff")).to_be_visible()
    expect(page.locator(".log.failing")).to_have_text("FAILED test_total: expected <b>12</b>")
    expect(page.get_by_role("button", name="Merge", exact=True)).to_have_count(0)
    expect(page.locator(".file[open] .path")).to_have_text([odd_name, "broken", "cart.py"])
    expect(page.locator(".file").first).to_contain_text("<script>alert(1)</script>")
    expect(page.locator(".line .word").first).to_be_attached()
    assert page.locator("main :is(img, script, iframe)").count() == 0 and fits(page)

    # An update leaves open what the reader opened.
    page.get_by_text("The end of the output").click()
    desk.ask(desk.push())
    expect(page.locator("#pages .badge")).to_be_attached()
    expect(page.get_by_text("test_cart_60 PASSED")).to_be_visible()

    page.locator(".line.added", has_text="subtotal").tap()
    page.keyboard.type("Keep the total.")
    page.locator(".file summary", has_text="large.py").tap()
    page.locator(".line", has_text="n2999 =").tap()
    page.keyboard.type("Too many.")
    page.reload()
    expect(page.get_by_label("Your comment")).to_have_value("Keep the total.")
    page.get_by_text("Request changes").tap()
    page.get_by_label("What should change").fill(script("mark('told', brief)", "report()"))
    press(page, "Send to the worker")
    expect(page).to_have_url(f"/threads/{item}")
    told = desk.marked("told")
    for part in (
        "`cart.py`, line 30",
        "cart.subtotal * 7",
        "Keep the total.",
        "line 3000",
        "Too many",
    ):
        assert part in told
    assert sum("Too many" in text and "Keep the" in text for text in desk.said(item)) == 1


def test_each_decision_is_tied_to_the_commit_that_was_shown(desk, open_page):
    item = worked(desk, {"first.txt": "seen\n"})
    page = open_page(f"/threads/{item}/review")
    stale = open_page()
    stale.route("**/live", lambda route: None)
    stale.route("**/review?shown=*", lambda route: route.abort())
    stale.goto(f"/threads/{item}/review")
    expect(stale.locator(".line")).to_have_text("seen")
    desk.crux("say", item, script(*committing({"second.txt": "unseen\n"})))
    desk.checked(item)

    expect(page.locator("#superseded")).to_contain_text("There is a newer commit")
    expect(page.locator(".line")).to_have_text("seen")
    before = desk.said(item)
    press(stale, "Merge")
    expect(stale.locator(f"#merge-{item} .problem")).to_contain_text("newer commit")
    stale.get_by_text("Request changes").tap()
    stale.get_by_label("What should change").fill("All of it.")
    press(stale, "Send to the worker")
    expect(stale.locator(f"#changes-{item} .problem")).to_contain_text("newer commit")
    stale.get_by_label("More actions").tap()
    press(stale, "Open a pull request")
    expect(stale.locator(f"#more-{item} .problem")).to_contain_text("newer commit")
    stale.locator("#drop summary").tap()
    press(stale, "Drop this work")
    expect(stale.locator(f"#drop-{item} .problem")).to_contain_text("newer commit")
    assert desk.said(item) == before and "first.txt" not in files_on_main(desk)

    page.get_by_role("link", name="Show it").tap()
    expect(page.locator(".line")).to_have_text(["seen", "unseen"])
    page.get_by_label("More actions").tap()
    page.locator("#drop summary").dblclick()
    assert desk.show(item)["state"] == "idle"
    page.reload()
    page.get_by_label("More actions").tap()
    page.locator("#drop summary").tap()
    press(page, "Drop this work")
    until(lambda: desk.show(item)["state"] == "dropped")


def test_all_that_is_ready_is_merged_from_home_with_progress_that_outlasts_a_reload(
    desk, open_page
):
    items = [desk.queue(*committing({name: "x\n"})) for name in ("a.txt", "b.txt", "broken")]
    for item in items:
        desk.checked(item)
    page = open_page(f"/threads/{items[0]}")
    page.get_by_text("Close this thread").tap()
    expect(page.locator("#unmerged")).to_contain_text("Its work is not merged")
    page.get_by_role("link", name="Home").tap()
    expect(page.locator("#ready li")).to_have_count(2)
    (desk.home / "hold-tests").touch()
    press(page, "Merge all")
    expect(page.locator(".banner")).to_contain_text("Merging")
    page.reload()
    expect(page.locator(".banner")).to_contain_text("Merging")
    (desk.home / "hold-tests").unlink()
    expect(page.locator(".banner")).to_contain_text(f"#{items[1]} is merged into main")
    expect(page.locator("h1")).to_have_text("One thing needs you")
    assert {"a.txt", "b.txt", "broken"} & set(files_on_main(desk)) == {"a.txt", "b.txt"}
    assert [desk.show(item)["state"] for item in items] == ["done", "done", "idle"]


def test_sibling_attempts_stand_side_by_side_and_merging_one_drops_the_other(desk, open_page):
    task = script(*committing({"attempt.txt": "x\n"}))
    desk.crux("spawn", "--new", task, "--try", "claude:sonnet,claude:opus")
    second, first = (thread["id"] for thread in desk.api("GET", "/api/items"))
    page = open_page()
    expect(page.locator(".attempts .pill")).to_have_text(["ready", "ready"])
    expect(page.locator(f"#attempt-{second}")).to_contain_text("$0.01")
    left, right = (card.bounding_box() for card in page.locator(".attempts a").all())
    assert left["y"] == right["y"] and fits(page) and not page.locator("#ready").count()
    page.locator(f"#attempt-{second}").tap()
    page.get_by_label("More actions").tap()
    press(page, "Squash and merge")
    expect(page.locator(".banner")).to_contain_text("is merged into main")
    assert desk.show(first)["state"] == "dropped"
    assert len(git(desk.cwd, "log", "-1", "--format=%p", "main").split()) == 1


def test_a_pull_request_is_opened_from_the_review(desk, open_page, tmp_path):
    item = worked(desk, {"pulled.txt": "x\n"})
    page = open_page(f"/threads/{item}/review")
    page.get_by_label("More actions").tap()
    press(page, "Open a pull request")
    expect(page.locator(f"#more-{item} .problem")).to_contain_text("forge")
    with github.serving(desk.cwd, tmp_path) as hub:
        desk.env["HUB_TOKEN"] = github.TOKEN
        forge = {"forge": "github", "forge_url": hub.url, "forge_token": "HUB_TOKEN"}
        desk.configure(projects={"web": forge})
        desk.crux("daemon", "--restart")
        press(page, "Open a pull request")
        expect(page.locator("#pull")).to_contain_text("Pull request 1")
        page.reload()
        expect(page.locator("#pull .pill").first).to_have_text("open")
        assert git(hub.bare, "show", f"crux/{item}:pulled.txt") == "x"
