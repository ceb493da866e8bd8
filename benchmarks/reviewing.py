"""Times the review screen of a large diff, in Chromium at a phone's width, with a real daemon."""

import shutil
import statistics
from contextlib import closing

from playwright.sync_api import sync_playwright

from tests.support.repos import commit
from tests.web.desk import Desk
from tests.web.visitors import CHROMIUM_FLAGS

SIZES = ((5, 10), (200, 25), (1000, 25))  # files, and the changed lines of each
_ROUNDS = 3
# Resolves to the milliseconds from the tap to the frame after which the selector first matches.
_TAP = """selectors => new Promise(resolve => {
    const began = performance.now(), times = [];
    const check = () => requestAnimationFrame(() => {
        if (!document.querySelector(selectors[times.length])) return check();
        setTimeout(() => {
            times.push(performance.now() - began);
            times.length < selectors.length ? check() : resolve(times);
        });
    });
    document.querySelector("#work a.button").click();
    check();
})"""


def _source(file, lines, version):
    rows = (f'price_{n} = rate("<b>{file}</b>", {version})  # line {n}\n' for n in range(lines))
    return "".join(rows)


def _task(files, lines, version):
    """A worker that rewrites the last lines of each file, adding and removing `lines` in all."""
    return (
        f"paths = [Path(f'src/{files}/file_{{n}}.py') for n in range({files})]",
        "texts = {path: path.read_text().splitlines(True) for path in paths}",
        f"new = lambda rows: [row.replace(', 0)', ', {version})') for row in rows[-{lines // 2}:]]",
        f"more = ['done = True\\n'] * {lines % 2}",
        f"[p.write_text(''.join(r[:-{lines // 2}] + new(r) + more)) for p, r in texts.items()]",
        "sh('git commit -qam Work')",
        "report()",
    )


def measure(scratch):
    with closing(Desk(scratch / "home")) as desk, sync_playwright() as playwright:
        chromium = shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
        page = browser.new_page(base_url=desk.site, viewport={"width": 390, "height": 800})
        page.goto(desk.link())
        page.get_by_role("button", name="Sign in").click()
        page.get_by_role("navigation").wait_for()
        rows = []
        for files, lines in SIZES:
            sources = {f"src/{files}/file_{n}.py": _source(n, 40, 0) for n in range(files)}
            commit(desk.cwd, sources)
            times = []
            for version in range(1, _ROUNDS + 1):  # Each round has a diff that no cache has seen.
                item = desk.queue(*_task(files, lines, version))
                desk.checked(item)
                page.goto(f"/threads/{item}")
                page.locator("#work a.button").wait_for()
                times.append(page.evaluate(_TAP, [".line", ".line span"]))
                assert (
                    page.locator(".file").count() == files and not page.locator(".line b").count()
                )
                desk.api("POST", f"/api/items/{item}/done", drop=True)
            medians = map(statistics.median, zip(*times, strict=True))
            rows.append([f"{files * lines:,} lines in {files:,} files", *map(float, medians)])
    return ["Milliseconds from the tap on Review", "First screen", "In colour"], rows
