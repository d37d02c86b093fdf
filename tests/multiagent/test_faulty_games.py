"""Mistakes in a user's game are named, where they would give wrong figures in silence."""

import pytest

from garage_lite import spaces
from garage_lite.core import ConfigError, EnvError
from garage_lite.multiagent import (
    Game,
    MCTSAgent,
    RandomGameAgent,
    compute_exploitability,
    generate_task,
)


class OneMove(Game):
    """The first seat takes 1 or 5 from the second."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)
    perfect_information = deterministic = True

    def start(self):
        self.players = (0,)

    def observe(self, player):
        return 0

    def step(self, action):
        self.players = ()
        return [1 + 4 * action, -1 - 4 * action]


def search(game, **settings):
    game.reset(0)
    return MCTSAgent(budget=10, **settings).search(game)


def test_a_subclass_that_adds_dice_must_say_so():
    class Gamble(OneMove):
        def step(self, action):
            return super().step(int(self.rng.integers(2)))

    with pytest.raises(ConfigError, match="deterministic = False"):
        search(Gamble())
    Gamble.deterministic = False
    assert sum(search(Gamble()).visits) == 10


def test_rewards_in_a_dict_are_not_read_as_its_keys():
    class ByName(OneMove):
        def step(self, action):
            return dict(enumerate(super().step(action)))

    task = generate_task(ByName)
    agent = RandomGameAgent(task)
    with pytest.raises(EnvError, match="a reward for each seat"):
        task.run_episode([agent, agent], training=False)
    with pytest.raises(EnvError, match="a reward for each seat"):
        search(ByName())
    with pytest.raises(ConfigError, match="a reward for each seat"):
        compute_exploitability(agent, task, exact=True)


@pytest.mark.parametrize(
    ("bounds", "message"),
    [((-0.5, 0.5), "outside"), ((5, -5), "least, most"), (None, "least, most")],
)
def test_a_wrong_return_range_gives_no_proof(bounds, message):
    game = OneMove()
    game.return_range = bounds
    with pytest.raises(ConfigError, match=message):
        search(game, prove_outcomes=True)


def test_an_exact_figure_says_which_arguments_it_did_not_use():
    task = generate_task(OneMove)
    with pytest.warns(UserWarning, match="steps had no effect"):
        assert compute_exploitability(RandomGameAgent(task), task, steps=10).gains == (2, 0)


def test_a_search_needs_a_game():
    with pytest.raises(ConfigError, match=r"task\.env"):
        MCTSAgent().search(generate_task(OneMove))
