"""The keys of `config.toml` as closed models, and how its tables overlay one another."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)

from cruxd.agents import registry
from cruxd.agents.interface import Agent
from cruxd.agents.settings import Settings
from cruxd.protocol.base import Slug, Word
from cruxd.protocol.changes.names import LeadAct
from cruxd.protocol.hosts.limits import Limits
from cruxd.system import paths
from cruxd.system.durations import parse_duration
from cruxd.system.errors import Refusal
from cruxd.system.sandbox import destinations


def _folder(value: str) -> str:
    path = Path(value).expanduser() if value.startswith("~/") or value == "~" else Path(value)
    if not path.is_absolute():
        raise ValueError(f"{value!r} must be a full path, or start with ~/")
    return str(path)


def _no_token(name: str) -> str:
    if re.match(r"gh[a-z]_\w{30}|github_pat_\w{30}|[0-9a-f]{40}", name):
        raise ValueError("give the name of a variable that holds the token, not the token")
    return name


Duration = Annotated[float, BeforeValidator(parse_duration)]
Folder = Annotated[str, AfterValidator(_folder)]
HostRule = Annotated[str, AfterValidator(destinations.rule)]
Count = Annotated[int, Field(ge=0)]
Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class Closed(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)


class Worker(Closed, Settings):
    hosts: list[HostRule] = Field(default_factory=list)
    read: list[Folder] = Field(default_factory=list)
    write: list[Folder] = Field(default_factory=list)
    cli: Slug = registry.DEFAULT.name
    review_cli: Slug | None = None
    lead_cli: Slug | None = None
    lead_instructions: str | None = None
    fallback: list[Slug] = Field(default_factory=list)
    timeout: Duration = 4 * 3600
    linger: Duration = 60
    pass_env: list[Variable] = Field(default_factory=list)
    env: dict[Variable, str] = Field(default_factory=dict)
    budget_usd: Dollars = 0
    fix_rounds: Count = 2
    review: bool = False
    take_turns: bool = True
    memory_max: Annotated[str, Field(pattern=r"^\d+[KMGT%]$")] | None = None

    @property
    def argv(self) -> list[str]:
        """`command`, with a `~` in its program expanded."""
        return [os.path.expanduser(self.command[0]), *self.command[1:]]

    def clis_by_kind(self) -> dict[str, str]:
        """The CLI of each kind of run that has one of its own, and under "" that of the rest."""
        named = {"": self.cli, "review": self.review_cli, "lead": self.lead_cli}
        return {kind: cli for kind, cli in named.items() if cli}


class Cli(Closed):
    command: Annotated[list[str], Field(min_length=1)] | None = None
    model: str | None = None
    pass_env: list[Variable] = Field(default_factory=list)
    env: dict[Variable, str] = Field(default_factory=dict)
    protocol: Literal["text"] | None = None


class Project(Worker):
    repo: Folder | None = None
    description: str | None = None
    base: Word | None = None
    setup: str | None = None
    test: str | None = None
    leadless: str | None = None
    deploy: str | None = None
    live_test: str | None = None
    remote: str = "origin"
    lead_may: list[LeadAct] = Field(default_factory=list)
    forge: Literal["github", "gitea", "forgejo"] | None = None
    forge_url: Annotated[str, Field(pattern=r"^https?://[^\s@?#]+$")] | None = None
    forge_token: Annotated[Variable, AfterValidator(_no_token)] | None = None
    forge_poll: Annotated[Duration, Field(ge=0.1, le=300)] = 60
    pr: Literal["manual", "auto"] = "manual"
    label: Annotated[str, Field(pattern=r"^[^,\s]([^,]*[^,\s])?$")] | None = None
    _slug: str = ""

    @model_validator(mode="after")
    def _has_forge(self) -> "Project":
        if (self.label or self.pr == "auto") and not self.forge:
            raise ValueError('`pr` and `label` need `forge`, which is "github" or "gitea"')
        return self

    @property
    def slug(self) -> str:
        """The name under which `Config.project` gave these settings."""
        return self._slug


class Push(Closed):
    urls: list[str] = Field(default_factory=list)
    heartbeat: Annotated[str, Field(pattern=r"^https?://\S+$")] | None = None


class Exec(Closed):
    start: str | None = None
    stop: str | None = None
    probe: str | None = None


class Swarm(Closed):
    backend: Literal["native", "exec"] = "native"
    agent: str | None = None
    exec: Exec = Field(default_factory=Exec)


class Server(Closed):
    listen: str | None = None
    public_url: Annotated[str, Field(pattern=r"^https?://[^/\s]+/?$")] | None = None
    database: str | None = None

    def sqlite_file(self) -> Path | None:
        """The database's file, unless it is in PostgreSQL."""
        location = self.database or str(paths.database_file())
        return None if "://" in location else paths.typed(location)


class Host(Closed):
    name: Slug | None = None


class Coordinator(Closed):
    tick: Annotated[Duration, Field(ge=0.05)] = 30
    loop_turns: Count = 20
    claim_ttl: Duration = 600
    need_deadline: Duration = 1800


class Config(Closed):
    worker: Worker = Field(default_factory=Worker)
    clis: dict[Slug, Cli] = Field(default_factory=dict)
    limits: Limits = Field(default_factory=Limits)
    push: Push = Field(default_factory=Push)
    projects: dict[Slug, Project] = Field(default_factory=dict)
    swarm: Swarm = Field(default_factory=Swarm)
    server: Server = Field(default_factory=Server)
    host: Host = Field(default_factory=Host)
    coordinator: Coordinator = Field(default_factory=Coordinator)

    @model_validator(mode="after")
    def _names_only_known_clis(self) -> "Config":
        for name, cli in self.clis.items():
            if name not in registry.AGENTS and not (cli.protocol and cli.command):
                raise ValueError(
                    f"clis.{name}: cruxd knows {', '.join(registry.AGENTS)}. Any other program "
                    'needs a command and protocol = "text"'
                )
        tables = {f"projects.{slug}": project for slug, project in self.projects.items()}
        for place, table in {"worker": self.worker, **tables}.items():
            named = [(f"{kind}_cli".lstrip("_"), cli) for kind, cli in table.clis_by_kind().items()]
            for key, name in (*named, *(("fallback", name) for name in table.fallback)):
                if name not in self.cli_names():
                    raise ValueError(f"{place}.{key}: {self._no_such_cli(name)}")
        return self

    def cli_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*registry.AGENTS, *self.clis)))

    def _no_such_cli(self, name: str) -> str:
        return f"there is no CLI named {name}; choose from {', '.join(self.cli_names())}"

    def agent(self, cli: str) -> Agent:
        if cli not in self.cli_names():
            raise Refusal(f"On this host {self._no_such_cli(cli)}.")
        return registry.named(cli, self.clis[cli].protocol if cli in self.clis else None)

    def with_cli(self, slug: str, cli: str | None = None) -> Project:
        """A project's settings as an agent CLI gets them. By default that is the project's own.

        The `model` of `[worker]` or of a project names a model of that table's CLI, and its
        `command` is claude's, so neither reaches another CLI.
        """
        project, own = self.project(slug), self.projects.get(slug) or Project()
        cli = cli or project.cli
        table, stated = self.clis.get(cli, Cli()), own.model_fields_set
        command, model = table.command, table.model
        if cli == registry.DEFAULT.name and (not command or "command" in stated):
            command = project.command
        if "model" in stated and cli == project.cli:
            model = own.model
        elif not model and cli == self.worker.cli:
            model = self.worker.model
        return project.model_copy(
            update={
                "cli": cli,
                "command": command or [cli],
                "model": model,
                "env": project.env | table.env | (own.env if "env" in stated else {}),
                "pass_env": [*project.pass_env, *table.pass_env],
            }
        )

    def of_lead(self, slug: str) -> Project:
        """A project's settings as the CLI of its lead gets them."""
        return self.with_cli(slug, self.project(slug).lead_cli)

    def repos(self) -> dict[str, str]:
        return {slug: project.repo for slug, project in self.projects.items() if project.repo}

    def project(self, slug: str) -> Project:
        """`[worker]`, overlaid with whatever the project's own table sets."""
        own = self.projects.get(slug) or Project()
        unset = vars(self.worker).keys() - own.model_fields_set
        project = own.model_copy(update={key: getattr(self.worker, key) for key in unset})
        project._slug = slug
        return project

    def require_lead_may(self, slug: str, act: str) -> None:
        if act not in self.project(slug).lead_may:
            raise Refusal(
                f"Only the user may {act} in {slug}. Ask with `crux need`.\n"
                f'The user can allow it by adding "{act}" to projects.{slug}.lead_may.'
            )


def command_key(cli: str) -> str:
    """The key with which a user says where an agent CLI's program is."""
    return "worker.command" if cli == registry.DEFAULT.name else f"clis.{cli}.command"
