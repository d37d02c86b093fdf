"""States of simulators that are large, changed from outside, or built otherwise."""

import functools
import pickle

import numpy as np
import pytest

from garage_lite.core import StateError
from garage_lite.envs import GymEnv
from tests.envs.helpers import Walk, assert_same_future, make, play, require, started

MODEL = """
<mujoco>
  <size memory="{memory}"/>
  <asset><texture name="floor" type="2d" builtin="checker" width="{side}" height="{side}"/></asset>
  <worldbody>
    <body>
      <joint name="slider" type="slide" axis="1 0 0"/><geom size="0.1"/>
      <body pos="0 0 0.3"><joint axis="0 1 0"/><geom size="0.05" pos="0 0 0.2"/></body>
    </body>
  </worldbody>
  <actuator><motor joint="slider" ctrlrange="-3 3" ctrllimited="true"/></actuator>
</mujoco>
"""
LARGE = 1200  # A texture with this side is too large to be stored in every state.


@pytest.fixture
def pendulum(tmp_path):
    pytest.importorskip("mujoco")

    def make_pendulum(side, memory="1M"):
        file = tmp_path / f"{side}_{memory}.xml"
        if not file.exists():
            file.write_text(MODEL.format(side=side, memory=memory))
        return started(make("InvertedPendulum-v5", xml_file=str(file)))

    return make_pendulum


def test_a_large_model_comes_back_without_being_stored(pendulum):
    env, twin = pendulum(LARGE), pendulum(LARGE)
    env.model.body_mass[1] *= 2
    env.model.opt.gravity[2] = -3
    twin.model.tex_data[:] = 7
    play(env, 5)
    state = env.get_state()
    assert len(pickle.dumps(state)) < env.model.tex_data.nbytes / 4
    twin.set_state(state)
    np.testing.assert_array_equal(twin.model.tex_data, env.model.tex_data)
    assert_same_future(env, twin)


@pytest.mark.parametrize(("stored", "other"), [((8,), (16,)), ((LARGE,), (16,)), ((8,), (8, "2M"))])
def test_a_state_of_another_model_is_refused(pendulum, stored, other):
    with pytest.raises(StateError, match="another MuJoCo model"):
        pendulum(*other).set_state(pendulum(*stored).get_state())


def test_a_value_that_was_cached_after_the_state_is_dropped():
    class Caching(type(make("InvertedPendulum-v5").unwrapped)):
        @functools.cached_property
        def first_seen(self):
            return self.data.time

    env = started(Caching())
    state, time = env.get_state(), env.data.time
    play(env, 1)
    assert env.unwrapped.first_seen != time
    env.set_state(state)
    assert env.unwrapped.first_seen == time


def test_an_emulator_that_was_rewound_from_outside_has_a_state_after_a_reset():
    env, twin = started(require("ALE/Breakout-v5")), GymEnv("ALE/Breakout-v5")
    earlier = env.unwrapped.clone_state()
    play(env, 3)
    env.unwrapped.restore_state(earlier)
    assert env.unwrapped.clone_state() == earlier
    with pytest.raises(StateError, match="previous action is unknown: reset it first"):
        env.get_state()
    env.reset()
    twin.set_state(env.get_state())
    assert_same_future(env, twin, 10)


def test_methods_that_only_share_the_names_of_the_hooks_are_not_called():
    class Placed(Walk):
        def get_state(self):
            return self.position

        def set_state(self, position, speed):
            raise NotImplementedError

    env, twin = started(Placed), GymEnv(Placed)
    twin.set_state(env.get_state())
    assert_same_future(env, twin)
