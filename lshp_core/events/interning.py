"""Dictionary encoding of string columns with a prefetching hash table.

With many distinct values, Arrow's hash table has a cache miss on every row. This table prefetches
its slots.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lshp_core.runtime.jit import IntArray, inner_kernel, kernel
from lshp_core.runtime.numba_internals import load_uint64, prefetch

_PREFETCH_DISTANCE = 8  # rows
_BLOCK_SIZE = 2**14  # rows
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class StringBuffers(NamedTuple):
    """Strings in Arrow's layout: string i is data[offsets[i] : offsets[i + 1]]."""

    offsets: IntArray
    data: IntArray

    @classmethod
    def from_arrow(cls, array: pa.Array) -> StringBuffers:
        _, offsets, data = array.buffers()
        offset_dtype = np.int64 if pa.types.is_large_string(array.type) else np.int32
        sliced_offsets = np.frombuffer(offsets, offset_dtype)[
            array.offset : array.offset + len(array) + 1
        ]
        characters = np.frombuffer(data or b"", np.uint8)
        characters.setflags(write=False)  # avoids a second numba specialization
        return cls(sliced_offsets.astype(np.int64), characters)


def intern_strings(column: pa.ChunkedArray) -> tuple[IntArray, pa.Array]:
    """Return a code per row, and the distinct strings in order of first appearance.

    `column` must not contain nulls.
    """
    codes = np.empty(len(column), np.int32)
    n_encoded = 0
    n_distinct = 0
    dictionary = StringBuffers(np.zeros(1, np.int64), np.empty(0, np.uint8))
    slots: IntArray = np.zeros(2, np.int64)
    hashes = np.zeros(_BLOCK_SIZE + 3 * _PREFETCH_DISTANCE, np.int64)
    blocks = (
        chunk[start : start + _BLOCK_SIZE]
        for chunk in column.chunks
        for start in range(0, len(chunk), _BLOCK_SIZE)
    )
    for block in map(StringBuffers.from_arrow, blocks):
        size = len(block.offsets) - 1
        dictionary = StringBuffers(
            _ensure_capacity(dictionary.offsets, n_distinct + size + 1),
            _ensure_capacity(
                dictionary.data,
                dictionary.offsets[n_distinct] + block.offsets[-1] - block.offsets[0],
            ),
        )
        if len(slots) < 2 * (n_distinct + size):
            slots = _rebuild_table(slots, 2 ** (2 * (n_distinct + size)).bit_length())
        n_distinct = _intern_block(
            block, dictionary, n_distinct, slots, hashes, codes[n_encoded : n_encoded + size]
        )
        n_encoded = n_encoded + size
    return codes, pa.LargeStringArray.from_buffers(n_distinct, *map(pa.py_buffer, dictionary))


def _ensure_capacity(array: IntArray, size: int) -> IntArray:
    return array if len(array) >= size else np.pad(array, (0, 2 * size - len(array)))


@inner_kernel
def _intern_block(
    block: StringBuffers,
    dictionary: StringBuffers,
    n_distinct: int,
    slots: IntArray,
    hashes: IntArray,
    codes: IntArray,
) -> int:
    """Encode `block` into `codes` by linear probing, and return the new `n_distinct`.

    `slots` has a power-of-two length. A slot is 0 if empty, else `hash << 32 | (code + 1)`. `codes`
    has shape (n_rows,), and `hashes` is a buffer of at least n_rows + 3 * _PREFETCH_DISTANCE
    elements.
    """
    slot_mask = len(slots) - 1
    for row in range(len(codes)):
        hashes[row] = _hash_string(block, row)
    for row in range(len(codes)):
        # Prefetch three dependent loads in stages: the slot, the string's offset, and its bytes.
        prefetch(slots, hashes[row + 3 * _PREFETCH_DISTANCE] & slot_mask)
        prefetch(
            dictionary.offsets,
            _get_slot_code(slots, hashes[row + 2 * _PREFETCH_DISTANCE] & slot_mask),
        )
        prefetch(
            dictionary.data,
            dictionary.offsets[
                max(_get_slot_code(slots, hashes[row + _PREFETCH_DISTANCE] & slot_mask), 0)
            ],
        )
        slot = hashes[row] & slot_mask
        while True:
            code = _get_slot_code(slots, slot)
            if code < 0:
                code = n_distinct
                n_distinct = n_distinct + 1
                slots[slot] = hashes[row] << 32 | n_distinct
                _copy_string(block, row, dictionary, code)
                break
            if slots[slot] >> 32 == hashes[row] and _is_equal(block, row, dictionary, code):
                break
            slot = slot + 1 & slot_mask
        codes[row] = code
    return n_distinct


@kernel
def _rebuild_table(slots: IntArray, size: int) -> IntArray:
    """Rehash the entries of `slots` into a new table of `size` slots, a power of two."""
    new_slots = np.zeros(size, np.int64)
    for entry in slots:
        slot = entry >> 32 & size - 1
        while entry and new_slots[slot]:
            slot = slot + 1 & size - 1
        new_slots[slot] |= entry
    return new_slots


@inner_kernel
def _get_slot_code(slots: IntArray, slot: int) -> int:
    return int(slots[slot] & 0xFFFFFFFF) - 1


@inner_kernel
def _hash_string(strings: StringBuffers, row: int) -> int:
    """Return a 31-bit hash. `np.multiply` overflows without a warning, even with the JIT off."""
    start = strings.offsets[row]
    stop = strings.offsets[row + 1]
    state = np.uint64(0)
    for offset in range(start, stop, 8):
        state = np.multiply(state ^ _read_word(strings.data, offset, stop), _HASH_MULTIPLIER)
        state ^= state >> np.uint64(32)
    return int(np.int64(np.multiply(state, _HASH_MULTIPLIER) >> np.uint64(33)))


@inner_kernel
def _is_equal(strings: StringBuffers, row: int, other: StringBuffers, other_row: int) -> bool:
    start, stop = strings.offsets[row], strings.offsets[row + 1]
    shift = other.offsets[other_row] - start
    is_equal = other.offsets[other_row + 1] == stop + shift
    for offset in range(start, stop if is_equal else start, 8):
        is_equal &= _read_word(strings.data, offset, stop) == _read_word(
            other.data, offset + shift, stop + shift
        )
    return bool(is_equal)


@inner_kernel
def _copy_string(source: StringBuffers, row: int, target: StringBuffers, target_row: int) -> None:
    shift = target.offsets[target_row] - source.offsets[row]
    target.offsets[target_row + 1] = source.offsets[row + 1] + shift
    for offset in range(source.offsets[row], source.offsets[row + 1]):
        target.data[offset + shift] = source.data[offset]


@inner_kernel
def _read_word(data: IntArray, start: int, stop: int) -> np.uint64:
    """Read up to eight bytes of data[start:stop] as one integer."""
    n_bytes = min(stop - start, 8)
    word = np.uint64(0)
    if start + 8 <= len(data):
        return load_uint64(data, start) << np.uint64(64 - 8 * n_bytes)
    for k in range(n_bytes):
        word |= np.uint64(data[start + k]) << np.uint64(64 - 8 * (n_bytes - k))
    return word
