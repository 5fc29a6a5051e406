"""The columns and names offered in the reading controls, available even if reading failed."""

from typing import NamedTuple

import pandas as pd

from lshp_core.analysis import shared_tasks
from lshp_core.analysis.analysis import Analysis
from lshp_core.events import column_ops
from lshp_core.reading.columns.role_assignment import Roles, assign_roles
from lshp_core.reading.table import Table
from lshp_core.runtime.errors import InputError
from lshp_core.views.common import name_resolution
from lshp_core.views.data.data_views import get_provenance

_PREVIEW_ROWS = 6


class ColumnInfo(NamedTuple):
    names: list[str]
    alternatives: dict[str, list[str]]  # other sheets or tables
    by_role: dict[str, list[str]]
    used: list[str]
    preview: pd.DataFrame  # the first rows, with the used columns first


class CleaningCandidates(NamedTuple):
    """The full log's actions and users, most frequent first."""

    actions: pd.Index
    unmerged: pd.Index  # the actions that occur in the source file
    users: pd.Index


def get_column_info(analysis: Analysis) -> ColumnInfo | None:
    """Return the table's columns, or None if the file is unreadable or is a saved analysis."""
    table = analysis.find_result(shared_tasks.build_table_task) or analysis.find_result(
        shared_tasks.build_raw_table_task
    )
    if table is None:
        return None
    by_role = {
        role: [name for name in role_columns if name in table.columns]
        for role, role_columns in _get_roles(analysis, table).by_role.items()
    }
    used = list(dict.fromkeys(name for role_columns in by_role.values() for name in role_columns))
    head = table.data.slice(0, _PREVIEW_ROWS)
    preview = pd.DataFrame(
        {
            name: column_ops.cast_to_string(head[name]).to_pylist()
            for name in dict.fromkeys(used + table.columns)
        },
        dtype="str",
    )
    return ColumnInfo(table.columns, dict(table.alternatives), by_role, used, preview)


def get_cleaning_candidates(analysis: Analysis) -> CleaningCandidates:
    unfiltered = analysis.edit(segment=None, group_by=None)
    source_actions = get_provenance(
        unfiltered.get_result(shared_tasks.build_events_task)
    ).all_actions
    retained_actions = pd.Index(name_resolution.list_actions(unfiltered), dtype=str)
    actions = retained_actions.append(source_actions.difference(retained_actions))
    return CleaningCandidates(
        actions,
        actions.intersection(source_actions, sort=False),
        name_resolution.list_users(unfiltered),
    )


def _get_roles(analysis: Analysis, table: Table) -> Roles:
    """Return the log's column roles, or as many as can be determined if reading failed."""
    if (log := analysis.find_result(shared_tasks.build_full_events_task)) is not None:
        return get_provenance(log).roles
    settings = analysis.recipe.reading
    try:
        return assign_roles(table, settings)
    except InputError:
        action = tuple(settings.action or ())
        time = tuple(settings.time or ())
        return Roles(settings.user or "", action, time, settings.session)
