"""An agent that plans by Monte Carlo tree search."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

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
from garage_lite.multiagent.search import gumbel
from garage_lite.multiagent.search.networks import NetworkEvaluator
from garage_lite.multiagent.search.simulations import Job, Settings, is_certain, run_searches
from garage_lite.multiagent.search.tree import Node

_NOISE = ("dirichlet_alpha", "dirichlet_weight")
#: Each rule of selection, with the settings that have a meaning only under some.
SELECTIONS = {
    "ucb1": ("exploration", *_NOISE),
    "puct": ("exploration", *_NOISE),
    "gumbel": ("gumbel_moves", "gumbel_noise", "gumbel_value_weight"),
}
#: The settings that need a game without secrets, chance or simultaneous moves.
NEED_CERTAINTY = ("reuse_tree", "prove_outcomes")


class _KeptTree(NamedTuple):
    """A search's root, how many steps of the game came before it, and what grew it."""

    root: Node
    n_steps: int
    grown_by: tuple[object, ...]


@configurable
class MCTSAgent(BuiltInAgent, Adjustable):
    """Searches before each move, and never sees what its player cannot.

    The trajectory's info gets its `visits` of each action, and the `value` of the position. Gumbel
    and proofs add the search's `policy`, and proofs whether the value `is_proven`.

    Attributes:
        budget: Simulations for each move, beyond any that it reuses.
        rollout_budget: The most random moves that value a new leaf. By default, to the end.
        selection: "ucb1", "puct" or "gumbel". With a policy or noise it is "puct" by default.
        exploration: The weight of the bonus for moves that were seldom tried, in units of return.
        dirichlet_alpha: Mix the share `dirichlet_weight` of such noise into the root's priors.
        temperature: Draw the move in proportion to its visits to the power 1 / temperature.
            At 0 it is the most visited, or under Gumbel the last that the halving leaves.
        policy: A categorical policy, for the priors.
        baseline: A value network, in place of rollouts. It must predict the return of the player
            who is to move, in a game where the others lose what that player wins.
        gumbel_moves: The most moves that Gumbel's root considers.
        gumbel_noise: The scale of the noise by which it draws them. At 0 it takes the likeliest.
        gumbel_value_weight: How much values count against the priors: the paper's c_scale.
        reuse_tree: Start from what its last search in this game, in any seat, found below the
            moves that were made since.
        prove_outcomes: Work out exact values from the ends of the game. It then takes a proven
            win, avoids proven losses, and stops once the root is proven.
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
    gumbel_moves: Count = 16
    gumbel_noise: NonNegative = 1.0
    gumbel_value_weight: Positive = 0.1
    reuse_tree: bool = False
    prove_outcomes: bool = False

    state_fields: ClassVar[tuple[str, ...]] = ("policy", "baseline")
    fixed_settings: ClassVar[tuple[str, ...]] = ("task",)

    def __post_init__(self) -> None:
        self.name = name_of(self)
        super().__post_init__()
        self.tree: Node | None = None

    def check_settings(self) -> None:
        has_priors = self.policy is not None or self.dirichlet_alpha is not None
        self.selection = str(self.selection or ("puct" if has_priors else "ucb1")).lower()
        if self.selection not in SELECTIONS:
            raise ConfigError(unknown_name("selection", self.selection, SELECTIONS))
        for name, rule in foreign_settings(self.selection).items():
            value, default = getattr(self, name), getattr(MCTSAgent, name)
            if value != default and (name, value) != ("gumbel_noise", 0):  # No noise suits all.
                raise ConfigError(
                    f"{name} has no meaning under selection={self.selection!r}. Leave it out, "
                    f"set it to {default}, or pass selection={rule!r}."
                )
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
        if not isinstance(game, Game):
            raise ConfigError(f"search takes a Game, such as task.env, not {type(game).__name__}.")
        if not game.players:
            raise ConfigError("Only a player who is to move can search, and this game is over.")
        if player not in (None, *game.players):
            raise ConfigError(f"Only a player who is to move can search: one of {game.players}.")
        seat = game.players[0] if player is None else player
        turn = Turn(game.observe(seat), game.legal_actions(seat), new_generator(), seat, _game=game)
        return self._search([turn])[0]

    def act_batch(self, turns: Sequence[Turn]) -> Sequence[Any]:
        actions = []
        for turn, root in zip(turns, self._search(turns), strict=True):
            turn.info.update(self._findings(root))
            actions.append(root.actions[_pick(root, self._temperature(turn), turn.rng)])
        return actions

    def _findings(self, root: Node) -> dict[str, Any]:
        found: dict[str, Any] = {"visits": dict(zip(root.actions, root.visits, strict=True))}
        if root.winner is not None:
            shares = gumbel.improved_policy(root, self.gumbel_value_weight)
            values = zip(shares, gumbel.completed_values(root), strict=True)
            found["value"] = sum(share * value for share, value in values)
        else:
            shares = _visit_shares(root)
            found["value"] = max((root.visits[i], root.values[i]) for i in root.candidates)[1]
        if self.selection == "gumbel" or self.prove_outcomes:
            by_position = dict(zip(root.candidates, shares, strict=True))
            found["policy"] = {a: by_position.get(i, 0.0) for i, a in enumerate(root.actions)}
        if self.prove_outcomes:
            found["is_proven"] = root.proof is not None
        return found

    def _frozen(self) -> GameAgent:
        settings = {
            field.name: getattr(self, field.name) for field in dataclasses.fields(MCTSAgent)
        }
        policy, baseline = self._frozen_networks()
        settings |= {"policy": policy, "baseline": baseline, **self._noise(training=False)}
        return MCTSAgent(**settings)

    def check_task(self, task: Any) -> None:
        if not isinstance(task.spec.action_space, spaces.Discrete):
            raise ConfigError(
                f"A search needs Discrete actions, but {task.name} has {task.spec.action_space}."
            )
        task.env.check_searchable()
        self._check_certain(task.env)
        for network in (self.policy, self.baseline):
            if network is not None:
                views.check_fits(self.name, network.env_spec, task)

    def _temperature(self, turn: Turn) -> float:
        return self.temperature

    def _check_certain(self, game: Game) -> None:
        for name in NEED_CERTAINTY:
            if getattr(self, name) and not is_certain(game):
                raise ConfigError(
                    f"{name} needs a game whose players take turns, and that declares "
                    f"perfect_information and deterministic. For {game.name}, pass {name}=False."
                )
        bounds = game.return_range
        if self.prove_outcomes and not (np.shape(bounds) == (2,) and bounds[0] <= bounds[1]):
            raise ConfigError(
                f"The return_range of {game.name} must be (least, most), not {bounds!r}. If they "
                "are not known, leave it out."
            )

    def _noise(self, *, training: bool) -> dict[str, Any]:
        return {"dirichlet_alpha": self.dirichlet_alpha, "gumbel_noise": self.gumbel_noise}

    def _search(self, turns: Sequence[Turn]) -> list[Node]:
        given = {name: getattr(self, name) for name in Settings._fields}
        given |= self._noise(training=turns[0].training)
        given["rollout_budget"] = math.inf if self.rollout_budget is None else self.rollout_budget
        settings = Settings(**given)
        grown_by = (self, self.policy, self.baseline, settings._replace(budget=0))
        jobs = [
            Job(turn.imagine(), turn.player, draw_seed(turn.rng), self._kept_root(turn, grown_by))
            for turn in turns
        ]
        self._check_certain(jobs[0].game)
        _check_copy(turns[0], jobs[0].game, "loses its state when it is copied")
        workers = turns[0]._workers
        run = run_searches if workers is None else workers.run
        roots = run(jobs, settings, self._evaluator())
        _check_copy(turns[0], turns[0]._game, "shares its state with its copies")
        if self.reuse_tree:
            for turn, root in zip(turns, roots, strict=True):
                turn._kept[id(self)] = _KeptTree(root, len(turn._trajectory or ()), grown_by)
        self.tree = roots[-1]
        return roots

    def _kept_root(self, turn: Turn, grown_by: tuple[object, ...]) -> Node | None:
        """A tree ends with its game, and so before the agent learns from that."""
        kept = turn._kept.pop(id(self), None)
        if not isinstance(kept, _KeptTree) or kept.grown_by != grown_by:
            return None
        steps, node = (turn._trajectory or [])[kept.n_steps :], kept.root
        for step in steps:
            if step.action not in node.children:
                return None
            node = node.children[step.action]
        return node if steps else None  # A root has had its noise.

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


def foreign_settings(selection: str) -> dict[str, str]:
    """The settings that have no meaning under a rule, each with a rule that takes it."""
    own = SELECTIONS.get(selection, ())
    return {name: rule for rule, names in SELECTIONS.items() for name in names if name not in own}


def _visit_shares(root: Node) -> list[float]:
    """Of the candidates. If every move that was tried is proven to lose, their priors stand in."""
    counts: Sequence[float] = root.visits
    if not any(counts[i] for i in root.candidates):
        has_priors = root.priors is not None and any(root.priors[i] for i in root.candidates)
        counts = root.priors if root.priors and has_priors else [1] * len(counts)
    total = sum(counts[i] for i in root.candidates)
    return [counts[i] / total for i in root.candidates]


def _pick(root: Node, temperature: float, rng: np.random.Generator) -> int:
    if temperature:
        shares = np.array(_visit_shares(root))
        weights = (shares / shares.max()) ** (1 / temperature)
        return root.candidates[rng.choice(len(weights), p=weights / weights.sum())]
    if root.winner is not None:
        return root.winner
    values = [root.values[i] for i in root.candidates]
    ranks = list(zip(_visit_shares(root), values, rng.random(len(values)), strict=True))
    return root.candidates[ranks.index(max(ranks))]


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
