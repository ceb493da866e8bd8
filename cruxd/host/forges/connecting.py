"""Finds a project's forge from its git remote, and the token for it."""

import os
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from yarl import URL

from cruxd.config import Config, Project
from cruxd.host import places
from cruxd.host.forges import client
from cruxd.host.forges.gitea import Gitea
from cruxd.host.forges.github import GitHub
from cruxd.host.forges.interface import Address, Forge
from cruxd.host.forges.pushing import Remote
from cruxd.host.setup.proposals import remote_host, remote_url
from cruxd.system import children
from cruxd.system.blocking import in_own_thread
from cruxd.system.errors import Refusal

_KINDS: dict[str, type[Forge]] = {"github": GitHub, "gitea": Gitea, "forgejo": Gitea}
_MEMORIES: dict[tuple[URL, str], client.Memory] = {}


@dataclass(frozen=True)
class Connection:
    forge: Forge
    remote: Remote = field(repr=False)


def address_of(url: str, site: str | None) -> Address | None:
    """The repository that a remote's URL names. `site` replaces what comes before its owner."""
    parts = re.fullmatch(r"(.*)[:/]([\w.-]+)/([\w.-]+?)(?:\.git)?/*", url)
    host = remote_host(url)
    if not parts or not (site or host):
        return None
    if not site and not url.startswith(("http://", "https://")):
        site = f"https://{_web_host(host or '')}"
    try:
        return Address(URL((site or parts[1]).rstrip("/")).with_user(None), parts[2], parts[3])
    except ValueError:
        return None


def _web_host(named: str) -> str:
    """An SSH remote may name an alias from ~/.ssh/config. `ssh -G` reads that, and calls nobody."""
    said = children.output_of(
        children.Command(["ssh", "-G", "--", named], "/", os.environ), timeout=20
    )
    found = re.search(r"^hostname ([\w.-]+)$", said, re.MULTILINE | re.ASCII)
    real = found[1] if found else named
    if real in ("github.com", "ssh.github.com"):
        return "github.com"
    # A domain name is kept, since SSH may reach its forge through an address or a relay.
    return named if re.search(r"\.[a-z]+$", named) else real


def _token(slug: str, project: Project, site: URL, env: Mapping[str, str]) -> str:
    token, key = "", f"projects.{slug}.forge_token"
    if project.forge_token:
        token = env.get(project.forge_token, "")
        missing = (
            f"The daemon has no token in the variable that {key} names.\n"
            "Where it is set, run `cruxd daemon --restart`, or `cruxd service install` again."
        )
    elif project.forge == "github":
        ask = children.Command(["gh", "auth", "token", "--hostname", site.host or ""], "/", env)
        with suppress(OSError):
            done = children.run(ask, timeout=20)
            token = "" if done.status else done.stdout.decode(errors="replace")
        missing = (
            f"`gh auth token` gave no token for {site.host}.\n"
            f"Run `gh auth login`, or name a variable that holds one in {key}."
        )
    else:
        missing = f"{slug} has no token for {site.host}.\nName a variable that holds one in {key}."
    if not re.fullmatch(r"[\w.~+/=-]{8,}", token := token.strip(), re.ASCII):
        raise Refusal(missing)
    return token


def _locate(
    state: Path, config: Config, slug: str, env: Mapping[str, str]
) -> tuple[type[Forge], Address, str, Remote]:
    project = config.project(slug)
    if not project.forge:
        raise Refusal(
            f"{slug} has no forge.\nRun `cruxd init` in it, or set projects.{slug}.forge."
        )
    repo = places.repo_of(state, config, slug)
    if not (url := remote_url(repo, project.remote)):
        raise Refusal(f"{repo} has no remote {project.remote!r}.\nAdd it with `git remote add`.")
    if not (address := address_of(url, project.forge_url)):
        raise Refusal(  # The URL is not repeated, as it may hold a password.
            f"The remote {project.remote} of {repo} names no repository on a forge.\n"
            f"Correct it, or give the forge's address in projects.{slug}.forge_url."
        )
    token = _token(slug, project, address.site, env)
    return _KINDS[project.forge], address, token, Remote(repo, project.remote, address.site, token)


@asynccontextmanager
async def connect(
    state: Path, config: Config, slug: str, env: Mapping[str, str] = os.environ
) -> AsyncIterator[Connection]:
    """The token is looked up each time, so that a new one takes effect at once."""
    kind, address, token, remote = await in_own_thread(partial(_locate, state, config, slug, env))
    api = kind.api_of(address.site)
    memory = _MEMORIES.setdefault((api, token), client.Memory())
    async with client.session() as session:
        forge = kind(client.Client(session, api, token, memory, kind.write_spacing), address)
        yield Connection(forge, remote)
