"""Codex as an `Agent`."""

import json
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cruxd.agents.codex import events
from cruxd.agents.footprint import Conversations, Footprint, StateFolder, at_openai, host_of
from cruxd.agents.interface import Ended, Exit, Finding, Invocation, Request, Variables
from cruxd.agents.settings import Settings
from cruxd.agents.streams import settings_files as files
from cruxd.agents.streams.agent import Streaming, as_lines, is_free
from cruxd.contract.access import Access
from cruxd.contract.result import Result

# Codex's own `read-only` sandbox refuses unix sockets, and so would cut a reader off from `crux`.
_READ_ONLY = (
    'default_permissions="reader"',
    'permissions.reader={filesystem={":root"="read"},network={enabled=true}}',
)
_SHOWN = ("AGENTS.md", "AGENTS.override.md", "rules", "prompts", "agents", "hooks.json")
_LOCAL_PROVIDERS = {"ollama": "http://localhost:11434", "lmstudio": "http://localhost:1234"}
# ChatGPT's apps act as the owner, as in their mail, and no sandbox can see them do it.
_NO_APPS = "features.apps=false"
_IN_A_SANDBOX = ('sandbox_mode="danger-full-access"', _NO_APPS)
_KILLED = 143
_LOGIN = at_openai(
    "auth.json",
    None,
    [("tokens", "refresh_token")],
    section="tokens",
    names={name: name for name in ("refresh_token", "access_token", "id_token")},
    renewed_at="last_refresh",
)


class Codex(Streaming):
    name = "codex"
    product = "Codex"
    login_command = "codex login"
    variables = Variables(
        of_session=("CODEX_SESSION_ID", "CODEX_THREAD_ID", "CODEX_SANDBOX", "CODEX_MANAGED_"),
        of_settings=("CODEX_HOME",),
        credentials=("CODEX_API_KEY",),
    )
    dialect, metering, steps = events.DIALECT, events.METERING, staticmethod(events.steps)
    no_conversation = "no rollout found"

    def headless(self, request: Request) -> Invocation:
        """Every flag comes before `resume`, which would otherwise go back to the defaults."""
        # A login shell would reset PATH, and so lose `crux`.
        keys, flags = ["approval_policy=never", "allow_login_shell=false", _NO_APPS], []
        if is_free(request) or request.sandboxed:  # The sandbox gives a reader nothing to write.
            flags = ["--sandbox", "danger-full-access"]
        elif request.access.edits:
            keys.append("sandbox_workspace_write.network_access=true")
            folders = _git_folders(Path(request.workdir))
            flags = ["--sandbox", "workspace-write", *(f"--add-dir={path}" for path in folders)]
        else:
            keys += _READ_ONLY
            flags = ["--ignore-rules"]  # A rule can let a command out of Codex's sandbox.
        if not request.access.trusts_folder:
            untrusted = _trust(request.workdir, "untrusted")
            keys += [untrusted, "project_doc_max_bytes=0", "skills.include_instructions=false"]
        arguments = [
            *("exec", "--json", "--skip-git-repo-check", *flags, *_options(keys, request.model)),
            *(["resume", request.resume] if request.resume else []),
            "-",
        ]
        return Invocation(arguments, request.env, request.resume, str(_folder(request.env)))

    def footprint(self, request: Request, invocation: Invocation) -> Footprint:
        import tomlkit  # It is slow to import, and only a sandboxed Codex needs it.

        folder = _folder(request.env)
        config = files.plain_servers(_config(folder), "mcp_servers")
        if request.interactive:  # An answer could not be saved, so it would ask at every start.
            config["projects"] = {request.workdir: {"trust_level": "trusted"}}
        lent = [f"*/*/*/rollout-*-{request.resume}.jsonl"] if request.resume else []
        profiles = [path.name for path in folder.glob("*.config.toml")]
        state = StateFolder(
            folder,
            # Codex unpacks skills of its own into `skills/.system`, so that must stay writable.
            shown=(*_SHOWN, *profiles, *(f"skills/{p.name}" for p in folder.glob("skills/[!.]*"))),
            fixed={"config.toml": tomlkit.dumps(config)} if config else {},
            conversations=Conversations("sessions", lent, ["*/*/*/rollout-*.jsonl"]),
            login=_LOGIN if (folder / _LOGIN.file).exists() else None,
        )
        own = host_of(
            _provider(config).get("base_url")
            or _LOCAL_PROVIDERS.get(str(config.get("model_provider")))
            or config.get("openai_base_url")
        )
        return Footprint(
            hosts=own or ["api.openai.com:443", "chatgpt.com:443", "*.chatgpt.com:443"],
            unneeded=("*.chatgpt.com", "chatgpt.com", "*.openai.com", "github.com", "*.github.com"),
            folders=[state],
            programs=["node", *files.programs(config, "mcp_servers")],
            files=[files.home(request.env) / ".agents/skills"],
            env={"CODEX_HOME": str(folder)},
            guarded=(".codex/config.toml", ".codex/hooks.json"),
            guarded_in_checkout=(".codex",),
        )

    def interactive(self, settings: Settings, access: Access) -> list[str]:
        keys = _IN_A_SANDBOX if settings.sandbox else _READ_ONLY
        return _options(["allow_login_shell=false", *keys], settings.model)

    def opening(self, title: str, prompt: str) -> list[str]:
        return [prompt]

    def attended(self, request: Request) -> list[str]:
        """In the sandbox Codex could not save an answer on trust, so it is not left to ask."""
        inside = [_trust(request.workdir, "trusted"), *_IN_A_SANDBOX]
        keys = ["allow_login_shell=false", *(inside if request.sandboxed else ())]
        return [*_options(keys, request.model), "resume", str(request.resume)]

    def resume_command(self, session_id: str) -> list[str]:
        return ["codex", "resume", session_id]

    def ending(self, result: Result | None, exit: Exit) -> Ended:
        """Codex answers a signal by exiting 1, without ending its turn."""
        signalled = exit.status == 1 and result is not None and not result.typed
        if signalled and "Error: turn/start" in exit.stderr:  # as for a prompt that is too long
            return Ended(None, exit.status, launched=False, began=False)
        return super().ending(result, replace(exit, status=_KILLED) if signalled else exit)

    def example_output(self, report: str) -> str:
        message = {"type": "item.completed", "item": {"type": "agent_message", "text": report}}
        return as_lines(message, {"type": "turn.completed"})

    def check_login(self, ask: Callable[[list[str]], str], env: Mapping[str, str]) -> Finding:
        """`codex login status` knows nothing of keys in the environment, so those come first."""
        provider = _provider(_config(_folder(env)))
        if (key := provider.get("env_key")) and key not in env:
            return Finding("fail", f"a worker has no {key}", "Name it in clis.codex.pass_env.")
        if provider and not provider.get("requires_openai_auth"):
            return Finding("ok", f"bills {provider.get('name') or provider.get('base_url')}")
        if "CODEX_API_KEY" in env:
            return Finding("ok", "bills the API, with the key from CODEX_API_KEY")
        if "Logged in" not in (said := ask(["login", "status"])):
            fix = f"Run `{self.login_command}`, or name CODEX_API_KEY in clis.codex.pass_env."
            return Finding("fail", "a worker would not be logged in", fix)
        if not (_folder(env) / "auth.json").exists():
            fix = 'Set cli_auth_credentials_store = "file" in its config.toml, and log in again.'
            return Finding("warn", "its login is in a keyring, which the sandbox cannot reach", fix)
        return Finding("ok", "bills your ChatGPT plan" if "ChatGPT" in said else "bills the API")


def _options(keys: list[str], model: str | None) -> list[str]:
    return [*(word for key in keys for word in ("-c", key)), *(["-m", model] if model else [])]


def _trust(folder: str, level: str) -> str:
    return f'projects={{{json.dumps(folder, ensure_ascii=False)}={{trust_level="{level}"}}}}'


def _folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("CODEX_HOME") or files.home(env) / ".codex")


def _config(folder: Path) -> files.Table:
    with suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(files.text_of(folder / "config.toml"))
    return {}


def _provider(config: files.Table) -> files.Table:
    return files.table(config, "model_providers", str(config.get("model_provider")))


def _git_folders(workdir: Path) -> list[Path]:
    """What a commit writes to. Codex's own sandbox refuses `.git` as a whole."""
    dot_git = next(filter(Path.exists, (up / ".git" for up in (workdir, *workdir.parents))), None)
    if not dot_git:
        return []
    own = dot_git.parent / (files.text_of(dot_git).removeprefix("gitdir:").strip() or ".git")
    common = own / files.text_of(own / "commondir").strip()
    return [path.resolve() for path in (own, common / "objects", common / "refs", common / "logs")]
