"""`help`: the whole list of commands, or the options of one."""

import click

from cruxd.cli.group import SECTIONS, cruxd, list_section


@click.command("help")
@click.argument("words", nargs=-1, metavar="[COMMAND]...")
@click.option("--all", "everything", is_flag=True, help="List every command.")
@click.pass_context
def show_help(context: click.Context, words: tuple[str, ...], everything: bool) -> None:
    """Explain a command, or list them all."""
    if words and everything:
        raise click.UsageError("Name a command, or pass --all.")
    context = context.find_root()
    if everything:
        formatter = context.make_formatter()
        cruxd.format_usage(context, formatter)
        for heading, part in SECTIONS.items():
            list_section(context, formatter, heading, [n for names in part.values() for n in names])
        return click.echo(formatter.getvalue().rstrip())
    for word in words:
        group = context.command
        command = group.get_command(context, word) if isinstance(group, click.Group) else None
        if not command:
            raise click.UsageError(f"No such command {word!r}.", context)
        context = click.Context(command, context, info_name=word)
    return click.echo(context.get_help())
