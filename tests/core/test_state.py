import copy
import pickle

import cloudpickle
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_array_equal, assert_equal

from garage_lite.core import (
    ConfigError,
    Configurable,
    Linear,
    StateError,
    Stateful,
    StorageError,
    configurable,
    new_generator,
    set_seed,
    tree,
)
from garage_lite.core.blueprint import PICKLE_VERSION, unpickle
from garage_lite.core.settings import Count
from garage_lite.core.state import borrowing

COPIERS = {
    "clone": Configurable.clone,
    "deepcopy": copy.deepcopy,
    "pickle": lambda x: pickle.loads(pickle.dumps(x)),
    "cloudpickle": lambda x: pickle.loads(cloudpickle.dumps(x)),
}

TREES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text("ab", max_size=2)
    | arrays(st.sampled_from(["f4", "f8", "u1", "?"]), array_shapes(min_dims=0, min_side=0)),
    lambda items: (
        st.lists(items, max_size=3)
        | st.lists(items, max_size=3).map(tuple)
        | st.dictionaries(st.sampled_from("abc"), items)
    ),
    max_leaves=6,
)


class Holder(Stateful):
    state_fields = ("value",)

    def __init__(self, value):
        self.value = value


@configurable
class Walker(Configurable):
    size: Count = 2
    transform: object = abs

    state_fields = ("position", "_generator")

    def __post_init__(self):
        super().__post_init__()
        self.position, self._generator = np.zeros(self.size), new_generator()

    def step(self):
        self.position += self._generator.normal(size=self.size)
        return self.transform(self.position.copy())


class CountingWalker(Walker):
    """A user's subclass, with a constructor of its own."""

    state_fields = ("count",)

    def __init__(self, half, /, *rest, **settings):
        super().__init__(size=2 * half, **settings)
        self.count = sum(rest)

    def step(self):
        self.count += 1
        return super().step() + self.count


@given(TREES, TREES)
def test_any_state_replaces_any_other_and_shares_no_memory(value, earlier):
    state, holder = Holder(value).get_state(), Holder(earlier)
    holder.set_state(state)
    assert repr(holder.value) == repr(value)
    for given_, stored, taken in zip(*map(tree.leaves, (value, state, holder.value)), strict=True):
        assert_equal(taken, given_)
        if isinstance(given_, np.ndarray):
            assert not np.shares_memory(given_, stored)
            assert not np.shares_memory(stored, taken)


def test_nested_objects_and_generators_are_set_in_place():
    walker = Walker()
    holder = Holder({"walkers": [walker]})
    state = holder.get_state()
    expected = [walker.step() for _ in range(2)]
    for _ in range(2):
        holder.set_state(state)
        assert holder.value["walkers"][0] is walker
        assert_equal([walker.step() for _ in range(2)], expected)


def test_a_borrowed_state_shares_its_arrays():
    holder = Holder(np.zeros(3))
    with borrowing():
        assert holder.get_state()["value"] is holder.value
    assert holder.get_state()["value"] is not holder.value


def test_what_cannot_be_stored_or_restored_is_named():
    with pytest.raises(StateError, match="cannot hold a set"):
        Holder({1}).get_state()
    with pytest.raises(StateError, match=r"Walker.*generator"):
        Walker().set_state({"position": np.zeros(2)})


@pytest.mark.parametrize("make_copy", COPIERS.values(), ids=COPIERS)
@pytest.mark.parametrize(
    "build",
    [lambda: Walker(size=3, transform=lambda x: 2 * x), lambda: CountingWalker(2, 3, 4)],
    ids=["lambda argument", "own constructor"],
)
def test_a_copy_goes_on_alike_and_independently(build, make_copy):
    walker = build()
    walker.step()
    twin = make_copy(walker)
    assert_equal([twin.step(), twin.step()], [walker.step(), walker.step()])


@pytest.mark.parametrize("make_copy", COPIERS.values(), ids=COPIERS)
def test_copying_does_not_change_what_the_seed_gives_next(make_copy):
    set_seed(1)
    _, expected = Walker(), Walker().step()
    set_seed(1)
    make_copy(Walker())
    assert_array_equal(Walker().step(), expected)


def test_an_unknown_setting_names_the_nearest():
    with pytest.raises(ConfigError, match="Did you mean 'size'"):
        Walker(sizes=3)


def test_pickles_hold_public_names():
    stored = pickle.dumps(Linear(1.0))
    assert b"garage_lite.core.Linear" in stored
    assert b"schedules" not in stored


def test_a_pickle_from_a_newer_version_asks_for_an_upgrade():
    with pytest.raises(StorageError, match="upgrade"):
        unpickle(PICKLE_VERSION + 1, "garage_lite.core.Linear", {"start": 1})


@pytest.mark.parametrize(
    "name", ["garage_lite.core.Cosine", "garage_lite.later.Part", "collections.Counter"]
)
def test_only_our_public_classes_are_found_by_name(name):
    with pytest.raises(StorageError, match=name):
        unpickle(PICKLE_VERSION, name, {})
