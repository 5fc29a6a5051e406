"""The container of every saved file: a zip of one JSON manifest and Parquet tables."""

import io
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from lshp_core.analysis.recipe import dump_json, translate_validation_error
from lshp_core.reading.formats.decompression import MANIFEST, File, load_file
from lshp_core.reading.formats.parquet import read_row_groups
from lshp_core.reading.settings import MAX_BYTES
from lshp_core.runtime.errors import InputError, wrap_errors

VERSION = 3
_CORRUPTION_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    pa.ArrowException,
    OSError,
    EOFError,
    RuntimeError,
    LookupError,
    TypeError,
    ValueError,
    OverflowError,
)


class ArchivePart(NamedTuple):
    """The manifest entries and zip members that one serialized object contributes."""

    manifest: dict[str, Any]
    members: dict[str, bytes]


def build_parquet_members(tables: Mapping[str, Mapping[str, Any]]) -> dict[str, bytes]:
    members = {}
    for name, columns in tables.items():
        buffer = io.BytesIO()
        table = pa.table({key: pa.array(values) for key, values in columns.items()})
        pyarrow.parquet.write_table(table, buffer, compression="zstd")
        members[f"{name}.parquet"] = buffer.getvalue()
    return members


def build_archive(*parts: ArchivePart) -> bytes:
    manifest = {"version": VERSION} | {
        key: value for part in parts for key, value in part.manifest.items()
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(MANIFEST, dump_json(manifest))
        for name, content in {
            key: value for part in parts for key, value in part.members.items()
        }.items():
            archive.writestr(name, content)
    return buffer.getvalue()


class Archive:
    def __init__(self, name: str, data: bytes) -> None:
        from lshp_core.analysis.manifest import validate_manifest

        self.zip = zipfile.ZipFile(io.BytesIO(data))
        require_valid(
            sum(member.file_size for member in self.zip.infolist()) <= MAX_BYTES,
            f"its uncompressed size exceeds {MAX_BYTES:,} bytes",
        )
        raw_manifest = json.loads(self.zip.read(MANIFEST))
        if (version := raw_manifest["version"]) > VERSION:
            raise InputError(
                f"{name} was saved by a newer LSHP, in format {version}; this one "
                f"reads up to {VERSION}. Upgrade LSHP."
            )
        with translate_validation_error(ValueError):
            self.manifest = validate_manifest(raw_manifest)

    def read_arrow_table(self, name: str) -> pa.Table:
        return read_row_groups(f"Its table of {name}", self.zip.read(f"{name}.parquet"))

    def read_frame(self, name: str) -> pd.DataFrame:
        return self.read_arrow_table(name).to_pandas()


@contextmanager
def open_archive(file: File) -> Iterator[Archive]:
    """Yield the archive in `file`, converting read errors in the block to `InputError`."""
    name, data, *_ = load_file(file)
    with wrap_errors(f"{name} is damaged, or is not a saved analysis", *_CORRUPTION_ERRORS):
        yield Archive(name, data)


def require_valid(condition: Any, message: str) -> None:
    if not condition:
        raise ValueError(message)
