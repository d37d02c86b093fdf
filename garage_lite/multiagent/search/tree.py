"""The nodes of a search: their statistics, UCB1 and PUCT, and proofs."""

import random
from collections.abc import Hashable, Sequence
from math import inf, log, sqrt

from garage_lite.core import ConfigError


class Node:
    """A point in a search tree at which one player decides. Its lists follow `actions`.

    Attributes:
        player: Who decides, or None at the end of a game.
        visits: How many simulations took each action.
        values: That player's mean return after each action. For an action that was not tried, the
            value network's estimate for this node, or 0.
        priors: The policy's probabilities, with any noise. None under UCB1.
        children: The nodes below, by action. In a game with secrets, chance or simultaneous moves,
            they are this player's next decisions, by action and by what the player sees then.
        estimate: The value network's estimate, if there is such a network.
        rewards: Each seat's reward for the move that led here. Empty in a game with secrets, chance
            or simultaneous moves.
        proof: Each seat's return from here on if all play their best, once that is proven.
        candidates: The positions in `actions` of the moves that no proof has ruled out.
        winner: At an unproven root of a Gumbel search, the position of the move that it chose.
    """

    __slots__ = (
        "actions",
        "candidates",
        "children",
        "estimate",
        "n_visits",
        "player",
        "priors",
        "proof",
        "rewards",
        "values",
        "visits",
        "winner",
    )

    def __init__(
        self,
        player: int | None,
        actions: Sequence[int],
        priors: list[float] | None,
        value: float | None,
    ) -> None:
        self.player = player
        self.actions = actions
        self.priors = priors
        self.estimate = value
        self.visits = [0] * len(actions)
        self.values = [value or 0.0] * len(actions)
        self.n_visits = 0
        self.candidates: Sequence[int] = range(len(actions))
        self.rewards: Sequence[float] = ()
        self.proof: Sequence[float] | None = None
        self.winner: int | None = None
        self.children: dict[Hashable, Node] = {}

    def __repr__(self) -> str:
        rows = zip(self.actions, self.visits, self.values, strict=True)
        moves = ", ".join(f"{action}: {value:+.2f} in {n}" for action, n, value in rows)
        return f"Node(player={self.player}, {{{moves}}})"

    def select(self, exploration: float, chance: random.Random) -> int:
        """The position in `actions` of the move with the highest score, which is tried next.

        With q for a move's value, n for its visits, N for the node's, and c for `exploration`:

            UCB1 (Kocsis and Szepesvari 2006):  q + c sqrt(ln N / n)
            PUCT (Silver et al. 2017):          q + c prior sqrt(N + 1) / (1 + n)
        """
        visits, values, priors, total = self.visits, self.values, self.priors, self.n_visits
        best, choice = -inf, 0
        if priors is not None:
            # PUCT. Without the 1, the priors would count for nothing at the first visit.
            scale = exploration * sqrt(total + 1)
            for i in self.candidates:
                if (score := values[i] + scale * priors[i] / (1 + visits[i])) > best:
                    best, choice = score, i
        elif total < len(visits):  # UCB1 first tries each move once, in a random order.
            untried = [i for i, n in enumerate(visits) if not n]
            choice = untried[int(chance.random() * len(untried))]
        else:
            scale = exploration * sqrt(log(total))
            for i in self.candidates:
                if (score := values[i] + scale / sqrt(visits[i])) > best:
                    best, choice = score, i
        return choice

    def record(self, position: int, value: float) -> None:
        """Count a simulation that took the action at `position`, and had the return `value`."""
        self.n_visits += 1
        self.visits[position] = n = self.visits[position] + 1
        self.values[position] += (value - self.values[position]) / n

    def take_in_proofs(self, return_range: tuple[float, float]) -> None:
        """Give the moves with proven children their exact values, and rule out the worse ones.

        This node is proven in turn if all its moves are, or if one gains the most that is possible.
        """
        if self.player is None:  # The end of a game has no moves.
            return
        values = self.values
        exact: dict[int, list[float]] = {}  # Each seat's return after a proven move, by position.
        for i, action in enumerate(self.actions):
            child = self.children.get(action)
            if child is not None and child.proof is not None:
                exact[i] = [now + on for now, on in zip(child.rewards, child.proof, strict=True)]
                values[i] = exact[i][self.player]
        least, most = return_range
        top = max(exact, key=values.__getitem__)
        if outside := [values[i] for i in exact if not least - 1e-6 <= values[i] <= most + 1e-6]:
            raise ConfigError(
                f"A player gains {outside[0]}, which is outside the game's return_range of "
                f"{return_range}. Correct that range, or proofs would be false."
            )
        if values[top] >= most or len(exact) == len(values):
            self.proof = exact[top]
            self.candidates = [i for i in exact if values[i] == values[top]]
        else:  # Keep the unproven moves, and the best proven ones unless those are sure losses.
            self.candidates = [
                i
                for i, value in enumerate(values)
                if i not in exact or least < value == values[top]
            ]

    def descendants(self) -> list["Node"]:
        """This node and all below it, each before its children."""
        nodes = [self]
        for node in nodes:
            nodes += node.children.values()
        return nodes
