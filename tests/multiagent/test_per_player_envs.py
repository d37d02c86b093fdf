"""Gym-style envs that give a list of observations and of rewards."""

import pickle
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, Tuple

from garage_lite.core import ConfigError, EnvError
from garage_lite.multiagent import (
    DeterministicAgent,
    EnvType,
    FrameStack,
    IllegalMoveError,
    MCTSAgent,
    RandomGameAgent,
    generate_task,
)

_, SEQUENTIAL, SIMULTANEOUS = EnvType


class Nim:
    """In the old protocol, with no base class. Action a takes a + 1 of 7, and the last one wins."""

    observation_space = Tuple([Box(0, 7, (2,))] * 2)
    action_space = Tuple([Discrete(3)] * 2)

    def __init__(self, order=None):
        self.order = order

    def reset(self):
        self.left, self.n_moves = 7, 0
        return self.look()

    def step(self, action):
        mover = self.n_moves % 2 if self.order is None else self.order[self.n_moves]
        self.left, self.n_moves = self.left - action - 1, self.n_moves + 1
        info = {"legal_actions": np.arange(min(3, self.left))}
        if self.order is not None and self.left:
            info["current_player"] = self.order[self.n_moves]
        rewards = [0 if self.left else 1 if seat == mover else -1 for seat in (0, 1)]
        return self.look(), rewards, not self.left, info

    def look(self):
        return [np.float32([self.left, seat]) for seat in (0, 1)]


class Bids(gymnasium.Env):
    """Three players are paid their bids. Seat i is done after i + 1 rounds."""

    observation_space, action_space = Tuple([Discrete(9)] * 3), Discrete(4)

    def __init__(self, has_four_values=False):
        self.has_four_values = has_four_values

    def reset(self, *, seed=None, options=None):
        self.round = 0
        return (0, 0, 0), {}

    def step(self, actions):
        self.round += 1
        done = [self.round > seat for seat in range(3)]
        flags = (done,) if self.has_four_values else (done, False)
        return (self.round,) * 3, list(actions), *flags, {}


def always(task, *actions):
    return [DeterministicAgent(task, action) for action in actions]


def test_players_take_turns_and_each_sees_its_own_observation():
    task = generate_task(Nim, SEQUENTIAL)
    assert (task.num_agents, task.observation_dim, task.action_dim) == (2, (2,), 3)
    game = task.run_episode(always(task, 1, 2), training=False)
    assert [step.acting_agents for step in game] == [(0,), (1,), (0,)]
    assert [list(t.observation) for t in game.transitions(1)] == [[5, 1]]
    assert (list(game.returns), game.winner) == ([1, -1], 0)


def test_the_info_names_the_mover_and_the_legal_moves():
    task = generate_task(Nim, SEQUENTIAL, order=[0, 0, 1])
    game = task.run_episode(always(task, 2, 0), training=False)
    assert ([step.acting_agents for step in game], game.winner) == ([(0,), (0,), (1,)], 1)
    with pytest.raises(IllegalMoveError, match=r"legal moves are \[0\]"):
        task.run_episode(always(task, 2, 1), training=False)


@pytest.mark.parametrize("has_four_values", [False, True])
def test_a_simultaneous_game_ends_once_all_are_done(has_four_values):
    task = generate_task(Bids(has_four_values), SIMULTANEOUS)
    games = task.run_episodes(always(task, 1, 2, 3), 2, num_envs=2)
    assert [(list(game.returns), game.cut_off) for game in games] == [([3, 6, 9], {})] * 2


def test_a_registered_time_limit_cuts_every_player_off(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Bids-v0", Bids, max_episode_steps=2)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    task = generate_task("Bids-v0", SIMULTANEOUS)
    game = task.run_episode(always(task, 1, 2, 3), training=False)
    assert (list(game.returns), sorted(game.cut_off)) == ([2, 4, 6], [0, 1, 2])


@pytest.mark.parametrize(
    "wrapper", [FrameStack(2), partial(FrameStack, num_stack=2), lambda env: FrameStack(env, 2)]
)
def test_each_players_frames_are_stacked(wrapper):
    task = pickle.loads(pickle.dumps(generate_task(Nim, SEQUENTIAL, [wrapper])))
    game = task.run_episode(always(task, 1, 2), training=False)
    np.testing.assert_array_equal(game[1].observation[1], [[7, 1], [5, 1]])
    assert generate_task("Connect4-v0", wrappers=[wrapper]).observation_dim == (2, 3, 7, 6)
    assert generate_task("Pendulum-v1", wrappers=[wrapper]).observation_dim == (2, 3)


def test_a_search_finds_the_winning_move():
    task = generate_task(Nim, SEQUENTIAL, perfect_information=True)
    game = task.run_episode([MCTSAgent(task, budget=200), RandomGameAgent(task)], seed=0)
    assert (game[0].action, game.winner) == (2, 0)


def test_mistakes_are_named():
    task = generate_task(type("Paying", (Bids,), {"step": lambda *_: ((0, 0, 0), [1] * 3, 0, {})}))
    with pytest.raises(EnvError, match="pass a multi-agent env_type"):
        task.run_episode([RandomGameAgent(task)])
    with pytest.raises(ConfigError, match="Every seat needs the same spaces"):
        generate_task("Blackjack-v1", SEQUENTIAL)
    task = generate_task(Nim, SEQUENTIAL, order=[0, 2])
    with pytest.raises(EnvError, match=r"current_player'\] must be one of \(0, 1\), not 2"):
        task.run_episode(always(task, 0, 0))
    with pytest.raises(EnvError, match="an observation for each of its 2 players"):
        generate_task(type("Blind", (Nim,), {"look": lambda _: [None]}), SEQUENTIAL)
