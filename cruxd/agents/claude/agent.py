"""Claude Code as an `Agent`."""

import json
import uuid
from collections.abc import Callable, Mapping
from datetime import tzinfo
from pathlib import Path

from cruxd.agents.claude import (
    errors,
    footprint,
    hooks,
    login,
    meter,
    overlay,
    permissions,
    progress,
    resets,
)
from cruxd.agents.claude.detector import Detector
from cruxd.agents.footprint import Footprint
from cruxd.agents.interface import (
    Ended,
    Exit,
    Finding,
    Hook,
    Invocation,
    Reader,
    Request,
    Variables,
)
from cruxd.agents.settings import Settings
from cruxd.agents.streams.agent import model_option
from cruxd.agents.usage import Metering
from cruxd.contract.access import Access
from cruxd.contract.result import Result


class Claude:
    name = "claude"
    protocol: str | None = None
    product = "Claude Code"
    hook: Hook | None = hooks.BatchHook()
    metering: Metering | None = meter.METERING
    login_command = login.COMMAND
    variables = Variables(
        of_session=(
            *("CLAUDECODE", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_SESSION", "CLAUDE_PID"),
            *("CLAUDE_CODE_SSE_PORT", "CLAUDE_CODE_CHILD_", "CLAUDE_CODE_EXECPATH"),
            *("CLAUDE_CODE_MESSAGING_", "CLAUDE_CODE_PERSONS_", "CLAUDE_CODE_STARTER_"),
            *("CLAUDE_AGENT_SDK_VERSION", "CLAUDE_EFFORT", "AI_AGENT"),
        ),
        of_settings=("CLAUDE_CONFIG_DIR",),
        credentials=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
        providers=(
            *("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"),
            *("CLAUDE_CODE_USE_MANTLE", "CLAUDE_CODE_USE_ANTHROPIC_AWS", "ANTHROPIC_BASE_URL"),
        ),
        with_provider=(
            *("ANTHROPIC_", "CLAUDE_CODE_SKIP_", "AWS_", "CLOUD_ML_REGION", "VERTEX_REGION_"),
            "GOOGLE_APPLICATION_CREDENTIALS",
        ),
        with_credentials=("ANTHROPIC_BASE_URL", "ANTHROPIC_CUSTOM_HEADERS"),
        files=(".claude/settings.json", ".claude/settings.local.json"),
    )

    def headless(self, request: Request) -> Invocation:
        """The session id is chosen here, so that a run that prints nothing can still be resumed."""
        session, env = request.resume or str(uuid.uuid4()), request.env
        output_format = request.settings.output_format
        # Plain `json` leaves out how much of a subscription is used, which only events say.
        subscribed = request.wants_windows or login.may_be_subscribed(env)
        arguments = [
            *("-p", "--output-format", output_format),
            *(["--verbose"] if output_format == "stream-json" or subscribed else []),
            *("--resume" if request.resume else "--session-id", session),
            *model_option(request.model),
            *(["--max-budget-usd", f"{request.budget_usd:g}"] if request.budget_usd else []),
            *permissions.flags(request.settings, request.access, sandboxed=request.sandboxed),
        ]
        settings = permissions.own_sandbox(sandboxed=request.sandboxed)
        events = hooks.events(request.inbox) if request.inbox else {}
        if request.sandboxed and request.access.edits:
            events |= permissions.CONSENT
        settings |= {"hooks": events} if events else {}
        trusted = request.workdir if request.access.trusts_folder else request.repo
        files = {"settings.json": overlay.text(settings, request.settings.command, trusted or "/")}
        arguments += ["--settings", f"{request.folder}/settings.json"]
        if request.rules:
            files["rules.md"] = request.rules
            arguments += ["--append-system-prompt-file", f"{request.folder}/rules.md"]
            if request.resume:  # Otherwise it keeps the system prompt with which it began.
                arguments += ["--system-prompt-snapshot", "off"]
        config_dir = str(login.folder(env))
        likely = f"{config_dir}/projects/{footprint.folder_name(request.workdir)}/{session}.jsonl"
        return Invocation(arguments, env, session, config_dir, files, likely_transcript=likely)

    def footprint(self, request: Request, invocation: Invocation) -> Footprint:
        return footprint.of(request, invocation)

    def interactive(self, settings: Settings, access: Access) -> list[str]:
        return [*model_option(settings.model), *permissions.flags(settings, access)]

    def opening(self, title: str, prompt: str) -> list[str]:
        return ["-n", title, prompt]

    def attended(self, request: Request) -> list[str]:
        return ["--resume", str(request.resume)]

    def resume_command(self, session_id: str) -> list[str]:
        return ["claude", "--resume", session_id]

    def reader(self) -> Reader:
        return Detector()

    def ending(self, result: Result | None, exit: Exit) -> Ended:
        launched = not errors.refused_to_start(result, exit.stderr)
        return Ended(result, exit.status, launched, cut_off=errors.cut_a_task_off(exit.stderr))

    def restarts_its_cost(self, ask: Callable[[list[str]], str]) -> bool:
        return meter.restarts_its_cost(ask(["--version"]))

    def lost_conversation(self, said: str) -> bool:
        return "No conversation found with session ID" in said

    def reset_time(self, error: str, now: float, local: tzinfo) -> float | None:
        return resets.reset_time(error, now, local)

    def example_output(self, report: str) -> str:
        success = {"type": "result", "subtype": "success", "is_error": False, "num_turns": 3}
        return json.dumps(success | {"result": report})

    def streams(self, script: bytes) -> bool:
        return b" --output-format stream-json " in script

    def transcript(self, transcripts: Path, session_id: str) -> Path | None:
        return next(transcripts.glob(f"projects/*/{session_id}.jsonl"), None)

    def describe(self, line: bytes, since: float | None = None) -> list[str]:
        return [] if since and progress.predates(line, since) else progress.describe(line)

    def outputs(self, line: bytes) -> list[str]:
        return progress.outputs(line)

    def check_login(self, ask: Callable[[list[str]], str], env: Mapping[str, str]) -> Finding:
        return login.check(ask(["auth", "status"]), env)

    def check_permissions(
        self, settings: Settings, test: str | None, env: Mapping[str, str], *, root: bool
    ) -> Finding:
        return permissions.check(settings, test, env, root=root)
