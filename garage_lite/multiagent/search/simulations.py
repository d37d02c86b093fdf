"""The simulations of Monte Carlo tree search.

Each search is a generator, which yields a leaf and is sent the leaf's `Estimate`. That lets many
searches share each call of a network.

UCT is from Kocsis and Szepesvari 2006, PUCT from Silver et al. 2017, proofs from Winands et al.
2008, and the search over information sets from Cowling, Powley and Whitehouse 2012.
"""

import contextlib
import gc
import itertools
import math
import random
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from garage_lite.core import ConfigError, tree
from garage_lite.core.attributes import package_of
from garage_lite.core.protocols import Action
from garage_lite.core.seeding import draw_seed
from garage_lite.multiagent.games.game import EnvType, Game, read_rewards
from garage_lite.multiagent.search import gumbel
from garage_lite.multiagent.search.tree import Node


class Settings(NamedTuple):
    """The settings of a search. `MCTSAgent` describes them."""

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
    """What networks say of a position: priors for each player to move, and each seat's value."""

    priors: dict[int, list[float]] | None = None
    values: Sequence[float] | None = None


class Job(NamedTuple):
    """One search to run.

    Attributes:
        root: This position's node in an earlier tree, if the search is to grow that further.
    """

    game: Game
    player: int
    seed: int
    root: Node | None = None


Evaluator = Callable[[Sequence[Game]], Sequence[Estimate]]
#: A step of a simulation: a node, the position of the action chosen there, and each seat's rewards
#: before the next decision.
_Step = tuple[Node, int, Sequence[float]]
_NO_ESTIMATE = Estimate()


def run_searches(jobs: Sequence[Job], settings: Settings, evaluate: Evaluator | None) -> list[Node]:
    """Run the searches, and return their roots. Each call of `evaluate` has one leaf of each."""
    searches = [_Search(job, settings, has_network=evaluate is not None) for job in jobs]
    running = [search.run() for search in searches]
    estimates: Sequence[Any] = [None] * len(running)  # Sending None starts a generator.
    with _collector_paused() if is_predictable(jobs[0].game) else contextlib.nullcontext():
        while running:
            waiting, leaves = [], []
            for generator, estimate in zip(running, estimates, strict=True):
                try:
                    leaves.append(generator.send(estimate))
                except StopIteration:
                    continue
                waiting.append(generator)
            running = waiting
            if evaluate is not None and leaves:
                estimates = evaluate(leaves)
    return [search.root for search in searches]


class _Search:
    """One search, for one move of one player."""

    root: Node

    def __init__(self, job: Job, settings: Settings, *, has_network: bool) -> None:
        self._game = job.game
        self._player = job.player
        self._reused_root = job.root
        self._settings = settings
        self._has_network = has_network
        self._rng = np.random.default_rng(job.seed)
        self._chance = random.Random(draw_seed(self._rng))  # Much faster for one number at a time.
        self._no_returns: Sequence[float] = [0.0] * job.game.num_agents
        self._is_gumbel = settings.selection == "gumbel"
        self._halving: gumbel.SequentialHalving | None = None
        self._step = _plain_step if package_of(job.game.step) == "garage_lite" else _checked_step

    def run(self) -> Generator[Game, Estimate, None]:
        game = self._game
        root = self._reused_root
        if root is None:
            estimate = (yield game) if self._has_network else _NO_ESTIMATE
            root = self._new_node(game, self._player, estimate)
        self._prepare_root(root)
        yield from self._over_positions() if is_predictable(game) else self._over_information_sets()
        # A proven root gets no winner, so that the agent plays the most visited of the best moves,
        # which is the hardest to answer.
        if self._halving is not None and root.proof is None:
            root.winner = self._halving.winner()

    def _over_positions(self) -> Generator[Game, Estimate, None]:
        """Search a predictable game, in which each node is one position.

        The position of each node is kept, so a simulation steps the game only at its new leaf.
        """
        root = self.root
        select = self._select
        positions = {root: self._game}
        win = self._winning_move(self._game) if self._reused_root is None else None
        if win is not None:
            yield from self._expand(root, win, self._game, [])
        for first in self._first_moves():
            if root.proof is not None:
                break
            node = root
            choice = select(root) if first is None else first
            path: list[_Step] = []
            while True:  # Descend until the move is new, or its outcome is proven.
                action = node.actions[choice]
                child = node.children.get(action)
                if child is None:
                    game = yield from self._expand(node, choice, positions[node], path)
                    positions[node.children[action]] = game
                    break
                path.append((node, choice, child.rewards))
                if child.proof is not None:
                    _back_up(path, child.proof)
                    break
                if child not in positions:  # It is from an earlier search.
                    positions[child] = positions[node].copy()
                    positions[child].step(action)
                node = child
                choice = select(child)

    def _expand(
        self, node: Node, choice: int, position: Game, path: list[_Step]
    ) -> Generator[Game, Estimate, Game]:
        """Add the child for an untried move, back up its value, and return the child's position."""
        game = position.copy()
        action = node.actions[choice]
        rewards = self._step(game, action)
        path.append((node, choice, rewards))
        if not game.players:
            node.children[action] = child = Node(None, (), None, None)
            child.rewards = rewards
            child.proof = self._no_returns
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
        """With proofs, the index of a legal move that ends the game with the highest return.

        Without this look ahead, a search may never try a win whose prior is small.
        """
        if not self._settings.prove_outcomes:
            return None
        most = self._game.return_range[1]
        if most == math.inf:
            return None
        mover = game.players[0]
        for position, action in enumerate(game.legal_actions(mover) or ()):
            after = game.copy()
            if self._step(after, action)[mover] >= most and not after.players:
                return position
        return None

    def _over_information_sets(self) -> Generator[Game, Estimate, None]:
        """Search a game with secrets, chance or simultaneous moves.

        Each simulation redraws what the searching player cannot know. Each player has a tree of
        its own, whose children are keyed by its last move and by what it sees afterwards.
        """
        player, seats = self._player, range(self._game.num_agents)
        first_decisions: list[dict[Hashable, Node]] = [{} for _ in seats]
        for first in self._first_moves():
            game = self._game.imagine(player, self._rng.spawn(1)[0])
            returns = self._no_returns
            # By seat: the dict that holds the player's next node, and the player's last move.
            next_nodes = first_decisions.copy()
            last_moves: list[int | None] = [None] * len(seats)
            path: list[_Step] = []
            while game.players:
                keys = {p: (last_moves[p], _view(game, p)) for p in game.players}
                if not path:
                    next_nodes[player][keys[player]] = self.root
                if unknown := [p for p in game.players if keys[p] not in next_nodes[p]]:
                    estimate = (yield game) if self._has_network else _NO_ESTIMATE
                    for p in unknown:
                        next_nodes[p][keys[p]] = self._new_node(game, p, estimate, shuffled=True)
                    if path:  # A simulation ends at its first new node below the root.
                        returns = self._returns_from(game, estimate)
                        break
                actions = {}
                for p in game.players:
                    node = next_nodes[p][keys[p]]
                    choice = (
                        first if node is self.root and first is not None else self._select(node)
                    )
                    actions[p] = last_moves[p] = node.actions[choice]
                    next_nodes[p] = node.children
                    path.append((node, choice, ()))
                # The rewards go on the last mover's step, from which they reach all the earlier.
                path[-1] = node, choice, self._step(game, game.joint_action(actions))
            _back_up(path, returns)

    def _prepare_root(self, root: Node) -> None:
        """Add the Dirichlet noise, or draw the Gumbel noise."""
        self.root = root
        settings = self._settings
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
        actions = tuple(game.legal_actions(player) or ())
        if self._settings.selection == "ucb1":
            priors = None
        elif estimate.priors is None:
            priors = [1 / len(actions)] * len(actions)
        else:
            priors = estimate.priors[player]
        # A tie goes to the first action. Unless the order differs between their nodes, players who
        # move at once would always try the same pairs of moves.
        if shuffled:
            order = self._chance.sample(range(len(actions)), len(actions))
            actions = tuple(actions[i] for i in order)
            if priors is not None:
                priors = [priors[i] for i in order]
        return Node(player, actions, priors, estimate.values[player] if estimate.values else None)

    def _returns_from(self, game: Game, estimate: Estimate) -> Sequence[float]:
        """Each seat's return from a leaf: by the value network, or else by a random rollout."""
        return estimate.values or game.playout(self._chance, self._settings.rollout_budget)


def is_predictable(game: Game) -> bool:
    """Whether a move always leads to one position, which every player knows."""
    takes_turns = game.env_type is not EnvType.MULTIAGENT_SIMULTANEOUS_ACTION
    return takes_turns and game.perfect_information and game.deterministic


def discrete_moves(game: Game, player: int) -> Sequence[int]:
    """A player's legal moves. A search has `Discrete` actions, which are always listed."""
    legal = game.legal_actions(player)
    return () if legal is None else legal


def _plain_step(game: Game, action: Action) -> Sequence[float]:
    return tuple(game.step(action))


def _checked_step(game: Game, action: Action) -> Sequence[float]:
    """Step a user's game. Check its rewards, and that it draws no chance if it declares none."""
    # A user's own `copy` of a game without chance may leave `rng` out.
    before = game.rng.bit_generator.state if is_predictable(game) and hasattr(game, "rng") else None
    rewards = read_rewards(game, game.step(action))
    if before is not None and before != game.rng.bit_generator.state:
        raise ConfigError(
            f"The step of {game.name} draws from rng, but the game or its base declares that it is "
            "deterministic. Set `deterministic = False` in its class."
        )
    return rewards


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Pause the garbage collector, which would scan the growing trees again and again in vain."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _back_up(path: Sequence[_Step], returns: Sequence[float]) -> None:
    """Record in each node of the path its player's return from there on."""
    for node, choice, rewards in reversed(path):
        if any(rewards):
            returns = [reward + later for reward, later in zip(rewards, returns, strict=True)]
        # Only the node at the end of a game has no player, and that is on no path.
        node.record(choice, returns[node.player])  # type: ignore[index]


def _back_up_proof(
    path: list[_Step], returns: Sequence[float], return_range: tuple[float, float]
) -> None:
    """Back up from the end of a game, proving nodes on the way for as long as that is possible."""
    while path:
        step = path.pop()
        node, _, rewards = step
        _back_up([step], returns)
        node.take_in_proofs(return_range)
        if node.proof is None:
            _back_up(path, [now + later for now, later in zip(rewards, returns, strict=True)])
            return
        returns = node.proof


def _view(game: Game, player: int) -> Hashable:
    """What a player sees and may do, as a key."""
    seen = (np.asarray(leaf).tobytes() for leaf in tree.leaves(game.observe(player)))
    return *seen, tuple(game.legal_actions(player) or ())
