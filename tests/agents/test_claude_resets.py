from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cruxd.agents.claude.resets import reset_time

LOCAL = ZoneInfo("America/New_York")


def at(moment):
    return datetime.fromisoformat(moment).timestamp()


NOW = at("2027-07-30T09:00Z")


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        ("You've hit your limit · resets 4:30pm (Asia/Calcutta)", "2027-07-30T11:00Z"),
        ("You've hit your weekly limit · resets Aug 3, 7am (Europe/Zurich)", "2027-08-03T05:00Z"),
        ("5-hour limit reached ∙ resets 1am", "2027-07-31T05:00Z"),
        (f"Claude AI usage limit reached|{NOW + 3600:.0f}", "2027-07-30T10:00Z"),
        ("Your limit will reset at 12\u202fPM (UTC).", "2027-07-30T12:00Z"),
        ("resets 12am (UTC)", "2027-07-31T00:00Z"),
        ("resets August 2, 2027 at 18:15 (UTC)", "2027-08-02T18:15Z"),
        ("resets 8:55am (UTC)", "2027-07-30T09:00Z"),
    ],
)
def test_a_limit_message_gives_its_next_moment(error, expected):
    assert reset_time(error, NOW, LOCAL) == at(expected)


@pytest.mark.parametrize(
    ("error", "now", "expected"),
    [
        ("resets Jan 2, 7am (UTC)", "2027-12-30T09:00Z", "2028-01-02T07:00Z"),
        ("resets 9am", "2027-03-13T20:00-05:00", "2027-03-14T09:00-04:00"),
    ],
)
def test_it_crosses_a_new_year_and_a_change_of_clocks(error, now, expected):
    assert reset_time(error, at(now), LOCAL) == at(expected)


@pytest.mark.parametrize(
    "error",
    [
        "API Error: Request rejected (429) · Usage limit reached",
        "connection reset 3 times",
        "resets 13pm",
        "resets 4:75pm",
        "resets Feb 30, 7am",
        "resets Jul 20, 7am",
        "resets Aug 3, 2031, 7am",
        "resets 4pm (Mars/Olympus)",
        "resets 4pm (Europe)",
        "usage limit reached|1000000000",
        "usage limit reached|9999999999",
    ],
)
def test_new_wording_and_absurd_times_give_nothing(error):
    assert reset_time(error, NOW, LOCAL) is None


@given(
    st.sampled_from(["", "Aug 0, ", "Aug 2, ", "Aug 99, ", "Aug 2, 0000, "]),
    st.integers(0, 30),
    st.sampled_from(["", " (UTC)", " (/etc)", " (zone/)", " (tzdata)", " (leapseconds)", " (é)"]),
)
def test_any_answer_lies_in_the_coming_days(day, hour, zone):
    answer = reset_time(f"resets {day}{hour}pm{zone}", NOW, LOCAL)
    assert answer is None or NOW <= answer <= NOW + 8 * 86400
