"""Gemini CLI as an `Agent`."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from cruxd.agents.footprint import Conversations, Footprint, StateFolder, host_of
from cruxd.agents.gemini import events, hooks
from cruxd.agents.interface import Ended, Exit, Finding, Invocation, Request, Variables
from cruxd.agents.settings import Settings
from cruxd.agents.streams import errors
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
from cruxd.contract.result import Result

_SHOWN = ("GEMINI.md", ".env", "commands", "skills", "agents", "extensions", "policies")
# Google's refresh tokens can be used again, so a private copy of the login logs nobody out.
_LOGIN = ("oauth_creds.json", "google_accounts.json", "gemini-credentials.json", "installation_id")
_KEYS = ("GEMINI_API_KEY", "GOOGLE_API_KEY")
_NOT_LOGGED_IN = 41
# Leaving plan mode would allow every tool, whatever mode the run began in.
_NEVER = ["enter_plan_mode", "exit_plan_mode", "ask_user"]
_WRITING = ["write_file", "replace", "save_memory", "invoke_agent", "activate_skill"]
_READING = ("cat", "head", "tail", "ls", "grep", "wc")
_FROM_OUTSIDE = """\
Your working folder is {workdir}, and not the one that you are in. Read its files by their full
paths, with the shell commands cat, head, tail, ls and grep.
Its history is in `git -C {workdir} log`.
"""


class Gemini(Streaming):
    name = "gemini"
    product = "Gemini CLI"
    login_command = "gemini"
    variables = Variables(
        of_session=("GEMINI_CLI_IN_SHELL", "GEMINI_CLI_NO_RELAUNCH", "GEMINI_CLI_IDE_"),
        of_settings=("GEMINI_CLI_HOME", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION"),
        credentials=_KEYS,
    )
    dialect, metering, steps = events.DIALECT, events.METERING, staticmethod(events.steps)
    no_conversation = "Error resuming session"

    def headless(self, request: Request) -> Invocation:
        may, folders = request.access, readable_folders(request)
        mode = "yolo" if is_free(request) else "auto_edit" if may.edits else "default"
        # With GITHUB_SHA set, Gemini would keep the run's token from `crux`.
        env = {name: value for name, value in request.env.items() if name != "GITHUB_SHA"}
        env |= {"GEMINI_SANDBOX": "false"} if request.sandboxed else {}
        own, start_in = {"policy.toml": _policy(request)}, None
        if may.edits:
            own["bash-env"] = hooks.BASH_ENV
            env.setdefault("CRUX_BASH_ENV", env.get("BASH_ENV", ""))
            # bash expands the name of this file, as it would text in double quotes.
            env["BASH_ENV"] = re.sub(r"[$`\\]", r"\\\g<0>", f"{request.folder}/bash-env")
        if not may.trusts_folder:
            # Gemini obeys the GEMINI.md of every folder that its own tools may read. So it starts
            # in a folder of ours, and reads the working folder through the shell.
            start_in = request.folder
            own["GEMINI.md"] = _FROM_OUTSIDE.format(workdir=request.workdir)
        arguments = [
            *("--output-format", "stream-json", "--skip-trust", "--approval-mode", mode),
            f"--admin-policy={request.folder}/policy.toml",
            *(f"--include-directories={folder}" for folder in folders),
            *(["--resume", request.resume] if request.resume else []),
            *model_option(request.model),
        ]
        transcripts = str(_folder(env) / "tmp")
        return Invocation(arguments, env, request.resume, transcripts, own, start_in=start_in)

    def footprint(self, request: Request, invocation: Invocation) -> Footprint:
        env, folder = request.env, _folder(request.env)
        settings = files.plain_servers(_settings(folder), "mcpServers")
        # Gemini files conversations under a name that it gives to their folder. Outside the
        # sandbox, it finds a name that was given here by the file `.project_root`.
        workdir = str(Path(invocation.start_in or request.workdir).resolve())
        names = files.table(files.from_json(files.text_of(folder / "projects.json")), "projects")
        digest = hashlib.sha256(ascii(workdir).encode()).hexdigest()
        name = names.get(workdir) or f"thread-{digest[:16]}"
        lent = [f"chats/session-*-{request.resume[:8]}.jsonl"] if request.resume else []
        state = StateFolder(
            folder,
            shown=_SHOWN,
            fixed={"settings.json": json.dumps(hooks.added_to(settings))},
            seeded=files.copies(folder, *_LOGIN)
            | {"projects.json": json.dumps({"projects": {workdir: name}})},
            conversations=Conversations(
                f"tmp/{name}", [".project_root", *lent], [".project_root", "chats/*.jsonl"]
            ),
        )
        account = env.get("GOOGLE_APPLICATION_CREDENTIALS")
        return Footprint(
            hosts=_hosts(_dotenv(folder) | dict(env)),
            unneeded=("play.googleapis.com", "github.com", "*.github.com"),
            folders=[state],
            programs=["node", *files.programs(settings, "mcpServers")],
            files=[Path(account)] if account else [],
            guarded=(".gemini/settings.json", ".gemini/.env"),
            guarded_in_checkout=(".gemini",),
        )

    def interactive(self, settings: Settings, access: Access) -> list[str]:
        allowed = (f"--allowed-tools=run_shell_command({command})" for command in access.commands)
        return [*allowed, *["--skip-trust"] * settings.sandbox, *model_option(settings.model)]

    def opening(self, title: str, prompt: str) -> list[str]:
        return ["--prompt-interactive", prompt]

    def attended(self, request: Request) -> list[str]:
        trust = ["--skip-trust"] if request.sandboxed else []
        return ["--resume", str(request.resume), *trust, *model_option(request.model)]

    def resume_command(self, session_id: str) -> list[str]:
        return ["gemini", "--resume", session_id]

    def ending(self, result: Result | None, exit: Exit) -> Ended:
        """After an API error, Gemini's exit status is the low byte of the HTTP status."""
        if result is None and exit.status == _NOT_LOGGED_IN:
            refused = Result(whole=True, failure="auth", error=exit.stderr.strip())
            return Ended(refused, exit.status, began=False)
        if result and result.failure == "error" and not result.aborted and (exit.status or 0) > 143:
            http = (exit.status or 0) + 256
            error = errors.with_status(result.error, http)
            result = replace(result, failure=errors.classify(error, http), error=error)
        return super().ending(result, exit)

    def example_output(self, report: str) -> str:
        message = {"type": "message", "role": "assistant", "content": report}
        return as_lines(message, {"type": "result", "status": "success"})

    def check_login(self, ask: Callable[[list[str]], str], env: Mapping[str, str]) -> Finding:
        """Gemini has no command that says so, so this reads what Gemini would read."""
        folder = _folder(env)
        chosen = files.table(_settings(folder), "security", "auth").get("selectedType")
        keys = [key for key in _KEYS if key in env or key in files.text_of(folder / ".env")]
        if chosen == "oauth-personal" and files.copies(folder, *_LOGIN[:3]):
            return Finding("ok", "bills your Google account's plan")
        if chosen in ("vertex-ai", "compute-default-credentials", "gateway"):
            return Finding("ok", f"bills {chosen}")
        if keys and chosen != "oauth-personal":
            return Finding("ok", f"bills the API, with the key from {keys[0]}")
        fix = "Run `gemini` and log in, or name GEMINI_API_KEY in clis.gemini.pass_env."
        if chosen == "gemini-api-key":
            return Finding("warn", "a worker has no key, unless Gemini has stored one", fix)
        return Finding("fail", "a worker would not be logged in", fix)


def _policy(request: Request) -> str:
    def rule(priority: int, decision: str, **match: object) -> str:
        fields = {"priority": priority, "decision": decision, **match}
        pairs = (f"{key} = {json.dumps(v, ensure_ascii=False)}\n" for key, v in fields.items())
        return "[[rule]]\n" + "".join(pairs)

    if is_free(request):
        return rule(800, "deny", toolName=_NEVER)
    commands = allowed_commands(request)
    if not request.access.trusts_folder:
        there = f"git -C {request.workdir} "
        commands = [*(command.replace("git ", there) for command in commands), *_READING]
    denied = [*_NEVER, "run_shell_command", *(() if request.access.edits else _WRITING)]
    allowed = rule(900, "allow", toolName="run_shell_command", commandPrefix=commands)
    return rule(800, "deny", toolName=denied) + allowed


def _folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("GEMINI_CLI_HOME") or files.home(env), ".gemini")


def _settings(folder: Path) -> files.Table:
    return files.from_json(files.text_of(folder / "settings.json"))


def _dotenv(folder: Path) -> dict[str, str]:
    """The variables that Gemini sets for itself. Only those with plain values are needed here."""
    assignment = r"""(?m)^\s*(?:export\s+)?(\w+)\s*=\s*["']?([^\s"'#]+)"""
    return dict(re.findall(assignment, files.text_of(folder / ".env")))


def _hosts(env: Mapping[str, str]) -> list[str]:
    urls = ("GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL", "CODE_ASSIST_ENDPOINT")
    regional = f"{env.get('GOOGLE_CLOUD_LOCATION', 'us-central1')}-aiplatform"
    usual = ("generativelanguage", "cloudcode-pa", "oauth2", "aiplatform", regional)
    own = [host for name in urls for host in host_of(env.get(name))]
    return own or [f"{name}.googleapis.com:443" for name in usual]
