"""`completion`: tab completion, for both of the program's names."""

import click
from click.shell_completion import get_completion_class

from cruxd.cli.common import output


@click.command()
@click.argument("shell", type=click.Choice(("bash", "zsh", "fish")))
def completion(shell: str) -> None:
    """Print a script that sets up tab completion.

    \b
    In ~/.bashrc:                   eval "$(cruxd completion bash)"
    In ~/.zshrc, after compinit:    eval "$(cruxd completion zsh)"
    In ~/.config/fish/config.fish:  cruxd completion fish | source
    """
    script = get_completion_class(shell)
    assert script
    root = click.get_current_context().find_root().command
    for name in ("cruxd", "crux"):
        output.out(script(root, {}, name, f"_{name.upper()}_COMPLETE").source())
