import shlex
from typing import get_args

import pytest
from markdown_it import MarkdownIt

from cruxd.contract.outcome import Cancel, Cause, Outcome
from cruxd.protocol.runs import notes


def outcome(ending, **fields):
    return Outcome(run="9f3a1c0b22de", item=7, ending=ending, **fields)


def code_blocks(markdown):
    return [token.content for token in MarkdownIt().parse(markdown) if token.type == "fence"]


def test_a_report_opens_with_the_workers_words_and_ends_with_its_footer():
    said = outcome(
        "reported", report="**Fixed.**", turns=3, cost_usd=0.5, seconds=187, session_id="s"
    )
    assert notes.note(said) == (
        "**Fixed.**\n\n---\n\n3 turns · $0.50 · 3m 07s\n\n```\nclaude --resume s\n```"
    )


@pytest.mark.parametrize("cause", get_args(Cause))
def test_a_death_names_its_cause_and_the_next_step_and_keeps_all_words(cause):
    died = outcome("died", cause=cause, report="So far", error="E!", stderr="boom", session_id="s")
    note = notes.note(died)
    assert note.startswith(f"**Died ({cause})") and "`cruxd spawn 7" in note and "So far" in note
    assert code_blocks(note) == ["E!\n", "boom\n", "claude --resume s\n"]
    assert "So far" not in notes.headline(died)


def test_resuming_is_not_suggested_where_there_is_no_conversation():
    assert "--resume" not in notes.note(outcome("died", cause="silent"))


def test_a_cancel_that_lost_is_still_on_the_note():
    note = notes.note(
        outcome("reported", report="Done.", cancel=Cancel(actor="sam", note="too late"))
    )
    assert "sam" in note and "too late" in note


def test_neither_a_cut_report_nor_stderr_can_break_out_of_its_block():
    died = outcome(
        "died", cause="exit", report="Run:\n```sh\nmake", stderr="```\n# x", session_id="s"
    )
    assert code_blocks(notes.note(died)) == ["```\n# x\n", "make\n", "claude --resume s\n"]


def test_the_resume_command_survives_any_folder_name():
    folder = "/code/it's $(here) now"
    command = notes.resume_command(outcome("reported", session_id="s", workdir=folder))
    assert shlex.split(command) == ["cd", folder, "&&", "claude", "--resume", "s"]


def test_a_lost_login_names_the_cli_and_its_login_command():
    note = notes.note(outcome("died", cause="auth"))
    assert "claude is not logged in.** Run `claude auth login` on its host, then run" in note
    assert "`cruxd unpause` ends that wait" in note


def test_a_run_of_an_unknown_cli_gets_a_note_without_another_clis_commands():
    note = notes.note(outcome("died", cause="auth", cli="newer", session_id="s", report="So far"))
    assert "is not logged in" in note and "So far" in note and "claude" not in note


@pytest.mark.parametrize(
    "said",
    [{"error": "Prompt is too long"}, {"stderr": "No conversation found with session ID: s"}],
)
def test_a_conversation_that_cannot_go_on_is_not_worth_resuming(said):
    assert notes.is_resumable(outcome("died", cause="error", session_id="s"))
    assert not notes.is_resumable(outcome("died", cause="error", session_id="s", **said))
