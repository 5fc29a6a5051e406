"""Task factories for the results that several views share."""

from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lshp_core.analysis import distributed
from lshp_core.analysis.inputs import AnalysisState
from lshp_core.analysis.storage import SavedAnalysis, read_matching_fit, read_saved_analysis
from lshp_core.analysis.tasks import Task
from lshp_core.events import segments
from lshp_core.events.attributes import attributes
from lshp_core.events.event_log import EventLog
from lshp_core.events.grouping import apply_action_groups, get_action_groups
from lshp_core.events.segments import Condition
from lshp_core.hawkes.bootstrap import with_intervals
from lshp_core.hawkes.estimators import fit_hawkes, precompute_evidence
from lshp_core.hawkes.fit import Fit
from lshp_core.hawkes.settings import FitSettings
from lshp_core.plus.estimator import LSHPPlus, fit_first_stage, fit_second_stage
from lshp_core.reading.append import append_exports
from lshp_core.reading.columns.layout_detection import with_layout
from lshp_core.reading.formats.sources import read_table
from lshp_core.reading.reader import read_log, read_with_log_settings, with_labels
from lshp_core.reading.rows.deduplication import check_exports, join_exports
from lshp_core.reading.settings import ReadSettings
from lshp_core.reading.table import Table
from lshp_core.runtime.jit import BoolArray
from lshp_core.runtime.partitioned import Partitioned
from lshp_core.runtime.progress import Progress, scale_progress

FILE_SETTINGS = ("encoding", "separator", "sheet", "table", "query", "keep_going")


def build_saved_analysis_task(
    analysis: AnalysisState,
) -> Task[SavedAnalysis] | SavedAnalysis | None:
    """Return the already parsed log and models, as a value or a task, or None for raw files."""
    inputs = analysis.inputs
    source = inputs.source
    saved: Task[SavedAnalysis] | SavedAnalysis | None = (
        source if isinstance(source, SavedAnalysis) else None
    )
    if isinstance(source, tuple) and inputs.is_read:
        saved = Task(read_saved_analysis, source[0], label="Opening the saved analysis")
    if not (saved and inputs.added):
        return saved
    arguments = inputs.added, inputs.export_settings, inputs.unchecked_export_count
    return Task(_extend_saved_analysis, saved, *arguments, label="Adding the export", cache_size=2)


def build_raw_table_task(analysis: AnalysisState) -> Task[Table]:
    settings = ReadSettings(
        **{name: getattr(analysis.recipe.reading, name) for name in FILE_SETTINGS}
    )
    base_table = Task(
        read_table, analysis.inputs.source, settings, label="Opening the file", cache_size=2
    )
    return (
        Task(
            _join_export_tables,
            base_table,
            analysis.inputs.added,
            settings,
            label="Adding the export",
            cache_size=2,
        )
        if analysis.inputs.added
        else base_table
    )


def build_table_task(analysis: AnalysisState) -> Task[Table]:
    return Task(
        with_layout, build_raw_table_task(analysis), analysis.recipe.reading.layout, cache_size=2
    )


def build_full_events_task(analysis: AnalysisState) -> Task[EventLog]:
    """Return the task for the full log without labels, so that new labels invalidate no model."""
    if distributed.is_distributed(analysis):
        return distributed.build_sample_task(analysis)
    if saved := build_saved_analysis_task(analysis):
        return Task(_get_saved_log, saved, analysis.recipe.reading.property_types)
    settings = replace(analysis.recipe.reading, labels_key=None)
    arguments = settings, analysis.inputs.names, analysis.inputs.unchecked_export_count
    return Task(_read_events, build_table_task(analysis), *arguments, label="Reading", cache_size=2)


def build_full_log_task(analysis: AnalysisState) -> Task[EventLog]:
    if analysis.inputs.labels is None:
        return build_full_events_task(analysis)
    labels, key = analysis.inputs.labels, analysis.recipe.reading.labels_key
    return Task(
        with_labels, build_full_events_task(analysis), labels, key, label="Joining the labels"
    )


def build_full_attributes_task(analysis: AnalysisState) -> Task[tuple[pd.DataFrame, pd.DataFrame]]:
    return Task(
        attributes, build_full_log_task(analysis), label="Finding what is known of each user"
    )


def build_action_groups_task(analysis: AnalysisState) -> Task[pd.Series] | None:
    """Return the task for each action's group, or None if `recipe.group_by` is None."""
    group_by = analysis.recipe.group_by
    return (
        None
        if group_by is None
        else Task(
            get_action_groups,
            build_full_events_task(analysis),
            group_by,
            label="Grouping the actions",
        )
    )


def build_second_log_task(analysis: AnalysisState, file: Any) -> Task[EventLog]:
    """Return the task that reads `file` with the main log's settings and action groups."""
    second_log = Task(
        read_with_log_settings,
        build_full_events_task(analysis),
        file,
        analysis.inputs.names,
        label="Reading the second log",
    )
    return _build_grouped_log_task(analysis, second_log)


def build_full_fit_task(analysis: AnalysisState) -> Task[Fit]:
    if distributed.is_distributed(analysis):
        return distributed.build_fit_task(analysis)
    stored_fits = _build_stored_fits_task(analysis)
    return Task(
        _fit_or_reuse,
        _build_grouped_log_task(analysis, build_full_events_task(analysis)),
        analysis.recipe.model,
        stored_fits,
        label="Fitting",
    )


def build_member_mask_task(
    analysis: AnalysisState, conditions: tuple[Condition, ...]
) -> Task[BoolArray]:
    """Return the task for a mask of the full log's users who match `conditions`."""
    attribute_table = groups = None
    if segments.has_subject(conditions, segments.ATTRIBUTE):
        attribute_table = Task(_get_user_attributes, build_full_attributes_task(analysis))
    if segments.has_subject(conditions, segments.GROUP):
        from lshp_core.analysis import embedding_tasks

        full_events = build_full_events_task(analysis)
        user_attributes = Task(
            _select_user_attributes, build_full_attributes_task(analysis), full_events
        )
        user_map = embedding_tasks.build_map_task(full_events, user_attributes, analysis.recipe.map)
        groups = embedding_tasks.build_group_letters_task(user_map)
    log = build_full_events_task(analysis)
    return Task(
        segments.match_users,
        log,
        conditions,
        attribute_table,
        groups,
        label="Finding the users",
        cache_size=8,
    )


def build_events_task(analysis: AnalysisState) -> Task[EventLog]:
    """Return the task for the log that models train on: the segment's users, or all users."""
    return _build_segment_task(
        analysis, _build_grouped_log_task(analysis, build_full_events_task(analysis))
    )


def build_log_task(analysis: AnalysisState) -> Task[EventLog]:
    """Return the task for the log of `build_events_task`, with labels."""
    return _build_segment_task(
        analysis, _build_grouped_log_task(analysis, build_full_log_task(analysis))
    )


def build_partitions_task(analysis: AnalysisState) -> Task[Partitioned[EventLog]]:
    """Return `build_events_task` per partition, which on a cluster covers all users."""
    return distributed.build_partitioned_task(analysis, build_events_task(analysis))


def build_full_log_start_task(analysis: AnalysisState) -> Task[int]:
    return Task(
        _compute_start_time,
        distributed.build_partitioned_task(analysis, build_full_events_task(analysis)),
    )


def build_user_attributes_task(analysis: AnalysisState) -> Task[pd.DataFrame]:
    """Return the task for the segment's user attributes, as derived from the full log."""
    return Task(
        _select_user_attributes, build_full_attributes_task(analysis), build_events_task(analysis)
    )


def build_fit_task(analysis: AnalysisState) -> Task[Fit]:
    if analysis.recipe.segment is None:
        return build_full_fit_task(analysis)
    return Task(
        _fit_segment,
        build_events_task(analysis),
        build_full_fit_task(analysis),
        label="Fitting the segment",
    )


def build_fit_with_intervals_task(analysis: AnalysisState) -> Task[Fit]:
    distributed.reject_if_distributed(analysis, distributed.INTERVALS_OPERATION)
    stored_fits = _build_stored_fits_task(analysis)
    return Task(
        _add_intervals,
        build_events_task(analysis),
        build_fit_task(analysis),
        stored_fits,
        label="Finding intervals",
    )


def build_first_stage_plus_task(analysis: AnalysisState) -> Task[LSHPPlus]:
    """Return the task for LSHP+ without its second stage, unless the saved model has one."""
    is_unfiltered = analysis.recipe.segment is None and analysis.recipe.group_by is None
    saved = build_saved_analysis_task(analysis) if is_unfiltered else None
    return Task(
        _train_first_stage,
        build_events_task(analysis),
        analysis.recipe.model.seed,
        saved,
        label="Training LSHP+",
    )


def build_plus_task(analysis: AnalysisState) -> Task[LSHPPlus]:
    return Task(
        _train_second_stage,
        build_first_stage_plus_task(analysis),
        build_events_task(analysis),
        label="Refining LSHP+",
    )


def build_required_logs_task(analysis: AnalysisState) -> Task[bool]:
    """Return the task that must succeed before any view that needs no fit is built."""
    return Task(
        _confirm_computed, build_full_log_task(analysis), build_log_task(analysis), label="Opening"
    )


def build_required_task(analysis: AnalysisState) -> Task[bool]:
    """Return the task that must succeed before any view that needs a fit is built."""
    return Task(
        _confirm_computed,
        build_full_log_task(analysis),
        build_log_task(analysis),
        build_fit_task(analysis),
        label="Opening",
    )


def _confirm_computed(*values: object) -> bool:
    return True


def _join_export_tables(base_table: Table, added: tuple[Any, ...], settings: ReadSettings) -> Table:
    return join_exports(base_table, *(read_table(export, settings) for export in added))


def _extend_saved_analysis(
    saved: SavedAnalysis,
    added: tuple[Any, ...],
    export_settings: tuple[tuple[str, Any], ...],
    unchecked_export_count: int,
    progress: Progress,
) -> SavedAnalysis:
    """Append `added` to the saved log, and drop the models, which were fitted without it."""
    log = append_exports(saved.log, added, progress, **dict(export_settings))
    assert log.origin is not None
    check_exports(log.origin.exports, unchecked_export_count)
    return SavedAnalysis(log)


def _get_saved_log(saved: SavedAnalysis, property_types: tuple[str, ...]) -> EventLog:
    """Return the log with `property_types`, which apply to its stored text without a new read."""
    origin = saved.log.origin
    assert origin is not None
    settings = replace(
        origin.settings, property_types=(*origin.settings.property_types, *property_types)
    )
    if settings == origin.settings:
        return saved.log
    return replace(saved.log, origin=replace(origin, settings=settings))


def _read_events(
    table: Table,
    settings: ReadSettings,
    names: Any,
    unchecked_export_count: int,
    progress: Progress,
) -> EventLog:
    log = read_log(table, settings, names=names, progress=progress)
    assert log.origin is not None
    check_exports(log.origin.exports, unchecked_export_count)
    return log


def _compute_start_time(partitions: Partitioned[EventLog]) -> int:
    return partitions.map_reduce(attrgetter("start"), min)


def _get_user_attributes(attribute_tables: tuple[pd.DataFrame, pd.DataFrame]) -> pd.DataFrame:
    return attribute_tables[0]


def _select_user_attributes(
    attribute_tables: tuple[pd.DataFrame, pd.DataFrame], log: EventLog
) -> pd.DataFrame:
    return attribute_tables[0].reindex(log.users.rename("user"))


def _build_segment_task(analysis: AnalysisState, full_log: Task[EventLog]) -> Task[EventLog]:
    segment = analysis.recipe.applied_segment
    if segment is None:
        return full_log
    return Task(
        _select_segment,
        full_log,
        build_member_mask_task(analysis, segment.conditions),
        cache_size=4,
    )


def _select_segment(log: EventLog, is_member: BoolArray) -> EventLog:
    segment_log = log.select_users(np.flatnonzero(is_member)).drop_unused_actions()
    return replace(
        segment_log, origin=log.origin and log.origin.with_segment(len(log) - len(segment_log))
    )


def _build_grouped_log_task(analysis: AnalysisState, log: Task[EventLog]) -> Task[EventLog]:
    groups = build_action_groups_task(analysis)
    return log if groups is None else Task(apply_action_groups, log, groups, cache_size=4)


def _build_stored_fits_task(analysis: AnalysisState) -> Task[list[Fit]] | tuple[()]:
    if analysis.recipe.group_by is not None:  # only fits of ungrouped actions are stored
        return ()
    return Task(
        _load_stored_fits,
        build_full_events_task(analysis),
        build_saved_analysis_task(analysis),
        analysis.inputs.stored_fit_path,
    )


def _load_stored_fits(
    log: EventLog, saved: SavedAnalysis | None, stored_fit_path: Path | None
) -> list[Fit]:
    fits = (
        read_matching_fit(stored_fit_path, log) if stored_fit_path else None,
        saved.fit if saved else None,
    )
    return [fit for fit in fits if fit]


def _fit_or_reuse(
    log: EventLog, settings: FitSettings, stored_fits: list[Fit], progress: Progress
) -> Fit:
    # A different seed causes no refit: a saved fit may cover more users than the saved log.
    matching_fits = (
        stored for stored in stored_fits if replace(stored.settings, seed=settings.seed) == settings
    )
    fit = next(matching_fits, None) or fit_hawkes(log, settings, scale_progress(progress, 0, 0.9))
    return precompute_evidence(
        replace(fit, settings=settings, intervals=None), scale_progress(progress, 0.9, 1)
    )


def _fit_segment(log: EventLog, full_fit: Fit, progress: Progress) -> Fit:
    fit = fit_hawkes(log, full_fit.resolved_settings, scale_progress(progress, 0, 0.7))
    fit = replace(fit, tuning_note="The segment is fitted at the whole log's β and η.")
    return precompute_evidence(fit, scale_progress(progress, 0.7, 1))


def _add_intervals(log: EventLog, fit: Fit, stored_fits: list[Fit], progress: Progress) -> Fit:
    stored_intervals = (stored.intervals for stored in stored_fits if stored.weights is fit.weights)
    return precompute_evidence(
        with_intervals(log, replace(fit, intervals=next(stored_intervals, None)), progress)
    )


def _train_first_stage(
    log: EventLog, seed: int, saved: SavedAnalysis | None, progress: Progress
) -> LSHPPlus:
    if saved and saved.plus and saved.plus.seed == seed:
        return saved.plus
    return LSHPPlus.from_fit(fit_first_stage(log, seed, progress), seed)


def _train_second_stage(first_stage: LSHPPlus, log: EventLog, progress: Progress) -> LSHPPlus:
    if first_stage.fit_.predictor.stages.reranker:
        return first_stage
    return LSHPPlus.from_fit(
        fit_second_stage(first_stage.fit_, log, first_stage.seed, progress), first_stage.seed
    )
