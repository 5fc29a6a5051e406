"""Find the JSON records that introduce a field, in one pass over the bytes of all records."""

import numpy as np

from lshp_core.events import column_ops
from lshp_core.events.interning import StringBuffers
from lshp_core.runtime.jit import IntArray, inner_kernel, kernel, run_in_parallel
from lshp_core.runtime.numba_internals import load_uint64

_BLOCK_RECORDS = 2**15
_TABLE_SIZE = 2**14  # a block reports at most half as many paths
_SLOT_MASK = np.uint64(_TABLE_SIZE - 1)
_MAX_DEPTH = 64
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_LOW_BITS = np.uint64(0x0101010101010101)
_HIGH_BITS = np.uint64(0x8080808080808080)
_QUOTE, _BACKSLASH, _COLON, _OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_LIST, _SPACE, _NULL = b'"\\:{}[ n'


def find_records_with_new_fields(records: column_ops.Column) -> IntArray:
    """Return ascending indices of `records` that together contain every path of keys."""
    blocks = [
        chunk[start : start + _BLOCK_RECORDS]
        for chunk in records.chunks
        for start in range(0, len(chunk), _BLOCK_RECORDS)
    ]
    scans = run_in_parallel(lambda block: _scan_paths(StringBuffers.from_arrow(block)), blocks)
    first_record_by_path: dict[int, int] = {}
    offset = 0
    for block, (paths, first_records) in zip(blocks, scans, strict=True):
        for path, record in zip(paths[paths > 0].tolist(), first_records[paths > 0], strict=True):
            if len(first_record_by_path) < _TABLE_SIZE:
                first_record_by_path.setdefault(path, offset + int(record))
        offset += len(block)
    return np.unique(np.array(list(first_record_by_path.values()), np.int64))


@kernel
def _scan_paths(records: StringBuffers) -> tuple[IntArray, IntArray]:
    """Return an open-addressing table of path hashes, and the first record of each.

    Both have shape (_TABLE_SIZE,), and an unused slot has the hash 0. A path's hash covers its keys
    and whether its value is an object, a list, null or another scalar.
    """
    data = records.data
    paths = np.zeros(_TABLE_SIZE, np.int64)
    first_records = np.zeros(_TABLE_SIZE, np.int64)
    parents = np.zeros(_MAX_DEPTH + 1, np.uint64)  # the path of each open object
    path_count = 0
    for record in range(len(records.offsets) - 1):
        index = records.offsets[record]
        stop = records.offsets[record + 1]
        depth = 0
        path = np.uint64(0)
        text_hash = np.uint64(0)
        while index < stop:
            byte = data[np.uint64(index)]
            index += 1
            if byte == _QUOTE:
                index, text_hash = _hash_string(data, index, stop)
            elif byte == _COLON:
                while index < stop - 1 and data[np.uint64(index)] <= _SPACE:
                    index += 1
                first_byte = data[np.uint64(min(index, stop - 1))]
                path = _mix_word(parents[np.uint64(min(depth, _MAX_DEPTH))], text_hash)
                entry = np.int64(path >> np.uint64(9)) << 8 | 1
                if first_byte in (_OPEN_OBJECT, _OPEN_LIST, _NULL):
                    entry += first_byte
                slot = path & _SLOT_MASK
                while paths[slot] != entry and paths[slot] != 0:
                    slot = (slot + np.uint64(1)) & _SLOT_MASK
                if paths[slot] == 0 and 2 * path_count < _TABLE_SIZE:
                    paths[slot] = entry
                    first_records[slot] = record
                    path_count += 1
            elif byte == _OPEN_OBJECT:
                depth += 1
                parents[min(depth, _MAX_DEPTH)] = path
            elif byte == _CLOSE_OBJECT:
                path = parents[min(depth, _MAX_DEPTH)]  # the next object of a list shares it
                depth = max(depth - 1, 0)
    return paths, first_records


@inner_kernel
def _hash_string(data: IntArray, index: int, stop: int) -> tuple[int, np.uint64]:
    """Return the index after the quote that closes the string at `index`, and the string's hash.

    It reads eight bytes at a time, and finds a quote or a backslash among them by bit operations.
    """
    text_hash = _MULTIPLIER
    while index < stop:
        word = np.uint64(0)
        if index + 8 <= len(data):
            word = load_uint64(data, index)
        else:
            for offset in range(len(data) - index):
                word |= np.uint64(data[index + offset]) << np.uint64(8 * offset)
        matches = _match_bytes(word, _QUOTE) | _match_bytes(word, _BACKSLASH)
        if not matches:
            text_hash = _mix_word(text_hash, word)
            index += 8
            continue
        prefix_mask = matches ^ np.subtract(matches, np.uint64(1))  # through the first match
        text_hash = _mix_word(text_hash, word & prefix_mask)
        index += int(np.int64(np.multiply(prefix_mask & _LOW_BITS, _LOW_BITS) >> np.uint64(56)))
        if data[np.uint64(index - 1)] == _QUOTE:
            break
        if index < stop:
            text_hash = _mix_word(text_hash, np.uint64(data[index]))  # the escaped byte
        index += 1
    return index, text_hash


@inner_kernel
def _match_bytes(word: np.uint64, byte: int) -> np.uint64:
    """Return a word whose lowest set bit is the high bit of the first `byte` in `word`, or 0."""
    difference = word ^ np.multiply(_LOW_BITS, np.uint64(byte))
    return np.subtract(difference, _LOW_BITS) & ~difference & _HIGH_BITS


@inner_kernel
def _mix_word(state: np.uint64, word: np.uint64) -> np.uint64:
    """With the JIT off too, the ufuncs wrap around without a warning."""
    mixed = np.multiply(np.add(state, word), _MULTIPLIER)
    return mixed ^ (mixed >> np.uint64(29))
