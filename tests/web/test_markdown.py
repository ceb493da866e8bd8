import asyncio
import subprocess
import sys
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cruxd.server.web.rendering import commonmark, html_cache
from tests.web.visitors import HOSTILE

TAGS = {*"p a em strong s code pre blockquote ul ol li hr br h3 h4 h5 h6".split()}  # noqa: SIM905
TAGS |= {"table", "thead", "tbody", "tr", "th", "td"}


class Inert(HTMLParser):
    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        assert tag in TAGS
        assert attrs.keys() <= {"href", "title", "rel", "target", "start", "class"}
        assert attrs.get("class") in (None, "left", "center", "right")
        if attrs.get("href"):
            assert attrs["href"].lower().startswith(("http://", "https://", "mailto:"))


@pytest.mark.parametrize("text", HOSTILE)
def test_hostile_markdown_stays_text(text):
    Inert().feed(commonmark.render(text))


@given(st.lists(st.sampled_from([*HOSTILE, *'[]()<>!`*"\\|\n ', "\n\n", "> ", "- "]), max_size=12))
def test_no_mixture_of_it_does_better(pieces):
    Inert().feed(commonmark.render("".join(pieces)))


def test_an_image_becomes_a_link_that_nothing_loads():
    html = commonmark.render("![a chart](https://example.com/c.png)")
    assert 'href="https://example.com/c.png"' in html and ">[image: a chart]</a>" in html
    assert commonmark.render("[![b](https://e.com/b.png)](https://e.com)").count("<a ") == 1


def test_a_bare_address_becomes_a_link():
    html = commonmark.render("See (https://e.com/pull/7?a=1&b=2), not `https://e.com/code`.")
    assert html.count("<a ") == 1 and '(<a href="https://e.com/pull/7?a=1&amp;b=2"' in html


def test_ordinary_markdown_is_rendered():
    html = commonmark.render("# Done\n\n**two** `<T>`\n\n| n |\n|--:|\n| 1 |")
    for part in ("<h3>Done", "<strong>two", "<code>&lt;T&gt;", '<td class="right">1'):
        assert part in html


@pytest.mark.parametrize(
    "text",
    [">" * 500 + " the last word", f"[a]: https://e.com/{'x' * 5000}\n\n" + "[a] " * 500],
    ids=["nested", "amplified"],
)
def test_a_text_that_would_be_lost_or_blown_up_is_left_as_written(text):
    assert commonmark.render(text) is None


def test_a_text_that_takes_too_long_is_given_up():
    program = (
        "import signal; from cruxd.server.web.rendering import batch as c, commonmark;"
        "c._SECONDS = 0.05;"
        "signal.signal(signal.SIGPROF, c._give_up);"
        "print(*(c._in_time(commonmark.render, text) for text in ('![' * 250_000, '*fine*')))"
    )
    said = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert said.strip() == "None <p><em>fine</em></p>"


async def test_the_loop_goes_on_while_a_text_is_rendered_and_it_is_rendered_once():
    renderer, turns = html_cache.HtmlCache("commonmark"), 0
    report = "A line with *some* `marks` in it.\n\n" * 3000
    rendering = asyncio.ensure_future(renderer.render([report]))
    while not rendering.done():
        turns += 1
        await asyncio.sleep(0.001)
    assert turns > 20 and rendering.result()[report].count("<em>") == 3000
    assert (await renderer.render([report]))[report] is rendering.result()[report]


async def test_a_renderer_that_hangs_is_ended_and_the_text_is_shown_as_written(monkeypatch):
    monkeypatch.setattr(html_cache, "_PATIENCE", 0.1)
    renderer = html_cache.HtmlCache("commonmark")
    renderer._command = ("sleep", "600")
    assert await renderer.render(["*text*"]) == {}


async def test_a_renderer_is_not_given_the_api_token(monkeypatch):
    monkeypatch.setenv("CRUX_API_TOKEN", "crux_secret")
    renderer = html_cache.HtmlCache("commonmark")
    renderer._command = ("sh", "-c", 'echo "[\\"${CRUX_API_TOKEN-none}\\"]"')
    assert await renderer.render(["text"]) == {"text": "none"}


async def test_what_is_remembered_is_bounded(monkeypatch):
    monkeypatch.setattr(html_cache, "_REMEMBERED", 100)
    renderer, texts = html_cache.HtmlCache("commonmark"), [f"text number {n}" for n in range(50)]
    assert len(await renderer.render(texts)) == 50
    assert 0 < len(renderer._known) < 5


def test_a_daemon_loads_neither_templates_nor_markdown_until_it_is_visited():
    program = "import sys, cruxd.daemon; print({'jinja2', 'markdown_it'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_a_tables_long_text_is_marked_so_that_its_column_stays_wide():
    html = commonmark.render("| a | b |\n|---|--:|\n| 1 | Some words that make a long cell |")
    assert "<td>1</td>" in html and '<td class="right long">Some words' in html
