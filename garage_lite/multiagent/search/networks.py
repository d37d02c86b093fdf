"""A policy and a value network as a search's evaluator."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from garage_lite.core import NonFiniteError
from garage_lite.core.tree import Tree
from garage_lite.multiagent.agents import views
from garage_lite.multiagent.games import legal_moves
from garage_lite.multiagent.games.game import Game
from garage_lite.multiagent.search.simulations import Estimate


class NetworkEvaluator:
    """Either network may be None. Those who are not to move share minus the movers' values.

    It lasts for one move of the games, during which the weights stay as they are.
    """

    def __init__(self, policy: Any, baseline: Any) -> None:
        self._policy, self._baseline = policy, baseline
        self.is_light = all(n is None or n.backend_name == "np" for n in (policy, baseline))
        self._known: dict[tuple[object, ...], Estimate] = {}

    def __call__(self, games: Sequence[Game]) -> list[Estimate]:
        seen = [game.observe(player) for game in games for player in game.players]
        if self.is_light or len(seen) > len(games) or not isinstance(seen[0], np.ndarray):
            return self._estimates(games, seen)
        # A heavy network sees a position once, in however many games and lines it comes up.
        keys = [
            (hash(view.tobytes()), player := game.players[0], *(game.legal_actions(player) or ()))
            for game, view in zip(games, seen, strict=True)
        ]
        if new := {key: i for i, key in enumerate(keys) if key not in self._known}:
            found = self._estimates(
                [games[i] for i in new.values()], [seen[i] for i in new.values()]
            )
            self._known.update(zip(new, found, strict=True))
        return [self._known[key] for key in keys]

    def _estimates(self, games: Sequence[Game], observations: Sequence[Any]) -> list[Estimate]:
        legal = [game.legal_actions(player) for game in games for player in game.players]
        logits, values = self._infer(observations, legal)
        for output in (logits, values):
            if output is not None and not np.isfinite(output).all():
                raise NonFiniteError("A search's network gave NaN or infinity. Try a lower lr.")
        priors: Any = None if logits is None else iter(self._priors(logits, legal))
        remaining = None if values is None else iter(values.tolist())
        return [
            Estimate(
                priors and {player: next(priors) for player in game.players},
                remaining and _by_seat(game, [next(remaining) for _ in game.players]),
            )
            for game in games
        ]

    def _infer(self, observations: Any, legal: Any) -> tuple[Tree, Tree]:
        policy, baseline = self._policy, self._baseline
        logits = values = None
        inputs = views.network_input((policy or baseline).env_spec, observations, legal)
        if baseline is not None and baseline.trunk is policy is not None:
            b = policy.backend
            with b.no_grad():
                values, distribution = baseline.value_with_policy(policy, b.tensors(inputs))
            return b.numpy(distribution.logits), b.numpy(values)
        if policy is not None:
            (logits,) = policy.infer("distribution_parameters", inputs).values()
        if baseline is not None:
            if policy is not None and baseline.env_spec is not policy.env_spec:
                inputs = views.network_input(baseline.env_spec, observations, legal)
            values = baseline.infer("value", inputs)
        return logits, values

    def _priors(self, logits: np.ndarray, legal: Any) -> list[list[float]]:
        space = self._policy.env_spec.action_space
        logits = np.where(legal_moves.masks(space, legal), logits, -np.inf)
        weights = np.exp(logits - logits.max(axis=1, keepdims=True))
        rows, start = (weights / weights.sum(axis=1, keepdims=True)).tolist(), int(space.start)
        return [[row[a - start] for a in actions] for row, actions in zip(rows, legal, strict=True)]


def _by_seat(game: Game, movers_values: list[float]) -> list[float]:
    values = [-sum(movers_values) / max(1, game.num_agents - len(movers_values))] * game.num_agents
    for player, value in zip(game.players, movers_values, strict=True):
        values[player] = value
    return values
