"""Tries a forge's token, with reads alone."""

import asyncio
from collections.abc import Iterator, Mapping
from pathlib import Path

from cruxd.config import Config
from cruxd.host.setup.doctor import Check
from cruxd.system.errors import Refusal


def of_forges(state: Path, config: Config, daemon_env: Mapping[str, str]) -> Iterator[Check]:
    for slug, project in sorted(config.projects.items()):
        if project.forge:
            yield asyncio.run(_check(state, config, slug, daemon_env))


async def _check(state: Path, config: Config, slug: str, env: Mapping[str, str]) -> Check:
    # `cruxd --help` imports this module, and has no use for an HTTP client.
    from cruxd.host.forges.client import ForgeDown
    from cruxd.host.forges.connecting import connect

    name = f"{slug}: forge"
    try:
        async with connect(state, config, slug, env) as connection:
            forge = connection.forge
            repo = await forge.repo()
            if not repo.can_push:
                fix = "Use a token of someone with write access to it."
                return Check(name, "fail", f"the token may not push to {forge.address}", fix)
            await forge.open_pulls()
            await forge.labelled(config.project(slug).label or "crux")
            await forge.jobs(await forge.tip(repo.default_branch))
            await forge.try_rights()
            await asyncio.to_thread(connection.remote.try_push)
    except ForgeDown as down:
        return Check(name, "warn", str(down))
    except Refusal as refusal:
        detail, _, fix = str(refusal).partition("\n")
        rights = "The token must read and write the repo's contents, pull requests and issues."
        return Check(name, "fail", detail, fix or rights)
    return Check(name, "ok", f"the token may push to {forge.address}, and read its pulls and CI")
