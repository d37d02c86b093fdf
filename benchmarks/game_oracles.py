"""Exact yardsticks for agents in the built-in games, shared by the benchmarks and the tests."""

import functools
import itertools

import numpy as np

from garage_lite.multiagent import GameAgent, KuhnPoker, Turn

LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]


class PerfectTicTacToe(GameAgent):
    """Takes any of the moves that minimax values most, so that its games differ."""

    def act_batch(self, turns):
        actions = []
        for turn in turns:
            _, own, other = (frozenset(np.flatnonzero(plane)) for plane in turn.observation)
            values = np.array([-minimax(other, own | {move}) for move in turn.legal_actions])
            actions.append(turn.rng.choice(np.array(turn.legal_actions)[values == values.max()]))
        return actions


@functools.cache
def minimax(own, other):
    """The value for the player who is to move."""
    if any(other.issuperset(line) for line in LINES):
        return -1
    return max((-minimax(other, own | {move}) for move in set(range(9)) - own - other), default=0)


def kuhn_value(strategies):
    """The first seat's expected return. A strategy maps an observation to the chance of a bet."""

    def value(game):
        (player,) = game.players
        bet, total = strategies[player](game.observe(player)), 0.0
        for action, chance in enumerate((1 - bet, bet)):
            following = game.copy()
            reward = following.step(action)[0]
            total += chance * (reward + (value(following) if following.players else 0))
        return total

    games = [KuhnPoker() for _ in range(6)]
    for game, cards in zip(games, itertools.permutations(range(3), 2), strict=True):
        game.cards = cards
    return float(np.mean([value(game) for game in games]))


def kuhn_returns(agent, opponents_bet):
    """An agent's exact return in each seat, against one who bets with a fixed chance."""

    def own(observation):
        return agent.action_probabilities([Turn(observation, (0, 1), np.random.default_rng())])[0][
            1
        ]

    def other(observation):
        return opponents_bet

    return kuhn_value([own, other]), -kuhn_value([other, own])
