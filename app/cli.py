"""The `devicegate` command."""

import typer

cli = typer.Typer(
    help="Operate physical devices in plain language.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
