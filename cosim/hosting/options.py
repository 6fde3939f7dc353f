"""An agent class's options: their discovery, and the conversion of text to their values."""

import inspect
import sys
from annotationlib import Format, get_annotations
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Annotated, Any, ClassVar, NamedTuple, get_origin, get_type_hints

import pydantic

from cosim.core.agent import Agent
from cosim.errors import UserError, suggest_names

REQUIRED = inspect.Parameter.empty


class Option(NamedTuple):
    """An option's type annotation, and its default value or `REQUIRED`."""

    annotation: Any
    default: Any


def get_options(agent_class: type[Agent]) -> dict[str, Option]:
    """Get the options of an agent: its plain class attributes, and the keywords of its `__init__`.

    Args:
        agent_class: The agent's class.

    Returns:
        The options by name, those of the base classes first.
    """
    hints = _resolve_type_hints(agent_class)
    options = {}
    for base in reversed(agent_class.__mro__):
        for name, default in vars(base).items():
            hint = hints.get(name)
            if name.startswith("_") or ClassVar in (hint, get_origin(hint)):
                continue
            if hint or isinstance(default, bool | int | float | str):
                options[name] = Option(hint or _infer_type(default), default)
    hints = _resolve_type_hints(agent_class.__init__)
    signature = inspect.signature(agent_class.__init__, annotation_format=Format.FORWARDREF)
    for parameter in list(signature.parameters.values())[1:]:
        is_keyword = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        if is_keyword and parameter.name not in ("network", "rng"):
            options[parameter.name] = Option(
                hints.get(parameter.name) or _infer_type(parameter.default), parameter.default
            )
    return options


def parse_options(agent_class: type[Agent], given: Mapping[str, Any], label: str) -> dict[str, Any]:
    """Validate option values, and convert them to their declared types.

    Args:
        agent_class: The agent's class.
        given: The values by option name, as text or as Python objects.
        label: The agent's label, for error messages.

    Returns:
        The converted values, without defaults.
    """
    options = get_options(agent_class)
    values = {}
    for name, value in given.items():
        if name not in options:
            raise UserError(f"Agent {label!r} has no option {name!r}. {suggest_names(name, options)}")
        adapter = pydantic.TypeAdapter(options[name].annotation, config=pydantic.ConfigDict(allow_inf_nan=False))
        is_none = str(value).lower() == "none" and options[name].annotation is not str
        try:
            values[name] = adapter.validate_python(None if is_none else value)
        except pydantic.ValidationError as error:
            raise UserError(f"Agent {label!r} cannot take {name}={value}. {error.errors()[0]['msg']}.") from None
    missing = [name for name, option in options.items() if option.default is REQUIRED and name not in values]
    if missing:
        raise UserError(f"Agent {label!r} needs the option {missing[0]}. Add :{missing[0]}=VALUE to it.")
    return values


def _resolve_type_hints(owner: Any) -> dict[str, Any]:
    """Resolve each annotation separately, and omit those that only a type checker can resolve."""
    hints: dict[str, Any] = {}
    for definition in reversed(owner.__mro__) if isinstance(owner, type) else [inspect.unwrap(owner)]:
        if isinstance(definition, type):
            namespace = dict(vars(definition)) | getattr(sys.modules.get(definition.__module__), "__dict__", {})
        else:
            namespace = getattr(definition, "__globals__", {})
        for name, annotation in get_annotations(definition, format=Format.FORWARDREF).items():
            holder = SimpleNamespace(__annotations__={name: annotation})
            try:
                hints |= get_type_hints(holder, namespace, include_extras=True)
            except NameError, AttributeError, TypeError, SyntaxError:
                hints[name] = ClassVar if "ClassVar" in str(annotation) else None
    return hints


def _infer_type(default: Any) -> Any:
    """Infer the type of an option without an annotation. An integer default also permits floats."""
    if isinstance(default, bool | float | str):
        return type(default)
    union = int | float if isinstance(default, int) else int | float | bool | str | None
    return Annotated[union, pydantic.Field(union_mode="left_to_right")]
