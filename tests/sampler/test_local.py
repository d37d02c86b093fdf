import copy
import pickle

import numpy as np
import pytest
from gymnasium import spaces

from garage_lite import StepType
from garage_lite.core import ConfigError, Score, StateError, set_seed
from garage_lite.envs import GymEnv
from garage_lite.envs.wrappers import make_atari
from garage_lite.np.policies import CategoricalMLPPolicy, GaussianMLPPolicy
from garage_lite.sampler import LocalSampler
from tests.sampler.helpers import (
    Constant,
    Counter,
    Frames,
    Nested,
    Noisy,
    Unsavable,
    assert_same,
    in_turn,
)


@pytest.mark.parametrize("terminal", [True, False])
def test_fragments_go_on_where_the_last_ended(terminal):
    sampler = LocalSampler(Counter(terminal=terminal), n_envs=2)
    first, second = (sampler.obtain_steps(Constant(), 8) for _ in range(2))
    assert first.observations[..., 0].T.tolist() == [[0, 1, 2, 0]] * 2
    assert second.timesteps.T.tolist() == [[1, 2, 0, 1]] * 2
    assert second.next_observations[..., 0].T.tolist() == [[2, 3, 1, 2]] * 2
    assert second.terminals[:, 0].tolist() == [False, terminal, False, False]
    assert second.timeouts[:, 0].tolist() == [False, not terminal, False, False]
    assert sampler.take_scores() == [Score(3.0, 3)] * 4
    assert sampler.take_scores() == []
    assert sampler.total_env_steps == 16


def test_batch_size_is_rounded_up_to_whole_rows():
    assert LocalSampler(Counter, n_envs=3).obtain_steps(Constant(), 7).rewards.shape == (3, 3)


@pytest.mark.parametrize(("limit", "last"), [(2, StepType.TIMEOUT), (3, StepType.TERMINAL)])
def test_a_time_limit_is_terminal_only_if_the_env_says_so(limit, last):
    sampler = LocalSampler(GymEnv(Counter(3), max_episode_length=limit))
    episodes = sampler.obtain_episodes(Constant(), n_episodes=2)
    assert episodes.step_types.tolist() == [StepType.FIRST, *[StepType.MID] * (limit - 2), last] * 2
    assert episodes.last_observations.tolist() == [[limit]] * 2


def test_final_observations_belong_to_their_own_envs():
    sampler = LocalSampler(in_turn(Counter(4), Counter(2), Counter(3)), n_envs=3)
    steps = sampler.obtain_steps(Constant(), 36)
    np.testing.assert_array_equal(steps.next_observations, steps.observations + 1)


def test_episodes_are_whole_and_cover_the_batch_size():
    sampler = LocalSampler(Noisy, n_envs=3)
    sampler.obtain_steps(Constant(), 3)
    episodes = sampler.obtain_episodes(CategoricalMLPPolicy(sampler.spec), 40)
    assert 40 <= episodes.lengths.sum() < 40 + 3 * 8
    np.testing.assert_array_equal(episodes.observations[:, 0].astype(int), episodes.timesteps)
    np.testing.assert_array_equal(episodes.env_infos["t"], episodes.timesteps + 1)
    assert episodes.terminals.sum() == len(episodes.lengths)
    assert episodes.agent_infos["prob"].shape == (episodes.lengths.sum(), 2)
    assert sampler.total_env_steps == 3 + episodes.lengths.sum()


def test_short_episodes_are_not_favoured():
    sampler = LocalSampler(in_turn(Counter(1), Counter(100)), n_envs=2)
    assert np.mean([score.value for score in sampler.play(Constant(), 2)]) == 50.5
    assert sampler.total_env_steps == 0
    assert sampler.obtain_episodes(Constant(), n_episodes=2).undiscounted_returns.mean() == 50.5
    assert 100 in sampler.obtain_episodes(Constant(), 10).lengths


def test_discrete_actions_begin_at_their_start():
    env = Counter(action_space=spaces.Discrete(3, start=1))
    sampler = LocalSampler(env)
    steps = sampler.obtain_steps(CategoricalMLPPolicy(sampler.spec), 60)
    assert set(map(int, env.actions)) == set(steps.actions.ravel()) == {1, 2, 3}


@pytest.mark.parametrize("method", ["obtain_steps", "obtain_episodes"])
def test_the_env_gets_clipped_actions_and_the_batch_keeps_the_samples(method):
    env = Counter(action_space=spaces.Box(-1, 1, (1,)))
    sampler = LocalSampler(env)
    batch = getattr(sampler, method)(GaussianMLPPolicy(sampler.spec, init_std=3.0), 30)
    assert np.abs(batch.actions).max() > 3
    np.testing.assert_array_equal(np.ravel(env.actions), batch.actions.ravel().clip(-1, 1))


def test_frames_stay_bytes():
    sampler = LocalSampler(GymEnv(Frames(), is_image=True), n_envs=2)
    steps = sampler.obtain_steps(Constant(), 8)
    episodes = sampler.obtain_episodes(Constant(), 8)
    for batch in (steps, episodes):
        assert batch.observations.dtype == batch.next_observations.dtype == np.uint8
        assert batch.next_observations.max() == 3


@pytest.mark.parametrize("whole", [False, True])
def test_nested_observations_from_an_env_that_reuses_its_arrays(whole):
    sampler = LocalSampler(Nested())
    policy = CategoricalMLPPolicy(sampler.spec, hidden_sizes=(2,))
    batch = (sampler.obtain_episodes if whole else sampler.obtain_steps)(policy, 6)
    for seen, first in ((batch.observations, 0), (batch.next_observations, 1)):
        counts = [first, first + 1, first + 2] * 2
        category, frames = seen["b"]
        assert seen["a"].ravel().tolist() == (category.ravel() - 1).tolist() == counts
        assert frames[..., 0, 0, 0].ravel().tolist() == counts
        assert frames.dtype == np.uint8
    if whole:
        assert batch.env_infos["count"].ravel().tolist() == [1, 2, 3] * 2


def test_atari_scores_are_whole_unclipped_games():
    pytest.importorskip("ale_py")
    sampler = LocalSampler(lambda: make_atari("SpaceInvadersNoFrameskip-v4"), seed=1)
    lives = sampler.obtain_episodes(Constant(1), n_episodes=3)
    (game,) = sampler.take_scores()
    assert lives.rewards.max() == 1
    assert game.length == lives.lengths.sum()
    assert game.value >= 5 * lives.rewards.sum()  # No invader is worth less.
    assert sampler.play(Constant(1), 1)[0].length > lives.lengths.max()


def test_a_seed_fixes_envs_and_actions():
    policy = CategoricalMLPPolicy(GymEnv(Noisy()).spec)
    first, again, other = (
        LocalSampler(Noisy(), n_envs=2, seed=seed).obtain_steps(policy, 40) for seed in (1, 1, 2)
    )
    assert_same(first, again)
    assert not np.array_equal(first.observations, other.observations)
    assert not np.array_equal(first.actions, other.actions)
    assert not np.array_equal(first.observations[0, 0], first.observations[0, 1])


def test_the_default_seed_follows_from_set_seed():
    def collect(seed):
        set_seed(seed)
        return LocalSampler(Noisy).obtain_steps(Constant(), 10).observations.tolist()

    assert collect(1) == collect(1) != collect(2)


@pytest.mark.parametrize("n_before", [0, 10])
@pytest.mark.parametrize("env", [Noisy, "CartPole-v1"])
def test_a_state_continues_exactly(env, n_before):
    sampler, other = (LocalSampler(env, n_envs=2, seed=seed) for seed in (1, 2))
    policy = CategoricalMLPPolicy(sampler.spec)
    other.obtain_steps(policy, 6)
    if n_before:
        sampler.obtain_steps(policy, n_before)
    state, copies = sampler.get_state(), [copy.deepcopy(sampler), pickle.dumps(sampler)]
    expected, scores = sampler.obtain_steps(policy, 100), sampler.take_scores()
    other.set_state(state)
    for twin in (other, copies[0], pickle.loads(copies[1])):
        assert_same(twin.obtain_steps(policy, 100), expected)
        assert twin.take_scores() == scores
        assert twin.total_env_steps == n_before + 100


def test_an_env_that_cannot_be_restored_starts_anew_with_a_warning():
    sampler, other = LocalSampler(Unsavable), LocalSampler(Unsavable)
    sampler.obtain_steps(Constant(), 5)
    with pytest.warns(UserWarning, match="new episodes.*Unsavable"):
        other.set_state(sampler.get_state())
    assert other.obtain_steps(Constant(), 2).timesteps.ravel().tolist() == [0, 1]
    assert other.total_env_steps == 7


def test_a_state_needs_as_many_envs():
    with pytest.raises(StateError, match="same n_envs"):
        LocalSampler(Counter, n_envs=2).set_state(LocalSampler(Counter).get_state())


def test_it_closes_only_the_envs_that_it_made():
    given, made = Counter(), Counter()
    for source in (given, lambda: made):
        LocalSampler(source).close()
    assert (given.is_closed, made.is_closed) == (False, True)


@pytest.mark.parametrize("make_source", [lambda: Noisy, Noisy])
def test_it_goes_on_exactly_after_close(make_source):
    closed, kept = (LocalSampler(make_source(), n_envs=2, seed=1) for _ in range(2))
    for _ in range(3):
        assert_same(closed.obtain_steps(Constant(), 6), kept.obtain_steps(Constant(), 6))
        closed.close()
        closed.close()


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: LocalSampler(Counter, n_envs=0), "n_envs must be"),
        (lambda: LocalSampler(Counter).obtain_steps(Constant(), 0), "batch_size must be"),
        (lambda: LocalSampler(Counter).obtain_episodes(Constant()), "either batch_size or"),
        (lambda: LocalSampler(in_turn(*[Counter()] * 2), n_envs=2), "same env twice"),
        (lambda: LocalSampler(in_turn(Counter(), Frames()), n_envs=2), "Env 1 .* same spaces"),
    ],
)
def test_misuse_is_explained(misuse, message):
    with pytest.raises(ConfigError, match=message):
        misuse()


@pytest.mark.parametrize("limit", [None, 8, 20])
@pytest.mark.parametrize("batch_size", [1, 37, 100])
def test_the_fewest_episodes_fill_a_batch(batch_size, limit):
    sampler = LocalSampler(GymEnv(Noisy(), max_episode_length=limit), n_envs=5)
    policy = CategoricalMLPPolicy(sampler.spec)
    for _ in range(5):
        lengths = sampler.obtain_episodes(policy, batch_size, fewest_episodes=True).lengths
        assert batch_size <= lengths.sum() < batch_size + lengths.max()
