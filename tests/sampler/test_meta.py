import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from garage_lite.components.stacking import takes_stacked_weights
from garage_lite.core import ConfigError, NonFiniteError, tree
from garage_lite.core.backend import backend_module
from garage_lite.envs import GymEnv, TaskDistribution
from garage_lite.np import policies
from garage_lite.sampler import MAMLSampler
from garage_lite.spaces import Box, Dict, Discrete, Image, MultiBinary, Tuple
from garage_lite.testing import NoiseEnv
from tests.algos.meta.helpers import POINT
from tests.components.test_subclasses import harmless
from tests.sampler.parallel.helpers import check_that_each_task_gets_its_own_weights

VECTOR = Box(-1, 1, (3,))


@pytest.mark.parametrize(
    "options", [{}, {"sampler": "multiprocessing", "n_workers": 2}], ids=["local", "processes"]
)
def test_each_task_gets_its_own_weights(options):
    check_that_each_task_gets_its_own_weights(**options)


@pytest.mark.parametrize(
    ("name", "observations", "actions", "settings"),
    [
        ("GaussianMLP", VECTOR, Box(-9, 9, (2, 2)), {"adaptive_std": True, "normalize_obs": True}),
        ("GaussianMLP", Discrete(3), VECTOR, {"hidden_sizes": (), "learn_std": False}),
        ("TanhGaussianMLP", VECTOR, VECTOR, {"layer_normalization": True}),
        ("CategoricalMLP", Dict(x=VECTOR, action_mask=MultiBinary(3)), Discrete(3), {}),
        ("JointMLP", VECTOR, Tuple([Discrete(2), Box(-9, 9, (1, 2))]), {}),
        ("GaussianGRU", VECTOR, VECTOR, {"hidden_dim": 3}),
        ("GaussianCNN", Image((5, 5, 1)), VECTOR, {"filters": ((2, 3),), "strides": 1}),
    ],
)
@pytest.mark.parametrize("backend_name", ["np", pytest.param("torch", marks=pytest.mark.torch)])
def test_a_task_is_played_as_its_own_policy_would(
    backend_name, name, observations, actions, settings
):
    sizes = {"meta_batch_size": 3, "envs_per_task": 2, "rollouts_per_meta_task": 2}
    sampler = MAMLSampler(NoiseEnv(observations, actions), **sizes)
    cls = getattr(backend_module(backend_name, "policies"), f"{name}Policy")
    policy = cls(sampler.spec, **{"hidden_sizes": (4,), **settings})
    start = policy.get_param_values()
    rows = start + np.random.default_rng(0).normal(0, 0.3, (2, len(start)))
    batches = sampler.obtain_task_episodes(policy, [1.0, -1.0], rows)
    assert_array_equal(policy.get_param_values(), start)
    for row, batch in zip(rows, batches, strict=True):
        policy.set_param_values(row)
        for episode in batch.split():
            expected = policy.infer("dist_info", tree.index(episode.observations, None))
            for key, values in episode.agent_infos.items():
                assert_allclose(values, expected[key][0], atol=1e-5)


@pytest.mark.parametrize(
    "options", [{}, {"sampler": "multiprocessing", "n_workers": 1}], ids=["local", "processes"]
)
def test_added_and_frozen_variables_do_not_shift_a_tasks_weights(backend, options):
    with MAMLSampler(POINT, meta_batch_size=2, rollouts_per_meta_task=1, **options) as sampler:
        policy = harmless(backend)(sampler.spec)
        assert takes_stacked_weights(policy)
        for frozen in ([], ["hidden_0_kernel"]):
            backend.set_trainable(policy, False, frozen)
            rows = np.random.default_rng(0).normal(0, 0.3, (2, len(policy.get_param_values())))
            batches = sampler.obtain_task_episodes(policy, sampler.sample_tasks(), rows)
            for row, batch in zip(rows, batches, strict=True):
                policy.set_param_values(row)
                expected = policy.get_actions(batch.observations)[1]["mean"]
                assert_allclose(batch.agent_infos["mean"], expected, atol=1e-5)


def test_all_tasks_act_in_one_call(monkeypatch):
    shapes, act = [], policies.GaussianMLPPolicy.act

    def counting(self, observations, *args, **kwargs):
        shapes.append(observations.shape)
        return act(self, observations, *args, **kwargs)

    monkeypatch.setattr(policies.GaussianMLPPolicy, "act", counting)
    sampler = MAMLSampler(POINT, meta_batch_size=4, envs_per_task=3, rollouts_per_meta_task=3)
    policy, tasks = policies.GaussianMLPPolicy(sampler.spec), sampler.sample_tasks()
    sampler.obtain_task_episodes(policy, tasks)
    sampler.obtain_task_episodes(policy, tasks, [policy.get_param_values()] * 4)
    assert shapes == [(12, 2)] * 20 + [(4, 3, 2)] * 20


def test_a_trial_keeps_its_task_across_batches():
    sampler = MAMLSampler(POINT, meta_batch_size=2, episodes_per_trial=2)
    still = policies.GaussianMLPPolicy(sampler.spec, output_w_init="zeros", init_std=1e-6)

    def distances(*xs):
        steps, returns = sampler.obtain_trial_steps(still, [{"goal": [x, 0]} for x in xs], 60)
        return -steps.rewards.round(3), returns.round(2).tolist()

    first, returns = distances(1, 2)
    assert (first.tolist(), returns) == ([[1, 2]] * 30, [])
    second, returns = distances(3, 4)
    assert second.tolist() == [[1, 2]] * 10 + [[3, 4]] * 20
    assert (returns, sampler.total_env_steps) == ([[-20, -20], [-40, -40]], 120)


def test_a_nan_names_its_env():
    class Broken(gymnasium.Wrapper):
        def step(self, action):
            observation, reward, *rest = super().step(action)
            return observation, np.nan if self.unwrapped._task < 0 else reward, *rest

    sampler = MAMLSampler(Broken(NoiseEnv(VECTOR, VECTOR)), meta_batch_size=2, envs_per_task=2)
    with pytest.raises(NonFiniteError, match=r"reward is NaN in env [23], step 1 "):
        sampler.obtain_task_episodes(policies.GaussianMLPPolicy(sampler.spec), [1.0, -1.0])


def test_bad_input_is_refused():
    with pytest.raises(ConfigError, match="lacks sample_tasks"):
        MAMLSampler("CartPole-v1")
    with pytest.raises(ConfigError, match="n_envs is 7"):
        MAMLSampler(POINT, meta_batch_size=2, n_envs=7)
    sampler = MAMLSampler(TaskDistribution(GymEnv(POINT)), meta_batch_size=2, n_envs=4)
    assert sampler.envs_per_task == 2
    policy, tasks = policies.GaussianMLPPolicy(sampler.spec), sampler.sample_tasks()
    with pytest.raises(ConfigError, match="not 4"):
        sampler.obtain_task_episodes(policy, tasks * 2)
    with pytest.raises(ConfigError, match="for each task"):
        sampler.obtain_task_episodes(policy, tasks, policy.get_param_values())
    with pytest.raises(ConfigError, match="episodes_per_trial"):
        sampler.obtain_trial_steps(policy, tasks, 8)
