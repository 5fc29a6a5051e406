"""Escaping of untrusted text for HTML, charts, terminals and spreadsheets."""

import codecs
import html
import io
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile

import pandas as pd
import pyarrow as pa
import pyarrow.csv

# A spreadsheet evaluates a cell that matches this, unless it is a plain number. Leading quotes
# match too, so that removing one quote always reverses the escape.
_FORMULA = r"'*\s*[=+\-@\t\r]"
_PLAIN_NUMBER = r"[+-]?\d+(?:\.\d+)?"


def to_single_line(text: str) -> str:
    """Replace each run of whitespace and terminal control characters with one space."""
    return re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text)


def truncate_middle(text: str, width: int) -> str:
    """Truncate to `width` in the middle, since long names and URLs mostly differ at the ends."""
    text = to_single_line(text)
    if len(text) <= width:
        return text
    tail = width * 2 // 5
    return f"{text[: width - tail - 1].rstrip()}…{text[-tail:].lstrip()}"


def escape_html(text: str) -> str:
    return html.escape(text)


def escape_chart_text(text: str, width: int = 200) -> str:
    """Truncate and escape `text`, since Plotly renders some HTML in ticks, legends and hovers."""
    return html.escape(truncate_middle(text, width), quote=False)


def build_chart_labels(names: Iterable[str], width: int) -> list[str]:
    """Return distinct axis labels. Names that truncate identically retain their differing part."""
    names = [to_single_line(name) for name in names]
    names_by_label = defaultdict(set)
    for name in names:
        names_by_label[truncate_middle(name, width)].add(name)
    labels = []
    for name in names:
        colliding = names_by_label[truncate_middle(name, width)] - {name}
        prefix_length = max((_measure_common_prefix(name, other) for other in colliding), default=0)
        if prefix_length:
            start = max(name.rfind(" ", 0, prefix_length) + 1, prefix_length - width // 3)
            head = name[: min(start, width // 3)] + ("…" if start > width // 3 else "")
            tail = name[start:]
            tail_width = width - len(head)
            name = head + (tail if len(tail) <= tail_width else tail[: tail_width - 1] + "…")
        labels.append(escape_chart_text(name, width))
    return _deduplicate_labels(labels, names)


def _deduplicate_labels(labels: list[str], names: list[str]) -> list[str]:
    """Append a number to the labels that different `names` still share."""
    names_by_label: dict[str, list[str]] = defaultdict(list)
    for label, name in dict.fromkeys(zip(labels, names, strict=True)):
        names_by_label[label].append(name)
    return [
        f"{label} ({names_by_label[label].index(name) + 1})"
        if len(names_by_label[label]) > 1
        else label
        for label, name in zip(labels, names, strict=True)
    ]


def _measure_common_prefix(left: str, right: str) -> int:
    return sum(1 for _ in takewhile(bool, map(str.__eq__, left, right, strict=False)))


def format_hover_text(text: str) -> str:
    return "<br>".join(map(escape_chart_text, textwrap.wrap(truncate_middle(text, 240), 60)))


def to_csv_bytes(frame: pd.DataFrame) -> bytes:
    """Serialise `frame` as CSV, with formulas escaped and the UTF-8 BOM that Excel needs."""

    def escape_formulas(column: pd.Series) -> pd.Series:
        if column.dtype.kind in "biuf":
            return column
        text = column.astype("str")
        is_formula = text.str.match(_FORMULA) & ~text.str.fullmatch(_PLAIN_NUMBER)
        return text.mask(is_formula, "'" + text)

    columns = [pa.array(escape_formulas(column)) for _, column in frame.items()]
    header = escape_formulas(pd.Series(frame.columns, dtype="str")).tolist()
    buffer = io.BytesIO()
    pyarrow.csv.write_csv(pa.table(columns, header), buffer)
    return codecs.BOM_UTF8 + buffer.getvalue()
