"""Self-play as an algorithm for `LocalRunner`."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import field
from typing import Any, ClassVar

import numpy as np

from garage_lite.agents.as_policy import policy_of
from garage_lite.algos import Trainable
from garage_lite.core import (
    ConfigError,
    State,
    StorageError,
    configurable,
    new_generator,
    tabular,
)
from garage_lite.core.adjustable import Adjustable
from garage_lite.core.settings import Count, Natural
from garage_lite.core.state import HasState
from garage_lite.core.teams import TEAM_ALGORITHMS
from garage_lite.core.whole_state import as_stateful
from garage_lite.experiment import LocalRunner
from garage_lite.experiment.result_types import SomePolicy
from garage_lite.multiagent.agents.agent import GameAgent, name_of
from garage_lite.multiagent.agents.expert_iteration import ExpertIterationAgent
from garage_lite.multiagent.agents.files import AGENT_FILE, POPULATION, save_agent
from garage_lite.multiagent.agents.learners import StepwiseAgent
from garage_lite.multiagent.agents.names import agents_named
from garage_lite.multiagent.agents.seating import as_agents
from garage_lite.multiagent.agents.simple import MixtureAgent
from garage_lite.multiagent.exploitability.exact import exploitability_if_cheap
from garage_lite.multiagent.ranking.matches import Match, play_match
from garage_lite.multiagent.selfplay.archive import Archive
from garage_lite.multiagent.selfplay.sampler import GameSampler
from garage_lite.multiagent.selfplay.schemes import BY_NAME, NaiveSelfPlay, Scheme
from garage_lite.multiagent.task import Task
from garage_lite.multiagent.trajectory import GameRecord

_DEFAULT_N_ARCHIVED = 20
_FEWEST_BATCHES_IN_A_RESPONSE = 4
_FEWEST_GAMES_TO_TELL_ALLIES = 16
# The state holds one list of agents. These slices say which of them belong to each setting.
_PLACES = {"agent": slice(0, 1), "eval_opponent": slice(1, 2), "population": slice(2, None)}


@configurable
class SelfPlay(Adjustable, Trainable):
    """Trains an agent, in each seat in turn, against the opponents that a scheme draws.

    Attributes:
        population: Agents that start the archive. By default the untrained agent does.
        archive_gap: Epochs between frozen copies, by default a twentieth of the run. Under PSRO
            that is at least four of the learner's batches, and it waits for the first update.
        eval_episodes: Games against `eval_opponent` each time that a copy is frozen.
        archive: The frozen agents, oldest first.
    """

    task: Task = field(kw_only=False)
    # `agent`, `population` and `eval_opponent` take whatever can take a seat, and the last two also
    # take names. `check_settings` turns them into game agents, so no one type describes them.
    agent: Any = field(kw_only=False)
    scheme: Scheme = field(default_factory=NaiveSelfPlay, kw_only=False)
    population: Sequence[Any] = ()
    archive_gap: Count | None = None
    eval_episodes: Natural = 0
    eval_opponent: Any = "random"

    state_fields: ClassVar[tuple[str, ...]] = (
        "_agents",
        "scheme",
        "archive",
        "archive_gap",
        "_archived_at",
        "_n_games",
        "_n_games_archived",
        "_rng",
    )

    fixed_settings: ClassVar[tuple[str, ...]] = ("task",)

    def __post_init__(self) -> None:
        super().__post_init__()
        with self._setting_up():
            self.archive, self._rng = Archive(), new_generator()
            self._archived_at = self._n_games = self._n_games_archived = 0
            self._prepare_scheme()
            agents = (self.agent, self.eval_opponent, *self.population)
            self._agents: list[HasState] = [as_stateful(agent) for agent in agents]

    def check_settings(self) -> None:
        if not isinstance(self.task, Task):
            raise ConfigError(f"SelfPlay takes a task from generate_task first, not {self.task!r}.")
        if not isinstance(self.scheme, Scheme):
            raise ConfigError(f"scheme must be one such as PSRO(), not {self.scheme!r}.")
        (self.agent,) = as_agents([self.agent], self.task)
        self.population = agents_named(self.population, self.task)
        rivals = agents_named(self.eval_opponent, self.task)
        self.eval_opponent = rivals[0] if len(rivals) == 1 else MixtureAgent(self.task, rivals)

    def apply_setting(self, name: str) -> None:
        fixed_once_started = ["agent", "population"]
        if self._restarts_learner or self.scheme.restarts_learner:
            # PSRO's payoffs and best responses are built up from the start of the run.
            fixed_once_started += ["scheme", "archive_gap"]
        if self.archive and name in fixed_once_started:
            raise ConfigError(f"{name} cannot change in this self-play run now: start a new one.")
        if name == "scheme":
            self._prepare_scheme()
        elif name in _PLACES:
            assigned = self.population if name == "population" else [getattr(self, name)]
            self._agents = [*self._agents]
            self._agents[_PLACES[name]] = [as_stateful(agent) for agent in assigned]

    def settings(self) -> dict[str, Any]:
        """Its own settings and those of the learner and the scheme, named as in a config."""
        has_settings = isinstance(self.agent, StepwiseAgent | ExpertIterationAgent)
        found = dict(self.agent.hparams) if has_settings else {}
        found.pop("steps", None)  # In self-play, the learner's schedules follow the run's length.
        for name, kind in BY_NAME.items():
            if type(self.scheme) is kind:
                found |= {"scheme": name, **self.scheme.arguments()}
        return {**found, **super().settings(), "eval_opponent": name_of(self.eval_opponent)}

    def further_run_files(self) -> Sequence[str]:
        return (POPULATION,)

    @property
    def policy(self) -> SomePolicy:
        """What the run's policy file holds."""
        return policy_of(self.agent)

    @property
    def result(self) -> GameAgent:
        """What the training has made: the agent, or under PSRO a mixture of the archive."""
        return self.scheme.result(self.agent, self.archive) if self.archive else self.agent

    def train(self, runner: LocalRunner) -> None:
        _game_sampler(runner)  # Fails early if the runner has another kind of sampler.
        self._fill_in_gap(runner)
        self.archive.open(lambda: runner.folder and runner.folder / POPULATION)
        if not self.archive:
            self._add_to_archive(runner, self.population or [self.agent])
        for epoch in runner.step_epochs():
            gap = self._fill_in_gap(runner)
            was_just_archived = epoch > 0 and epoch % gap == 0 and epoch == self._archived_at
            if self.scheme.restarts_learner and was_just_archived:
                self.agent.restart()
            self._play_epoch(runner, gap)
            if (epoch + 1) % gap == 0 or epoch + 1 == runner.n_epochs:
                self._archive_learner(runner, epoch + 1)
                self._evaluate(runner)
            tabular.record("Population", len(self.archive))
        if self._archived_at < runner.epoch:  # A callback may have stopped the run.
            self._archive_learner(runner, runner.epoch)
        if self._n_games and not self._archived_at:
            warnings.warn(
                "The run ended before the learner's first update, so its result is untrained. "
                "Give it more steps, or a smaller batch_size or min_buffer_size.",
                stacklevel=2,
            )

    def set_state(self, state: State) -> None:
        with self._setting_up():
            super().set_state({"n_games_archived": 0, **state})  # Older snapshots lack it.

    def _prepare_scheme(self) -> None:
        self.scheme.prepare(self.task)
        self._restarts_learner = self.scheme.restarts_learner

    def _fill_in_gap(self, runner: LocalRunner) -> int:
        with self._setting_up():
            self.archive_gap = self.archive_gap or self._default_gap(runner)
        return self.archive_gap

    def _default_gap(self, runner: LocalRunner) -> int:
        gap = math.ceil(runner.n_epochs / _DEFAULT_N_ARCHIVED)
        if not self.scheme.restarts_learner:
            return gap
        settings = self.agent.hparams if isinstance(self.agent, StepwiseAgent) else {}
        # An epoch counts the moves of all seats, and the learner has only one.
        moves_per_batch = self.task.num_agents * settings.get("batch_size", runner.batch_size)
        fewest_epochs = _FEWEST_BATCHES_IN_A_RESPONSE * moves_per_batch / runner.batch_size
        return max(gap, math.ceil(fewest_epochs))

    def _archive_learner(self, runner: LocalRunner, epochs_done: int) -> None:
        """Archive the learner if it has played since last time, and is no untrained response."""
        is_blank = self.scheme.restarts_learner and not self.agent.has_updated()
        if self._n_games > self._n_games_archived and not is_blank:
            self._add_to_archive(runner, [self.agent])
            self._archived_at, self._n_games_archived = epochs_done, self._n_games

    def _play_epoch(self, runner: LocalRunner, gap: int) -> None:
        """Play up to the run's planned steps, so that the overshoot of games does not add up."""
        # Progress is counted in epochs of the current batch size. `surplus` corrects for earlier
        # epochs that had another size.
        surplus = runner.planned_env_steps / runner.batch_size - (runner.epoch + 1)
        first, n_epochs = 0.0, runner.n_epochs + surplus
        if self.scheme.restarts_learner:
            first, n_epochs = runner.epoch - runner.epoch % gap + surplus, gap
        scores = []
        while runner.total_env_steps < runner.planned_env_steps:
            self.agent.progress = (runner.total_env_steps / runner.batch_size - first) / n_epochs
            scores += self._play_games(_game_sampler(runner))
        if scores and self.task.num_agents > 1:
            tabular.record("WinRate", float(np.mean(scores)))
        for name, value in sorted(self.agent.take_metrics().items()):
            tabular.record(name, value)

    def _play_games(self, sampler: GameSampler) -> list[float]:
        """Play one round of training games, and return the learner's share of the win in each."""
        n_seats, n_games = self.task.num_agents, sampler._games_at_once
        seats = [(self._n_games + game) % n_seats for game in range(n_games)]
        self._n_games += n_games
        rivals = iter(
            self.scheme.draw(self.agent, self.archive, n_games * (n_seats - 1), self._rng)
        )
        lineups = [
            [self.agent if seat == own else next(rivals) for seat in range(n_seats)]
            for own in seats
        ]
        games = sampler._obtain_games(lineups, self.agent, seats)
        if self._n_games == n_games and _are_allies(games):
            warnings.warn(
                f"The players of {self.task.name} win and lose together, so self-play's win rates "
                f"mean nothing. For a team, use garage-lite train with {TEAM_ALGORITHMS}.",
                stacklevel=2,
            )
        return [game.scores[seat] for game, seat in zip(games, seats, strict=True)]

    def _add_to_archive(self, runner: LocalRunner, agents: Sequence[GameAgent]) -> None:
        for agent in agents:
            self.archive.add(agent)
        self.scheme.update(self.archive, lambda *match: self._match(runner, *match))
        try:
            if runner.folder is not None:
                save_agent(self.result, runner.folder / AGENT_FILE)
        except StorageError as error:
            warnings.warn(f"{AGENT_FILE} is not written; training goes on. {error}", stacklevel=2)

    def _evaluate(self, runner: LocalRunner) -> None:
        if self.task.num_agents > 1:
            exploitability = exploitability_if_cheap(self.result, self.task)
            if exploitability is not None:
                tabular.record("Exploitability", exploitability)
        if self.eval_episodes:
            match = self._match(runner, self.result, self.eval_opponent, self.eval_episodes)
            tabular.record("Evaluation/AverageReturn", match.mean_return)
            if self.task.num_agents > 1:
                tabular.record("Evaluation/WinRate", match.winrate)

    def _match(
        self, runner: LocalRunner, agent: GameAgent, opponent: GameAgent, n_episodes: int
    ) -> Match:
        options = _game_sampler(runner)._next_options()
        return play_match(self.task, agent, opponent, n_episodes, **options)


def _game_sampler(runner: LocalRunner) -> GameSampler:
    if not isinstance(runner.sampler, GameSampler):
        raise ConfigError("SelfPlay needs its task as the env: runner.setup(algo, task).")
    return runner.sampler


def _are_allies(games: Sequence[GameRecord]) -> bool:
    """Whether the seats' returns rise and fall together, so that their mean varies as each does."""
    returns = np.array([game.returns for game in games])
    if len(games) < _FEWEST_GAMES_TO_TELL_ALLIES or returns.shape[1] == 1:
        return False
    return bool(returns.mean(axis=1).var() > 0.9 * returns.var(axis=0).mean() > 1e-12)
