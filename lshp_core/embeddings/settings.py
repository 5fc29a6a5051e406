"""The embedding methods and their settings."""

from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Self

from lshp_core.runtime.errors import InputError

METHODS = {
    "pv-dm": "PV-DM",
    "pv-dm+skip-gram": "PV-DM+Skip-gram",
    "skip-gram": "Skip-gram",
    "pv-dbow": "PV-DBOW",
    "pv-dm-gensim": "Two-sided PV-DM",
    "bin": "Bin: did it or not",
    "freq": "Freq: how often",
}
COUNT_METHODS = ("bin", "freq")
INSTALLED_METHODS = tuple(name for name in METHODS if name != "pv-dm-gensim" or find_spec("gensim"))
LIMITS = {
    "size": (2, 1000),
    "window": (1, 20),
    "negatives": (1, 50),
    "epochs": (1, 1000),
    "threads": (1, 256),
    "seed": (0, 2**31 - 1),
}
MIN_USERS = 10
MAX_GROUPS = 26  # each group is named by a letter
DEFAULT_CUTOFF_EVENTS = 10  # the events per user from which a later action is predicted


@dataclass(frozen=True)
class EmbedSettings:
    """The settings for training user vectors.

    Args:
        size: The number of dimensions; by default 16 to 64, depending on the number of actions.
        window: The number of preceding actions from which each action is predicted.
        negatives: The number of negative samples per event.
        epochs: The number of passes over the log; by default 3 to 40, depending on its size.
        threads: The number of training threads. Above 1, runs with the same seed differ slightly.
        seed: The seed of all random draws.
    """

    size: int | None = None
    window: int = 2
    negatives: int = 5
    epochs: int | None = None
    threads: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        for name, (minimum, maximum) in LIMITS.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int) and minimum <= value <= maximum):
                raise InputError(
                    f"{name} must be a whole number from {minimum} to {maximum:,}; got {value!r}."
                )

    def suited_to(self, n_events: int, n_actions: int, visits: float = 3e6) -> Self:
        """Resolve `size` and `epochs`, where they are None.

        Args:
            n_events, n_actions: The log's counts. Fewer actions need fewer dimensions.
            visits: The approximate number of events to process over all epochs.

        Returns:
            Settings in which no field is None.
        """
        size = 16 if n_actions < 20 else 32 if n_actions < 500 else 64
        epochs = min(max(round(visits / n_events), 3), 40)
        return replace(self, size=self.size or size, epochs=self.epochs or epochs)


POSTER_SETTINGS = EmbedSettings(size=400, window=5, negatives=5)
