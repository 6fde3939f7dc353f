"""The errors that the command line reports in one message, without a traceback.

A message names an option by its Python keyword in backticks. The command line replaces that with the flag.
"""

from collections.abc import Iterable
from typing import Literal
lazy import difflib


class CosimError(Exception):
    """The base class of cosim's errors."""

    exit_code = 1


class UserError(CosimError):
    """Invalid input. The message names the cause and the remedy."""

    exit_code = 2


class RunError(CosimError):
    """A failure during a run. The finished trips are kept."""


class AgentError(RunError):
    """An agent raised an exception, timed out or returned an invalid route."""

    def __init__(self, agent: str, problem: str) -> None:
        """Create the error.

        Args:
            agent: The agent's label.
            problem: What went wrong, as a predicate that follows the label.
        """
        super().__init__(agent, problem)
        self.agent = agent
        self.problem = problem

    def __str__(self) -> str:
        return f"Agent {self.agent!r} {self.problem}"


def suggest_names(name: str, known_names: Iterable[str]) -> str:
    """Return a sentence that suggests the closest known name, or lists all of them if none is close.

    Args:
        name: The name that was not found.
        known_names: The valid names.
    """
    sorted_names = sorted(known_names)
    names_by_lowercase = {known_name.lower(): known_name for known_name in sorted_names}
    matches = difflib.get_close_matches(name.lower(), names_by_lowercase, n=1)
    if matches:
        return f"Did you mean {names_by_lowercase[matches[0]]!r}?"
    return f"Choose from: {', '.join(sorted_names)}." if sorted_names else "There are none."


def get_run_status(error: BaseException) -> Literal["interrupted", "failed"]:
    """Return the status of a run that ended with an exception.

    Args:
        error: The exception that ended the run.
    """
    return "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
