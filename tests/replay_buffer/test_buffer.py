import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from garage_lite import EnvSpec, spaces
from garage_lite.core import ConfigError, StateError, StepBatch, set_seed
from garage_lite.envs import GymEnv
from garage_lite.replay_buffer import ReplayBuffer
from garage_lite.sampler import LocalSampler
from tests.replay_buffer.helpers import SCALAR, SPEC, episode, steps_of
from tests.sampler.helpers import Constant, Counter


def filled(*batches, spec=SPEC, size=100, **settings):
    buffer = ReplayBuffer(spec, size, **settings)
    for batch in batches:
        buffer.add(batch)
    return buffer


def test_a_time_limit_bootstraps_and_a_terminal_does_not():
    buffer = filled(episode([1], first=9, timeout=True), episode([1], first=9, terminal=True))
    stored = buffer.transitions(discount=0.9)
    assert_allclose(stored.rewards + stored.discounts * stored.next_observations[:, 0], [10, 1])


@pytest.mark.parametrize(
    ("ending", "discounts"),
    [
        ({"terminal": True}, [0, 0, 0]),
        ({"timeout": True}, [0.729, 0.81, 0.9]),
        ({}, [0.729, 0.81, 0.9]),  # The env was restarted.
    ],
)
def test_n_step_returns_stop_at_an_episodes_end(ending, discounts):
    buffer = filled(episode([1, 2, 3], **ending), episode([50, 50], first=100))
    stored = buffer.transitions(discount=0.9, n_steps=3)
    assert_allclose(stored.rewards, [5.23, 4.7, 3, 95, 50], rtol=1e-6)
    assert_allclose(stored.discounts, [*discounts, 0.81, 0.9], rtol=1e-6)
    assert_array_equal(stored.next_observations[:, 0], [3, 3, 3, 102, 102])


def test_it_stores_the_action_that_the_env_got():
    spec = EnvSpec(SCALAR, spaces.Box(-1, 1, (1,)))
    buffer = filled(episode([0, 0], actions=[[3.0], [-0.5]]), spec=spec)
    assert_array_equal(buffer.transitions().actions, [[1], [-0.5]])


def test_discrete_actions_keep_their_start():
    spec = EnvSpec(SCALAR, spaces.Discrete(3, start=1))
    buffer = filled(episode([0, 0, 0], actions=[1, 2, 3]), spec=spec)
    assert_array_equal(buffer.transitions().actions, [1, 2, 3])


def test_it_samples_the_newest_transitions_uniformly():
    buffer = filled(episode(range(7)), size=4)
    batch = buffer.sample((2, 2000))
    assert len(buffer) == 4
    assert batch.observations.shape == (2, 2000, 1)
    assert batch.weights is None
    shares = np.bincount(batch.rewards.astype(int).ravel()) / 4000
    assert_allclose(shares, [0, 0, 0, *buffer.probabilities()], atol=0.03)


def test_the_seed_decides_the_samples():
    def sampled(seed):
        set_seed(seed)
        return filled(episode(range(50))).sample(20).rewards.tolist()

    assert sampled(1) == sampled(1) != sampled(2)


def test_whole_episodes_are_stored_as_fragments_are():
    spec = GymEnv(Counter()).spec
    episodes = LocalSampler(Counter(), n_envs=2).obtain_episodes(Constant(), n_episodes=2)
    steps = LocalSampler(Counter()).obtain_steps(Constant(), 6)
    assert_equal(*(filled(each, spec=spec).transitions(n_steps=2) for each in (episodes, steps)))


def test_a_buffer_that_cannot_fit_is_refused_with_its_size():
    spec = EnvSpec(spaces.Image((84, 84, 4), stacked_frames=4), spaces.Discrete(4))
    with pytest.raises(ConfigError, match=r"1,000,000,000,000 transitions needs 7,074,000\.0 GB"):
        ReplayBuffer(spec, 10**12)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (EnvSpec(spaces.Box(0, 1, (3,)), SPEC.action_space), r"observations .*\(1,\).*\(3,\)"),
        (EnvSpec(spaces.Image((1, 1)), SPEC.action_space), r"observations .*\(1,\).*\(1, 1\)"),
        (EnvSpec(SCALAR, spaces.Box(0, 1, (2,))), r"actions .*\(\).*\(2,\)"),
    ],
)
def test_steps_of_another_shape_are_not_broadcast(spec, message):
    buffer = filled(spec=spec)
    with pytest.raises(ConfigError, match=message):
        buffer.add(episode([1]))
    assert len(buffer) == 0


def test_misuse_is_refused():
    two_envs = LocalSampler(Counter(), n_envs=2).obtain_steps(Constant(), 2)
    with pytest.raises(ConfigError, match="empty"):
        filled().sample(1)
    with pytest.raises(ConfigError, match=r"holds steps of 1 envs.*steps of 2"):
        filled(episode([1]), two_envs)
    with pytest.raises(ConfigError, match="at least n_envs"):
        filled(two_envs, size=1)
    with pytest.raises(ConfigError, match="n_steps must be"):
        filled(episode([1])).sample(1, n_steps=0)


def test_a_state_that_does_not_fit_leaves_the_buffer_as_it_was():
    buffer, seen = filled(episode([7])), np.zeros((1, 2), np.float32)
    other = ReplayBuffer(EnvSpec(spaces.Box(-1, 1, (2,)), SPEC.action_space), 3)
    other.add(steps_of(seen, np.zeros(1, int), [1], seen))
    with pytest.raises(StateError, match="same spaces"):
        buffer.set_state(other.get_state())
    assert buffer.transitions().rewards.tolist() == [7]


def test_extras_stay_with_their_transitions():
    spec = EnvSpec.from_sizes(1, 1)
    numbers = np.arange(6.0).reshape(3, 2)
    flags = np.zeros((3, 2), bool)
    steps = StepBatch.from_transitions(
        observations=numbers[..., None],
        actions=np.zeros((3, 2, 1)),
        next_observations=numbers[..., None] + 2,
        rewards=numbers,
        terminals=flags,
        timeouts=flags,
        timesteps=flags.astype(int),
    )
    buffer = ReplayBuffer(spec, 4, extras={"doubles": ()})
    with pytest.raises(ConfigError, match="extras of the shapes"):
        buffer.add(steps)
    buffer.add(steps, doubles=2 * numbers)
    sample = buffer.clone().sample(20)
    assert buffer.n_added == 6
    assert sample.extras["doubles"].tolist() == (2 * sample.rewards).tolist()
