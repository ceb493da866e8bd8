"""GitHub Copilot CLI as an `Agent`."""

import json
import uuid
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from cruxd.agents.copilot import events
from cruxd.agents.footprint import Conversations, Footprint, StateFolder, host_of
from cruxd.agents.interface import Finding, Invocation, Request, Variables
from cruxd.agents.settings import Settings
from cruxd.agents.streams import settings_files as files
from cruxd.agents.streams.agent import (
    Streaming,
    allowed_commands,
    as_lines,
    is_free,
    model_option,
    readable_folders,
)
from cruxd.contract.access import Access

_TOKENS = ("COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN")
_SHOWN = ("settings.json", "copilot-instructions.md", "instructions", "agents", "skills", "hooks")
_SESSION = ("events.jsonl", "workspace.yaml", "plan.md", "checkpoints/*.md")
_READ_ONLY = ("--deny-tool=write", "--available-tools=bash,read_bash,view,grep,glob,rg")


class Copilot(Streaming):
    name = "copilot"
    product = "GitHub Copilot CLI"
    login_command = "copilot login"
    variables = Variables(
        of_session=("COPILOT_CLI", "COPILOT_LOADER_PID", "COPILOT_AGENT_SESSION_ID"),
        of_settings=("COPILOT_HOME",),
        credentials=(_TOKENS[0], "COPILOT_PROVIDER_API_KEY"),
    )
    dialect, metering, steps = events.DIALECT, events.METERING, staticmethod(events.steps)
    no_conversation = "No session, task, or name matched"

    def headless(self, request: Request) -> Invocation:
        """The session id is chosen here, because Copilot prints it only at a clean end."""
        session, may = request.resume or str(uuid.uuid4()), request.access
        if is_free(request):
            permissions = ["--allow-all"]
        else:
            permissions = [
                *_shell_rules(allowed_commands(request)),
                *(["--allow-tool=write"] if may.edits else _READ_ONLY),
                *(f"--add-dir={folder}" for folder in readable_folders(request)),
            ]
        arguments = [
            *("--output-format", "json", "--no-ask-user", "--no-auto-update", *permissions),
            # GitHub's MCP server acts with the owner's token, as on their issues and branches.
            "--disable-builtin-mcps",
            *([] if may.trusts_folder else ["--no-custom-instructions"]),
            f"--resume={session}" if request.resume else f"--session-id={session}",
            *model_option(request.model),
        ]
        env = {name: value for name, value in request.env.items() if name != "COPILOT_ALLOW_ALL"}
        return Invocation(arguments, env, session, str(_folder(env)))

    def footprint(self, request: Request, invocation: Invocation) -> Footprint:
        folder = _folder(request.env)
        servers = files.from_json(files.text_of(folder / "mcp-config.json"))
        servers = files.plain_servers(servers, "mcpServers")
        session = [f"{invocation.session_id}/{name}" for name in _SESSION]
        seeded = files.copies(folder, "config.json")  # Its login is a token that never changes.
        if request.interactive:  # An answer could not be saved, so it would ask at every start.
            config = files.from_json(seeded.get("config.json", ""))
            seeded = {"config.json": json.dumps(config | {"trustedFolders": [request.workdir]})}
        state = StateFolder(
            folder,
            shown=_SHOWN,
            fixed={"mcp-config.json": json.dumps(servers)} if servers else {},
            seeded=seeded,
            conversations=Conversations("session-state", session, session),
        )
        own = host_of(request.env.get("COPILOT_PROVIDER_BASE_URL"))
        return Footprint(
            hosts=own or ["*.githubcopilot.com:443", "api.github.com:443"],
            unneeded=("github.com", "*.github.com", "*.githubcopilot.com", "*.microsoft.com"),
            folders=[state],
            programs=["node", *files.programs(servers, "mcpServers")],
            env={"COPILOT_HOME": str(folder)},
            guarded=(".mcp.json", ".github/mcp.json", ".github/hooks", ".github/copilot"),
        )

    def interactive(self, settings: Settings, access: Access) -> list[str]:
        return [*_shell_rules(access.commands), *_READ_ONLY, *model_option(settings.model)]

    def opening(self, title: str, prompt: str) -> list[str]:
        return [f"--name={title}", "--interactive", prompt]

    def attended(self, request: Request) -> list[str]:
        return [f"--resume={request.resume}", *model_option(request.model)]

    def resume_command(self, session_id: str) -> list[str]:
        return ["copilot", f"--resume={session_id}"]

    def example_output(self, report: str) -> str:
        message = {"type": "assistant.message", "data": {"content": report}}
        return as_lines(message, {"type": "result", "exitCode": 0})

    def check_login(self, ask: Callable[[list[str]], str], env: Mapping[str, str]) -> Finding:
        """Copilot has no command that says so, so this reads what Copilot would read."""
        if url := env.get("COPILOT_PROVIDER_BASE_URL"):
            return Finding("ok", f"bills the provider at {', '.join(host_of(url))}")
        if token := next((name for name in _TOKENS if env.get(name)), None):
            return Finding("ok", f"bills the Copilot plan behind {token}")
        config = files.from_json(files.text_of(_folder(env) / "config.json"))
        stored = {key.replace("_", "").lower() for key, value in config.items() if value}
        if stored & {"copilottokens", "authtokens"}:
            return Finding("ok", "bills your Copilot plan")
        fix = f"name {_TOKENS[0]} in clis.copilot.pass_env."
        if "loggedinusers" in stored:
            detail = "its login is in a keyring, which the sandbox cannot reach"
            return Finding("warn", detail, f"Make a token for it, and {fix}")
        return Finding("fail", "a worker would not be logged in", f"Run `copilot login`, or {fix}")


def _shell_rules(commands: Iterable[str]) -> list[str]:
    """Copilot knows a command by its first word, and only git's by two."""
    names = (c if c.startswith("git ") else f"{c.split()[0]}:*" for c in commands)
    return [f"--allow-tool=shell({name})" for name in dict.fromkeys(names)]


def _folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("COPILOT_HOME") or files.home(env) / ".copilot")
