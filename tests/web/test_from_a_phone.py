"""The main path in two engines, from the link in a push, through a real nginx with HTTPS."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.receiver import Receiver
from tests.support.repos import git
from tests.support.world import script, until
from tests.web import webkit
from tests.web.desk import committing

MANUAL = Path(__file__).parents[2] / "docs/page.md"


@pytest.fixture(scope="module")
def public_url(shared_desk, tmp_path_factory):
    """nginx, configured as the manual says, but on loopback and with a certificate of its own."""
    if not (nginx := shutil.which("nginx") or shutil.which("/usr/sbin/nginx")):
        pytest.skip("nginx is not installed")
    folder, port = tmp_path_factory.mktemp("nginx"), webkit.free_port()
    certify = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=crux -keyout crux.key -out crux.pem"
    )
    subprocess.run(certify.split(), cwd=folder, check=True, capture_output=True)
    server = re.search(r"```nginx\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    server = server.replace("443", f"127.0.0.1:{port}").replace("/etc/ssl", str(folder))
    server = server.replace("http://127.0.0.1:7420", shared_desk.site)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temporary = " ".join(f"{kind}_temp_path {kind};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {}\n"
        f"http {{ access_log off; {temporary} {server} }}"
    )
    with webkit.serving([nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"], port):
        yield f"https://127.0.0.1:{port}"


class Chromium:
    """The same few moves as `webkit.WebKit` has."""

    def __init__(self, page):
        self.open, self.evaluate = page.goto, page.evaluate
        self.find = lambda xpath: page.locator(f"xpath={xpath}").first.wait_for()
        self.tap = lambda xpath: page.locator(f"xpath={xpath}").first.tap()
        self.type = lambda xpath, text: page.locator(f"xpath={xpath}").first.fill(text)


@pytest.fixture(params=["chromium", "webkit"])
def phone(request, public_url, tmp_path):
    if request.param == "chromium":
        open_page = request.getfixturevalue("open_page")
        yield Chromium(open_page(sign_in=False, site=public_url, ignore_https_errors=True))
    elif shutil.which("WebKitWebDriver") and shutil.which("xvfb-run"):
        with webkit.started(tmp_path) as driver:
            yield driver
    else:
        pytest.skip("Debian's webkit2gtk-driver and xvfb are not installed")


@pytest.fixture(autouse=True)
def pushes(desk, public_url):
    with Receiver() as receiver:
        desk.configure(server={"public_url": public_url}, push={"urls": [receiver.url("phone")]})
        yield lambda: receiver.got("phone")


def button(name):
    return f"//*[self::button or self::a or self::summary][normalize-space()='{name}']"


def test_from_a_push_to_a_merge(desk, phone, pushes):
    phone.open(desk.json("web")["url"])
    phone.tap(button("Sign in"))
    phone.find("//h1[.='Nothing needs you']")

    name = f"{type(phone).__name__}.py"
    need = "crux('need', '--item', item, '--kind', 'decide', 'Which colour?')"
    desk.queue(f"resumed or {need}", *committing({name: "colour = 'red'\n"}))
    [push] = until(pushes)
    phone.open("about:blank")
    phone.open(push["message"].splitlines()[-1])
    phone.find("//*[contains(@class, 'ending')]")
    phone.type("//textarea", script("report('Red it is.')"))
    phone.tap(button("Answer"))
    phone.find("//p[contains(@class, 'receipt')][.='Heard']")
    phone.find("//h2[.='Ready to merge']")

    phone.tap(button("Review"))
    phone.find("""//ins/span[.="'red'"]""")
    phone.tap("//div[@data-line]")
    phone.type("//textarea[@aria-label='Your comment']", "Good choice.")
    phone.open(phone.evaluate("location.href"))
    phone.find("//*[@id='comment-count'][.='1']")
    assert phone.evaluate("document.documentElement.scrollWidth <= innerWidth")
    phone.tap(button("Merge"))
    phone.find("//p[contains(., 'is merged into main')]")
    assert git(desk.cwd, "show", f"main:{name}") == "colour = 'red'"
