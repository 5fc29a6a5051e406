"""Serialization of an event log."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from lshp_core.analysis.archive import Archive, ArchivePart, build_parquet_members, require_valid
from lshp_core.analysis.label_serialization import drop_derived_columns
from lshp_core.events.column_ops import EncodedColumn
from lshp_core.events.event_log import EventLog
from lshp_core.events.properties import get_property_names, read_typed_property
from lshp_core.events.property_types import infer_column_type
from lshp_core.reading.provenance import Origin
from lshp_core.reading.times.parsed_times import EARLIEST
from lshp_core.text.value_types import AMBIGUOUS


def pack_log(log: EventLog) -> ArchivePart:
    """Serialize `log`, with only the values of its events and users, and none of rejected rows."""
    origin = log.origin
    assert origin is not None
    properties = {}
    property_types = list(origin.settings.property_types)
    for name in get_property_names(log):
        typed = read_typed_property(log, name)
        values = properties[name] = pd.Categorical.from_codes(
            *typed.column
        ).remove_unused_categories()
        # The rows that decided a type may be among those that are not stored.
        stored = EncodedColumn(values.codes.astype(np.int32), values.categories)
        if typed.type not in (AMBIGUOUS, infer_column_type(name, stored, {}).type):
            property_types.append(f"{name}={typed.type}")
    tables = {
        "events": {
            "user": log.user_codes,
            "action": log.action_codes,
            "time": log.times,
            "opens_session": log.opens_session,
        },
        "users": {"name": log.users},
        "actions": {"name": log.actions},
        "properties": properties,
        "user_attributes": _select_labels(origin.user_labels, log.users),
        "action_attributes": _select_labels(origin.action_labels, log.actions),
    }
    manifest = {
        "log": {
            "session_gap": log.session_gap,
            "end": log.end,
            "tick": log.tick,
            "zone": log.zone,
            "ties_spread": log.ties_spread,
            "kind": log.kind,
        },
        "origin": {
            "description": origin.description,
            "layout": origin.layout,
            "time_reading": origin.time_reading,
            "rows_read": origin.rows_read,
            "dropped": origin.dropped,
            "sample_note": origin.sample_note,
            "notes": origin.notes,
            "naming_notes": origin.naming_notes,
            "joins": origin.joins,
            "roles": origin.roles._asdict(),
            "settings": replace(origin.settings, property_types=property_types).changed(),
        },
    }
    return ArchivePart(manifest, build_parquet_members(tables))


def _select_labels(labels: pd.DataFrame | None, ids: pd.Index) -> dict[str, pd.Series]:
    return {} if labels is None else dict(labels.reindex(ids).items())


def unpack_log(archive: Archive) -> EventLog:
    """Deserialize the log, validating every invariant, because kernels do not check bounds."""
    manifest = archive.manifest
    events = archive.read_frame("events")
    log_metadata = manifest["log"]
    origin_metadata = manifest["origin"]
    users, actions = (
        pd.Index(archive.read_frame(name)["name"].rename(None), dtype=str)
        for name in ("users", "actions")
    )
    action_codes, user_codes = (np.array(events[name], np.int32) for name in ("action", "user"))
    times = np.array(events["time"], np.int64)
    opens_session = np.array(events["opens_session"], np.bool_)
    user_increments = np.diff(user_codes, prepend=-1)
    require_valid(
        len(times) and np.isin(user_increments, (0, 1)).all() and user_codes[-1] == len(users) - 1,
        "its user codes are not sorted and consecutive",
    )
    require_valid(
        users.is_unique
        and actions.is_unique
        and 0 <= action_codes.min() <= action_codes.max() < len(actions),
        "it has duplicate names, or action codes out of range",
    )
    require_valid(
        times.min() >= EARLIEST and times.max() <= log_metadata["end"], "its times are out of range"
    )
    gaps = np.diff(times, prepend=times[0])[user_increments == 0]
    require_valid(
        opens_session[user_increments == 1].all()
        and (gaps >= opens_session[user_increments == 0]).all(),
        "its times are not sorted, or its session starts are invalid",
    )
    labels = [archive.read_frame(f"{kind}_attributes") for kind in ("user", "action")]
    user_labels, action_labels = (
        table.set_axis(names) if table.shape[1] else None
        for table, names in zip(labels, (users, actions), strict=True)
    )
    has_properties = manifest["version"] > 1
    properties = archive.read_arrow_table("properties") if has_properties else pa.table({})
    require_valid(
        not properties.columns or len(properties) == len(times),
        "its properties do not have one row per event",
    )
    log = EventLog(
        users=users,
        actions=actions,
        user_offsets=np.append(np.flatnonzero(user_increments), len(times)),
        action_codes=action_codes,
        times=times,
        opens_session=opens_session,
        rows=np.arange(len(times), dtype=np.int32),
        origin=Origin(
            description=origin_metadata["description"],
            layout=origin_metadata["layout"],
            time_reading=origin_metadata["time_reading"],
            rows_read=origin_metadata["rows_read"],
            dropped=origin_metadata["dropped"],
            sample_note=origin_metadata["sample_note"],
            notes=origin_metadata["notes"],
            naming_notes=origin_metadata["naming_notes"],
            joins=origin_metadata["joins"],
            roles=origin_metadata["roles"],
            settings=origin_metadata["settings"],
            rejected_rows=None,
            all_actions=actions,
            properties=properties.unify_dictionaries(),
            user_labels=user_labels,
            action_labels=action_labels,
        ),
        session_gap=log_metadata["session_gap"],
        end=log_metadata["end"],
        tick=log_metadata["tick"],
        zone=log_metadata["zone"],
        ties_spread=log_metadata["ties_spread"],
        kind=log_metadata["kind"],
    )
    if manifest["version"] > 2:
        return log
    assert log.origin is not None
    origin = replace(
        log.origin,
        user_labels=drop_derived_columns(user_labels, log, log.user_codes),
        action_labels=drop_derived_columns(action_labels, log, log.action_codes),
    )
    return replace(log, origin=origin)
