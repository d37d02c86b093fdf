"""Legal moves for actions of several entries, and what a game may not give."""

import gymnasium
import numpy as np
import pytest

from garage_lite import EnvSpec
from garage_lite.core import ConfigError, EnvError
from garage_lite.multiagent import (
    DeterministicAgent,
    FrameStack,
    Game,
    HumanAgent,
    IllegalMoveError,
    NeuralNetAgent,
    PPOGameAgent,
    RandomGameAgent,
    Task,
    generate_task,
)
from garage_lite.np.policies import CategoricalMLPPolicy
from garage_lite.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

SEEN = Box(0, 9, (1,), np.uint8)
#: Each space with the masks of even and of odd steps, and the actions that they allow.
CASES = {
    "MultiBinary": (MultiBinary(2), [[1, 0, 1, 1], [0, 1, 0, 1]], [{(0, 0), (0, 1)}, {(1, 1)}]),
    "MultiDiscrete": (
        MultiDiscrete([2, 3], start=[-1, 5]),
        [[1, 0, 1, 0, 1], [0, 1, 0, 1, 0]],
        [{(-1, 5), (-1, 7)}, {(0, 6)}],
    ),
}


class Alternating(gymnasium.Env):
    """Two steps long. It overwrites each action."""

    def __init__(self, actions, masks, place="info"):
        self.action_space, self.masks, self.place = actions, masks, place
        with_mask = Dict(observation=SEEN, action_mask=MultiBinary(len(masks[0])))
        self.observation_space = with_mask if place == "observation" else SEEN
        if place == "method":
            self.action_masks = self.mask

    def mask(self):
        return np.int8(self.masks[self.time % 2])

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.show()

    def step(self, action):
        self.time += 1
        action[...] = 9
        observation, info = self.show()
        return observation, 1.0, self.time == 2, False, info

    def show(self):
        seen, mask = np.uint8([self.time]), {"action_mask": self.mask()}
        if self.place == "observation":
            return {"observation": seen, **mask}, {}
        return seen, mask if self.place == "info" else {}


class Listed(Game):
    """One move by each of two players. It overwrites each action."""

    observation_space = SEEN

    def __init__(self, actions, legal, later=(0,)):
        self.action_space, self.legal, self.later = actions, legal, later

    def start(self):
        self.players = (0,)

    def observe(self, player):
        return (0,) if self.players == (0,) else self.later

    def legal_actions(self, player):
        return self.legal

    def step(self, action):
        if isinstance(action, np.ndarray):
            action[...] = 9
        self.players = (1,) if self.players == (0,) else ()
        return 0, 0


def played(task, agent, training=False):
    games = task.run_episodes([agent] * task.num_agents, 24, 8, training, seed=0)
    return [{tuple(game[time].action.tolist()) for game in games} for time in (0, 1)]


@pytest.mark.parametrize("wrappers", [[], [FrameStack(2)]])
@pytest.mark.parametrize("place", ["info", "observation", "method"])
@pytest.mark.parametrize("case", CASES)
def test_agents_take_every_legal_action_and_no_other(case, place, wrappers):
    actions, masks, allowed = CASES[case]
    task = generate_task(Alternating(actions, masks, place), wrappers=wrappers)
    assert task.spec.observation_space["action_mask"].shape == (len(masks[0]),)
    assert played(task, RandomGameAgent(task)) == allowed
    for spec in (task.spec, EnvSpec(task.env.observation_space, actions)):
        assert played(task, NeuralNetAgent(task, CategoricalMLPPolicy(spec))) == allowed


@pytest.mark.parametrize("case", CASES)
def test_a_learner_obeys_the_mask(backend_name, case):
    actions, masks, allowed = CASES[case]
    task = generate_task(Alternating(actions, masks))
    settings = {"batch_size": 16, "hidden_sizes": [4], "update_epochs": 1, "compile": False}
    agent = PPOGameAgent(task, backend=backend_name, **settings)
    assert played(task, agent, training=True) == allowed
    assert agent.has_updated()
    assert np.isfinite(agent.policy.get_param_values()).all()


def test_a_task_that_an_older_run_stored_keeps_its_spec():
    actions, masks, allowed = CASES["MultiDiscrete"]
    task = Task(Alternating(actions, masks))
    assert task.spec == EnvSpec(SEEN, actions)
    assert played(task, NeuralNetAgent(task, CategoricalMLPPolicy(task.spec))) == allowed


def test_a_game_lists_the_legal_values_of_each_entry(monkeypatch):
    task = generate_task(Listed(MultiDiscrete([2, 3]), [[1], [0, 2]]))
    assert played(task, RandomGameAgent(task)) == [{(1, 0), (1, 2)}] * 2
    with pytest.raises(IllegalMoveError, match=r"entries are \[\[1\], \[0, 2\]\]"):
        task.run_episode([DeterministicAgent(task, [1, 1])] * 2)
    typed = iter(["1 1", "1 2", "1 0"])
    monkeypatch.setattr("builtins.input", lambda _: next(typed))
    moves = [step.action.tolist() for step in task.run_episode([HumanAgent(task)] * 2)]
    assert moves == [[1, 2], [1, 0]]


def test_a_games_own_observed_mask_gives_its_legal_moves():
    class Observed(Listed):
        observation_space = Dict(action_mask=MultiBinary(3))
        legal_actions = Game.legal_actions

        def observe(self, player):
            return {"action_mask": [0, 1, 0]}

    assert generate_task(Observed(Discrete(3, start=4), None)).env.legal_actions(0) == (5,)


@pytest.mark.parametrize(
    ("env", "error", "cause"),
    [
        (Listed(MultiDiscrete([2, 3]), [[1], []]), EnvError, "no legal value for entry 1"),
        (Listed(MultiDiscrete([2, 3]), [[2], [0]]), EnvError, r"\[2\] for entry 0"),
        (Listed(MultiBinary(2), [0, 1]), EnvError, "values of each entry"),
        (Listed(Discrete(2), [0, 2]), EnvError, r"not all in Discrete\(2\)"),
        (Listed(Discrete(2), [0], later=[0.5]), EnvError, r"0\.5.*whole numbers"),
        (Alternating(Discrete(3), [[1, 1]]), EnvError, "must have 3 entries, but has 2"),
        (Alternating(Discrete(2), [[1, -1]]), EnvError, "holds -1"),
        (Alternating(Box(0, 1, (2,)), [[1, 1]]), ConfigError, "action mask needs"),
    ],
)
def test_what_cannot_be_obeyed_is_refused(env, error, cause):
    with pytest.raises(error, match=cause):
        generate_task(env).run_episode([RandomGameAgent()] * 2)
