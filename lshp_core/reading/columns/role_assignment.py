"""Assign the user, action and time roles to a table's columns."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from lshp_core.events import column_ops
from lshp_core.events.log_types import CASES
from lshp_core.reading.columns import column_aliases
from lshp_core.reading.columns.column_aliases import UNKNOWN, rank_name
from lshp_core.reading.columns.layouts import LAYOUTS
from lshp_core.reading.settings import ReadSettings
from lshp_core.reading.table import Table
from lshp_core.reading.times.date_formats import MIDNIGHT, NUMBER, infer_date_format, is_clock
from lshp_core.reading.times.numeric_times import infer_day_count_format, infer_epoch_unit
from lshp_core.runtime.errors import InputError

# The number of leading rows that `_is_session_attribute` examines.
_SESSION_CHECK_ROWS = 20_000
_EVENT_ID_CHECK_ROWS = 20_000
# The share of rows whose id may also occur with another user or action.
_MAX_ID_CONFLICT_SHARE = 0.01


class Roles(NamedTuple):
    user: str  # empty if the log is a single event stream
    action: tuple[str, ...]  # empty if the log has only timestamps
    time: tuple[str, ...]
    session: str | None
    notes: tuple[str, ...] = ()  # user-facing caveats about inferred roles
    device: str | None = None  # fallback id for rows without a user id
    is_utc: bool = False  # whether the layout's tool documents its times as UTC
    is_local: bool = False  # whether the layout's epochs count wall-clock time
    alias: tuple[str, ...] = ()  # the columns of an earlier id, and of each row's own id
    allows_anonymous: bool = False  # whether a row without an id is expected
    event_id: str | None = None
    order: tuple[str, ...] = ()  # the columns that order tied events
    has_row_order: bool = False  # whether tied events are in the order of the rows

    @property
    def orders_ties(self) -> bool:
        return self.has_row_order or bool(self.order)

    @property
    def by_role(self) -> dict[str, tuple[str, ...]]:
        single_columns = {"user": self.user, "session": self.session, "device": self.device}
        user, session, device = ((name,) if name else () for name in single_columns.values())
        return {
            "user": user,
            "action": self.action,
            "time": self.time,
            "session": session,
            "device": device,
        }

    def list_used_columns(self, table: Table) -> list[str]:
        """Return the role columns and the derived columns. All others are event properties."""
        role_columns = (name for names in self.by_role.values() for name in names)
        return list({*role_columns, *table.derived})


class _ColumnProfile:
    """Statistics of a sample of one column's values."""

    def __init__(self, table: Table, name: str) -> None:
        self.name = name
        self.column = table.data[name]

    @cached_property
    def _sample(self) -> list[str]:
        return column_ops.sample_values(self.column)

    @cached_property
    def values(self) -> list[str]:
        return [value for value in self._sample if value]

    @cached_property
    def fill_rate(self) -> float:
        """The share of non-empty values. Text such as "NA" is empty only if over 30% is."""
        null_like_count = sum(value.lower() in column_ops.NULL_LIKE for value in self._sample)
        blank_count = len(self._sample) - len(self.values)
        return 1 - (
            null_like_count if null_like_count > 0.3 * len(self._sample) else blank_count
        ) / max(len(self._sample), 1)

    @cached_property
    def distinct_count(self) -> int:
        return len(set(self.values))

    @cached_property
    def has_multiple_values(self) -> bool:
        return self.distinct_count > 1 or len(column_ops.encode_column(self.column).names) > 1

    def has_majority(self, predicate: Callable[[str], object], share: float = 0.5) -> bool:
        values = self.values[:: max(len(self.values) // 60, 1)]
        return sum(bool(predicate(value)) for value in values) > share * len(values)

    @cached_property
    def is_measure(self) -> bool:
        """Whether most values are numbers with a fraction, as prices are."""
        return self.has_majority(lambda value: NUMBER.fullmatch(value) and re.search("[.,]", value))

    @cached_property
    def time_kind(self) -> str | None:
        """The detected type, "datetime", "date" or "clock"; None if none is inferable."""
        if pa.types.is_duration(self.column.type):
            return "datetime"
        if self.has_majority(is_clock):
            return "clock"
        is_named = rank_name("time", self.name) != UNKNOWN
        if self.has_majority(infer_date_format, 0.9 if self.has_majority(str.isdigit) else 0.5):
            date_formats = (infer_date_format(re.sub(MIDNIGHT, "", value)) for value in self.values)
            with_time_count = sum(
                bool(date_format and date_format.has_clock) for date_format in date_formats
            )
            return "datetime" if with_time_count > len(self.values) / 10 else "date"
        if infer_epoch_unit(self.values, strict=not is_named):
            return "datetime"
        if is_named and infer_day_count_format(self.values):
            return "datetime"
        return None


def is_event_log(table: Table) -> bool:
    profiles = (_ColumnProfile(table, name) for name in table.columns)
    return len(table.columns) >= 3 and any(
        (profile.time_kind or column_aliases.is_alias("time", profile.name))
        and not column_aliases.has_excluded_keyword("time", profile.name)
        for profile in profiles
        if profile.values
    )


def assign_roles(table: Table, settings: ReadSettings) -> Roles:
    """Take each role's columns from `settings`, else from the layout, else from heuristics."""
    suggested = defaultdict(tuple, table.suggested)
    user = _resolve_columns(table, "user", [settings.user] if settings.user is not None else [])
    action = _resolve_columns(table, "action", settings.action or []) or suggested["action"]
    time = _resolve_columns(table, "time", settings.time or []) or suggested["time"]
    session = _resolve_columns(
        table, "session", [settings.session] if settings.session is not None else []
    )
    device = None
    notes = []
    if not user and (ids := suggested["user"] + suggested["device"]):
        user = ids[:1]
        device = ids[1] if len(ids) > 1 else None
    unassigned = {
        name: _ColumnProfile(table, name)
        for name in table.columns
        if name not in (*user, *action, *time)
    }

    time = time or _guess_time(table, list(unassigned.values()), bool(settings.time_format))
    candidates = [
        profile for name, profile in unassigned.items() if name not in time and profile.values
    ]
    if not (user or action or candidates) and set(table.columns) == set(time):
        note = "The file holds only times, so it is read as one stream of one action."
        return Roles("", (), time, None, (note,))
    if not user:
        user, device = _guess_user(candidates, [name for name in unassigned if name not in time])
        if user and rank_name("user", user[0])[0] >= 2:
            notes.append(f"There is no user column, so each “{user[0]}” counts as one user.")
    candidates = [
        profile for profile in candidates if profile.name not in (*user, device, *session)
    ]
    user, action, inference_note = _infer_user_and_action(table, candidates, user, action)
    notes += filter(None, [inference_note])
    roles = Roles(
        user[0] if user else "", action, time, session[0] if session else None, tuple(notes), device
    )
    if table.layout:
        roles = _apply_layout_rules(table, roles, settings)
    if settings.ties:
        roles = roles._replace(order=(), has_row_order=settings.ties == "row-order")
    return roles._replace(event_id=_find_event_id(table, roles) if settings.drop_retries else None)


def _apply_layout_rules(table: Table, roles: Roles, settings: ReadSettings) -> Roles:
    """Add what the layout's tool documents, for the roles that have the layout's own columns."""
    assert table.layout is not None
    layout = LAYOUTS[table.layout]
    has_layout_time = roles.time == table.suggested["time"]
    has_layout_user = roles.user in table.suggested["user"] + table.suggested["device"]
    order = table.suggested["order"] if has_layout_time else ()
    return roles._replace(
        is_utc=layout.is_utc and has_layout_time,
        is_local=layout.is_local and has_layout_time,
        alias=table.suggested["alias"] if settings.user is None else (),
        allows_anonymous=layout.has_anonymous_rows and has_layout_user,
        order=tuple(name for name in order if any(column_ops.sample_values(table.data[name]))),
        has_row_order=layout.has_row_order and has_layout_user and settings.kind in (None, CASES),
    )


def _find_event_id(table: Table, roles: Roles) -> str | None:
    """Return the column of event ids. One with such a name may identify an item or a device."""
    names = (
        *table.suggested.get("event_id", ()),
        *column_aliases.list_event_id_columns(table.columns),
    )
    candidates = [name for name in names if name not in roles.list_used_columns(table)]
    if not candidates:
        return None
    head = table.data.slice(0, _EVENT_ID_CHECK_ROWS)
    user = roles.device or roles.user  # a retry may arrive after its user has signed in
    events = pd.DataFrame(
        {
            name: column_ops.encode_column(head[name]).codes
            for name in (user, *roles.action)
            if name
        },
        pd.RangeIndex(len(head)),
    )
    for name in candidates:
        ids = column_ops.encode_column(head[name])
        has_id = ids.to_row_mask(~ids.names.isin(column_ops.NULL_LITERALS))
        identified = events.assign(**{name: ids.codes})[has_id]
        distinct_events = identified.drop_duplicates()
        conflict_count = distinct_events[name].duplicated().sum()
        is_unique = conflict_count <= _MAX_ID_CONFLICT_SHARE * len(identified)
        if is_unique and 3 * len(distinct_events) > len(identified):
            return name
    return None


def _infer_user_and_action(
    table: Table, candidates: list[_ColumnProfile], user: tuple[str, ...], action: tuple[str, ...]
) -> tuple[tuple[str, ...], tuple[str, ...], str | None]:
    """Return the user and action columns, with a note if their names did not identify them."""
    if user and not action:
        candidates = [
            profile for profile in candidates if not _is_session_attribute(table, profile, user[0])
        ] or candidates
    action = action or _guess_action(candidates)
    if user and action:
        return user, action, None
    candidates = [profile for profile in candidates if profile.name not in action]
    if not user and _is_single_stream(table, candidates, bool(action)):
        note = "No column holds a user, so the file is read as one stream of events."
        return user, action or (candidates[0].name,), note
    user, action = _guess_by_position(table, candidates, user, action)
    note = (
        f"The column names do not settle it, so “{user[0]}” was taken for the user and "
        f"“{action[0]}” for the action. Check that this is right."
    )
    return user, action, note


def _is_session_attribute(table: Table, profile: _ColumnProfile, user: str) -> bool:
    """Return whether a column is a session id, or is otherwise constant within a session."""
    if not {"session", "visit"}.isdisjoint(column_aliases.split_words(profile.name)):
        return True
    if rank_name("action", profile.name)[0] < 2:  # an event type may legitimately repeat
        return False
    users, values = (
        column_ops.encode_column(table.data[name].slice(0, _SESSION_CHECK_ROWS)).codes
        for name in (user, profile.name)
    )
    order = np.argsort(users, kind="stable")
    is_unchanged = (np.diff(values[order]) == 0)[np.diff(users[order]) == 0]
    pair_count = len(np.unique(values.astype(np.int64) * len(users) + users))
    is_unshared = pair_count == len(np.unique(values)) and users.max() > 1
    return len(is_unchanged) >= 5 and is_unchanged.mean() > (0.2 if is_unshared else 0.9)


def _is_single_stream(table: Table, others: list[_ColumnProfile], has_action: bool) -> bool:
    if any(column_aliases.is_alias("user", name) for name in table.columns):
        return False
    if has_action:
        return all(any(_get_id_penalties(profile)) for profile in others)
    return len(others) == 1


def _get_id_penalties(profile: _ColumnProfile) -> tuple[bool, ...]:
    is_row_number = profile.distinct_count == len(profile.values) > 2 and profile.values[0] in (
        "0",
        "1",
    )
    is_time = profile.time_kind in ("clock", "datetime") and not profile.has_majority(str.isdigit)
    return (
        is_time,
        profile.fill_rate < 0.5,
        profile.is_measure,
        is_row_number,
        not profile.has_multiple_values,
    )


def _build_column_error(table: Table, cause: str, option: str) -> InputError:
    column_list = ", ".join(f"“{name[:40]}”" for name in table.columns[:40])
    return InputError(f"{cause} The columns are {column_list}. Choose the right one.", option)


def _resolve_columns(table: Table, role: str, requested: Sequence[str]) -> tuple[str, ...]:
    """Resolve `requested` by case-insensitive name or 1-based number; "a+b" gives two columns."""
    by_key = {str(number): name for number, name in enumerate(table.columns, 1)}
    by_key |= {
        column_aliases.normalize_name(name.rpartition(".")[2]): name
        for name in reversed(table.columns)
    }
    by_key |= {column_aliases.normalize_name(name): name for name in reversed(table.columns)}
    resolved = []
    for name in map(str, requested):
        is_single_name = name in table.columns or role in ("user", "session")
        for part in [name] if is_single_name else re.split("[+,]", name):
            column = (
                part if part in table.columns else by_key.get(column_aliases.normalize_name(part))
            )
            if column is None:
                raise _build_column_error(
                    table, f"There is no column “{part}” to take the {role} from.", role
                )
            resolved.append(column)
    if len(resolved) > 2:
        raise InputError(f"{role} must name one or two columns; got {resolved}.")
    return tuple(resolved)


def _guess_time(table: Table, profiles: list[_ColumnProfile], has_format: bool) -> tuple[str, ...]:
    date_columns = [
        profile
        for profile in profiles
        if profile.values and profile.time_kind in ("datetime", "date")
    ]
    clock_columns = [
        profile for profile in profiles if profile.values and profile.time_kind == "clock"
    ]
    name_matches = [
        profile
        for profile in profiles
        if rank_name("time", profile.name) != UNKNOWN and profile not in clock_columns
    ]

    def rank_time_column(profile: _ColumnProfile) -> tuple[object, ...]:
        is_precise = profile.time_kind == "datetime" or bool(clock_columns)
        penalties = (
            column_aliases.has_excluded_keyword("time", profile.name),
            profile.fill_rate < 0.5,
            not is_precise,
        )
        # An ingestion timestamp is constant within a batch of events.
        has_low_cardinality = (
            profile.distinct_count * 10 <= max(other.distinct_count for other in date_columns)
            and not clock_columns
        )
        return (
            *penalties,
            has_low_cardinality,
            rank_name("time", profile.name)[0] > 0,
            -round(profile.fill_rate, 1),
            rank_name("time", profile.name),
            -profile.distinct_count,
        )

    # If a column has a standard time name, exclude dates that may be user attributes.
    alias_matches = [
        profile
        for profile in name_matches
        if profile.values and column_aliases.is_alias("time", profile.name)
    ]
    if alias_matches:
        date_columns = [profile for profile in date_columns if profile in name_matches]
    if best := min(date_columns, key=rank_time_column, default=None):
        clock = (
            min(clock_columns, key=rank_time_column, default=None)
            if best.time_kind == "date"
            else None
        )
        return (best.name, clock.name) if clock else (best.name,)
    if best := min(
        name_matches,
        key=lambda profile: (not profile.values, rank_name("time", profile.name)),
        default=None,
    ):
        return (best.name, clock_columns[0].name) if clock_columns else (best.name,)
    if clock_columns:
        raise _build_column_error(
            table,
            f"“{clock_columns[0].name}” holds times of day, but no column holds the date.",
            "time",
        )
    numeric = [
        profile for profile in profiles if profile.values and profile.has_majority(NUMBER.fullmatch)
    ]
    if has_format and not table.has_header and numeric:
        return (numeric[-1].name,)
    raise _build_column_error(table, "No column holds a time.", "time")


def _guess_user(
    profiles: list[_ColumnProfile], columns: list[str]
) -> tuple[tuple[str, ...], str | None]:
    """Return the user column, and the device column that identifies users before sign-in."""
    account_column = min(
        filter(column_aliases.is_account_column, columns),
        key=partial(rank_name, "user"),
        default=None,
    )
    if account_column and (
        device := column_aliases.find_device_column([profile.name for profile in profiles])
    ):
        return (account_column,), device
    name_matches = [profile for profile in profiles if rank_name("user", profile.name) != UNKNOWN]
    usable = [profile for profile in name_matches if profile.fill_rate >= 0.5] or name_matches
    if not usable:
        return (), None
    tier = min(rank_name("user", profile.name)[0] for profile in usable)
    same_tier = [profile for profile in usable if rank_name("user", profile.name)[0] == tier]
    max_fill_rate = max(profile.fill_rate for profile in same_tier)
    best_filled = [profile for profile in same_tier if profile.fill_rate >= max_fill_rate - 0.02]
    return (min(best_filled, key=lambda profile: rank_name("user", profile.name)).name,), None


def _guess_action(profiles: list[_ColumnProfile]) -> tuple[str, ...]:
    name_matches = sorted(
        (
            profile
            for profile in profiles
            if rank_name("action", profile.name) != UNKNOWN and profile.time_kind != "clock"
        ),
        key=lambda profile: (profile.fill_rate < 0.5, rank_name("action", profile.name)),
    )
    if not name_matches:
        return ()
    if column_aliases.normalize_name(name_matches[0].name) == "action":
        return (name_matches[0].name,)
    return (
        next(
            (
                profile
                for profile in name_matches
                if profile.fill_rate >= 0.5 and profile.has_multiple_values
            ),
            name_matches[0],
        ).name,
    )


def _guess_by_position(
    table: Table, profiles: list[_ColumnProfile], user: tuple[str, ...], action: tuple[str, ...]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Assign the missing roles by column order: the user usually precedes the action."""
    if user and table.has_header:
        profiles = [profile for profile in profiles if not profile.is_measure]
    missing_count = 2 - bool(user) - bool(action)
    selected = sorted(sorted(profiles, key=_get_id_penalties)[:missing_count], key=profiles.index)
    if len(selected) < missing_count:
        role = "action" if user or (selected and not action) else "user"
        empty_columns = [name for name in table.columns if column_aliases.is_alias(role, name)]
        cause = (
            f"The column “{empty_columns[0]}” is empty."
            if empty_columns
            else f"No column holds the {role}."
        )
        raise _build_column_error(table, cause, role)
    if missing_count == 2:
        first, second = selected
        is_textual = [
            profile.has_majority(lambda value: not re.search(r"[\d@]", value))
            for profile in selected
        ]
        if (
            is_textual == [True, False]
            and first.distinct_count < second.distinct_count
            and not second.has_majority(lambda value: "/" in value)
        ):
            selected.reverse()
    names = [profile.name for profile in selected]
    return user or (names.pop(0),), action or (names.pop(0),)
