"""The `devicegate` command."""

import typer

from app.commands.audit import audit
from app.commands.check import check
from app.commands.demo import demo
from app.commands.discover import discover
from app.commands.init import init
from app.commands.keys import keys
from app.commands.serve import migrate, serve
from app.commands.simulate import simulate

cli = typer.Typer(
    help="Operate physical devices in plain language.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
cli.command()(demo)
cli.command()(init)
cli.command()(check)
cli.command()(serve)
cli.command()(migrate)
cli.command()(simulate)
cli.command()(discover)
cli.add_typer(keys, name="keys")
cli.add_typer(audit, name="audit")
