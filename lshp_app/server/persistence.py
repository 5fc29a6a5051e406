"""Synchronisation of an open analysis with its stored copy, which other servers also write."""

import copy
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

from lshp_app.server.analysis_store import AnalysisDirectory, Snapshot
from lshp_app.server.merging import merge_values
from lshp_app.server.uploads import Upload
from lshp_core.analysis import shared_tasks
from lshp_core.analysis.analysis import Analysis
from lshp_core.analysis.inputs import Inputs
from lshp_core.analysis.storage import serialize_fit
from lshp_core.hawkes.fit import Fit
from lshp_core.runtime.connections import Connection
from lshp_core.runtime.errors import InputError


class Versions(NamedTuple):
    """The current analysis, and the pending one that has yet to be read or fitted."""

    current: Analysis | None
    pending: Analysis | None


class Persistence:
    def __init__(
        self,
        directory: AnalysisDirectory,
        snapshot: Snapshot | None,
        list_connections: Callable[[], Iterable[Connection]],
    ) -> None:
        """Track `directory`. `snapshot` is its state when read, or None for a new analysis."""
        self.directory = directory
        self.error_message: str | None = None  # why the last write failed
        self._list_connections = list_connections
        self._snapshot = snapshot
        self._stored_fit: Fit | None = None

    @property
    def is_stored(self) -> bool:
        return self._snapshot is not None and self.error_message is None

    @property
    def totals(self) -> str:
        return self._snapshot.totals if self._snapshot else ""

    def pull_changes(self, ours: Versions) -> Versions:
        """Return `ours` merged with what another server has written; empty if it was deleted."""
        base = self._snapshot
        revision = self.directory.read_revision()
        if base is None or revision == base.revision:
            return ours
        if revision is None:
            self._snapshot = None
            return Versions(None, None)
        theirs = self._snapshot = self.directory.read_snapshot(self._list_connections())
        if ours.current is None or base.current is None or theirs.current is None:
            return Versions(theirs.current, theirs.pending)
        current = _merge_analyses(base.current, ours.current, theirs.current)
        if ours.pending is None or _is_same_analysis(ours.pending, base.pending):
            return Versions(current, theirs.pending)
        return Versions(current, _merge_analyses(base.current, ours.pending, theirs.current))

    def has_changes(self, versions: Versions) -> bool:
        stored = self._snapshot
        return (
            stored is None
            or self.error_message is not None
            or not _is_same_analysis(versions.current, stored.current)
            or not _is_same_analysis(versions.pending, stored.pending)
            or _find_fit(versions.current) not in (None, self._stored_fit)
        )

    def write_versions(self, versions: Versions, totals: str) -> None:
        """Store `versions`. Requires the store's lock, and `pull_changes` under that lock."""
        fit = _find_fit(versions.current)
        serialized_fit = None
        if versions.current and fit and fit is not self._stored_fit:
            log = versions.current.find_result(shared_tasks.build_full_events_task)
            serialized_fit = None if log is None else serialize_fit(log, fit)
        revision = self.directory.write_snapshot(*versions, totals, serialized_fit)
        self._snapshot = Snapshot(*versions, totals, revision)
        self._stored_fit = fit
        self.error_message = None

    def release_fit(self) -> None:
        self._stored_fit = None

    def get_unverified_totals(self, analysis: Analysis) -> str | None:
        """Return the stored totals of `analysis` if its uploads lack checksums (version 1)."""
        stored = self._snapshot
        if stored is None or not _is_same_analysis(analysis, stored.current):
            return None
        assert isinstance(analysis.inputs.source, tuple)
        is_unchecked = all(
            isinstance(file, Upload) and file.checksum is None for file in analysis.inputs.source
        )
        return stored.totals if is_unchecked else None


def _find_fit(analysis: Analysis | None) -> Fit | None:
    """Return the cached fit of the unfiltered analysis, for storage.

    A fit of more users than the log holds is excluded: it stays only in its original saved file.
    """
    if analysis is None:
        return None
    unfiltered = analysis.edit(segment=None, group_by=None)
    fit_with_intervals = unfiltered.find_result(shared_tasks.build_fit_with_intervals_task)
    fit = fit_with_intervals or unfiltered.find_result(shared_tasks.build_fit_task)
    return None if fit is None or fit.is_sampled else fit


def _is_same_analysis(first: Analysis | None, second: Analysis | None) -> bool:
    if first is None or second is None:
        return first is second
    return first.recipe == second.recipe and _get_comparable_inputs(
        first
    ) == _get_comparable_inputs(second)


def _merge_analyses(base: Analysis, ours: Analysis, theirs: Analysis) -> Analysis:
    merged = copy.copy(ours)
    merged.inputs = merge_values(
        _get_comparable_inputs(base), _get_comparable_inputs(ours), _get_comparable_inputs(theirs)
    )
    try:
        merged.recipe = merge_values(base.recipe, ours.recipe, theirs.recipe)
    except InputError:  # the edits conflict; `theirs` wins because it is already stored
        merged.recipe = theirs.recipe
    return merged


def _get_comparable_inputs(analysis: Analysis) -> Inputs:
    return replace(analysis.inputs, stored_fit_path=None)
