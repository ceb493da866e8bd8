"""The list of commands. A command's module is imported only when that command is used."""

import importlib
import os
import sys

import click

from cruxd import __version__
from cruxd.cli.common import repeats
from cruxd.system.errors import Refusal

# The commands of a normal night, which are all that --help lists.
EVERYDAY = {
    "In the evening": ["init", "spawn"],
    "While they work": ["ps", "say", "cancel"],
    "In the morning": ["digest", "show", "diff", "merge"],
    "Also": ["web", "doctor", "demo"],
}
# Under each heading of `help --all`, the modules of this package and the commands that they define.
SECTIONS = {
    "Runs": {
        "runs.supervise": ["supervise"],
        "runs.spawn": ["spawn"],
        "runs.commands": ["wait", "cancel"],
        "messages.commands": ["say"],
        "runs.ps": ["ps"],
        "runs.logs": ["logs"],
        "sandbox.commands": ["allow"],
        "takeovers.commands": ["takeover"],
    },
    "Threads": {
        "threads.commands": [
            *("push", "list", "show", "accept", "activity"),
            *("need", "needs", "answer", "route", "done", "projects"),
        ],
        "threads.tail": ["tail"],
    },
    "A night's work": {
        "setup.init": ["init"],
        "runs.digest": ["digest"],
        "branches.diffs": ["diff"],
        "checks.commands": ["check"],
        "branches.merging": ["merge"],
        "forges.commands": ["pr"],
        "branches.garbage": ["gc"],
        "schedules.commands": ["schedule"],
        "hosts.start_gate": ["pause", "unpause", "reconcile"],
        "hosts.commands": ["hosts"],
    },
    "Leads and the coordinator": {
        "leads.commands": ["swarm", "leads"],
        "changes.board": ["board", "grant", "agent"],
        "changes.commands": ["change", "complete"],
    },
    "Setting up": {
        "setup.demo": ["demo"],
        "setup.doctor": ["doctor"],
        "setup.daemon": ["daemon", "server"],
        "setup.service": ["service"],
        "accounts.commands": ["account"],
        "setup.database": ["database"],
        "web.commands": ["web"],
        "mcp.commands": ["mcp"],
        "setup.completion": ["completion"],
        "setup.help": ["help"],
    },
}
_MODULES = {
    name: module for part in SECTIONS.values() for module, names in part.items() for name in names
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        defined = vars(importlib.import_module(f"cruxd.cli.{_MODULES[cmd_name]}")).values()
        return next(c for c in defined if isinstance(c, click.Command) and c.name == cmd_name)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _MODULES and not (args[0].startswith("-") or ctx.resilient_parsing):
            from difflib import get_close_matches

            near = "".join(f" Did you mean {n}?" for n in get_close_matches(args[0], _MODULES, 1))
            raise Refusal(f"No such command {args[0]!r}.{near}\n`cruxd help --all` lists them.")
        name, command, rest = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            repeats.refuse(command, rest, ctx)
        return name, command, rest

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, names in EVERYDAY.items():
            list_section(ctx, formatter, heading, names)
        formatter.write_paragraph()
        formatter.write_text(
            "`cruxd help COMMAND` explains one, and `cruxd help --all` lists the rest."
        )


def list_section(
    ctx: click.Context, formatter: click.HelpFormatter, heading: str, names: list[str]
) -> None:
    commands = (cruxd.get_command(ctx, name) for name in names)
    with formatter.section(heading):
        formatter.write_dl([(f"{c.name:<10}", c.get_short_help_str(100)) for c in commands if c])


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="cruxd")
def cruxd() -> None:
    """Runs headless coding agents. Every run ends in exactly one true outcome.

    Each task is a thread, and ITEM in a command is a thread's number.

    \b
    Exit status: 0 success, 2 refused, 5 the server could not be reached.
    After a run: 0 Reported, 1 Died, 3 Unreadable, 4 Cancelled.
    """


def run() -> int | None:
    """Carries out the command that the arguments name, and returns its exit status."""
    program = "crux" if os.path.basename(sys.argv[0]) == "crux" else "cruxd"
    try:
        status: int | None = cruxd.main(prog_name=program, standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as bare:
        bare.show()
        return 2
    except click.UsageError as error:
        path = error.ctx.command_path if error.ctx else "cruxd"
        unquoted = ". Put text in quotes." * error.message.startswith("Got unexpected extra")
        raise Refusal(
            f"{error.format_message()}{unquoted}\nSee `{path} --help`.", "invalid"
        ) from None
    except click.Abort:
        raise KeyboardInterrupt from None
    return status
