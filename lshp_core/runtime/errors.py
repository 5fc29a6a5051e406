"""User-facing exceptions and warnings."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Formats a setting's name and optional value in the syntax of one interface.
SettingFormatter = Callable[[str, str | None], str]

OUT_OF_MEMORY = "This needs more memory than is free. Try a shorter period, or fewer columns."


def format_as_keyword(setting: str, value: str | None) -> str:
    return f"{setting}={'' if value is None else repr(value)}"


class InputError(ValueError):
    """A log or a setting cannot be used.

    Args:
        message: A description of the cause.
        settings: The names of the settings that may fix the error.
    """

    def __init__(self, message: str, *settings: str) -> None:
        super().__init__(message)
        self.message = message
        self.settings = settings

    def __str__(self) -> str:
        return self.with_hint(format_as_keyword)

    def with_hint(self, notation: SettingFormatter) -> str:
        """Format the message with the settings that may fix the error.

        Args:
            notation: Formats a setting in the syntax of one interface, such as the CLI.

        Returns:
            The message, followed by the settings.
        """
        hints = ", ".join(notation(setting, None) for setting in self.settings)
        return f"{self.message} (See {hints}.)" if hints else self.message


class NeedsChoice(InputError):
    """The input is ambiguous, and the user must choose how to read it.

    Args:
        question: The question to show to the user.
        setting: The reading option that resolves the ambiguity.
        choices: A description of each allowed value; empty if any value is allowed.
    """

    def __init__(self, question: str, setting: str, choices: dict[str, str] | None = None) -> None:
        super().__init__(question, setting)
        self.question = question
        self.setting = setting
        self.choices = choices or {}

    def with_hint(self, notation: SettingFormatter) -> str:
        values = " or ".join(notation(self.setting, value) for value in self.choices)
        return f"{self.question} Answer with {values or notation(self.setting, None)}."

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """Support pickling, so that a cluster worker can raise this error."""
        return NeedsChoice, (self.question, self.setting, self.choices)


@contextmanager
def wrap_errors(message: str, *errors: type[Exception]) -> Iterator[None]:
    """Convert `errors` to an `InputError` that starts with `message`.

    `MemoryError` propagates because the input is not its cause, although Arrow raises it as one of
    its own errors. `InputError` propagates because it already names its cause.
    """
    try:
        yield
    except MemoryError, InputError:
        raise
    except errors as error:
        raise InputError(f"{message} ({error}).") from None


class Cancelled(Exception):
    """Raise this from a progress callback to stop the work."""


class ConvergenceWarning(UserWarning):
    """The solver dropped off before the duality gap was within the tolerance."""
