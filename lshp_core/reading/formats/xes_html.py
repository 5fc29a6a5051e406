"""Read XES process logs, and HTML tables such as Moodle's HTML download."""

import io
import re
import shlex
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from lxml import etree, html

from lshp_core.reading.formats import header_detection
from lshp_core.reading.table import Table, check_size, make_unique_names
from lshp_core.runtime.errors import InputError

XES = "XES"
_CASE = "case:concept:name"
_ACTIVITY = "concept:name"
_LIFECYCLE = "lifecycle:transition"
# The transitions of the standard lifecycle model, in IEEE 1849.
_STANDARD_TRANSITIONS = {
    "schedule", "assign", "withdraw", "reassign", "start", "suspend", "resume", "pi_abort",
    "ate_abort", "complete", "autoskip", "manualskip", "unknown",
}  # fmt: skip


def is_xes(data: bytes) -> bool:
    prefix = data[:5000].lstrip(b"\xef\xbb\xbf \t\r\n")
    return prefix.startswith(b"<") and bool(re.search(rb"<(\w+:)?log[\s>]", prefix))


def is_html(text: bytes) -> bool:
    return bool(re.match(rb"(?i)\s*<(!doctype html|html|table)[\s>]", text))


def read_xes(name: str, data: bytes) -> Table:
    """Return one row per event, with its trace's attributes as "case:<key>" columns."""
    traces = etree.iterparse(
        io.BytesIO(data), tag="{*}trace", resolve_entities=False, no_network=True
    )
    rows: list[dict[str, str]] = []
    try:
        for number, (_, trace) in enumerate(traces, 1):
            case = {_CASE: f"trace {number}"} | _read_attributes(trace, "case:")
            rows += [case | _read_attributes(event) for event in trace.iterfind("{*}event")]
            check_size(name, len(rows))
            trace.clear()
    except etree.XMLSyntaxError as error:
        raise InputError(f"{name} is not readable XES ({error}).") from None
    keys = list({key: None for row in rows for key in row})
    check_size(name, 0, len(keys))
    columns = [pa.array([row.get(key) for row in rows], pa.string()) for key in keys]
    table = Table(name, pa.table(columns, make_unique_names(keys)), XES)
    return _apply_classifier(table, traces.root)


def _apply_classifier(table: Table, root: Any) -> Table:
    """Suggest as the action what the log's first classifier of activities defines."""
    for classifier in root.iterfind("{*}classifier"):
        keys = []
        with suppress(ValueError):  # an unclosed quote
            keys = [key for key in shlex.split(classifier.get("keys", "")) if key in table.columns]
        if classifier.get("scope", "event") == "event" and any(
            not key.startswith("org:") for key in keys
        ):
            break
    else:
        return table
    # Standard transitions are the stages of one activity, of which only the completion counts.
    if _LIFECYCLE in keys:
        transitions = pc.unique(pc.utf8_lower(table.data[_LIFECYCLE])).drop_null().to_pylist()
        if _STANDARD_TRANSITIONS.issuperset(transitions):
            keys.remove(_LIFECYCLE)
    if keys in ([], [_ACTIVITY]):
        return table
    name = f"classifier ({' and '.join(keys)})"
    actions = pc.binary_join_element_wise(
        *table.data.select(keys).columns, ": ", null_handling="replace"
    )
    data = table.data.append_column(name, pc.utf8_trim(actions, ": "))
    return replace(table, data=data, suggested={"action": (name,)}, derived=(name,))


def read_html(name: str, text: bytes) -> Table:
    """Read the HTML table that has the most rows."""
    try:
        page = html.document_fromstring(text, html.HTMLParser(encoding="utf-8", huge_tree=True))
    except etree.LxmlError as error:
        raise InputError(f"{name} is not a readable web page ({error}).") from None
    rows = max((list(table.iter("tr")) for table in page.iter("table")), key=len, default=[])
    if not rows:
        raise InputError(f"{name} is a web page that holds no table.")
    grid = [[cell.text_content() for cell in row if cell.tag in ("td", "th")] for row in rows]
    return header_detection.build_table_from_rows(name, "a table in a web page", grid)


def _read_attributes(element: Any, prefix: str = "") -> dict[str, str]:
    children = element.iterchildren(etree.Element)
    return {prefix + child.get("key"): child.get("value") for child in children if child.get("key")}
