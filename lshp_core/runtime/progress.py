"""Progress callbacks. A callback stops the work by raising, for example `Cancelled`."""

from collections.abc import Callable

Progress = Callable[[float, str], None]


def ignore_progress(fraction: float, message: str) -> None:
    """Do nothing. This is the default callback."""


def scale_progress(
    progress: Progress, start: float, stop: float, message: str | None = None
) -> Progress:
    """Return a callback that maps [0, 1] to [`start`, `stop`], with `message` if given."""

    def report_progress(fraction: float, stage_message: str) -> None:
        progress(start + fraction * (stop - start), message or stage_message)

    return report_progress
