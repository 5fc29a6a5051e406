import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lshp_core.events import interning
from lshp_core.numerics.index_ops import count_codes, gather_values

pytestmark = pytest.mark.kernels
STRINGS = st.text("ab\0é", max_size=3) | st.text("ab", min_size=7, max_size=18).map("x".__add__)


@given(
    st.lists(st.lists(STRINGS, max_size=20), min_size=1, max_size=4),
    st.booleans(),
    st.integers(0, 3),
)
def test_intern_strings_matches_dict_insertion_order(chunks, is_large, offset):
    column = pa.chunked_array(chunks * 2, pa.large_string() if is_large else pa.string())[offset:]
    codes, strings = interning.intern_strings(column)
    assert strings.to_pylist() == list(dict.fromkeys(column.to_pylist()))
    assert strings.take(codes).to_pylist() == column.to_pylist()


@pytest.mark.slow
def test_intern_strings_separates_hash_collisions():
    """Among 150,000 strings, several pairs have the same 31-bit hash."""
    ids = pd.Series(np.arange(150_000)).map("user {:x}".format)
    codes, strings = interning.intern_strings(pa.chunked_array([pa.array(ids.tolist())]))
    assert len(strings) == len(ids) and (codes == ids.index).all()


@given(st.lists(st.integers(-1, 4)))
def test_gather_values_and_count_codes_match_numpy(indices):
    indices = np.array(indices, np.int32)
    values = np.arange(5, 10, dtype=np.int32)
    assert gather_values(values, indices).tolist() == values[indices].tolist()
    assert count_codes(indices + 1, 6).tolist() == np.bincount(indices + 1, minlength=6).tolist()
