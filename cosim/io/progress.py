"""Progress reporting."""


class Progress:
    """Receives a run's progress and notes. This base class discards them."""

    def start_stage(self, description: str, total: float | None = None) -> None:
        """Start a stage of the work.

        Args:
            description: What the stage does.
            total: Its amount of work, if known.
        """

    def advance(self, amount: float = 1) -> None:
        """Record completed work in the current stage.

        Args:
            amount: The work done since the last call, in the units of `total`.
        """

    def show_note(self, message: str) -> None:
        """Show a message to the user.

        Args:
            message: One or more sentences.
        """


NULL_PROGRESS = Progress()
