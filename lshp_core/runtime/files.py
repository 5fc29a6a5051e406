"""Path expansion, output validation, and atomic writes that preserve permissions."""

import contextlib
import glob
import os
import platform
import re
import stat
import tempfile
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from uuid import uuid4

from lshp_core.runtime.errors import InputError

TABLE_FORMATS = (".csv", ".csv.gz", ".parquet", ".xlsx")
_MAX_TEMP_FILE_AGE_SECONDS = 86_400
_HOST_ID = f"{zlib.crc32(platform.node().encode()):08x}"
_TEMP_FILE_NAME = re.compile(r"\.lshp-([0-9a-f]{8})-(\d{1,9})-[0-9a-f]{32}\.tmp")
WORKBOOK_TEMP_FILES = "The workbook's temporary files"


def expand_path(path: Path) -> list[Path]:
    """Return the sorted files of `path`, which is a file, a directory or a glob pattern."""
    path = path.expanduser()
    try:
        exists = path.exists() if glob.has_magic(str(path)) else _get_file_status(path)
        matches = [path] if exists else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
        paths = {
            file
            for match in matches
            for file in (_list_visible_files(match) if match.is_dir() else [match])
        }
    except OSError as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}.") from None
    if not paths:
        raise InputError(f"There is no file at {path}.")
    return sorted(paths)


def _get_file_status(path: Path) -> os.stat_result | None:
    """Return `path.stat()`, or None if `path` does not exist.

    `Path.exists` would also suppress permission errors and over-long names.
    """
    try:
        return path.stat()
    except FileNotFoundError, NotADirectoryError:
        return None


def _list_visible_files(directory: Path) -> list[Path]:
    """List files recursively, except hidden ones: .ipynb_checkpoints, _SUCCESS, _temporary."""

    def is_hidden(name: str) -> bool:
        return name.startswith(".") or (name.startswith("_") and "=" not in name)

    return [
        path
        for path in directory.rglob("*")
        if path.is_file() and not any(map(is_hidden, path.relative_to(directory).parts))
    ]


def check_output(
    path: Path, inputs: Iterable[object] = (), formats: Sequence[str] = TABLE_FORMATS
) -> None:
    """Raise `InputError` before any work if `path` is not writable or is one of `inputs`.

    Its extension must be in `formats`. A path without one, such as /dev/stdout, gets the first.
    """
    path = path.expanduser()
    if path.suffix and not path.name.lower().endswith(tuple(formats)):
        hint = " For a PDF, print the .html file." if ".html" in formats else ""
        raise InputError(
            f"{path.name} cannot be written: its name must end in {' or '.join(formats)}.{hint}"
        )
    input_files = [
        file for source in inputs if isinstance(source, Path) for file in expand_path(source)
    ]
    with wrap_write_errors(path):
        existing = _get_file_status(path)
        if existing and stat.S_ISDIR(existing.st_mode):
            raise InputError(f"{path} cannot be written: it is a folder.")
        if not existing and not path.parent.is_dir():
            raise InputError(f"{path} cannot be written: no such folder.")
        if existing and any(file.exists() and path.samefile(file) for file in input_files):
            raise InputError(f"{path} is one of the inputs. Choose another name for the output.")
        if not existing or stat.S_ISREG(existing.st_mode):
            with _create_temp_file(path, 0o600) as temp_path:
                temp_path.write_bytes(b"\0")
    if path.suffix.lower() == ".xlsx":
        with (
            wrap_write_errors(WORKBOOK_TEMP_FILES),
            tempfile.TemporaryFile(buffering=0) as temp_file,
        ):
            temp_file.write(b"\0")


def write_atomically(path: str | os.PathLike[str], data: bytes, mode: int = 0o666) -> None:
    """Write `data` to `path`. A new file gets `mode`; a replaced one keeps its owner and mode."""
    target = Path(path).expanduser()
    with wrap_write_errors(target):
        existing = _get_file_status(target)
        if existing and not stat.S_ISREG(existing.st_mode):  # write to a pipe or device in place
            target.write_bytes(data)
            return
        with _create_temp_file(target, 0o600 if existing else mode) as temp_path:
            with temp_path.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if existing:
                _copy_permissions(temp_path, existing)
            temp_path.replace(target.resolve())


@contextlib.contextmanager
def wrap_write_errors(target: object) -> Iterator[None]:
    """Convert an `OSError` to an `InputError` that names `target`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{target} cannot be written: {error.strerror}.") from None


def remove_stale_temp_files(directory: Path) -> None:
    """Delete the temporary files of writes whose process was killed.

    A process on another host cannot be checked, so its file goes once it is a day old.
    """
    for path in directory.glob(".lshp-*.tmp"):
        if match := _TEMP_FILE_NAME.fullmatch(path.name):
            import psutil

            with contextlib.suppress(OSError):
                is_orphaned = match[1] == _HOST_ID and not psutil.pid_exists(int(match[2]))
                if is_orphaned or time.time() - path.stat().st_mtime > _MAX_TEMP_FILE_AGE_SECONDS:
                    path.unlink()


@contextlib.contextmanager
def _create_temp_file(target: Path, mode: int) -> Iterator[Path]:
    temp_path = target.resolve().with_name(f".lshp-{_HOST_ID}-{os.getpid()}-{uuid4().hex}.tmp")
    remove_stale_temp_files(temp_path.parent)
    temp_path.touch(mode, exist_ok=False)
    try:
        yield temp_path
    finally:
        temp_path.unlink(missing_ok=True)


def _copy_permissions(temp_path: Path, existing: os.stat_result) -> None:
    if hasattr(os, "chown"):
        # Only root can change the owner, but the group can often be preserved without it.
        for owner, group in ((-1, existing.st_gid), (existing.st_uid, -1)):
            with contextlib.suppress(OSError):
                os.chown(temp_path, owner, group)
    dropped_bits = stat.S_IRWXG if temp_path.stat().st_gid != existing.st_gid else 0
    temp_path.chmod(stat.S_IMODE(existing.st_mode) & ~dropped_bits)
