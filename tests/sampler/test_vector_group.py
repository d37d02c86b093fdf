import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorWrapper
from gymnasium.wrappers.vector import RecordEpisodeStatistics, TransformReward

from garage_lite.core import ConfigError, EnvError, Score
from garage_lite.np.policies import CategoricalMLPPolicy
from garage_lite.sampler import LocalSampler
from tests.sampler.helpers import Constant, Counter, Nested, Remembering, assert_same, in_turn

WRAPPERS = {
    "bare": lambda env: env,
    "statistics": RecordEpisodeStatistics,
    "reward": lambda env: TransformReward(env, lambda rewards: rewards),
}


@pytest.fixture(params=[(mode, name) for mode in AutoresetMode for name in WRAPPERS], ids=str)
def vector(request):
    mode, name = request.param
    return lambda *envs: WRAPPERS[name](
        SyncVectorEnv([in_turn(*envs)] * len(envs), autoreset_mode=mode, copy=False)
    )


@pytest.mark.parametrize("terminal", [True, False])
def test_no_transition_spans_a_reset(vector, terminal):
    sampler = LocalSampler(vector(Counter(3, terminal), Counter(3, terminal)))
    for n_rows in (3, 1, 7, 1):
        steps = sampler.obtain_steps(Constant(), 2 * n_rows)
        is_last = steps.timesteps == 2
        assert steps.rewards.tolist() == [[1, 1]] * n_rows
        np.testing.assert_array_equal(steps.observations[..., 0], steps.timesteps)
        np.testing.assert_array_equal(steps.next_observations, steps.observations + 1)
        np.testing.assert_array_equal(steps.terminals, is_last & terminal)
        np.testing.assert_array_equal(steps.timeouts, is_last & (not terminal))
    assert sampler.take_scores() == [Score(3.0, 3)] * 8


def test_envs_that_end_at_different_times(vector):
    sampler = LocalSampler(vector(Counter(1), Counter(2), Counter(7)))
    for n_rows in (5, 1, 9):
        steps = sampler.obtain_steps(Constant(), 3 * n_rows)
        assert steps.rewards.tolist() == [[1, 1, 1]] * n_rows
        np.testing.assert_array_equal(steps.next_observations, steps.observations + 1)
        np.testing.assert_array_equal(steps.terminals, steps.timesteps == [0, 1, 6])
    assert set(sampler.take_scores()) == {(1, 1), (2, 2), (7, 7)}


def test_whole_episodes_do_not_favour_short_ones(vector):
    sampler = LocalSampler(vector(Counter(1), Counter(100)))
    for _ in range(2):
        episodes = sampler.obtain_episodes(Constant(), n_episodes=4)
        assert sorted(episodes.undiscounted_returns) == [1, 1, 100, 100]
        np.testing.assert_array_equal(episodes.next_observations, episodes.observations + 1)
        np.testing.assert_array_equal(episodes.env_infos["t"], episodes.timesteps + 1)
    assert np.mean([score.value for score in sampler.play(Constant(), 2)]) == 50.5


def test_nested_observations(vector):
    steps = LocalSampler(vector(Nested(), Nested())).obtain_steps(Constant(), 12)
    assert steps.observations["b"][0][:, 1].tolist() == [1, 2, 3] * 2
    assert steps.next_observations["b"][0][:, 1].tolist() == [2, 3, 4] * 2


def test_a_policys_memory_starts_with_the_episode(vector):
    box = spaces.Box(-9, 9, (1,))
    sampler = LocalSampler(vector(Counter(2, action_space=box), Counter(3, action_space=box)))
    steps = sampler.obtain_steps(Remembering(), 20)
    np.testing.assert_array_equal(steps.actions[..., 0], steps.timesteps + 1)


@pytest.mark.parametrize("kind", ["vector_entry_point", "sync", "async"])
def test_cartpole(kind):
    def collect():
        with LocalSampler(lambda: gymnasium.make_vec("CartPole-v1", 2, kind), seed=1) as sampler:
            return sampler.obtain_steps(policy, 400), sampler.take_scores(), sampler.spec

    policy = Constant(1)
    steps, scores, spec = collect()
    assert spec.max_episode_length == 500
    assert (steps.rewards == 1).all()
    assert len(scores) > 20
    assert all(8 <= score.value == score.length <= 11 for score in scores)
    # The cart moves by its speed times 0.02 s, which no reset would do.
    before, after = steps.observations, steps.next_observations
    np.testing.assert_allclose(after[..., 0], before[..., 0] + 0.02 * before[..., 1], atol=1e-6)
    np.testing.assert_array_equal(steps.terminals, np.abs(after[..., 2]) > np.radians(12))
    policy = CategoricalMLPPolicy(spec)
    assert_same(collect()[0], collect()[0])


def atari(**options):
    ale_py = pytest.importorskip("ale_py")
    return ale_py.AtariVectorEnv("breakout", 2, num_threads=1, **options)


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_ales_vector_env(mode):
    options = {"max_num_frames_per_episode": 100, "noop_max": 0, "reward_clipping": False}
    env = atari(autoreset_mode=mode, **options)
    atari(autoreset_mode=next(m for m in AutoresetMode if m is not mode))  # They share metadata.
    with LocalSampler(env) as sampler:
        steps = sampler.obtain_steps(Constant(1), 120)
    assert steps.observations.dtype == np.uint8
    assert steps.timeouts.sum() == 4
    assert not steps.terminals.any()
    np.testing.assert_array_equal(steps.next_observations[:, :, :-1], steps.observations[:, :, 1:])


def test_ales_vector_env_starts_new_episodes_after_a_restore():
    sampler = LocalSampler(atari())
    sampler.obtain_steps(Constant(), 2)
    with pytest.warns(UserWarning, match="new episodes.*AtariVectorEnv"):
        sampler.set_state(sampler.get_state())
    assert sampler.obtain_steps(Constant(), 2).timesteps.tolist() == [[0, 0]]


def test_a_wrong_shape_is_not_broadcast():
    class Shrinking(VectorWrapper):
        def step(self, actions):
            observations, *rest = super().step(actions)
            return observations[:1], *rest

    with pytest.raises(EnvError, match=r"shape \(1, 1\).*\(2, 1\)"):
        LocalSampler(Shrinking(SyncVectorEnv([Counter] * 2))).obtain_steps(Constant(), 2)


def test_n_envs_must_agree():
    with pytest.raises(ConfigError, match="vector env has 2"):
        LocalSampler(SyncVectorEnv([Counter] * 2), n_envs=3)
