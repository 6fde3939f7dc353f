"""A click command generated from a settings class."""

import os
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NoReturn
lazy import pkgutil

import click

from cosim.cli.flags import replace_keywords
from cosim.errors import CosimError, UserError
from cosim.io.interrupts import allow_interrupts, handle_interrupts
from cosim.run.option import REQUIRED, Option
from cosim.run.settings import StudyKeys, StudySettings
from cosim.run.settings_base import Settings
lazy from cosim.cli.progress import ConsoleProgress

INTERRUPT_EXIT_CODE = 130
PASSTHROUGH_KEY = "cosim.passthrough"  # in the context's `meta`: the arguments after `--`


class SettingsCommand(click.Command):
    """A command whose parameters are the options of a settings class.

    click only splits the arguments; the settings convert and validate them. Invalid input exits with 2, a failure with
    1 and an interrupt with 130, all without a traceback unless `COSIM_TRACEBACK` is set.
    """

    def __init__(self, name: str, settings_class: type[Settings], handler_name: str, description: str) -> None:
        """Generate the command.

        Args:
            name: The command's name.
            settings_class: The class that declares its options.
            handler_name: "module:function", called with the settings and a `ConsoleProgress`. It is imported only
                when the command runs.
            description: The text for `--help`. Its first sentence appears in the list of commands.
        """
        self._settings_class = settings_class
        self._handler_name = handler_name
        self._options = settings_class.get_options()
        parsed = [option for option in self._options.values() if option.cli_syntax != "after_separator"]
        self._passthrough = [option for option in self._options.values() if option.cli_syntax == "after_separator"]
        parameters = [self._create_parameter(option) for option in parsed]
        first_sentence = description.partition(".")[0] + "."
        super().__init__(name, params=parameters, help=description, short_help=first_sentence)

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        """Return the parts of the usage line.

        Args:
            ctx: The click context.
        """
        return super().collect_usage_pieces(ctx) + [f"[{option.metavar}]" for option in self._passthrough]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write the help on positional arguments and flags.

        Args:
            ctx: The click context.
            formatter: The buffer of the help text.
        """
        arguments = [option for option in self._options.values() if not option.kw_only] + self._passthrough
        if arguments:
            with formatter.section("Arguments"):
                formatter.write_dl([(str(option.metavar), self._format_help(option)) for option in arguments])
        super().format_options(ctx, formatter)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Parse the arguments. A command that has SUMO options keeps those after `--` unparsed.

        Args:
            ctx: The click context.
            args: The arguments after the command's name.

        Returns:
            The arguments that click did not consume.
        """
        if self._passthrough and "--" in args:
            separator_index = args.index("--")
            ctx.meta[PASSTHROUGH_KEY] = args[separator_index + 1 :]
            args = args[:separator_index]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> None:
        """Validate the settings, call the handler, and turn an error into a message and an exit code.

        Args:
            ctx: The click context.
        """
        translate = partial(replace_keywords, options=self._select_named_options(ctx))
        try:
            settings = self._settings_class.parse(**self._collect_values(ctx))
            handler = pkgutil.resolve_name(self._handler_name)
            progress = ConsoleProgress(translate)
            sys.unraisablehook = _report_unraisable
            with handle_interrupts(), allow_interrupts():
                handler(settings, progress)
        except (CosimError, OSError, MemoryError, KeyboardInterrupt) as error:
            if os.environ.get("COSIM_TRACEBACK"):
                raise
            _exit_with_error(error, translate)

    def _create_parameter(self, option: Option[Any, Any]) -> click.Parameter:
        is_required = option.default is REQUIRED
        if not option.kw_only:
            metavar = option.metavar if is_required else f"[{option.metavar}]"
            if option.cli_syntax == "repeated":
                return click.Argument([option.name], required=is_required, metavar=f"{metavar}...", nargs=-1)
            return click.Argument([option.name], required=is_required, metavar=metavar)
        declarations = [option.flag, option.name]
        help_text = self._format_help(option)
        if option.is_boolean:
            return click.Option(declarations, is_flag=True, help=help_text)
        # Every occurrence is collected, since click would otherwise keep only the last value of a repeated flag.
        return click.Option(declarations, multiple=True, required=is_required, metavar=option.metavar, help=help_text)

    def _format_help(self, option: Option[Any, Any]) -> str:
        text = replace_keywords(option.format_help(for_cli=True), self._options)
        return f"{text} Repeatable." if option.cli_syntax == "repeated" else text

    def _collect_values(self, context: click.Context) -> dict[str, Any]:
        """Return the values that were given, by Python keyword."""
        values = {option.name: context.meta.get(PASSTHROUGH_KEY) for option in self._passthrough}
        for name, value in context.params.items():
            option = self._options[name]
            if value is False or value == ():
                continue
            if not isinstance(value, tuple) or option.cli_syntax == "repeated":
                values[name] = value
            elif len(value) == 1:
                values[name] = value[0]
            else:
                raise UserError(f"{option.flag} is given {len(value)} times, but takes one value. Give it once.")
        return values

    def _select_named_options(self, context: click.Context) -> Mapping[str, Option[Any, Any]]:
        """Return the options that messages name by flag. A study's key stays a key unless its flag was given."""
        if not issubclass(self._settings_class, StudySettings):
            return self._options
        keys = StudyKeys.get_options()
        return {name: option for name, option in self._options.items() if name not in keys or context.params[name]}


def _report_unraisable(unraisable: sys.UnraisableHookArgs) -> None:
    """Omit the traceback of an interrupt inside a finalizer. The interrupt flag still ends the command."""
    if not isinstance(unraisable.exc_value, KeyboardInterrupt):
        sys.__unraisablehook__(unraisable)


def _exit_with_error(error: BaseException, translate: Callable[[str], str]) -> NoReturn:
    if isinstance(error, KeyboardInterrupt):
        message = "Interrupted."
        exit_code = INTERRUPT_EXIT_CODE
    else:
        message = f"Error: {str(error) or 'out of memory.'}"
        exit_code = error.exit_code if isinstance(error, CosimError) else 1
    notes = getattr(error, "__notes__", ())
    print(translate(" ".join([message, *notes])), file=sys.stderr)
    sys.exit(exit_code)
