"""On-disk storage: a private directory per client, with a subdirectory per analysis.

An analysis directory holds the uploads, the last fit, and the index analysis.json, which references
them and is written last. A server killed at any point therefore leaves a complete analysis. Every
write holds a file lock, so several servers can share the store.
"""

import contextlib
import hashlib
import logging
import os
import re
import secrets
import shutil
import time
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import platformdirs
from filelock import FileLock

from lshp_app.server import stored_index
from lshp_core.analysis.analysis import Analysis
from lshp_core.analysis.recipe import dump_json
from lshp_core.runtime.connections import Connection
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.files import remove_stale_temp_files, write_atomically

_INDEX_NAME = "analysis.json"
_FIT_NAME = "fit.zip"
_OWNER_DIRECTORY_NAME = "owner"
_OWNER_MARKER_NAME = "adopted"  # marks a client directory as the owner's
_ANALYSIS_ID_PATTERN = re.compile(r"[0-9a-f]{12}")
_DIRECTORY_MODE = 0o700
_FILE_MODE = 0o600
_SECONDS_PER_DAY = 86_400


class AnalysisSummary(NamedTuple):
    id: str
    title: str
    totals: str
    last_used: float  # Unix time in seconds


class Snapshot(NamedTuple):
    """The stored state of an analysis."""

    current: Analysis | None
    pending: Analysis | None
    totals: str
    revision: bytes  # the content of the index file


@dataclass
class AnalysisStore:
    root: Path
    retention_days: float = 90  # since the last use; 0 disables reads and writes
    quota_bytes: float = 5e9  # per client
    capacity_bytes: float = 50e9  # for all clients

    @classmethod
    def from_environment(cls) -> Self:
        directory = os.environ.get("LSHP_DATA_DIR") or platformdirs.user_data_dir("lshp")
        return cls(
            Path(directory) / "analyses",
            float(os.environ.get("LSHP_KEEP_DAYS", cls.retention_days)),
            float(os.environ.get("LSHP_QUOTA_GB", cls.quota_bytes / 1e9)) * 1e9,
            float(os.environ.get("LSHP_DISK_GB", cls.capacity_bytes / 1e9)) * 1e9,
        )

    @cached_property
    def owner_token(self) -> str | None:
        """The owner's secret token, created on first use; None if it cannot be stored."""
        if not self.retention_days:
            return None
        path = self.root.with_name("owner-token")
        with contextlib.suppress(InputError), self.acquire_lock():
            if not path.exists() or not path.stat().st_size:
                write_atomically(path, secrets.token_urlsafe(32).encode(), _FILE_MODE)
        try:
            return path.read_text(encoding="ascii").strip() or None
        except OSError, ValueError:
            return None

    def is_owner(self, client_id: str) -> bool:
        token = self.owner_token
        return token is not None and secrets.compare_digest(client_id.encode(), token.encode())

    def assign_to_owner(self, client_id: str) -> None:
        """Mark the directory of `client_id` as the owner's, without moving any file."""
        directory = self._get_client_directory(client_id)
        with self.acquire_lock():
            if directory.is_dir():
                (directory / _OWNER_MARKER_NAME).touch(_FILE_MODE)

    @contextlib.contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Lock the store against other threads and servers; convert `OSError` to `InputError`."""
        try:
            self.root.parent.mkdir(parents=True, exist_ok=True)
            with self._file_lock:
                yield
        except OSError as error:
            raise InputError(f"The server cannot write to its disk: {error.strerror}.") from None

    def get_directory(self, client_id: str, analysis_id: str) -> AnalysisDirectory | None:
        """Return None if storage is disabled or `analysis_id` (from a URL) is invalid."""
        if not (self.retention_days and _ANALYSIS_ID_PATTERN.fullmatch(analysis_id)):
            return None
        paths = [directory / analysis_id for directory in self._list_client_directories(client_id)]
        return AnalysisDirectory(self, next(filter(Path.is_dir, paths), paths[0]))

    def list_summaries(self, client_id: str) -> list[AnalysisSummary]:
        directories = self._list_client_directories(client_id) if self.retention_days else []
        stored_analyses = [
            stored for path in directories for stored in self._list_analysis_directories(path)
        ]
        return [summary for stored in stored_analyses if (summary := stored.read_summary())]

    def remove_expired(self) -> None:
        """Delete expired analyses, and temporary files left by killed servers."""
        for directory in self.root.glob("*/") if self.retention_days else ():
            for stored in self._list_analysis_directories(directory):
                remove_stale_temp_files(stored.path)
                try:
                    with self.acquire_lock():
                        if stored.has_expired:
                            stored.delete_files()
                except InputError as error:
                    logging.getLogger(__name__).warning("Cannot delete expired analyses. %s", error)
                    return

    def check_capacity(self, directory: Path, files: dict[str, bytes]) -> None:
        """Raise `InputError` if writing `files` would exceed `quota_bytes` or `capacity_bytes`.

        Nothing is evicted: only a client may delete its analyses.
        """
        added_bytes = sum(map(len, files.values())) - _sum_sizes(directory / name for name in files)
        if (
            added_bytes > 0
            and _sum_sizes(directory.parent.glob("*/*")) + added_bytes > self.quota_bytes
        ):
            raise InputError(
                f"This browser's {self.quota_bytes / 1e9:g} GB are full, "
                "so delete another analysis."
            )
        # Scanning all clients' directories is slow, so do it only for new files.
        has_new_file = any(not (directory / name).exists() for name in files)
        if has_new_file and _sum_sizes(self.root.glob("*/*/*")) + added_bytes > self.capacity_bytes:
            raise InputError(
                f"The server's {self.capacity_bytes / 1e9:g} GB of storage for analyses is full."
            )

    @cached_property
    def _file_lock(self) -> FileLock:
        return FileLock(self.root.with_suffix(".lock"), mode=_FILE_MODE)

    def _get_client_directory(self, client_id: str) -> Path:
        """Return a directory named by the hash of `client_id`, so listings reveal no cookie."""
        return self.root / hashlib.sha256(client_id.encode()).hexdigest()[:32]

    def _list_client_directories(self, client_id: str) -> list[Path]:
        """Return the directories of the client's analyses. New analyses go in the first."""
        if not self.is_owner(client_id):
            return [self._get_client_directory(client_id)]
        markers = sorted(self.root.glob(f"*/{_OWNER_MARKER_NAME}"))
        return [self.root / _OWNER_DIRECTORY_NAME, *(marker.parent for marker in markers)]

    def _list_analysis_directories(self, directory: Path) -> list[AnalysisDirectory]:
        return [
            AnalysisDirectory(self, path)
            for path in directory.glob("*/")
            if _ANALYSIS_ID_PATTERN.fullmatch(path.name)
        ]


class AnalysisDirectory:
    """The directory of one analysis."""

    def __init__(self, store: AnalysisStore, path: Path) -> None:
        self.store = store
        self.path = path
        self.fit_path = path / _FIT_NAME
        self._index_path = path / _INDEX_NAME

    @property
    def has_expired(self) -> bool:
        """Whether the retention period has elapsed.

        The owner's analyses never expire, unless an interrupted first write left them without an
        index.
        """
        parent = self.path.parent
        is_owned = parent.name == _OWNER_DIRECTORY_NAME or (parent / _OWNER_MARKER_NAME).exists()
        if is_owned and self._index_path.exists():
            return False
        for path in (self._index_path, self.path):
            with contextlib.suppress(OSError):
                return (
                    time.time() - path.stat().st_mtime
                    > self.store.retention_days * _SECONDS_PER_DAY
                )
        return False

    def read_summary(self) -> AnalysisSummary | None:
        """Return None if no analysis exists. The summary of a corrupt one holds the error."""
        try:
            last_used = self._index_path.stat().st_mtime
        except OSError:
            return None
        if self.has_expired:
            return None
        try:
            index = stored_index.parse_index(self.read_revision() or b"")
        except InputError as error:
            title = "An analysis that cannot be opened"
            return AnalysisSummary(
                self.path.name, title, error.message.removesuffix("."), last_used
            )
        return AnalysisSummary(self.path.name, index["title"], index["totals"], last_used)

    def touch_index(self) -> None:
        with contextlib.suppress(OSError):
            os.utime(self._index_path)

    def read_revision(self) -> bytes | None:
        """Return the index's content, which every write changes; None if there is no index."""
        try:
            return self._index_path.read_bytes()
        except FileNotFoundError, NotADirectoryError:
            return None
        except OSError as error:
            raise InputError(f"Its index file cannot be read: {error.strerror}.") from None

    def read_snapshot(self, connections: Iterable[Connection]) -> Snapshot:
        revision = self.read_revision() or b""
        index = stored_index.parse_index(revision)
        checked_export_count = len(index["current"]["added"]) if index["current"] else 0
        current, pending = (
            stored_index.deserialize_state(state, self.path, connections, checked_export_count)
            if state
            else None
            for state in (index["current"], index["pending"])
        )
        return Snapshot(current, pending, index["totals"], revision)

    def write_snapshot(
        self, current: Analysis | None, pending: Analysis | None, totals: str, fit: bytes | None
    ) -> bytes:
        """Replace the stored state and return the new revision. Requires the store's lock."""
        analyses = [analysis for analysis in (current, pending) if analysis]
        uploads = [
            upload for analysis in analyses for upload in stored_index.list_uploads(analysis)
        ]
        files = {}
        for upload in uploads:
            if upload.content != self.path / upload.key:
                files[upload.key] = upload.read()
                upload.checksum = zlib.crc32(files[upload.key])
        if fit:
            files[_FIT_NAME] = fit
        index: stored_index.Index = {
            "version": stored_index.VERSION,
            "title": analyses[0].title,
            "totals": totals,
            "current": stored_index.serialize_state(current) if current else None,
            "pending": stored_index.serialize_state(pending) if pending else None,
        }
        files[_INDEX_NAME] = dump_json(index).encode()
        self.store.check_capacity(self.path, files)
        for directory in (self.store.root, self.path.parent, self.path):
            directory.mkdir(_DIRECTORY_MODE, exist_ok=True)
        try:
            for name, content in files.items():
                write_atomically(self.path / name, content, _FILE_MODE)
        except InputError:  # its message would expose a server path
            raise InputError("The server cannot write to its disk.") from None
        for upload in uploads:
            upload.content = self.path / upload.key
        for path in self.path.iterdir():
            if path.name not in (_INDEX_NAME, _FIT_NAME, *(upload.key for upload in uploads)):
                path.unlink(missing_ok=True)
        return files[_INDEX_NAME]

    def delete_files(self) -> None:
        with self.store.acquire_lock():
            self._index_path.unlink(missing_ok=True)  # first, so a partial delete is not listed
            shutil.rmtree(self.path, ignore_errors=True)


def _sum_sizes(paths: Iterable[Path]) -> int:
    total = 0
    for path in paths:
        with contextlib.suppress(OSError):  # deleted concurrently, or not yet written
            total += path.stat().st_size
    return total
