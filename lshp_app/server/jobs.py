"""Background jobs, which survive script reruns and page switches."""

import logging
import threading
from collections.abc import Callable

from lshp_core.runtime.errors import OUT_OF_MEMORY, Cancelled, InputError
from lshp_core.runtime.progress import Progress


class Job[Value]:
    """A function that runs in a thread, starting on construction.

    Once `finished` is set, the job has a `value` or an `error`, or was stopped.
    """

    def __init__(
        self, function: Callable[[Progress], Value], label: str, should_continue: Callable[[], bool]
    ) -> None:
        """Start `function`.

        The job stops, without setting `is_cancelled`, once `should_continue()` is false.
        """
        self.label = label
        self._should_continue = should_continue
        self.fraction = 0.0
        self.message = label
        self.value: Value | None = None
        self.error: InputError | None = None
        self.is_cancelled = False
        self.finished = threading.Event()
        threading.Thread(target=self._execute_function, args=(function,), daemon=True).start()

    @property
    def is_running(self) -> bool:
        return not (self.is_cancelled or self.finished.is_set())

    @property
    def has_failed(self) -> bool:
        """Whether the job was cancelled or raised an error, so that only the user restarts it."""
        return self.is_cancelled or self.error is not None

    def cancel(self) -> None:
        self.is_cancelled = self.is_cancelled or not self.finished.is_set()

    def _report_progress(self, fraction: float, message: str) -> None:
        if self.is_cancelled or not self._should_continue():
            raise Cancelled
        self.fraction = max(self.fraction, min(fraction, 1.0))
        self.message = message or self.message

    def _execute_function(self, function: Callable[[Progress], Value]) -> None:
        try:
            self.value = function(self._report_progress)
        except Cancelled:
            pass
        except InputError as error:
            self.error = error.with_traceback(None)  # its frames would keep the data alive
        except MemoryError:
            self.error = InputError(OUT_OF_MEMORY)
        except Exception:
            logging.getLogger(__name__).exception("A background job failed")
            self.error = InputError(
                "Something went wrong inside LSHP. The server's log has the details."
            )
        finally:
            self.finished.set()
