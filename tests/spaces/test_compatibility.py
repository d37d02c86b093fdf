"""Our spaces in code written for akro, and users' own spaces in ours."""

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from garage_lite import spaces
from garage_lite.spaces import Box, Dict, Discrete, Image, MultiBinary, MultiDiscrete, Tuple
from garage_lite.spaces._akro import akro, gym_spaces

LIBRARIES = {"gymnasium": gymnasium.spaces, "gym": gym_spaces, "akro": akro}

BUILDERS = {
    "Box": lambda library: library.Box(-1.0, 1.0, (2, 3)),
    "Image": lambda library: library.Image((5, 6, 3)),
    "Discrete": lambda library: library.Discrete(3),
    "Tuple": lambda library: library.Tuple([library.Discrete(3), library.Box(-1.0, 1.0, (2,))]),
    "Dict": lambda library: library.Dict(
        {"a": library.Discrete(3), "b": library.Box(-1.0, 1.0, (2,))}
    ),
}


@pytest.mark.parametrize("kind", BUILDERS)
def test_a_space_is_and_flattens_as_akros(kind):
    ours, theirs = BUILDERS[kind](spaces), BUILDERS[kind](akro)
    assert isinstance(ours, getattr(akro, kind))
    assert isinstance(ours, akro.Space)
    assert isinstance(ours, gymnasium.Space)
    ours.seed(0)
    values = [ours.sample() for _ in range(3)]
    assert ours.flat_dim == theirs.flat_dim
    assert_array_equal(ours.flatten_n(values), [theirs.flatten(value) for value in values])
    assert spaces.from_gym(theirs) == ours


def test_concat():
    assert Box(0, 1, (1, 2)).concat(Box(2, 3, (1,))) == Box([0, 0, 2], [1, 1, 3])
    assert Tuple([Discrete(2)]).concat(Tuple([Discrete(3)])) == Tuple([Discrete(2), Discrete(3)])
    joined = Dict(a=Box(0, 1, (1,))).concat(Dict(a=Box(0, 1, (2,)), b=Discrete(2)))
    assert joined == Dict(a=Box(0, 1, (3,)), b=Discrete(2))


def test_a_dict_flattens_chosen_keys():
    space = Dict(a=Discrete(2), b=Discrete(3), c=Discrete(4))
    flat = space.flatten_with_keys({"a": 1, "b": 2, "c": 0}, ["c", "a"])
    assert_array_equal(flat, [0, 1, 1, 0, 0, 0])
    assert space.flat_dim_with_keys(["c", "a"]) == 6
    assert space.unflatten_with_keys(flat, ["c", "a"]) == {"a": 1, "c": 0}


@pytest.mark.tf
def test_tf_placeholders():
    import tensorflow as tf

    space = Dict(box=Box(-1, 1, (2, 3)), rest=Tuple([Discrete(4), Image((5, 6, 3))]))
    with tf.Graph().as_default():
        made = space.to_tf_placeholder("obs", batch_dims=1)
        own = akro.Box(-1.0, 1.0, (2,)).to_tf_placeholder("own", batch_dims=2)
    shapes = [placeholder.shape.as_list() for placeholder in (made["box"], *made["rest"], own)]
    assert shapes == [[None, 2, 3], [None, 4], [None, 5, 6, 3], [None, None, 2]]


@pytest.mark.parametrize("library", LIBRARIES.values(), ids=LIBRARIES)
def test_users_spaces_keep_their_dtype_and_start(library):
    box = spaces.from_gym(library.Box(-1.0, 2.0, (2,), np.float64))
    assert (type(box), box.dtype, box.high[0]) == (Box, np.float64, 2)
    assert spaces.from_gym(library.Discrete(3, start=1)) == Discrete(3, start=1)


@pytest.mark.parametrize("library", [gymnasium.spaces, gym_spaces], ids=["gymnasium", "gym"])
def test_nested_spaces_are_converted_all_the_way_down(library):
    inner = library.Tuple([library.MultiDiscrete([2, 3]), library.MultiBinary(2)])
    frame = akro.Image((5, 6, 3)) if library is gym_spaces else Image((5, 6, 3))
    space = spaces.from_gym(library.Dict({"inner": inner, "frame": frame}))
    assert [type(part) for part in space["inner"]] == [MultiDiscrete, MultiBinary]
    assert type(space["frame"]) is Image
    assert space.flat_dim == 5 + 2 + 90


def test_only_is_image_makes_an_image():
    frame = gymnasium.spaces.Box(0, 255, (5, 6, 3), np.uint8)
    memory = gymnasium.spaces.Box(0, 255, (128,), np.uint8)
    assert type(spaces.from_gym(frame)) is Box
    assert type(spaces.from_gym(frame, is_image=True)) is Image
    both = spaces.from_gym(gymnasium.spaces.Dict(frame=frame, memory=memory), is_image=True)
    assert (type(both["frame"]), type(both["memory"])) == (Image, Box)
    with pytest.raises(ValueError, match="Leave is_image out"):
        spaces.from_gym(gymnasium.spaces.Box(0, 1, (5, 6, 3)), is_image=True)


def test_an_unsupported_space_is_named():
    with pytest.raises(TypeError, match=r"Text.*not a supported space"):
        spaces.from_gym(gymnasium.spaces.Text(5))
