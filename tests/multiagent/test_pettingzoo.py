import copy
import pickle

import gymnasium
import numpy as np
import pytest

from garage_lite.core import ConfigError
from garage_lite.multiagent import (
    DeterministicAgent,
    EnvType,
    FrameStack,
    MCTSAgent,
    RandomGameAgent,
    generate_task,
)
from tests.multiagent.helpers import after, moves_of, random_games

pettingzoo = pytest.importorskip("pettingzoo")
_, SEQUENTIAL, SIMULTANEOUS = EnvType


def test_its_connect_four_plays_as_ours_does():
    theirs = generate_task(pettingzoo.make("aec", "classic/connect_four-v3"), SEQUENTIAL)
    assert (theirs.name, theirs.observation_dim) == ("connect_four_v3", (6, 7, 2))
    tasks = theirs, generate_task("Connect4-v0")
    found, expected = (random_games(task, 12, num_envs=4, seed=1) for task in tasks)
    assert moves_of(found) == moves_of(expected)
    for game, our_game in zip(found, expected, strict=True):
        assert [step.reward for step in game] == [step.reward for step in our_game]
        for seat in (0, 1):
            last, our_last = (g.transitions(seat)[-1].succ_observation for g in (game, our_game))
            assert (our_last[1:] == last[::-1].T).all()


@pytest.mark.parametrize("env_type", [SEQUENTIAL, SIMULTANEOUS])
def test_its_rock_paper_scissors_runs_through_either_api(env_type):
    task = generate_task("pettingzoo/classic/rps-v2", env_type, max_cycles=4)
    trajectory = task.run_episode([DeterministicAgent(task, 0), DeterministicAgent(task, 1)])
    assert (task.observation_type, trajectory.returns.tolist()) == ("Discrete", [-4, 4])
    for seat, reward in enumerate([-1, 1]):
        steps = [(t.reward, t.done, t.truncated) for t in trajectory.transitions(seat)]
        assert steps == [(reward, False, False)] * 3 + [(reward, True, True)]


def test_a_search_keeps_the_state_that_a_copy_of_its_envs_would_lose():
    task = generate_task("pettingzoo/classic/tictactoe-v3")
    assert task.run_episode([RandomGameAgent(task)] * 2, render_mode="rgb").frames[0].shape[2] == 3
    game = after(task.env, 0, 3, 1, 4)
    before, root = game.observe(0), MCTSAgent(task, budget=30).search(game)
    assert (root.actions, root.values[0]) == ((2, 5, 6, 7, 8), 1)
    assert (game.observe(0) == before).all()
    agents = [MCTSAgent(task, budget=3)] * 2
    with task:
        alone, shared = (task.run_episodes(agents, 2, 2, n_workers=n, seed=1) for n in (1, 2))
    assert moves_of(alone) == moves_of(shared)


def test_a_search_refuses_the_turn_based_form_which_holds_the_first_players_move():
    with pytest.raises(ConfigError, match="might see what its player cannot"):
        MCTSAgent(generate_task("pettingzoo/classic/rps-v2", SEQUENTIAL))
    task = generate_task("pettingzoo/classic/rps-v2", SIMULTANEOUS, max_cycles=2)
    assert len(task.run_episode([MCTSAgent(task, budget=5), RandomGameAgent(task)])) == 2


class Race(pettingzoo.ParallelEnv):
    """The hare is out after one step, and a time limit stops the tortoise after three."""

    possible_agents = ("hare", "tortoise")

    def __init__(self, sizes=(4, 4)):
        self.sizes = dict(zip(self.possible_agents, sizes, strict=True))

    def observation_space(self, agent):
        return gymnasium.spaces.Discrete(self.sizes[agent])

    def action_space(self, agent):
        return gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        return dict.fromkeys(self.agents, 0), {"hare": {"action_mask": np.array([0, 1])}}

    def step(self, actions):
        self.time += 1
        self.agents = ["tortoise"] * (self.time < 3)
        seen, rewards = dict.fromkeys(actions, self.time), dict.fromkeys(actions, 1)
        out = {name: name == "hare" for name in actions}
        return seen, rewards, out, dict.fromkeys(actions, self.time == 3), {}


def test_a_player_who_leaves_early_gets_its_own_end():
    (trajectory,) = random_games(generate_task(Race), 1)
    (hare,), (*_, tortoise) = trajectory.transitions(0), trajectory.transitions(1)
    assert (hare.legal_actions, hare.succ_observation, hare.truncated) == ((1,), 1, False)
    assert (tortoise.succ_observation, tortoise.truncated) == (3, True)
    assert trajectory.returns.tolist() == [1, 3]


def test_what_cannot_be_played_says_why():
    with pytest.raises(ConfigError, match="Every seat needs the same spaces"):
        generate_task(Race, sizes=(4, 5))
    with pytest.raises(ConfigError, match="PettingZoo cannot make"):
        generate_task("pettingzoo/classic/connect_five-v3")


def test_a_search_refuses_a_board_game_inside_an_unknown_wrapper():
    task = generate_task("pettingzoo/classic/tictactoe-v3", wrappers=[pettingzoo.utils.BaseWrapper])
    with pytest.raises(ConfigError, match="might see what its player cannot"):
        MCTSAgent(task)


@pytest.mark.parametrize("wrappers", [[], [FrameStack(2)]])
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_deep_copy_or_a_pickle_goes_on_from_the_same_position(duplicate, wrappers):
    game = after(generate_task("pettingzoo/classic/tictactoe-v3", None, wrappers).env, 0, 3, 1, 4)
    twin = duplicate(game)
    assert (twin.observe(0) == game.observe(0)).all()
    assert (twin.step(2), twin.players) == ([1, -1], ())
    assert game.legal_actions(0) == (2, 5, 6, 7, 8)
