import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_array_equal, assert_equal

from garage_lite.spaces import Box, Dict, Discrete, Image, MultiBinary, MultiDiscrete, Tuple

SHAPES = array_shapes(min_dims=1, max_dims=3, max_side=3)
LEAVES = st.one_of(
    st.builds(
        Box,
        st.integers(-5, 0),
        st.integers(1, 5),
        array_shapes(min_dims=0, max_dims=3, max_side=3),
        st.sampled_from([np.float32, np.float64, np.int32]),
    ),
    st.builds(Image, SHAPES, image_format=st.sampled_from([None, "NCHW"])),
    st.builds(Discrete, st.integers(1, 4), start=st.integers(-2, 2)),
    st.builds(MultiDiscrete, arrays(np.int64, SHAPES, elements=st.integers(1, 3))),
    st.builds(MultiBinary, SHAPES),
)
SPACES = st.recursive(
    LEAVES,
    lambda parts: (
        st.dictionaries(st.sampled_from("abc"), parts, min_size=1).map(Dict)
        | st.lists(parts, min_size=1, max_size=3).map(Tuple)
    ),
    max_leaves=4,
)


def samples(space, n):
    space.seed(0)
    return [space.sample() for _ in range(n)]


@pytest.mark.filterwarnings("ignore:.*Casting input")  # Gymnasium, on a Box of shape ().
@given(SPACES, st.integers(1, 4))
def test_flattening_can_be_undone(space, n):
    values = samples(space, n)
    rows = space.flatten_n(values)
    assert rows.shape == (n, space.flat_dim)
    assert_equal(list(space.unflatten_n(rows)), values)
    assert_array_equal(space.flatten(values[0]), rows[0])
    assert_equal(space.unflatten(rows[0]), values[0])
    assert space.unflatten(rows[0]) in space


@given(SPACES, st.integers(1, 4))
def test_batching_can_be_undone_and_repeated(space, n):
    values = samples(space, n)
    batch = space.batch(values)
    assert_equal(list(space.unbatch(batch)), values)
    assert_equal(space.batch(batch), batch)
    assert_equal(space.clip(batch), batch)
    assert len(space.unbatch(space.zeros(n))) == n


@given(SPACES, st.sampled_from([copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]))
def test_a_copy_is_equal_and_draws_the_same_samples(space, make_copy):
    samples(space, 1)
    twin = make_copy(space)
    assert (type(twin), twin, hash(twin)) == (type(space), space, hash(space))
    assert getattr(twin, "image_format", None) == getattr(space, "image_format", None)
    assert_equal(twin.sample(), space.sample())
