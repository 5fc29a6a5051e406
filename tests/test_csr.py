"""CSR operations against dense references."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from prediction.naive_scores import to_dense
from scipy import sparse

from lshp_core.numerics.csr import compute_row_maxima, select_top_entries, to_csr_matrix

pytestmark = pytest.mark.kernels


@given(st.integers(0, 10**6), st.integers(1, 6))
def test_top_entries_and_row_maxima_match_dense_reference(seed, max_entries):
    dense = np.random.default_rng(seed).integers(4, size=(4, 8)).astype(float)
    rows = to_csr_matrix(sparse.csr_array(dense))
    retained = to_dense(select_top_entries(rows, max_entries), 8)
    assert ((retained == dense) | (retained == 0)).all() and (
        compute_row_maxima(rows) == dense.max(axis=1)
    ).all()
    assert_allclose(np.sort(retained), np.sort(dense) * (np.arange(8) >= 8 - max_entries))
