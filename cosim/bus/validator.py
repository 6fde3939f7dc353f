"""Validation of received messages. Any client of the broker can send anything, so invalid ones are only counted."""

from collections import Counter
from typing import Literal

from pydantic import ValidationError

from cosim.bus.connection import MqttMessage
from cosim.bus.protocol import Message
from cosim.io.progress import Progress

type DropReason = Literal["malformed", "oversized", "repeated", "stale", "overflow"]


class MessageValidator:
    """Parses messages, and counts those that are dropped.

    Args:
        progress: Receives the notes about dropped messages.
    """

    def __init__(self, progress: Progress) -> None:
        self.drop_counts: Counter[str] = Counter()
        self._progress = progress
        self._last_errors: dict[str, str] = {}  # by topic

    def parse_message[T: Message](self, message_type: type[T], message: MqttMessage, max_bytes: int) -> T | None:
        """Parse a message's payload.

        Args:
            message_type: The expected type.
            message: The received message.
            max_bytes: The size limit of the payload.

        Returns:
            The parsed message, or None if it was dropped.
        """
        size = len(message.payload)
        if message.retain:  # the broker stored it before this subscription began
            self.count_drop("stale")
        elif size > max_bytes:
            self.reject_message(message, f"it has {size:,} bytes, and the limit is {max_bytes:,}", "oversized")
        else:
            try:
                return message_type.model_validate_json(message.payload)
            except ValidationError as error:
                first_error = error.errors(include_input=False)[0]
                location = ".".join(map(str, first_error["loc"]))
                self.reject_message(message, f"{location}: {first_error['msg']}" if location else first_error["msg"])
        return None

    def count_drop(self, reason: DropReason) -> None:
        """Count a dropped message.

        Args:
            reason: Why it was dropped.
        """
        self.drop_counts[reason] += 1

    def reject_message(self, message: MqttMessage, error: str, reason: DropReason = "malformed") -> None:
        """Drop an invalid message. The first on each topic is reported to the user.

        Args:
            message: The message.
            error: What its sender must correct.
            reason: The counter to increment.
        """
        self.count_drop(reason)
        if message.topic not in self._last_errors:
            self._progress.show_note(f"Dropped a message on {message.topic}: {sanitize_text(error)}.")
        self._last_errors[message.topic] = sanitize_text(error)

    def describe_last_rejection(self, topic: str) -> str:
        """Describe the last invalid message on a topic.

        Args:
            topic: The topic.

        Returns:
            A sentence with a leading space, or an empty string if there was none.
        """
        error = self._last_errors.get(topic)
        return f" A message from it was dropped: {error}." if error else ""

    def show_summary(self) -> None:
        """Report the numbers of dropped messages to the user, if there are any."""
        counts = ", ".join(f"{count:,} {reason}" for reason, count in sorted(self.drop_counts.items()))
        if counts:
            self._progress.show_note(f"Messages dropped: {counts}.")


def sanitize_text(text: str) -> str:
    """Make another process's text safe to print.

    Args:
        text: The text.

    Returns:
        One line of at most 1,000 characters, without control characters.
    """
    return "".join(character if character.isprintable() else " " for character in text[:1000])
