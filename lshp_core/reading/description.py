"""Summarise a log's contents and how its source was interpreted."""

from typing import Any

from lshp_core.events.event_log import EventLog
from lshp_core.events.properties import build_type_table, get_property_names
from lshp_core.events.quality import check_quality
from lshp_core.reading.columns.layouts import LAYOUTS
from lshp_core.reading.rows import log_type_detection
from lshp_core.reading.rows.rejected_rows import RejectionReason
from lshp_core.text.durations import format_duration
from lshp_core.text.rich_text import format_count

_AUTOMATIC_FILTERS = {
    "drop_crawlers": (RejectionReason.CRAWLER, "from crawlers"),
    "drop_pings": (
        RejectionReason.PING_OR_SCROLL,
        "that the tracker sent by itself, such as pings,",
    ),
    "drop_retries": (RejectionReason.REPEATED_EVENT_ID, "with the id of an earlier event"),
}


def describe_detections(log: EventLog) -> dict[str, str]:
    """Return a sentence per detection, keyed by the setting that overrides it."""
    layout = log.origin.layout if log.origin else None
    sentences = {
        "layout": f"Recognised as {LAYOUTS[layout].title}." if layout else "",
        "kind": log_type_detection.describe_kind(log),
    }
    dropped = log.origin.dropped if log.origin else {}
    for setting, (reason, cause) in _AUTOMATIC_FILTERS.items():
        if count := dropped.get(reason.label):
            verb = "is" if count == 1 else "are"
            sentences[setting] = f"{format_count(count, 'row')} {cause} {verb} set aside."
    return {setting: sentence for setting, sentence in sentences.items() if sentence}


def collect_reading_notes(log: EventLog) -> list[str]:
    """Return all notes on what the reader detected, inferred or skipped."""
    assert log.origin is not None
    origin = log.origin
    notes = (
        *describe_detections(log).values(),
        *origin.naming_notes,
        *origin.notes,
        origin.sample_note,
    )
    return list(filter(None, notes))


def describe(log: EventLog) -> dict[str, Any]:
    """Summarise a log's contents and how its source was interpreted.

    Args:
        log: An `EventLog` returned by `read_log`.

    Returns:
        The format, the columns, the totals, the rejected row counts by reason, and any notes.
    """
    origin = log.origin
    quality = check_quality(log)
    assert origin is not None
    first, last = log.to_timestamps([log.start, int(log.logged_times.max())])
    if log.zone == "UTC":
        first, last = first.tz_localize(None), last.tz_localize(None)
    return {
        "format": origin.description,
        "layout": origin.layout,
        "kind": log.kind,
        "columns": {role: "+".join(names) for role, names in origin.roles.by_role.items() if names},
        "properties": get_property_names(log),
        "property_types": build_type_table(log).to_dict("records"),
        "times": origin.time_reading,
        "rows_read": origin.rows_read,
        "events": len(log),
        "dropped": origin.dropped,
        "users": len(log.users),
        "actions": len(log.actions),
        "sessions": log.n_sessions,
        "session_gap": format_duration(log.session_gap),
        "first": first.isoformat(),
        "last": last.isoformat(),
        "timezone": log.zone,
        "tied_share": quality.tied_share,
        "duplicates": quality.duplicates,
        "bots": quality.bots["user"].tolist(),
        "joins": list(origin.joins),
        "notes": [*collect_reading_notes(log), *quality.describe_issues(log).values()],
    }
