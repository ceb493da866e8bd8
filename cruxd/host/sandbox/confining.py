"""Turns a command into one that runs in its project's sandbox."""

import hashlib
import json
import os
import shutil
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import cruxd
from cruxd.agents.registry import AGENTS
from cruxd.config import Project
from cruxd.host.sandbox import encryption, installation
from cruxd.system import children, files, paths
from cruxd.system.errors import Refusal
from cruxd.system.sandbox import bubblewrap, destinations, git_identity, machine, mounts, toolchains
from cruxd.system.sandbox.mounts import Mount
from cruxd.system.sandbox.toolchains import Toolchains
from cruxd.system.sandbox.warden.orders import FILTER_PORT, PROXY_PORT, Door, Login, Orders, Watch

OWN = Path("/run/crux")  # what cruxd itself puts in a sandbox
_PACKAGE = Path(cruxd.__file__).parent
_WARDEN = (
    "import sys; sys.path.append(sys.argv.pop(1)); "
    "from cruxd.system.sandbox.warden.main import main; main()"
)
_CERTIFICATES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"),
    *("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT"),
)
# These lead to things that are not there, or that a sandbox must not know of.
_OUTSIDE_ONLY = (
    *("SSH_AUTH_SOCK", "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR", "DISPLAY", "WAYLAND_DISPLAY"),
    *("CRUX_API_URL", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM", "ALL_PROXY", "all_proxy"),
)


@dataclass(frozen=True)
class AgentAccess:
    """What a sandbox gets only when an agent runs in it."""

    mounts: Sequence[Mount] = ()
    programs: Sequence[str] = ()
    arguments: Sequence[str] = ()  # those that the user has given to its program
    hosts: Sequence[str] = ()
    unneeded: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    login: Login | None = None
    door: Door | None = None
    watch: Watch | None = None


def require() -> None:
    if trouble := bubblewrap.trouble():
        raise Refusal(trouble)


def refuse_if_all_of_home(folder: Path, home: Path) -> None:
    if mounts.within(home.resolve(), [folder]):
        raise Refusal(
            f"A worker in {folder} could reach all of your home folder, keys included.\n"
            "Work in a project's own folder, or set `sandbox = false` for this project."
        )


def private_home(state: Path, slug: str) -> Path:
    return state / "sandbox" / "homes" / slug


def confine(
    state: Path,
    project: Project,
    command: children.Command,
    shown: Sequence[Mount],
    *,
    record: Path | None = None,
    scratch: Path | None = None,
    agent: AgentAccess | None = None,
) -> children.Command:
    """The command under a warden. `shown` must include its folder. This blocks.

    The hosts that it reached or was denied are noted in `record`. The new command starts in /, so
    that nothing outside the sandbox runs in a folder whose files a worker wrote.

    `scratch` is a new folder for its temporary files, which the caller deletes. Without one they
    are in memory, which suits only a short command.
    """
    if not project.sandbox:
        return command
    require()
    home, access = bubblewrap.home_of(command.env), agent or AgentAccess()
    for mount in shown:
        refuse_if_all_of_home(mount.target, home)
    granted = [
        *mounts.reading(map(Path, project.read)),
        *mounts.writing(map(Path, project.write)),
        *shown,
    ]
    cwd = Path(command.cwd).resolve()
    identity = _stored(state, git_identity.configuration(cwd, command.env))
    own = [
        *(_on_disk(scratch) if scratch else ()),
        Mount(private_home(state, project.slug), home, writable=True),
        *_outside(granted, _tools(state, command, access)),
        Mount(identity, OWN / "gitconfig"),
        *mounts.reading([state / "bin"]),
    ]
    everything = mounts.in_order([*own, *granted, *access.mounts])
    keys = encryption.withhold(cwd, {**command.env, **access.env}, everything)
    everything = mounts.in_order([*_covers(state, everything), *everything, *keys.covers])
    _prepare_home(private_home(state, project.slug), home, everything)

    orders = Orders(
        hosts=project.hosts,
        trusted=list(access.hosts),
        unneeded=list(access.unneeded),
        record=str(record) if record else None,
        filters=keys.filters,
        login=access.login,
        door=access.door,
        watch=access.watch,
    )
    inside = _environment(command.env, home, with_agent=agent is not None) | dict(access.env)
    inside |= keys.env
    changes = [name if value is None else f"{name}={value}" for name, value in inside.items()]
    warden = [sys.executable, "-I", "-S", "-c", _WARDEN, str(_PACKAGE.parent), json.dumps(orders)]
    listening = [f"127.0.0.1:{PROXY_PORT}", *destinations.mirrored([*access.hosts, *project.hosts])]
    listening += [f"127.0.0.1:{FILTER_PORT}"] * bool(keys.filters)
    warden += [" ".join(dict.fromkeys(listening)), access.door["socket"] if access.door else ""]
    bwrap = bubblewrap.command_line(everything, command._replace(cwd=cwd))
    return children.Command([*warden, *changes, "--", *bwrap], "/", command.env)


def _on_disk(scratch: Path) -> Iterator[Mount]:
    for name in machine.TEMPORARY:
        (source := scratch / name.lstrip("/")).mkdir(0o700, parents=True, exist_ok=True)
        yield Mount(source, Path(name), writable=True)


def _tools(state: Path, command: children.Command, access: AgentAccess) -> list[Mount]:
    """The toolchains on PATH, cruxd itself, the command's own programs, and any certificates."""
    env, programs = command.env, access.programs
    search = env.get("PATH", os.defpath)
    found = (name if os.path.isabs(name) else shutil.which(name, path=search) for name in programs)
    named = tuple(os.path.abspath(path) for path in found if path)
    certificates = (os.path.abspath(env[name]) for name in _CERTIFICATES if env.get(name))
    words = (*certificates, *access.arguments)
    # Installing or upgrading a program changes one of these, which makes the search run again.
    # So does the passing of a minute, for what is kept deeper.
    changed = tuple(map(_last_change, (*search.split(":"), *named, *words)))
    home = bubblewrap.home_of(env)
    tools = _search(home, state, search, named, words, (*changed, time.monotonic() // 60))
    mise = toolchains.settings_of_mise(home)
    return [
        *installation.lasting(state, [mount for mount in tools if mount.target.exists()]),
        *([Mount(_stored(state, mise), home / toolchains.MISE_SETTINGS)] if mise else []),
    ]


def _last_change(path: str) -> int | None:
    with suppress(OSError):
        return os.stat(path).st_ctime_ns
    return None


@lru_cache(maxsize=32)
def _search(
    home: Path,
    state: Path,
    search: str,
    programs: tuple[str, ...],
    words: tuple[str, ...],
    _changed: tuple[float | None, ...],
) -> list[Mount]:
    tools = Toolchains(home, [state, paths.config_dir()])
    tools.add_search_path(search.split(":"))
    for prefix in (sys.prefix, sys.base_prefix):
        tools.add_installation(Path(prefix))
    libraries = [name for name in sys.path if name.endswith(("site-packages", "dist-packages"))]
    for path in (str(_PACKAGE), *libraries):
        tools.add(Path(path).absolute())
    for program in (sys.executable, *programs):
        tools.add_program(Path(program))
    for word in words:
        tools.add_argument(word)
    return tools.mounts()


def _outside(granted: Sequence[Mount], tools: Iterable[Mount]) -> list[Mount]:
    """A toolchain in a folder that is granted anyway, such as a project's .venv, needs no mount."""
    targets = [mount.target for mount in granted]
    return [mount for mount in tools if not mounts.within(mount.target, targets)]


def _covers(state: Path, shown: Sequence[Mount]) -> list[Mount]:
    """Hides cruxd's own folders, wherever a wider mount would show them."""
    visible = [*machine.FOLDERS, *(str(m.target) for m in shown if m.source == m.target)]
    own = {form for path in (state, paths.config_dir()) for form in (path, path.resolve())}
    return [
        Mount(None, path)
        for path in own
        if path == state or (path.is_dir() and mounts.within(path, visible))
    ]


def _prepare_home(private: Path, home: Path, shown: Sequence[Mount]) -> None:
    private.mkdir(0o700, parents=True, exist_ok=True)
    private.chmod(0o700)
    taken: list[Path] = []
    for source, target, _ in shown:
        if target != home and mounts.within(target, [home]) and not mounts.within(target, taken):
            is_folder = source is None or os.path.isdir(source)
            mounts.clear_the_way(private, target.relative_to(home), is_folder=is_folder)
            taken.append(target)


def _stored(state: Path, text: str) -> Path:
    """A file with this text, which sandboxes share and none can change."""
    data = os.fsencode(text)
    path = state / "sandbox" / "files" / hashlib.sha256(data).hexdigest()[:32]
    if not path.exists():
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        files.publish(path, data)
    return path


def _environment(env: Mapping[str, str], home: Path, *, with_agent: bool) -> dict[str, str | None]:
    """How the variables differ inside. None removes one."""
    xdg_homes = (name for name in env if name.startswith("XDG_") and name.endswith("_HOME"))
    removed = [
        *_OUTSIDE_ONLY,
        *(name for name in xdg_homes if not mounts.within(env[name], [home])),
    ]
    if not with_agent:
        removed.append("CRUX_RUN_TOKEN")
        for variables in (agent.variables for agent in AGENTS.values()):
            removed += [*variables.credentials, *variables.of_settings]
    proxy = f"http://127.0.0.1:{PROXY_PORT}"
    # Java's tools take no proxy from the usual variables.
    java = " ".join(
        f"-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={PROXY_PORT}"
        for scheme in ("http", "https")
    )
    return {
        **dict.fromkeys(removed),
        **dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), proxy),
        **dict.fromkeys(("no_proxy", "NO_PROXY"), "localhost,127.0.0.1,::1,0.0.0.0"),
        **{name: java for name in ("MAVEN_OPTS", "GRADLE_OPTS") if name not in env},
        "HOME": str(home),
        "TMPDIR": "/tmp",
        "MISE_TRUSTED_CONFIG_PATHS": "/",  # mise would refuse the settings of each new worktree.
        "GIT_CONFIG_SYSTEM": str(OWN / "gitconfig"),
    }


def hosts_in(record: Path, event: str) -> tuple[str, ...]:
    """The hosts that a warden has noted as `reached`, or as `blocked`."""
    lines = record.read_text().split("\n")[:-1] if record.exists() else []
    noted = (line.partition(" ") for line in lines)
    return tuple(dict.fromkeys(host for what, _, host in noted if what == event))
