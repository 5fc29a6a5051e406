"""Time units, and the parsing and formatting of durations."""

import math
import re
from datetime import timedelta

from lshp_core.runtime.errors import InputError

# Every time and duration in the package is an integer number of nanoseconds.
SECOND = 10**9
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
YEAR = 365 * DAY + 6 * HOUR

# Rates are per 30 minutes for any session gap, so that β has the same unit as in the paper.
MODEL_UNIT = 30 * MINUTE

UNITS = {
    name: nanoseconds
    for names, nanoseconds in {
        "ns nanosecond": 1,
        "us µs microsecond": 10**3,
        "ms millisecond": 10**6,
        "s sec second": SECOND,
        "m min minute": MINUTE,
        "h hr hour": HOUR,
        "d day": DAY,
        "w week": 7 * DAY,
    }.items()
    for name in names.split()
}


def get_unit_duration(name: str) -> int | None:
    """Return the nanoseconds in a unit such as "ms" or "Hours", or None if it is unknown."""
    name = name.strip().lower()
    return UNITS.get(name) or UNITS.get(name.removesuffix("s"))


def parse_duration(value: str | timedelta, label: str) -> int:
    """Convert "30m", "1.5 hours" or a timedelta to nanoseconds. `label` names it in errors."""
    nanoseconds = 0.0
    if isinstance(value, timedelta):
        nanoseconds = value.total_seconds() * SECOND
    elif match := re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(\D+)", str(value)):
        nanoseconds = float(match[1]) * (get_unit_duration(match[2]) or 0)
    if not 1 <= nanoseconds <= 10 * YEAR:
        raise InputError(
            f"The {label} must be a positive length of time with its unit, such as 30m, 2h or 1d, "
            f"and at most ten years; got {value!r}."
        )
    return round(nanoseconds)


def format_duration(nanoseconds: float) -> str:
    """Format a duration in a readable unit, such as "7 min" or "35 hours"."""
    for unit, name, min_amount in (
        (YEAR, "years", 2),
        (DAY, "days", 2),
        (HOUR, "hours", 1.5),
        (MINUTE, "min", 1),
        (SECOND, "s", 0.1),
    ):
        amount = nanoseconds / unit
        if amount >= min_amount:
            return f"{amount:,.0f} {name}" if amount >= 9.95 else f"{amount:.2g} {name}"
        if amount == 1:
            return f"1 {name.removesuffix('s')}"
    return f"{nanoseconds / 10**6:.2g} ms"


def compute_half_life(beta: float) -> float:
    """Return the half-life, in nanoseconds, of the decay rate `beta`."""
    return math.log(2) * MODEL_UNIT / beta


def compute_decay_rate(half_life: float) -> float:
    """Return the decay rate β for a `half_life` in nanoseconds."""
    return math.log(2) * MODEL_UNIT / half_life
