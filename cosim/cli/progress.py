"""Progress and notes on stderr."""

from collections.abc import Callable
from typing import Self

import rich.progress
from rich.console import Console

from cosim.io.progress import Progress


class ConsoleProgress(Progress):
    """Shows a progress bar on a terminal while it is entered. Elsewhere it prints one line for each stage."""

    def __init__(self, translate: Callable[[str], str]) -> None:
        """Create the display.

        Args:
            translate: Replaces the Python keywords in a note with flags.
        """
        self._translate = translate
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._bar = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.TaskProgressColumn(),
            rich.progress.TimeElapsedColumn(),
            console=self._console,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
            disable=not self._console.is_terminal,
        )
        self._task_id = self._bar.add_task("Starting", total=None)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *exception_info: object) -> None:
        if self._console.is_terminal:
            self._bar.stop()

    def start_stage(self, what: str, total: float | None = None) -> None:
        """Replace the bar with that of a new stage.

        Args:
            what: The stage's description.
            total: Its number of work units, if known.
        """
        self._bar.remove_task(self._task_id)
        self._task_id = self._bar.add_task(what, total=total)
        if not self._console.is_terminal:
            self.show_note(what)

    def advance(self, amount: float = 1) -> None:
        """Advance the bar.

        Args:
            amount: The number of work units completed.
        """
        self._bar.advance(self._task_id, amount)

    def show_note(self, message: str) -> None:
        """Print a note above the bar.

        Args:
            message: The text, which names options by Python keyword.
        """
        self._console.print(self._translate(message))
