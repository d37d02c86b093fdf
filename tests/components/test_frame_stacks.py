"""Stacks of colour frames, whose frames become channels."""

import gymnasium
import numpy as np
import pytest

from garage_lite import load_policy, spaces, train
from garage_lite.testing import NoiseEnv
from tests.components.helpers import VECTOR, assert_close, build

STACK = spaces.Box(0, 255, (2, 6, 5, 3), np.uint8)


@pytest.mark.parametrize("order", [(0, 1, 2, 3, 4), (0, 1, 4, 2, 3)], ids=["NHWC", "NCHW"])
def test_a_stack_is_taken_as_its_frames_joined_along_the_channels(any_backend, order):
    stacks = np.random.default_rng(0).integers(256, size=(4, *STACK.shape), dtype=np.uint8)
    given, joined = stacks.transpose(order), np.concatenate([stacks[:, 0], stacks[:, 1]], -1)
    flat = spaces.Image((6, 5, 6), image_format="NHWC")
    expected = build(any_backend, "DiscreteCNNQFunction", flat)
    qf = build(any_backend, "DiscreteCNNQFunction", spaces.Image(given.shape[1:]))
    qf.set_param_values(expected.get_param_values())
    assert_close(qf.get_qval(given), expected.get_qval(joined))
    assert_close(qf.get_qval(given.reshape(4, -1)), expected.get_qval(joined))


def test_is_image_marks_a_stack_alone_or_nested():
    assert spaces.from_gym(STACK, is_image=True) == spaces.Image(STACK.shape)
    marked = spaces.from_gym(spaces.Dict(camera=STACK, joints=VECTOR), is_image=True)
    assert marked == spaces.Dict(camera=spaces.Image(STACK.shape), joints=VECTOR)


def test_a_stack_beside_another_picture_stays_plain_with_a_warning(any_backend):
    frame = spaces.Box(0, 255, (6, 5, 3), np.uint8)
    space = spaces.from_gym(spaces.Dict(frame=frame, stack=STACK), is_image=True)
    with pytest.warns(UserWarning, match=r"declare it as .*Image\(\(2, 6, 5, 3\)\)"):
        build(any_backend, "CategoricalCNNPolicy", space)


@pytest.mark.parametrize("name", ["ppo", "dqn"])
def test_train_gives_gymnasiums_stack_a_cnn(backend_name, name, tmp_path):
    def make():
        env = NoiseEnv(spaces.Box(0, 255, (36, 36, 3), np.uint8), spaces.Discrete(2))
        return gymnasium.wrappers.FrameStackObservation(env, 2)

    config = {"batch_size": 16, "n_envs": 1, "hidden_sizes": [4], "eval_episodes": 0}
    config.update(filters=[(2, 8)], strides=8, compile=False, minibatch_size=8, n_threads=1)
    config.update({"buffer_size": 20, "min_buffer_size": 8} if name == "dqn" else {})
    options = {"backend": backend_name, "seed": 1, "out": tmp_path, "console": False}
    runner = train(name, make, steps=16, config=config, **options)
    policy = load_policy(tmp_path)
    assert policy.observation_space == spaces.Image((2, 36, 36, 3))
    assert (2, 8, 8, 6) in [tuple(each.shape) for each in policy.named_variables().values()]
    if name == "dqn":
        stored = runner.algo.buffer.transitions()
        assert stored.observations.any()
        np.testing.assert_equal(stored.observations[:, 1], stored.next_observations[:, 0])
