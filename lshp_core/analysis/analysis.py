"""The `Analysis` class, and the public functions that save and load one."""

import copy
import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, cast

import pandas as pd

from lshp_core.analysis import shared_tasks, storage
from lshp_core.analysis.executor import Executor
from lshp_core.analysis.inputs import AUXILIARY_FILES, AuxiliaryFile, Inputs
from lshp_core.analysis.recipe import Recipe
from lshp_core.analysis.storage import SavedAnalysis
from lshp_core.analysis.tasks import Task, TaskCache
from lshp_core.events.event_log import EventLog
from lshp_core.hawkes.estimators import LSHP, HawkesModel
from lshp_core.hawkes.fit import Fit
from lshp_core.plus.estimator import LSHPPlus
from lshp_core.reading.append import EXPORT_SETTINGS
from lshp_core.reading.formats.decompression import File, format_title, is_saved_analysis
from lshp_core.reading.formats.sources import Source, get_locations, read_table
from lshp_core.reading.settings import NO_AUTOMATIC_CLEANING, ReadSettings
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.files import check_output, write_atomically
from lshp_core.runtime.partitioned import Partitioned
from lshp_core.runtime.progress import Progress, ignore_progress

# Results are requested by factory, so that a scheduler can rebuild the task for the latest recipe
# and detect stale jobs.
type TaskFactory[Value] = Callable[[Analysis], Task[Value]]


class Analysis:
    """A log and a recipe. Results are computed on first access, and cached.

    An analysis is immutable: `edit` returns a copy that shares every result that is still valid.

    Args:
        source: A log as `read_log` accepts or returns it, or a saved .lshp file.
        recipe: The options; by default those of the saved file, or the default `Recipe`.
        name: The title, if the recipe has none; by default the file name.
        progress: Called with a fraction and a message while a result is computed.
        changes: As for `edit`, such as `labels="users.csv"` or `segment="did Purchase"`.
    """

    def __init__(
        self,
        source: Source | EventLog | SavedAnalysis,
        recipe: Recipe | None = None,
        *,
        name: str | None = None,
        progress: Progress = ignore_progress,
        **changes: Any,
    ) -> None:
        source = SavedAnalysis(source) if isinstance(source, EventLog) else source
        if isinstance(source, SavedAnalysis):
            self.inputs = Inputs(name or "log", source, is_read=True)
            self.recipe = source.recipe
        elif (files := get_locations(source)) and is_saved_analysis(files):
            title, self.recipe = storage.read_header(cast(File, files[0]))
            self.inputs = Inputs(name or title, files, is_read=True)
        else:
            self.recipe = (recipe or Recipe()).edit(reading=changes.get("reading", {}))
            raw_source = files or read_table(source, self.recipe.reading)
            self.inputs = Inputs(name or format_title(files or [source]), raw_source, is_read=False)
        self.executor: Executor[Analysis] = Executor(TaskCache(), progress)
        if recipe and self.inputs.is_read:
            # Reading settings that `recipe` leaves at their defaults keep their saved values. So
            # do those that a recipe from an earlier release holds although nobody chose them.
            reading = dict(recipe.reading.changed().items() - NO_AUTOMATIC_CLEANING.items())
            self._apply_changes(vars(recipe) | {"reading": reading})
        self._apply_changes(changes)

    def __repr__(self) -> str:
        segment = "" if self.recipe.segment is None else f", segment={self.recipe.segment!r}"
        return f"Analysis({self.title!r}{segment})"

    def edit(self, **changes: Any) -> Self:
        """Return a copy with different options or input files.

        Args:
            changes: The keywords of `Recipe.edit`; `labels`, `names` and `test`, each a file or
                None; `added`, a list of later exports, whose overlapping rows count once;
                `source`, another log; and `client`, the Dask client whose cluster stores the log.

        Returns:
            A new analysis.
        """
        edited = copy.copy(self)
        edited._apply_changes(changes)
        return edited

    @property
    def title(self) -> str:
        """The recipe's title, or the log's name if the recipe has none."""
        return self.recipe.title or self.inputs.name

    @property
    def file_stem(self) -> str:
        """The title, sanitized for use as the stem of a file name."""
        return re.sub(r"[^\w-]+", "-", self.title.split(".")[0]).strip("-") or "analysis"

    @property
    def log(self) -> EventLog:
        """The events of the applied segment, or of all users if there is none."""
        return self.get_result(shared_tasks.build_log_task)

    @property
    def fit(self) -> Fit:
        """The Hawkes fit of `log`. A segment is fitted with the full log's β and η."""
        return self.get_result(
            shared_tasks.build_fit_with_intervals_task
            if self.recipe.intervals
            else shared_tasks.build_fit_task
        )

    @property
    def model(self) -> LSHP | LSHPPlus:
        """A fitted estimator: the saved LSHP+ if there is one, and otherwise LSHP."""
        saved = self.saved_analysis
        return (
            self.get_result(shared_tasks.build_plus_task)
            if saved and saved.plus
            else LSHP.from_fit(self.fit)
        )

    @property
    def saved_analysis(self) -> SavedAnalysis | None:
        """The already parsed log and its models, or None if the log is read from raw files."""
        saved = shared_tasks.build_saved_analysis_task(self)
        return (
            saved
            if saved is None or isinstance(saved, SavedAnalysis)
            else self.get_result(lambda _: saved)
        )

    def predict(self, log: EventLog | None = None) -> pd.DataFrame:
        """Forecast every user with `model`.

        Args:
            log: The users' histories; by default the analysis's log.

        Returns:
            One row per user, with return probabilities and the most likely next actions.
        """
        partitions = (
            self.get_result(shared_tasks.build_partitions_task) if log is None else Partitioned(log)
        )
        return self.model.forecaster(partitions.sample).forecast_partitions(partitions)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the full log, its fit and the recipe to `path`.

        Args:
            path: The .lshp file. It is replaced atomically.
        """
        check_output(Path(path), formats=[""])  # fail before fitting
        write_atomically(path, self.to_bytes())

    def to_bytes(self) -> bytes:
        """Serialize the analysis in the format that `save` writes.

        Returns:
            The content of a .lshp file.
        """
        unfiltered = self.edit(segment=None, group_by=None)
        has_intervals = self.recipe.intervals and unfiltered.recipe == self.recipe
        try:
            fit = unfiltered.get_result(
                shared_tasks.build_fit_with_intervals_task
                if has_intervals
                else shared_tasks.build_fit_task
            )
        except InputError:  # the recipe still requests intervals, so they are computed on loading
            fit = unfiltered.get_result(shared_tasks.build_fit_task)
        saved = self.saved_analysis
        to_save = SavedAnalysis(
            self.get_result(shared_tasks.build_full_log_task), fit, saved.plus if saved else None
        )
        return storage.serialize_analysis(self.title, self.recipe, to_save)

    def get_result[Value](
        self, task_factory: TaskFactory[Value], in_background: bool = False
    ) -> Value:
        """Return the result of a task, computing it unless it is cached.

        Args:
            task_factory: A function from an analysis to a task, like those in `shared_tasks.py`.
            in_background: Whether the caller can proceed without the result. If so, the executor
                may raise `ResultPendingError` instead of blocking.

        Returns:
            The task's value.
        """
        return self.executor.get_result(self, task_factory, in_background)

    def find_result[Value](self, task_factory: TaskFactory[Value]) -> Value | None:
        """Look up the result of a task in the cache, without computing it.

        Args:
            task_factory: As for `get_result`.

        Returns:
            The task's value, or None if it is not cached.
        """
        return self.executor.cache.find_result(task_factory(self))

    def _apply_changes(self, changes: dict[str, Any]) -> None:
        if "source" in changes:
            source_analysis = Analysis(changes["source"], self.recipe)
            changes = {key: value for key, value in changes.items() if key != "source"}
            names = None if source_analysis.inputs.is_read else self.inputs.names
            self.inputs = replace(source_analysis.inputs, labels=self.inputs.labels, names=names)
            self.recipe = source_analysis.recipe
        input_changes: dict[str, Any] = {
            name: _to_hashable_source(changes[name]) for name in AUXILIARY_FILES if name in changes
        }
        if "client" in changes:
            input_changes["client"] = changes["client"]
        if "added" in changes:
            input_changes["added"] = tuple(map(_to_hashable_source, changes["added"]))
        recipe = self.recipe.edit(
            **{key: value for key, value in changes.items() if key not in input_changes}
        )
        recipe, export_fields = self._route_export_settings(recipe, input_changes.get("added"))
        input_changes |= export_fields
        reading = replace(
            recipe.reading,
            labels_key=self.recipe.reading.labels_key,
            property_types=self.recipe.reading.property_types,
        )
        if self.inputs.is_read and (
            _has_different_settings(reading, self.recipe.reading) or input_changes.get("names")
        ):
            raise InputError(
                "This log has been read already, as a saved analysis has, so it takes no other "
                "reading options. Open the original file."
            )
        self.inputs = replace(self.inputs, **input_changes)
        self.recipe = recipe

    def _route_export_settings(
        self, recipe: Recipe, added: tuple[Any, ...] | None
    ) -> tuple[Recipe, dict[str, Any]]:
        """Return `recipe` without the settings that concern only exports, and changes to `Inputs`.

        `added` is the new list of exports, or None if it is unchanged.
        """
        inputs = self.inputs
        changes: dict[str, Any] = {}
        if added is not None and added != inputs.added:
            changes["unchecked_export_count"] = max(len(added) - len(inputs.added), 0)
        elif (
            inputs.unchecked_export_count
            and recipe.reading != self.recipe.reading
            and self.find_result(shared_tasks.build_full_events_task) is not None
        ):
            # An export that was accepted may be filtered out by a later setting.
            changes["unchecked_export_count"] = 0
        if not (inputs.is_read and (inputs.added if added is None else added)):
            return recipe, changes | {"export_settings": ()}
        saved_settings = {name: getattr(self.recipe.reading, name) for name in EXPORT_SETTINGS}
        overrides = {
            name: getattr(recipe.reading, name)
            for name in EXPORT_SETTINGS
            if getattr(recipe.reading, name) != saved_settings[name]
        }
        changes["export_settings"] = tuple((dict(inputs.export_settings) | overrides).items())
        return recipe.edit(reading=saved_settings), changes


def with_executor(analysis: Analysis, executor: Executor[Analysis]) -> Analysis:
    """Return a copy of `analysis` whose results are computed and cached by `executor`."""
    copied = copy.copy(analysis)
    copied.executor = executor
    return copied


def with_stored_fit(analysis: Analysis, path: Path | None) -> Analysis:
    """Return a copy that reuses the fit at `path`, if its log and settings match."""
    copied = copy.copy(analysis)
    copied.inputs = replace(analysis.inputs, stored_fit_path=path)
    return copied


def _has_different_settings(left: ReadSettings, right: ReadSettings) -> bool:
    """Compare the settings in serialized form, in which a date equals its string."""
    return left != right and Recipe(reading=left).to_json() != Recipe(reading=right).to_json()


def _to_hashable_source(source: Source | None) -> AuxiliaryFile:
    """Return `source` as a location or a table, which can be part of a task's cache key."""
    if source is None:
        return None
    files = get_locations(source)
    return files[0] if len(files) == 1 else read_table(source, ReadSettings())


def save(
    path: str | os.PathLike[str],
    log: EventLog,
    fit: Fit | HawkesModel | LSHPPlus,
    title: str = "Saved analysis",
) -> None:
    """Write a log and a fitted model as a .lshp file, which contains no pickle.

    Args:
        path: The output file. It is replaced atomically.
        log: The log that was fitted. Above 10 million events, a sample of its users is saved.
        fit: A fitted Hawkes estimator or its `fit_`, or a fitted `LSHPPlus`.
        title: The title that the analysis has when it is loaded.
    """
    if isinstance(fit, LSHPPlus):
        saved = SavedAnalysis(log, plus=fit)
    else:
        saved = SavedAnalysis(log, fit.fit_ if isinstance(fit, HawkesModel) else fit)
    write_atomically(path, storage.serialize_analysis(title, saved.recipe, saved))


def load(file: File) -> Analysis:
    """Load a .lshp file of any released format version.

    Args:
        file: A path, bytes or an open file.

    Returns:
        The `Analysis`, with its `title`, `log`, `recipe`, `fit` and fitted `model`.
    """
    title, recipe, saved = storage.read_header_and_analysis(file)
    return Analysis(saved, recipe, name=title)


def links(log: EventLog, segment: str | None = None, **options: Any) -> pd.DataFrame:
    """Fit LSHP, and list its links.

    Args:
        log: As `read_log` returns it.
        segment: A user filter such as "device = phone". It is fitted with the full log's β and η.
        options: The keyword arguments of `LSHP`.

    Returns:
        Every link with its verdict, lift and raw counts, in descending order of evidence.
    """
    return LSHP.from_fit(Analysis(log, segment=segment, model=options).fit).links(by="evidence")
