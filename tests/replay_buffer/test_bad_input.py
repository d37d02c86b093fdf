import numpy as np
import pytest

from garage_lite.core import StateError
from garage_lite.np.policies import FixedPolicy
from garage_lite.replay_buffer import ReplayBuffer
from garage_lite.sampler import LocalSampler
from garage_lite.spaces import Box, Discrete
from garage_lite.testing import NoiseEnv


def test_the_state_of_something_else_is_refused_and_changes_nothing():
    with LocalSampler(NoiseEnv(Box(-1, 1, (1,)), Discrete(2)), seed=0) as sampler:
        buffer = ReplayBuffer(sampler.spec, buffer_size=8)
        buffer.add(sampler.obtain_steps(FixedPolicy(sampler.spec, [0] * 8), 4))
    before = buffer.get_state()
    with pytest.raises(StateError, match=r"no state of a ReplayBuffer: it lacks .*n_added"):
        buffer.set_state({"variables": {}})
    np.testing.assert_equal(buffer.get_state(), before)
