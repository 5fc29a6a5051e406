"""The kernels of the gating network and the reranker."""

from math import log

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from prediction.naive_scores import to_dense
from scipy import optimize, sparse, special

from lshp_core.numerics.csr import allocate_csr, to_csr_matrix, trim_csr
from lshp_core.plus import gating_network, reranking

pytestmark = pytest.mark.kernels


@given(st.integers(0, 10**6))
def test_gate_gradient_and_decayed_means_match_reference(seed):
    rng = np.random.default_rng(seed)
    is_active = np.array([[True, False, True, True]])
    scores = rng.normal(size=(1, 4)).astype(np.float32)
    likelihoods = np.float32(rng.random((1, 4)) * is_active)
    numeric = optimize.approx_fprime(
        scores[0].astype(float),
        lambda s: -log(special.softmax(s[is_active[0]]) @ likelihoods[is_active]),
    )
    assert_allclose(
        gating_network._compute_gradient(scores, is_active, likelihoods, np.array([0]))[0],
        numeric,
        atol=1e-4,
    )

    shares = rng.random((9, 2)).astype(np.float32)
    decay_weights = 0.5 ** np.arange(3)
    actual = gating_network._compute_decayed_means(
        shares, np.array([2, 7]), np.array([7, 9]), decay_weights
    )
    assert_allclose(
        actual**2,
        [decay_weights @ shares[[6, 5, 4]] / 2.75, decay_weights[:2] @ shares[[8, 7]] / 2.5],
        rtol=1e-5,
    )


@given(st.integers(0, 10**6))
def test_gains_are_added_to_sparse_rows(seed):
    rng = np.random.default_rng(seed)
    dense = rng.random((4, 6)) * (rng.random((4, 6)) < 0.5)
    gains = rng.normal(size=(4, 2))
    scale = rng.random(4)
    actions = np.argsort(rng.random((4, 6)))[:, :2].copy()
    out = allocate_csr(4, 32)
    reranking._add_gains(
        to_csr_matrix(sparse.csr_array(dense)), actions, gains, scale, np.full(6, -1), out
    )
    dense[np.arange(4)[:, None], actions] += gains
    assert_allclose(to_dense(trim_csr(out), 6), dense * scale[:, None])
