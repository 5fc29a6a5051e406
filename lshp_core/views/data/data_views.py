"""Views of how the log was read: totals, warnings, activity and sessions."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from lshp_core.analysis import shared_tasks, storage
from lshp_core.analysis.analysis import Analysis
from lshp_core.analysis.tasks import Task
from lshp_core.events import quality, summary
from lshp_core.events.event_log import EventLog
from lshp_core.events.log_types import BASKETS, CASES, EVENTS
from lshp_core.reading.columns.layouts import NO_LAYOUT
from lshp_core.reading.columns.role_assignment import assign_roles
from lshp_core.reading.description import describe_detections
from lshp_core.reading.provenance import NOT_IN_THE_SEGMENT, Origin
from lshp_core.reading.rows import web_filters
from lshp_core.reading.rows.rejected_rows import RejectedRows
from lshp_core.reading.settings import NO_AUTOMATIC_CLEANING
from lshp_core.runtime.errors import InputError
from lshp_core.text.rich_text import format_count
from lshp_core.views.data.charts import plot_activity, plot_gap_histogram
from lshp_core.views.registry import Placement, register_view
from lshp_core.views.view import Notice, View, make_chart

_TIED_SHARE_THRESHOLD = 0.6
_DETECTION_OVERRIDES = {"layout": NO_LAYOUT, "kind": EVENTS} | NO_AUTOMATIC_CLEANING
_FILTER_DESCRIPTIONS = {
    "drop_crawlers": "come from crawlers or HTTP libraries, by their user agent",
    "drop_failed": "are requests that failed",
    "drop_pings": "are pings or scrolls, which the tracker sends by itself",
}


@dataclass(kw_only=True)
class TotalsView(View):
    counts: dict[str, int]
    dropped_counts: dict[str, int]
    rejected_rows: RejectedRows | None  # a saved analysis has none


@dataclass(kw_only=True)
class WarningsView(View):
    notices: list[Notice]


def get_provenance(log: EventLog) -> Origin:
    assert log.origin is not None
    return log.origin


@register_view("data.totals", is_pinnable=False)
def build_totals_view(analysis: Analysis) -> TotalsView:
    log = analysis.log
    origin = get_provenance(log)
    first, last = log.to_timestamps([log.start, int(log.logged_times.max())])
    dropped = dict(origin.dropped)
    outside_counts = (
        {"Outside the segment": dropped.pop(NOT_IN_THE_SEGMENT)}
        if NOT_IN_THE_SEGMENT in dropped
        else {}
    )
    counts = (
        {"Rows read": origin.rows_read, "Set aside": sum(dropped.values())}
        | outside_counts
        | {
            "Events used": len(log),
            "Users": len(log.users),
            "Actions": len(log.actions),
            "Sessions": log.n_sessions,
        }
    )
    period = (
        f"From {first.day} {first:%B %Y, %H:%M} to {last.day} {last:%B %Y, %H:%M}. Read as "
        f"{origin.description}. Times are {origin.time_reading}."
    )
    return TotalsView(
        title="Totals",
        text={"period": [period]},
        counts=counts,
        dropped_counts=dropped,
        rejected_rows=origin.rejected_rows,
    )


def describe_sample(analysis: Analysis, subject: str) -> str:
    """Describe the user sample, or return an empty string if the log is not sampled.

    `subject` starts the sentence that says what is computed from the sample.
    """
    log = analysis.get_result(shared_tasks.build_events_task)
    if not get_provenance(log).is_sample:
        return ""
    fit = analysis.get_result(shared_tasks.build_fit_task)
    sample = (
        f"a random {format_count(len(log.users), 'user')}, with {format_count(len(log), 'event')}"
    )
    if fit.is_sampled:
        verdicts = "as are" if fit.has_full_evidence else "unlike"
        return (
            f"The fit is of all {fit.events_per_action.sum():,} events, {verdicts} its verdicts "
            f"and their counts. {subject} from {sample}, as would a fit at other settings."
        )
    return f"Everything here comes from {sample}. The fit is of them alone."


def describe_saved_log(analysis: Analysis) -> str:
    """Describe how much of the log a .lshp file would store."""
    if len(analysis.get_result(shared_tasks.build_full_events_task)) > storage.MAX_SAVED_EVENTS:
        return f"a random sample of users with {storage.MAX_SAVED_EVENTS:,} events"
    if analysis.recipe.segment is None:
        return "the whole log"
    return "the whole log, not just the segment"


def list_detection_notices(analysis: Analysis) -> list[Notice]:
    """Return notices for the detected layout and log type, and for the automatic cleaning."""
    return [
        _make_notice(
            analysis, f"undo_{setting}", sentence, {setting: _DETECTION_OVERRIDES[setting]}
        )
        for setting, sentence in describe_detections(
            analysis.get_result(shared_tasks.build_full_events_task)
        ).items()
    ]


def describe_assumptions(analysis: Analysis) -> str:
    """Summarise what the reader inferred and how many rows it rejected."""
    origin = get_provenance(analysis.get_result(shared_tasks.build_full_log_task))
    n_rejected = sum(origin.rejected_counts.values())
    rejection_note = (
        f"{n_rejected:,} of {format_count(origin.rows_read, 'row')} "
        f"{'was' if n_rejected == 1 else 'were'} set aside."
    )
    return " ".join(
        [*origin.naming_notes, *origin.notes, *([rejection_note] if n_rejected else [])]
    )


def choose_tie_order(analysis: Analysis) -> str | None:
    """Return the `ties` setting that orders tied events: None where the source states an order."""
    table = analysis.find_result(shared_tasks.build_table_task)
    settings = replace(analysis.recipe.reading, ties=None)
    with suppress(InputError):
        if table and assign_roles(table, settings).orders_ties:
            return None
    return "row-order"


def list_tie_notices(analysis: Analysis) -> list[Notice]:
    """Return a notice if most timestamps are tied, which leaves few links and an empty heatmap."""
    log = analysis.get_result(shared_tasks.build_events_task)
    tied_share = float((log.gaps == 0).mean())
    if tied_share <= _TIED_SHARE_THRESHOLD or log.kind == BASKETS or analysis.inputs.is_read:
        return []
    text = (
        f"{tied_share:.0%} of events share a timestamp with the one before, so they cannot lead "
        "to each other. If the file's rows are in the true order, use that."
    )
    return [Notice("ties", text, {"ties": choose_tie_order(analysis)})]


@register_view("data.doubts", is_pinnable=False)
def build_warnings_view(analysis: Analysis) -> WarningsView:
    """Return notices about the full log, since a remedy changes how all of it is read."""
    log = analysis.get_result(shared_tasks.build_full_log_task)
    origin = get_provenance(log)
    report = analysis.get_result(_build_quality_task)
    filter_counts = analysis.get_result(_build_filter_counts_task)
    notes = filter(None, (*origin.naming_notes, *origin.notes, origin.sample_note))
    notices = [*list_detection_notices(analysis), *(Notice("note", note) for note in notes)]
    for option, count in filter_counts.items():
        text = (
            f"{count:,} of the {format_count(len(log), 'event')} {_FILTER_DESCRIPTIONS[option]}. "
            "They are kept."
        )
        notices.append(_make_notice(analysis, option, text, {option: True}))
    notices += list_quality_notices(analysis)
    return WarningsView(title="Doubts", notices=notices, tables={"bots": report.bots})


def list_quality_notices(analysis: Analysis) -> list[Notice]:
    """Return notices of tied times, duplicates, and users who look like bots."""
    log = analysis.get_result(shared_tasks.build_full_events_task)
    report = analysis.get_result(_build_quality_task)
    excluded_users = get_provenance(log).settings.exclude_users
    remedies: dict[str, dict[str, Any]] = {
        "ties": {"ties": "keep" if log.ties_spread else choose_tie_order(analysis)},
        "duplicates": {"drop_duplicates": True},
        "bots": {"exclude_users": (*excluded_users, *report.bots["user"])},
    }
    notices = []
    for name, text in report.describe_issues(log).items():
        code = "spread_ties" if name == "ties" and log.ties_spread else name
        notices.append(_make_notice(analysis, code, text, remedies[name]))
    return notices


def list_bot_notices(analysis: Analysis) -> list[Notice]:
    return [notice for notice in list_quality_notices(analysis) if notice.code == "bots"]


@register_view("data.second_files", is_pinnable=False)
def build_lookup_files_view(analysis: Analysis) -> View:
    view = View(title="Labels and names")
    for index, join in enumerate(
        get_provenance(analysis.get_result(shared_tasks.build_full_log_task)).joins
    ):
        view.text[f"join-{index}"] = [join]
    for frame in analysis.get_result(shared_tasks.build_full_attributes_task):
        if len(frame.columns):
            view.text[frame.index.name] = [
                f"Known about each {frame.index.name}: {', '.join(frame.columns)}."
            ]
    return view


@register_view("data.activity", appendix=Placement(10, "Activity over time"))
def build_activity_view(analysis: Analysis) -> View:
    table, period = analysis.get_result(
        lambda analysis: Task(
            summary.count_activity,
            shared_tasks.build_events_task(analysis),
            label="Counting events",
        )
    )
    return View(
        title="Activity over time", charts={"activity": make_chart(plot_activity, table, period)}
    )


@register_view("data.sessions", workbook=Placement(100, "Statistics"))
def build_sessions_view(analysis: Analysis) -> View:
    """Return the histogram of gaps between events, and the paper's Table 1."""
    log = analysis.get_result(shared_tasks.build_events_task)
    gaps, statistics = analysis.get_result(
        lambda analysis: Task(
            _compute_session_statistics,
            shared_tasks.build_events_task(analysis),
            label="Measuring sessions",
        )
    )
    session_gap = (
        None if get_provenance(log).roles.session or log.kind == CASES else log.session_gap
    )
    return View(
        title="Users and sessions",
        charts={"gaps": make_chart(plot_gap_histogram, gaps, session_gap)},
        tables={"statistics": statistics},
    )


def _build_quality_task(analysis: Analysis) -> Task[quality.QualityReport]:
    log = shared_tasks.build_full_events_task(analysis)
    return Task(quality.check_quality, log, label="Checking the log")


def _build_filter_counts_task(analysis: Analysis) -> Task[dict[str, int]]:
    log = shared_tasks.build_full_events_task(analysis)
    return Task(web_filters.count_web_filter_matches, log, label="Checking the log")


def _compute_session_statistics(log: EventLog) -> tuple[pd.DataFrame, pd.DataFrame]:
    return summary.compute_gap_histogram(log), summary.compute_paper_statistics(log)


def _make_notice(analysis: Analysis, code: str, text: str, remedy: dict[str, Any]) -> Notice:
    return Notice(code, text, None if analysis.inputs.is_read else remedy)
