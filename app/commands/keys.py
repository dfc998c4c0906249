"""`devicegate keys new`: makes a secret, and the entry that lets it in."""

import hashlib
import json
import re
import secrets
from typing import Annotated

import typer

from app.domain.access import LOCAL, Role

keys = typer.Typer(help="Make keys for callers.", no_args_is_help=True)


@keys.command()
def new(
    name: Annotated[str, typer.Argument(help="The caller's name in the audit log.")] = "my-service",
    role: Annotated[list[Role] | None, typer.Option(help="Repeat for several. Default: operator.")] = None,
    tool: Annotated[
        list[str] | None, typer.Option(help="A tool's name or a glob. Repeat for several.")
    ] = None,
    device: Annotated[list[str] | None, typer.Option(help="A device's name or a glob. Default: all.")] = None,
) -> None:
    """Print a new secret and its configuration entry, which holds only the secret's hash."""
    from app.config.fields import NAME, NAME_RULE

    if not re.fullmatch(NAME, name):
        raise typer.BadParameter(NAME_RULE, param_hint="NAME")
    if name == LOCAL.name:
        raise typer.BadParameter(f"'{name}' is reserved for a gateway without keys", param_hint="NAME")

    secret = f"dg_{secrets.token_urlsafe(32)}"
    roles = list(dict.fromkeys(role or [Role.OPERATOR]))
    lines = [
        "# Give this secret to the caller. It is stored nowhere, so it cannot be shown again.",
        f"#   Authorization: Bearer {secret}",
        "# Add the entry below to the configuration, without this comment.",
        "keys:",
        f"  {name}:",
        f'    sha256: "{hashlib.sha256(secret.encode()).hexdigest()}"',
        f"    roles: [{', '.join(roles)}]",
    ]
    if tool:
        lines.append(f"    tools: {json.dumps(tool, ensure_ascii=False)}")
    elif Role.OPERATOR in roles and Role.ADMIN not in roles:
        lines.append('    tools: []  # none yet: list names or globs, such as "get_*"')
    if device:
        lines.append(f"    devices: {json.dumps(device, ensure_ascii=False)}")
    typer.echo("\n".join(lines))
