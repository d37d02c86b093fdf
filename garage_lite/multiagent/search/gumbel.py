"""Planning with Gumbel (Danihelka et al. 2022), which improves a policy even with few simulations.

    improved policy = softmax(log prior + sigma(q))
    sigma(q) = (50 + the most visits of any move) * weight * q

Here q holds a node's `completed_values`, rescaled to fill [0, 1] as in the authors' library mctx.
The lists that this module returns have an entry for each of the node's `candidates`.
"""

from collections.abc import Iterator, Sequence
from math import ceil, exp, inf, log, log2

from garage_lite.multiagent.search.tree import Node

#: The paper's c_visit.
_VISITS_OFFSET = 50
#: Added to each prior, since a network's can round to 0.
_LEAST_PRIOR = 1e-30
_LEAST_SPREAD = 1e-8


def completed_values(node: Node) -> list[float]:
    """Each move's value, where a move that was not tried gets the paper's mixed value.

    That is the mean of the node's own estimate, counted once, and of the tried moves' values
    weighted by their priors, counted once for each visit.
    """
    visits, values, priors = node.visits, node.values, node.priors or ()
    total = 0
    prior_sum = weighted_sum = 0.0
    for i in node.candidates:
        if n := visits[i]:
            prior = priors[i] + _LEAST_PRIOR
            total += n
            prior_sum += prior
            weighted_sum += prior * values[i]
    mixed = weighted_sum / prior_sum if total else 0.0
    if node.estimate is not None:
        mixed = (node.estimate + total * mixed) / (1 + total)
    return [values[i] if visits[i] else mixed for i in node.candidates]


def improved_policy(node: Node, weight: float) -> list[float]:
    """softmax(log prior + sigma(q))."""
    priors = node.priors or ()
    bonuses = _bonuses(node, weight)
    odds = [(priors[i] + _LEAST_PRIOR) * exp(bonuses[k]) for k, i in enumerate(node.candidates)]
    total = sum(odds)
    return [each / total for each in odds]


def select(node: Node, weight: float) -> int:
    """Below the root, try the move whose share of visits is furthest behind the improved policy."""
    visits, candidates = node.visits, node.candidates
    if not node.n_visits:
        priors = node.priors or ()
        return priors.index(max(priors))
    if len(candidates) == len(visits):
        total = 1 + node.n_visits
    else:  # Leave out the visits of the moves that proofs have ruled out.
        total = 1 + sum(visits[i] for i in candidates)
    best, choice = -inf, 0
    for k, share in enumerate(improved_policy(node, weight)):
        if (gap := share - visits[candidates[k]] / total) > best:
            best, choice = gap, candidates[k]
    return choice


def halving_rounds(n_moves: int, budget: int) -> Iterator[int]:
    """For each round of sequential halving, how many moves get one simulation each.

    The rounds form phases. Each phase has an equal share of the budget, and half as many moves as
    the phase before. The budget may run out within the last round.
    """
    n_phases = max(1, ceil(log2(n_moves)))
    left = budget
    while True:
        for _ in range(max(1, budget // (n_phases * n_moves))):
            if left <= 0:
                return
            yield n_moves
            left -= n_moves
        n_moves = min(n_moves, max(2, n_moves // 2))


class SequentialHalving:
    """Chooses at the root: draws some moves without replacement, and keeps halving them.

    Args:
        noise: A Gumbel variable for each action. The same variables serve to draw the moves and to
            compare them, which makes the last move left a sample from an improved policy.
    """

    def __init__(self, root: Node, noise: Sequence[float], weight: float) -> None:
        self._root = root
        self._weight = weight
        pairs = zip(noise, root.priors or (), strict=True)
        self._noisy_logits = [draw + log(prior + _LEAST_PRIOR) for draw, prior in pairs]
        self._survivors: list[int] = []

    def simulations(self, n_moves: int, budget: int) -> Iterator[int]:
        """Yields the position of each simulation's first move. Run each before taking the next."""
        count = n_moves
        while budget > 0:  # Some is left over if proofs rule moves out on the way.
            rounds = halving_rounds(min(count, len(self._root.candidates), budget), budget)
            for count in rounds:
                self._survivors = self._ranking()[:count]
                for position in self._survivors[:budget]:
                    budget -= 1
                    yield position

    def winner(self) -> int:
        return self._ranking()[0]

    def _ranking(self) -> list[int]:
        """The moves, best first. Dropped moves come last, to replace any that a proof rules out."""
        root, logits, survivors = self._root, self._noisy_logits, self._survivors
        bonuses = zip(root.candidates, _bonuses(root, self._weight), strict=True)
        ranks = [(i not in survivors, -logits[i] - bonus, i) for i, bonus in bonuses]
        return [i for _, _, i in sorted(ranks)]


def _bonuses(node: Node, weight: float) -> list[float]:
    """sigma(q), shifted so that its maximum is 0 and `exp` cannot overflow."""
    values = completed_values(node)
    best = max(values)
    scale = (_VISITS_OFFSET + max(node.visits)) * weight / max(best - min(values), _LEAST_SPREAD)
    return [scale * (value - best) for value in values]
