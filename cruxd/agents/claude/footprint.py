"""What claude needs inside a sandbox: its API, its settings, its login and one conversation."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from cruxd.agents.claude import permissions
from cruxd.agents.footprint import Conversations, Footprint, Login, StateFolder, host_of
from cruxd.agents.interface import Invocation, Request

_INSTRUCTIONS = (
    *("CLAUDE.md", "rules", "skills", "agents", "commands", "output-styles", "hooks", "plugins"),
    *("remote-settings.json", "policy-limits.json"),  # An organisation's rules are cached in these.
)
_LOGIN_HOSTS = ("platform.claude.com", "console.anthropic.com")
# Given no message, claude renews its login and exits. `auth status` would not wait for a slow
# answer, and so would lose the new tokens.
_RENEW = (
    *("-p", "--input-format=stream-json", "--output-format=stream-json", "--verbose"),
    *("--setting-sources=user", '--settings={"disableAllHooks": true}', "--strict-mcp-config"),
    "--no-session-persistence",
)
_UNNEEDED = ("*.anthropic.com", "*.claude.ai", "claude.ai", "*.datadoghq.com", "*.sentry.io")
_PROXY = re.compile(r"(?i)(https?|all|no)_proxy")
_CERTIFICATES = ("NODE_EXTRA_CA_CERTS", "CLAUDE_CODE_CLIENT_CERT", "CLAUDE_CODE_CLIENT_KEY")
_MANAGED = Path("/etc/claude-code/managed-settings.json")
_LONGEST_NAME = 200

Json = dict[str, Any]


def of(request: Request, invocation: Invocation) -> Footprint:
    home, workdir = Path(request.env.get("HOME", "/")), Path(request.workdir).resolve()
    moved = request.env.get("CLAUDE_CONFIG_DIR")
    folder = Path(moved or home / ".claude")
    settings = _read(folder / "settings.json")
    own = _variables(settings)
    env = {**request.env, **own}
    # claude would put these over the sandbox's proxy, so they become the one behind it instead.
    proxies = {name: value for name, value in own.items() if _PROXY.fullmatch(name)}
    settings["env"] = {name: value for name, value in own.items() if name not in proxies}
    if request.interactive:  # A headless run is given these with `--settings`.
        settings |= permissions.own_sandbox(sandboxed=True)

    state = _read((folder if moved else home) / ".claude.json")
    allow = [*request.settings.allow, *_table(settings, "permissions").get("allow", ())]
    state = _of_this_project(state, request, allow if request.access.edits else [])
    servers = state["mcpServers"].values()

    session = invocation.session_id
    files = (f"{session}.jsonl", f"{session}/**/*")
    section = "claudeAiOauth"
    login = Login(".credentials.json", section, [(section, "refreshToken")], _LOGIN_HOSTS, _RENEW)
    private = StateFolder(
        folder,
        shown=_INSTRUCTIONS,
        fixed={"settings.json": json.dumps(settings)},
        seeded={".claude.json": json.dumps(state)},
        conversations=Conversations(f"projects/{folder_name(str(workdir))}", files, files),
        login=login if (folder / login.file).exists() else None,
    )
    return Footprint(
        hosts=[
            *(host for more in _overrides(request, invocation) for host in _api(env | more)),
            *(host for server in servers for host in host_of(server.get("url"))),
        ],
        unneeded=_UNNEEDED,
        folders=[private],
        programs=[
            *(word for server in servers for word in _words(server)),
            *_scripts([settings.get("hooks"), settings.get("apiKeyHelper")], home),
        ],
        files=[
            *(above / "CLAUDE.md" for above in workdir.parents),
            *(Path(env[name]) for name in _CERTIFICATES if env.get(name)),
        ],
        env={"CLAUDE_CONFIG_DIR": str(folder), "DISABLE_AUTOUPDATER": "1", **proxies},
        guarded=(".claude/settings.json", ".claude/settings.local.json", ".mcp.json"),
        guarded_in_checkout=(".claude",),
    )


def folder_name(workdir: str) -> str:
    """The name under which claude files a working folder's conversations."""
    units = memoryview(workdir.encode("utf-16", errors="replace")).cast("H")[1:]
    name = re.sub("[^a-zA-Z0-9]", "-", "".join(map(chr, units)))
    if len(name) <= _LONGEST_NAME:
        return name
    code = 0
    for unit in units:
        code = (code * 31 + unit) % 2**32
    code, digits = min(code, 2**32 - code), ""
    while code:
        code, digit = divmod(code, 36)
        digits = "0123456789abcdefghijklmnopqrstuvwxyz"[digit] + digits
    return f"{name[:_LONGEST_NAME]}-{digits}"


def _overrides(request: Request, invocation: Invocation) -> Iterator[dict[str, str]]:
    """The variables of each other place that can name claude's API. No worker can write these."""
    checkout = Path(request.repo or request.workdir, ".claude")
    places = (checkout / "settings.json", checkout / "settings.local.json", _MANAGED)
    for settings in (json.loads(invocation.files["settings.json"]), *map(_read, places)):
        yield _variables(settings)
    command = " ".join(request.settings.command)
    if (program := Path(request.settings.command[0]).expanduser()).is_absolute():
        with suppress(OSError), program.open("rb") as wrapper:
            command += " " + wrapper.read(16 << 10).decode(errors="replace")
    yield dict(re.findall(r"""(ANTHROPIC_\w*BASE_URL)=["']?(http[^\s"';]+)""", command))


def _variables(settings: Json) -> dict[str, str]:
    return {name: str(value) for name, value in _table(settings, "env").items()}


def _api(env: Mapping[str, str]) -> list[str]:
    urls = [url for name, url in env.items() if re.fullmatch(r"ANTHROPIC_\w*BASE_URL", name)]
    if named := [host for url in urls for host in host_of(url)]:
        return named
    if env.get("CLAUDE_CODE_USE_BEDROCK"):
        region = env.get("AWS_REGION", "us-east-1")
        return [f"{name}.{region}.amazonaws.com:443" for name in ("bedrock-runtime", "bedrock")]
    if env.get("CLAUDE_CODE_USE_VERTEX"):
        regional = f"{env.get('CLOUD_ML_REGION', 'us-east5')}-aiplatform"
        return [f"{name}.googleapis.com:443" for name in (regional, "aiplatform", "oauth2")]
    if env.get("CLAUDE_CODE_USE_FOUNDRY"):
        return [f"{env.get('ANTHROPIC_FOUNDRY_RESOURCE')}.services.ai.azure.com:443"]
    return ["api.anthropic.com:443"]


def _of_this_project(state: Json, request: Request, allow: list[str]) -> Json:
    """claude's `.claude.json`, without other projects and without the MCP servers' secrets."""
    projects = _table(state, "projects")
    entry = _table(projects, request.repo or "") | _table(projects, request.workdir)
    servers = _table(state, "mcpServers") | _table(entry, "mcpServers")
    named = {rule.split("__")[1] for rule in allow if str(rule).startswith("mcp__")}
    offered = {
        name: server
        for name, server in servers.items()
        if isinstance(server, dict) and (re.sub(r"[^\w-]", "_", name) in named or _is_plain(server))
    }
    if request.interactive:  # An answer could not be saved, so it would ask at every start.
        entry |= {"hasTrustDialogAccepted": True}
    here: Json = {str(Path(request.workdir).resolve()): entry | {"mcpServers": {}}}
    return state | {"projects": here, "mcpServers": offered, "githubRepoPaths": {}}


def _is_plain(server: Json) -> bool:
    """Whether a server is a local program that is given nothing, and so has no secret to leak."""
    arguments = _words(server)[1:]
    plain = all(word == "mcp" or (word[:1] == "/" and Path(word).is_file()) for word in arguments)
    return plain and "command" in server and not server.get("env")


def _words(server: Json) -> list[str]:
    return [str(word) for word in (server.get("command"), *(server.get("args") or ())) if word]


def _scripts(commands: object, home: Path) -> Iterator[str]:
    """The scripts that the user's hooks name. A hook that is not found would be skipped."""
    for word in re.findall(r"(?:~|\$HOME|\$\{HOME\})?/[\w./@+-]+", json.dumps(commands)):
        path = Path(re.sub(r"^[^/]+", lambda _: str(home), word))
        with suppress(OSError):
            runs = path.suffix in (".sh", ".py", ".js", ".ts", ".mjs", ".cjs", ".rb")
            if runs or path.stat().st_mode & 0o100:
                yield str(path)


def _read(path: Path) -> Json:
    with suppress(OSError, ValueError):
        if isinstance(found := json.loads(path.read_bytes()), dict):
            return found
    return {}


def _table(table: Json, key: str) -> Json:
    return found if isinstance(found := table.get(key), dict) else {}
