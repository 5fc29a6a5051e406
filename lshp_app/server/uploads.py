"""Uploaded files."""

import zlib
from pathlib import Path
from uuid import uuid4

from lshp_core.runtime.errors import InputError


class Upload:
    """An uploaded file: in memory until stored, then on disk. Equality is by `key`."""

    def __init__(self, name: str, content: bytes | Path, checksum: int | None = None) -> None:
        """Wrap `content`. `checksum` is the stored file's expected CRC-32, if one was recorded."""
        self.name = name
        self.content = content
        self.checksum = checksum
        # The client-supplied `name` is never used in a path.
        self.key = content.name if isinstance(content, Path) else f"{uuid4().hex}.upload"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Upload) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    @property
    def nbytes(self) -> int:
        """Size in memory; 0 once the file is on disk."""
        return len(self.content) if isinstance(self.content, bytes) else 0

    def read(self) -> bytes:
        content = self.content
        if isinstance(content, bytes):
            return content
        try:
            data = content.read_bytes()
        except OSError as error:
            raise InputError(
                f"The kept copy of {self.name} cannot be read: {error.strerror}."
            ) from None
        if self.checksum not in (None, zlib.crc32(data)):
            raise InputError(
                f"The kept copy of {self.name} is damaged: its checksum differs from that of the "
                "upload. Upload the file again."
            )
        return data
