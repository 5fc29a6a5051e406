"""Reading and writing .lshp files. The format is specified in docs/sharing.md."""

import json
from dataclasses import asdict, dataclass, replace

from lshp_core.analysis.archive import Archive, ArchivePart, build_archive, open_archive
from lshp_core.analysis.fit_serialization import pack_fit, unpack_fit
from lshp_core.analysis.log_serialization import pack_log, unpack_log
from lshp_core.analysis.plus_serialization import pack_plus, unpack_plus
from lshp_core.analysis.recipe import Recipe
from lshp_core.events.event_log import EventLog
from lshp_core.hawkes.fit import Fit
from lshp_core.plus.estimator import LSHPPlus
from lshp_core.reading.formats.decompression import File, is_saved_analysis, load_file
from lshp_core.runtime.errors import InputError

MAX_SAVED_EVENTS = 10_000_000


@dataclass(frozen=True, eq=False)
class SavedAnalysis:
    """A parsed log, with any models that were fitted to it."""

    log: EventLog
    fit: Fit | None = None
    plus: LSHPPlus | None = None

    def __post_init__(self) -> None:
        if self.log.origin is None or (self.fit and not self.log.actions.equals(self.fit.actions)):
            raise InputError(
                "The log must come from read_log, and have the same actions as the fit."
            )

    @property
    def recipe(self) -> Recipe:
        """The recipe that reproduces this log and its models."""
        assert self.log.origin is not None
        recipe = Recipe(reading=self.log.origin.settings)
        if self.fit:
            return recipe.edit(model=self.fit.settings, intervals=self.fit.intervals is not None)
        return recipe.edit(model={"seed": self.plus.seed}) if self.plus else recipe


def serialize_analysis(title: str, recipe: Recipe, saved: SavedAnalysis) -> bytes:
    log, fit, plus = saved.log, saved.fit, saved.plus
    if len(log) > MAX_SAVED_EVENTS:
        assert log.origin is not None
        sample = log.sample_log(MAX_SAVED_EVENTS, recipe.model.seed)
        omitted_event_count = int(fit.events_per_action.sum() if fit else len(log)) - len(sample)
        log = replace(
            sample,
            origin=log.origin.with_sample(len(sample.users), len(log.users), omitted_event_count),
        )
    model_parts = [pack_plus(plus)] if plus else []
    if fit:
        model_parts.append(
            pack_fit(fit, fit.has_full_evidence and len(log) < int(fit.events_per_action.sum()))
        )
    return build_archive(
        ArchivePart({"title": title, "recipe": asdict(recipe)}, {}), pack_log(log), *model_parts
    )


def read_header_and_analysis(file: File) -> tuple[str, Recipe, SavedAnalysis]:
    with open_archive(file) as archive:
        return *_unpack_header(archive), _unpack_analysis(archive)


def read_header(file: File) -> tuple[str, Recipe]:
    """Return the title and the recipe, without loading the log or the models."""
    with open_archive(file) as archive:
        return _unpack_header(archive)


def read_saved_analysis(file: File) -> SavedAnalysis:
    with open_archive(file) as archive:
        return _unpack_analysis(archive)


def _unpack_header(archive: Archive) -> tuple[str, Recipe]:
    manifest = archive.manifest
    recipe = Recipe.from_json(json.dumps(manifest["recipe"]))
    if manifest["version"] == 1:
        recipe = recipe.edit(intervals="A_low" in archive.read_arrow_table("links").column_names)
    return manifest["title"], recipe


def _unpack_analysis(archive: Archive) -> SavedAnalysis:
    log = unpack_log(archive)
    fit = unpack_fit(archive, log) if "fit" in archive.manifest else None
    return SavedAnalysis(log, fit, unpack_plus(archive) if "plus" in archive.manifest else None)


def read_recipe(file: File) -> Recipe:
    """Read the recipe of an analysis, so that it can be applied to another log.

    Args:
        file: A .lshp file, or a recipe in JSON.

    Returns:
        The recipe.
    """
    if is_saved_analysis([file]):
        return read_header(file)[1]
    return Recipe.from_json(load_file(file).data.decode("utf-8-sig", "replace"))


def serialize_fit(log: EventLog, fit: Fit) -> bytes:
    """Serialize `fit` with only the digest of `log`, so that rereading it needs no refit."""
    return build_archive(ArchivePart({"digest": log.digest}, {}), pack_fit(fit))


def read_matching_fit(file: File, log: EventLog) -> Fit | None:
    """Return the fit in `file`, or None if it is missing, corrupt or not a fit of `log`."""
    try:
        with open_archive(file) as archive:
            return unpack_fit(archive, log) if archive.manifest["digest"] == log.digest else None
    except InputError:
        return None
