"""An agent that plans by Monte Carlo tree search."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from garage_lite import spaces
from garage_lite.components import Policy, ValueNetwork
from garage_lite.core import ConfigError, StateError, configurable, new_generator, tree
from garage_lite.core.adjustable import Adjustable
from garage_lite.core.errors import unknown_name
from garage_lite.core.seeding import draw_seed
from garage_lite.core.settings import Count, Fraction, Natural, NonNegative, Positive
from garage_lite.multiagent.agents import views
from garage_lite.multiagent.agents.agent import BuiltInAgent, GameAgent, Turn, name_of
from garage_lite.multiagent.agents.neural import frozen_copy
from garage_lite.multiagent.games.game import Game
from garage_lite.multiagent.search.networks import NetworkEvaluator
from garage_lite.multiagent.search.simulations import Job, Settings, run_searches
from garage_lite.multiagent.search.tree import Node

_SELECTIONS = ("ucb1", "puct")


@configurable
class MCTSAgent(BuiltInAgent, Adjustable):
    """Searches before each move, and never sees what its player cannot.

    The trajectory's info gets its `visits` of each action, and the `value` of the most visited.

    Attributes:
        budget: Simulations for each move.
        rollout_budget: The most random moves that value a new leaf. By default, to the end.
        selection: "ucb1", or "puct", which a policy or noise needs and then gets by default.
        exploration: The weight of the bonus for moves that were seldom tried, in units of return.
        dirichlet_alpha: Mix the share `dirichlet_weight` of such noise into the root's priors.
        temperature: Draw the move in proportion to its visits to the power 1 / temperature.
            At 0 it is the most visited.
        policy: A categorical policy, for the priors.
        baseline: A value network, in place of rollouts. It must predict the return of the player
            who is to move, in a game where the others lose what that player wins.
        tree: The root `Node` of its latest search.
    """

    budget: Count = 100
    rollout_budget: Natural | None = None
    selection: str | None = None
    exploration: NonNegative = math.sqrt(2)
    dirichlet_alpha: Positive | None = None
    dirichlet_weight: Fraction = 0.25
    temperature: NonNegative = 0.0
    policy: Any = None
    baseline: Any = None

    state_fields: ClassVar[tuple[str, ...]] = ("policy", "baseline")
    fixed_settings: ClassVar[tuple[str, ...]] = ("task",)

    def __post_init__(self) -> None:
        self.name = name_of(self)
        super().__post_init__()
        self.tree: Node | None = None

    def check_settings(self) -> None:
        has_priors = self.policy is not None or self.dirichlet_alpha is not None
        self.selection = str(self.selection or _SELECTIONS[has_priors]).lower()
        if self.selection not in _SELECTIONS:
            raise ConfigError(unknown_name("selection", self.selection, _SELECTIONS))
        if has_priors and self.selection == "ucb1":
            raise ConfigError("UCB1 has no priors: a policy or noise needs selection='puct'.")
        for name, kind in (("policy", Policy), ("baseline", ValueNetwork)):
            network = getattr(self, name)
            if network is not None and (not isinstance(network, kind) or network.memory_size):
                raise ConfigError(
                    f"A search's {name} must be one of garage_lite's, without memory, not "
                    f"a {type(network).__name__}."
                )
        if hasattr(self.task, "env"):
            self.check_task(self.task)

    def search(self, game: Game, player: int | None = None) -> Node:
        """The tree for a position, by default for the first of those who are to move."""
        if not game.players or player not in (None, *game.players):
            raise ConfigError(f"Only a player who is to move can search: one of {game.players}.")
        seat = game.players[0] if player is None else player
        turn = Turn(game.observe(seat), game.legal_actions(seat), new_generator(), seat, _game=game)
        return self._search([turn])[0]

    def act_batch(self, turns: Sequence[Turn]) -> Sequence[Any]:
        actions = []
        for turn, root in zip(turns, self._search(turns), strict=True):
            turn.info["visits"] = dict(zip(root.actions, root.visits, strict=True))
            turn.info["value"] = max(zip(root.visits, root.values, strict=True))[1]
            actions.append(root.actions[_pick(root, self._temperature(turn), turn.rng)])
        return actions

    def _frozen(self) -> GameAgent:
        settings = {
            field.name: getattr(self, field.name) for field in dataclasses.fields(MCTSAgent)
        }
        policy, baseline = self._frozen_networks()
        noise = self._dirichlet_alpha(training=False)
        return MCTSAgent(
            **{**settings, "policy": policy, "baseline": baseline, "dirichlet_alpha": noise}
        )

    def check_task(self, task: Any) -> None:
        if not isinstance(task.spec.action_space, spaces.Discrete):
            raise ConfigError(
                f"A search needs Discrete actions, but {task.name} has {task.spec.action_space}."
            )
        task.env.check_searchable()
        for network in (self.policy, self.baseline):
            if network is not None:
                views.check_fits(self.name, network.env_spec, task)

    def _temperature(self, turn: Turn) -> float:
        return self.temperature

    def _dirichlet_alpha(self, *, training: bool) -> float | None:
        return self.dirichlet_alpha

    def _search(self, turns: Sequence[Turn]) -> list[Node]:
        settings = Settings(
            budget=self.budget,
            rollout_budget=math.inf if self.rollout_budget is None else self.rollout_budget,
            is_puct=self.selection == "puct",
            exploration=self.exploration,
            dirichlet_alpha=self._dirichlet_alpha(training=turns[0].training),
            dirichlet_weight=self.dirichlet_weight,
        )
        jobs = [Job(turn.imagine(), turn.player, draw_seed(turn.rng)) for turn in turns]
        _check_copy(turns[0], jobs[0].game, "loses its state when it is copied")
        workers = turns[0]._workers
        run = run_searches if workers is None else workers.run
        roots = run(jobs, settings, self._evaluator())
        _check_copy(turns[0], turns[0]._game, "shares its state with its copies")
        self.tree = roots[-1]
        return roots

    def _evaluator(self) -> NetworkEvaluator | None:
        """A search makes many small calls, which is what NumPy is fast at."""
        if self.policy is None and self.baseline is None:
            return None
        is_ready = self.policy is None or self.policy.actor() is self.policy
        networks = (self.policy, self.baseline) if is_ready else self._frozen_networks()
        return NetworkEvaluator(*networks)

    def _frozen_networks(self) -> tuple[Any, Any]:
        baseline = self.baseline and frozen_copy(self.baseline)
        if baseline is not None and self.baseline.trunk is self.policy:
            return baseline.trunk, baseline
        return self.policy and frozen_copy(self.policy), baseline


def _pick(root: Node, temperature: float, rng: np.random.Generator) -> int:
    if temperature:
        weights = (np.array(root.visits) / max(root.visits)) ** (1 / temperature)
        return int(rng.choice(len(weights), p=weights / weights.sum()))
    ranks = list(zip(root.visits, root.values, rng.random(len(root.visits)), strict=True))
    return ranks.index(max(ranks))


def _check_copy(turn: Turn, game: Any, fault: str) -> None:
    shows_same = turn.player in game.players and tree.equal(
        (tree.copy(game.observe(turn.player)), list(game.legal_actions(turn.player))),
        (tree.copy(turn.observation), list(turn.legal_actions or ())),
    )
    if not shows_same:
        raise StateError(
            f"{game.name} cannot be searched: it {fault}. Write it as a Game whose copy() keeps "
            "the position apart, and whose resample_secrets keeps what the player sees."
        )
