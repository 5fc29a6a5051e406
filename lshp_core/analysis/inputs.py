"""The input files of an analysis."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from lshp_core.analysis.recipe import Recipe
from lshp_core.analysis.storage import SavedAnalysis
from lshp_core.reading.formats.sources import Location
from lshp_core.reading.table import Table

AuxiliaryFile = Location | Table | None
AUXILIARY_FILES = ("labels", "names", "test")


@dataclass(frozen=True)
class Inputs:
    name: str
    source: tuple[Location, ...] | Table | SavedAnalysis
    is_read: bool  # true for a saved analysis or an `EventLog`, whose reading settings are fixed
    added: tuple[Location | Table, ...] = ()  # later exports
    # The number of trailing exports in `added` that are not yet verified to contain new events.
    unchecked_export_count: int = 0
    # Reading settings that apply only to `added`, if `is_read` is true.
    export_settings: tuple[tuple[str, Any], ...] = ()
    labels: AuxiliaryFile = None
    names: AuxiliaryFile = None
    test: AuxiliaryFile = None
    stored_fit_path: Path | None = None  # a file that may contain a fit of the same log
    client: Any = None  # the Dask client, if the log is distributed


class AnalysisState(Protocol):
    """The state that the shared tasks depend on. `Analysis` implements this protocol."""

    @property
    def inputs(self) -> Inputs: ...

    @property
    def recipe(self) -> Recipe: ...
