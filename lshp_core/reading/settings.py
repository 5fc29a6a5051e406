"""Options and size limits for reading a log."""

import codecs
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache
from typing import Any
from zoneinfo import available_timezones

from lshp_core.events.log_types import LOG_TYPES
from lshp_core.reading.columns.layouts import LAYOUTS, NO_LAYOUT
from lshp_core.runtime.errors import InputError
from lshp_core.text.durations import parse_duration
from lshp_core.text.value_types import PROPERTY_TYPES

DEFAULT_GAP = "30m"
TIES = ("keep", "row-order")
# These values switch off the cleaning that is on by default. Formats 1 and 2 imply them.
NO_AUTOMATIC_CLEANING = {
    "ties": "keep",
    "drop_crawlers": False,
    "drop_pings": False,
    "drop_retries": False,
}

MAX_EVENTS = 50_000_000
MAX_ACTIONS = 200_000
MAX_COLUMNS = 2_000
MAX_BYTES = 4 * 10**9  # total uncompressed size of all files

Columns = str | Sequence[str] | None
Moment = str | date | None


@dataclass(frozen=True)
class ReadSettings:
    """Options for reading and cleaning a log. None means that the value is detected.

    docs/reading.md has the details.

    Args:
        encoding, separator: The character encoding and the field separator of a text file.
        sheet: The name of a workbook's sheet, or "all".
        table, query: The name of a database table, or a SELECT statement.
        layout: The tool that exported the log, or "none".
        kind: "events", "web", "cases" or "baskets".
        user, action, time, session: Column names. `action` and `time` may combine two columns.
        labels_key, names_key: The id column of the `labels` and of the `names` lookup file.
        property_types: Types by column name, as a mapping or as texts such as "price=text". A type
            is "text", "decimal-point" or "decimal-comma".
        time_format: "day-first", "month-first", a unit, or a strptime pattern.
        year: The year of dates that have none.
        timezone: An IANA time zone, such as "Europe/Paris".
        session_gap: The inactivity that ends a session; by default 30 minutes.
        ties: "keep" equal timestamps, or read them in "row-order". By default they are in the order
            that the source states, if it states one.
        end: The end of the observation period, if it is after the last event.
        since, until: The first and the last day to keep.
        where: Row filters, such as "status = 200".
        drop_crawlers: Reject the rows of crawlers and of HTTP libraries, by their user agent. By
            default only self-declared crawlers are rejected.
        drop_failed: Reject the requests that failed.
        drop_pings: Reject the rows that a tracker sends by itself.
        drop_retries: Keep one of the rows that have equal event id, user and action.
        clean_urls: Strip query strings and ids from URLs.
        exclude_actions, exclude_users: Name patterns, in which * matches any text.
        merge_actions: A mapping from name pattern to merged action name.
        drop_duplicates: Keep one of the rows that have equal user, action and time.
        fold_rare: Combine the actions with fewer events than this into one action.
        paper_filters: Keep actions with 5 events, and users with 5 events and 2 sessions.
        keep_going: Continue when a large share of the rows is invalid.
    """

    # Source
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    table: str | None = None
    query: str | None = None
    # Columns
    layout: str | None = None
    kind: str | None = None
    user: str | None = None
    action: Columns = None
    time: Columns = None
    session: str | None = None
    labels_key: str | None = None
    names_key: str | None = None
    property_types: Mapping[str, str] | Sequence[str] = ()
    # Times
    time_format: str | None = None
    year: int | str | None = None
    timezone: str | None = None
    session_gap: str | timedelta | None = None
    ties: str | None = None
    end: Moment = None
    # Cleaning
    since: Moment = None
    until: Moment = None
    where: Sequence[str] = ()
    drop_crawlers: bool | None = None
    drop_failed: bool = False
    drop_pings: bool = True
    drop_retries: bool = True
    clean_urls: bool = False
    exclude_actions: Sequence[str] = ()
    merge_actions: Mapping[str, str] | Sequence[tuple[str, str]] = ()
    exclude_users: Sequence[str] = ()
    drop_duplicates: bool = False
    fold_rare: int = 0
    paper_filters: bool = False
    keep_going: bool = False

    def __post_init__(self) -> None:
        # Normalise to tuples, so that settings are hashable and compare equal for any input type.
        for name in ("action", "time", "where", "exclude_actions", "exclude_users"):
            object.__setattr__(self, name, _as_tuple(getattr(self, name)))
        object.__setattr__(self, "merge_actions", tuple(dict(self.merge_actions).items()))
        object.__setattr__(self, "property_types", _normalize_types(self.property_types))
        if self.separator in ("tab", "\\t"):
            object.__setattr__(self, "separator", "\t")

        if self.separator is not None and self.separator not in [*map(chr, range(1, 128)), "::"]:
            raise InputError(f"The separator must be one plain character; got {self.separator!r}.")
        for name, allowed in (
            ("ties", TIES),
            ("kind", LOG_TYPES),
            ("layout", (*LAYOUTS, NO_LAYOUT)),
        ):
            if (value := getattr(self, name)) not in (getattr(ReadSettings, name), *allowed):
                raise InputError(f"{name} must be {' or '.join(allowed)}; got {value!r}.")
        if self.table and self.query:
            raise InputError(
                f"Give table or query, not both; got table={self.table!r} and a query."
            )
        for pattern, name in dict(self.merge_actions).items():
            if not name.strip():
                raise InputError(
                    f"The actions matching {pattern!r} need a name to be merged under."
                )
        if self.session_gap is not None:
            parse_duration(self.session_gap, "session gap")
        if not isinstance(self.fold_rare, int) or self.fold_rare < 0:
            raise InputError(f"fold_rare must be a number of events; got {self.fold_rare!r}.")
        if self.timezone is not None and self.timezone not in list_time_zones():
            raise InputError(
                f"{self.timezone!r} is not a time zone. Use a name such as Europe/Paris or UTC."
            )
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise InputError(
                f"{self.encoding!r} is not an encoding. Use a name such as cp1251 or shift_jis."
            ) from None

    @property
    def declared_types(self) -> dict[str, str]:
        """The types of `property_types`, by lower-case column name."""
        pairs = (text.rpartition("=") for text in self.property_types)
        return {name.lower(): column_type for name, _, column_type in pairs}

    def changed(self) -> dict[str, Any]:
        """Collect the non-default settings.

        Returns:
            The values that differ from their defaults, by field name.
        """
        defaults = vars(ReadSettings())
        return {name: value for name, value in vars(self).items() if value != defaults[name]}


@cache
def list_time_zones() -> list[str]:
    return sorted(available_timezones())


def _normalize_types(types: Mapping[str, str] | Sequence[str]) -> tuple[str, ...]:
    """Return one "name=type" for each column. The last type that is given for a column wins."""
    texts = map("=".join, types.items()) if isinstance(types, Mapping) else _as_tuple(types)
    texts_by_name = {}
    for text in texts:
        name, _, column_type = (part.strip() for part in text.rpartition("="))
        if not name or column_type.lower() not in PROPERTY_TYPES:
            raise InputError(
                f"A property's type is COLUMN={' or '.join(PROPERTY_TYPES)}; got {text!r}."
            )
        texts_by_name[name.lower()] = f"{name}={column_type.lower()}"
    return tuple(texts_by_name.values())


def _as_tuple(value: object) -> tuple[str, ...]:
    if value is None:
        return ()
    if isinstance(value, str | int):
        return (str(value),)
    return tuple(map(str, value))  # type: ignore[call-overload]
