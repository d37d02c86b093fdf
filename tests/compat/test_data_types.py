import copy
import dataclasses
import pickle

import numpy as np
import pytest

import garage_lite
from garage_lite import spaces
from garage_lite.compat import (
    EnvSpec,
    EnvStep,
    EpisodeBatch,
    InOutSpec,
    StepType,
    TimeStep,
    TimeStepBatch,
)
from garage_lite.core import ConfigError, tree

LINE, SWITCH = spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2)
SPEC = EnvSpec(LINE, SWITCH, 4)
FIRST, MID, TERMINAL, TIMEOUT = StepType


def two_episodes(**changes):
    """One of two steps that terminates, and one of three that runs out of time."""
    arguments = {
        "env_spec": SPEC,
        "episode_infos": {"goal": np.array([7, 8])},
        "observations": np.array([[0.0], [1], [10], [11], [12]]),
        "last_observations": np.array([[2.0], [13]]),
        "actions": np.array([0, 1, 1, 0, 1]),
        "rewards": np.array([1.0, 2, 3, 4, 5]),
        "env_infos": {"name": np.array([*"aabbb"]), "parts": {"speed": np.arange(5)}},
        "agent_infos": {"prob": np.full(5, 0.5)},
        "step_types": np.array([FIRST, TERMINAL, FIRST, MID, TIMEOUT], object),
        "lengths": np.array([2, 3]),
    }
    return EpisodeBatch(**arguments | changes)


def test_a_spec_is_the_cores_under_either_name_of_the_limit():
    plain = garage_lite.EnvSpec(LINE, SWITCH, 4)
    old = EnvSpec(LINE, SWITCH, max_path_length=4)
    assert old == plain == EnvSpec.from_core(plain) == pickle.loads(pickle.dumps(old))
    assert hash(old) == hash(plain)
    assert copy.deepcopy(old).max_path_length == 4
    assert isinstance(old, InOutSpec)
    assert (old.input_space, old.output_space) == (SWITCH, LINE)
    assert dataclasses.replace(old, max_episode_length=9).max_episode_length == 9
    with pytest.raises(ConfigError, match="two names of one limit"):
        EnvSpec(LINE, SWITCH, 4, max_path_length=5)


@pytest.mark.parametrize(
    ("number", "limit", "done", "expected"),
    [
        (1, 3, False, FIRST),
        (2, None, False, MID),
        (1, np.inf, True, TERMINAL),
        (3, 3, True, TIMEOUT),
        (1, 1, False, TIMEOUT),
    ],
)
def test_the_time_limit_outranks_done(number, limit, done, expected):
    assert StepType.get_step_type(number, limit, done) is expected


def test_an_env_step_can_be_changed_and_completed():
    step = EnvStep(SPEC, 1, 2.0, np.array([5.0, 6.0]), {}, MID)
    step.reward, step.step_type = 3.0, TIMEOUT
    assert isinstance(step, garage_lite.EnvStep)
    assert step == pickle.loads(pickle.dumps(step))
    assert step.last
    assert not step.terminal
    assert dataclasses.replace(step, step_type=MID).mid
    whole = TimeStep.from_env_step(step, np.zeros(2), {"prob": 1}, {"goal": 7})
    expected = TimeStep(
        SPEC, {"goal": 7}, np.zeros(2), 1, 3.0, np.array([5.0, 6.0]), {}, {"prob": 1}, TIMEOUT
    )
    assert whole == expected
    assert whole.timeout


def test_views_stop_at_the_ends_of_episodes():
    batch = two_episodes()
    assert batch.next_observations.ravel().tolist() == [1, 2, 11, 12, 13]
    assert batch.terminals.tolist() == [False, True, False, False, False]
    assert batch.episode_infos["goal"].tolist() == [7, 7, 8, 8, 8]
    assert batch.padded_rewards.tolist() == [[1, 2, 0, 0], [3, 4, 5, 0]]
    assert batch.valids.tolist() == [[1, 1, 0, 0], [1, 1, 1, 0]]
    assert batch.padded_next_observations[..., 0].tolist() == [[1, 2, 0, 0], [11, 12, 13, 0]]
    assert batch.padded_env_infos["parts"]["speed"].tolist() == [[0, 1, 0, 0], [2, 3, 4, 0]]
    assert [actions.tolist() for actions in batch.actions_list] == [[0, 1], [1, 0, 1]]


def test_episodes_split_and_join_again():
    batch = two_episodes()
    first, second = batch.split()
    assert second.episode_infos_by_episode["goal"].tolist() == [8]
    assert tree.equal(vars(EpisodeBatch.concatenate(first, second)), vars(batch))
    paths = batch.to_list()
    assert paths[1]["episode_infos"]["goal"].tolist() == [8]
    rebuilt = EpisodeBatch.from_list(SPEC, paths)
    assert rebuilt.next_observations.tolist() == batch.next_observations.tolist()
    assert rebuilt.step_types[-1] is TIMEOUT
    assert tree.equal(rebuilt.env_infos, batch.env_infos)
    assert EpisodeBatch.concatenate(batch, two_episodes(env_infos={})).env_infos == {}


@pytest.mark.parametrize(("observations", "last"), [([[0], [1], [2]], 2), ([[0], [1]], 1)])
def test_a_path_may_have_dones_and_its_last_observation(observations, last):
    path = {"observations": observations, "actions": [0, 1], "rewards": [1, 1], "dones": [0, 1]}
    batch = EpisodeBatch.from_list(SPEC, [path])
    assert batch.last_observations.tolist() == [[last]]
    assert batch.terminals.tolist() == [0, 1]


def test_steps_split_and_join_again():
    steps = TimeStepBatch.from_time_step_list(SPEC, two_episodes().to_time_step_list())
    assert steps.next_observations.ravel().tolist() == [1, 2, 11, 12, 13]
    assert steps.split()[2].episode_infos["goal"].tolist() == [8]
    assert tree.equal(vars(TimeStepBatch.concatenate(*steps.split())), vars(steps))


def test_the_core_gets_the_same_transitions():
    steps = two_episodes().to_core().to_steps()
    assert steps.next_observations.ravel().tolist() == [1, 2, 11, 12, 13]
    assert (steps.terminals + 2 * steps.timeouts).ravel().tolist() == [0, 1, 0, 0, 2]
    assert (list(steps.env_infos), list(steps.agent_infos)) == ([], ["prob"])


def test_nested_observations_are_objects_here_and_trees_in_the_core():
    spec = EnvSpec(spaces.Dict(x=LINE, on=SWITCH), SWITCH)
    rows = np.array([{"x": np.array([i]), "on": i % 2} for i in range(7)])
    core = two_episodes(env_spec=spec, observations=rows[:5], last_observations=rows[5:]).to_core()
    assert core.observations["on"].tolist() == [0, 1, 0, 1, 0]
    back = EpisodeBatch.from_core(core)
    assert [row["x"][0] for row in back.next_observations] == [1, 5, 3, 4, 6]
    assert back.step_types[1] is TERMINAL


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lengths": np.array([2, 2])}, "lengths sum to 4, but there are 5"),
        ({"lengths": np.array([2.0, 3.0])}, "must hold whole numbers"),
        ({"rewards": np.ones((5, 1))}, "must be a vector"),
        ({"actions": [0] * 5}, "actions is not of type numpy.ndarray"),
        ({"observations": np.ones((5, 2))}, "does not fit Box"),
        ({"agent_infos": {"prob": np.ones(4)}}, "'prob' in agent_infos has batch size 4"),
        ({"episode_infos": {"goal": np.ones(5)}}, "each of the 2 episodes"),
    ],
)
def test_arrays_that_do_not_fit_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        two_episodes(**change)
