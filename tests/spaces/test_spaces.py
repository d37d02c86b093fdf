import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from numpy.testing import assert_array_equal

from garage_lite.spaces import Box, Dict, Discrete, Image, MultiBinary, MultiDiscrete, Tuple

EXAMPLES = [
    Box(-1, 1, (2, 3)),
    Image((5, 6, 3)),
    Discrete(3, start=1),
    MultiDiscrete([2, 3]),
    MultiBinary(4),
    Dict(b=Discrete(2), a=Tuple([Box(-1, 1, (2,)), Image((5, 6))])),
    Tuple([Discrete(2), Box(-1, 1, (2,))]),
]


class SamplingEnv(gymnasium.Env):
    def __init__(self, space):
        self.observation_space = self.action_space = space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(1000)))
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, False, {}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("space", EXAMPLES, ids=lambda space: type(space).__name__)
def test_gymnasium_checks_and_vectorises_envs_with_our_spaces(space):
    check_env(SamplingEnv(space), skip_render_check=True)
    envs = gymnasium.vector.SyncVectorEnv([lambda: SamplingEnv(space)] * 2)
    observations, _ = envs.reset(seed=0)
    assert space.flatten_n(observations).shape == (2, space.flat_dim)


def test_discrete_respects_its_start():
    space = Discrete(3, start=1, seed=0)
    assert {space.sample() for _ in range(50)} == {1, 2, 3}
    assert_array_equal(space.flatten(1), [1, 0, 0])
    assert space.unflatten([0, 0, 1]) == 3
    assert space.weighted_sample([0, 5, 0]) == 2
    with pytest.raises(ValueError, match="0 is not in"):
        space.flatten(0)


def test_discrete_reads_a_column_as_one_value_a_row():
    rows = Discrete(3).flatten_n(np.array([[2], [0]]))
    assert_array_equal(rows, np.array([[0, 0, 1], [1, 0, 0]], np.float32), strict=True)
    assert np.array([2]) in Discrete(3)
    assert np.array([3]) not in Discrete(3)


def test_multi_discrete_joins_one_hots():
    assert_array_equal(MultiDiscrete([2, 3], start=[1, -1]).flatten([2, -1]), [0, 1, 1, 0, 0])


def test_dict_order_does_not_depend_on_arrival():
    box, discrete = Box(-9, 9, (2,)), Discrete(2)
    spaces = [Dict([("b", box), ("a", discrete)]), Dict([("a", discrete), ("b", box)])]
    for space in spaces:
        for value in ({"a": 1, "b": [5, 6]}, {"b": [5, 6], "a": 1}):
            assert_array_equal(space.flatten(value), [0, 1, 5, 6])
    assert len(set(spaces)) == 1


def test_unflattening_restores_dtypes_but_never_rounds():
    space = Tuple([Image((2,)), Box(0, 1, (1,))])
    assert space.unflatten([0, 255, 0.5]) in space
    assert_array_equal(space.unflatten([0.25, 1, 0.5])[0], [0.25, 1])


def test_a_wrong_shape_is_named_and_not_broadcast():
    with pytest.raises(ValueError, match=r"\(1,\).*\(3,\)"):
        Box(-1, 1, (3,)).batch(np.zeros((3, 1)))


def test_a_missing_part_is_named():
    with pytest.raises(ValueError, match="goal"):
        Dict(goal=Discrete(2), state=Discrete(2)).batch([{"state": 0}])


def test_a_flat_nested_value_of_the_wrong_length_is_refused():
    with pytest.raises(ValueError, match="length 4"):
        Tuple([Discrete(2), Box(-1, 1, (2,))]).unflatten(np.zeros(5))


def test_lists_of_tensors_are_batched(backend):
    batch = Box(-9, 9, (2, 2)).batch([backend.tensor(np.arange(4.0))] * 3)
    assert_array_equal(batch, [[[0, 1], [2, 3]]] * 3)


def test_clipping_uses_each_bound_and_rounds_for_integers():
    space = Dict(a=Box(np.array([10, -1]), np.array([20, 1])), b=Box(0, 5, (2,), np.int32))
    clipped = space.clip({"a": np.array([0.0, 3.0]), "b": np.array([2.7, 9.0])})
    assert_array_equal(clipped["a"], np.array([10, 1], np.float32), strict=True)
    assert_array_equal(clipped["b"], np.array([3, 5], np.int32), strict=True)


def test_an_image_is_not_a_plain_box():
    assert Image((5, 6, 3)) != Box(0, 255, (5, 6, 3), np.uint8)
    assert Box(0, 255, (5, 6, 3), np.uint8) != Image((5, 6, 3))
    assert Image((5, 6, 3)) == Image((5, 6, 3))


@pytest.mark.parametrize(
    ("space", "expected"),
    [
        (Image((84, 84, 4)), "NHWC"),
        (Image((4, 84, 84)), "NCHW"),
        (Image((4, 4, 4), image_format="NCHW"), "NCHW"),
    ],
)
def test_the_image_format_is_recorded_or_inferred(space, expected):
    assert space.resolve_image_format() == expected


@pytest.mark.parametrize("shape", [(4, 4, 4), (5, 6, 7)])
def test_an_unclear_image_format_is_asked_for(shape):
    with pytest.raises(ValueError, match="pass image_format"):
        Image(shape).resolve_image_format()
    assert Image(shape).resolve_image_format("NCHW") == "NCHW"


def test_an_image_refuses_bad_arguments():
    with pytest.raises(ValueError, match="four axes"):
        Image((2, 4, 84, 84, 3))
    with pytest.raises(ValueError, match="stacked_frames"):
        Image((4, 84, 84, 3), stacked_frames=4)
    with pytest.raises(ValueError, match="'HWC'"):
        Image((84, 84, 3), image_format="HWC")
