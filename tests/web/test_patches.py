import difflib
import html
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cruxd.server.checks.failures import failing_lines
from cruxd.server.web.rendering import patches, syntax

LINES = st.lists(st.text("ab <>&\"'#/*@-+\\\t\u202e\x0c", max_size=12), max_size=12)


def rows(rendered):
    found = re.findall(r'<div class="line (\w+)" data-line="(\d+)">(.*?)</div>', rendered)
    return [(kind, int(n), html.unescape(re.sub("<.*?>", "", text))) for kind, n, text in found]


@settings(max_examples=150)
@given(LINES, LINES, st.sampled_from(["a.py", "a.html", "a.js", "a.md", "Makefile"]))
def test_each_row_is_the_line_of_its_number_as_text_whatever_the_colours(old, new, name):
    patch = "\n".join(difflib.unified_diff(old, new, n=1, lineterm="")) + "\n"
    plain, coloured = patches.render(patch), syntax.render(f"{name}\0{patch}")
    assert rows(plain) == rows(coloured)
    assert len(rows(plain)) == sum(line[:1] in tuple("+- ") for line in patch.split("\n")[2:])
    for kind, number, text in rows(plain):
        assert text == patches.visible((old if kind == "removed" else new)[number - 1])
    assert set(re.findall(r"</?(\w*)", coloured)) <= {"div", "span", "mark", "ins", "del", "code"}


def test_the_changed_word_is_marked_and_what_is_invisible_is_shown():
    patch = "old mode 100644\nnew mode 100755\n@@ -1 +1 @@\n-return cart.total\n+return cart.tax\n"
    rendered = syntax.render(f"a.py\0{patch}@@ -9 +9 @@\n+x\u202e\n\\ No newline at end of file\n")
    assert re.findall("<mark>(.*?)</mark>", rendered) == ["total", "tax"]
    for shown in ('<span class="word">return', "new mode 100755", "x‹U+202E›", "No newline"):
        assert shown in re.sub('</?span>|<span class="(?!word)\\w+">', "", rendered)


@pytest.mark.parametrize(
    ("passing", "failing"),
    [
        ("tests/a.py::test_ValueError PASSED", "FAILED tests/a.py::test_b - assert 1 == 2"),
        ("tests/a.py ....", "E       assert 1 == 2"),
        ("  ✓ shows an Error page (3 ms)", "  ✕ adds up (5 ms)"),
        ("ok  \texample/cart\t0.1s", "--- FAIL: TestTotal (0.00s)"),
        ("test cart::errors ... ok", "error[E0308]: mismatched types"),
        ("ok 1 - no Error is thrown", "not ok 2 - adds up"),
    ],
)
def test_the_failing_lines_are_picked_out_of_a_test_runs_output(passing, failing):
    assert failing_lines("\n".join([passing] * 50 + [failing] + [passing] * 50)) == failing


def test_output_with_no_sign_of_failure_is_shown_by_its_end():
    assert failing_lines("\n".join(map(str, range(100)))).endswith("98\n99")
