"""Build an analysis from a command's files and options."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from lshp_core.runtime.errors import InputError
from lshp_core.runtime.progress import Progress, ignore_progress

if TYPE_CHECKING:
    from lshp_core.analysis.analysis import Analysis

# Estimated memory per event, which decides whether a log needs a local cluster.
COUNT_BYTES_PER_EVENT = 100
FIT_BYTES_PER_EVENT = 220


class LogOptions(NamedTuple):
    """The log options given on the command line. Omitted options keep the recipe's values."""

    reading: dict[str, Any]
    labels: Path | None
    names: Path | None
    recipe: Path | None
    segment: str | None
    group_by: str | None
    add: list[Path]

    @property
    def files(self) -> list[Path | None]:
        return [self.labels, self.names, self.recipe, *self.add]

    def open(
        self, files: list[Any], progress: Progress = ignore_progress, **changes: Any
    ) -> Analysis:
        """Return a lazy analysis of `files`, reading only the recipe. Ignore None in `changes`."""
        from lshp_core import Analysis, read_recipe

        recipe = read_recipe(self.recipe) if self.recipe else None
        changes = {name: value for name, value in changes.items() if value is not None}
        for name in ("segment", "group_by"):
            if (text := getattr(self, name)) is not None:
                changes[name] = text.strip() or None
        changes |= {"labels": self.labels, "names": self.names, "added": self.add}
        return Analysis(files, recipe, progress=progress, reading=self.reading, **changes)


def load_log(analysis: Analysis, with_sample: bool = True) -> Analysis:
    """Read the log and print its warnings, including the sampling note if `with_sample`."""
    from lshp_app.cli import output

    output.report_reading(analysis.log, with_sample)
    output.report_segment(analysis)
    return analysis


def apply_model_options(analysis: Analysis, model_options: dict[str, Any]) -> Analysis:
    """Apply `model_options`. With a saved fit, the other settings keep their fitted values."""
    saved = analysis.saved_analysis
    if not (saved and saved.fit):
        return analysis.edit(model=model_options)
    fit = saved.fit
    seed = {"seed": model_options.get("seed", analysis.recipe.model.seed)}
    matches_saved_fit = (
        analysis.edit(model={"seed": fit.settings.seed}).recipe.model == fit.settings
    )
    resolved = (
        analysis.edit(model=fit.resolved_settings).edit(model=seed)
        if matches_saved_fit
        else analysis
    )
    requested = resolved.edit(model=model_options)
    if matches_saved_fit and requested.recipe == resolved.recipe:
        return analysis.edit(model=seed)
    if fit.is_sampled:
        raise InputError(
            "This analysis keeps only a sample of the users whom it was fitted to, so other "
            "settings would replace its fit by one of that sample. Fit the original files."
        )
    return requested


def fit_analysis(analysis: Analysis, progress: Progress, scheduler: str | None = None) -> Analysis:
    """Read the log and fit LSHP. From a cluster, return the fit with a sample of the users."""
    from lshp_app.cli import output
    from lshp_core import Analysis
    from lshp_core.analysis import distributed
    from lshp_core.analysis.storage import SavedAnalysis
    from lshp_core.hawkes.bootstrap import check_resamplable

    address = select_cluster_address(analysis, scheduler, FIT_BYTES_PER_EVENT)
    if address and analysis.recipe.intervals:
        raise distributed.build_unsupported_error(distributed.INTERVALS_OPERATION)
    with attach_cluster(analysis, address) as analysis:
        if load_log(analysis).recipe.intervals:
            check_resamplable(analysis.log)
        if warning := analysis.fit.warning:
            output.print_warning(f"Warning: {warning}")
        if not address:
            return analysis
        saved_analysis = SavedAnalysis(analysis.log, analysis.fit)
    return Analysis(saved_analysis, analysis.recipe, name=analysis.inputs.name, progress=progress)


def select_cluster_address(
    analysis: Analysis, scheduler: str | None, bytes_per_event: int
) -> str | None:
    """Return `scheduler` if given, `LOCAL` if the files are too large for memory, or None.

    A log that is already loaded never uses a cluster.
    """
    from lshp_core.cluster.connection import LOCAL
    from lshp_core.cluster.file_splits import is_too_large
    from lshp_core.reading.formats.databases import is_database

    files: Any = analysis.inputs.source
    if analysis.inputs.is_read:
        return None
    if scheduler or is_database(files[0]):
        return scheduler
    return LOCAL if is_too_large(files, bytes_per_event) else None


@contextmanager
def attach_cluster(analysis: Analysis, address: str | None) -> Iterator[Analysis]:
    """Yield `analysis` with a Dask client for `address`, or with no client if it is None."""
    from lshp_core.cluster.connection import connect_client

    with connect_client(address) if address else nullcontext() as client:
        yield analysis.edit(client=client)
