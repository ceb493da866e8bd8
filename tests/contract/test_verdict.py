"""The verdict's table, row by row, and every capture of the real CLI against it."""

import json
from pathlib import Path

import pytest

from cruxd.agents.claude.detector import Detector
from cruxd.agents.claude.errors import refused_to_start
from cruxd.contract.outcome import Cancel
from cruxd.contract.result import Result
from cruxd.contract.verdict import Facts, Tombstone, judge

CAPTURES = sorted(path.parent for path in Path(__file__).parents[1].glob("captures/*/meta.json"))
EXIT = 1_000_000.0
REFUSED = {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": EXIT}}
GOOD = Result(whole=True, report="Fixed it.")
BLANK = Result(whole=True, report=" \n")
CUT = Result(whole=False, report="Fixed", partial=True, typed=False)
CRUMB = Result(whole=False, typed=False)
ABORTED = Result(whole=True, failure="error", aborted=True)


def error(text="", **fields):
    return Result(**{"whole": True, "failure": "error", "error": text} | fields)


def read(*events):
    detector = Detector()
    detector.feed("".join(json.dumps(event) + "\n" for event in events).encode())
    return detector.result()


def printed(text, *before, **fields):
    return read(*before, {"type": "result", "is_error": True, "result": text} | fields)


def stone(age):
    return {"tombstone": Tombstone(Cancel(actor="lead-web", note="why"), EXIT - age)}


# fmt: off
ROWS = [
    (GOOD,    0,    {},                               "reported",   None),
    (GOOD,    None, {},                               "reported",   None),
    (GOOD,    143,  {"stop": "linger"},               "reported",   None),
    (GOOD,    137,  {"stop": "deadline"},             "reported",   None),
    (GOOD,    143,  stone(1),                         "reported",   None),
    (GOOD,    143,  stone(-1),                        "died",       "exit"),
    (GOOD,    1,    {},                               "died",       "exit"),
    (CUT,     0,    {},                               "unreadable", None),
    (CUT,     143,  stone(1),                         "unreadable", None),
    (CUT,     137,  {},                               "died",       "exit"),
    (Result(whole=False), 0, {},                      "unreadable", None),
    (error(whole=False),  0, {},                      "died",       "error"),
    (CRUMB,   0,    {},                               "died",       "silent"),
    (CRUMB,   137,  stone(1),                         "cancelled",  None),
    (None,    143,  {"stop": "deadline"},             "died",       "timeout"),
    (None,    143,  {"stop": "deadline"} | stone(1),  "died",       "timeout"),
    (None,    143,  stone(1),                         "cancelled",  None),
    (None,    None, stone(1),                         "cancelled",  None),
    (None,    0,    {"stop": "tombstone"},            "cancelled",  None),
    (None,    1,    {"stop": "tombstone"} | stone(-8 * 3600), "cancelled", None),
    (ABORTED, 0,    stone(1),                         "cancelled",  None),
    (None,    143,  stone(23 * 3600),                 "cancelled",  None),
    (None,    143,  stone(25 * 3600),                 "died",       "silent"),
    (None,    143,  stone(-1),                        "died",       "silent"),
    (None,    1,    stone(1),                         "died",       "silent"),
    (None,    0,    stone(1),                         "died",       "silent"),
    (error(), 143,  {"stop": "tombstone"},            "died",       "error"),
    (ABORTED, 0,    {},                               "died",       "error"),
    (BLANK,   0,    {},                               "died",       "empty"),
    (None,    None, {},                               "died",       "lost"),
    (None,    127,  {},                               "died",       "launch"),
    (None,    None, {"launched": False},              "died",       "launch"),
    (error(), 1,    {"launched": False},              "died",       "launch"),
    (None,    137,  {"oom": True},                    "died",       "oom"),
    (GOOD,    0,    {"oom": True},                    "reported",   None),
]
# fmt: on


@pytest.mark.parametrize(("result", "code", "more", "ending", "cause"), ROWS)
def test_the_first_row_that_fits_decides(result, code, more, ending, cause):
    assert judge(Facts(result, code, EXIT, **more)) == (ending, cause)


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        (printed("You've hit your limit · resets 4:30pm (Asia/Calcutta)"), "quota"),
        (printed("You've hit your weekly limit · resets Aug 3, 7am (Europe/Zurich)"), "quota"),
        (printed("5-hour limit reached ∙ resets 1am"), "quota"),
        (printed("Claude AI usage limit reached|1800000000"), "quota"),
        (printed("Allowance spent · resets 4pm"), "quota"),
        (printed("EDQUOT: disk quota exceeded"), "error"),
        (printed("Words nobody has seen", api_error_status=429), "quota"),
        (printed("Words nobody has seen", REFUSED), "quota"),
        (printed("Failed to authenticate: OAuth session expired"), "auth"),
        (printed("Words nobody has seen", api_error_status=401), "auth"),
        (printed("Reached maximum turns", REFUSED, subtype="error_max_turns"), "limit"),
        (printed("Not logged in · Please run /login"), "auth"),
        (printed("Reached maximum budget ($0.01)", subtype="error_max_budget_usd"), "limit"),
        (printed("No valid output", subtype="error_max_structured_output_retries"), "error"),
        (printed("Prompt is too long · ~1250000 tokens (limit 1000000)"), "error"),
        (
            printed(
                "API Error: 500",
                {"type": "result", "result": "I fixed the usage limit and /login."},
            ),
            "error",
        ),
    ],
)
def test_an_error_is_named_by_its_own_words_alone(result, cause):
    assert judge(Facts(result, 1, EXIT)) == ("died", cause)


def test_a_report_is_never_searched_for_error_words():
    report = read({"type": "result", "result": "API Error: 401. Claude AI usage limit reached"})
    assert judge(Facts(report, 0, EXIT)) == ("reported", None)


@pytest.mark.parametrize("capture", CAPTURES, ids=lambda path: path.name)
def test_a_capture_gets_its_labelled_endings(capture):
    meta = json.loads((capture / "meta.json").read_text())
    detector = Detector()
    detector.feed((capture / "stdout").read_bytes())
    facts = (detector.result(), meta["exit_code"], EXIT)
    assert judge(Facts(*facts))[0] == meta["ending"]
    assert judge(Facts(*facts, **stone(1)))[0] == meta["ending_with_tombstone"]


def test_only_a_claude_that_took_no_turn_has_refused_to_start():
    said = {path.name: (path / "stderr").read_text() for path in CAPTURES if any(path.glob("*err"))}
    refusals = {name for name, stderr in said.items() if refused_to_start(None, stderr)}
    assert refusals == {"mcp-config-missing", "permission-skip-root", "resume-unknown"}
    assert refused_to_start(error(turns=0), said["resume-unknown"])  # as stream-json puts it
    assert not refused_to_start(error(turns=1), said["resume-unknown"])
