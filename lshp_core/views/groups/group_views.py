"""The comparison of links between two groups of users or two periods."""

from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd

from lshp_core.analysis import shared_tasks
from lshp_core.analysis.analysis import Analysis
from lshp_core.analysis.options import (
    BY_ATTRIBUTE,
    BY_DATE,
    BY_SEGMENTS,
    BY_SELECTION,
    GroupOptions,
)
from lshp_core.analysis.tasks import Task
from lshp_core.events.event_log import EventLog
from lshp_core.events.segment_parser import parse_segment
from lshp_core.hawkes import attribution
from lshp_core.hawkes.group_comparison import (
    MIN_USERS,
    Differences,
    Sides,
    by_date,
    by_users,
    compare_links,
)
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import BoolArray
from lshp_core.stats.multiple_testing import FALSE_DISCOVERY_RATE
from lshp_core.views.influence.charts import plot_difference_heatmap
from lshp_core.views.registry import Placement, register_resolver, register_view
from lshp_core.views.view import View, make_chart

_MAX_HEATMAP_ACTIONS = 20
_OTHERS_LABEL = "the others"


def list_comparable_attributes(analysis: Analysis) -> list[str]:
    """Return the attributes that split users into two sides of at least `MIN_USERS`."""
    return analysis.get_result(
        lambda analysis: Task(
            _filter_comparable_attributes, shared_tasks.build_user_attributes_task(analysis)
        )
    )


def list_attribute_values(analysis: Analysis, attribute: str) -> list[str]:
    """Return the values of `attribute`, most frequent first."""
    attributes = analysis.get_result(shared_tasks.build_user_attributes_task)
    return attributes[attribute].value_counts().index.tolist() if attribute in attributes else []


def get_date_range(analysis: Analysis) -> tuple[date, date, date]:
    """Return the dates of the log's first, median and last events."""
    log = analysis.get_result(shared_tasks.build_events_task)
    first, middle, last = log.to_timestamps([log.start, int(np.median(log.times)), log.end]).date
    return first, middle, last


@register_resolver("groups")
def resolve_options(analysis: Analysis) -> GroupOptions:
    """Return the recipe's group options with their defaults filled in."""
    options = analysis.recipe.groups
    segments = analysis.recipe.segments
    by = options.by or (BY_ATTRIBUTE if list_comparable_attributes(analysis) else BY_DATE)
    if by == BY_ATTRIBUTE:
        attribute = options.attribute or next(iter(list_comparable_attributes(analysis)), "")
        values = list_attribute_values(analysis, attribute)
        first = options.first or next(iter(values), None)
        others = [value for value in values if value != first]
        second = options.second or (others[0] if len(others) == 1 else None)
        return GroupOptions(by, attribute, first, second)
    if by == BY_SEGMENTS:
        default_segment = segments[0].name if segments else None
        return replace(options, by=by, first_segment=options.first_segment or default_segment)
    return GroupOptions(by, date=options.date or str(get_date_range(analysis)[1]))


@register_view(
    "groups.differences",
    options=("groups", "map"),
    report=Placement(70, "Two groups side by side", lambda analysis: analysis.recipe.report.groups),
    workbook=Placement(120, "Differences", lambda analysis: analysis.recipe.report.groups),
)
def differences(analysis: Analysis) -> View:
    """Return the differences in links and action popularity between the recipe's two groups."""
    view = View(title="Two groups side by side")
    result = analysis.get_result(_build_comparison_task)
    if (scoped := _get_comparison_scope(analysis)).recipe.segment != analysis.recipe.segment:
        view.text["scope"] = ["Segments are compared in the whole log, whichever one is applied."]
    view.text |= dict(zip(("who", "links", "actions"), result.summary(), strict=True))
    # Column names refer to "first" and "second", so add the sides' names to every row.
    sides = dict(zip(("first_side", "second_side"), result.names, strict=True))
    view.tables = {
        "differences": result.links.assign(**sides),
        "popularity": result.actions.assign(**sides),
    }
    link_actions = attribution.list_link_actions(result.links, _MAX_HEATMAP_ACTIONS)
    if actions := attribution.order_by_linkage(
        scoped.get_result(shared_tasks.build_fit_task), link_actions
    ):
        view.charts["difference-heatmap"] = make_chart(
            plot_difference_heatmap, view.tables["differences"], actions, result.names
        )
        view.text["how"] = [
            "Colour is the difference in how often the column's action comes next after the row's. "
            "A dot marks one beyond noise and beyond popularity: of those, at most "
            f"{FALSE_DISCOVERY_RATE:.0%} are expected to be false alarms."
        ]
    return view


def _get_comparison_scope(analysis: Analysis) -> Analysis:
    return analysis.edit(segment=None) if analysis.recipe.groups.by == BY_SEGMENTS else analysis


def _build_comparison_task(analysis: Analysis) -> Task[Differences]:
    analysis = _get_comparison_scope(analysis)
    log = shared_tasks.build_events_task(analysis)
    recipe = analysis.recipe
    options = resolve_options(analysis)
    if options.by == BY_ATTRIBUTE:
        attributes = shared_tasks.build_user_attributes_task(analysis)
        sides = Task(
            _split_by_values, log, attributes, options.attribute, options.first, options.second
        )
    elif options.by == BY_SELECTION:
        sides = Task(_split_by_selection, log, recipe.map.selection)
    elif options.by == BY_SEGMENTS:
        if options.first_segment is None:
            raise InputError("There is no segment to compare yet.")
        texts = filter(None, (options.first_segment, options.second_segment))
        segments = [parse_segment(text, recipe.segments) for text in texts]
        member_masks = [
            shared_tasks.build_member_mask_task(analysis, segment.conditions)
            for segment in segments
        ]
        sides = Task(
            _split_by_membership, log, tuple(segment.name for segment in segments), *member_masks
        )
    else:
        sides = Task(by_date, log, options.date)
    return Task(
        compare_links,
        log,
        shared_tasks.build_fit_task(analysis),
        sides,
        label="Comparing the groups",
    )


def _filter_comparable_attributes(attributes: pd.DataFrame) -> list[str]:
    return [
        name
        for name, column in attributes.items()
        if MIN_USERS <= column.value_counts().max() <= column.count() - MIN_USERS
    ]


def _split_by_values(
    log: EventLog, attributes: pd.DataFrame, name: str, first: str, second: str | None
) -> Sides:
    if name not in attributes:
        raise InputError(f"Users have no attribute “{name}”.")
    column = attributes[name]
    second_mask = column.notna() if second is None else column == second
    names = f"{name} = {first}", _OTHERS_LABEL if second is None else f"{name} = {second}"
    return by_users(log, (column == first).to_numpy(), second_mask.to_numpy(), names)


def _split_by_selection(log: EventLog, selection: tuple[str, ...]) -> Sides:
    if not selection:
        raise InputError("No users have been selected on the map yet.")
    return by_users(log, log.users.isin(selection), names=("the selection", _OTHERS_LABEL))


def _split_by_membership(
    log: EventLog, names: tuple[str, ...], first: BoolArray, second: BoolArray | None = None
) -> Sides:
    """Return the sides for two user masks. They may overlap: errors are clustered by user."""
    second = ~first if second is None else second
    return Sides(
        (names[0], (*names, _OTHERS_LABEL)[1]), (first[log.user_codes], second[log.user_codes])
    )
