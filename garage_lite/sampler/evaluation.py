"""Scores a policy on envs of its own."""

import contextlib
import functools
import operator
import random
import warnings
from collections.abc import Iterator
from typing import Any, TypeAlias, cast

import numpy as np

from garage_lite.components import Policy
from garage_lite.core import ConfigError, EnvSpec, Score, State, seeding
from garage_lite.core.env_spec import same_observation_shapes
from garage_lite.core.protocols import Env, EnvSource, PolicyLike
from garage_lite.core.settings import Count, check
from garage_lite.core.teams import is_team
from garage_lite.envs import GymEnv, TaskDistribution, as_gym_env
from garage_lite.envs.statistics import Statistics
from garage_lite.envs.vector.batched import is_vector_env
from garage_lite.sampler.env_changes import ChangeLog, repeat_changes
from garage_lite.sampler.env_copies import own_shared_generators
from garage_lite.sampler.env_group import EnvGroup, EnvList
from garage_lite.sampler.env_source import EnvSources, is_recipe, new_env
from garage_lite.sampler.local import LocalSampler
from garage_lite.sampler.rollouts.simulator import SimulatorGroup
from garage_lite.sampler.rollouts.tensor_group import is_plain_tensor_env
from garage_lite.sampler.sampler import Sampler

#: Where an env has no time limit, a deterministic policy could circle in it for ever.
_DEFAULT_STEP_LIMIT = 30_000
#: A tensor env steps this many episodes in little more time than one.
_MOST_EPISODES_AT_ONCE = 1024

#: What a policy can be scored on. Of a list, only the first is used.
EvaluationEnv: TypeAlias = EnvSources | TaskDistribution


def evaluate(
    policy: PolicyLike,
    env: EvaluationEnv,
    n_episodes: int = 10,
    *,
    deterministic: bool = True,
    seed: int = 0,
    n_envs: int | None = None,
    statistics: Statistics | None = None,
) -> np.ndarray:
    """The return of each of `n_episodes` episodes; for Atari, whole games with raw scores.

    It changes neither the policy nor the env, except that a vector env which gives torch tensors
    is played itself. Episodes of an env with no time limit are cut off after 30,000 steps.

    Args:
        env: An id, a function that makes an env, or an env to copy.
        seed: The same seed gives the same starts.
        n_envs: How many episodes are played at once. By default one, or all of them in a tensor
            env.
        statistics: For an env with wrappers that normalise observations, the `stored_statistics`
            of the policy's run.
    """
    sampler = EvaluationSampler(env, statistics=statistics)
    scores = sampler.play(policy, n_episodes, deterministic=deterministic, seed=seed, n_envs=n_envs)
    return np.array([score.value for score in scores])


def evaluation_scores(
    policy: PolicyLike,
    env: EvaluationEnv,
    n_episodes: int = 10,
    *,
    deterministic: bool = True,
    seed: int = 0,
    n_envs: int | None = None,
    statistics: Statistics | None = None,
) -> list[Score]:
    """As `evaluate`, but each episode's `Score`, which also has its length and its success."""
    sampler = EvaluationSampler(env, statistics=statistics)
    return sampler.play(policy, n_episodes, deterministic=deterministic, seed=seed, n_envs=n_envs)


class EvaluationSampler:
    """Plays each evaluation on new envs, so that no evaluation depends on an earlier one.

    A vector env that gives torch tensors is played itself. Its training then starts new episodes.

    Args:
        env: By default the env of `trained_on`, with what its `call` and `set_attr` have changed.
        trained_on: The training sampler. If its envs have wrappers that normalise observations,
            evaluation uses their statistics.
        statistics: The statistics for such wrappers, if there is no training sampler.
    """

    def __init__(
        self,
        env: EvaluationEnv | None = None,
        trained_on: Sampler | None = None,
        *,
        statistics: Statistics | None = None,
    ) -> None:
        self._own_env, self._trained_on, self._statistics = env, trained_on, statistics or {}
        self._changes = ChangeLog()
        self._scores: list[Score] = []

    @property
    def env(self) -> Any:
        """What the envs are made or copied from."""
        if self._own_env is None and self._trained_on is not None:
            return self._trained_on.env
        return self._own_env

    def play(
        self,
        policy: PolicyLike,
        n_episodes: int,
        *,
        deterministic: bool = True,
        seed: int = 0,
        n_envs: int | None = None,
        whole_rounds: bool = False,
    ) -> list[Score]:
        """Play episodes, and return their scores. A `MultiTaskEnv` takes its tasks in turn.

        Args:
            whole_rounds: Round `n_episodes` up, so that every task gets equally many.
        """
        if (simulator := self._simulator()) is not None:
            scope = self._playing_on_simulator(simulator, seed, n_envs)
        else:
            scope = self._new_sampler(seed, n_envs, policy, check("n_episodes", n_episodes, Count))
        with scope as sampler:
            if is_team(sampler.spec):
                check_policy_fits(policy, sampler.spec)
            (n_tasks,) = sampler._apply(_start_round_of_tasks)
            if whole_rounds:
                n_episodes += -n_episodes % n_tasks
            scores = sampler.play(policy, n_episodes, deterministic=deterministic)
        self._scores += scores
        return scores

    def check_env(self) -> None:
        """Raise an error now, and not at the first evaluation, if the env cannot be copied."""
        if not is_recipe(self.env) and self._simulator() is None:
            with seeding.preserved():
                new_env(self.env).close()

    def call(self, name: str, /, *args: object, **kwargs: object) -> list[Any]:
        """As `Sampler.call`, on a new env and on those of all later evaluations."""
        with self._new_sampler() as sampler:
            results = sampler.call(name, *args, **kwargs)
        self._take_changes(sampler)
        return results

    def get_attr(self, name: str) -> list[Any]:
        """An attribute as the next evaluation's env has it before its first reset."""
        with self._new_sampler() as sampler:
            return sampler.get_attr(name)

    def set_attr(self, name: str, value: object) -> None:
        """Assign an attribute in all later evaluations, whatever the training envs have."""
        with self._new_sampler() as sampler:
            sampler.set_attr(name, value)
        self._take_changes(sampler)

    def take_scores(self) -> list[Score]:
        """The scores of the episodes that were played since the last call."""
        scores, self._scores = self._scores, []
        return scores

    @contextlib.contextmanager
    def playing_on(self, sampler: Sampler) -> Iterator[None]:
        """A scope for evaluating with a sampler of your own.

        Its envs get the changes and the statistics, and its scores count as the evaluation's.
        """
        self._prepare(sampler)
        yield
        self._scores += sampler.take_scores()

    def get_state(self) -> State:
        return self._changes.get_state()

    def set_state(self, state: State) -> None:
        self._changes.set_state(state)

    @contextlib.contextmanager
    def _new_sampler(
        self, seed: int = 0, n_envs: int | None = None, policy: object = None, n_episodes: int = 1
    ) -> Iterator[Sampler]:
        with own_global_generators(seed):
            waiting = [self._new_env()]
            if n_envs is None and not is_vector_env(waiting[0]):
                n_envs = min(n_episodes, self._most_envs_at_once(waiting[0], policy))

            def make() -> Env:
                return waiting.pop() if waiting else self._new_env()

            with (
                LocalSampler(make, n_envs=n_envs, seed=seed) as sampler,
                own_shared_generators(sampler._worker.group, seed),
            ):
                self._prepare(sampler)
                yield sampler

    def _simulator(self) -> Env | None:
        """The vector env to play on directly, if it gives torch tensors, or else None.

        Such a simulator is not copied, since a process may be unable to run two.
        """
        group: EnvGroup | None = None
        with own_global_generators(0):
            if self._own_env is None and isinstance(self._trained_on, LocalSampler):
                if isinstance(self._trained_on._worker.group, SimulatorGroup):
                    # `_apply` makes the envs again if the sampler was closed.
                    (group,) = self._trained_on._apply(lambda opened: opened)
            elif is_vector_env(self.env):
                group = SimulatorGroup(self.env)
            if isinstance(group, SimulatorGroup) and group.gives_tensors():
                return group.env
        return None

    @contextlib.contextmanager
    def _playing_on_simulator(self, env: Env, seed: int, n_envs: int | None) -> Iterator[Sampler]:
        if self._own_env is None and isinstance(self._trained_on, LocalSampler):
            _warn_if_episodes_are_cut_short(self._trained_on)
            self._trained_on.restart()
        with own_global_generators(seed):
            yield LocalSampler(env, n_envs=n_envs, seed=seed)

    def _most_envs_at_once(self, env: Env, policy: object) -> int:
        if is_plain_tensor_env(env):
            return _MOST_EPISODES_AT_ONCE
        is_cnn = isinstance(policy, Policy) and policy._is_convolutional()
        if is_cnn and self._trained_on is not None and self._own_env is None:
            # A CNN is faster on a batch, and training has shown that so many envs fit in a process.
            return min(self._trained_on.envs_per_worker)
        return 1

    def _new_env(self) -> Env:
        source = self.env
        made = new_env(source.env if isinstance(source, TaskDistribution) else source)
        return made if is_vector_env(made) else with_time_limit(made)

    def _prepare(self, sampler: Sampler) -> None:
        changes, statistics = self._changes.entries, self._statistics
        if self._trained_on is not None:
            statistics = self._trained_on._read_statistics()
            if self._own_env is None:
                changes = [*self._trained_on._changes_for_copies(), *changes]
        if changes:
            sampler._apply(functools.partial(repeat_changes, entries=changes))
        if statistics:
            sampler._apply(operator.methodcaller("freeze_statistics", statistics))

    def _take_changes(self, sampler: Sampler) -> None:
        for change in sampler._changes.entries:
            self._changes.add(change)


@contextlib.contextmanager
def recording_sampler(
    env: EvaluationEnv, statistics: Statistics | None, seed: int
) -> Iterator[tuple[Sampler, GymEnv | None]]:
    """A sampler on new envs that are set up as for an evaluation, to record episodes with.

    It also yields the sampler's first env, or None if it steps a vector env or a tensor env.
    """
    with EvaluationSampler(env, statistics=statistics)._new_sampler(seed) as sampler:
        sampler._apply(_start_round_of_tasks)
        (group,) = sampler._apply(lambda own: own)
        yield sampler, group.envs[0] if isinstance(group, EnvList) else None


def _start_round_of_tasks(group: EnvGroup) -> int:
    """Have a `MultiTaskEnv` start again at its first task. Returns the number of tasks."""
    group.deal_tasks(group.n_envs)  # Repeating the changes may have used up turns.
    return group.take_tasks_in_turn()


def _warn_if_episodes_are_cut_short(training: LocalSampler) -> None:
    group = cast(SimulatorGroup, training._worker.group)
    if group.steps_since_reset and (group.timesteps == group.steps_since_reset).all():
        warnings.warn(
            f"Evaluation resets the simulator, and in the {group.steps_since_reset} steps before, "
            "no episode of training has ended. Raise eval_gap, or set eval_episodes=0.",
            stacklevel=2,
        )


@contextlib.contextmanager
def own_global_generators(seed: int) -> Iterator[None]:
    """A scope that seeds `random` and `np.random`, and puts their states back afterwards.

    Envs that draw from them are then repeatable, and do not disturb the numbers of training.
    """
    with seeding.preserved():
        own_seed = seeding.draw_seed(np.random.default_rng(seed))
        random.seed(own_seed)
        np.random.seed(own_seed)
        yield


def with_time_limit(env: EnvSource) -> GymEnv:
    """The env with its own limit, or else with a generous one."""
    adapted = as_gym_env(env)
    if adapted.spec.max_episode_length:
        return adapted
    return GymEnv(adapted, False, _DEFAULT_STEP_LIMIT)


def check_policy_fits(policy: object, spec: EnvSpec) -> None:
    """Refuse a policy that was built for other spaces. One without an `env_spec` passes."""
    built = getattr(policy, "env_spec", None)
    if not isinstance(built, EnvSpec):
        return
    if built.action_space != spec.action_space or not same_observation_shapes(built, spec):
        raise ConfigError(
            f"The policy was built for {built}, but the env is {spec}. "
            "Use a policy that was built from this env's spec."
        )
