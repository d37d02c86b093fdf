"""MuJoCo before 3.5 has no `mj_copyData` in Python."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from garage_lite.envs import GymEnv


def test_contacts_and_later_steps_come_back_without_mj_copy_data(monkeypatch):
    monkeypatch.delattr(pytest.importorskip("mujoco"), "mj_copyData", raising=False)
    env, twin = GymEnv("Ant-v5"), GymEnv("Ant-v5")
    actions = np.random.default_rng(0).uniform(-0.05, 0.05, (50, 8))
    env.reset(seed=1)
    twin.reset(seed=2)
    for action in actions[:30]:
        env.step(action)
    twin.set_state(env.get_state())
    assert env.data.ncon > 0
    assert_array_equal(twin.data.contact.pos, env.data.contact.pos)
    assert_array_equal(twin.data.efc_force, env.data.efc_force)
    for action in actions[30:]:
        assert_array_equal(twin.step(action).observation, env.step(action).observation)
