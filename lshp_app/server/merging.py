"""Three-way merges of an analysis, so that concurrent tabs and servers keep each other's edits."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass, replace
from operator import attrgetter
from typing import Any

from lshp_core.analysis.analysis import Analysis

# Paths, in the recipe or the inputs, of the lists that are merged item by item.
_COLLECTION_PATHS = (
    "added",
    "segments",
    "reading.exclude_actions",
    "reading.exclude_users",
    "reading.merge_actions",
    "reading.where",
    "report.pins",
)

type Collections = dict[str, tuple[Any, ...]]


def get_collections(analysis: Analysis) -> Collections:
    return {
        path: attrgetter(path)(analysis.inputs if path == "added" else analysis.recipe)
        for path in _COLLECTION_PATHS
    }


def rebase_changes(
    changes: Mapping[str, Any], base: Collections, current: Collections, prefix: str = ""
) -> dict[str, Any]:
    """Return `changes`, whose lists were edited from those in `base`, as edits of `current`."""
    rebased: dict[str, Any] = {}
    for name, value in changes.items():
        path = prefix + name
        if path in base:
            rebased[name] = _merge_items(base[path], _to_items(value), current[path])
        elif isinstance(value, Mapping):
            rebased[name] = rebase_changes(value, base, current, f"{path}.")
        else:
            rebased[name] = value
    return rebased


def update_collections(base: Collections, changes: Mapping[str, Any], prefix: str = "") -> None:
    """Write the lists in `changes` into `base`."""
    for name, value in changes.items():
        if (path := prefix + name) in base:
            base[path] = _to_items(value)
        elif isinstance(value, Mapping):
            update_collections(base, value, f"{path}.")


def merge_values(base: Any, ours: Any, theirs: Any, path: str = "") -> Any:
    """Merge two edits of a recipe or of inputs. Where both set one option, `ours` wins."""
    if ours == base:
        return theirs
    if theirs == base:
        return ours
    if path in _COLLECTION_PATHS:
        return _merge_items(base, ours, theirs)
    if not is_dataclass(ours) or isinstance(ours, type):
        return ours
    merged = {
        field.name: merge_values(
            getattr(base, field.name),
            getattr(ours, field.name),
            getattr(theirs, field.name),
            path=f"{path}.{field.name}".lstrip("."),
        )
        for field in fields(ours)
    }
    return replace(ours, **merged)


def _merge_items(
    base: tuple[Any, ...], ours: tuple[Any, ...], theirs: tuple[Any, ...]
) -> tuple[Any, ...]:
    removed_by_them = set(base) - set(theirs)
    seen_items = {*base, *ours}
    return (
        *(item for item in ours if item not in removed_by_them),
        *(item for item in theirs if item not in seen_items),
    )


def _to_items(value: Iterable[Any] | None) -> tuple[Any, ...]:
    return tuple(value.items() if isinstance(value, Mapping) else value or ())
