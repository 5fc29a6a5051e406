"""The schema of an archive's manifest. The format is specified in docs/sharing.md."""

from functools import cache
from typing import Annotated, Any, Literal, NotRequired, TypedDict

from pydantic import AfterValidator, ConfigDict, Field, TypeAdapter, with_config

from lshp_core.events.log_types import EVENTS
from lshp_core.hawkes.settings import FitSettings, Hyperparameters
from lshp_core.reading.columns.role_assignment import Roles
from lshp_core.reading.settings import NO_AUTOMATIC_CLEANING, ReadSettings
from lshp_core.reading.times.parsed_times import EARLIEST, LATEST

_STRICT_CONFIG = ConfigDict(extra="forbid", allow_inf_nan=False)

Count = Annotated[int, Field(ge=0, lt=2**63)]
Duration = Annotated[int, Field(gt=0, le=LATEST - EARLIEST)]
Days = Annotated[float, Field(ge=0, le=10**6)]


def _build_setting_validator(name: str) -> AfterValidator:
    return AfterValidator(lambda value: getattr(ReadSettings(**{name: value}), name))


def _validate_hyperparameters(hyper: Hyperparameters) -> Hyperparameters:
    FitSettings(*hyper)
    return hyper


@with_config(_STRICT_CONFIG)
class LogMetadata(TypedDict):
    session_gap: Duration
    end: Annotated[int, Field(ge=EARLIEST, le=LATEST)]
    tick: Duration
    zone: Annotated[str | None, _build_setting_validator("timezone")]
    ties_spread: bool
    kind: Annotated[str, _build_setting_validator("kind")]


@with_config(_STRICT_CONFIG)
class OriginMetadata(TypedDict):
    description: str
    layout: Annotated[str | None, _build_setting_validator("layout")]
    time_reading: str
    rows_read: Annotated[Count, Field(gt=0)]
    dropped: dict[str, Count]
    sample_note: str
    notes: tuple[str, ...]
    naming_notes: tuple[str, ...]
    joins: tuple[str, ...]
    roles: Roles
    settings: ReadSettings


@with_config(_STRICT_CONFIG)
class FitMetadata(TypedDict):
    tuning_note: str
    objective: float
    converged: bool
    longest_days: Days
    settings: FitSettings
    hyper: Annotated[Hyperparameters, AfterValidator(_validate_hyperparameters)]


@with_config(_STRICT_CONFIG)
class PlusMetadata(TypedDict):
    seed: Annotated[int, Field(ge=0, le=10**9)]
    memories: list[str]
    users: Count
    longest_days: Days


@with_config(_STRICT_CONFIG)
class Manifest(TypedDict):
    version: Literal[1, 2, 3]
    title: NotRequired[str]
    recipe: NotRequired[dict[str, Any]]  # validated by `Recipe`
    digest: NotRequired[str]  # the log's digest, in a file that contains only a fit
    log: NotRequired[LogMetadata]
    origin: NotRequired[OriginMetadata]
    fit: NotRequired[FitMetadata]
    plus: NotRequired[PlusMetadata]


def validate_manifest(raw_manifest: dict[str, Any]) -> Manifest:
    """Migrate `raw_manifest` to the latest schema, and validate it."""
    if raw_manifest["version"] in (1, 2) and "origin" in raw_manifest:
        raw_manifest = _add_implied_settings(raw_manifest)
    if raw_manifest["version"] == 1:
        raw_manifest = _migrate_format_1(raw_manifest)
    return _get_schema().validate_python(raw_manifest)


@cache
def _get_schema() -> TypeAdapter[Manifest]:
    return TypeAdapter(Manifest)


def _add_implied_settings(raw_manifest: dict[str, Any]) -> dict[str, Any]:
    """Formats 1 and 2 omit the settings that were then the defaults."""
    origin = raw_manifest["origin"]
    return raw_manifest | {
        "origin": origin | {"settings": NO_AUTOMATIC_CLEANING | origin["settings"]}
    }


def _migrate_format_1(raw_manifest: dict[str, Any]) -> dict[str, Any]:
    """Add the recipe, kind and layout that format 1 lacks, and classify its notes by prefix."""
    notes = [str(note) for note in raw_manifest["origin"]["notes"]]
    naming_notes = [note for note in notes if note.startswith("Left out, as not part of the log")]
    sample_notes = [
        note for note in notes if note.startswith("What is kept of the log is a random")
    ]
    origin_fields = {
        "notes": [note for note in notes if note not in naming_notes + sample_notes],
        "naming_notes": naming_notes,
        "sample_note": " ".join(sample_notes),
        "layout": None,
        "joins": [],
    }
    return raw_manifest | {
        "recipe": {
            "reading": raw_manifest["origin"]["settings"],
            "model": raw_manifest["fit"]["settings"],
        },
        "log": raw_manifest["log"] | {"kind": EVENTS},
        "origin": raw_manifest["origin"] | origin_fields,
    }
