"""OpenCode as an `Agent`."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from cruxd.agents.footprint import Conversations, Footprint, Login, StateFolder, at_openai, host_of
from cruxd.agents.interface import Ended, Exit, Finding, Invocation, Request, Variables
from cruxd.agents.opencode import events, plugin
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
from cruxd.contract.result import Result

_CONFIGS = ("config.json", "opencode.json", "opencode.jsonc")
_SHOWN = (
    *("AGENTS.md", "node_modules", "package.json", "package-lock.json"),
    *(name + s for name in ("agent", "command", "plugin", "skill", "tool") for s in ("", "s")),
)
# Without these, OpenCode would try at each start to install a library that our plugin does not use.
_INSTALLED = {
    "node_modules/.keep": "",
    "package-lock.json": '{"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}',
}
_PLUGIN = "crux-plugin.js"
_DATABASE = ("opencode.db", "opencode.db-wal")
_DISTRUST = ("PROJECT_CONFIG", "EXTERNAL_SKILLS", "CLAUDE_CODE")
# Each provider's key, and its hosts. OpenCode's own catalogue names those of the others.
_PROVIDERS = {
    "anthropic": ("ANTHROPIC_API_KEY", "api.anthropic.com"),
    "openai": ("OPENAI_API_KEY", "api.openai.com", "chatgpt.com"),
    "google": ("GOOGLE_GENERATIVE_AI_API_KEY", "generativelanguage.googleapis.com"),
    "openrouter": ("OPENROUTER_API_KEY", "openrouter.ai"),
    "opencode": ("OPENCODE_API_KEY", "opencode.ai"),
    "github-copilot": ("GITHUB_TOKEN", "*.githubcopilot.com"),
    "xai": ("XAI_API_KEY", "api.x.ai"),
    "groq": ("GROQ_API_KEY", "api.groq.com"),
    "mistral": ("MISTRAL_API_KEY", "api.mistral.ai"),
}
_TOKENS = {"refresh_token": "refresh", "access_token": "access", "expires_at": "expires"}


class OpenCode(Streaming):
    name = "opencode"
    product = "OpenCode"
    login_command = "opencode auth login"
    variables = Variables(
        of_session=("OPENCODE_PID", "OPENCODE_DB"),
        of_settings=("OPENCODE_CONFIG_DIR",),
        credentials=("OPENCODE_API_KEY", "OPENAI_API_KEY", "ANTHROPIC_API_KEY"),
    )
    dialect, metering, steps = events.DIALECT, events.METERING, staticmethod(events.steps)
    no_conversation = "Session not found"

    def headless(self, request: Request) -> Invocation:
        own = _data(request.env) / _own(request)
        database = {"OPENCODE_DB": str(own / _DATABASE[0])}
        env = {**request.env, **database, "PWD": request.workdir}
        env |= _permissions(request)
        env |= _with_plugin(env, Path(request.folder, _PLUGIN))
        env |= {"OPENCODE_DISABLE_AUTOUPDATE": "1"}
        if not request.access.trusts_folder:
            env |= {f"OPENCODE_DISABLE_{what}": "1" for what in _DISTRUST}
        arguments = [
            *("run", "--format", "json", "--dir", request.workdir),
            *(["--auto"] if is_free(request) else ["--agent", "crux"]),
            *(["--session", request.resume] if request.resume else []),
            *model_option(request.model),
        ]
        return Invocation(
            arguments,
            env,
            request.resume,
            None,
            files={_PLUGIN: plugin.SOURCE},
            resume_env=database,
            folders=[str(own)],
            model=_model(request.model, request.env),
        )

    def footprint(self, request: Request, invocation: Invocation) -> Footprint:
        env, settings, data = request.env, _settings(request.env), _data(request.env)
        configs = {
            name: files.plain_servers(files.from_json(text), "mcp")
            for name, text in files.copies(settings, *_CONFIGS).items()
        }
        logins = files.from_json(files.text_of(data / "auth.json"))
        provider = (invocation.model or "").partition("/")[0]
        providers = [provider] if provider else _available(env, logins)
        catalogue = _xdg(env, "CACHE", ".cache") / "models.json"
        own = Conversations(_own(request), _DATABASE, _DATABASE, journaled=_DATABASE)
        return Footprint(
            hosts=[host for name in providers for host in _hosts(name, env, catalogue)],
            unneeded=("models.dev", "*.opencode.ai", "opencode.ai", "github.com"),
            folders=[
                StateFolder(
                    settings, _SHOWN, {k: json.dumps(v) for k, v in configs.items()}, _INSTALLED
                ),
                StateFolder(data, conversations=own, login=_login(logins, provider)),
                StateFolder(catalogue.parent, shown=("bin", "packages", catalogue.name)),
            ],
            programs=["node", *(w for c in configs.values() for w in files.programs(c, "mcp"))],
            files=[
                *(Path(env[n]) for n in ("OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR") if env.get(n)),
                *_quoted_files(json.dumps(configs), settings, files.home(env)),
            ],
            env={"XDG_CONFIG_HOME": str(settings.parent), "XDG_DATA_HOME": str(data.parent)},
            guarded=(*_CONFIGS[1:], *(f".opencode/{name}" for name in _CONFIGS[1:])),
            guarded_in_checkout=(".opencode",),
        )

    def interactive(self, settings: Settings, access: Access) -> list[str]:
        return ["--agent", "plan", *model_option(settings.model)]

    def opening(self, title: str, prompt: str) -> list[str]:
        return ["--prompt", prompt]

    def attended(self, request: Request) -> list[str]:
        return ["--session", str(request.resume), *model_option(request.model)]

    def resume_command(self, session_id: str) -> list[str]:
        return ["opencode", "--session", session_id]

    def ending(self, result: Result | None, exit: Exit) -> Ended:
        """OpenCode exits 1 if there was any error on the way, even one that it got over."""
        recovered = exit.status == 1 and result is not None and result.usable
        return super().ending(result, replace(exit, status=0) if recovered else exit)

    def example_output(self, report: str) -> str:
        stop = {"type": "step_finish", "part": {"reason": "stop"}}
        return as_lines({"type": "text", "part": {"text": report}}, stop)

    def check_login(self, ask: Callable[[list[str]], str], env: Mapping[str, str]) -> Finding:
        logins = files.from_json(files.text_of(_data(env) / "auth.json"))
        if providers := _available(env, logins):
            return Finding("ok", f"bills the provider of its model, among: {', '.join(providers)}")
        fix = f"Run `{self.login_command}`, or name a provider's key in clis.opencode.pass_env."
        return Finding("fail", "a worker would be logged in to no provider", fix)


def _permissions(request: Request) -> dict[str, str]:
    """The variables that leave nothing to ask, as a question would end the run."""
    if is_free(request):
        free = {"question": "deny", "external_directory": "allow", "doom_loop": "allow"}
        return {"OPENCODE_PERMISSION": json.dumps(free)}
    # The last rule that matches wins. Only an agent's own rules are sure to come after the user's.
    config = files.from_json(request.env.get("OPENCODE_CONFIG_CONTENT", ""))
    ours = {"crux": {"mode": "primary", "permission": _rules(request)}}
    config["agent"] = files.table(config, "agent") | ours
    return {"OPENCODE_CONFIG_CONTENT": json.dumps(config)}


def _with_plugin(env: Mapping[str, str], path: Path) -> dict[str, str]:
    config = files.from_json(env.get("OPENCODE_CONFIG_CONTENT", ""))
    own = found if isinstance(found := config.get("plugin"), list) else []
    return {"OPENCODE_CONFIG_CONTENT": json.dumps(config | {"plugin": [*own, path.as_uri()]})}


def _rules(request: Request) -> dict[str, object]:
    tools = ["read", "glob", "grep", "list", "todowrite"]
    tools += ["edit", "skill", "lsp"] if request.access.edits else []
    commands = {f"{command} *": "allow" for command in allowed_commands(request)}
    folders = {f"{folder}/*": "allow" for folder in readable_folders(request)}
    return {
        "*": "deny",
        **dict.fromkeys(tools, "allow"),
        "bash": {"*": "deny", **commands, **({} if request.access.edits else {"*>*": "deny"})},
        "external_directory": {"*": "deny", **folders},
    }


def _own(request: Request) -> str:
    """OpenCode keeps all conversations in one database, so each thread gets one of its own."""
    may = request.access
    whose = (request.workdir, request.env.get("CRUX_ITEM"), may.edits, may.trusts_folder)
    return f"crux/{hashlib.sha256(ascii(whose).encode()).hexdigest()[:16]}"


def _xdg(env: Mapping[str, str], kind: str, usual: str) -> Path:
    return Path(env.get(f"XDG_{kind}_HOME") or files.home(env) / usual, "opencode")


def _settings(env: Mapping[str, str]) -> Path:
    return _xdg(env, "CONFIG", ".config")


def _data(env: Mapping[str, str]) -> Path:
    return _xdg(env, "DATA", ".local/share")


def _configs(env: Mapping[str, str]) -> list[files.Table]:
    """The user's settings, the strongest first. A project's own cannot open a host."""
    texts = [
        env.get("OPENCODE_CONFIG_CONTENT", ""),
        files.text_of(Path(env.get("OPENCODE_CONFIG", "/"))),
        *files.copies(_settings(env), *reversed(_CONFIGS)).values(),
    ]
    return list(map(files.from_json, texts))


def _quoted_files(config: str, folder: Path, home: Path) -> list[Path]:
    """The files that settings take in as `{file:PATH}`. OpenCode will not start without them."""
    names = re.findall(r"\{file:(~/)?([^}]+)\}", config)
    return [(home if in_home else folder) / name for in_home, name in names]


def _model(asked: str | None, env: Mapping[str, str]) -> str | None:
    return asked or next((str(c["model"]) for c in _configs(env) if c.get("model")), None)


def _available(env: Mapping[str, str], logins: files.Table) -> list[str]:
    own = (name for config in _configs(env) for name in files.table(config, "provider"))
    keyed = (name for name, (key, *_) in _PROVIDERS.items() if key in env)
    return sorted({*logins, *own, *keyed})


def _hosts(provider: str, env: Mapping[str, str], catalogue: Path) -> list[str]:
    for config in _configs(env):
        url = str(files.table(config, "provider", provider, "options").get("baseURL"))
        if own := host_of(re.sub(r"\{env:(\w+)\}", lambda found: env.get(found[1], ""), url)):
            return own
    if provider in _PROVIDERS:
        return [f"{host}:443" for host in _PROVIDERS[provider][1:]]
    return host_of(files.table(files.from_json(files.text_of(catalogue)), provider).get("api"))


def _login(logins: files.Table, provider: str) -> Login | None:
    """A run whose provider is known sees only that provider's login."""
    # What OpenCode files as GitHub's refresh token never changes, and goes with every request.
    withheld = [(name, "refresh") for name in logins if not name.startswith("github-copilot")]
    shown = provider or None
    if files.table(logins, "openai").get("type") == "oauth" and provider in ("", "openai"):
        return at_openai(
            "auth.json", shown, withheld, section="openai", names=_TOKENS, renewed_at=None
        )
    return Login("auth.json", shown, withheld) if logins else None
