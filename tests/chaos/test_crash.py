import re

import pytest

from cruxd.system.sandbox import bubblewrap
from tests.chaos import run


def test_every_run_has_its_one_true_outcome_whatever_is_killed():
    can_confine = bubblewrap.trouble() is None
    status, said = run(
        "--runs", 240, "--kills", 40, "--sandboxed", 0.2 * can_confine, "--bound", 100
    )
    assert status == 0, said
    runs, kills = re.search(r"(\d+) runs and (\d+) kills", said).groups()
    assert int(runs) >= 240 and int(kills) >= 40
    assert int(re.search(r"(\d+) messages heard", said)[1]) >= 8


@pytest.mark.parametrize(
    ("sabotage", "fault"), [("no-exit-file", "wrong outcome"), ("no-sweep", "process left")]
)
def test_the_crash_test_fails_when_an_invariant_is_broken(tmp_path, sabotage, fault):
    status, said = run(
        "--layout",
        "embedded",
        "--runs",
        500,
        "--sandboxed",
        0,
        "--sabotage",
        sabotage,
        TMPDIR=str(tmp_path),
    )
    assert status == 1 and fault in said, said
