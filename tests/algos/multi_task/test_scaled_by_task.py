import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from garage_lite import EnvSpec, spaces
from garage_lite.algos import MTPPO, MTTRPO
from garage_lite.core import ConfigError, StepBatch, tree
from garage_lite.envs import GymEnv, MultiTaskEnv
from garage_lite.experiment import LocalRunner
from garage_lite.recipes import make_algorithm
from tests.algos.off_policy.helpers import assign
from tests.algos.on_policy.helpers import linear, make

#: Observations are nothing but the id.
SPEC = EnvSpec(spaces.Box(0, 1, (2,)), spaces.Discrete(2))


def fair_coin(cls, backend, **settings):
    return make(cls, linear(backend, "CategoricalMLPPolicy", SPEC), n_tasks=2, **settings)


def steps_in(tasks, rewards, actions=(0, 1, 0, 1), ends=(1, 1, 1, 1), ids=((1, 0), (0, 1))):
    """Four steps of one env."""
    seen, ends = np.float32(ids)[tasks], np.array(ends, bool)
    columns = {
        "observations": seen,
        "next_observations": seen,
        "actions": np.array(actions),
        "rewards": np.array(rewards, float),
        "terminals": ends,
        "timeouts": np.zeros(4, bool),
        "timesteps": np.append(0, ~ends[:-1]),
    }
    return StepBatch.from_transitions(**tree.index(columns, np.s_[:, None]))


@pytest.mark.parametrize(("cls", "expected"), [(MTPPO, 0.15), (MTTRPO, 0.0)])
def test_the_loss_weighs_tasks_alike_whatever_their_rewards(backend, cls, expected):
    """Task 0 prefers action 1 by 2, and task 1 action 0 by 200. Both become -1 and 1.

    With the ratios 0.5 and 1.5, PPO gains -0.8, 1.2, 0.5 and -1.5, and TRPO -0.5, 1.5, 0.5, -1.5.
    """
    algo = fair_coin(cls, backend, center_adv=True)
    samples = algo.prepare(steps_in([0, 0, 1, 1], [1, 3, 300, 100]))
    assert_allclose(samples.advantages, [-1, 1, 1, -1], rtol=1e-6)
    assert_allclose(samples.returns, [1, 3, 300, 100])
    assign(algo.policy, output_bias=np.log([0.25, 0.75]))
    loss = algo.loss(algo.with_shaped_advantages(backend.tensors(samples)))
    assert backend.numpy(loss.value) == pytest.approx(expected, abs=1e-5)


def test_without_center_adv_the_advantages_stay(backend):
    samples = fair_coin(MTPPO, backend).prepare(steps_in([0, 0, 1, 1], [1, 3, 300, 100]))
    assert_allclose(samples.advantages, [1, 3, 300, 100])


def test_each_tasks_rewards_are_divided_by_the_spread_of_its_own_returns(backend):
    """The running returns are 2 and 1 + 4 in task 0, and 100 and 50 + 250 in task 1."""
    algo = fair_coin(MTPPO, backend, normalize_rewards=True, discount=0.5, reward_scale=3)
    steps = steps_in([0, 0, 1, 1], [2, 4, 100, 250], ends=[0, 1, 0, 1])
    assert_allclose(algo.training_rewards(steps)[:, 0], [4, 8, 3, 7.5])
    # Task 1 has then seen the returns 100, 300, 200, 200, 200 and 200.
    later = algo.clone().training_rewards(steps_in([1] * 4, [200] * 4))
    assert_allclose(later, 3 * 200 / math.sqrt(20_000 / 6))


def test_an_id_that_a_wrapper_has_rescaled_is_refused(backend):
    with pytest.raises(ConfigError, match="no one-hot id"):
        fair_coin(MTPPO, backend).learn(steps_in([0] * 4, [0] * 4, ids=[[0.7, -0.7]]))


@pytest.mark.torch
@pytest.mark.parametrize("config", [{}, {"recurrent": "gru", "sequence_length": 2}])
def test_the_runner_takes_a_list_of_envs(config):
    envs = ["CartPole-v1"] * 3
    spec = GymEnv(MultiTaskEnv(envs, one_hot=True)).spec
    config = {"n_tasks": 3, "hidden_sizes": [4], "compile": False, "update_epochs": 1, **config}
    algo, runner = make_algorithm("mtppo", spec, backend="torch", config=config), LocalRunner()
    for env, options, message in [
        (envs[:2], {}, "the env has 2"),
        (MultiTaskEnv(envs), {}, "must see the task"),
        (envs, {"eval_env": envs}, "eval_env must be one env"),
    ]:
        with pytest.raises(ConfigError, match=message):
            runner.setup(algo, env, **options)
    runner.setup(algo, envs)
    runner.train(1, 12)
    assert runner.obtain_steps(3).observations[0, :, 4:].tolist() == np.eye(3).tolist()
