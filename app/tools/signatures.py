"""A Python function's description and JSON Schema, from its signature and docstring."""

import inspect
import typing
from collections.abc import Callable
from typing import Annotated, Any

import docstring_parser
from pydantic import BaseModel, Field, PydanticUserError, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

from app.domain.errors import InvalidArguments
from app.domain.values import JsonObject, shorten

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


class Signature:
    """Of a function that takes one Pydantic model, or ordinary arguments. Raises ValueError."""

    def __init__(self, function: Callable[..., Any]) -> None:
        docstring = docstring_parser.parse(inspect.getdoc(function) or "")
        self._signature = inspect.signature(function)
        self._parameters = [p for p in self._signature.parameters.values() if p.kind not in _VARIADIC]
        try:
            annotations = [resolve_annotation(function, p.annotation) for p in self._parameters]
            self._is_one_model = len(annotations) == 1 and _is_model(annotations[0])
            self._model = annotations[0] if self._is_one_model else _model_of(self._parameters, annotations)
            self.schema = schema_of(self._model)
        except (NameError, PydanticUserError) as error:
            raise ValueError(f"its arguments cannot be described as JSON: {first_sentence(error)}") from None

        about_model = self.schema.pop("description", "")
        self.description: str = (docstring.description or "").strip() or about_model
        for entry in docstring.params:
            if entry.description and entry.arg_name in self.schema["properties"]:
                self.schema["properties"][entry.arg_name].setdefault("description", entry.description)

    def bind(self, args: JsonObject) -> inspect.BoundArguments:
        """Raises InvalidArguments."""
        try:
            model = self._model.model_validate(args)
        except ValidationError as error:
            raise InvalidArguments(causes_of(error)) from None
        except Exception as error:  # a validator of the author's own
            raise InvalidArguments(shorten(f"{type(error).__name__}: {error}", 1000)) from error

        bound = self._signature.bind_partial()
        for index, parameter in enumerate(self._parameters):
            if self._is_one_model:
                bound.arguments[parameter.name] = model
            elif parameter.name in args or not _has_plain_default(parameter):
                bound.arguments[parameter.name] = getattr(model, f"argument_{index}")
        bound.apply_defaults()
        return bound


class _WithoutTitles(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def resolve_annotation(function: Callable[..., Any], annotation: Any) -> Any:
    """One at a time, since another of the function's may name something imported for a type checker."""

    def holder() -> None: ...

    holder.__annotations__ = {"it": Any if annotation is inspect.Parameter.empty else annotation}
    inner = inspect.unwrap(getattr(function, "func", function))
    return typing.get_type_hints(holder, getattr(inner, "__globals__", {}), include_extras=True)["it"]


def first_sentence(error: Exception) -> str:
    return str(error).partition("\n")[0].partition(". ")[0]


def causes_of(error: ValidationError) -> str:
    causes = (
        f"{'.'.join(map(str, details['loc'])) or 'arguments'}: {details['msg']}" for details in error.errors()
    )
    return shorten("; ".join(causes), 1000)


def _has_plain_default(parameter: inspect.Parameter) -> bool:
    return parameter.default is not parameter.empty and not isinstance(parameter.default, FieldInfo)


def _is_model(annotation: Any) -> bool:
    return (
        typing.get_origin(annotation) is None
        and isinstance(annotation, type)
        and issubclass(annotation, BaseModel)
    )


def _model_of(parameters: list[inspect.Parameter], annotations: list[Any]) -> type[BaseModel]:
    # Aliases let an argument have a name that a model's field cannot, such as `json` or `_x`.
    fields: dict[str, Any] = {}
    for index, (parameter, annotation) in enumerate(zip(parameters, annotations, strict=True)):
        aliased = Annotated[annotation, Field(alias=parameter.name)]  # type: ignore[valid-type]
        has_default = parameter.default is not parameter.empty
        fields[f"argument_{index}"] = (aliased, parameter.default) if has_default else aliased
    return create_model("Arguments", **fields)


def schema_of(model: type[BaseModel]) -> JsonObject:
    schema = model.model_json_schema(schema_generator=_WithoutTitles)
    if "$ref" in schema:  # a model that refers to itself
        schema = schema["$defs"][schema.pop("$ref").rpartition("/")[2]] | schema
    schema.pop("title", None)
    return {"type": "object", "properties": {}} | schema
