"""The declaration of one option, from which its flag, Python keyword and study key are derived."""

import enum
import inspect
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Self, get_args, overload

lazy from pydantic import ConfigDict, TypeAdapter, ValidationError

from cosim.errors import UserError

REQUIRED = inspect.Parameter.empty


class Condition(enum.Enum):
    """A condition without which an option has no effect in a replay."""

    KDE_WORLD = enum.auto()
    SYNTHETIC_WORLD = enum.auto()
    ROAD_WORKS = enum.auto()


@dataclass(kw_only=True)
class Option[Input, Value]:
    """Descriptor for one option of a `Settings` class, created by `declare_option`.

    `Input` is the type that a Python caller may pass. `Value` is the type of the attribute, to which pydantic converts
    the input, and it carries the constraints. Both come from the attribute's annotation, which is evaluated on first
    use, so that `--help` does not import pydantic.

    Attributes:
        description: The text for `--help` and for docstrings, without the default.
        default: The value if none is given, or `REQUIRED`.
        default_description: What a default of None stands for.
        kw_only: False for a positional argument.
        flag: The command-line spelling, where it is not the name with hyphens.
        metavar: The placeholder for the value in `--help`.
        cli_syntax: Whether the command line takes one value, any number, or everything after `--`.
        cli_default_description: The command line's default, where it differs from Python's.
        is_stored: Whether `Settings.to_stored` includes the value.
        is_secret: Whether the value is kept out of messages and `repr`.
        is_result_setting: Whether the value decides trips, other than by choosing jobs or naming a file.
        is_shared_by_worlds: Whether all worlds of a study must have the same value.
        is_study_flag: Whether `cosim study` has a flag that overrides the file's key.
        is_pair_source: Whether it names pairs. Overriding one such key of a study file discards the others.
        file_kind: For an input file, what messages call it. In a study, its path is relative to the study file.
        condition: The condition without which the option has no effect in a replay.
        name: The Python keyword, which is also the key in `run.json`.
        owner: The class that declares the option.
    """

    description: str
    default: Any = REQUIRED
    default_description: str | None = None
    kw_only: bool = True
    flag: str = ""
    metavar: str | None = None
    cli_syntax: Literal["single", "repeated", "after_separator"] = "single"
    cli_default_description: str | None = None
    is_stored: bool = True
    is_secret: bool = False
    is_result_setting: bool = True
    is_shared_by_worlds: bool = False
    is_study_flag: bool = False
    is_pair_source: bool = False
    file_kind: str | None = None
    condition: Condition | None = None
    name: str = ""
    owner: type = field(default=object, repr=False)

    def __set_name__(self, owner: type, name: str) -> None:
        self.owner = owner
        self.name = name
        self.flag = self.flag or f"--{self.study_key}"

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...

    @overload
    def __get__(self, instance: object, owner: type) -> Value: ...

    def __get__(self, instance: object, owner: type) -> Self | Value:
        if instance is None:
            return self
        return vars(instance).get(self.name, self.default)

    def __set__(self, instance: object, value: Input | None) -> None:
        # Type checkers take the constructor's parameter type from the annotation of `value`.
        raise AttributeError(f"Settings are immutable. Use copy_with({self.name}=...).")

    @property
    def study_key(self) -> str:
        """The option's key in a study file."""
        return self.name.replace("_", "-")

    @property
    def is_boolean(self) -> bool:
        """Whether the option is a flag without a value."""
        return isinstance(self.default, bool)

    @property
    def input_type(self) -> Any:
        """The type that a Python caller may pass."""
        return get_args(self.owner.__annotations__[self.name])[0]

    def format_help(self, *, for_cli: bool) -> str:
        """Return the description, followed by the default.

        Args:
            for_cli: Whether the text is for `--help`, as opposed to a docstring.
        """
        default = self.default_description or _format_default(self.default)
        if for_cli and self.cli_default_description:
            default = self.cli_default_description
        return f"{self.description} Default: {default}." if default else self.description

    def convert_value(self, value: Any) -> Value:
        """Validate a value and convert it to the attribute's type.

        Args:
            value: What the user gave: a Python object, a TOML value or command-line text.

        Returns:
            The converted value.

        Raises:
            UserError: The value violates the type or a constraint.
        """
        if isinstance(value, bool) and not self.is_boolean:
            raise UserError(f"`{self.name}` ({value}) must not be true or false.")
        try:
            return self._type_adapter.validate_python(value)
        except ValidationError as error:
            subject = f"`{self.name}`" if self.is_secret else f"`{self.name}` ({value})"
            raise UserError(f"{subject} {_describe_violation(error)}.") from None

    @cached_property
    def _type_adapter(self) -> TypeAdapter[Value]:
        value_type = get_args(self.owner.__annotations__[self.name])[1]
        return TypeAdapter(value_type, config=ConfigDict(allow_inf_nan=False))


def declare_option(description: str, *, default: Any = REQUIRED, kw_only: bool = True, **metadata: Any) -> Any:
    """Declare an option, as `dataclasses.field` declares a field.

    Args:
        description: The text for `--help` and for docstrings, without the default.
        default: The value if none is given. Without one, the option is required.
        kw_only: False for a positional argument.
        **metadata: Other fields of `Option`.

    Returns:
        The `Option` descriptor.
    """
    return Option(description=description, default=default, kw_only=kw_only, **metadata)


def _format_default(default: Any) -> str:
    if default is REQUIRED or default is None or default is False:
        return ""
    if isinstance(default, tuple):
        return ", ".join(default)
    return f"{default:g}" if isinstance(default, float) else str(default)


def _describe_violation(error: ValidationError) -> str:
    """Return the first violated constraint as a predicate, such as "must be greater than 0"."""
    violation = error.errors()[0]
    message = violation["msg"].removeprefix("Value error, ").partition(", unable to parse")[0]
    if message.startswith("must "):
        return message
    if message.startswith("Input should "):
        verb = "has an item that must" if any(isinstance(part, int) for part in violation["loc"]) else "must"
        return message.replace("Input should", verb, 1)
    return f"is invalid: {message}"
