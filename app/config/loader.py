"""Reads the configuration file, and reports every mistake in it with its line."""

import os
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from app.config.crosschecks import cross_check
from app.config.document import ConfigError, Mistake, read_document
from app.config.fields import Section, suggest
from app.config.schema import Config, Policy

__all__ = ["STARTER", "ConfigError", "load_config"]

STARTER = Path(__file__).with_name("starter.yaml")

_MAPPING = "should be a mapping of keys to values"
_CAUSES = {
    "missing": "is required",
    "dict_type": _MAPPING,
    "model_type": _MAPPING,
    "list_type": "should be a list",
    "tuple_type": "should be a list, such as [a, b]",
    "string_type": "should be text; a number, true, false or null needs quotes",
    "too_short": "cannot be empty",
    "string_too_short": "cannot be empty",
}


def load_config(path: str | os.PathLike[str]) -> Config:
    """Raises ConfigError. Python targets are not loaded here."""
    document, values, mistakes = read_document(Path(path))
    try:
        config = Config.model_validate(values, context=document)
    except ValidationError as error:
        raise document.error([*mistakes, *_further_mistakes(error, mistakes)]) from None
    mistakes += cross_check(config)
    if mistakes:
        raise document.error(mistakes)
    return config


def _further_mistakes(error: ValidationError, known: list[Mistake]) -> Iterator[Mistake]:
    """Leaves out those that only follow from another."""
    reported = {mistake.location for mistake in known}
    for details in error.errors(include_input=False):
        location = tuple(part for part in details["loc"] if part != "[key]")
        # A list whose only entry is wrong is also reported as empty.
        follows = details["type"] == "too_short" and any(
            other[: len(location)] == location for other in reported
        )
        if location not in reported and not follows:
            reported.add(location)
            yield Mistake(location, _cause(details))


def _cause(details: ErrorDetails) -> str:
    if details["type"] == "value_error":
        return str(details["ctx"]["error"])
    if details["type"] == "extra_forbidden":
        return _unknown_key(str(details["loc"][-1]))
    return _CAUSES.get(details["type"]) or details["msg"].removeprefix("Input ")


def _unknown_key(key: str) -> str:
    sections = [*Section.__subclasses__(), *Policy.__subclasses__()]
    keys = {field.alias or name for section in sections for name, field in section.model_fields.items()}
    if key in keys:
        return "is an unknown key here; check its indentation"
    return f"is an unknown key{suggest(key, keys)}"
