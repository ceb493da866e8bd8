"""What a host tells the server about itself: its name, projects, agent CLIs and limits."""

import socket
from pathlib import Path

from cruxd.config import Config
from cruxd.host.setup import projects
from cruxd.protocol.forges.errands import Automation
from cruxd.protocol.hosts.polling import (
    Offer,
)
from cruxd.system import git
from cruxd.system.text import legible


def host_name(config: Config) -> str:
    return config.host.name or socket.gethostname()


def make_offer(state: Path, config: Config, trouble: str | None) -> Offer:
    """`trouble` says why the host can start no run just now."""
    repos = projects.known(state, config.repos())
    settings = {slug: config.project(slug) for slug in repos}
    checkouts = {slug: git.nearest_checkout(repo) for slug, repo in repos.items()}
    plain = [slug for slug, top in checkouts.items() if not top and settings[slug].take_turns]
    checkouts |= {slug: repos[slug].resolve() for slug in plain}
    return Offer(
        name=host_name(config),
        projects={slug: legible(str(top)) if top else None for slug, top in checkouts.items()},
        plain=tuple(plain),
        limits=config.limits,
        forges={
            slug: Automation(opens_pulls=project.pr == "auto", label=project.label)
            for slug, project in config.projects.items()
            if project.forge
        },
        lead_may={slug: tuple(project.lead_may) for slug, project in settings.items()},
        clis=config.cli_names(),
        orders={
            f"{slug} {kind}".strip(): (cli, *project.fallback)
            for slug, project in settings.items()
            for kind, cli in project.clis_by_kind().items()
        },
        trouble=trouble,
    )
