import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import garage_lite
from garage_lite import EnvSpec, spaces
from garage_lite.core import ConfigError
from garage_lite.experiment import LocalRunner
from garage_lite.recipes import make_algorithm
from garage_lite.replay_buffer import ReplayBuffer
from garage_lite.sampler import LocalSampler
from tests.algos.off_policy.helpers import (
    BOX_SPEC,
    CONTINUOUS,
    actor_critic,
    blank,
    linear,
    metrics_after,
    q_learner,
)
from tests.replay_buffer.helpers import SPEC, episode, steps_of
from tests.sampler.helpers import Constant, Counter

LOG_2 = math.log(2)
#: For terminal steps with rewards 1 and 3, where the networks give zeros.
LOSSES_AND_PRIORITIES = {
    "DQN": ([0.5, 2.5], [1, 3]),
    "QRDQN": ([0.5, 2.5], [0.5, 2.5]),
    "Rainbow": ([LOG_2, LOG_2], [LOG_2, 0.75 * math.log(1.5) + 0.25 * math.log(0.5)]),
    "DDPG": ([1, 9], [1, 3]),
    "TD3": ([2, 18], [1, 3]),
    "SAC": ([2, 18], [1, 3]),
}


@pytest.mark.parametrize("name", LOSSES_AND_PRIORITIES)
def test_losses_are_weighted_and_errors_become_priorities(backend, name):
    """At priorities 1/3 and 1, a minibatch holds the first step once and the second three times."""
    losses, priorities = LOSSES_AND_PRIORITIES[name]
    algo = blank(backend, name, prioritized=True, priority_alpha=1, priority_beta={"start": 1})
    actions = [[0.0]] if name in CONTINUOUS else [0]
    algo.buffer.add(episode([1], actions=actions, terminal=True))
    algo.buffer.update_priorities(algo.buffer.transitions().ids, [1 / 3])
    algo.learn(episode([3], actions=actions, terminal=True), progress=0.5)
    loss = algo.take_metrics()["CriticLoss" if name in CONTINUOUS else "Loss"]
    assert loss == pytest.approx((losses[0] + 3 * losses[1] / math.sqrt(3)) / 4, rel=1e-5)
    assert_allclose(algo.buffer.probabilities(), np.divide(priorities, sum(priorities)), rtol=1e-5)


@pytest.mark.parametrize("name", ["DQN", "DDPG"])
def test_training_divides_pixels_by_255_once(backend, name):
    """The Q-function sums four pixels, so a white frame is worth 4 and its target 1 + 0.9 * 4."""
    space = spaces.Image((2, 2, 1), image_format="NHWC")
    convolution = {"filters": ((1, 1),), "strides": 1, "hidden_w_init": "ones"}
    if name == "DQN":
        spec, loss = EnvSpec(space, SPEC.action_space), 0.6**2 / 2
        algo = q_learner(name, linear(backend, "DiscreteCNNQFunction", spec, 1, **convolution))
    else:
        spec, loss = EnvSpec(space, BOX_SPEC.action_space), 0.6**2
        policy = {"kernel": 0.25, "bias": -1, **convolution}  # Acts 0 on a white frame.
        critics = [{"kernel": 1, **convolution}]
        algo = actor_critic(backend, name, spec, policy=policy, critics=critics)
    white = space.zeros(1) + 255
    metrics = metrics_after(algo, steps_of(white, spec.action_space.zeros(1), [1], white))
    assert metrics["AverageQ"] == pytest.approx(4)
    assert metrics.get("Loss", metrics.get("CriticLoss")) == pytest.approx(loss, rel=1e-4)


@pytest.mark.parametrize("n_envs", [1, 4, 12])
def test_the_replay_ratio_does_not_depend_on_n_envs(backend, n_envs):
    algo = blank(backend, "DQN", min_buffer_size=11, train_every=3)
    runner = LocalRunner(console=False)
    runner.setup(algo, Counter(), n_envs=n_envs)
    runner.train(2, 24)
    assert runner.total_env_steps == 48
    assert algo.optimizer.steps == len(range(12, 49, 3))


def test_the_warm_up_acts_at_random_and_does_not_learn(backend):
    algo = blank(backend, "DQN", min_buffer_size=3, epsilon=0.25)
    assert metrics_after(algo, episode([1, 1])) == {}
    assert algo.exploration(0.0).epsilon == 1
    algo.learn(episode([1]))
    assert (algo.optimizer.steps, algo.exploration(0.0).epsilon) == (1, 0.25)


@pytest.mark.parametrize(("n_envs", "reloads"), [(1, ()), (4, (4, 12, 16, 20, 28))])
def test_the_target_is_copied_every_so_many_env_steps(backend, n_envs, reloads):
    algo = blank(backend, "DQN", lr=0.1, train_every=4, target_update_every=12)
    sampler, copies = LocalSampler(Counter(), n_envs=n_envs), []
    for env_steps in range(4, 41, 4):
        online, lagging = algo.qf.get_param_values(), algo.target_qf.get_param_values()
        algo.learn(sampler.obtain_steps(Constant(), 4))
        if (algo.target_qf.get_param_values() != lagging).any():
            assert_array_equal(algo.target_qf.get_param_values(), online)
            copies.append(env_steps)
        if env_steps in reloads:
            algo = pickle.loads(pickle.dumps(algo))
    assert copies == [12, 24, 36]
    assert algo.optimizer.steps == 10


def test_a_buffer_of_ones_own_is_used_and_copied(backend):
    buffer = ReplayBuffer(SPEC, 7, prioritized=True)
    buffer.add(episode([1, 2]))
    algo = blank(backend, "DQN", replay_buffer=buffer, min_buffer_size=2)
    assert (algo.buffer, algo.buffer_size, algo.prioritized) == (buffer, 7, True)
    assert not algo.is_warming_up
    assert_array_equal(pickle.loads(pickle.dumps(algo)).buffer.transitions().rewards, [1, 2])


def test_a_goal_env_gets_hindsight_and_resumes_with_it(backend_name, tmp_path):
    config = {"hidden_sizes": (4,), "compile": False, "min_buffer_size": 8, "minibatch_size": 8}
    config.update(n_envs=2, batch_size=16, train_every=8, gradient_steps=1, eval_episodes=0)
    options = {"backend": backend_name, "steps": 16, "seed": 1, "console": False}
    garage_lite.train("dqn", "garage_lite/BitFlipping-v0", out=tmp_path, config=config, **options)
    buffer = garage_lite.resume(tmp_path, steps=32, console=False).algo.buffer
    assert len(buffer) == 32
    assert (buffer.transitions().rewards == -1).all()
    assert (buffer.sample(100).rewards == 0).any()


def test_bad_settings_are_refused(backend):
    with pytest.raises(ConfigError, match="learning would never start"):
        blank(backend, "DQN", min_buffer_size=101)
    with pytest.raises(ConfigError, match="replay_buffer must be"):
        blank(backend, "DQN", replay_buffer=[])
    with pytest.raises(ConfigError, match="replay_buffer"):
        blank(backend, "DQN", replay_buffer=ReplayBuffer(BOX_SPEC, 10))
    with pytest.raises(ConfigError, match="recurrent"):
        make_algorithm("sac", BOX_SPEC, backend=backend.name, config={"recurrent": "gru"})


@pytest.mark.torch
def test_a_change_to_one_exploration_does_not_reach_the_next():
    algo = blank(get_backend("torch"), "DQN", epsilon=0.5)
    algo.explore().epsilon /= 2
    assert algo.explore().epsilon == 0.5
