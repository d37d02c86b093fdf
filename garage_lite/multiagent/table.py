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
from garage_lite.multiagent.agents.agent import Agent, Turn, name_of
from garage_lite.multiagent.agents.simple import ask
from garage_lite.multiagent.games.game import EnvType, Game, IllegalMoveError
from garage_lite.multiagent.search.workers import SearchWorkers
from garage_lite.multiagent.trajectory import Timestep, Trajectory


class Table:
    """One game under way, with an agent in each seat.

    Args:
        learners: The agents that explore in this game, and will learn from it.
        watch: Called with the game at its start and after each move.
    """

    def __init__(
        self,
        game: Game,
        agents: Sequence[Agent],
        seed: int,
        learners: Sequence[Agent] = (),
        watch: Callable[[Game], None] | None = None,
    ) -> None:
        self.game, self.agents, self._watch = game, agents, watch
        self.learns = [any(agent is learner for learner in learners) for agent in agents]
        is_simultaneous = game.env_type is EnvType.MULTIAGENT_SIMULTANEOUS_ACTION
        self.trajectory = Trajectory(game.num_agents, is_simultaneous=is_simultaneous)
        self._rng = np.random.default_rng(seed)
        self._memories: list[dict[str, Any]] = [{} for _ in agents]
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
            )
            for seat in self.game.players
        ]

    def move(self, turns: Sequence[Turn], chosen: Sequence[Any]) -> None:
        game, before = self.game, self._observations
        actions = {t.player: self._checked(t, a) for t, a in zip(turns, chosen, strict=True)}
        action = taken = game.joint_action(actions)
        if turns[0].legal_actions is None:  # A learner needs its sample, and the game the bounds.
            clip = spaces.from_gym(game.action_space).clip
            taken = game.joint_action({seat: clip(own) for seat, own in actions.items()})
        rewards = self._read_rewards(game.step(taken))
        self._look()
        for seat in actions:
            self._n_moves[seat] += 1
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
        if self._watch is not None:
            self._watch(game)

    def _legal_actions(self, seat: int) -> Sequence[int] | None:
        legal = self.game.legal_actions(seat)
        if legal is not None and not len(legal):
            raise EnvError(f"{self._place()}, player {seat} is to move but has no legal move.")
        return None if legal is None else tuple(legal)

    def _checked(self, turn: Turn, action: Any) -> Any:
        if turn.legal_actions is None:
            space = spaces.from_gym(self.game.action_space)
            try:
                sample = tree.index(tree.copy(space.batch([action])), 0)
                if space.contains(space.clip(sample)):
                    return sample
            except (ValueError, TypeError):
                pass
            allowed = f"It must be in {space}"
        else:
            try:
                move = operator.index(action if isinstance(action, int) else np.squeeze(action)[()])
                if move in turn.legal_actions:
                    return move
            except (ValueError, TypeError):
                pass
            allowed = f"The legal moves are {list(turn.legal_actions)}"
        raise IllegalMoveError(
            f"{self._place()}, {name_of(self.agents[turn.player])} (player {turn.player}) chose "
            f"the illegal move {action!r}. {allowed}."
        )

    def _read_rewards(self, given: Any) -> tuple[float, ...]:
        try:
            rewards = tuple(map(float, given))
        except (TypeError, ValueError):
            rewards = ()
        if len(rewards) != len(self.agents):
            raise EnvError(f"{self._place()}, step gave {given!r}: give a reward for each seat.")
        if not all(map(math.isfinite, rewards)):
            raise NonFiniteError(f"{self._place()}, a reward is NaN or infinite: {rewards}.")
        return rewards

    def _place(self) -> str:
        return f"At step {len(self.trajectory) + 1} of {self.game.name}"


def play(tables: Sequence[Table], workers: SearchWorkers | None = None) -> list[Trajectory]:
    """Play every game to its end, and only then let the learners learn.

    So no game is played by two versions of an agent, and short games are not favoured.
    """
    while waiting := [(table, table.turns(workers)) for table in tables if table.game.players]:
        agents = [table.agents[turn.player] for table, turns in waiting for turn in turns]
        actions = iter(ask(agents, [turn for _, turns in waiting for turn in turns]))
        for table, turns in waiting:
            table.move(turns, [next(actions) for _ in turns])
    lessons: dict[int, tuple[Agent, list[Any]]] = {}
    for table in tables:
        for seat, agent in enumerate(table.agents):
            if table.learns[seat] and (episode := table.trajectory.transitions(seat)):
                lessons.setdefault(id(agent), (agent, []))[1].append(episode)
    for agent, episodes in lessons.values():
        agent.learn_episodes(episodes)
    return [table.trajectory for table in tables]
