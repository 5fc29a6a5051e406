"""Settings of a model comparison."""

from dataclasses import dataclass

from lshp_core.runtime.errors import InputError

BY_USER, BY_TIME = SPLITS = ("user", "time")
NETWORK_SIZES = ("laptop", "paper")
GIVEN_PERCENTS = tuple(range(10, 100, 10))
DEFAULT_GIVEN = 0.8
# The display name of each metric, by column name.
METRICS = {"map": "MAP", "p_at_1": "P@1", "hit_at_10": "hit rate at 10"}


@dataclass(frozen=True)
class CompareSettings:
    split: str = "user"
    networks: str = "laptop"
    seed: int = 0

    def __post_init__(self) -> None:
        for name, options in (("split", SPLITS), ("networks", NETWORK_SIZES)):
            if (value := getattr(self, name)) not in options:
                raise InputError(f"{name} must be {' or '.join(options)}; got {value!r}.")
        if not (isinstance(self.seed, int) and self.seed >= 0):
            raise InputError(f"seed must be a whole number, 0 or more; got {self.seed!r}.")


def as_percent(given: float) -> int:
    """Convert γ to an integer percentage, since 0.7 * 90 is below 63 in floating point."""
    if not (0 < given < 1 and abs(given * 100 - round(given * 100)) < 1e-6):
        raise InputError(f"given is a fraction of each history, from 0.01 to 0.99; got {given}.")
    return round(given * 100)
