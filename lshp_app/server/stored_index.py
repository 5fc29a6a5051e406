"""Schema and serialization of analysis.json, which holds an analysis's recipe and file list."""

import json
from collections.abc import Iterable
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any, NotRequired, TypedDict

from pydantic import Field, TypeAdapter

from lshp_app.server.uploads import Upload
from lshp_core.analysis.analysis import Analysis
from lshp_core.analysis.inputs import AUXILIARY_FILES
from lshp_core.analysis.recipe import Recipe, translate_validation_error
from lshp_core.runtime.connections import Connection
from lshp_core.runtime.errors import InputError

VERSION = 2


class UploadReference(TypedDict):
    upload: Annotated[str, Field(pattern=r"^\w+\.upload$")]
    name: str
    checksum: NotRequired[int | None]


class PathReference(TypedDict):
    path: str


class DatabaseReference(TypedDict):
    database: str  # the connection's name; its URL is never stored


type Reference = UploadReference | PathReference | DatabaseReference


class State(TypedDict):
    name: str
    source: Annotated[list[Reference], Field(min_length=1)]
    added: list[Reference]
    second_files: dict[str, Reference]
    recipe: dict[str, Any]
    export_settings: NotRequired[dict[str, str | int | bool]]


class Index(TypedDict):
    version: int
    title: str
    totals: str
    current: State | None  # None until the log has loaded
    pending: State | None  # an upload or an edit that awaits the answer to a `NeedsChoice`


def parse_index(content: bytes) -> Index:
    """Parse `content` and migrate it to the latest version, or raise `InputError`."""
    with translate_validation_error(
        lambda cause: InputError(f"Its index file is damaged: {cause}.")
    ):
        raw_index = _get_adapter(dict[str, Any]).validate_json(content)
        version = raw_index.get("version")
        if isinstance(version, int) and version > VERSION:
            raise InputError("It was kept by a newer LSHP. Upgrade LSHP.")
        if version == 1:
            raw_index = raw_index | {"current": raw_index, "pending": None}
        index: Index = _get_adapter(Index).validate_python(raw_index)
    if not (index["current"] or index["pending"]):
        raise InputError("Its index file is damaged: it names no log.")
    return index


def serialize_state(analysis: Analysis) -> State:
    inputs = analysis.inputs
    assert isinstance(inputs.source, tuple)
    return {
        "name": inputs.name,
        "source": list(map(_to_reference, inputs.source)),
        "added": list(map(_to_reference, inputs.added)),
        "second_files": {
            name: _to_reference(file) for name in AUXILIARY_FILES if (file := getattr(inputs, name))
        },
        "recipe": asdict(analysis.recipe),
        "export_settings": dict(inputs.export_settings),
    }


def deserialize_state(
    state: State, directory: Path, connections: Iterable[Connection], checked_export_count: int
) -> Analysis:
    """Rebuild the analysis. Its first `checked_export_count` exports skip the new-events check."""
    connections_by_name = {connection.name: connection for connection in connections}

    def resolve_file(reference: Any) -> Any:
        if "upload" in reference:
            path = directory / reference["upload"]
            return Upload(reference["name"], path, reference.get("checksum"))
        if "path" in reference:
            return Path(reference["path"])
        if reference["database"] not in connections_by_name:
            raise InputError(f"This server no longer has the database “{reference['database']}”.")
        return connections_by_name[reference["database"]]

    second_files = state["second_files"]
    analysis = Analysis(
        list(map(resolve_file, state["source"])),
        Recipe.from_json(json.dumps(state["recipe"])),
        name=state["name"],
        added=list(map(resolve_file, state["added"])),
        **{
            name: resolve_file(second_files[name])
            for name in AUXILIARY_FILES
            if name in second_files
        },
    )
    analysis.inputs = replace(
        analysis.inputs,
        unchecked_export_count=max(len(state["added"]) - checked_export_count, 0),
        export_settings=tuple(state.get("export_settings", {}).items()),
    )
    return analysis


def list_uploads(analysis: Analysis) -> list[Upload]:
    inputs = analysis.inputs
    assert isinstance(inputs.source, tuple)
    files = (*inputs.source, *inputs.added, *(getattr(inputs, name) for name in AUXILIARY_FILES))
    return [file for file in files if isinstance(file, Upload)]


def _to_reference(file: object) -> Reference:
    match file:
        case Upload():
            return {"upload": file.key, "name": file.name, "checksum": file.checksum}
        case Connection():
            return {"database": file.name}
        case _:
            assert isinstance(file, Path)
            return {"path": str(file.absolute())}


@cache
def _get_adapter(schema: Any) -> TypeAdapter[Any]:
    return TypeAdapter(schema)
