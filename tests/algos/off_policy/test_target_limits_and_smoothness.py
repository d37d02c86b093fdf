"""Limits on the critics' targets and on TD3's target actions, and CAPS's terms."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from garage_lite import EnvSpec, spaces
from garage_lite.algos.off_policy.caps import CAPS
from garage_lite.core import ConfigError, get_backend
from tests.algos.off_policy.helpers import (
    BOX_SPEC,
    ONE_UPDATE,
    actor_critic,
    linear,
    metrics_after,
)
from tests.replay_buffer.helpers import SCALAR, episode

STEP = episode([1], actions=[[1.0]])


@pytest.mark.parametrize(
    ("limits", "target"),
    [({"max_target": 0.5}, 0.5), ({"min_target": 3}, 3), ({"min_target": 0, "max_target": 2}, 1)],
)
def test_the_critics_targets_are_clipped(backend, limits, target):
    algo = actor_critic(backend, "DDPG", **limits)
    assert metrics_after(algo, STEP)["CriticLoss"] == pytest.approx(target**2)


def test_crossed_limits_are_refused(backend):
    with pytest.raises(ConfigError, match="min_target"):
        actor_critic(backend, "DDPG", min_target=1, max_target=0)


def test_td3s_target_noise_and_limit_can_be_in_the_actions_units(backend):
    spec = EnvSpec(SCALAR, spaces.Box([-0.1, -100], [0.1, 100]))
    algo = actor_critic(backend, "TD3", spec, scale_target_noise=False, target_action_limit=0.4)
    inputs = backend.tensors((np.zeros((2, 1)), np.float32([[1, -1], [-9, 9]])))
    actions = backend.numpy(algo.target_actions(*inputs))
    assert_allclose(actions, [[0.2, -0.2], [-0.4, 0.4]], rtol=1e-5)


def test_it_learns_from_minibatches_that_are_not_its_buffers(backend):
    algo = actor_critic(backend, "DDPG")
    algo.buffer.add(STEP)
    transitions = algo.sample(2)
    algo.replay_on(algo.critic_step, transitions._replace(rewards=3 * transitions.rewards))
    assert (algo.take_metrics()["CriticLoss"], algo.critic_optimizer.steps) == (9, 2)


@pytest.mark.torch
@pytest.mark.parametrize(
    ("weights", "term"),
    [
        ({"temporal_weight": 2}, 2 * math.tanh(0.01)),
        ({"spatial_weight": 3, "spatial_std": 2}, 3 * 0.02 * math.sqrt(2 / math.pi)),
    ],
)
def test_caps_adds_the_distance_between_actions(weights, term):
    """The action is tanh(s / 100), s goes from 0 to 1, and SAC's own loss is about 0."""
    backend = get_backend("torch")
    policy = linear(backend, "TanhGaussianMLPPolicy", BOX_SPEC, kernel=0.01)
    critics = [linear(backend, "ContinuousMLPQFunction", BOX_SPEC) for _ in range(2)]
    settings = ONE_UPDATE | {"minibatch_size": 5000, "temperature": 1e-9} | weights
    algo = CAPS(BOX_SPEC, policy, *critics, **settings)
    assert metrics_after(algo, STEP)["PolicyLoss"] == pytest.approx(term, rel=0.03)
