"""What a run is charged, from the files that each CLI leaves."""

import json
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from cruxd.agents.usage import Tokens
from cruxd.contract.result import Result, Window
from cruxd.host.runs.costs import prices, spending
from cruxd.host.runs.folder import RunFolder, Spec
from cruxd.system.text import dollars

CAPTURES = Path(__file__).parents[1] / "captures-other-clis"


@pytest.fixture
def run(tmp_path):
    def run(cli, capture=None, **fields):
        folder = RunFolder(tmp_path, "9f3a1c0b22de")
        folder.path.mkdir(parents=True, exist_ok=True)
        printed = (CAPTURES / capture / "stdout").read_bytes() if capture else b""
        (folder.path / "stdout").write_bytes(printed)
        return folder, Spec.now(folder.run, 7, cli=cli, transcripts=str(tmp_path), **fields)

    return run


def record(path, *events, at=4e9):
    path.parent.mkdir(parents=True, exist_ok=True)
    stamp = {"timestamp": datetime.fromtimestamp(at, UTC).isoformat()}
    with path.open("a") as file:
        file.writelines(json.dumps(stamp | event) + "\n" for event in events)


def answer(id, **usage):
    return {"type": "assistant", "message": {"id": id, "model": "claude-opus-4-5", "usage": usage}}


def test_a_killed_claude_pays_once_for_each_request_of_its_own(run, tmp_path):
    folder, spec = run("claude", session_id="s", spent=7)
    transcript, tab = tmp_path / "projects/web/s.jsonl", spending.Tab(folder, spec)
    state = {"type": "cost-state", "modelUsage": {"inputTokens": 1}}
    record(transcript, answer("old", output_tokens=10**6), state | {"totalCostUSD": 7}, at=1)
    assert tab.read_on().cost_usd is None
    cached = {"cache_read_input_tokens": 10**5, "cache_creation_input_tokens": 10**4}
    record(transcript, answer("a", output_tokens=1), answer("a", output_tokens=1000, **cached))
    record(tmp_path / "projects/web/s/subagents/x.jsonl", answer("b", input_tokens=2000))
    spent = tab.read_on()
    assert spent.cost_usd == pytest.approx(0.025 + 0.05 + 0.0625 + 0.01)
    # claude's next total will lack what it spent before a SIGKILL, and have it after a SIGTERM.
    assert (spent.estimated, spent.total_cost_usd, spent.turns) == (True, None, 2)
    record(transcript, state | {"totalCostUSD": 7.25})
    assert tab.read_on()[:4] == (0.25, False, None, 7.25)
    assert "genai_prices" not in sys.modules


def test_a_run_that_gave_its_cost_looks_up_no_price(run, monkeypatch):
    monkeypatch.delattr(prices, "of")
    assert spending.of_run(*run("claude"), Result(whole=True, total_cost_usd=2)).cost_usd == 2
    own = spending.of_run(*run("opencode", "opencode-success-tools"), Result(whole=True))
    assert (own.cost_usd, own.estimated) == (0.0096, False)


@pytest.mark.parametrize(
    "result",
    [None, Result(False, typed=False), Result(True, aborted=True, total_cost_usd=0.0096)],
)
def test_the_clis_own_figure_is_only_a_lower_bound_for_a_run_that_was_cut_short(run, result):
    spent = spending.of_run(*run("opencode", "opencode-success-tools"), result)
    assert dollars(spent.cost_usd, estimated=spent.estimated) == "at least $0.01 (estimated)"


def test_codex_pays_for_its_subagents_and_for_no_other_conversation(run, tmp_path):
    for id, root in {"b": "b", "c": "b", "d": "d"}.items():
        used = {"response_id": id, "usage": {"output_tokens": 10**6}}
        record(
            tmp_path / f"sessions/2027/01/02/rollout-x-id-{id}.jsonl",
            {"type": "session_meta", "payload": {"session_id": f"id-{root}"}},
            {"type": "token_usage_record", "payload": used},
        )
    assert spending.of_run(*run("codex", session_id="id-b", model="gpt-4.1"), None).cost_usd == 16


def test_codexs_tokens_are_the_whole_conversations_and_its_file_has_the_windows(run, tmp_path):
    first = spending.of_run(*run("codex", "codex-success", model="gpt-4.1"), None)
    resumed = run("codex", "codex-resume", model="gpt-4.1", spent=first.total_cost_usd)
    assert spending.of_run(*resumed, None).cost_usd == first.cost_usd > 0

    session = json.loads(resumed[0].read("stdout").splitlines()[0])["thread_id"]
    limits = {"primary": {"used_percent": 75.0, "window_minutes": 300, "resets_at": 2e9}}
    count = {"type": "token_count", "info": {"output_tokens": 1}, "rate_limits": limits}
    record(tmp_path / f"sessions/2027/01/02/rollout-x-{session}.jsonl", {"payload": count})
    assert spending.of_run(*resumed, None).windows == (Window("five_hour", 0.75, 2e9),)


@pytest.mark.parametrize("model", ["home-made", None, "--help"])
def test_an_unknown_price_is_not_zero(run, model):
    spent = spending.of_run(*run("codex", "codex-success", model=model), None)
    assert (spent.cost_usd, spent.assumed_usd) == (None, 0.008)


def test_a_family_means_its_newest_model_and_only_a_long_prompt_pays_more():
    assert prices.of("opus") == prices.of("claude-opus") != []
    tiers, tokens = prices.of("anthropic/claude-sonnet-4-5"), Tokens(input=10**6)
    assert [prices.usd(tiers, tokens, one_request=one) for one in (False, True)] == [3, 6]
