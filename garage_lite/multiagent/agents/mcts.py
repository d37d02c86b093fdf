"""An agent that plans by Monte Carlo tree search."""

import dataclasses
import math
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from garage_lite import spaces
from garage_lite.components import Policy, ValueNetwork
from garage_lite.core import ConfigError, StateError, configurable, new_generator, tree
from garage_lite.core.adjustable import Adjustable
from garage_lite.core.errors import unknown_name
from garage_lite.core.protocols import Action, Info
from garage_lite.core.seeding import draw_seed
from garage_lite.core.settings import Count, Fraction, Natural, NonNegative, Positive
from garage_lite.multiagent.agents import views
from garage_lite.multiagent.agents.agent import BuiltInAgent, GameAgent, TaskLike, Turn, name_of
from garage_lite.multiagent.agents.neural import frozen_copy
from garage_lite.multiagent.games.game import Game
from garage_lite.multiagent.search import gumbel
from garage_lite.multiagent.search.networks import NetworkEvaluator
from garage_lite.multiagent.search.simulations import Job, Settings, is_predictable, run_searches
from garage_lite.multiagent.search.tree import Node

_DIRICHLET = ("dirichlet_alpha", "dirichlet_weight")
#: Each value of `selection`, with the settings that apply to it but not to all the others.
SELECTIONS = {
    "ucb1": ("exploration", *_DIRICHLET),
    "puct": ("exploration", *_DIRICHLET),
    "gumbel": ("gumbel_moves", "gumbel_noise", "gumbel_value_weight"),
}
#: The settings that need a game without secrets, chance or simultaneous moves.
NEED_PREDICTABLE_GAME = ("reuse_tree", "prove_outcomes")


class RootNoise(NamedTuple):
    """The settings that add noise at a search's root. A subclass may use them only in training."""

    dirichlet_alpha: float | None
    gumbel_noise: float


class _KeptTree(NamedTuple):
    """A search's tree, kept for `reuse_tree`.

    Attributes:
        n_steps: How many steps of the game had been played at its root.
        grown_by: The agent, networks and settings that grew it. Only the same may reuse it.
    """

    root: Node
    n_steps: int
    grown_by: tuple[object, ...]


@configurable
class MCTSAgent(BuiltInAgent, Adjustable):
    """Searches before each move, and never sees what its player cannot.

    Each step's `info` in the game's record gets the root's `visits` of each action and its `value`.
    Under Gumbel or with proofs it also gets the search's `policy`, and with proofs `is_proven`.

    Attributes:
        budget: Simulations for each move, in addition to those of a reused tree.
        rollout_budget: The most random moves in the rollout that values a new leaf. By default a
            rollout goes on to the end of the game.
        selection: The rule that picks the move to try: "ucb1", "puct" or "gumbel". By default
            "ucb1", or "puct" if there is a `policy` or a `dirichlet_alpha`.
        exploration: The weight of the bonus for moves that were seldom tried, in units of return.
        dirichlet_alpha: Mix Dirichlet noise with this parameter into the root's priors.
            `dirichlet_weight` is the noise's share.
        temperature: Draw the move in proportion to its visits to the power 1 / temperature. At 0,
            take the most visited move, or under Gumbel the one that survives the halving.
        policy: A categorical policy, for the priors.
        baseline: A value network, in place of rollouts. It must predict the return of the player
            who is to move, in a game where the others lose what that player wins.
        gumbel_moves: The most moves that a Gumbel search considers at its root.
        gumbel_noise: The scale of the noise that draws those moves. At 0 they are the likeliest.
        gumbel_value_weight: How much values count against the priors: the paper's c_scale.
        reuse_tree: Start from the subtree of the agent's last search in this game, in any seat,
            that lies below the moves made since.
        prove_outcomes: Work out exact values backwards from the ends of the game. The search then
            takes a proven win, avoids proven losses, and stops once the root is proven.
        tree: The root `Node` of the latest search.
    """

    budget: Count = 100
    rollout_budget: Natural | None = None
    selection: str | None = None
    exploration: NonNegative = math.sqrt(2)
    dirichlet_alpha: Positive | None = None
    dirichlet_weight: Fraction = 0.25
    temperature: NonNegative = 0.0
    policy: Policy | None = None
    baseline: ValueNetwork | None = None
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
        for name, rule in inapplicable_settings(self.selection).items():
            value, default = getattr(self, name), getattr(MCTSAgent, name)
            turns_noise_off = name == "gumbel_noise" and value == 0  # That is true of any rule.
            if value != default and not turns_noise_off:
                raise ConfigError(
                    f"{name} has no meaning under selection={self.selection!r}. Leave it out, "
                    f"set it to {default}, or pass selection={rule!r}."
                )
        if has_priors and self.selection == "ucb1":
            raise ConfigError("UCB1 has no priors: a policy or noise needs selection='puct'.")
        for name, network, kind in (
            ("policy", self.policy, Policy),
            ("baseline", self.baseline, ValueNetwork),
        ):
            if network is not None and (not isinstance(network, kind) or network.memory_size):
                raise ConfigError(
                    f"A search's {name} must be one of garage_lite's, without memory, not "
                    f"a {type(network).__name__}."
                )
        if isinstance(self.task, TaskLike):
            self.check_task(self.task)

    def search(self, game: Game, player: int | None = None) -> Node:
        """Search a position, and return the root. `player` defaults to the first one to move."""
        if not isinstance(game, Game):
            raise ConfigError(f"search takes a Game, such as task.env, not {type(game).__name__}.")
        if not game.players:
            raise ConfigError("Only a player who is to move can search, and this game is over.")
        if player not in (None, *game.players):
            raise ConfigError(f"Only a player who is to move can search: one of {game.players}.")
        seat = game.players[0] if player is None else player
        turn = Turn(game.observe(seat), game.legal_actions(seat), new_generator(), seat, _game=game)
        return self._search([turn])[0]

    def act_batch(self, turns: Sequence[Turn]) -> Sequence[Action]:
        actions = []
        for turn, root in zip(turns, self._search(turns), strict=True):
            turn.info.update(self._info_about(root))
            actions.append(root.actions[_pick_move(root, self._temperature(turn), turn.rng)])
        return actions

    def _info_about(self, root: Node) -> Info:
        found: Info = {"visits": dict(zip(root.actions, root.visits, strict=True))}
        if root.winner is not None:
            shares = gumbel.improved_policy(root, self.gumbel_value_weight)
            values = zip(shares, gumbel.completed_values(root), strict=True)
            found["value"] = sum(share * value for share, value in values)
        else:
            shares = _visit_shares(root)
            most_visited = max(root.candidates, key=lambda i: (root.visits[i], root.values[i]))
            found["value"] = root.values[most_visited]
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
        settings |= {
            "policy": policy,
            "baseline": baseline,
            **self._noise(training=False)._asdict(),
        }
        return MCTSAgent(**settings)

    def check_task(self, task: TaskLike) -> None:
        if not isinstance(task.spec.action_space, spaces.Discrete):
            raise ConfigError(
                f"A search needs Discrete actions, but {task.name} has {task.spec.action_space}."
            )
        task.env.check_searchable()
        self._check_predictable(task.env)
        for network in (self.policy, self.baseline):
            if network is not None:
                views.check_fits(name_of(self), network.env_spec, task)

    def _temperature(self, turn: Turn) -> float:
        return self.temperature

    def _check_predictable(self, game: Game) -> None:
        for name in NEED_PREDICTABLE_GAME:
            if getattr(self, name) and not is_predictable(game):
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

    def _noise(self, *, training: bool) -> RootNoise:
        return RootNoise(self.dirichlet_alpha, self.gumbel_noise)

    def _search(self, turns: Sequence[Turn]) -> list[Node]:
        given = {name: getattr(self, name) for name in Settings._fields}
        given |= self._noise(training=turns[0].training)._asdict()
        given["rollout_budget"] = math.inf if self.rollout_budget is None else self.rollout_budget
        settings = Settings(**given)
        grown_by = (self, self.policy, self.baseline, settings._replace(budget=0))
        jobs = [
            Job(turn.imagine(), turn.player, draw_seed(turn.rng), self._kept_root(turn, grown_by))
            for turn in turns
        ]
        self._check_predictable(jobs[0].game)
        _check_copy(turns[0], jobs[0].game, "loses its state when it is copied")
        workers = turns[0]._workers
        run = run_searches if workers is None else workers.run
        roots = run(jobs, settings, self._evaluator())
        if (real_game := turns[0]._game) is not None:
            _check_copy(turns[0], real_game, "shares its state with its copies")
        if self.reuse_tree:
            for turn, root in zip(turns, roots, strict=True):
                turn._kept[id(self)] = _KeptTree(root, len(turn._trajectory or ()), grown_by)
        self.tree = roots[-1]
        return roots

    def _kept_root(self, turn: Turn, grown_by: tuple[object, ...]) -> Node | None:
        """The node for this position in the tree of the last search, if it can be reused.

        The tree ends with its game, and agents learn only between games, so it is never stale.
        """
        kept = turn._kept.pop(id(self), None)
        if not isinstance(kept, _KeptTree) or kept.grown_by != grown_by:
            return None
        steps_since = (turn._trajectory or [])[kept.n_steps :]
        if not steps_since:  # The old root has noise in its priors, and would get more.
            return None
        node = kept.root
        for step in steps_since:
            if step.action not in node.children:
                return None
            node = node.children[step.action]
        return node

    def _evaluator(self) -> NetworkEvaluator | None:
        """The networks, as NumPy copies where possible, since a search makes many small calls."""
        if self.policy is None and self.baseline is None:
            return None
        if self.policy is None or self.policy.actor() is self.policy:
            return NetworkEvaluator(self.policy, self.baseline)
        return NetworkEvaluator(*self._frozen_networks())

    def _frozen_networks(self) -> tuple[Policy | None, ValueNetwork | None]:
        """Copies of the policy and the baseline. If they share a trunk, so do the copies."""
        baseline = None
        if self.baseline is not None:
            baseline = frozen_copy(self.baseline)
            if self.baseline.trunk is self.policy:
                return baseline.trunk, baseline
        policy = None if self.policy is None else frozen_copy(self.policy)
        return policy, baseline


def inapplicable_settings(selection: str) -> dict[str, str]:
    """The settings that have no meaning under a `selection`, each with one that does take it."""
    own = SELECTIONS.get(selection, ())
    return {name: rule for rule, names in SELECTIONS.items() for name in names if name not in own}


def _visit_shares(root: Node) -> list[float]:
    """Each candidate's share of the visits.

    Proofs may have ruled out every move that was tried. The priors then stand in for the visits.
    """
    counts: Sequence[float]
    if any(root.visits[i] for i in root.candidates):
        counts = root.visits
    elif root.priors is not None and any(root.priors[i] for i in root.candidates):
        counts = root.priors
    else:
        counts = [1] * len(root.actions)
    total = sum(counts[i] for i in root.candidates)
    return [counts[i] / total for i in root.candidates]


def _pick_move(root: Node, temperature: float, rng: np.random.Generator) -> int:
    """The position in `root.actions` of the move to play. Ties go by value, and then by chance."""
    if temperature:
        shares = np.array(_visit_shares(root))
        weights = (shares / shares.max()) ** (1 / temperature)
        return root.candidates[rng.choice(len(weights), p=weights / weights.sum())]
    if root.winner is not None:
        return root.winner
    values = [root.values[i] for i in root.candidates]
    ranks = list(zip(_visit_shares(root), values, rng.random(len(values)), strict=True))
    return root.candidates[ranks.index(max(ranks))]


def _check_copy(turn: Turn, game: Game, fault: str) -> None:
    """Raise an error that names `fault` unless the game still shows the player this turn."""
    shows_same = turn.player in game.players and tree.equal(
        (tree.copy(game.observe(turn.player)), list(game.legal_actions(turn.player) or ())),
        (tree.copy(turn.observation), list(turn.legal_actions or ())),
    )
    if not shows_same:
        raise StateError(
            f"{game.name} cannot be searched: it {fault}. Write it as a Game whose copy() keeps "
            "the position apart, and whose resample_secrets keeps what the player sees."
        )
