"""Print the script for Tab completion in a shell."""

import click


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the script that completes commands and options with Tab.

    \b
    bash:  eval "$(pulsegate completion bash)"   in ~/.bashrc
    zsh:   eval "$(pulsegate completion zsh)"    in ~/.zshrc
    fish:  pulsegate completion fish | source    in config.fish
    """
    from click.shell_completion import shell_complete

    root = context.find_root().command
    shell_complete(root, {}, "pulsegate", "_PULSEGATE_COMPLETE", f"{shell}_source")
