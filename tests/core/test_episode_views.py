import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

from garage_lite import EnvSpec, EpisodeBatch, StepType, spaces
from garage_lite.core.blueprint import unpickle

FIRST, MID, TERMINAL, TIMEOUT = StepType
OBSERVATIONS = spaces.Dict(x=spaces.Discrete(20), pixel=spaces.Box(0, 255, (1,), np.uint8))
ACTIONS = spaces.Tuple([spaces.Discrete(9), spaces.Box(-9, 9, (1,))])
FLAT = EnvSpec.from_sizes(1, 1)


def observed(*values):
    return {"x": np.array(values), "pixel": np.array(values, np.uint8)[:, None]}


def episodes(limit=None, **changes):
    """Observations 1, 2, 3 ending in a terminal state, then 10, 11, 12, 13 cut off."""
    arguments = {
        "env_spec": EnvSpec(OBSERVATIONS, ACTIONS, limit),
        "observations": observed(1, 2, 10, 11, 12),
        "last_observations": observed(3, 13),
        "actions": (np.arange(1, 6), -np.arange(1, 6, dtype=np.float32)[:, None]),
        "rewards": np.array([1.0, 2, 3, 4, 5]),
        "step_types": np.array([FIRST, TERMINAL, FIRST, MID, TIMEOUT], np.int8),
        "lengths": np.array([2, 3]),
        "env_infos": {"is_near": np.ones(5, bool)},
        "agent_infos": {"mean": np.ones((5, 2))},
        "episode_infos": {"level": np.array([7, 8]), "goal": np.array([[1, 2], [3, 4]])},
    }
    return EpisodeBatch(**{**arguments, **changes})


def test_padded_views_have_a_row_for_each_episode():
    batch = episodes()
    assert_array_equal(batch.valids, [[1, 1, 0], [1, 1, 1]])
    assert_array_equal(batch.padded_observations["x"], [[1, 2, 0], [10, 11, 12]])
    assert_array_equal(batch.padded_next_observations["x"], [[2, 3, 0], [11, 12, 13]])
    assert_array_equal(batch.padded_actions[1], [[[-1], [-2], [0]], [[-3], [-4], [-5]]])
    assert_array_equal(batch.padded_rewards, [[1, 2, 0], [3, 4, 5]])
    assert_array_equal(batch.padded_step_types, [[FIRST, TERMINAL, 0], [FIRST, MID, TIMEOUT]])
    assert_array_equal(batch.padded_env_infos["is_near"], batch.valids)
    assert_array_equal(batch.padded_agent_infos["mean"].sum(-1), 2 * batch.valids)
    assert batch.padded_observations["pixel"].dtype == np.uint8


@pytest.mark.parametrize(("limit", "width"), [(5, 5), (3, 3), (2, 3)])
def test_they_are_as_long_as_the_limit_and_lose_nothing(limit, width):
    assert episodes(limit).padded_observations["pixel"].shape == (2, width, 1)


def test_lists_have_an_entry_for_each_episode():
    assert_equal(episodes().observations_list, [observed(1, 2), observed(10, 11, 12)])
    assert_equal([first for first, _ in episodes().actions_list], [[1, 2], [3, 4, 5]])


@pytest.mark.parametrize(
    "round_trip",
    [
        lambda batch: EpisodeBatch.from_list(batch.env_spec, batch.to_list()),
        lambda batch: EpisodeBatch.concatenate(*batch.split()),
        lambda batch: pickle.loads(pickle.dumps(batch)),
        copy.deepcopy,
    ],
)
def test_a_round_trip_loses_nothing(round_trip):
    assert_equal(round_trip(episodes()).arguments(), episodes().arguments())


def test_episode_infos_follow_their_episodes():
    assert_equal(episodes().split()[1].episode_infos, {"level": [8], "goal": [[3, 4]]})
    assert_equal(episodes().to_list()[1]["episode_infos"], {"level": 8, "goal": [3, 4]})
    poorer = episodes(episode_infos={"level": np.array([5, 6])})
    assert_equal(
        EpisodeBatch.concatenate(episodes(), poorer).episode_infos, {"level": [7, 8, 5, 6]}
    )


@pytest.mark.parametrize(("level", "rows"), [(np.zeros(5), 5), (3, "no")])
def test_episode_infos_need_a_row_for_each_episode(level, rows):
    with pytest.raises(ValueError, match=f"episode_infos/level has {rows} rows, but there are 2"):
        episodes(episode_infos={"level": level})


def test_a_pickle_without_episode_infos_opens():
    arguments = episodes().arguments()
    del arguments["episode_infos"]
    assert unpickle(1, "garage_lite.EpisodeBatch", arguments).episode_infos == {}


def path(**changes):
    written = {
        "observations": [[0.0], [1.0], [2.0]],
        "actions": [[0.5], [0.5]],
        "rewards": [1, 2],
        "terminals": [False, True],
    }
    return {key: value for key, value in (written | changes).items() if value is not None}


def test_paths_can_be_written_by_hand():
    cut_off = path(
        observations=[[5.0], [6.0]],
        next_observations=[[6.0], [7.0]],
        terminals=[False, False],
        returns=[3, 2],
    )
    batch = EpisodeBatch.from_list(FLAT, [path(), cut_off])
    assert_array_equal(batch.observations[:, 0], [0, 1, 5, 6])
    assert_array_equal(batch.next_observations[:, 0], [1, 2, 6, 7])
    assert_array_equal(batch.step_types, [FIRST, TERMINAL, FIRST, TIMEOUT])
    assert_array_equal(batch.undiscounted_returns, [3, 3])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rewards": None}, "lacks rewards"),
        ({"rewards": []}, "at least one"),
        ({"env_info": {}}, "env_infos"),
        ({"observations": [[0.0], [1.0]]}, "2 observations for 2 rewards"),
        ({"observations": [[0.0, 0.0]] * 3}, "do not fit"),
        ({"next_observations": [[9.0], [2.0]]}, "shifted"),
        ({"actions": [[0.5]]}, "actions has 1 rows"),
        ({"terminals": None}, "either step_types or terminals"),
        ({"terminals": [True, True]}, "before its last step"),
        ({"terminals": None, "step_types": [0, 7]}, "a StepType for each"),
        ({"env_infos": [{}, {}]}, "one dict of arrays"),
        ({"agent_infos": {"mean": 1.0}}, "for each step"),
    ],
)
def test_a_bad_path_is_named(changes, message):
    with pytest.raises(ValueError, match=f"In episode 1: .*{message}"):
        EpisodeBatch.from_list(FLAT, [path(), path(**changes)])


@pytest.mark.parametrize(
    ("spec", "paths", "message"),
    [(FLAT, [], "at least one"), (FLAT, path(), "a list"), ([path()], FLAT, "EnvSpec first")],
)
def test_from_list_takes_a_spec_and_a_list(spec, paths, message):
    with pytest.raises(ValueError, match=message):
        EpisodeBatch.from_list(spec, paths)
