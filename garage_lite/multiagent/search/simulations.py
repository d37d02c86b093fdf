"""The searches. Each is a generator that yields its leaves, so that many can share a network call.

UCT is from Kocsis and Szepesvari 2006, PUCT from Silver et al. 2017, proofs from Winands et al.
2008, and the search over information sets from Cowling, Powley and Whitehouse 2012.
"""

import contextlib
import gc
import itertools
import math
import random
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from garage_lite.core import ConfigError, tree
from garage_lite.core.attributes import package_of
from garage_lite.core.seeding import draw_seed
from garage_lite.multiagent.games.game import EnvType, Game, read_rewards
from garage_lite.multiagent.search import gumbel
from garage_lite.multiagent.search.tree import Node


class Settings(NamedTuple):
    """As `MCTSAgent` describes them."""

    budget: int
    rollout_budget: float
    selection: str
    exploration: float
    dirichlet_alpha: float | None
    dirichlet_weight: float
    gumbel_moves: int
    gumbel_noise: float
    gumbel_value_weight: float
    prove_outcomes: bool
    reuse_tree: bool


class Estimate(NamedTuple):
    """A network's view of a position: priors for each of its players, and each seat's value."""

    priors: dict[int, list[float]] | None = None
    values: Sequence[float] | None = None


class Job(NamedTuple):
    """`root` is this position's node in an earlier tree, which the search then grows further."""

    game: Game
    player: int
    seed: int
    root: Node | None = None


Evaluator = Callable[[Sequence[Game]], Sequence[Estimate]]
#: A node, the position of the action chosen there, and the rewards before the next decision.
_Step = tuple[Node, int, Sequence[float]]
_NO_ESTIMATE = Estimate()


def run_searches(jobs: Sequence[Job], settings: Settings, evaluate: Evaluator | None) -> list[Node]:
    """The root of each search. They advance together, one leaf each for every evaluation."""
    searches = [_Search(job, settings, has_network=evaluate is not None) for job in jobs]
    running: list[Any] = [search.run() for search in searches]
    estimates: Sequence[Any] = [None] * len(running)
    with _collector_paused() if is_certain(jobs[0].game) else contextlib.nullcontext():
        while running:
            waiting, leaves = [], []
            for generator, estimate in zip(running, estimates, strict=True):
                try:
                    leaves.append(generator.send(estimate))
                except StopIteration:
                    continue
                waiting.append(generator)
            running, estimates = waiting, evaluate(leaves) if evaluate and leaves else ()
    return [search.root for search in searches]


class _Search:
    root: Node

    def __init__(self, job: Job, settings: Settings, *, has_network: bool) -> None:
        self._game, self._player = job.game, job.player
        self._settings, self._has_network, self._kept = settings, has_network, job.root
        self._rng = np.random.default_rng(job.seed)
        self._chance = random.Random(draw_seed(self._rng))  # Much faster for one number at a time.
        self._no_returns: Sequence[float] = [0.0] * job.game.num_agents
        self._is_gumbel = settings.selection == "gumbel"
        self._halving: gumbel.SequentialHalving | None = None
        self._step = _plain_step if package_of(job.game.step) == "garage_lite" else _checked_step

    def run(self) -> Generator[Game, Estimate, None]:
        game, root = self._game, self._kept
        if root is None:
            estimate = (yield game) if self._has_network else _NO_ESTIMATE
            root = self._new_node(game, self._player, estimate)
        self._take_root(root)
        yield from self._over_positions() if is_certain(game) else self._over_information_sets()
        # Among moves that are proven equal, the most visited is the hardest to answer.
        if self._halving is not None and root.proof is None:
            root.winner = self._halving.winner()

    def _over_positions(self) -> Generator[Game, Estimate, None]:
        """A move leads to one position, which is kept, so that no move is made twice."""
        root, select, positions = self.root, self._select, {self.root: self._game}
        if self._kept is None and (win := self._winning_move(self._game)) is not None:
            yield from self._expand(root, win, self._game, [])
        for first in self._first_moves():
            if root.proof is not None:
                break
            node, choice = root, select(root) if first is None else first
            path: list[_Step] = []
            while (child := node.children.get(action := node.actions[choice])) is not None:
                path.append((node, choice, child.rewards))
                if child.proof is not None:
                    _back_up(path, child.proof)
                    break
                if child not in positions:  # It is from an earlier search.
                    positions[child] = positions[node].copy()
                    positions[child].step(action)
                node, choice = child, select(child)
            else:
                game = yield from self._expand(node, choice, positions[node], path)
                positions[node.children[action]] = game

    def _expand(
        self, node: Node, choice: int, position: Game, path: list[_Step]
    ) -> Generator[Game, Estimate, Game]:
        """Add the child for a node's untried move, and back up its value. Gives its position."""
        game, action = position.copy(), node.actions[choice]
        path.append((node, choice, rewards := self._step(game, action)))
        if not game.players:
            node.children[action] = child = Node(None, (), None, None)
            child.rewards, child.proof = rewards, self._no_returns
            if self._settings.prove_outcomes:
                _back_up_proof(path, self._no_returns, self._game.return_range)
            else:
                _back_up(path, self._no_returns)
            return game
        win = self._winning_move(game)
        estimate = (yield game) if self._has_network and win is None else _NO_ESTIMATE
        node.children[action] = child = self._new_node(game, game.players[0], estimate)
        child.rewards = rewards
        if win is None:
            _back_up(path, self._returns_from(game, estimate))
        else:
            yield from self._expand(child, win, game, path)
        return game

    def _winning_move(self, game: Game) -> int | None:
        """With proofs, the position of a move that ends the game with the most that can be gained.

        Without this look ahead, a search may never try a win whose prior is small.
        """
        if not self._settings.prove_outcomes or (most := self._game.return_range[1]) == math.inf:
            return None
        mover = game.players[0]
        for position, action in enumerate(game.legal_actions(mover) or ()):
            after = game.copy()
            if self._step(after, action)[mover] >= most and not after.players:
                return position
        return None

    def _over_information_sets(self) -> Generator[Game, Estimate, None]:
        """Each simulation imagines the game anew, and each player has a tree of what it sees."""
        game, player = self._game, self._player
        first_decisions: list[dict[Any, Node]] = [{} for _ in range(game.num_agents)]
        for first in self._first_moves():
            game, returns = self._game.imagine(player, self._rng.spawn(1)[0]), self._no_returns
            # Where each player's next decision is filed, and the move that leads to it.
            trails: list[tuple[dict[Any, Node], Any]] = [(own, None) for own in first_decisions]
            path: list[_Step] = []
            while game.players:
                keys = {p: (trails[p][1], _view(game, p)) for p in game.players}
                if not path:
                    trails[player][0][keys[player]] = self.root
                if unknown := [p for p in game.players if keys[p] not in trails[p][0]]:
                    estimate = (yield game) if self._has_network else _NO_ESTIMATE
                    for p in unknown:
                        trails[p][0][keys[p]] = self._new_node(game, p, estimate, shuffled=True)
                    if path:
                        returns = self._returns_from(game, estimate)
                        break
                actions = {}
                for p in game.players:
                    node = trails[p][0][keys[p]]
                    choice = (
                        first if node is self.root and first is not None else self._select(node)
                    )
                    actions[p] = node.actions[choice]
                    trails[p] = node.children, actions[p]
                    path.append((node, choice, ()))
                path[-1] = node, choice, self._step(game, game.joint_action(actions))
            _back_up(path, returns)

    def _take_root(self, root: Node) -> None:
        self.root, settings = root, self._settings
        if settings.dirichlet_alpha is not None:
            noise = self._rng.dirichlet([settings.dirichlet_alpha] * len(root.actions))
            weight = settings.dirichlet_weight
            root.priors = ((1 - weight) * np.array(root.priors) + weight * noise).tolist()
        if self._is_gumbel:
            draws = (settings.gumbel_noise * self._rng.gumbel(size=len(root.actions))).tolist()
            self._halving = gumbel.SequentialHalving(root, draws, settings.gumbel_value_weight)

    def _first_moves(self) -> Iterator[int | None]:
        """The root's move in each simulation, or None where it is chosen like any other."""
        if self._halving is None:
            return itertools.repeat(None, self._settings.budget)
        return self._halving.simulations(self._settings.gumbel_moves, self._settings.budget)

    def _select(self, node: Node) -> int:
        if self._is_gumbel:
            return gumbel.select(node, self._settings.gumbel_value_weight)
        return node.select(self._settings.exploration, self._chance)

    def _new_node(
        self, game: Game, player: int, estimate: Estimate, *, shuffled: bool = False
    ) -> Node:
        actions, priors = tuple(game.legal_actions(player) or ()), None
        if self._settings.selection != "ucb1":
            uniform = estimate.priors is None
            priors = [1 / len(actions)] * len(actions) if uniform else estimate.priors[player]  # type: ignore[index]
        if shuffled:  # Ties go to the first, which would keep simultaneous players in step.
            order = self._chance.sample(range(len(actions)), len(actions))
            actions, priors = (
                tuple(actions[i] for i in order),
                priors and [priors[i] for i in order],
            )
        return Node(player, actions, priors, estimate.values[player] if estimate.values else None)

    def _returns_from(self, game: Game, estimate: Estimate) -> Sequence[float]:
        return estimate.values or game.playout(self._chance, self._settings.rollout_budget)


def is_certain(game: Game) -> bool:
    """Whether a move always leads to one position, which every player knows."""
    takes_turns = game.env_type is not EnvType.MULTIAGENT_SIMULTANEOUS_ACTION
    return takes_turns and game.perfect_information and game.deterministic


def _plain_step(game: Game, action: Any) -> Sequence[float]:
    return tuple(game.step(action))


def _checked_step(game: Game, action: Any) -> Sequence[float]:
    """For a user's rules. A subclass may have added chance to a game that declared none."""
    # The copy of a game without chance need not have a generator.
    before = game.rng.bit_generator.state if is_certain(game) and hasattr(game, "rng") else None
    rewards = read_rewards(game, game.step(action))
    if before is not None and before != game.rng.bit_generator.state:
        raise ConfigError(
            f"The step of {game.name} draws from rng, but the game or its base declares that it is "
            "deterministic. Set `deterministic = False` in its class."
        )
    return rewards


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Growing trees hold no garbage, and scanning them for it again and again is slow."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _back_up(path: Sequence[_Step], returns: Sequence[float]) -> None:
    for node, choice, rewards in reversed(path):
        if any(rewards):
            returns = [reward + later for reward, later in zip(rewards, returns, strict=True)]
        node.record(choice, returns[node.player])  # type: ignore[index]


def _back_up_proof(
    path: list[_Step], returns: Sequence[float], return_range: tuple[float, float]
) -> None:
    """From the end of a game: exact returns for as long as nodes are proven, and then as usual."""
    while path:
        node = path[-1][0]
        _back_up([step := path.pop()], returns)
        node.take_in_proofs(return_range)
        if node.proof is None:
            _back_up(path, [now + on for now, on in zip(step[2], returns, strict=True)])
            return
        returns = node.proof


def _view(game: Game, player: int) -> tuple[Any, ...]:
    seen = (np.asarray(leaf).tobytes() for leaf in tree.leaves(game.observe(player)))
    return *seen, tuple(game.legal_actions(player) or ())
