"""Load paths and uploads, and extract gzip and zip archives within the size limits."""

import gzip
import io
import os
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, NamedTuple, Protocol

from lshp_core.reading.settings import MAX_BYTES
from lshp_core.reading.table import SMALLER_EXPORT_HINT
from lshp_core.runtime.errors import InputError, wrap_errors
from lshp_core.runtime.files import expand_path
from lshp_core.runtime.resource_limits import check_memory


class NamedFile(Protocol):
    name: str

    def read(self) -> bytes: ...


File = str | os.PathLike[str] | bytes | IO[bytes] | IO[str] | NamedFile

# Logs compress about tenfold. Reject far higher ratios before spending time and memory on them.
MAX_RATIO = 500
_MIN_BUDGET_BYTES = 200 * 10**6
MANIFEST = "lshp.json"  # the member that identifies a zip file as a saved analysis
_MAX_NESTING = 3
_BLOCK_BYTES = 2**24
_CORRUPTION_ERRORS = OSError, EOFError, ValueError, RuntimeError, zlib.error, zipfile.BadZipFile
_UNSUPPORTED = {
    b"7z\xbc\xaf": "a 7-Zip archive",
    b"Rar!\x1a": "a RAR archive",
    b"\xfd7zXZ": "an xz archive",
    b"\x28\xb5\x2f\xfd": "a Zstandard archive",
    b"BZh91AY": "a bzip2 archive",
    b"%PDF-": "a PDF",
}


class Member(NamedTuple):
    name: str
    data: bytes
    from_archive: bool = False  # if so, it may be unrelated to the log, such as a README
    directory: PurePath = PurePath()


def unpack_files(files: list[File]) -> list[Member]:
    input_members = [member for file in files for member in _load_members(file)]
    budget = _DecompressionBudget(sum(len(member.data) for member in input_members))
    return [
        extracted
        for member in input_members
        for extracted in _expand_archive(member, budget, _MAX_NESTING)
    ]


def load_file(file: File) -> Member:
    return next(_load_members(file))


def format_title(files: Sequence[object]) -> str:
    """Return a single file's name, or else the file count, as file names may identify users."""
    if len(files) > 1:
        return f"{len(files):,} files"
    return Path(getattr(files[0], "name", "log")).name or "log"


def is_saved_analysis(files: Sequence[object]) -> bool:
    return len(files) == 1 and str(getattr(files[0], "name", files[0])).lower().endswith(".lshp")


def is_workbook(data: bytes) -> bool:
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        return True
    return data.startswith(b"PK\x03\x04") and any(
        name.startswith("xl/") or name == "content.xml"
        for name in zipfile.ZipFile(io.BytesIO(data)).namelist()
    )


def _load_members(file: File) -> Iterator[Member]:
    if isinstance(file, bytes):
        yield Member("The file", file)
    elif isinstance(file, str | os.PathLike):
        yield from _load_paths(Path(file).expanduser())
    elif hasattr(file, "read"):
        data = file.getvalue() if hasattr(file, "getvalue") else file.read()
        name = Path(str(getattr(file, "name", "The file"))).name
        yield Member(name, data.encode() if isinstance(data, str) else data)
    else:
        raise TypeError(f"source must be a path, a file or a DataFrame; got {type(file).__name__}.")


def _load_paths(path: Path) -> Iterator[Member]:
    try:
        paths = expand_path(path)
        _DecompressionBudget(size := sum(file_path.stat().st_size for file_path in paths))
        check_memory(size, f"Opening {path.name}", SMALLER_EXPORT_HINT)
        for file_path in paths:
            yield Member(file_path.name, file_path.read_bytes(), path.is_dir(), file_path.parent)
    except OSError as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}.") from None


class _DecompressionBudget:
    """Tracks the number of bytes that decompression may still produce."""

    def __init__(self, compressed_size: int) -> None:
        if compressed_size > MAX_BYTES:
            raise InputError(
                f"The log is {compressed_size / 1e9:.1f} GB, and the limit is "
                f"{MAX_BYTES / 1e9:g} GB. {SMALLER_EXPORT_HINT}"
            )
        self.limit = self.remaining_bytes = min(
            MAX_BYTES, max(_MIN_BUDGET_BYTES, MAX_RATIO * compressed_size)
        )

    def check_size(self, name: str, size: int) -> None:
        if size > self.remaining_bytes:
            raise InputError(
                f"{name} unpacks to more than {self.limit / 1e9:.2g} GB. The limit is "
                f"{MAX_BYTES / 1e9:g} GB, or {MAX_RATIO} times the archive's own size."
            )

    def read_stream(self, name: str, stream: IO[bytes] | gzip.GzipFile) -> bytes:
        buffer = io.BytesIO()
        while block := stream.read(_BLOCK_BYTES):
            self.check_size(name, len(block))
            self.remaining_bytes -= buffer.write(block)
            # The parsed table needs about as much memory again.
            check_memory(buffer.tell(), f"Reading {name}", SMALLER_EXPORT_HINT)
        return buffer.getvalue()


def _expand_archive(
    member: Member, budget: _DecompressionBudget, remaining_depth: int
) -> Iterator[Member]:
    name, data = member.name, member.data
    for signature, format_name in _UNSUPPORTED.items():
        if data.startswith(signature) and not member.from_archive:
            raise InputError(
                f"{name} is {format_name}. Give a CSV, Excel, Parquet or JSON Lines file."
            )
    if not data.startswith((b"\x1f\x8b", b"PK\x03\x04", b"PK\x05\x06")):
        yield member
        return
    if remaining_depth == 0:
        raise InputError(f"{name} has archives nested more than {_MAX_NESTING} levels deep.")
    with wrap_errors(f"{name} cannot be unpacked; it may be damaged", *_CORRUPTION_ERRORS):
        if data.startswith(b"\x1f\x8b"):
            content = budget.read_stream(name, gzip.GzipFile(fileobj=io.BytesIO(data)))
            yield from _expand_archive(member._replace(data=content), budget, remaining_depth - 1)
            return
        archive = zipfile.ZipFile(io.BytesIO(data))
        budget.check_size(name, sum(entry.file_size for entry in archive.infolist()))
        if MANIFEST in archive.namelist():
            raise InputError(
                f"{name} is a saved analysis, not a log. Open it alone, named "
                "NAME.lshp (in Python, with load)."
            )
        if is_workbook(data):
            yield member
            return
        for entry in sorted(archive.infolist(), key=lambda entry: entry.filename):
            parts = PurePosixPath(entry.filename).parts
            if not entry.is_dir() and not any(part.startswith((".", "__MACOSX")) for part in parts):
                content = budget.read_stream(name, archive.open(entry))
                yield from _expand_archive(
                    Member(entry.filename, content, True, PurePosixPath(entry.filename).parent),
                    budget,
                    remaining_depth - 1,
                )
