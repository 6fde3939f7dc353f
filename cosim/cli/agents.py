"""`cosim agents`."""

import inspect
import textwrap
from collections.abc import Mapping
from typing import Any

from cosim.cli.commands import AgentListSettings
from cosim.cli.progress import ConsoleProgress
from cosim.hosting.options import REQUIRED, get_options
from cosim.hosting.spec import describe_failure, get_registry, parse_spec
lazy from cosim.hosting.check import check_agent

LINE_WIDTH = 110


def run_agents_command(settings: AgentListSettings, progress: ConsoleProgress) -> None:
    """List agents with their options, or check them.

    Args:
        settings: The command's options.
        progress: Unused, since the command has no stages.
    """
    if settings.check:
        for spec in settings.specs:
            check_agent(spec)
            print(f"{spec}: no problem found.")
        return
    for label in settings.specs or sorted(get_registry()):
        print(label)
        for line in _describe_agent(label):
            print(textwrap.indent(line, "    "))
    print("\nSet options as NAME:key=value,key=value.")


def _describe_agent(label: str) -> list[str]:
    """Return the lines below an agent's name: its summary, and its options with their defaults."""
    # A registered name is not parsed, so that an agent is listed even if its dependencies are not installed.
    if label in get_registry():
        try:
            agent_class = get_registry()[label].load()
        except Exception as error:  # an agent of another package must not prevent the listing of the rest
            return [f"Cannot be loaded: {describe_failure(error)}"]
    else:
        spec = parse_spec(label)
        if spec.remote:
            return ["An agent on the broker. Its options are set where it runs."]
        agent_class = spec.agent_class
    defaults = {name: option.default for name, option in get_options(agent_class).items()}
    conditional = {name: default for name, default in defaults.items() if _is_conditional(default)}
    plain = defaults | {name: default["plain"] for name, default in conditional.items()}
    informed = {name: default["informed"] for name, default in conditional.items()}
    lines = inspect.cleandoc(agent_class.__doc__ or "").splitlines()[:1]
    lines += textwrap.wrap(_format_defaults(plain), LINE_WIDTH, break_on_hyphens=False)
    if informed:
        lines.append(f"With informed=true, these defaults apply instead: {_format_defaults(informed)}")
    return lines


def _is_conditional(default: Any) -> bool:
    """Return whether a default has one value for informed=false and one for informed=true."""
    return isinstance(default, dict) and list(default) == ["plain", "informed"]


def _format_defaults(defaults: Mapping[str, Any]) -> str:
    return "  ".join(f"{name}={_format_value(value)}" for name, value in defaults.items())


def _format_value(value: Any) -> str:
    """Return a value as it is written in a SPEC."""
    if value is REQUIRED:
        return "REQUIRED"
    if value is None or isinstance(value, bool):
        return str(value).lower()
    return str(value).removesuffix(".0")
