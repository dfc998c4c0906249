"""A tool's JSON Schema, checked when it is declared and compiled without reaching the network."""

from typing import NoReturn

import jsonschema_rs

from app.domain.values import JsonObject, shorten


def compile_schema(schema: JsonObject) -> jsonschema_rs.Validator:
    """Raises ValueError, naming the cause, for a schema that is invalid or refers outside itself."""
    try:
        return jsonschema_rs.validator_for(
            schema,
            retriever=_refuse,
            validate_formats=True,
            # Patterns run on a model's text, so their backtracking is bounded.
            pattern_options=jsonschema_rs.FancyRegexOptions(backtrack_limit=100_000),
        )
    except jsonschema_rs.ValidationError as error:
        where = ".".join(map(str, error.instance_path))
        cause = f"{where}: {error.message}" if where else error.message
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        cause = str(error)
    raise ValueError(f"not a valid JSON Schema: {shorten(cause, 300)}")


def check_parameters(schema: JsonObject) -> JsonObject:
    """The schema of a tool's arguments, with `type` and `properties` filled in. Raises ValueError."""
    if schema.get("type", "object") != "object":
        raise ValueError("should be a JSON Schema with `type: object`")
    schema = {"type": "object", "properties": {}} | schema
    compile_schema(schema)
    return schema


def check_defaults(schema: JsonObject) -> JsonObject:
    """Raises ValueError for an argument whose default is not a value that it may take."""
    defaults = {
        name: entry["default"]
        for name, entry in schema["properties"].items()
        if isinstance(entry, dict) and "default" in entry
    }
    for error in compile_schema(schema).iter_errors(defaults):
        if error.instance_path:
            raise ValueError(f"the default of '{error.instance_path[0]}' does not fit: {error.message}")
    return schema


def _refuse(uri: str) -> NoReturn:
    raise ValueError("a $ref can only point inside the schema")
