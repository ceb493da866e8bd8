"""A second CLI, unlike claude in every way that the seam allows, under the real supervisor."""

import json

import pytest

from cruxd.agents import registry
from cruxd.agents.interface import Ended, Invocation, Variables
from cruxd.config import Config
from cruxd.contract.outcome import Outcome
from cruxd.contract.result import Result
from cruxd.host.runs.folder import RunFolder, Spec
from cruxd.host.runs.supervisor import supervising
from cruxd.protocol.hosts.polling import Assignment
from cruxd.protocol.runs import notes
from cruxd.protocol.runs.operations import Options

RUN = "9f3a1c0b22de"


class Lines:
    """Reads `key=value` lines."""

    settled = False
    output = b""

    def feed(self, chunk):
        self.output += chunk

    def result(self):
        fields = dict(line.split("=") for line in self.output.decode().splitlines())
        return Result(whole=True, **fields) if fields else None


class Other:
    """It is configured by a variable, and picks its own session id."""

    name = product = "other"
    metering = protocol = hook = None
    login_command = "other login"
    variables = Variables((), (), ("OTHER_KEY",))
    reader = Lines

    def headless(self, request):
        mode = "edit" if request.access.edits else "read"
        return Invocation([], {**request.env, "OTHER_MODE": mode}, None, None)

    def resume_command(self, session_id):
        return ["other", "resume", session_id]

    def ending(self, result, exit):
        return Ended(result, exit.status)

    def lost_conversation(self, said):
        return False

    def reset_time(self, error, now, local):
        return None


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setitem(registry.AGENTS, "other", Other())
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("OTHER_KEY", "dummy")

    async def run(script):
        project, clis = {"repo": str(tmp_path)}, {"other": {"command": ["sh", "-c", script]}}
        project |= {"sandbox": False}
        config = Config.model_validate({"projects": {"web": project}, "clis": clis})
        task = {"kind": "worker", "item": 7, "project": "web", "brief": "Fix it.", "token": "t"}
        assignment = Assignment(run=RUN, options=Options(), cli="other", in_place=True, **task)
        async with supervising(tmp_path) as supervisor:
            with RunFolder(tmp_path, RUN) as folder:
                assert folder.lock(create=True)
                return await supervisor.launch(folder, assignment, config, lambda *_: None)

    return run


@pytest.mark.anyio
async def test_a_run_keeps_its_cli_and_the_session_id_that_the_output_gave(run):
    outcome = await run("echo session_id=s1; echo report=$OTHER_MODE")
    assert (outcome.ending, outcome.report, outcome.cli) == ("reported", "edit", "other")
    assert notes.resume_command(outcome).endswith(" && other resume s1")


@pytest.mark.anyio
@pytest.mark.parametrize("status", [0, 145])
async def test_the_reader_names_the_cause_whatever_the_exit_status_suggests(run, status):
    outcome = await run(f"echo failure=auth; exit {status}")
    assert (outcome.cause, outcome.session_id, outcome.withheld) == ("auth", None, ("OTHER_KEY",))
    assert "other is not logged in.** Run `other login`" in notes.note(outcome)


def test_stored_records_that_name_no_cli_are_claudes():
    spec = {"version": 1, "run": RUN, "item": 7, "boot": "b", "at": 1, "awake_at": 1}
    assert Spec.model_validate_json(json.dumps(spec)).cli == "claude"
    assert Outcome.model_validate_json(json.dumps({"run": RUN, "ending": "died"})).cli == "claude"
