"""An empty part of an observation is harmless. Any other empty space is refused."""

import numpy as np
import pytest

from garage_lite import EnvSpec, train
from garage_lite.agents import RandomAgent
from garage_lite.core import ConfigError, tree
from garage_lite.np.policies import JointMLPPolicy
from garage_lite.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple
from garage_lite.testing import NoiseEnv
from tests.components.helpers import VECTOR

NOTHING = Box(-1, 1, (0,))
EMPTY = [NOTHING, Dict(), Tuple([]), Dict(a=Tuple([NOTHING])), MultiDiscrete([])]
PARTLY_EMPTY = Dict(items=NOTHING, more=Tuple([Dict()]), position=VECTOR)


@pytest.mark.parametrize("build", [JointMLPPolicy, RandomAgent])
def test_what_is_refused(build):
    actions = Tuple([VECTOR])
    for space in EMPTY:
        with pytest.raises(ConfigError, match=r"observation space .* is empty"):
            build(EnvSpec(space, actions))
        with pytest.raises(ConfigError, match=r"action space .* is empty"):
            build(EnvSpec(VECTOR, space))
    with pytest.raises(ConfigError, match="empty part 'a' of the action space"):
        build(EnvSpec(VECTOR, Dict(a=NOTHING, b=VECTOR)))
    with pytest.raises(ConfigError, match="empty part '0' of the observation space"):
        build(EnvSpec(Tuple([Box(0, 1, (0, 3)), VECTOR]), actions))


def test_empty_parts_flatten_to_nothing_and_come_back():
    value = {"items": np.zeros(0), "more": ({},), "position": np.float32([1, 0, -1])}
    assert PARTLY_EMPTY.flatten(value).tolist() == [1, 0, -1]
    assert tree.equal(PARTLY_EMPTY.unflatten([1, 0, -1]), value)
    assert tree.equal(PARTLY_EMPTY.unbatch(PARTLY_EMPTY.batch([value] * 2)), [value] * 2)


@pytest.mark.parametrize(
    ("name", "actions", "extra"),
    [
        ("ppo", Tuple([Dict(), Discrete(2)]), {}),
        ("ppo", Discrete(2), {"recurrent": "gru", "sequence_length": 4}),
        ("dqn", Discrete(2), {"buffer_size": 20, "min_buffer_size": 8}),
    ],
)
def test_empty_parts_are_trained_on(backend_name, name, actions, extra, tmp_path):
    config = {"batch_size": 16, "n_envs": 2, "hidden_sizes": [4], "eval_episodes": 0, **extra}
    config.update(normalize_obs=True, compile=False, minibatch_size=8)
    options = {"backend": backend_name, "seed": 1, "out": tmp_path, "console": False}
    runner = train(name, NoiseEnv(PARTLY_EMPTY, actions), steps=16, config=config, **options)
    seen = PARTLY_EMPTY.sample()
    shaped = runner.policy.get_action(seen, deterministic=True)
    runner.policy.reset()
    assert tree.equal(runner.policy.get_action(PARTLY_EMPTY.flatten(seen), True), shaped)
