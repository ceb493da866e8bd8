"""The readers of Codex, OpenCode, Gemini, Copilot and plain programs, and the endings they give."""

import itertools
import json
import time
import tracemalloc
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cruxd.agents import registry
from cruxd.agents.interface import Exit
from cruxd.contract import names
from cruxd.contract.outcome import Cancel
from cruxd.contract.verdict import Facts, judge
from cruxd.host.runs.ending import judging
from cruxd.host.runs.ending.tombstones import Tombstones
from cruxd.host.runs.folder import RunFolder, Spec

CAPTURES = Path(__file__).parents[1] / "captures-other-clis"
NAMES = sorted(path.parent.name for path in CAPTURES.glob("*/meta.json"))
CLIS = ("codex", "opencode", "gemini", "copilot")
REPORT = "**Fixed** the flaky test."


def stdout(name):
    return (CAPTURES / name / "stdout").read_bytes()


def read(cli, *chunks, protocol=None):
    reader = registry.named(cli, protocol).reader()
    for chunk in chunks:
        reader.feed(chunk)
    return reader.result()


def verdict(cli, data, status=0, *, stop=None, protocol=None):
    exit = Exit(status, "", stopped=bool(stop))
    ended = registry.named(cli, protocol).ending(read(cli, data, protocol=protocol), exit)
    return judge(Facts(ended.result, ended.status, 0, stop=stop)), ended.result


def saying(cli, text):
    """A real run with a tool call, whose report is this text."""
    return stdout(f"{cli}-success-tools").replace(REPORT.encode(), json.dumps(text)[1:-1].encode())


@pytest.mark.parametrize("tombstone", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_every_capture_gets_its_ending_and_its_cause(name, tombstone, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    meta = json.loads((CAPTURES / name / "meta.json").read_text())
    folder, tombstones = RunFolder(tmp_path, "9f3a1c0b22de"), Tombstones(tmp_path)
    folder.path.mkdir(parents=True)
    folder.begin(spec := Spec.now(folder.run, 7, cli=meta["agent"]))
    if tombstone:
        tombstones.place(7, folder.run, Cancel(actor="sam", note="stop"))
    for path in (CAPTURES / name).glob("std*"):
        (folder.path / path.name).write_bytes(path.read_bytes())
    (folder.path / "exit").write_text(str(meta["exit_code"]))

    outcome = judging.conclude(folder, spec, read(spec.cli, stdout(name)), tombstones)
    assert outcome.ending == meta["ending_with_tombstone" if tombstone else "ending"]
    assert outcome.cause == (meta["cause"] if outcome.ending == "died" else None)
    assert outcome.exit_code == meta["exit_code"]
    assert meta.get("report_contains", "") in (outcome.report or "")
    assert "I will look" not in (outcome.report or "")
    if spec.cli != "copilot":  # whose id is chosen before it starts
        assert bool(outcome.session_id) == (bool(stdout(name)) and outcome.cause != "launch")


@pytest.mark.parametrize(
    ("name", "report"),
    [
        ("copilot-max-tokens-continued", "First half, second half."),
        ("copilot-retry-recovers", REPORT),
        ("opencode-overflow-recovers", REPORT),
    ],
)
def test_a_report_is_neither_more_nor_less_than_the_answer(name, report):
    assert read(name.partition("-")[0], stdout(name)).report == report


@settings(max_examples=300)
@given(st.sampled_from(NAMES), st.sampled_from(NAMES), st.data())
def test_chunking_makes_no_difference_even_to_mixed_and_damaged_output(one, other, data):
    cli, text = one.partition("-")[0], stdout(one) + stdout(other)
    places = st.integers(0, len(text))
    start, end = sorted(data.draw(st.tuples(places, places)))
    text = data.draw(st.sampled_from([text, text[:start] + text[end:]]))
    cuts = [0, *sorted(data.draw(st.lists(places, max_size=12))), len(text)]
    reader = registry.named(cli).reader()
    for at, to in itertools.pairwise(cuts):
        reader.feed(text[at:to])
        reader.result()  # Asking must change nothing.
    assert reader.result() == read(cli, text)


@pytest.mark.parametrize("cli", CLIS)
def test_a_cut_anywhere_never_gives_a_wrong_report(cli):
    report = 'Héllo 😀 "there"\n\\ end of the report'
    data = saying(cli, report)
    words = data.rindex(b"H\\u00e9llo") if cli != "copilot" else data.index(b"H\\u00e9llo")
    for end in (*range(0, words, 37), *range(words, min(words + 700, len(data)))):
        (ending, _), result = verdict(cli, data[:end])
        if ending == "reported":
            assert result.report == report
        elif end > words:
            assert ending == "unreadable" and report.startswith(result.report), end
            assert result.partial or result.report == report
        if not read(cli, data[:end] or b"\n") or not read(cli, data[:end]).typed:
            assert verdict(cli, data[:end], 137)[0] == ("died", "silent")
            assert verdict(cli, data[:end], 143, stop="tombstone")[0] == ("cancelled", None)


@pytest.mark.parametrize("cli", CLIS)
@settings(max_examples=40)
@given(st.sampled_from(NAMES), st.text(st.characters(categories=("L", "N", "P", "S")), min_size=1))
def test_events_that_are_quoted_or_nested_are_not_events(cli, decoy, text):
    lines = stdout(decoy).decode().splitlines()
    quoted = f"{text} {' '.join(lines)}"
    assert read(cli, saying(cli, quoted)).report == quoted
    nested = "".join(f'{{"type":"log","data":{line}}}\nlost its head":{line}}}\n' for line in lines)
    for name in ("success", "sigterm-in-bash"):
        data = stdout(f"{cli}-{name}")
        assert read(cli, nested.encode() + data + nested.encode()) == read(cli, data)


@pytest.mark.parametrize("cli", CLIS)
def test_a_wrapper_may_add_banners_a_bom_spaces_and_carriage_returns(cli):
    events = map(json.loads, stdout(f"{cli}-success-tools").splitlines())
    data = "\ufeff" + "\r\nnpm WARN {old}\r\n".join(json.dumps(e, sort_keys=True) for e in events)
    ending, result = verdict(cli, data.encode())
    assert (ending, result.report) == (("reported", None), REPORT) and result.session_id


@pytest.mark.parametrize("cli", CLIS)
def test_a_long_report_is_whole_and_control_codes_are_dropped(cli):
    long = "line of words\n" * 200_000
    data = saying(cli, f"\x1b[31m\ud800\x00{long}")
    chunks = (data[at : at + 50_000] for at in range(0, len(data), 50_000))
    assert read(cli, *chunks).report == read(cli, data).report == f"\ufffd{long}"


@pytest.mark.parametrize("cli", CLIS)
def test_memory_is_flat_whatever_a_tool_prints(cli):
    *work, last = stdout(f"{cli}-success-tools").rpartition(b"socket reached")
    again, reader = stdout(f"{cli}-sigterm-in-bash") * 100, registry.named(cli).reader()
    tracemalloc.start()
    for chunk in (*[again] * 50, *work, *[b"x" * (1 << 20)] * 50, last):
        reader.feed(chunk)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 << 20 and reader.result().report == REPORT and reader.settled


@pytest.mark.parametrize(
    ("output", "status", "stop", "ending"),
    [
        (b"Done.\n", 0, None, ("reported", None)),
        (b" \n", 0, None, ("died", "empty")),
        (b"Half", 3, None, ("died", "exit")),
        (b"", 3, None, ("died", "silent")),
        (b"", 127, None, ("died", "launch")),
        (b"Half", None, None, ("died", "lost")),
        (b"Half", 0, "deadline", ("died", "timeout")),
        (b"Half", 0, "tombstone", ("cancelled", None)),
        (b"Half", 143, "tombstone", ("cancelled", None)),
    ],
)
def test_a_plain_programs_exit_status_is_its_verdict(output, status, stop, ending):
    found, result = verdict("mine", output, status, stop=stop, protocol="text")
    assert found == ending and (result.report if result else "").strip() == output.decode().strip()


NOW = datetime(2030, 1, 5, 20, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("error", "seconds"),
    [
        ("You’ve hit your usage limit. Try again at Jan 6th, 2030 1:51 AM.", 5 * 3600 + 51 * 60),
        ("or try again at 8:11 PM.", 11 * 60),
        ("or try again at 7:55 PM.", 0),
        ("or try again at 1:00 AM.", 5 * 3600),
        ("or try again in 2 days 3 hours 1 minute.", 2 * 86400 + 3 * 3600 + 60),
        ("Your quota will reset after 3h12m5s.", 3 * 3600 + 12 * 60 + 5),
        ("Please retry in 250ms.", 0.25),
        (f"The usage limit has been reached\nresets_at: {NOW + 90:.0f}", 90),
        ("or try again at Feb 31st, 2030 1:51 AM.", None),
        ("Quota exceeded.", None),
    ],
)
def test_a_limit_says_when_it_ends(error, seconds):
    found = registry.named("codex").reset_time(error, NOW, UTC)
    assert (found and found - NOW) == seconds


@pytest.mark.parametrize("cli", CLIS)
def test_logs_show_words_and_calls_and_the_example_is_a_report(cli):
    agent, lines = registry.named(cli), stdout(f"{cli}-success-tools").splitlines()
    first, call, last = (words for line in lines for words in agent.describe(line, time.time()))
    assert (first, last) == ("I will look at the tests first.", REPORT) and "git commit" in call
    assert "socket reached" in "".join(text for line in lines for text in agent.outputs(line))
    assert read(cli, agent.example_output("Hi.").encode()).usable


def test_the_command_line_knows_every_cli():
    assert tuple(registry.AGENTS) == names.CLIS
