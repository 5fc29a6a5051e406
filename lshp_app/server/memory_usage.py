"""Estimates of the memory usage of open analyses."""

from collections.abc import Iterable

from lshp_app.server.stored_index import list_uploads
from lshp_core.analysis import shared_tasks
from lshp_core.analysis.analysis import Analysis

# These include an allowance for the results that pages compute later.
_BYTES_PER_ANALYSIS = 20_000_000
_BYTES_PER_EVENT = 400


def estimate_bytes(analyses: Iterable[Analysis | None]) -> int:
    """Estimate the memory usage of `analyses`, counting those that share a log once."""
    bytes_by_log = {
        shared_tasks.build_full_events_task(analysis): _estimate_analysis_bytes(analysis)
        for analysis in analyses
        if analysis
    }
    return sum(bytes_by_log.values())


def _estimate_analysis_bytes(analysis: Analysis) -> int:
    total = sum(upload.nbytes for upload in list_uploads(analysis))
    if (table := analysis.find_result(shared_tasks.build_raw_table_task)) is not None:
        total += table.data.nbytes
    if (log := analysis.find_result(shared_tasks.build_full_events_task)) is not None:
        total += _BYTES_PER_ANALYSIS + _BYTES_PER_EVENT * len(log)
    return total
