"""Detect a text file's encoding, and transcode it to UTF-8."""

import codecs
import re
from typing import NamedTuple

from lshp_core.runtime.errors import InputError

_COMMON_ENCODINGS = {
    "utf-8": "UTF-8",
    "utf-8-sig": "UTF-8",
    "utf-16": "UTF-16",
    "utf-16-le": "UTF-16",
    "utf-16-be": "UTF-16",
    "cp1252": "Windows-1252",
    "cp1251": "Windows-1251",
    "gb18030": "GB18030",
    "cp932": "Shift JIS",
}
_SAMPLE_BYTES = 1_000_000
_MAX_INVALID_BYTES = 3
_MAX_INVALID_BYTES_PER_LINE = 0.01


class DecodedText(NamedTuple):
    utf8: bytes
    encoding: str  # display name of the source encoding
    notes: tuple[str, ...]


def decode_text(name: str, data: bytes, encoding: str | None) -> DecodedText:
    non_ascii_cells = _sample_non_ascii_cells(data)
    codec = encoding or (_detect_encoding(non_ascii_cells) if non_ascii_cells else "utf-8")
    label = _COMMON_ENCODINGS.get(codecs.lookup(codec).name, codec)
    notes = []
    if non_ascii_cells or encoding:
        text = data.decode(codec, errors="replace").removeprefix("\ufeff")
        invalid_count = text.count("\ufffd") - data.count("\ufffd".encode())
        if invalid_count > max(_MAX_INVALID_BYTES, _MAX_INVALID_BYTES_PER_LINE * text.count("\n")):
            raise _build_encoding_error(name, encoding)
        if invalid_count > 0:
            notes.append(f"{name} has bytes that are not {label}, which are shown as \ufffd.")
        data = text.encode(errors="replace")
    if data.count(b"\0", 0, 1000) > _MAX_INVALID_BYTES:
        raise _build_encoding_error(name, encoding)
    if not (encoding or label.startswith("UTF")):
        examples = ", ".join(
            f"“{cell.decode(codec, 'ignore').strip()[:30]}”" for cell in non_ascii_cells[:3]
        )
        notes.append(
            f"The text was read as {label}: {examples}. If that looks wrong, set its encoding."
        )
    return DecodedText(data, label, tuple(notes))


def _sample_non_ascii_cells(data: bytes) -> list[bytes]:
    """Return the first distinct non-ASCII cells. ASCII ids and times would dilute detection."""
    first_match = None if data.isascii() else re.search(rb"[\x80-\xff]", data)
    if first_match is None:
        return []
    start = data.rfind(b"\n", 0, first_match.start()) + 1
    stop = data.find(b"\n", first_match.start() + _SAMPLE_BYTES) % (len(data) + 1)
    # "|" may also be the second byte of a Chinese or Japanese character.
    cells = dict.fromkeys(re.split(rb'[\r\n\t,;"]|(?<![\x81-\xff])\|', data[start:stop]))
    return [cell for cell in cells if not cell.isascii()]


def _detect_encoding(cells: list[bytes]) -> str:
    import chardet

    sample = b"".join(cell + b"\n" for cell in cells)
    guesses = chardet.detect_all(sample, ignore_threshold=True, include_encodings=_COMMON_ENCODINGS)
    # A single accented letter fits two encodings equally, so prefer the more common Windows-1252.
    best = max(
        guesses, key=lambda guess: (guess["confidence"], guess["encoding"] == "Windows-1252")
    )
    return best["encoding"] or "utf-8"


def _build_encoding_error(name: str, encoding: str | None) -> InputError:
    return InputError(
        f"{name} is not text in {encoding or 'a common encoding'}, nor an Excel or Parquet file. "
        "If it is text, name its encoding.",
        "encoding",
    )
