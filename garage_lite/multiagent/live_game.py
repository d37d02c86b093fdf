"""Plays games side by side, so that each agent chooses its moves for all of them in one call."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from garage_lite import spaces
from garage_lite.agents.trajectory import copy_value
from garage_lite.core import EnvError, NonFiniteError, tree
from garage_lite.core.protocols import Action, Observation
from garage_lite.core.seeding import draw_seed
from garage_lite.envs.observation_check import ObservationCheck
from garage_lite.envs.protocol import copy_action
from garage_lite.multiagent.agents.agent import GameAgent, Turn, name_of
from garage_lite.multiagent.agents.simple import ask_agents
from garage_lite.multiagent.games import legal_moves
from garage_lite.multiagent.games.game import EnvType, Game, IllegalMoveError, read_rewards
from garage_lite.multiagent.search.workers import SearchWorkers
from garage_lite.multiagent.trajectory import GameRecord, Timestep, Transition


class GameObservationCheck:
    """Raises `EnvError` for an observation that does not fit its space, even when flattened."""

    def __init__(self, game_name: str, space: spaces.Space) -> None:
        self._game_name = game_name
        self._space = space
        self._check = ObservationCheck(space)

    def __call__(self, observation: Observation) -> None:
        try:
            self._check(observation, "The game")
        except EnvError as error:
            try:  # `batch` restores the shape of a flattened observation.
                self._check(self._space.batch([observation]), "The game", (1,))
            except (EnvError, ValueError) as second_error:
                cause = error if isinstance(second_error, EnvError) else second_error
                raise EnvError(
                    f"An observation of {self._game_name} does not fit its space. {cause}"
                ) from None


class LiveGame:
    """One game under way, with an agent in each seat. It checks and records every move.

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
        self.game = game
        self.agents = agents
        self._watch = watch
        self._check_observation = check
        self._space = spaces.from_gym(game.action_space)
        self._is_discrete = isinstance(self._space, spaces.Discrete)
        self.learns = [any(agent is learner for learner in learners) for agent in agents]
        is_simultaneous = game.env_type is EnvType.MULTIAGENT_SIMULTANEOUS_ACTION
        self.trajectory = GameRecord(game.num_agents, is_simultaneous=is_simultaneous)
        self._rng = np.random.default_rng(seed)
        self._memories: list[dict[str, Any]] = [{} for _ in agents]
        self._search_trees: dict[int, object] = {}
        self._n_moves = [0] * len(agents)
        game.reset(draw_seed(self._rng))
        self._observe()

    def turns(self, workers: SearchWorkers | None) -> list[Turn]:
        """A turn for each player who is to move."""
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
                self._search_trees,
            )
            for seat in self.game.players
        ]

    def move(self, turns: Sequence[Turn], chosen: Sequence[Action]) -> None:
        """Make the moves that the agents chose for `turns`, and record the step."""
        game = self.game
        before = self._observations
        actions = {t.player: self._checked_action(t, a) for t, a in zip(turns, chosen, strict=True)}
        action = taken = game.joint_action(actions)
        if not self._is_discrete:
            # The record keeps the action as it was sampled. The game gets a copy within bounds.
            clipped = {seat: copy_action(self._space.clip(own)) for seat, own in actions.items()}
            taken = game.joint_action(clipped)
        rewards = self._read_rewards(game.step(taken))
        for seat in actions:
            self._n_moves[seat] += 1
        self._observe()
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

    def _observe(self) -> None:
        game = self.game
        self._observations = tuple(
            copy_value(game.observe(seat)) for seat in range(game.num_agents)
        )
        # Check only what agents will get: the observations of the players who are to move, and
        # at the end of the game those of all who have moved.
        for seat in game.players or [seat for seat, n in enumerate(self._n_moves) if n]:
            self._check_observation(self._observations[seat])
        if self._watch is not None:
            self._watch(game)

    def _legal_actions(self, seat: int) -> legal_moves.LegalActions:
        legal = self.game.legal_actions(seat)
        if legal is None:
            return None
        if problem := legal_moves.why_invalid(self._space, legal):
            raise EnvError(f"{self._where()}, player {seat} {problem}.")
        return tuple(legal if self._is_discrete else map(tuple, legal))

    def _checked_action(self, turn: Turn, action: Action) -> Action:
        """An agent's choice in the form that the game takes. An illegal one raises an error."""
        space, legal = self._space, turn.legal_actions
        if legal is not None and self._is_discrete:
            try:
                move = operator.index(action if isinstance(action, int) else np.squeeze(action)[()])
                if move in legal:
                    return move
            except (ValueError, TypeError):  # It is not a whole number.
                pass
            allowed = f"The legal moves are {list(legal)}"
        else:
            try:
                sample = tree.index(tree.copy(space.batch([action])), 0)
                if space.contains(space.clip(sample)) and legal_moves.allows(space, legal, sample):
                    return sample
            except (ValueError, TypeError):  # It has the wrong shape or type.
                pass
            allowed = f"It must be in {space}"
            if legal is not None:
                allowed += f", and the legal values of its entries are {[*map(list, legal)]}"
        raise IllegalMoveError(
            f"{self._where()}, {name_of(self.agents[turn.player])} (player {turn.player}) chose "
            f"the illegal move {action!r}. {allowed}."
        )

    def _read_rewards(self, given: Sequence[float]) -> tuple[float, ...]:
        rewards = read_rewards(self.game, given, self._where())
        if not all(map(math.isfinite, rewards)):
            raise NonFiniteError(f"{self._where()}, a reward is NaN or infinite: {rewards}.")
        return rewards

    def _where(self) -> str:
        return f"At step {len(self.trajectory) + 1} of {self.game.name}"


def play_together(
    games: Sequence[LiveGame], workers: SearchWorkers | None = None
) -> list[GameRecord]:
    """Play every game to its end, and only then let the learners learn.

    That way no agent changes in the middle of a game, and short games are not favoured.
    """
    while waiting := [(live, live.turns(workers)) for live in games if live.game.players]:
        agents = [live.agents[turn.player] for live, turns in waiting for turn in turns]
        actions = iter(ask_agents(agents, [turn for _, turns in waiting for turn in turns]))
        for live, turns in waiting:
            live.move(turns, [next(actions) for _ in turns])
    _let_learners_learn(games)
    return [live.trajectory for live in games]


def _let_learners_learn(games: Sequence[LiveGame]) -> None:
    """Give each learner, in one call, an episode for every seat that it had in these games."""
    by_agent_id: dict[int, tuple[GameAgent, list[list[Transition]]]] = {}
    for live in games:
        for seat, agent in enumerate(live.agents):
            if live.learns[seat] and (episode := live.trajectory.transitions(seat)):
                _, episodes = by_agent_id.setdefault(id(agent), (agent, []))
                episodes.append(episode)
    for agent, episodes in by_agent_id.values():
        agent.learn_episodes(episodes)
