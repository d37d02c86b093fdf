"""Planning with Gumbel (Danihelka et al. 2022), which improves a policy even with few simulations.

    improved policy = softmax(log prior + sigma(q)),  sigma(q) = (50 + most visits) * weight * q

q are a node's completed values, stretched to fill [0, 1] as in the authors' mctx. Each list here
has an entry for each of the node's `candidates`.
"""

from collections.abc import Iterator, Sequence
from math import ceil, exp, inf, log, log2

from garage_lite.multiagent.search.tree import Node

_VISITS_OFFSET = 50
#: A network's prior can round to 0.
_LEAST_PRIOR = 1e-30
_LEAST_SPREAD = 1e-8


def completed_values(node: Node) -> list[float]:
    """A move that was not tried gets a mix of the node's own estimate and the others' values."""
    visits, values, priors = node.visits, node.values, node.priors or ()
    total, mass, weighted = 0, 0.0, 0.0
    for i in node.candidates:
        if n := visits[i]:
            prior = priors[i] + _LEAST_PRIOR
            total, mass, weighted = total + n, mass + prior, weighted + prior * values[i]
    mixed = weighted / mass if total else 0.0
    if node.estimate is not None:
        mixed = (node.estimate + total * mixed) / (1 + total)
    return [values[i] if visits[i] else mixed for i in node.candidates]


def improved_policy(node: Node, weight: float) -> list[float]:
    priors, bonuses = node.priors or (), _bonuses(node, weight)
    odds = [(priors[i] + _LEAST_PRIOR) * exp(bonuses[k]) for k, i in enumerate(node.candidates)]
    total = sum(odds)
    return [each / total for each in odds]


def select(node: Node, weight: float) -> int:
    """Below the root: the move whose share of the visits is furthest behind the improved policy."""
    visits, candidates = node.visits, node.candidates
    if not node.n_visits:
        return (priors := node.priors or ()).index(max(priors))
    total = 1 + (
        node.n_visits if len(candidates) == len(visits) else sum(visits[i] for i in candidates)
    )
    best, choice = -inf, 0
    for k, share in enumerate(improved_policy(node, weight)):
        if (gap := share - visits[candidates[k]] / total) > best:
            best, choice = gap, candidates[k]
    return choice


def halving_rounds(n_moves: int, budget: int) -> Iterator[int]:
    """How many moves get one simulation each, round after round. The budget may cut the last short.

    Each phase has an equal share of the budget, and half as many moves as the one before.
    """
    n_phases, left = max(1, ceil(log2(n_moves))), budget
    while True:
        for _ in range(max(1, budget // (n_phases * n_moves))):
            if left <= 0:
                return
            yield n_moves
            left -= n_moves
        n_moves = min(n_moves, max(2, n_moves // 2))


class SequentialHalving:
    """At the root: draws moves without replacement, and then drops the worse half again and again.

    Args:
        noise: A Gumbel variable for each action. The same ones serve to draw and to compare, which
            is what makes the last move left a draw from a better policy.
    """

    def __init__(self, root: Node, noise: Sequence[float], weight: float) -> None:
        self._root, self._weight = root, weight
        pairs = zip(noise, root.priors or (), strict=True)
        self._noisy_logits = [draw + log(prior + _LEAST_PRIOR) for draw, prior in pairs]
        self._survivors: list[int] = []

    def simulations(self, n_moves: int, budget: int) -> Iterator[int]:
        """The position of each simulation's first move. Run it before you ask for the next."""
        count = n_moves
        while budget > 0:  # It goes on with the simulations that proofs have saved.
            rounds = halving_rounds(min(count, len(self._root.candidates), budget), budget)
            for count in rounds:
                self._survivors = self._ranking()[:count]
                for position in self._survivors[:budget]:
                    budget -= 1
                    yield position

    def winner(self) -> int:
        return self._ranking()[0]

    def _ranking(self) -> list[int]:
        """Best first. The dropped moves follow, to take the place of one that is proven bad."""
        root, logits, survivors = self._root, self._noisy_logits, self._survivors
        bonuses = zip(root.candidates, _bonuses(root, self._weight), strict=True)
        ranks = [(i not in survivors, -logits[i] - bonus, i) for i, bonus in bonuses]
        return [i for _, _, i in sorted(ranks)]


def _bonuses(node: Node, weight: float) -> list[float]:
    """sigma(q), less its maximum."""
    values = completed_values(node)
    best = max(values)
    scale = (_VISITS_OFFSET + max(node.visits)) * weight / max(best - min(values), _LEAST_SPREAD)
    return [scale * (value - best) for value in values]
