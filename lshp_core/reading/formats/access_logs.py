"""Read web access logs: Common and Combined (also with virtual host), and W3C (IIS, CloudFront)."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lshp_core.reading.formats.delimited import read_with_dialect
from lshp_core.reading.formats.dialects import Dialect
from lshp_core.reading.formats.json_reader import insert_malformed_lines, split_lines
from lshp_core.reading.table import Table, check_size

_QUOTED = r'(?:[^"\\]|\\.)*'
_LINE = (
    r"^\s*(?:(?P<site>\S*[^\s,]) )??(?P<host>[^\s,]+)(?:, ?[^\s,]+)* \S+ (?P<authuser>\S+) "
    rf'\[(?P<time>[^\]]+)\] "(?:(?P<method>[A-Z]+) (?P<url>[^ "]+))?{_QUOTED}" (?P<status>\d+|-)'
    rf'(?: (?P<bytes>\S+)(?: "(?P<referrer>{_QUOTED})" "(?P<agent>{_QUOTED})"'
    # nginx's format "main" ends with X-Forwarded-For.
    r'(?: "?(?P<forwarded>(?:\d+(?:\.\d+){3}|[0-9a-fA-F]*:[0-9a-fA-F]*:)[0-9a-fA-F.:, ]*))?)?)?'
)
_FIELDS = rb"(?m)^#Fields: (.*)\n"
_SAMPLE_BYTES = 2**14


def is_access_log(text: bytes) -> bool:
    lines = text[:_SAMPLE_BYTES].decode(errors="ignore").splitlines()[:20]
    return sum(bool(re.match(_LINE, line)) for line in lines) * 2 >= max(len(lines), 1)


def is_w3c_log(text: bytes) -> bool:
    return text.startswith(b"#") and bool(re.search(_FIELDS, text[:_SAMPLE_BYTES]))


def read_access_log(name: str, text: bytes) -> Table:
    lines = split_lines(text)
    check_size(name, len(lines))
    fields = pc.extract_regex(lines, _LINE)
    is_malformed = fields.is_null().to_numpy()
    data = insert_malformed_lines(pa.Table.from_struct_array(fields), 1, lines, is_malformed)
    for optional_column in ("site", "forwarded"):
        if not pc.max(pc.binary_length(data[optional_column])).as_py():
            data = data.drop_columns(optional_column)
    return Table(name, data, "lines of text", malformed=np.flatnonzero(is_malformed))


def read_w3c_log(name: str, text: bytes) -> list[Table]:
    """Return one table per distinct #Fields directive, which a server writes on every restart."""
    sections = re.split(_FIELDS, text)[1:]
    bodies: dict[tuple[bytes, ...], list[bytes]] = {}
    for fields, body in zip(sections[::2], sections[1::2], strict=True):
        bodies.setdefault(tuple(fields.split()), []).append(re.sub(rb"(?m)^#.*\n?", b"", body))
    tables = []
    for fields, parts in bodies.items():
        body = b"".join(parts)
        separator = "\t" if b"\t" in body[:_SAMPLE_BYTES] else " "
        header = separator.encode().join(fields) + b"\n"
        tables.append(
            read_with_dialect(name, "W3C log lines", header + body, Dialect(separator, None))
        )
    return tables
