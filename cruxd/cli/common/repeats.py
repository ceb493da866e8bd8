"""Refuses an option that is given twice and can hold one value. click would keep only the last."""

from collections import Counter

import click


def refuse(command: click.Command, args: list[str], parent: click.Context) -> None:
    """Checks a command's arguments, and those of any subcommand that they name."""
    context = click.Context(command, parent, info_name=command.name, resilient_parsing=True)
    _, rest, order = command.make_parser(context).parse_args(list(args))
    for option, times in Counter(order).items():
        holds_one = isinstance(option, click.Option) and not (option.multiple or option.is_flag)
        if times > 1 and holds_one:
            message = f"{option.opts[-1]} is given {times} times, and takes one value here."
            raise click.UsageError(message, context)
    if (
        isinstance(command, click.Group)
        and rest
        and (inner := command.get_command(context, rest[0]))
    ):
        refuse(inner, rest[1:], context)
