"""What reaches the first layer, whatever form the observations come in."""

import warnings

import gymnasium
import numpy as np
import pytest

from garage_lite import EnvSpec, spaces
from garage_lite.core import ConfigError, set_seed, tree
from garage_lite.envs import GarageEnv, GymEnv
from garage_lite.spaces._akro import akro, gym_spaces
from garage_lite.testing import DummyDiscretePixelEnv
from tests.components.helpers import (
    BASELINES,
    COMPONENTS,
    IMAGE,
    MIXED,
    RECURRENT,
    VECTOR,
    assert_close,
    build,
    called,
    class_of,
    inputs_of,
    outputs,
    samples,
    train,
)

FLOATS = spaces.Box(0, 1, IMAGE.shape)
WHITE = np.full((2, *IMAGE.shape), 255, np.uint8)
SPACES = {
    "matrix": spaces.Box(-1, 1, (2, 3), np.float64),
    "scalar": spaces.Box(-1, 1, ()),
    "discrete": spaces.Discrete(3, start=-1),
    "multi_discrete": spaces.MultiDiscrete([2, 3], start=[1, 0]),
    "multi_binary": spaces.MultiBinary(3),
    "tuple": spaces.Tuple([spaces.Discrete(2), spaces.Dict(b=VECTOR, a=spaces.MultiBinary(2))]),
}


def twins(backend, name, first, second, **arguments):
    """Components with the same weights, for two observation spaces."""
    built = []
    for space in (first, second):
        set_seed(0)
        built.append(build(backend, name, space, **arguments))
    return built


def first_layer_input(backend, space, observations):
    qf = build(backend, "DiscreteMLPQFunction", space, hidden_sizes=())
    return backend.numpy(qf.features(backend.tensors(observations)))


@pytest.mark.parametrize("in_dict", [False, True])
@pytest.mark.parametrize("name", COMPONENTS)
def test_pixels_are_divided_by_255_once_in_acting_and_training(backend, name, in_dict):
    def pack(value, kind=dict):
        return kind(camera=value) if in_dict else value

    pixels, floats = twins(backend, name, *(pack(s, spaces.Dict) for s in (IMAGE, FLOATS)))
    assert_close(outputs(pixels, pack(WHITE)), outputs(floats, pack(WHITE / 255)))
    frames, *actions = inputs_of(pixels)
    scaled = tree.map_leaves(lambda leaf: leaf / 255, frames)
    assert_close(called(pixels, frames, *actions), called(floats, scaled, *actions))


@pytest.mark.parametrize("name", BASELINES)
def test_pixels_are_divided_by_255_once_in_fitting(backend, name):
    pixels, floats = twins(backend, name, IMAGE, FLOATS, update_epochs=2)
    [frames] = inputs_of(pixels)
    pixels.fit([{"observations": frames, "returns": np.arange(4)}])
    floats.fit([{"observations": frames / 255, "returns": np.arange(4)}])
    assert_close(outputs(pixels, frames), outputs(floats, frames / 255), 1e-4)


def test_only_an_image_is_scaled(any_backend):
    raw = spaces.Box(0, 255, IMAGE.shape, np.uint8)
    assert (first_layer_input(any_backend, IMAGE, WHITE) == 1).all()
    assert (first_layer_input(any_backend, IMAGE, WHITE.reshape(2, -1).astype(float)) == 1).all()
    assert (first_layer_input(any_backend, raw, WHITE) == 255).all()
    both = first_layer_input(any_backend, spaces.Dict(a=IMAGE, b=raw), {"a": WHITE, "b": WHITE})
    assert both[0].tolist() == [1] * 90 + [255] * 90


@pytest.mark.parametrize("name", [name for name in COMPONENTS if "CNN" in name])
def test_a_cnn_on_raw_bytes_warns_once_and_names_is_image(backend, name):
    with pytest.warns(UserWarning, match="is_image") as caught:
        component = build(backend, name, spaces.Box(0, 255, IMAGE.shape, np.uint8))
    assert [warning.filename.endswith("helpers.py") for warning in caught] == [True]
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        component.clone()
        build(backend, name, IMAGE)


@pytest.mark.parametrize("name", COMPONENTS)
def test_shaped_flattened_and_listed_observations_agree(backend, name):
    component = build(backend, name, MIXED)
    values = samples(MIXED)
    expected, rows = outputs(component, MIXED.batch(values)), MIXED.flatten_n(values)
    assert len(np.unique(expected, axis=0)) > 1
    for form in (values, rows, list(rows), backend.tensors(values), backend.tensors(list(rows))):
        assert_close(outputs(component, form), expected)


@pytest.mark.parametrize("name", COMPONENTS)
def test_a_call_takes_flattened_observations_and_a_time_axis(backend, name):
    component = build(backend, name)
    observations, *actions = inputs_of(component, 6)
    expected = called(component, observations, *actions)
    for form in (observations, observations.reshape(6, -1)):
        assert_close(called(component, form, *actions), expected)
        in_time = [array.reshape(2, 3, *array.shape[1:]) for array in (form, *actions)]
        times = slice(1 if name in RECURRENT else None)  # Later steps depend on the earlier ones.
        by_time = expected.reshape(2, 3, *expected.shape[1:])
        assert_close(called(component, *in_time)[:, times], by_time[:, times])


@pytest.mark.parametrize("space", SPACES.values(), ids=SPACES)
def test_every_space_is_encoded_as_it_flattens(any_backend, space):
    values = samples(space, 6)
    batch, rows = space.batch(values), space.flatten_n(values)
    assert_close(first_layer_input(any_backend, space, batch), rows)
    in_time = tree.map_leaves(lambda leaf: leaf.reshape(2, 3, *leaf.shape[1:]), batch)
    assert_close(first_layer_input(any_backend, space, in_time), rows.reshape(2, 3, -1))
    policy = build(any_backend, "GaussianMLPPolicy", space)
    means = policy.get_actions(values)[1]["mean"]
    assert_close(policy.get_action(values[1])[1]["mean"], means[1])
    assert_close(policy.get_action(rows[1])[1]["mean"], means[1])


def test_discrete_observations_count_from_start(any_backend):
    rows = first_layer_input(any_backend, spaces.Discrete(3, start=1), np.array([1, 2, 3]))
    assert rows.tolist() == np.eye(3).tolist()


def test_the_order_of_a_dicts_keys_does_not_matter(any_backend):
    one, other = (gymnasium.spaces.Dict([(key, VECTOR) for key in keys]) for keys in ("ab", "ba"))
    first, second = twins(any_backend, "GaussianMLPPolicy", one, other)
    a, b = np.zeros((1, 3)), np.ones((1, 3))
    assert_close(outputs(first, {"a": a, "b": b}), outputs(second, {"b": b, "a": a}))
    assert_close(called(first, {"a": a, "b": b}), called(first, {"b": b, "a": a}))
    assert not np.allclose(called(first, {"a": a, "b": b}), called(first, {"a": b, "b": a}))


def test_keys_that_spell_alike_get_variables_of_their_own(any_backend):
    keys = ["left eye", "left.eye", "left_eye", "_œil"]
    space = spaces.Dict({key: spaces.Image((6, 5, i + 1)) for i, key in enumerate(keys)})
    qf = build(any_backend, "DiscreteCNNQFunction", space)
    kernels = [v for name, v in qf.named_variables().items() if name.endswith("conv_0_kernel")]
    assert sorted(kernel.shape[-1] for kernel in kernels) == [1, 2, 3, 4]
    assert_close(outputs(qf.clone()), outputs(qf))


@pytest.mark.parametrize("library", [akro, gym_spaces, gymnasium.spaces])
def test_other_libraries_spaces_are_accepted(any_backend, library):
    box = library.Box(low=-1.0, high=1.0, shape=(2,))
    observations = library.Dict({"goal": box, "mode": library.Discrete(2)})
    policy = class_of(any_backend, "GaussianMLPPolicy")(EnvSpec(observations, box))
    assert box.contains(policy.get_action({"goal": np.zeros(2), "mode": 1})[0])


@pytest.mark.parametrize("adapter", [GymEnv, GarageEnv])
@pytest.mark.parametrize("name", ["CategoricalCNNPolicy", "DiscreteCNNPolicy"])
def test_a_cnn_policy_plays_the_dummy_pixel_env(any_backend, name, adapter):
    env = adapter(DummyDiscretePixelEnv(), is_image=True)
    policy = class_of(any_backend, name)(
        env.spec, hidden_channels=(3,), kernel_sizes=(5,), strides=(5,), hidden_sizes=(4,)
    )
    observation = env.reset()[0] if adapter is GymEnv else env.reset()
    action, info = policy.get_action(observation.ravel())
    assert env.spec.action_space.contains(action)
    assert_close(info["prob"], policy.get_action(observation)[1]["prob"])
    env.step(action)
    assert env.unwrapped.step_called == 1


def test_a_wrong_shape_is_an_error_naming_both(any_backend):
    policy = build(any_backend, "GaussianMLPPolicy")
    with pytest.raises(ValueError, match=r"\(1,\).*\(3,\)"):
        policy.get_action(np.zeros(1))
    with pytest.raises(ValueError, match=r"\(4, 1\).*\(3,\)"):
        called(policy, np.zeros((4, 1)))


def test_a_missing_key_is_named(any_backend):
    policy = build(any_backend, "GaussianMLPPolicy", spaces.Dict(goal=VECTOR, state=VECTOR))
    for use in (outputs, called):
        with pytest.raises(ValueError, match=r"lack.*'goal'"):
            use(policy, {"state": np.zeros((1, 3))})


def test_a_cnn_needs_images(any_backend):
    with pytest.raises(ConfigError, match="needs images"):
        build(any_backend, "CategoricalCNNPolicy", VECTOR)


def test_statistics_standardise_boxes_and_leave_images_alone(any_backend):
    space = spaces.Dict(camera=IMAGE, state=VECTOR)
    qf = build(any_backend, "DiscreteMLPQFunction", space, hidden_sizes=(), normalize_obs=True)
    states = np.random.default_rng(0).normal(1000, 5, (40, 3))
    batch = {"camera": WHITE[[0] * 40], "state": states}
    qf.update_obs_statistics(tree.index(batch, slice(10)))
    qf.update_obs_statistics(tree.index(batch, slice(10, None)))
    rows = any_backend.numpy(qf.features(batch))
    assert (rows[:, :-3] == 1).all()
    assert_close(rows[:, -3:], (states - states.mean(0)) / states.std(0), 1e-3)


def test_using_and_training_leave_the_statistics_alone(backend):
    policy = build(backend, "GaussianMLPPolicy", normalize_obs=True)
    policy.update_obs_statistics(np.full((2, 3), 5.0))
    outputs(policy)
    train(policy)
    assert backend.numpy(policy.named_variables()["obs_mean"]).tolist() == [5, 5, 5]
