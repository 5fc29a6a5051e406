"""Filters for rows that no person caused: crawlers, failed requests and a tracker's own events."""

from collections.abc import Mapping
from urllib.parse import unquote_plus

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lshp_core.events import column_ops
from lshp_core.events.event_log import EventLog
from lshp_core.events.log_types import WEB
from lshp_core.reading.columns.column_aliases import find_filled_column
from lshp_core.reading.columns.layouts import LAYOUTS
from lshp_core.reading.rows.rejected_rows import RejectedRows, RejectionReason
from lshp_core.reading.settings import ReadSettings
from lshp_core.reading.table import Table
from lshp_core.runtime.jit import BoolArray

WEB_FILTERS = {
    "drop_crawlers": RejectionReason.CRAWLER,
    "drop_failed": RejectionReason.FAILED_REQUEST,
    "drop_pings": RejectionReason.PING_OR_SCROLL,
}
_AGENT_COLUMNS = (
    "agent useragent cs(User-Agent) http_user_agent context.userAgent properties.$raw_user_agent"
)
_STATUS_COLUMNS = "status sc-status status_code http_status response"
# CrawlerDetect also lists HTTP libraries, through which mobile apps and servers send real events.
_SELF_DECLARED = (
    r"(?i)bot|crawl|spider|slurp|scrap|headless|lighthouse|monitor|uptime|pingdom|health.?check"
    r"|probe|preview|externalhit|archiver|https?(?::|%3A)"
)


def reject_filtered_rows(rejected_rows: RejectedRows, settings: ReadSettings) -> None:
    table = rejected_rows.table
    if settings.drop_crawlers is None:
        is_crawler = _match_crawlers(table, _SELF_DECLARED)
        rejected_rows.reject_rows(is_crawler, RejectionReason.CRAWLER)
    for option, reason in WEB_FILTERS.items():
        if getattr(settings, option):
            rejected_rows.reject_rows(_match_filter(table, option), reason)


def count_web_filter_matches(log: EventLog) -> dict[str, int]:
    """Count the events of a web log that each of WEB_FILTERS would remove, omitting zeros."""
    if log.kind != WEB or not (log.origin and log.origin.rejected_rows):
        return {}
    table = log.origin.rejected_rows.table
    counts = {option: int(_match_filter(table, option)[log.rows].sum()) for option in WEB_FILTERS}
    return {option: count for option, count in counts.items() if count}


def _match_filter(table: Table, option: str) -> BoolArray:
    if option == "drop_pings":
        return _match_pings(table)
    if option == "drop_crawlers":
        return _match_crawlers(table, "")
    return _match_cells(table, {_STATUS_COLUMNS: r"[45]\d\d"})


def _match_crawlers(table: Table, required_pattern: str) -> BoolArray:
    """Match the rows whose user agent has `required_pattern` and is known to CrawlerDetect."""
    column = find_filled_column(table.data, _AGENT_COLUMNS)
    if column is None:
        return np.zeros(len(table), np.bool_)
    agents = column_ops.encode_column(column)
    is_crawler = np.array(agents.names.str.contains(required_pattern))
    if is_crawler.any():
        from crawlerdetect import CrawlerDetect

        detector = CrawlerDetect()
        candidates = agents.names[is_crawler]
        is_crawler[is_crawler] = [detector.isCrawler(unquote_plus(agent)) for agent in candidates]
    return agents.to_row_mask(is_crawler)


def _match_pings(table: Table) -> BoolArray:
    """Match by the layout's action column, whichever column the log takes its actions from."""
    is_ping = np.zeros(len(table), np.bool_)
    if table.layout is None:
        return is_ping
    layout = LAYOUTS[table.layout]
    for name in table.suggested["action"][:1] if layout.pings else ():
        actions = column_ops.cast_to_string(table.data[name])
        is_ping |= np.asarray(pc.is_in(actions, pa.array(layout.pings, actions.type)))
    for patterns in layout.redundant_rows:
        is_ping |= _match_cells(table, patterns)
    return is_ping


def _match_cells(table: Table, patterns: Mapping[str, str]) -> BoolArray:
    """Match the rows in which every column, named by a key of `patterns`, matches its pattern."""
    is_match = np.ones(len(table), np.bool_)
    for names, pattern in patterns.items():
        if (column := find_filled_column(table.data, names)) is None:
            return np.zeros(len(table), np.bool_)
        values = column_ops.encode_column(column)
        is_match &= values.to_row_mask(values.names.str.fullmatch(pattern))
    return is_match
