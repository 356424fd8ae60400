from itertools import pairwise

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from codemill.dataset import Extent, histogram


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.lists(st.floats(width=32) | st.floats(-1e300, 1e300) | st.integers(-9, 10**6), max_size=5)
)
def test_every_finite_value_is_in_a_bin(values):
    values = np.array(values, float)
    edges = (Extent.of(values[:2]) + Extent.of(values[2:])).edges()
    assert edges == Extent.of(values).edges() == sorted(set(edges))
    expected = [sum(a <= values[values < b]) for a, b in pairwise(edges)]
    assert histogram(values, edges).tolist() == expected
    assert sum(expected) == np.isfinite(values).sum()
