import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from garage_lite import EnvSpec, spaces
from garage_lite.algos import MTSAC
from garage_lite.algos.off_policy.minibatch import Minibatch
from garage_lite.core import ConfigError, tabular
from garage_lite.replay_buffer import ReplayBuffer
from tests.algos.off_policy.helpers import ONE_UPDATE, assign, linear, metrics_after
from tests.replay_buffer.helpers import steps_of

#: Observations are nothing but the id.
SPEC = EnvSpec(spaces.Box(0, 1, (2,)), spaces.Box(-1, 1, (1,)))
IDS = np.eye(2, dtype=np.float32)
#: Minus the log-density of a standard normal at 0.
C = math.log(2 * math.pi) / 2


def make(backend, log_stds=(0, -1), **settings):
    """The critics give the tasks 2 and 4, and 3 and 5."""
    policy = linear(backend, "TanhGaussianMLPPolicy", SPEC)
    assign(policy, log_std=0, log_std_kernel=np.array(log_stds)[:, None])
    critics = [linear(backend, "ContinuousMLPQFunction", SPEC, [[2], [4], [0]], b) for b in (0, 1)]
    return MTSAC(SPEC, policy, *critics, **{"n_tasks": 2, **ONE_UPDATE, **settings})


def steps_in(tasks, rewards):
    return steps_of(IDS[tasks], np.zeros((len(tasks), 1), np.float32), rewards, IDS[tasks])


def test_the_losses_use_the_temperature_of_each_transitions_task(backend):
    """Without noise every action is 0, whose log-probability is -C in task 0 and 1 - C in 1."""
    algo = make(backend)
    assign(algo.log_temperature, value=np.log([0.5, 2]))
    seen, zeros = IDS[[0, 1, 1]], np.zeros((3, 1), np.float32)
    rewards, discounts = np.float32([1, 2, 3]), np.float32([0.9, 0.9, 0])
    batch = Minibatch(seen, zeros, rewards, discounts, seen, noise=np.stack([zeros, zeros]))
    batch = backend.tensors(batch)
    targets = np.array([1 + 0.9 * (2 + 0.5 * C), 2 + 0.9 * (4 + 2 * (C - 1)), 3])
    assert_allclose(backend.numpy(algo.targets(batch)), targets, rtol=1e-5)
    errors = np.mean((targets - [2, 4, 4]) ** 2) + np.mean((targets - [3, 5, 5]) ** 2)
    assert backend.numpy(algo.critic_loss(batch).value) == pytest.approx(errors, rel=1e-5)
    loss = algo.policy_loss(batch)
    expected = (-0.5 * C - 2 + 2 * (2 * (1 - C) - 4)) / 3
    assert backend.numpy(loss.value) == pytest.approx(expected, rel=1e-5)
    assert_allclose(backend.numpy(loss.metrics["Entropy"]), [C, C - 1], atol=1e-5)
    expected = (math.log(0.5) * (C + 1) + math.log(2) * C) / 2
    found = backend.numpy(algo.temperature_loss(loss.metrics["Entropy"]))
    assert found == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("tasks", "moves"), [([0, 1], [-0.1, 0.1]), ([1, 1], [0, 0.1])])
def test_each_temperature_follows_its_own_tasks_entropy(backend, tasks, moves):
    """Task 0 has more entropy than the target, and task 1 less. Adam's first step is of lr."""
    algo = make(backend, (0, -5), lr=0.1, minibatch_size=200, min_buffer_size=2)
    algo.learn(steps_in(tasks, [0, 0]))
    algo.log_metrics()
    logged = [tabular.as_dict[f"Temperature/{task}"] for task in (0, 1)]
    tabular.as_dict.clear()
    assert_allclose(np.log(logged), moves, atol=1e-5)
    algo.temperature = 0.3
    assert_allclose(backend.numpy(algo.current_temperature()), [0.3, 0.3], rtol=1e-6)


def test_a_rare_task_fills_half_of_each_minibatch_unless_the_buffer_is_a_plain_one(backend):
    steps, settings = steps_in([0] * 19 + [1], [0] * 20), {"min_buffer_size": 20}
    algo = make(backend, minibatch_size=7, **settings)
    assert (algo.minibatch_size, metrics_after(algo, steps)["AverageQ"]) == (8, 3)
    plain = make(backend, minibatch_size=2000, replay_buffer=ReplayBuffer(SPEC, 20), **settings)
    assert metrics_after(plain, steps)["AverageQ"] == pytest.approx(2.1, abs=0.03)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"n_tasks": 3}, "one-hot id of n_tasks=3"), ({"prioritized": True}, "both balanced")],
)
def test_mistakes_are_refused(backend, settings, message):
    with pytest.raises(ConfigError, match=message):
        make(backend, **settings)
