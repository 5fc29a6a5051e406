"""Parse each row's user, action and time, and reject invalid or filtered rows."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lshp_core.events import cleaning, column_ops
from lshp_core.events.column_ops import EncodedColumn
from lshp_core.events.properties import (
    ORDERING_OPERATORS,
    compare_column,
    parse_filter,
    read_typed_column,
)
from lshp_core.reading.columns.role_assignment import Roles
from lshp_core.reading.rows import identity_resolution, log_type_detection, web_filters
from lshp_core.reading.rows.identity_resolution import Owners
from lshp_core.reading.rows.rejected_rows import RejectedRows, RejectionReason
from lshp_core.reading.settings import ReadSettings
from lshp_core.reading.table import Table
from lshp_core.reading.times.parsed_times import UNPARSED
from lshp_core.reading.times.time_inference import TimeInterpretation
from lshp_core.reading.times.timestamps import Times, parse_time_setting, read_times
from lshp_core.text.rich_text import format_count

SINGLE_STREAM_USER = "(everyone)"
SINGLE_ACTION = "(event)"


class Columns(NamedTuple):
    users: EncodedColumn
    action_parts: list[EncodedColumn]  # one column, or an event column and an item column
    times: Times
    roles: Roles  # omits a user or device column that added no information


class Actions(NamedTuple):
    """Each row's action after each cleaning stage. A pattern may match the name at any stage."""

    raw: EncodedColumn
    cleaned: EncodedColumn
    merged: EncodedColumn


def read_columns(
    table: Table,
    roles: Roles,
    settings: ReadSettings,
    interpretation: TimeInterpretation | None = None,
    owners: Owners | None = None,
) -> Columns:
    """Parse the user, action and time columns concurrently.

    If `table` is one partition, pass the full log's `interpretation` and `owners`.
    """
    with ThreadPoolExecutor() as pool:
        users_future = pool.submit(_read_users, table, roles, owners)
        action_parts = pool.map(
            column_ops.encode_column, (table.data[name] for name in roles.action)
        )
        times = read_times(table, roles, settings, interpretation)
        users, roles = users_future.result()
        parts = list(action_parts) or [_make_constant_column(table, SINGLE_ACTION)]
        return Columns(users, parts, times, roles)


def find_owners(table: Table, roles: Roles) -> Owners:
    """Return the owners of the devices and the aliases in `table`, which is one partition."""
    if not (roles.device or roles.alias):
        return Owners()
    users = _encode_ids(table, roles.user)
    return Owners(
        *(
            identity_resolution.find_device_owners(users, _encode_ids(table, name))
            if name
            else None
            for name in (roles.device, next(iter(roles.alias), None))
        )
    )


def build_actions(parts: list[EncodedColumn], settings: ReadSettings) -> Actions:
    raw = cleaned = _join_action_parts(parts)
    urls = cleaning.normalize_urls(raw.names) if settings.clean_urls else raw.names
    if settings.clean_urls:
        cleaned = raw.with_names(urls)
    if not settings.merge_actions:
        return Actions(raw, cleaned, cleaned)
    merged = cleaning.apply_merges(raw.names, urls, dict(settings.merge_actions))
    return Actions(raw, cleaned, raw.with_names(merged))


def filter_rows(
    table: Table,
    roles: Roles,
    users: EncodedColumn,
    actions: Actions,
    times: Times,
    kind: str | None,
    settings: ReadSettings,
) -> tuple[RejectedRows, list[str]]:
    """Reject invalid rows and apply the row-level filters of `settings`.

    Also return notes on patterns that matched nothing, and on cells that a filter cannot compare.
    """
    rejected_rows = _reject_invalid_rows(table, roles, users, actions.raw, times)
    if not settings.keep_going:
        rejected_rows.summarize_rejections().raise_if_too_many_invalid()
    log_type_detection.reject_rows_by_kind(rejected_rows, kind, actions.raw)
    web_filters.reject_filtered_rows(rejected_rows, settings)

    if settings.since is not None:
        is_before_range = times.values < parse_time_setting(settings.since, times.zone, "since")
        rejected_rows.reject_rows(is_before_range, RejectionReason.OUTSIDE_THE_DATE_RANGE)
    if settings.until is not None:
        is_after_range = times.values > parse_time_setting(
            settings.until, times.zone, "until", inclusive=True
        )
        rejected_rows.reject_rows(is_after_range, RejectionReason.OUTSIDE_THE_DATE_RANGE)
    notes = []
    for name, comparator, operands in map(parse_filter, settings.where):
        typed = read_typed_column(table.data, name, settings.declared_types)
        is_match = compare_column(typed, comparator, operands)
        gaps = typed.select_rows(rejected_rows.reasons == 0).describe_gaps()
        if gaps and comparator in ORDERING_OPERATORS:
            notes.append(f"{gaps} The filter sets those rows aside.")
        rejected_rows.reject_rows(~is_match, RejectionReason.FILTERED_OUT)
    for columns, patterns, reason in (
        ([users], settings.exclude_users, RejectionReason.EXCLUDED_USER),
        (actions, settings.exclude_actions, RejectionReason.EXCLUDED_ACTION),
    ):
        for column in columns if patterns else ():
            rejected_rows.reject_rows(
                column.to_row_mask(cleaning.match_patterns(column.names, patterns)), reason
            )
    notes += [
        f"No {role} in the log matches “{pattern}”."
        for role, columns, patterns in (
            ("user", [users], settings.exclude_users),
            ("action", actions, [*settings.exclude_actions, *dict(settings.merge_actions)]),
        )
        for pattern in cleaning.find_unmatched_patterns(
            [column.names for column in columns], patterns
        )
    ]
    return rejected_rows, notes


def describe_anonymous_rows(dropped: dict[str, int]) -> tuple[str, ...]:
    if not (count := dropped.get(RejectionReason.ANONYMOUS.label)):
        return ()
    return (
        f"The tool recorded no id for {format_count(count, 'row')}, as when consent is refused "
        "or nobody is signed in. Such rows belong to no user, and are set aside.",
    )


def _make_constant_column(table: Table, name: str) -> EncodedColumn:
    return EncodedColumn(np.zeros(len(table), np.int32), pd.Index([name], dtype=str))


def _encode_ids(table: Table, name: str) -> EncodedColumn:
    return identity_resolution.mask_null_ids(column_ops.encode_column(table.data[name]))


def _read_users(table: Table, roles: Roles, owners: Owners | None) -> tuple[EncodedColumn, Roles]:
    if not roles.user:
        return _make_constant_column(table, SINGLE_STREAM_USER), roles
    users, resolved_roles = _resolve_devices(table, roles, owners.by_device if owners else None)
    if roles.alias:
        by_alias = (owners or find_owners(table, roles._replace(device=None))).by_alias
        users = identity_resolution.resolve_aliases(
            users, _encode_ids(table, roles.alias[1]), by_alias
        )
    return users, resolved_roles


def _resolve_devices(
    table: Table, roles: Roles, owners: pd.Series | None
) -> tuple[EncodedColumn, Roles]:
    if roles.device is None:
        return column_ops.encode_column(table.data[roles.user]), roles
    users = _encode_ids(table, roles.user)
    devices = _encode_ids(table, roles.device)
    if owners is None:
        is_anonymous = (users.codes < 0) & (devices.codes >= 0)
        if not len(users.names):
            return devices, roles._replace(user=roles.device, device=None)
        if not is_anonymous.any():
            return users, roles._replace(device=None)
        owners = identity_resolution.find_device_owners(users, devices)
        is_owned = devices.to_row_mask(
            owners.reindex(devices.names).fillna("") != identity_resolution.SHARED
        )
        note = (
            f"Of {format_count(is_anonymous.sum(), 'row')} with no user's id, "
            f"{(is_anonymous & is_owned).sum():,} go to the only user who has the same "
            f"“{roles.device}”. For any others, that stands for the user."
        )
        roles = roles._replace(notes=(*roles.notes, note))
    return identity_resolution.resolve_users(users, devices, owners), roles


def _join_action_parts(parts: list[EncodedColumn]) -> EncodedColumn:
    """Combine an event and an item column as "event: item". Either value may be missing."""
    if len(parts) == 1:
        return parts[0]
    first, second = parts
    width = len(second.names) + 1
    codes, pairs = pd.factorize((first.codes + np.int64(1)) * width + second.codes + 1)
    left, right = (
        part.names.insert(0, "")[indices]
        for part, indices in zip(parts, np.divmod(pairs, width), strict=True)
    )
    names = (left + ": " + right).where((left != "") & (right != ""), left + right)
    return EncodedColumn(codes, names).with_names(names)


def _reject_invalid_rows(
    table: Table, roles: Roles, users: EncodedColumn, actions: EncodedColumn, times: Times
) -> RejectedRows:
    rejected_rows = RejectedRows(table)
    rejected_rows.reject_rows(table.malformed, RejectionReason.MALFORMED_ROW)
    unparsed_rows = np.flatnonzero(times.values == UNPARSED)
    for name in roles.time:
        text = pc.utf8_lower(
            pc.utf8_trim_whitespace(
                column_ops.cast_to_string(column_ops.take_rows(table.data[name], unparsed_rows))
            )
        )
        is_blank = pc.is_in(text.fill_null(""), pa.array(column_ops.NULL_LIKE, text.type))
        rejected_rows.reject_rows(
            unparsed_rows[is_blank.to_numpy().astype(bool)], RejectionReason.NO_TIME
        )
    rejected_rows.reject_rows(unparsed_rows, RejectionReason.UNREADABLE_TIME)
    rejected_rows.reject_rows(times.is_placeholder, RejectionReason.PLACEHOLDER_DATE)
    rejected_rows.reject_rows(
        users.codes < 0,
        RejectionReason.ANONYMOUS if roles.allows_anonymous else RejectionReason.NO_USER,
    )
    rejected_rows.reject_rows(actions.codes < 0, RejectionReason.NO_ACTION)
    return rejected_rows
