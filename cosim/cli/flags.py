"""Differences between an option in Python and on the command line."""

import re
from collections.abc import Mapping
from typing import Any

from cosim.run.option import Option
from cosim.run.settings import OutputSettings

KEYWORD_PATTERN = r"`(?P<name>[a-z_]+)(?:=(?P<value>[^`]+))?`"


def replace_keywords(message: str, options: Mapping[str, Option[Any, Any]]) -> str:
    """Replace each Python keyword in backticks with its command-line spelling.

    `switch_at` becomes --switch-at, `world="kde"` becomes --world kde, and `fleet=True` becomes --fleet.

    Args:
        message: An error, a note or a help text.
        options: The command's options by keyword. Other text in backticks is left unchanged.

    Returns:
        The message for the command line.
    """

    def format_flag(match: re.Match[str]) -> str:
        option = options.get(match["name"])
        if option is None:
            return match[0]
        value = (match["value"] or "").strip("'\"")
        if not option.kw_only:
            return value or str(option.metavar)
        if option.cli_syntax == "after_separator":
            return f"-- {value}" if value else str(option.metavar)
        if option.is_boolean:
            return f"no {option.flag}" if value.lower() == "false" else option.flag
        return f"{option.flag} {value}" if value else option.flag

    return re.sub(KEYWORD_PATTERN, format_flag, message)


def apply_jobs_default[SettingsType: OutputSettings](settings: SettingsType) -> SettingsType:
    """Return the settings with the command line's default for `jobs`: None, with which the executor chooses.

    Args:
        settings: The settings as parsed, in which `jobs` has Python's default unless it was given.
    """
    return settings if settings.is_given("jobs") else settings.copy_with(jobs=None)
