"""What both parallel samplers share, tried on the one that needs no cluster."""

import os
import pickle
import signal
import sys
import threading
import time
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

from garage_lite.core import ConfigError, NonFiniteError, StateError
from garage_lite.envs import GymEnv
from garage_lite.np.policies import CategoricalMLPPolicy
from garage_lite.sampler import EpsilonGreedy, LocalSampler, MultiprocessingSampler, WorkerError
from tests.sampler.helpers import (
    Constant,
    Counter,
    Faulty,
    Nested,
    Noisy,
    Remembering,
    Unsavable,
    assert_same,
)
from tests.sampler.parallel import helpers
from tests.sampler.parallel.helpers import LastActs, Telling, Troubled, collect_everything


def two_workers(env, **options):
    return MultiprocessingSampler(env, **{"n_envs": 3, "n_workers": 2, "seed": 1, **options})


@pytest.fixture
def policy():
    return CategoricalMLPPolicy(GymEnv(Noisy()).spec)


def test_one_worker_gives_the_local_run(policy):
    with two_workers(Noisy(), n_workers=1) as sampler:
        expected = collect_everything(LocalSampler(Noisy(), n_envs=3, seed=1), policy)
        np.testing.assert_equal(collect_everything(sampler, policy), expected)


def test_workers_steps_are_joined_side_by_side():
    with two_workers(Nested) as sampler:
        local = LocalSampler(Nested, n_envs=3)
        for size in (21, 3):
            steps = sampler.obtain_steps(Constant(), size)
            assert_same(steps, local.obtain_steps(Constant(), size))
        assert steps.observations["b"][1].dtype == np.uint8
        assert sampler.take_scores() == local.take_scores()
        assert len(sampler.obtain_episodes(Constant(), n_episodes=4).lengths) == 4
        explored = sampler.obtain_steps(Constant(), 90, exploration=EpsilonGreedy(1)).actions
        assert explored.any(axis=0).all()


def test_a_seed_repeats_a_run_and_a_state_continues_it(policy):
    with two_workers(Telling) as sampler, two_workers(Telling) as again:
        states, results = [], []
        for _ in range(2):
            states.append(sampler.get_state())
            results.append(collect_everything(sampler, policy))
        np.testing.assert_equal(collect_everything(again, policy), results[0])
        again.close()
        assert again.get_state()["total_env_steps"] == states[1]["total_env_steps"]
        np.testing.assert_equal(collect_everything(again, policy), results[1])
    for name in ("rewards", "observations"):
        assert len(np.unique(results[0][0][name][0])) == 3
    with two_workers(Telling, seed=2) as other:
        assert not np.isin(other.obtain_steps(policy, 9).rewards, results[0][0]["rewards"]).any()
        for state, expected in zip(states, results, strict=True):
            other.set_state(pickle.loads(pickle.dumps(state)))
            np.testing.assert_equal(collect_everything(other, policy), expected)


def test_a_policys_memory_outlasts_new_weights_and_a_restore():
    policy = Remembering()
    with two_workers(Counter(5, action_space=spaces.Box(-99, 99, (1,)))) as sampler:
        for _ in range(3):
            state = sampler.get_state()
            policy.offset += 10
            steps = sampler.obtain_steps(policy, 6)
            np.testing.assert_array_equal(
                steps.actions[..., 0], steps.timesteps + 1 + policy.offset
            )
        sampler.set_state(state)
        assert_same(sampler.obtain_steps(policy, 6), steps)


def test_copies_of_a_policy_draw_numbers_of_their_own():
    class Drawing:
        rng = None

        def get_action(self, observation):
            self.session = threading.Lock()  # What cannot be pickled is left out of the state.
            return [self.rng.random()], {}

    policy = Drawing()
    policy.rng = np.random.default_rng(0)
    with two_workers(Counter(action_space=spaces.Box(0, 1, (1,)))) as sampler:
        first, state = sampler.obtain_steps(policy, 6), sampler.get_state()
        second = sampler.obtain_steps(policy, 6)
        assert len(np.unique([first.actions, second.actions])) == 12
        sampler.set_state(state)
        assert_same(sampler.obtain_steps(policy, 6), second)


def test_only_the_changed_parts_of_a_policy_are_sent_again():
    class Counting:
        n_loads = 0

        def __setstate__(self, state):
            type(self).n_loads += 1

        def __getstate__(self):
            return "state"

    class Reporting(Constant):
        def get_action(self, observation):
            return self.action, {"n_loads": self.part.n_loads}

    policy = Reporting()
    policy.part = Counting()
    with two_workers(Counter, n_workers=1) as sampler:
        for policy.action in (0, 1, 0):
            episodes = sampler.obtain_episodes(policy, n_episodes=1)
            assert episodes.actions.tolist() == [policy.action] * 3
            assert episodes.agent_infos["n_loads"].tolist() == [1] * 3
        policy.part = threading.Lock()
        with pytest.raises(StateError, match="policy cannot be sent to the workers"):
            sampler.obtain_steps(policy, 3)


def test_an_id_that_was_registered_here_works_there(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Counter-v0", Counter, kwargs={"length": 7})
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    with two_workers(spec.id, n_workers=1) as sampler:
        assert sampler.play(Constant(), 1) == [(7, 7)]


def test_n_envs_and_n_workers_fit_each_other():
    with MultiprocessingSampler(Counter, n_workers=2) as sampler:
        assert (sampler.n_envs, list(sampler.envs_per_worker)) == (2, [1, 1])
    with pytest.warns(UserWarning, match="set n_envs=4"):
        sampler = MultiprocessingSampler(Counter, n_envs=1, n_workers=4)
    with sampler:
        assert (sampler.n_envs, sampler.n_workers) == (1, 1)


def test_a_restore_that_cannot_be_exact_warns_here():
    with two_workers(Unsavable, n_workers=1) as sampler:
        sampler.obtain_steps(Constant(), 3)
        with pytest.warns(UserWarning, match="Worker 0.*new episodes.*Unsavable"):
            sampler.set_state(sampler.get_state())
        assert not sampler.obtain_steps(Constant(), 3).timesteps.any()


def test_what_cannot_be_shared_out_is_refused():
    with pytest.raises(ConfigError, match="vector env"):
        two_workers(SyncVectorEnv([Counter]))
    with pytest.raises(ConfigError, match=r"Worker 0.*Did you mean 'CartPole-v1'"):
        two_workers("CartPol-v1", n_workers=1)
    with pytest.raises(ConfigError, match="timeout must be"):
        two_workers(Counter, timeout=0)


def test_an_env_that_raises_gives_its_traceback(new_children):
    with two_workers(Troubled(helpers.divide_by_zero)) as sampler:
        with pytest.raises(WorkerError) as caught:
            sampler.obtain_steps(LastActs(), 12)
        for part in ("Worker 1 (env 2)", "return 1 / 0", "ZeroDivisionError", "env 2, step 3"):
            assert part in str(caught.value)
        assert not new_children()
        with pytest.warns(UserWarning, match="new episodes"):
            assert not sampler.obtain_steps(Constant(), 3).timesteps.any()


def test_our_own_errors_keep_their_type():
    with pytest.raises(NonFiniteError, match=r"Worker 0.*reward is NaN in env 0, step 3"):
        two_workers(Faulty("reward", np.nan), n_workers=1).obtain_steps(Constant(), 12)


def test_a_hung_worker_times_out():
    sampler = two_workers(Troubled(helpers.freeze), timeout=1)
    with pytest.raises(WorkerError, match=r"Worker 1 \(env 2\) timed out"):
        sampler.obtain_steps(LastActs(), 12)


def test_a_long_batch_and_a_slow_start_do_not_time_out():
    class Slow(Counter):
        def __init__(self):
            super().__init__()
            time.sleep(1.2)

        def reward(self):
            time.sleep(0.02)
            return 1.0

    with MultiprocessingSampler(Slow, n_workers=1, timeout=1) as sampler:
        assert len(sampler.obtain_steps(Constant(), 75)) == 75


def test_a_killed_worker_is_replaced():
    with two_workers(lambda: GymEnv(Telling()), max_retries=1) as sampler:
        first = sampler.obtain_steps(Constant(), 3)
        kept, killed = helpers.worker_pids(sampler)
        sampler.obtain_steps(Constant(), 3)
        os.kill(killed, signal.SIGKILL)
        with pytest.warns(UserWarning, match=r"Worker 1 \(env 2\) died \(signal 9.*retry 1 of 1"):
            steps = sampler.obtain_steps(Constant(), 3)
        assert steps.timesteps.tolist() == [[1, 1, 0]]
        assert steps.observations[0, 2] != first.observations[0, 2]
        assert helpers.worker_pids(sampler)[0] == kept


@pytest.mark.parametrize(
    ("trouble", "cause"), [(helpers.crash, "signal 9"), (lambda: sys.exit(3), "exit code 3")]
)
def test_retries_are_bounded(trouble, cause):
    sampler = two_workers(Troubled(trouble), max_retries=1)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with pytest.raises(WorkerError, match=f"Worker 1 .* died .{cause}.*max_retries=1"):
            sampler.obtain_steps(LastActs(), 12)
    assert ["is replaced" in str(warning.message) for warning in caught] == [True]
