import pickle

import gymnasium
import numpy as np
import pytest

from garage_lite import EnvSpec, EnvStep, StepType
from garage_lite.core import ConfigError
from garage_lite.spaces import Box, Discrete, Image
from garage_lite.spaces._akro import akro, gym_spaces


@pytest.mark.parametrize("library", [gymnasium.spaces, gym_spaces, akro], ids=lambda m: m.__name__)
def test_specs_compare_by_value_whoever_made_the_spaces(library):
    spec = EnvSpec(library.Box(0.0, 1.0, (2,)), library.Discrete(3), 10)
    assert len({spec, EnvSpec(Box(0, 1, (2,)), Discrete(3), 10), spec.clone()}) == 1
    assert pickle.loads(pickle.dumps(spec)) == spec
    assert spec != EnvSpec(Box(0, 2, (2,)), Discrete(3), 10)
    assert spec != EnvSpec(Box(0, 1, (2,)), Discrete(3, start=1), 10)
    assert spec != EnvSpec(Box(0, 1, (2,)), Discrete(3))


def test_a_pickled_spec_keeps_its_image():
    spec = EnvSpec(Image((4, 4, 4), image_format="NCHW", stacked_frames=4), Discrete(2))
    space = pickle.loads(pickle.dumps(spec)).observation_space
    assert (type(space), space.image_format, space.stacked_frames) == (Image, "NCHW", 4)


def test_from_sizes():
    expected = EnvSpec(Box(-np.inf, np.inf, (3,)), Box(-1, 1, (2,)), max_episode_length=np.inf)
    assert EnvSpec.from_sizes(3, 2) == expected


def test_bad_arguments_are_named():
    with pytest.raises(ConfigError, match="not a supported space"):
        EnvSpec((3,), Discrete(2))
    with pytest.raises(ConfigError, match="max_episode_length"):
        EnvSpec(Discrete(2), Discrete(2), 0)


@pytest.mark.parametrize(
    ("first", "terminal", "timeout", "flags"),
    [
        (True, False, False, {"first"}),
        (False, False, False, {"mid"}),
        (True, True, False, {"terminal", "last"}),
        (True, False, True, {"timeout", "last"}),
        (False, True, True, {"terminal", "last"}),
    ],
)
def test_step_flags(first, terminal, timeout, flags):
    step_type = StepType.of(first=first, terminal=terminal, timeout=timeout)
    spec = EnvSpec.from_sizes(1, 1)
    step = EnvStep(
        env_spec=spec, action=0, reward=0, observation=0, env_info={}, step_type=step_type
    )
    names = ("first", "mid", "terminal", "timeout", "last")
    assert {name for name in names if getattr(step, name)} == flags
