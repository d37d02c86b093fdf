import numpy as np
import pytest

from garage_lite.envs import GymEnv
from tests.envs.helpers import make


@pytest.mark.parametrize(
    ("arguments", "gas"),
    [({}, np.float32([0, 1, 0])), ({"domain_randomize": True, "continuous": False}, 3)],
)
def test_tiles_that_are_reached_after_a_restore_change_colour(arguments, gas):
    pytest.importorskip("Box2D")
    pytest.importorskip("pygame")
    env, twin = (GymEnv(make("CarRacing-v3", **arguments)) for _ in range(2))
    env.reset(seed=1)
    env.step(gas)
    twin.set_state(env.get_state())
    n_tiles = env.unwrapped.tile_visited_count
    for _ in range(30):
        np.testing.assert_equal(twin.step(gas).observation, env.step(gas).observation)
    assert env.unwrapped.tile_visited_count > n_tiles
    np.testing.assert_equal(twin.reset()[0], env.reset()[0])
