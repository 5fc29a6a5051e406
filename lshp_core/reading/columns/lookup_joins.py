"""Join lookup files that map user or action ids to labels or names."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lshp_core.events import column_ops
from lshp_core.events.column_ops import EncodedColumn
from lshp_core.reading.columns import column_aliases
from lshp_core.reading.columns.role_assignment import Roles
from lshp_core.reading.table import Table, make_unique_names
from lshp_core.reading.times.date_formats import NUMBER
from lshp_core.runtime.errors import InputError, NeedsChoice
from lshp_core.text.rich_text import format_count

_NAME_WORDS = {"name", "title", "label", "description"}
_ROW_NUMBERS = {"row", "index", "rownumber", "rowid", "n", "no", "unnamed0"}
_OPTION_BY_ROLE = {"user": "labels", "action": "names"}
_MIN_FULL_MATCH_SHARE = 0.9


class Join(NamedTuple):
    frame: pd.DataFrame  # the non-key columns, indexed by id
    note: str
    is_partial: bool


def join_by_id(table: Table, ids: pd.Index, role: str, log_column: str, key: str | None) -> Join:
    """Join `table` to the log's user or action `ids`, which were read from `log_column`."""
    table = _restore_first_row(table, ids)
    frame = pd.DataFrame(
        {
            name: column_ops.cast_to_string(table.data[name]).to_pandas().str.strip()
            for name in table.columns
        },
        dtype="str",
    )
    # Avoid `isin`, which converts every id to a Python object.
    id_indices = {name: pc.index_in(pa.array(frame[name]), pa.array(ids)) for name in frame}
    match_counts = {
        name: pc.count_distinct(indices).as_py() for name, indices in id_indices.items()
    }
    if len(match_counts) < 2 or not any(match_counts.values()):
        preview = f" It starts with {frame.iloc[0].tolist()[:4]}." if len(frame) else ""
        raise InputError(
            f"{table.name} needs a column of {role} ids and another of values, but none of its ids "
            f"match the log's, which look like {ids[:3].tolist()}.{preview}"
        )
    key = key or _infer_key_column(table, match_counts, len(ids), role, log_column)
    if key not in frame:
        raise InputError(f"{table.name} has no column {key!r}. It has {', '.join(frame)}.")
    frame = frame[np.asarray(id_indices[key].is_valid())].drop_duplicates().replace("", None)
    if (is_duplicate := frame[key].duplicated()).any():
        raise InputError(
            f"{table.name} gives the {role} {frame[key][is_duplicate].iloc[0]!r} "
            "two different rows."
        )
    note = (
        f"The {_OPTION_BY_ROLE[role]} were joined on their column “{key}”, and match "
        f"{match_counts[key]:,} of the {format_count(len(ids), role)}."
    )
    return Join(
        frame.set_index(key).rename_axis(role),
        note,
        match_counts[key] < _MIN_FULL_MATCH_SHARE * len(ids),
    )


def join_action_names(
    parts: list[EncodedColumn], table: Table, roles: Roles, key: str | None
) -> tuple[list[EncodedColumn], Join]:
    """Replace action ids in `parts` with names from `table`, and index the `Join` by name."""
    # Given an event and an item column, rename the item: the one with more distinct values.
    item_index = int(np.argmax([len(part.names) for part in parts]))
    join = join_by_id(table, parts[item_index].names, "action", roles.action[item_index], key)
    renamed, other_columns = _rename_ids(parts[item_index], join.frame)
    return [*parts[:item_index], renamed, *parts[item_index + 1 :]], join._replace(
        frame=other_columns
    )


def _restore_first_row(table: Table, ids: pd.Index) -> Table:
    """Treat the inferred header as a data row if it contains one of `ids`."""
    if not any(cell in ids for cell in table.header):
        return table
    names = make_unique_names([""] * len(table.columns))
    first_row = pa.table([pa.array([cell], pa.string()) for cell in table.header], names)
    return replace(table, data=pa.concat_tables([first_row, table.data.rename_columns(names)]))


def _infer_key_column(
    table: Table, match_counts: dict[str, int], n_ids: int, role: str, log_column: str
) -> str:
    """Infer the join key: `log_column`'s name, else an id-like name, else the only value match."""
    name_predicates = (
        lambda name: (
            column_aliases.normalize_name(name) == column_aliases.normalize_name(log_column)
        ),
        lambda name: column_aliases.rank_name(role, name)[0] < column_aliases.GENERIC_ACTION_TIER,
        lambda name: column_aliases.normalize_name(name) in ("id", "key", "code"),
    )
    name_matches = next(
        filter(None, (list(filter(predicate, match_counts)) for predicate in name_predicates)), []
    )
    # Any column of small integers matches a few ids by coincidence.
    value_matches = [
        name for name, count in match_counts.items() if count * 2 >= max(match_counts.values())
    ]
    if (
        len(name_matches) == 1
        and match_counts[name_matches[0]]
        and (name_matches[0] in value_matches or name_predicates[0](name_matches[0]))
    ):
        return name_matches[0]
    if len(value_matches) == 1:
        is_mostly_ids = match_counts[value_matches[0]] * 2 >= min(len(table), n_ids)
        is_row_number = column_aliases.normalize_name(value_matches[0]) in _ROW_NUMBERS
        if is_mostly_ids and not is_row_number and not any(map(name_predicates[0], match_counts)):
            return value_matches[0]
    raise NeedsChoice(
        f"Which column of {table.name} holds the {role} ids?",
        f"{_OPTION_BY_ROLE[role]}_key",
        {
            name: f"{name}: matches {count:,} of the {format_count(n_ids, role)}"
            for name, count in match_counts.items()
            if count
        },
    )


def _rename_ids(ids: EncodedColumn, labels: pd.DataFrame) -> tuple[EncodedColumn, pd.DataFrame]:
    text_columns = [
        name for name in labels if not labels[name].dropna().str.fullmatch(NUMBER.pattern).all()
    ]
    name_columns = [
        name for name in labels if _NAME_WORDS.intersection(column_aliases.split_words(str(name)))
    ]
    if not (name_columns or text_columns):
        return ids, labels
    column = (name_columns or text_columns)[0]
    original_ids = ids.names.to_series()
    names = labels[column].reindex(ids.names).fillna(original_ids)
    # Ids with the same name must remain distinct actions.
    names = names.where(~names.duplicated(keep=False), names + " (" + original_ids + ")")
    other_columns = labels.drop(columns=column)
    return ids.with_names(pd.Index(names)), other_columns.set_axis(
        pd.Index(names[other_columns.index], name="action")
    )
