"""Reading a run's stdout: floods are passed over, and results are not."""

import json

import pytest

from benchmarks.floods import RESULT, SHAPES, read
from cruxd.agents.registry import named
from cruxd.host.runs.following import output as outputs
from cruxd.host.runs.following.output import Output

pytestmark = pytest.mark.anyio


@pytest.fixture
def always_flooded(monkeypatch):
    """Every stretch counts as slow, so that these tests do not depend on the machine's speed."""
    monkeypatch.setattr(outputs, "_ALLOWANCE", 1e-9)
    monkeypatch.setattr(outputs, "_EARNED_PER_BYTE", 0)
    monkeypatch.setattr(outputs, "_EARNED_PER_SECOND", 0)
    monkeypatch.setattr(outputs, "_SLOW", 0)


@pytest.mark.parametrize("shape", SHAPES)
async def test_a_result_is_found_wherever_it_is_in_a_flood(tmp_path, always_flooded, shape):
    flood = SHAPES[shape] * (5_000_000 // len(SHAPES[shape]))
    for data in (RESULT + flood, flood + RESULT + flood, flood + RESULT):
        (tmp_path / "stdout").write_bytes(data)
        result, *_ = await read(tmp_path / "stdout")
        assert (result.report, result.usable) == ("Done.", True)


async def test_most_of_a_flood_never_reaches_the_reader(tmp_path, always_flooded):
    (tmp_path / "stdout").write_bytes(b"y\n" * 10_000_000)
    with Output(tmp_path / "stdout", named("claude")) as output:
        fed = []
        output.reader.feed = fed.append
        await output.finish()
    assert 0 < sum(map(len, fed)) < 200_000


async def test_a_long_report_after_a_flood_is_whole(tmp_path, always_flooded):
    report = 'A line with "quotes" and {braces}.\n' * 200_000
    result = {"duration_api_ms": 9, "is_error": False, "result": report, "type": "result"}
    (tmp_path / "stdout").write_bytes(b"y\n" * 3_000_000 + json.dumps(result).encode() + b"\n")
    found, *_ = await read(tmp_path / "stdout")
    assert found.usable and found.report == report


@pytest.mark.parametrize("banner", [b"x\n" * 5, b"x\n" * 5000, RESULT.replace(b"Done", b"Soon")])
async def test_a_file_that_is_written_afresh_is_read_afresh(tmp_path, banner):
    (path := tmp_path / "stdout").write_bytes(banner)
    with Output(path, named("claude")) as output:
        await output.finish()
        path.write_bytes(RESULT)
        await output.finish()
        assert output.reader.result().report == "Done."
