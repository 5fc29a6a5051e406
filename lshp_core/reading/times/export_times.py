"""Parse the time columns of several exports of one log, whose formats may differ."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from lshp_core.events.column_ops import Column
from lshp_core.reading.times.date_formats import ORDERS
from lshp_core.reading.times.parsed_times import UNPARSED, ParsedTimes
from lshp_core.runtime.errors import InputError, NeedsChoice

# Parses a column with the given `time_format`, or infers the format if that is None.
type Parser = Callable[[Column, str | None], ParsedTimes]


def parse_exports(
    columns: Sequence[Column], parse: Parser, time_format: str | None, date_order: str | None
) -> ParsedTimes:
    """Parse each export's column separately, and concatenate the results.

    Args:
        columns: The time column of each export.
        parse: The parser of one column.
        time_format: The user's setting. Ignored for an export if inference parses more rows.
        date_order: The order of day and month in the log that the exports are added to, if known.
    """
    parts: dict[int, ParsedTimes] = {}
    choice_errors: dict[int, NeedsChoice] = {}
    for index, column in enumerate(columns):
        try:
            parts[index] = _parse_with_best_format(column, parse, time_format)
        except NeedsChoice as error:
            choice_errors[index] = error
    formats = {date_order, *(part.time_format for part in parts.values())}
    orders = [order for order in ORDERS if order in formats]
    for index, choice_error in choice_errors.items():
        if choice_error.setting != "time_format" or len(orders) != 1:
            raise choice_error
        parts[index] = _parse_in_log_order(columns[index], parse, orders[0], choice_error)
    return _concatenate_parts([parts[index] for index in range(len(columns))])


def _parse_with_best_format(column: Column, parse: Parser, time_format: str | None) -> ParsedTimes:
    parsed = parse(column, time_format)
    if time_format is not None and _count_unparsed(parsed):
        with suppress(InputError):
            return min(parsed, parse(column, None), key=_count_unparsed)
    return parsed


def _parse_in_log_order(
    column: Column, parse: Parser, order: str, choice_error: NeedsChoice
) -> ParsedTimes:
    """Parse with the log's `order`. Raise `choice_error` if another order gives a shorter span."""
    parsed_by_order = {choice: parse(column, choice) for choice in choice_error.choices}
    spans = {
        choice: np.ptp(parsed.times[parsed.times != UNPARSED])
        for choice, parsed in parsed_by_order.items()
    }
    if order not in spans or spans[order] > min(spans.values()):
        raise choice_error
    return parsed_by_order[order]


def _count_unparsed(parsed: ParsedTimes) -> int:
    return int((parsed.times == UNPARSED).sum())


def _concatenate_parts(parts: list[ParsedTimes]) -> ParsedTimes:
    return parts[0]._replace(
        times=np.concatenate([part.times for part in parts]),
        zoned=np.concatenate([part.broadcast_mask(part.zoned) for part in parts]),
        yearless=np.concatenate([part.broadcast_mask(part.yearless) for part in parts]),
        has_offsets=any(part.has_offsets for part in parts),
    )
