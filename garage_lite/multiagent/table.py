"""Plays games side by side, so that each agent decides for all of them at once."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from garage_lite import spaces
from garage_lite.agents.trajectory import kept
from garage_lite.core import EnvError, NonFiniteError, tree
from garage_lite.core.seeding import draw_seed
from garage_lite.envs.observation_check import ObservationCheck
from garage_lite.envs.protocol import copy_action
from garage_lite.multiagent.agents.agent import GameAgent, Turn, name_of
from garage_lite.multiagent.agents.simple import ask
from garage_lite.multiagent.games import legal_moves
from garage_lite.multiagent.games.game import EnvType, Game, IllegalMoveError, read_rewards
from garage_lite.multiagent.search.workers import SearchWorkers
from garage_lite.multiagent.trajectory import GameRecord, Timestep


class GameObservationCheck:
    """As for an env, but a game may also give its observations flattened."""

    def __init__(self, name: str, space: spaces.Space) -> None:
        self._name, self._space, self._check = name, space, ObservationCheck(space)

    def __call__(self, observation: Any) -> None:
        try:
            self._check(observation, "The game")
        except EnvError as error:
            try:
                self._check(self._space.batch([observation]), "The game", (1,))
            except (EnvError, ValueError) as unflattened:
                cause = error if isinstance(unflattened, EnvError) else unflattened
                raise EnvError(
                    f"An observation of {self._name} does not fit its space. {cause}"
                ) from None


class Table:
    """One game under way, with an agent in each seat.

    Args:
        learners: The agents that explore in this game, and will learn from it.
        watch: Called with the game at its start and after each move.
    """

    def __init__(
        self,
        game: Game,
        agents: Sequence[GameAgent],
        seed: int,
        check: GameObservationCheck,
        learners: Sequence[GameAgent] = (),
        watch: Callable[[Game], None] | None = None,
    ) -> None:
        self.game, self.agents, self._watch = game, agents, watch
        self._check, self._space = check, spaces.from_gym(game.action_space)
        self._is_discrete = isinstance(self._space, spaces.Discrete)
        self.learns = [any(agent is learner for learner in learners) for agent in agents]
        is_simultaneous = game.env_type is EnvType.MULTIAGENT_SIMULTANEOUS_ACTION
        self.trajectory = GameRecord(game.num_agents, is_simultaneous=is_simultaneous)
        self._rng = np.random.default_rng(seed)
        self._memories: list[dict[str, Any]] = [{} for _ in agents]
        self._kept: dict[int, object] = {}
        self._n_moves = [0] * len(agents)
        game.reset(draw_seed(self._rng))
        self._look()

    def turns(self, workers: SearchWorkers | None) -> list[Turn]:
        return [
            Turn(
                self._observations[seat],
                self._legal_actions(seat),
                self._rng,
                seat,
                self._n_moves[seat],
                self.learns[seat],
                self._memories[seat],
                {},
                self.game,
                workers,
                self.trajectory,
                self._kept,
            )
            for seat in self.game.players
        ]

    def move(self, turns: Sequence[Turn], chosen: Sequence[Any]) -> None:
        game, before = self.game, self._observations
        actions = {t.player: self._checked(t, a) for t, a in zip(turns, chosen, strict=True)}
        action = taken = game.joint_action(actions)
        if not self._is_discrete:  # A learner needs its sample, and the game a copy within bounds.
            clipped = {seat: copy_action(self._space.clip(own)) for seat, own in actions.items()}
            taken = game.joint_action(clipped)
        rewards = self._read_rewards(game.step(taken))
        for seat in actions:
            self._n_moves[seat] += 1
        self._look()
        self.trajectory.append(
            Timestep(
                observation=before,
                action=action,
                reward=rewards,
                succ_observation=self._observations,
                done=not game.players,
                acting_agents=tuple(actions),
                legal_actions={turn.player: turn.legal_actions for turn in turns},
                info={turn.player: turn.info for turn in turns},
            )
        )
        if not game.players:
            self.trajectory.cut_off = {seat: game.legal_actions(seat) for seat in game.cut_off}

    def _look(self) -> None:
        game = self.game
        self._observations = tuple(kept(game.observe(seat)) for seat in range(game.num_agents))
        # Agents get those of the players to move, and at the end of all who have played.
        for seat in game.players or [seat for seat, n in enumerate(self._n_moves) if n]:
            self._check(self._observations[seat])
        if self._watch is not None:
            self._watch(game)

    def _legal_actions(self, seat: int) -> legal_moves.Legal:
        legal = self.game.legal_actions(seat)
        if legal is None:
            return None
        if problem := legal_moves.problem_with(self._space, legal):
            raise EnvError(f"{self._place()}, player {seat} {problem}.")
        return tuple(legal if self._is_discrete else map(tuple, legal))

    def _checked(self, turn: Turn, action: Any) -> Any:
        space, legal = self._space, turn.legal_actions
        if legal is None or not self._is_discrete:
            try:
                sample = tree.index(tree.copy(space.batch([action])), 0)
                if space.contains(space.clip(sample)) and legal_moves.allows(space, legal, sample):
                    return sample
            except (ValueError, TypeError):
                pass
            allowed = f"It must be in {space}"
            if legal is not None:
                allowed += f", and the legal values of its entries are {[*map(list, legal)]}"
        else:
            try:
                move = operator.index(action if isinstance(action, int) else np.squeeze(action)[()])
                if move in legal:
                    return move
            except (ValueError, TypeError):
                pass
            allowed = f"The legal moves are {list(legal)}"
        raise IllegalMoveError(
            f"{self._place()}, {name_of(self.agents[turn.player])} (player {turn.player}) chose "
            f"the illegal move {action!r}. {allowed}."
        )

    def _read_rewards(self, given: Any) -> tuple[float, ...]:
        rewards = read_rewards(self.game, given, self._place())
        if not all(map(math.isfinite, rewards)):
            raise NonFiniteError(f"{self._place()}, a reward is NaN or infinite: {rewards}.")
        return rewards

    def _place(self) -> str:
        return f"At step {len(self.trajectory) + 1} of {self.game.name}"


def play(tables: Sequence[Table], workers: SearchWorkers | None = None) -> list[GameRecord]:
    """Play every game to its end, and only then let the learners learn.

    So no game is played by two versions of an agent, and short games are not favoured.
    """
    while waiting := [(table, table.turns(workers)) for table in tables if table.game.players]:
        agents = [table.agents[turn.player] for table, turns in waiting for turn in turns]
        actions = iter(ask(agents, [turn for _, turns in waiting for turn in turns]))
        for table, turns in waiting:
            table.move(turns, [next(actions) for _ in turns])
    lessons: dict[int, tuple[GameAgent, list[Any]]] = {}
    for table in tables:
        for seat, agent in enumerate(table.agents):
            if table.learns[seat] and (episode := table.trajectory.transitions(seat)):
                lessons.setdefault(id(agent), (agent, []))[1].append(episode)
    for agent, episodes in lessons.values():
        agent.learn_episodes(episodes)
    return [table.trajectory for table in tables]
