import json
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cruxd.agents.claude import framing, totals
from cruxd.agents.claude.detector import Detector
from cruxd.system.text import clean

CAPTURES = Path(__file__).parent.parent / "captures"
REPORT = 'Fixed "it" in café 🚀.\n{"type":"result","result":"quoted"} }}] {{ and a backslash \\'
DECOY = {"type": "result", "subtype": "success", "is_error": False, "result": "DECOY"}
LATE_DECOY = {"num_turns": 9, "result": "DECOY", "type": "result"}
INIT = {"type": "system", "subtype": "init", "tools": ["Bash"]}
MB = 1 << 20


def capture(name):
    return (CAPTURES / name / "stdout").read_bytes()


def result(report=REPORT, **more):
    """In the order of today's CLI, which prints the type after the report."""
    return {
        "duration_api_ms": 10,
        "session_id": "d0558af5-c5a1",
        "total_cost_usd": 0.125,
        "usage": {"input_tokens": 1200, "cache": {"read": 0}},
        "is_error": False,
        "num_turns": 12,
        "subtype": "success",
        "result": report,
        "ttft_ms": 68,
        "type": "result",
        "uuid": "aecc96cd-4e31",
    } | more


def old_result(report=REPORT):
    return {"type": "result", "is_error": False, "num_turns": 12, "result": report} | result(report)


def call(tool_input):
    block = {"type": "tool_use", "name": "Bash", "input": tool_input}
    return {"type": "assistant", "message": {"content": [block]}, "uuid": "49a5a830"}


def system(subtype, **more):
    return {"type": "system", "subtype": subtype} | more


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def pretty(value):
    return json.dumps(value, indent=2).encode()


def lines(*events):
    return b"".join(compact(event) + b"\n" for event in events)


LAYOUTS = {
    "lines": lambda events: lines(*events),
    "no last newline": lambda events: lines(*events)[:-1],
    "crlf and bom": lambda events: b"\xef\xbb\xbf" + lines(*events).replace(b"\n", b"\r\n"),
    "spaced lines": lambda events: "\n".join(map(json.dumps, events)).encode(),
    "run together": lambda events: b"".join(map(compact, events)),
    "array": compact,
    "cut array": lambda events: compact(events)[:-1],
    "pretty array": pretty,
    "pretty objects": lambda events: b"\r\n".join(map(pretty, events)),
}
BANNERS = [
    b"[INFO] starting {worker} [1/2",
    b'warning: "unclosed quote {',
    b"\x1b[2J\x1b[?25h\x1b]0;title\x07",
    b'{"level":"info","result":"ok"}',
    b'{"result": ok}',
    b' }}] loaded "config": ',
    b'waiting for "type":"result" now',
    b"\xff\xfe\x00 junk",
]


def fed(*chunks):
    detector = Detector()
    for chunk in chunks:
        detector.feed(chunk)
    return detector


def detect(*chunks):
    return fed(*chunks).result()


def split(data, size):
    return (data[at : at + size] for at in range(0, len(data), size))


@pytest.mark.parametrize("name", sorted(path.parent.name for path in CAPTURES.glob("*/meta.json")))
def test_every_capture_gives_its_kind_and_report(name):
    meta, out = json.loads((CAPTURES / name / "meta.json").read_text()), capture(name)
    found = detect(out)
    assert found == detect(*split(out, 61))
    if not out or name == "stream-nested-decoy-killed":
        assert found is None
        return
    assert found.whole == (meta["ending"] != "unreadable") != found.partial
    assert found.usable == (meta["ending_with_tombstone"] == "reported")
    assert found.aborted == (meta["ending_with_tombstone"] == "cancelled")
    assert fed(out).settled == found.whole
    assert meta.get("report_contains", "") in found.report
    assert found.report == clean(found.report)
    assert bool(found.error) == (found.is_error and name != "v2.0-max-turns")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_result(layout):
    out = LAYOUTS[layout]([INIT, call(DECOY), result(structured_output=DECOY)])
    found = detect(out)
    assert (found.whole, found.report, found.turns) == (True, REPORT, 12)
    assert (found.session_id, found.total_cost_usd) == ("d0558af5-c5a1", 0.125)
    assert detect(*split(out, 1)) == found
    assert fed(out).settled


@pytest.mark.parametrize("banner", BANNERS)
@pytest.mark.parametrize("gap", [b"", b"\n"])
@pytest.mark.parametrize("dump", [compact, pretty])
def test_banners_before_between_and_after_change_nothing(banner, gap, dump):
    events = [INIT, call(DECOY), result()]
    out = b"".join(banner + gap + dump(event) + gap + banner + b"\n" for event in events)
    assert detect(out) == detect(compact(result()))
    assert fed(out).settled


def test_invalid_utf8_in_a_report_is_replaced():
    found = detect(compact(result("a#b")).replace(b"#", b"\xff"))
    assert (found.whole, found.report) == (True, "a\ufffdb")


def test_several_results_add_up_and_the_last_decides():
    denials = [
        {"tool_name": "Write", "tool_input": {"file_path": "a"}},
        {"tool_name": "Bash", "tool_input": {"command": "git push\n origin"}},
    ]
    first = result("One.", permission_denials=denials)
    second = result("Two.", earlier_results=["One."], permission_denials=denials[:1])
    found = detect(lines(first, second, result("Boom", is_error=True, total_cost_usd=2)))
    assert (found.report, found.is_error, found.error) == ("One.\n\nTwo.", True, "Boom")
    assert (found.turns, found.total_cost_usd) == (36, 2)
    assert found.denied == ("Write", "Bash(git push origin)")
    assert detect(lines(result("Boom", is_error=True), first)).usable


def test_a_damaged_result_after_a_whole_one_keeps_both_texts():
    found = detect(lines(result("One.")), compact(result("Two and#")).split(b"#")[0])
    assert (found.whole, found.partial, found.report) == (False, True, "One.\n\nTwo and")


def test_only_the_latest_refusal_gives_a_reset_time():
    def limit(status):
        info = {"status": status, "overageStatus": "rejected", "resetsAt": 1800000000}
        return {"type": "rate_limit_event", "rate_limit_info": info}

    assert detect(lines(limit("allowed"), limit("rejected"), result())).resets_at == 1800000000
    assert detect(lines(limit("rejected"), limit("allowed"), result())).resets_at is None


@pytest.mark.parametrize(
    "odd",
    [
        "null",
        '"1 2"',
        "NaN",
        "-Infinity",
        "-1",
        "1e999",
        "9" * 5000,
        '{"a":' * 5000 + "1" + "}" * 5000,
    ],
    ids=lambda odd: odd[:9],
)
def test_odd_values_never_reach_the_result(odd):
    keys = ["num_turns", "total_cost_usd", "api_error_status", "session_id", "subtype"]
    keys += ["terminal_reason", "permission_denials", "errors", "is_error", "usage"]
    out = compact({"type": "result", "result": "ok"} | dict.fromkeys(keys, "#"))
    assert detect(out.replace(b'"#"', odd.encode())) == detect(b'{"type":"result","result":"ok"}')


@pytest.mark.parametrize("dump", [compact, pretty])
@pytest.mark.parametrize("event", [result(structured_output=DECOY), old_result()])
@pytest.mark.parametrize("after", [b"", b"\nbye\n"])
def test_a_result_cut_at_any_byte_keeps_its_head_and_says_what_is_lost(dump, event, after):
    out = dump(event)
    for end in range(26, len(out)):
        found = detect(out[:end], after)
        assert not found.whole
        assert REPORT.startswith(found.report)
        assert found.partial or found.report == REPORT
        assert found.turns in (None, 12) and found.total_cost_usd in (None, 0.125)
        assert found.session_id in (None, "d0558af5-c5a1")
        if b"backslash" in out[:end]:
            assert "backslash" in found.report
        if b"ttft_ms" in out[:end]:
            assert not found.partial


def test_a_cut_that_loses_the_earlier_results_is_partial():
    out = capture("bg-task-short").strip()
    report = detect(out).report
    for end in range(out.index(b'"result":'), len(out)):
        found = detect(out[:end])
        assert found.partial or found.report == report
    assert detect(out[:-9]).report.startswith("**Fixed** the flaky test.")


@pytest.mark.parametrize("dump", [compact, pretty])
@pytest.mark.parametrize("before", [b"", lines(INIT, call(DECOY))])
def test_a_result_that_lost_its_head_keeps_its_tail(dump, before):
    out = dump({"structured_output": {"all": [DECOY, LATE_DECOY], "one": DECOY}} | result())
    for start in range(1, out.rindex(b'"type"')):
        found = detect(before, out[start:], b"\nbye")
        assert (found.whole, found.typed) == (False, True)
        assert "DECOY" not in found.report
        assert found.partial or found.report == REPORT
        if b"and a backslash" in out[start:]:
            assert found.report.endswith("and a backslash \\")
        if b'"subtype": "success",\n  "r' in out[start:] or b'"num_turns":12' in out[start:]:
            assert not found.partial


@pytest.mark.parametrize("first_key", [b'"num_turns"', b'"api_error_type"'])
def test_an_error_that_lost_its_flag_is_still_no_report(first_key):
    out = capture("api-500")
    found = detect(out[out.index(first_key) :])
    assert (found.is_error, found.report) == (True, "")


def test_an_interrupt_is_known_though_the_cut_came_before_its_flag():
    out = capture("sigint-in-bash")
    found = detect(out[: out.index(b'"is_error"')])
    assert found.aborted and "was interrupted" in found.error


@pytest.mark.parametrize("event", [result("Start. End."), old_result("Start. End.")])
@pytest.mark.parametrize(
    "junk", [b'"', b'",', b"\0\0\0", b"\\x", b'\\\xff\\"', b"\nwarning: slow\n"]
)
def test_damage_inside_the_report_keeps_both_ends(event, junk):
    found = detect(lines(event).replace(b"Start.", b"Start." + junk))
    assert (found.whole, found.typed, found.partial, found.turns) == (False, True, True, 12)
    assert found.report.startswith("Start.") and found.report.endswith("End.")


@pytest.mark.parametrize("event", [result(), old_result()])
@pytest.mark.parametrize("place", [b'"num_turns":1', b'"input_tokens":12', b'"ttft_ms":6'])
@pytest.mark.parametrize("junk", [b'"', b"\0\0", b"{", b"]", b"\nwarning: slow\n"])
def test_damage_to_the_bookkeeping_keeps_the_whole_report(event, place, junk):
    found = detect(lines(event).replace(place, place + junk))
    assert (found.whole, found.typed, found.partial, found.report) == (False, True, False, REPORT)


@pytest.mark.parametrize("name", ["success", "v1.0-success"])
@pytest.mark.parametrize("lost", [b'"server_tool_use":{', b"}"])
def test_a_lost_brace_keeps_the_whole_report(name, lost):
    before, key, after = capture(name).partition(b'"usage"')
    found = detect(before, key, after.replace(lost, b"", 1))
    assert (found.whole, found.typed, found.partial) == (False, True, False)
    assert found.report == detect(capture(name)).report


@pytest.mark.parametrize("dump", [compact, pretty])
@pytest.mark.parametrize("decoy", [DECOY, LATE_DECOY, {"all": [DECOY, LATE_DECOY], "n": 1}])
@pytest.mark.parametrize("type_last", [False, True])
def test_a_cut_event_is_no_result_and_hides_none(dump, decoy, type_last):
    event = call(decoy)
    out = dump(dict(reversed(event.items())) if type_last else event)
    good = detect(lines(result()))
    for at in range(len(out)):
        for part in out[:at], out[at:]:
            assert detect(part) is None
            assert detect(lines(INIT), part, b"\n", lines(result())) == good


@pytest.mark.parametrize("before", [b"", b"[", lines(INIT), lines(INIT, call({}))])
@pytest.mark.parametrize("event", [call({"say": '"hi"', "d": DECOY}), INIT, {"at": 1, "n": 2}])
def test_a_result_written_straight_after_a_cut_event_is_found(before, event):
    out, good = compact(event), detect(lines(result()))
    for at in range(out.index(b",") + 1, len(out) + 1):
        if not out[:at].endswith((b":", b"[")):  # where it could as well be a value of the event's
            glued = before + out[:at] + lines(result())
            assert detect(glued) == detect(*split(glued, 7)) == good


@pytest.mark.parametrize("gap", [b"[\n", b"[" + compact(INIT) + b",\n"])
def test_an_array_may_break_its_lines_anywhere(gap):
    assert detect(gap + compact([call(DECOY), result()])[1:]) == detect(lines(result()))


@pytest.mark.parametrize("before", [b"", lines(INIT)])
@pytest.mark.parametrize("decoy", [DECOY, LATE_DECOY, {"all": [DECOY, LATE_DECOY], "n": 1}])
def test_junk_in_an_event_does_not_bring_out_its_decoy(before, decoy):
    out = compact(call(decoy))
    for at in range(1, out.index(b'"input"')):
        for junk in b'"', b"\0", b"\\":
            assert detect(before, out[:at], junk, out[at:]) is None


def test_an_array_that_lost_its_head_still_gives_its_result():
    out = compact([INIT, call({"all": [DECOY, DECOY]}), result()])
    for start in range(out.index(b'{"duration') + 1):
        found = detect(out[start:])
        assert (found.whole, found.report) == (True, REPORT)


STARTED = system("task_started", task_id="a")


@pytest.mark.parametrize(
    ("out", "settled"),
    [
        (b"", False),
        (compact(result()), True),
        (compact(result())[:-1], False),
        (lines(result(), INIT), False),
        (lines(result(), call({})), False),
        (lines(result(), dict(reversed(call({}).items()))), False),
        (lines(result()) + b'{"ty', False),
        (lines(result()) + b'{"type":"system","sub', False),
        (lines(result(), INIT, call({}), result()), True),
        (lines(result(), system("hook_response"), {"type": "rate_limit_event"}), True),
        (lines(STARTED, result()), False),
        (lines(STARTED | {"is_backgrounded": False}, result()), True),
        (lines(STARTED, result(), system("task_notification", task_id="b")), False),
        (lines(STARTED, result(), system("task_notification", task_id="a")), True),
        (lines(STARTED, system("task_updated", task_id="a", patch={}), result()), False),
        (lines(STARTED, system("background_tasks_changed", tasks=[]), result()), True),
        (lines(system("background_tasks_changed", tasks=[{"task_id": "a"}]), result()), False),
        (lines(call(STARTED), result()), True),
    ],
    ids=lambda value: value if isinstance(value, bool) else "",
)
def test_it_settles_only_when_no_work_shows(out, settled):
    assert fed(out).settled == settled


def test_a_real_background_task_keeps_it_unsettled_until_the_task_ends():
    detector, states = Detector(), ""
    for line in capture("bg-task-short-stream").splitlines(keepends=True):
        detector.feed(line)
        states += "S" if detector.settled else "."
    assert states == "........SSS..S"


def peak_memory(head, middle, times, tail):
    detector = Detector()
    tracemalloc.start()
    try:
        for chunk in [head, *[middle] * times, tail]:
            detector.feed(chunk)
        return detector.result(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_result_past_the_limit_is_damaged_and_held_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(framing, "MAX_RESULT", 2 * MB)
    head, tail = lines(result("Start. # End.")).split(b"#")
    assert detect(head, b"x" * MB, tail).whole
    found, peak = peak_memory(head, b"x" * MB, 24, tail)
    assert (found.whole, found.typed, found.partial) == (False, True, True)
    assert found.report.startswith("Start.") and found.report.endswith("End.")
    assert peak < 8 * MB


def test_endless_results_keep_the_first_words_and_say_that_some_are_lost(monkeypatch):
    monkeypatch.setattr(totals, "MAX_RESULT", 2000)
    found = detect(lines(result("First."), *[result("x" * 500)] * 50))
    assert found.partial and found.report.startswith("First.") and len(found.report) < 3000


@pytest.mark.parametrize("before", [b"", b"[", lines(INIT)])
@pytest.mark.parametrize("order", [list, reversed])
def test_a_huge_event_of_another_kind_is_not_kept(before, order):
    head, tail = lines(dict(order(call({"text": "#", "d": DECOY}).items()))).split(b"#")
    found, peak = peak_memory(before + head, b"x" * MB, 12, tail + lines(result()))
    assert (found.whole, found.report) == (True, REPORT)
    assert peak < 5 * MB


def test_a_huge_object_full_of_decoys_is_not_kept_though_it_names_no_type():
    decoys = b'{"type":"result","result":"decoy"},' * (MB // 35)
    found, peak = peak_memory(b'{"x":[', decoys, 6, b"0]}\n" + lines(result()))
    assert (found.whole, found.report) == (True, REPORT)
    assert peak < 5 * MB


reports = st.lists(st.sampled_from([*'"\\{}[],:\n é🚀x', REPORT, '","type":"result"}'])).map(
    "".join
)
nests = st.recursive(
    st.sampled_from([DECOY, LATE_DECOY, STARTED, REPORT, 1, None]),
    lambda inner: (
        st.lists(inner) | st.dictionaries(st.sampled_from(["type", "result", "a"]), inner)
    ),
    max_leaves=5,
)
scraps = st.sampled_from(
    [bytes([byte]) for byte in b'{}[]",:\\\n\r \xff']
    + [b'"type":"result"', b'"result":', b'{"type":"user"', b'{"a":', b"\\u12", b"\n  ", *BANNERS]
)


@st.composite
def mangled(draw):
    events = draw(st.lists(st.sampled_from([INIT, STARTED, call(DECOY), result(), old_result()])))
    out = LAYOUTS[draw(st.sampled_from(list(LAYOUTS)))](events[:4])
    for _ in range(draw(st.integers(0, 4))):
        at, lost = draw(st.integers(0, len(out))), draw(st.sampled_from([0, 1, 7, 90, 9999]))
        out = out[:at] + b"".join(draw(st.lists(scraps, max_size=6))) + out[at + lost :]
    return out


@settings(max_examples=300)
@given(mangled(), st.integers(1, 40))
def test_neither_chunking_nor_asking_changes_the_answer(out, size):
    detector = Detector()
    for count, chunk in enumerate(split(out, size)):
        detector.feed(chunk)
        if count % 20 == 0:
            detector.result()
    assert (detector.result(), detector.settled) == (detect(out), fed(out).settled)


@given(reports, nests, st.sampled_from(list(LAYOUTS)), st.randoms(use_true_random=True))
def test_neither_key_order_nor_decoys_change_the_answer(report, nest, layout, random):
    events = [INIT, call(nest), result(report, structured_output=nest)]
    events = [dict(random.sample(list(event.items()), len(event))) for event in events]
    assert detect(LAYOUTS[layout](events[:2])) is None
    found = detect(LAYOUTS[layout](events))
    assert found == detect(compact(result(report)))
    assert found.report == (report if report.strip() else "")


@settings(max_examples=25)
@given(reports, nests, st.randoms(use_true_random=True))
def test_no_cut_passes_for_a_whole_report_that_it_is_not(report, nest, random):
    event = result("R" + report[:100], structured_output=nest)
    out = compact(dict(random.sample(list(event.items()), len(event))))
    for at in range(1, len(out)):
        for found in filter(None, (detect(out[:at]), detect(out[at:]))):
            assert not found.whole
            assert found.partial or found.report == event["result"]
