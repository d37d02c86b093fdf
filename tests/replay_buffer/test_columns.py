import numpy as np
import pytest
from numpy.testing import assert_array_equal

from garage_lite import EnvSpec, spaces
from garage_lite.core import ConfigError, tree
from garage_lite.envs import GymEnv
from garage_lite.envs.wrappers import StackFrames, TransposeImage, make_atari
from garage_lite.replay_buffer import ReplayBuffer
from garage_lite.sampler import EpsilonGreedy, LocalSampler
from tests.replay_buffer.helpers import steps_of
from tests.sampler.helpers import Constant, Counter


class Hundreds(Counter):
    """Shows frames 0, 1, 2, runs out of time, and starts again at 100."""

    observation_space = spaces.Box(0, 255, (6, 5), np.uint8)

    def __init__(self):
        super().__init__(length=2, terminal=False)
        self.base = -100

    def reset(self, **options):
        self.base += 100
        return super().reset(**options)

    def observe(self):
        return np.full((6, 5), self.base + self.t, np.uint8)


class Static(Counter):
    """Frames that no compression can shrink."""

    observation_space = spaces.Box(0, 255, (20, 24, 3), np.uint8)

    def observe(self):
        return self.np_random.integers(256, size=(20, 24, 3), dtype=np.uint8)


def collect(env, n_steps, size=1000):
    sampler = LocalSampler(env)
    buffer = ReplayBuffer(sampler.spec, size)
    steps = sampler.obtain_steps(Constant(), n_steps, exploration=EpsilonGreedy(1.0))
    buffer.add(steps)
    return buffer, steps


def assert_holds(buffer, steps):
    stored = buffer.transitions()
    assert_array_equal(stored.observations, steps.observations[:, 0], strict=True)
    assert_array_equal(stored.next_observations, steps.next_observations[:, 0], strict=True)


def test_the_last_frame_is_kept_and_no_stack_mixes_episodes():
    stored = collect(GymEnv(StackFrames(Hundreds(), 3), is_image=True), 4)[0].transitions()
    assert stored.observations.dtype == np.uint8
    assert stored.observations[:, 0, 0].tolist() == [
        [0, 0, 0],
        [0, 0, 1],
        [100, 100, 100],
        [100, 100, 101],
    ]
    assert stored.next_observations[:, 0, 0].tolist() == [
        [0, 0, 1],
        [0, 1, 2],
        [100, 100, 101],
        [100, 101, 102],
    ]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda env: env,
        lambda env: StackFrames(env, 4),
        lambda env: StackFrames(TransposeImage(env), 4),
        lambda env: TransposeImage(StackFrames(env, 4)),
    ],
    ids=["single", "stacked", "transposed-stacked", "stacked-transposed"],
)
def test_each_frame_is_stored_once(wrap):
    buffer, steps = collect(GymEnv(wrap(Static(length=100)), is_image=True), 200)
    saved = sum(np.asarray(leaf).nbytes for leaf in tree.leaves(buffer.get_state()))
    for n_bytes in (buffer.nbytes, saved):
        assert 1 < n_bytes / (200 * 20 * 24 * 3) < 1.1
    assert_holds(buffer, steps)


def test_memory_stays_flat_once_it_is_full():
    env = GymEnv(StackFrames(Static(length=2), 4), is_image=True)
    early, late = (collect(env, n_steps, size=10)[0].nbytes for n_steps in (20, 200))
    assert late == pytest.approx(early, rel=0.05)


def test_an_atari_transition_takes_at_most_7300_bytes():
    pytest.importorskip("ale_py")
    buffer, steps = collect(make_atari("BreakoutNoFrameskip-v4"), 500)
    assert steps.ends.sum() > 5
    assert buffer.nbytes / len(buffer) <= 7300
    assert_holds(buffer, steps)


def stack_buffer():
    space = spaces.Box(0, 9, (2,), stacked_frames=2)
    return ReplayBuffer(EnvSpec(space, spaces.Discrete(2)), 10)


def test_frames_of_another_dtype_are_converted():
    buffer = stack_buffer()
    buffer.add(steps_of(np.array([[1.0, 2.0]]), np.array([0]), [0], np.array([[2.0, 3.0]])))
    assert_array_equal(buffer.transitions().observations, np.float32([[1, 2]]), strict=True)


def test_observations_that_are_not_the_declared_stack_are_refused():
    steps = steps_of(np.float32([[1, 2]]), np.array([0]), [0], np.float32([[3, 4]]))
    with pytest.raises(ConfigError, match=r"stacks 2 frames.*StackFrames"):
        stack_buffer().add(steps)
