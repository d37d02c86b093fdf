"""The searches. Each is a generator that yields its leaves, so that many can share a network call.

UCT is from Kocsis and Szepesvari 2006, PUCT from Silver et al. 2017, and the search over
information sets from Cowling, Powley and Whitehouse 2012.
"""

import contextlib
import gc
import random
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from garage_lite.core import tree
from garage_lite.core.seeding import draw_seed
from garage_lite.multiagent.games.game import EnvType, Game
from garage_lite.multiagent.search.tree import Node


class Settings(NamedTuple):
    """As `MCTSAgent` describes them."""

    budget: int
    rollout_budget: float
    is_puct: bool
    exploration: float
    dirichlet_alpha: float | None
    dirichlet_weight: float


class Estimate(NamedTuple):
    """A network's view of a position: priors for each of its players, and each seat's value."""

    priors: dict[int, list[float]] | None = None
    values: Sequence[float] | None = None


class Job(NamedTuple):
    game: Game
    player: int
    seed: int


Evaluator = Callable[[Sequence[Game]], Sequence[Estimate]]
#: A node, the position of the action chosen there, and the rewards before the next decision.
_Step = tuple[Node, int, Sequence[float]]
_NO_ESTIMATE = Estimate()


def run_searches(jobs: Sequence[Job], settings: Settings, evaluate: Evaluator | None) -> list[Node]:
    """The root of each search. They advance together, one leaf each for every evaluation."""
    searches = [_Search(job, settings, has_network=evaluate is not None) for job in jobs]
    running: list[Any] = [search.run() for search in searches]
    estimates: Sequence[Any] = [None] * len(running)
    with _collector_paused() if _is_certain(jobs[0].game) else contextlib.nullcontext():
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
        self._settings, self._has_network = settings, has_network
        self._rng = np.random.default_rng(job.seed)
        self._chance = random.Random(draw_seed(self._rng))  # Much faster for one number at a time.
        self._no_returns: Sequence[float] = [0.0] * job.game.num_agents

    def run(self) -> Generator[Game, Estimate, None]:
        return self._over_positions() if _is_certain(self._game) else self._over_information_sets()

    def _over_positions(self) -> Generator[Game, Estimate, None]:
        """A move leads to one position, which is kept, so that no move is made twice."""
        exploration, chance, game = self._settings.exploration, self._chance, self._game
        self.root = self._new_root(game, (yield game) if self._has_network else _NO_ESTIMATE)
        positions: dict[Node, tuple[Game, Sequence[float]]] = {self.root: (game, ())}
        for _ in range(self._settings.budget):
            node, returns = self.root, self._no_returns
            path: list[_Step] = []
            while node.actions:
                choice = node.select(exploration, chance)
                action = node.actions[choice]
                if (child := node.children.get(action)) is not None:
                    path.append((node, choice, positions[child][1]))
                    node = child
                    continue
                game = positions[node][0].copy()
                path.append((node, choice, rewards := game.step(action)))
                if game.players:
                    estimate = (yield game) if self._has_network else _NO_ESTIMATE
                    child = self._new_node(game, game.players[0], estimate)
                    returns = self._returns_from(game, estimate)
                else:
                    child = Node(None, (), None, 0.0)
                node.children[action], positions[child] = child, (game, rewards)
                break
            _back_up(path, returns)

    def _over_information_sets(self) -> Generator[Game, Estimate, None]:
        """Each simulation imagines the game anew, and each player has a tree of what it sees."""
        game, player = self._game, self._player
        self.root = self._new_root(game, (yield game) if self._has_network else _NO_ESTIMATE)
        first_decisions: list[dict[Any, Node]] = [{} for _ in range(game.num_agents)]
        for _ in range(self._settings.budget):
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
                    choice = node.select(self._settings.exploration, self._chance)
                    actions[p] = node.actions[choice]
                    trails[p] = node.children, actions[p]
                    path.append((node, choice, ()))
                path[-1] = node, choice, game.step(game.joint_action(actions))
            _back_up(path, returns)

    def _new_root(self, game: Game, estimate: Estimate) -> Node:
        root, settings = self._new_node(game, self._player, estimate), self._settings
        if settings.dirichlet_alpha is not None:
            noise = self._rng.dirichlet([settings.dirichlet_alpha] * len(root.actions))
            weight = settings.dirichlet_weight
            root.priors = ((1 - weight) * np.array(root.priors) + weight * noise).tolist()
        return root

    def _new_node(
        self, game: Game, player: int, estimate: Estimate, *, shuffled: bool = False
    ) -> Node:
        actions, priors = tuple(game.legal_actions(player) or ()), None
        if self._settings.is_puct:
            uniform = estimate.priors is None
            priors = [1 / len(actions)] * len(actions) if uniform else estimate.priors[player]  # type: ignore[index]
        if shuffled:  # Ties go to the first, which would keep simultaneous players in step.
            order = self._chance.sample(range(len(actions)), len(actions))
            actions, priors = (
                tuple(actions[i] for i in order),
                priors and [priors[i] for i in order],
            )
        return Node(player, actions, priors, estimate.values[player] if estimate.values else 0.0)

    def _returns_from(self, game: Game, estimate: Estimate) -> Sequence[float]:
        return estimate.values or game.playout(self._chance, self._settings.rollout_budget)


def _is_certain(game: Game) -> bool:
    takes_turns = game.env_type is not EnvType.MULTIAGENT_SIMULTANEOUS_ACTION
    return takes_turns and game.perfect_information and game.deterministic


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


def _view(game: Game, player: int) -> tuple[Any, ...]:
    seen = (np.asarray(leaf).tobytes() for leaf in tree.leaves(game.observe(player)))
    return *seen, tuple(game.legal_actions(player) or ())
