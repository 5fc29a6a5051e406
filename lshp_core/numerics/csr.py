"""A CSR matrix type for numba kernels, with the operations that scoring needs."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from lshp_core.runtime.jit import BoolArray, FloatArray, IntArray, inner_kernel, kernel
from lshp_core.runtime.numba_internals import prefetch

_PREFETCH_DISTANCE = 4
_ENTRIES_IN_CACHE = 100_000


class CsrMatrix(NamedTuple):
    """Row i holds the entries offsets[i] to offsets[i + 1]; offsets are uint64, indices uint32."""

    offsets: IntArray
    indices: IntArray
    values: FloatArray

    @property
    def n_rows(self) -> int:
        return len(self.offsets) - 1

    @property
    def row_sizes(self) -> IntArray:
        return np.diff(self.offsets).astype(np.int64)

    def scale_columns(self, factors: FloatArray | BoolArray) -> CsrMatrix:
        return self._replace(values=self.values * factors[self.indices])


def to_csr_matrix(matrix: sparse.csc_array | sparse.csr_array) -> CsrMatrix:
    """Convert a SciPy array, sharing its data. The columns of a CSC array become rows."""
    is_int32 = matrix.indices.dtype == np.int32
    indices = matrix.indices.view(np.uint32) if is_int32 else matrix.indices.astype(np.uint32)
    return CsrMatrix(
        matrix.indptr.astype(np.uint64), np.require(indices, requirements=["C", "W"]), matrix.data
    )


def allocate_csr(n_rows: int, n_entries: int) -> CsrMatrix:
    """Allocate a matrix for a kernel to fill. Unwritten memory pages are not committed."""
    return CsrMatrix(
        np.zeros(n_rows + 1, np.uint64), np.empty(n_entries, np.uint32), np.empty(n_entries)
    )


def trim_csr(rows: CsrMatrix) -> CsrMatrix:
    """Drop the unused capacity of a matrix from `allocate_csr`."""
    return CsrMatrix(
        rows.offsets, rows.indices[: rows.offsets[-1]], rows.values[: rows.offsets[-1]]
    )


def from_padded_rows(indices: IntArray, values: FloatArray) -> CsrMatrix:
    """Build a matrix from `indices` and `values` of shape (n_rows, width), omitting zeros."""
    out = allocate_csr(len(values), values.size)
    _fill_from_padded_rows(indices.astype(np.int64, "C"), np.ascontiguousarray(values, float), out)
    return trim_csr(out)


def multiply_csr(left: CsrMatrix, right: CsrMatrix, n_columns: int) -> CsrMatrix:
    """Return `left @ right`. Columns of `left` beyond the rows of `right` are ignored."""
    out = allocate_csr(left.n_rows, _compute_product_capacity(left, right, n_columns))
    _fill_product(left, right, out, np.zeros(n_columns))
    return trim_csr(out)


def stack_csr(parts: list[CsrMatrix]) -> CsrMatrix:
    """Stack `parts` vertically."""
    starts = np.cumsum([0, *(len(part.values) for part in parts)], dtype=np.uint64)
    offsets = [part.offsets[:-1] + start for part, start in zip(parts, starts, strict=False)]
    return CsrMatrix(
        np.concatenate([*offsets, starts[-1:]]),
        np.concatenate([part.indices for part in parts]),
        np.concatenate([part.values for part in parts]),
    )


def compute_weighted_sum(parts: list[CsrMatrix], weights: FloatArray, n_columns: int) -> CsrMatrix:
    """Sum `parts`, scaling row i of part j by `weights[i, j]`."""
    stacked_rows = np.arange(weights.size).reshape(len(parts), len(weights)).T
    return multiply_csr(from_padded_rows(stacked_rows, weights), stack_csr(parts), n_columns)


@kernel
def _fill_from_padded_rows(indices: IntArray, values: FloatArray, out: CsrMatrix) -> None:
    n_entries = 0
    for row in range(len(values)):
        for index in range(values.shape[1]):
            if values[row, index] > 0:
                out.indices[n_entries] = indices[row, index]
                out.values[n_entries] = values[row, index]
                n_entries += 1
        out.offsets[row + 1] = n_entries


@kernel
def sum_rows(rows: CsrMatrix) -> FloatArray:
    sums = np.zeros(len(rows.offsets) - 1)
    for row in range(len(sums)):
        for entry in range(rows.offsets[row], rows.offsets[row + 1]):
            sums[row] += rows.values[entry]
    return sums


@kernel
def gather_entries(rows: CsrMatrix, row_indices: IntArray, columns: IntArray) -> FloatArray:
    """Return the values at (`row_indices[i]`, `columns[i]`).

    A row is scanned once for each run of equal `row_indices`.
    """
    values = np.zeros(len(columns))
    first = 0
    n = columns.max() + 1 if len(columns) else 0
    dense_row = np.zeros(n + 1)  # the last element absorbs all higher columns
    while first < len(columns):
        row = row_indices[first]
        stop = first
        for entry in range(rows.offsets[row], rows.offsets[row + 1]):
            dense_row[min(np.int64(rows.indices[entry]), n)] += rows.values[entry]
        while stop < len(columns) and row_indices[stop] == row:
            values[stop] = dense_row[columns[stop]]
            stop += 1
        for entry in range(rows.offsets[row], rows.offsets[row + 1]):
            dense_row[min(np.int64(rows.indices[entry]), n)] = 0.0
        first = stop
    return values


@inner_kernel
def get_row_span(rows: CsrMatrix, row: int) -> tuple[int, int]:
    """Return the entry range of `row` as signed integers: numba makes uint64 − int64 a float."""
    return int(np.int64(rows.offsets[row])), int(np.int64(rows.offsets[row + 1]))


@inner_kernel
def find_entry(rows: CsrMatrix, row: int, column: int) -> int:
    """Return the entry index of (`row`, `column`), or -1. The row's indices must be sorted."""
    low, stop = get_row_span(rows, row)
    high = stop
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if rows.indices[middle] < column else (low, middle)
    return low if low < stop and rows.indices[low] == column else -1


@inner_kernel
def select_kth_largest(values: FloatArray, k: int, scratch: FloatArray) -> float:
    """Return the `k`th largest of `values`, or 0 if there are fewer than `k`.

    Uses branchless quickselect, since branches on the values would mostly be mispredicted.
    `scratch` must be at least as long as `values`.
    """
    n = len(values)
    if n < k:
        return 0.0
    for index in range(n):
        scratch[index] = values[index]
    while True:
        pivot = scratch[n // 2]
        n_above = 0
        n_below = 0
        n_retained = 0
        for index in range(n):
            n_above += scratch[index] > pivot
            n_below += scratch[index] < pivot
        if n_above < k <= n - n_below:
            return float(pivot)
        sign, k = (1.0, k) if k <= n_above else (-1.0, k - (n - n_below))
        for index in range(n):
            value = scratch[np.uint64(n_retained)] = scratch[index]
            n_retained += sign * value > sign * pivot
        n = n_retained


@kernel
def select_top_entries(rows: CsrMatrix, max_entries: int) -> CsrMatrix:
    """Return the `max_entries` largest entries of each row, as float32."""
    offsets = np.zeros(len(rows.offsets), np.uint64)
    scratch = np.empty(len(rows.values))
    n_entries = 0
    indices = np.empty_like(rows.indices)
    values = np.empty(len(rows.values), np.float32)
    for row in range(len(offsets) - 1):
        first = rows.offsets[row]
        stop = rows.offsets[row + 1]
        limit = n_entries + max_entries
        threshold = select_kth_largest(rows.values[first:stop], max_entries, scratch)
        for is_tie_pass in (False, True):  # ties with the threshold fill the remaining capacity
            for entry in range(first, stop):
                if n_entries < limit and (
                    rows.values[entry] == threshold
                    if is_tie_pass
                    else rows.values[entry] > threshold
                ):
                    indices[n_entries] = rows.indices[entry]
                    values[n_entries] = rows.values[entry]
                    n_entries += 1
        offsets[row + 1] = n_entries
    return CsrMatrix(offsets, indices[:n_entries], values[:n_entries])


@kernel
def rescale_entries(
    rows: CsrMatrix, factors: CsrMatrix, slope: float, intercept: float, n_columns: int
) -> CsrMatrix:
    """Multiply each entry by max(`intercept` + `slope` · its counterpart in `factors`, 0)."""
    values = np.empty_like(rows.values)
    dense_factors = np.zeros(n_columns)
    for row in range(len(rows.offsets) - 1):
        for entry in range(factors.offsets[row], factors.offsets[row + 1]):
            dense_factors[factors.indices[entry]] = factors.values[entry]
        for entry in range(rows.offsets[row], rows.offsets[row + 1]):
            values[entry] = rows.values[entry] * max(
                intercept + slope * dense_factors[rows.indices[entry]], 0.0
            )
        for entry in range(factors.offsets[row], factors.offsets[row + 1]):
            dense_factors[factors.indices[entry]] = 0.0
    return CsrMatrix(rows.offsets, rows.indices, values)


@kernel
def compute_row_maxima(rows: CsrMatrix) -> FloatArray:
    maxima = np.zeros(len(rows.offsets) - 1)
    for row in range(len(maxima)):
        for entry in range(rows.offsets[row], rows.offsets[row + 1]):
            maxima[row] = max(maxima[row], rows.values[entry])
    return maxima


@kernel
def _compute_product_capacity(left: CsrMatrix, right: CsrMatrix, n_columns: int) -> int:
    """Return an upper bound on the entry count of `left @ right`."""
    capacity = 0
    for row in range(len(left.offsets) - 1):
        row_bound = 0
        for entry in range(left.offsets[row], left.offsets[row + 1]):
            inner = left.indices[entry]
            if inner + 1 < len(right.offsets):
                row_bound += int(np.int64(right.offsets[inner + 1] - right.offsets[inner]))
        capacity += min(row_bound, n_columns)
    return capacity


@kernel
def _fill_product(left: CsrMatrix, right: CsrMatrix, out: CsrMatrix, sums: FloatArray) -> None:
    """Multiply by Gustavson's algorithm. `sums` is zeroed scratch space of shape (n_columns,)."""
    n_entries = 0
    for row in range(len(left.offsets) - 1):
        first = n_entries
        for entry in range(left.offsets[row], left.offsets[row + 1]):
            _prefetch_rows(left, right, int(np.int64(entry)))
            inner = left.indices[entry]
            weight = left.values[entry]
            if inner + 1 >= len(right.offsets):
                continue
            for right_entry in range(right.offsets[inner], right.offsets[inner + 1]):
                column = right.indices[right_entry]
                term = weight * right.values[right_entry]
                if sums[column] == 0 and term > 0:
                    out.indices[n_entries] = column
                    n_entries += 1
                sums[column] += term
        for index in range(first, n_entries):
            out.values[index] = sums[out.indices[index]]
            sums[out.indices[index]] = 0.0
        out.offsets[row + 1] = n_entries


@inner_kernel
def _prefetch_rows(left: CsrMatrix, right: CsrMatrix, entry: int) -> None:
    """Prefetch upcoming rows of `right` if it is too large for the CPU cache."""
    if len(right.values) > _ENTRIES_IN_CACHE and entry + 2 * _PREFETCH_DISTANCE < len(left.values):
        prefetch(right.offsets, left.indices[entry + 2 * _PREFETCH_DISTANCE])
        first = right.offsets[min(left.indices[entry + _PREFETCH_DISTANCE], len(right.offsets) - 1)]
        for step in (0, 16):
            prefetch(right.indices, np.int64(first) + step)
            prefetch(right.values, np.int64(first) + step)
