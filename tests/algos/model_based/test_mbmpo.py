"""MB-MPO on members whose best actions are known."""

import time

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import garage_lite
from garage_lite.algos import MBMPO
from garage_lite.core import ConfigError, EpisodeBatch, StepType
from garage_lite.core.backend import backend_module
from garage_lite.envs import GymEnv
from garage_lite.experiment import LocalRunner, load_policy
from garage_lite.np.baselines import ZeroBaseline
from garage_lite.recipes import prepare
from garage_lite.spaces import Box
from tests.algos.meta.helpers import gaussian_policy, mean_of
from tests.algos.model_based.helpers import LinearSystem, linear_reward, read_rows, tiny_model_based


class Still(gymnasium.Env):
    """Stays at 0, pays nothing, and tells each action in its info."""

    observation_space = Box(-np.inf, np.inf, (1,))
    action_space = Box(-np.inf, np.inf, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), 0.0, False, False, {"action": float(action[0])}


SPEC = GymEnv(Still, max_episode_length=3).spec


def on_targets(cls, backend_name, targets, init_std=1.0, **settings):
    """The policy is N(0, init_std²). Member k goes from 0 to targets[k], and pays -(a - that)²."""
    dynamics = backend_module(backend_name, "dynamics").MLPDynamicsEnsemble(
        SPEC,
        num_models=len(targets),
        hidden_sizes=(),
        reward_fn=lambda b, before, actions, after: -b.square(actions - after)[:, 0],
        terminal_fn=lambda b, before, actions, after: after[:, 0] > 1e9,
    )
    dynamics.set_param_values([*np.zeros(2 * len(targets)), *targets])
    dynamics.add(*np.zeros((3, 4, 1)))
    policy = gaussian_policy(
        backend_name, SPEC, hidden_sizes=(), init_std=init_std, learn_std=False
    )
    settings = {"inner_lr": 0.1, "center_adv": False, "horizon": 1, "compile": False, **settings}
    return cls(SPEC, policy, ZeroBaseline(SPEC), dynamics, **settings)


def two_episodes(actions, rewards):
    zeros = np.zeros((2, 1), np.float32)
    return EpisodeBatch(
        env_spec=SPEC,
        observations=zeros,
        last_observations=zeros,
        actions=np.float32(actions)[:, None],
        rewards=np.float64(rewards),
        step_types=np.full(2, StepType.TIMEOUT),
        lengths=np.ones(2, int),
        env_infos={},
        agent_infos={},
    )


class WithGivenEpisodes(MBMPO):
    def play_members(self, param_values=None):
        if param_values is None:
            return [two_episodes([2, -2], [2, 0]), two_episodes([2, -2], [0, 4])]
        assert_allclose(param_values[:, 1], [0.2, -0.4], atol=1e-6)
        return [two_episodes([1.2, -0.8], [3, 1]), two_episodes([0.6, -1.4], [1, 5])]


def test_the_loss_and_the_step_on_a_case_worked_by_hand(backend_name):
    """The inner slopes, mean(A a), are 2 and -4, so the members' means are 0.2 and -0.4.

    The curvatures, mean(A (a² - 1)), are 3 and 6, so those means move 1.3 and 1.6 times as far as
    the policy's. The slopes there are 1 and -2, and the meta-gradient is (1.3 - 3.2) / 2.
    """
    algo = on_targets(WithGivenEpisodes, backend_name, [0, 0], max_kl=1e-4, cg_iterations=1)
    algo.meta_step()
    metrics, moved = algo.take_metrics(), mean_of(algo.policy)
    assert metrics["Loss"] == pytest.approx(-(3 + 1 + 1 + 5) / 4)
    assert metrics["GradNorm"] == pytest.approx(0.95, rel=1e-5)
    assert metrics["KL"] == pytest.approx((1.3**2 + 1.6**2) / 2 * moved**2 / 2, rel=0.01)
    assert moved == pytest.approx(-((2e-4 / (2.125 + algo.cg_damping)) ** 0.5), rel=1e-3)
    returns = [metrics[f"Imagined/{stage}AdaptationReturn"] for stage in ("Pre", "Post")]
    assert returns == [1.5, 2.5]


@pytest.mark.parametrize(("inner_steps", "share_of_way"), [(1, 0.2), (2, 0.36)])
def test_task_k_is_member_k(backend_name, inner_steps, share_of_way):
    """Each inner step takes the mean a fifth of the way to that member's target."""
    targets = np.array([2.0, -2.0, 0.0])
    settings = {"rollouts_per_member": 1500, "inner_steps": inner_steps}
    algo = on_targets(MBMPO, backend_name, targets, **settings)
    assert_allclose(algo.adapted_param_values()[:, 1], share_of_way * targets, atol=0.07)
    assert mean_of(algo.policy) == 0


class Collecting(MBMPO):
    """Its adapted policies act 10, 20 and 30. It keeps the real steps, and only fits the model."""

    info_keys = ("action",)

    def adapted_param_values(self):
        return np.float32([[0, 10], [0, 20], [0, 30]])

    def learn(self, steps, progress=0.0):
        self.batches.append(steps)
        self.dynamics.fit(steps)


def collected(batch_size, n_epochs=2, sampler=None, **settings):
    algo = on_targets(Collecting, "torch", [0, 0, 0], init_std=1e-3, **settings)
    algo.batches, runner = [], LocalRunner(console=False)
    runner.setup(algo, GymEnv(Still, max_episode_length=3), n_envs=2, sampler=sampler)
    runner.train(n_epochs, batch_size)
    runner.close()
    assert (runner.total_env_steps, mean_of(algo.policy)) == (n_epochs * batch_size, 0)
    return algo.batches


@pytest.mark.torch
@pytest.mark.parametrize("sampler", ["local", "multiprocessing"])
def test_the_adapted_policies_share_the_real_steps_once_there_is_a_model(sampler):
    first, second = collected(12, sampler=sampler)
    assert not first.actions.round().any()
    turns = second.actions.round().reshape(3, 4)
    assert sorted(turns.tolist()) == [[10] * 4, [20] * 4, [30] * 4]
    assert_allclose(second.env_infos["action"], second.actions[..., 0])
    assert_array_equal(second.timesteps[:, 0], [0, 1, 2] * 2)
    assert_array_equal(second.timeouts, second.timesteps == 2)


@pytest.mark.torch
def test_every_member_gets_turns_in_small_batches_and_they_are_paced(monkeypatch):
    pauses = []
    monkeypatch.setattr(time, "monotonic", lambda: 0.0)
    monkeypatch.setattr(time, "sleep", pauses.append)
    batches = collected(2, n_epochs=16, simulation_sleep=0.5)
    assert {round(batch.actions.mean()) for batch in batches[1:]} == {10, 20, 30}
    assert pauses == [0.5] * 16


@pytest.mark.torch
def test_few_real_steps_give_a_good_ordinary_policy(tmp_path):
    config = {
        **{"model_hidden_sizes": (), "model_lr": 0.03, "num_models": 3},
        **{"hidden_sizes": (), "normalize_obs": False, "discount": 0.9, "cg_iterations": 3},
        **{"horizon": 5, "rollouts_per_member": 60, "meta_steps": 6, "batch_size": 50},
        "reward_fn": linear_reward,
    }
    options = {"steps": 200, "seed": 1, "console": False}
    runner = garage_lite.train("mb-mpo", LinearSystem, out=tmp_path, config=config, **options)
    stored = load_policy(tmp_path)
    assert_array_equal(stored.get_param_values(), runner.policy.get_param_values())
    assert stored.get_action([1.0], deterministic=True)[0] == pytest.approx(-0.59, abs=0.15)
    assert [row["TotalEnvSteps"] for row in read_rows(tmp_path)] == ["50", "100", "150", "200"]


@pytest.mark.torch
@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"meta_batch_size": 4}, "meta_batch_size"),
        ({"asynchronous": True}, "asynchronous"),
        ({"recurrent": "gru"}, "without memory"),
    ],
)
def test_what_it_would_not_obey_is_refused(tmp_path, setting, message):
    with pytest.raises(ConfigError, match=message):
        prepare("mb-mpo", "Pendulum-v1", out=tmp_path, config=tiny_model_based("mb-mpo") | setting)
