"""The nodes of a search, and the two rules that choose among their moves."""

import random
from collections.abc import Sequence
from math import inf, log, sqrt
from typing import Any


class Node:
    """A player's decision. Its lists have an entry for each of `actions`.

    Attributes:
        player: Who decides, or None at the end of a game.
        visits: How many simulations took each action.
        values: That player's mean return after it. Before any visit, the estimate for this node.
        priors: The policy's probabilities, with any noise. None under UCB1.
        children: The nodes below, by action. Where there are secrets, chance or simultaneous moves,
            they are this player's next decisions, by action and by what it has seen then.
    """

    __slots__ = ("actions", "children", "n_visits", "player", "priors", "values", "visits")

    def __init__(
        self, player: int | None, actions: Sequence[int], priors: list[float] | None, value: float
    ) -> None:
        self.player, self.actions, self.priors = player, actions, priors
        self.visits, self.values = [0] * len(actions), [value] * len(actions)
        self.n_visits = 0
        self.children: dict[Any, Node] = {}

    def __repr__(self) -> str:
        rows = zip(self.actions, self.visits, self.values, strict=True)
        moves = ", ".join(f"{action}: {value:+.2f} in {n}" for action, n, value in rows)
        return f"Node(player={self.player}, {{{moves}}})"

    def select(self, exploration: float, chance: random.Random) -> int:
        """The position in `actions` of the move to try next."""
        visits, values, priors, total = self.visits, self.values, self.priors, self.n_visits
        best, choice = -inf, 0
        if priors is not None:
            # PUCT. The 1 is the node's own evaluation, without which the priors would start at 0.
            scale = exploration * sqrt(total + 1)
            for i, n in enumerate(visits):
                if (score := values[i] + scale * priors[i] / (1 + n)) > best:
                    best, choice = score, i
        elif total < len(visits):
            untried = [i for i, n in enumerate(visits) if not n]
            choice = untried[int(chance.random() * len(untried))]
        else:
            scale = exploration * sqrt(log(total))
            for i, n in enumerate(visits):
                if (score := values[i] + scale / sqrt(n)) > best:
                    best, choice = score, i
        return choice

    def record(self, position: int, value: float) -> None:
        self.n_visits += 1
        self.visits[position] = n = self.visits[position] + 1
        self.values[position] += (value - self.values[position]) / n
