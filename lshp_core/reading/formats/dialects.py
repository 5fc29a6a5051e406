"""Detect the separator, quote and escape characters of delimited text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from lshp_core.reading.formats.header_detection import HEAD_ROWS, Row, has_role_names

SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}

# Raise the process-wide field size limit from its default of 128 KB.
csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))


class Dialect(NamedTuple):
    separator: str
    quote: str | None = '"'
    escape: str | None = None
    padded: bool = False  # spaces may occur between a separator and a quote

    def parse_rows(self, lines: Iterable[str]) -> Iterator[Row]:
        return csv.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar=self.escape,
            skipinitialspace=self.padded,
        )


def sniff_dialect(sample: str, separator: str | None) -> Dialect:
    """Return the dialect that gives the most consistent row widths in `sample`.

    Standard sniffers fail on title rows, footers and short rows, which are common in exports.
    """

    def score_dialect(dialect: Dialect) -> float:
        try:
            rows = list(islice(dialect.parse_rows(io.StringIO(sample, newline="")), HEAD_ROWS))
        except csv.Error:
            return 0.0
        widths = Counter(len(row) for row in rows if len(row) > 1)
        width, count = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
        agreement = (count + widths.total()) / 2 / max(sum(map(any, rows)), 1)
        # Spaces and single commas also occur inside values, as in "28/03/24, 17:06".
        plausibility = 0.4 if dialect.separator == " " else 0.7 if width == 2 else 1.0
        has_header = any(has_role_names(row) for row in rows[:20] if len(row) > 1)
        return agreement * plausibility * (2 if has_header else 1)

    dialect = max(map(Dialect, [separator] if separator else SEPARATORS), key=score_dialect)
    escaped_separator = re.escape(dialect.separator)
    single_quoted = re.findall(
        f"(?:^|{escaped_separator})'[^\r\n]*?'(?={escaped_separator}|\r|$)", sample, re.MULTILINE
    )
    if (
        len(single_quoted)
        > len(re.findall(f'(?:^|{escaped_separator})"', sample, re.MULTILINE)) + 1
    ):
        dialect = max(dialect._replace(quote="'"), dialect, key=score_dialect)
    if '\\"' in sample and not _can_parse_strictly(sample, dialect):
        dialect = max(dialect._replace(escape="\\"), dialect, key=score_dialect)
    if dialect.separator == " " or f"{dialect.separator} {dialect.quote}" in sample:
        dialect = max(dialect._replace(padded=True), dialect, key=score_dialect)
    return dialect


def _can_parse_strictly(sample: str, dialect: Dialect) -> bool:
    lines = io.StringIO(sample, newline="")
    try:
        list(islice(csv.reader(lines, delimiter=dialect.separator, strict=True), HEAD_ROWS))
    except csv.Error:
        return False
    return True
