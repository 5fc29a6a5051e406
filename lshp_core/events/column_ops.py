"""Type-independent operations on Arrow columns."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from lshp_core.events.interning import intern_strings
from lshp_core.numerics.index_ops import gather_values
from lshp_core.runtime.jit import BoolArray, IntArray

type Column = pa.ChunkedArray

# Strings that databases and analytics tools write for null. In id columns they stay valid ids.
NULL_LIKE = frozenset(
    ["", "-", "null", "none", "nan", "na", "n/a", "\\n", "(not set)", "undefined", "unknown"]
)
# The null spellings that cannot also be a real name.
NULL_LITERALS = ("", "-", "null", "NULL", "None", "nan", "NaN", "\\N", "(not set)", "undefined")


class EncodedColumn(NamedTuple):
    """A dictionary-encoded column, `names[codes]`. `names` is sorted, and code -1 is null."""

    codes: IntArray
    names: pd.Index

    def to_row_mask(self, name_mask: ArrayLike) -> BoolArray:
        """Expand `name_mask` from one value per name to one per row. Null rows are False."""
        return np.append(np.asarray(name_mask, np.bool_), False)[self.codes]

    def with_names(self, names: pd.Index) -> EncodedColumn:
        """Replace the names by position, merging duplicates and making empty names null."""
        return _normalize_dictionary(self.codes, to_column(names))


def to_column(names: pd.Index | pd.Series) -> Column:
    text = pa.array(names, pa.large_string())
    return text if isinstance(text, pa.ChunkedArray) else pa.chunked_array([text])


def cast_to_string(column: Column) -> Column:
    if pa.types.is_floating(column.type):
        # An integer id column is read as floats if any value is missing.
        is_integer = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**63))
        integers = (
            pc.if_else(is_integer, column, None).cast(pa.int64(), safe=False).cast(pa.string())
        )
        others = pc.if_else(pc.is_nan(column), None, column).cast(pa.string())
        return pc.coalesce(integers, others)
    return column if pa.types.is_large_string(column.type) else column.cast(pa.string())


def cast_to_large_string(column: Column) -> Column:
    """Cast `column` to large_string, so that columns of any type can be concatenated."""
    return cast_to_string(column).cast(pa.large_string())


def encode_column(column: Column) -> EncodedColumn:
    """Dictionary-encode `column` as strings, with surrounding whitespace trimmed."""
    if not len(column):
        return EncodedColumn(np.empty(0, np.int32), pd.Index([], dtype=str))
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        codes, dictionary = intern_strings(column.fill_null("") if column.null_count else column)
    else:
        # The chunks share one dictionary, which combining them would copy once per chunk.
        if pa.types.is_dictionary(column.type):
            # The unified dictionary may overflow a narrow index type.
            widened = column.cast(pa.dictionary(pa.int32(), column.type.value_type))
            chunks = widened.unify_dictionaries().chunks
        else:
            chunks = pc.dictionary_encode(column).chunks
        codes = pa.chunked_array([chunk.indices for chunk in chunks]).fill_null(-1).to_numpy()
        dictionary = chunks[-1].dictionary
    names = pc.utf8_trim_whitespace(cast_to_string(pa.chunked_array([dictionary])))
    # A non-breaking space is displayed like a space, so the two must compare equal.
    return _normalize_dictionary(codes, pc.replace_substring(names, "\xa0", " "))


def _normalize_dictionary(codes: IntArray, names: Column) -> EncodedColumn:
    """Sort and deduplicate `names`, drop the empty name, and remap `codes` to match."""
    names = names.fill_null("")
    ranks = pc.rank(names, tiebreaker="dense").to_numpy().astype(np.int32) - 1
    representative_indices = np.empty(ranks.max(initial=-1) + 1, np.int64)
    representative_indices[ranks] = np.arange(len(ranks))
    distinct = names.take(representative_indices)
    if len(distinct) and not distinct[0].as_py():
        distinct = distinct[1:]
        ranks = ranks - 1
    return EncodedColumn(
        gather_values(np.append(ranks, np.int32(-1)), codes),
        pd.Index(distinct.to_pandas(), dtype=str),
    )


def sample_indices(length: int, size: int) -> IntArray:
    """Return up to `size` ascending indices below `length`, including the first and the last.

    They are pseudo-random, because a fixed stride could alias with a periodic pattern.
    """
    if length <= size:
        return np.arange(length)
    return np.r_[
        0,
        1 + np.sort(np.random.default_rng(0).choice(length - 2, size - 2, replace=False)),
        length - 1,
    ]


def take_rows(column: Column, indices: IntArray) -> Column:
    """Select rows at ascending `indices`. Arrow's `take` would first concatenate all chunks."""
    starts = np.cumsum([0, *map(len, column.chunks)])
    split_points = np.searchsorted(indices, starts)
    parts = [
        chunk.take(indices[low:high] - start)
        for chunk, start, low, high in zip(
            column.chunks, starts, split_points, split_points[1:], strict=False
        )
        if high > low
    ]
    return pa.chunked_array(parts, column.type)


def sample_values(column: Column, size: int = 300) -> list[str]:
    """Return up to `size` values sampled from all of `column`, as trimmed strings."""
    values = cast_to_string(take_rows(column, sample_indices(len(column), size))).to_pylist()
    return [(value or "").strip() for value in values]
