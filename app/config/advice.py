"""What is valid in a configuration, but probably not what its author wants."""

from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase

from app.config.crosschecks import checks_of
from app.config.declarations import Declaration, declarations
from app.config.document import Mistake
from app.config.expressions import Expression, Template
from app.config.fields import suggest
from app.config.schema import Config, Method, ToolConfig
from app.domain.access import Access, Role


def advise(config: Config, tools: Collection[str]) -> Iterator[Mistake]:
    for tool in declarations(config):
        for location, check in checks_of(tool):
            if config.discovery and check.read not in tools:
                yield Mistake(
                    location, f"'{check.read}' is not declared, so this fails unless it is discovered"
                )
        if isinstance(tool.entry, ToolConfig):
            yield from _resent_write(config, tool, tool.entry)
            yield from _undeclared_arguments(tool, tool.entry)
    yield from _shared_urls(config)
    yield from _idle_grants(config, [*tools, *config.agents])


def _resent_write(config: Config, tool: Declaration, entry: ToolConfig) -> Iterator[Mistake]:
    if entry.access is Access.READ or entry.idempotent or entry.halt:
        return
    relayed = any(config.protocol_of(name) in (None, "http", "commandline") for name in tool.devices)
    if relayed and any(request.path and request.method is Method.GET for request in entry.requests):
        yield Mistake(
            tool.location,
            "this write is not idempotent and is sent with GET, which a deviceShifu may resend by itself "
            "when the device drops the connection; use POST if the device takes it",
        )


def _undeclared_arguments(tool: Declaration, entry: ToolConfig) -> Iterator[Mistake]:
    if not entry.parameters.keys() <= {"type", "properties", "required"}:
        return
    parts: list[object] = [entry.ok, entry.result, entry.approval]
    for request in (*entry.requests, *entry.final):
        parts += [*request.templates, request.for_each]
    for _, check in checks_of(tool):
        parts += [check.expect, check.args]
    used = {name for part in parts if isinstance(part, Expression | Template) for name in part.arguments}
    declared = [*entry.parameters["properties"], *entry.parameters.get("required", ())]
    for name in sorted(used.difference(declared)):
        yield Mistake(tool.location, f"args.{name} is not among the `parameters`{suggest(name, declared)}")


def _shared_urls(config: Config) -> Iterator[Mistake]:
    first: dict[str, str] = {}
    for name, device in config.devices.items():
        if device.url and (other := first.setdefault(device.url.rstrip("/"), name)) != name:
            yield Mistake(("devices", name, "url"), f"is also the URL of '{other}'; the two share no lock")


def _idle_grants(config: Config, names: list[str]) -> Iterator[Mistake]:
    for name, key in config.keys.items():
        if Role.ADMIN in key.roles and key.tools:
            yield Mistake(("keys", name, "tools"), "does not limit an admin, who may use every tool")
        if config.discovery:
            continue
        for field, globs, known in (
            ("tools", key.tools, names),
            ("devices", key.devices, list(config.devices)),
        ):
            for glob in globs:
                if glob != "*" and not any(fnmatchcase(candidate, glob) for candidate in known):
                    yield Mistake(("keys", name, field), f"'{glob}' matches nothing{suggest(glob, known)}")
