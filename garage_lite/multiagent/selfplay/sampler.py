"""The sampler through which `LocalRunner` plays games."""

from collections.abc import Sequence
from typing import NoReturn, TypedDict

import numpy as np

from garage_lite.core import ConfigError, EnvSpec, Score, State, configurable
from garage_lite.core.seeding import draw_seed
from garage_lite.multiagent.agents.agent import GameAgent
from garage_lite.multiagent.search.workers import count_or_cores
from garage_lite.multiagent.trajectory import GameRecord
from garage_lite.sampler import Sampler


class _PlayOptions(TypedDict):
    num_envs: int
    n_workers: int
    seed: int


@configurable
class GameSampler(Sampler):
    """Plays `n_envs` whole games of a task at a time, so that no snapshot holds half of one.

    `LocalRunner.setup` makes one when it is given a task. A step is a move of any player.

    Attributes:
        n_workers: Processes that share the searches, or -1 for one on each core.
    """

    n_workers: int = 1

    def __post_init__(self) -> None:
        self.n_envs = 32 if self.n_envs is None else count_or_cores("n_envs", self.n_envs)
        super().__post_init__()
        count_or_cores("n_workers", self.n_workers)
        self._rng = np.random.default_rng(self.seed)

    @property
    def spec(self) -> EnvSpec:
        return self.env.spec

    @property
    def envs_per_worker(self) -> Sequence[int]:
        return (self._games_at_once,)

    @property
    def _games_at_once(self) -> int:
        return self.n_envs or 1

    def _next_options(self) -> _PlayOptions:
        """Arguments for `Task.run_lineups` and `play_match`, with a new seed."""
        seed = draw_seed(self._rng)
        return {"num_envs": self._games_at_once, "n_workers": self.n_workers, "seed": seed}

    def _obtain_games(
        self, lineups: Sequence[Sequence[GameAgent]], learner: GameAgent, seats: Sequence[int]
    ) -> list[GameRecord]:
        """Play training games. `seats` says whose return is the learner's score in each game."""
        games = self.env.run_lineups(lineups, learners=[learner], **self._next_options())
        for game, seat in zip(games, seats, strict=True):
            self.total_env_steps += len(game)
            self._scores.append(Score(float(game.returns[seat]), len(game)))
        return list(games)

    def close(self) -> None:
        self.env.close()

    def _collect(self, *request: object) -> NoReturn:
        raise ConfigError("A game needs an agent in every seat: train on it with SelfPlay.")

    def _get_worker_states(self) -> list[State]:
        return [{"rng": self._rng.bit_generator.state}]

    def _set_worker_states(self, states: Sequence[State]) -> None:
        self._rng.bit_generator.state = states[0]["rng"]
