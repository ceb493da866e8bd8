"""Addresses, and what an agent's words can do on a forge."""

import html
import re
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from cruxd.host.forges import issues, markup
from cruxd.host.forges.connecting import address_of
from cruxd.host.forges.github import GitHub
from cruxd.protocol.forges.errands import PublishBranch, Pushes

KEY = "0123456789ab"
PIECES = [
    *(
        "@",
        "#",
        "!",
        "7",
        "ann",
        "GH-",
        "\\",
        "&",
        "#64;",
        "commat;",
        "num;",
        "*",
        "`",
        "```",
        "\n",
    ),
    *(
        "\r",
        " ",
        "Fixes ",
        "closes: ",
        "https://forge.invalid/a/b/issues/7",
        "<",
        "!-- cruxd:end -->",
    ),
    *("[x](https://forge.invalid/x)", "img src=x>", markup.marker(KEY), "/approve"),
]


def asking(report):
    return PublishBranch(
        checked=None,
        **dict.fromkeys(("head", "began_at", "number", "answer")),
        item=1,
        project="web",
        key=KEY,
        automatic=True,
        draft=False,
        pushes=Pushes(),
        title=report,
        reports=(report,),
        checks="-",
        closes=None,
    )


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_a_report_pings_nobody_closes_nothing_and_forges_no_marker(report):
    body = markup.description(asking(report))
    page = MarkdownIt("commonmark").render(body)
    read = html.unescape(re.sub(r"<[^<>]*>", "", page))
    for text in (body, read, markup.title(asking(report))):
        assert not re.search(r"(?i)@\w|[#!]\d|gh-\d|(fixes|closes):? +http", text)
    assert not re.search(r"(?m)^/", body) and "<img" not in page
    assert body.count("<!--") == 2 and page.rstrip().endswith("<!-- cruxd:end -->")
    assert markup.description(asking(report), f"Mine\n{body}\nMine") == f"Mine\n{body}\nMine"


def test_a_huge_report_fits_and_a_plain_one_is_unchanged():
    assert len(markup.description(asking("@a\n" * 300_000))) < 65_536
    plain = "## Result\n\nIt fixes the parser: `a < b && c` now works. See https://x.invalid/y!"
    assert markup.inert(plain) == plain


def test_an_issue_loses_the_comments_that_its_forge_hides():
    text = "a <!-- hidden --> b\r\n\r\n<!--\nhidden\n\nhidden\n-->\n```\n<!-- code -->\n```"
    assert issues._as_shown(text) == "a  b\n\n\n```\n<!-- code -->\n```"


@pytest.mark.parametrize(
    ("remote", "site", "page", "api"),
    [
        ("git@github.com:a/b.git", None, "https://github.com/a/b", "https://api.github.com"),
        ("https://me:secret@github.com/a/b.c/", None, "https://github.com/a/b.c", None),
        ("ssh://git@ssh.github.com:443/a/b.git", None, "https://github.com/a/b", None),
        (
            "ssh://git@git.invalid:2222/a/b",
            None,
            "https://git.invalid/a/b",
            "https://git.invalid/api/v3",
        ),
        ("http://git.invalid:3000/sub/a/b.git", None, "http://git.invalid:3000/sub/a/b", None),
        ("work:a/b", "https://x.ghe.com/", "https://x.ghe.com/a/b", "https://api.x.ghe.com"),
        ("git@work:a/b.git", None, "https://github.com/a/b", "https://api.github.com"),
        ("ssh://github.com-mine/a/b", None, "https://github.com/a/b", None),
        ("git@pinned.invalid:a/b", None, "https://pinned.invalid/a/b", None),
        ("git+ssh://tea:22/a/b.git/", None, "https://tea.invalid/a/b", None),
        ("/srv/git/a/b.git", None, "None", None),
    ],
)
def test_the_forges_address_comes_from_the_remote(tmp_path, monkeypatch, remote, site, page, api):
    if not (ssh := shutil.which("ssh")):
        pytest.skip("ssh is absent")
    names = {"work": "github.com", "*-mine": "ssh.github.com", "pinned.*": "192.0.2.1"}
    names["tea"] = "tea.invalid"
    config = "".join(f"Host {alias}\nHostName {name}\n" for alias, name in names.items())
    (tmp_path / "config").write_text(config)
    (tmp_path / "ssh").write_text(f'#!/bin/sh\nexec {ssh} -F {tmp_path}/config "$@"')
    (tmp_path / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    address = address_of(remote, site)
    assert str(address) == page
    assert not api or str(GitHub.api_of(address.site)) == api
