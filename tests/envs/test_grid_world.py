import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env as check_with_gymnasium

from garage_lite.core import ConfigError, EnvError
from garage_lite.envs import GridWorld, GymEnv
from garage_lite.testing import check_env

LEFT, DOWN, RIGHT, UP = range(4)
ID = "garage_lite/GridWorld-v0"


def walk(env, *actions):
    """The cell, the reward and whether it is terminal, for each step."""
    env.reset()
    return [env.step(action)[:3] for action in actions]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("layout", ["4x4", "4x4_safe", "8x8", "chain", ["S.x", "o.G"]])
def test_it_passes_gymnasiums_checks(layout):
    check_with_gymnasium(gymnasium.make(ID, layout=layout, render_mode="rgb_array").unwrapped)


@pytest.mark.parametrize("env", [ID, GridWorld("4x4_safe")])
def test_it_passes_our_checks(env):
    assert check_env(env, n_steps=2000) == []


@pytest.mark.parametrize("layout", [["SFW", "HFG"], ["S.x", "o.G"]])
def test_each_kind_of_cell(layout):
    env = GridWorld(layout)
    steps = walk(env, LEFT, UP, RIGHT, RIGHT, DOWN, DOWN, RIGHT)
    assert steps == [(cell, 0, False) for cell in (0, 0, 1, 1, 4, 4)] + [(5, 1, True)]
    assert walk(env, DOWN) == [(3, 0, True)]
    with pytest.raises(EnvError, match="after the episode ended"):
        env.step(RIGHT)


@pytest.mark.parametrize(
    ("layout", "start", "path", "goal"),
    [
        ("4x4", 0, [RIGHT, RIGHT, DOWN, DOWN, DOWN, RIGHT], 15),
        ("4x4_safe", 0, [RIGHT, DOWN, RIGHT, DOWN, DOWN, DOWN, RIGHT], 15),
        ("8x8", 0, [RIGHT] * 7 + [DOWN] * 7, 63),
        ("chain", 14, [LEFT] * 14, 0),
        ("chain", 14, [RIGHT] * 14, 28),
    ],
)
def test_the_named_maps_can_be_solved(layout, start, path, goal):
    env = GridWorld(layout)
    assert env.reset() == (start, {})
    *_, last = map(env.step, path)
    assert last == (goal, 1, True, False, {"is_success": True})


def test_the_id_has_a_time_limit():
    assert GymEnv(ID).spec.max_episode_length == 100
    assert GymEnv(GridWorld()).spec.max_episode_length is None


def test_copies_go_on_in_mid_episode():
    env, other = GridWorld("8x8"), GridWorld("8x8")
    walk(env, RIGHT, DOWN)
    other.set_state(env.get_state())
    for twin in (other, copy.deepcopy(env), pickle.loads(pickle.dumps(env))):
        assert twin.step(DOWN)[0] == 17


def test_it_renders_the_walker(capsys):
    text, picture, shown = (
        GridWorld(["S.x", "o.G"], render_mode=mode) for mode in ("ansi", "rgb_array", "human")
    )
    before = picture.render()
    for env in (text, picture, shown):
        walk(env, RIGHT)
    assert text.render() == "S@x\no.G\n"
    assert capsys.readouterr().out == "@.x\no.G\n\nS@x\no.G\n\n"
    after = picture.render()
    assert (after.shape, after.dtype) == ((64, 96, 3), np.uint8)
    assert (before[16, 16] == after[16, 48]).all()
    assert len({tuple(colour) for colour in after[16::32, 16::32].reshape(-1, 3)}) == 6


def test_an_assigned_layout_is_obeyed_or_refused():
    env = GridWorld("4x4")
    env.layout = "4x4_safe"
    assert walk(env, RIGHT, DOWN)[-1] == (1, 0, False)
    env.layout = "8x8"
    with pytest.raises(ConfigError, match="64 cells"):
        env.reset()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"layout": "4x5"}, "4x4.*map of your own"),
        ({"layout": 4}, "list of strings"),
        ({"layout": [["S", "G"]]}, "list of strings"),
        ({"layout": ["SF", "G"]}, r"lengths \[1, 2\]"),
        ({"layout": ["S?G"]}, r"letters \['\?'\]"),
        ({"layout": []}, "one start.*has 0"),
        ({"layout": ["SSG"]}, "one start.*has 2"),
        ({"render_mode": "rgb"}, "rgb_array"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ConfigError, match=message):
        GridWorld(**arguments)


@pytest.mark.parametrize("action", [-1, 4, 0.5, "up", np.array([0, 1])])
def test_a_bad_action_is_refused(action):
    with pytest.raises(EnvError, match="The actions are"):
        walk(GridWorld(), action)
