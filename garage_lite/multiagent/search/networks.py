"""Evaluates the leaves of searches with a policy and a value network."""

from collections.abc import Sequence

import numpy as np

from garage_lite.components import Policy, ValueNetwork
from garage_lite.core import EnvSpec, NonFiniteError
from garage_lite.core.protocols import Observation
from garage_lite.core.tree import Tree
from garage_lite.multiagent.agents import views
from garage_lite.multiagent.games import legal_moves
from garage_lite.multiagent.games.game import Game
from garage_lite.multiagent.games.legal_moves import LegalActions
from garage_lite.multiagent.search.simulations import Estimate, discrete_moves


class NetworkEvaluator:
    """Gives priors from a policy, values from a baseline, or both.

    It caches results, so it must serve only one move of the games, during which the weights stay as
    they are.

    Attributes:
        is_light: Whether both networks are in NumPy, and so cheap to call and to send to a worker.
    """

    def __init__(self, policy: Policy | None, baseline: ValueNetwork | None) -> None:
        self._policy = policy
        self._baseline = baseline
        self.is_light = all(n is None or n.backend_name == "np" for n in (policy, baseline))
        self._cache: dict[tuple[object, ...], Estimate] = {}

    def __call__(self, games: Sequence[Game]) -> list[Estimate]:
        seen = [game.observe(player) for game in games for player in game.players]
        if self.is_light or len(seen) > len(games) or not isinstance(seen[0], np.ndarray):
            return self._estimates(games, seen)
        # A framework's network is slow, so it evaluates each position once, in whichever games.
        keys = [_cache_key(game, view) for game, view in zip(games, seen, strict=True)]
        if new := {key: i for i, key in enumerate(keys) if key not in self._cache}:
            found = self._estimates(
                [games[i] for i in new.values()], [seen[i] for i in new.values()]
            )
            self._cache.update(zip(new, found, strict=True))
        return [self._cache[key] for key in keys]

    def _estimates(
        self, games: Sequence[Game], observations: Sequence[Observation]
    ) -> list[Estimate]:
        """`observations` has an entry for each player who is to move, game after game."""
        legal = [discrete_moves(game, player) for game in games for player in game.players]
        logits, values = self._infer(observations, legal)
        for output in (logits, values):
            if output is not None and not np.isfinite(output).all():
                raise NonFiniteError("A search's network gave NaN or infinity. Try a lower lr.")
        priors = None
        if self._policy is not None:
            priors = iter(_legal_priors(self._policy.env_spec, logits, legal))
        remaining = None if values is None else iter(values.tolist())
        return [
            Estimate(
                None if priors is None else {player: next(priors) for player in game.players},
                None
                if remaining is None
                else _by_seat(game, [next(remaining) for _ in game.players]),
            )
            for game in games
        ]

    def _infer(
        self, observations: Sequence[Observation], legal: Sequence[LegalActions]
    ) -> tuple[Tree, Tree]:
        """The policy's logits and the baseline's values. Each is None without its network."""
        policy, baseline = self._policy, self._baseline
        logits = values = inputs = None
        if policy is not None:
            inputs = views.network_input(policy.env_spec, observations, legal)
            is_trunk = baseline is not None and baseline.trunk is policy
            if baseline is not None and is_trunk:  # One pass gives both.
                b = policy.backend
                with b.no_grad():
                    values, distribution = baseline.value_with_policy(policy, b.tensors(inputs))
                return b.numpy(distribution.logits), b.numpy(values)
            (logits,) = policy.infer("distribution_parameters", inputs).values()
        if baseline is not None:
            if policy is None or baseline.env_spec is not policy.env_spec:
                inputs = views.network_input(baseline.env_spec, observations, legal)
            values = baseline.infer("value", inputs)
        return logits, values


def _cache_key(game: Game, observation: np.ndarray) -> tuple[object, ...]:
    player = game.players[0]
    return hash(observation.tobytes()), player, *discrete_moves(game, player)


def _legal_priors(
    spec: EnvSpec, logits: np.ndarray, legal: Sequence[Sequence[int]]
) -> list[list[float]]:
    """For each row of logits, the softmax over the legal moves, in their order."""
    logits = np.where(legal_moves.masks(spec.action_space, legal), logits, -np.inf)
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    rows = (weights / weights.sum(axis=1, keepdims=True)).tolist()
    start = views.first_action(spec)
    return [[row[a - start] for a in moves] for row, moves in zip(rows, legal, strict=True)]


def _by_seat(game: Game, movers_values: list[float]) -> list[float]:
    """Each seat's value in a zero-sum game: those not to move pay what the movers gain."""
    values = [-sum(movers_values) / max(1, game.num_agents - len(movers_values))] * game.num_agents
    for player, value in zip(game.players, movers_values, strict=True):
        values[player] = value
    return values
