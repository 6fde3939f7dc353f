"""The base class of all settings, and the decorators that give a function their parameters."""

import annotationlib
import inspect
import textwrap
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Concatenate, Self, cast, dataclass_transform

lazy from pydantic_core import to_jsonable_python

from cosim.errors import UserError, suggest_names
from cosim.run.option import REQUIRED, Option, declare_option

DOCSTRING_WIDTH = 110


@dataclass_transform(kw_only_default=True, field_specifiers=(declare_option,))
class Settings:
    """Immutable, validated values of the options that a subclass declares.

    The instance dictionary holds only the values that were given; each `Option` supplies its own default.
    """

    def __init__(self, **values: Any) -> None:
        given = {name: value for name, value in values.items() if value is not None}
        vars(self).update(self._convert_values(given))
        self._check_conflicts()

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(frozenset(vars(self).items()))

    def __repr__(self) -> str:
        secrets = {name for name, option in self.get_options().items() if option.is_secret}
        arguments = [f"{name}={value!r}" for name, value in vars(self).items() if name not in secrets]
        return f"{type(self).__name__}({', '.join(arguments)})"

    @classmethod
    def parse(cls, **values: Any) -> Self:
        """Create settings from values of any type.

        Args:
            **values: The options by Python keyword. None selects the default.

        Returns:
            The settings.

        Raises:
            UserError: Values are invalid, all of which it names, or two options conflict.
        """
        return cls(**values)

    @classmethod
    def get_options(cls) -> dict[str, Option[Any, Any]]:
        """Return the declared options by Python keyword, those of the base classes first."""
        return {
            name: attribute
            for base in reversed(cls.__mro__)
            for name, attribute in vars(base).items()
            if isinstance(attribute, Option)
        }

    def copy_with(self, **changes: Any) -> Self:
        """Return a copy with other values, which are not validated and count as given.

        Args:
            **changes: The new values by Python keyword.
        """
        unknown = changes.keys() - self.get_options().keys()
        if unknown:
            raise TypeError(f"{type(self).__name__} has no option {min(unknown)!r}.")
        copy = object.__new__(type(self))
        vars(copy).update(vars(self) | changes)
        return copy

    def is_given(self, name: str) -> bool:
        """Return whether an option was given, even if with its default value.

        Args:
            name: The option's Python keyword.
        """
        return name in vars(self)

    def to_stored(self) -> dict[str, Any]:
        """Return the JSON values for `run.json`, defaults included."""
        names = [name for name, option in self.get_options().items() if option.is_stored]
        return to_jsonable_python({name: getattr(self, name) for name in names})

    def get_result_settings(self) -> dict[str, Any]:
        """Return the JSON values that decide trips, by study key.

        Defaults are omitted, so that adding an option does not invalidate a stored study.
        """
        result_settings = {}
        for name, option in self.get_options().items():
            if option.is_result_setting:
                value = to_jsonable_python(getattr(self, name))
                if value != to_jsonable_python(option.default):
                    result_settings[option.study_key] = value
        return result_settings

    @classmethod
    def _convert_values(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        options = cls.get_options()
        converted = {}
        messages = []
        for name, value in values.items():
            if name not in options:
                messages.append(f"There is no setting {name!r}. {suggest_names(name, options)}")
                continue
            try:
                converted[name] = options[name].convert_value(value)
            except UserError as error:
                messages.append(str(error))
        missing = [name for name, option in options.items() if option.default is REQUIRED and name not in values]
        messages += [f"`{name}` is required." for name in missing]
        if messages:
            raise UserError(" ".join(messages))
        return {name: value for name, value in converted.items() if value != ()}  # an empty list counts as not given

    def _check_conflicts(self) -> None:
        """Raise `UserError` if options conflict. An override calls `super()`."""

    def _reject_unused(self, names: Iterable[str], reason: str) -> None:
        for name in names:
            if self.is_given(name):
                raise UserError(f"`{name}` has no effect {reason}. Leave it out.")


def accept_options[**Parameters, Result](
    settings_class: Callable[Parameters, Settings],
) -> Callable[[Callable[..., Result]], Callable[Parameters, Result]]:
    """Give a function that takes `**options` the parameters of a settings class.

    Type checkers and editors see the class's parameters. `help` and `inspect` see a matching signature, and an `Args:`
    section in the docstring. The function itself passes its arguments to the class, which validates them.

    Args:
        settings_class: The `Settings` subclass.

    Returns:
        The decorator.
    """

    def decorate_function(function: Callable[..., Result]) -> Callable[Parameters, Result]:
        _set_signature(function, cast(type[Settings], settings_class), [])
        return function

    return decorate_function


def accept_options_in_method[**Parameters, Result](
    settings_class: Callable[Parameters, Settings],
) -> Callable[[Callable[..., Result]], Callable[Concatenate[Any, Parameters], Result]]:
    """Do for a method what `accept_options` does for a function.

    Args:
        settings_class: The `Settings` subclass.

    Returns:
        The decorator.
    """

    def decorate_method(method: Callable[..., Result]) -> Callable[Concatenate[Any, Parameters], Result]:
        instance = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
        _set_signature(method, cast(type[Settings], settings_class), [instance])
        return method

    return decorate_method


def _set_signature(function: Any, settings_class: type[Settings], leading: list[inspect.Parameter]) -> None:
    options = sorted(settings_class.get_options().values(), key=lambda option: option.kw_only)
    parameters = leading + [_create_parameter(option) for option in options]
    annotations = annotationlib.get_annotations(function, format=annotationlib.Format.STRING)
    function.__signature__ = inspect.Signature(parameters, return_annotation=annotations["return"])
    entries = [f"{option.name}: {option.format_help(for_cli=False)}" for option in options]
    lines = [
        textwrap.fill(entry, DOCSTRING_WIDTH, initial_indent=" " * 4, subsequent_indent=" " * 8) for entry in entries
    ]
    summary, heading, remainder = (inspect.getdoc(function) or "").partition("\n\nReturns:")
    function.__doc__ = "\n".join([summary, "", "Args:", *lines]) + heading + remainder


def _create_parameter(option: Option[Any, Any]) -> inspect.Parameter:
    kind = inspect.Parameter.KEYWORD_ONLY if option.kw_only else inspect.Parameter.POSITIONAL_OR_KEYWORD
    annotation = option.input_type if option.default is REQUIRED else option.input_type | None
    return inspect.Parameter(option.name, kind, default=option.default, annotation=annotation)
