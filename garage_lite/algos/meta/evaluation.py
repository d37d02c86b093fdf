"""Evaluates and adapts a meta-learning algorithm on given tasks, outside of its training."""

import contextlib
import math
import warnings
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal

from garage_lite import spaces
from garage_lite.components import Policy
from garage_lite.core import ConfigError, EnvSpec, seeding, tree
from garage_lite.core.protocols import EnvSource
from garage_lite.envs import GymEnv, RL2Env, TaskDistribution, as_gym_env, chain, copy_env
from garage_lite.sampler import EvaluationSampler, MAMLSampler
from garage_lite.sampler.env_source import is_recipe
from garage_lite.sampler.evaluation import check_policy_fits, own_global_generators, with_time_limit
from garage_lite.spaces.nested import map_spaces

if TYPE_CHECKING:
    from garage_lite.algos.meta.base import MetaAlgorithm, TaskReturns

#: How many training tasks to evaluate on if no tasks are held out.
_UNSPLIT_TASKS = 20


def held_out_tasks(
    source: Any, seed: int, side: Literal["test", "validation"] = "test"
) -> tuple[Any, Sequence[Any]]:
    """The env of a `TaskDistribution`, and its test tasks or its validation tasks.

    If `source` is not a `TaskDistribution`, such as a separate `eval_env`, all of its tasks count
    as held out.
    """
    with seeding.seeded(seed):
        if not isinstance(source, TaskDistribution):
            source = TaskDistribution(source, test_tasks=0)
            return source.env, source.train_tasks or _some_training_tasks(source)
        tasks = source.test_tasks if side == "test" else source.validation_tasks
        if tasks:
            return source.env, tasks
        warnings.warn(
            f"No {side} task is held out, so the evaluation is on training tasks. To hold some "
            f"out, set {side}_tasks.",
            stacklevel=3,
        )
        if side == "test" and source.train_tasks:
            return source.env, source.train_tasks
        return source.env, _some_training_tasks(source)


def _some_training_tasks(source: TaskDistribution) -> list[Any]:
    """A few training tasks, drawn without advancing the run's own `TaskDistribution`."""
    if source.train_tasks:
        return source.train_tasks[:_UNSPLIT_TASKS]
    fresh = TaskDistribution(
        source.env, test_tasks=source.test_tasks, validation_tasks=source.validation_tasks
    )
    with contextlib.closing(fresh):
        return fresh.sample(_UNSPLIT_TASKS)


def returns_on_tasks(
    algo: "MetaAlgorithm",
    env: EnvSource,
    tasks: Sequence[object],
    *,
    n_episodes: int | None,
    deterministic: bool,
    seed: int,
    evaluation: EvaluationSampler | None = None,
) -> "TaskReturns":
    """The returns before and after adapting to each task.

    It steps copies of the env in this process, one meta-batch of tasks at a time.
    """
    size = min(len(tasks), algo.meta_batch_size)
    with (
        own_global_generators(seed),
        seeding.seeded(seed),
        contextlib.closing(as_in_training(algo, copy_env(env))) as copy,
        task_sampler(algo, copy, tasks, meta_batch_size=size, envs_per_task=1) as sampler,
        (evaluation or EvaluationSampler()).playing_on(sampler),
    ):
        batches = (tasks[start : start + size] for start in range(0, len(tasks), size))
        results = [
            algo.try_tasks(sampler, batch, n_episodes=n_episodes, deterministic=deterministic)
            for batch in batches
        ]
    return tree.concatenate(results)


def policy_for_task(
    algo: "MetaAlgorithm", env: Any, task: object, *, n_episodes: int | None, seed: int
) -> Policy:
    """A policy adapted to the task, or to the env's present task if `task` is None.

    It steps the env itself, and not a copy.
    """
    count = n_episodes or algo.rollouts_per_meta_task
    sizes = {"meta_batch_size": 1, "envs_per_task": 1, "rollouts_per_meta_task": count}
    with seeding.seeded(seed), contextlib.ExitStack() as stack:
        if is_recipe(env):
            env = stack.enter_context(GymEnv(env))
        env = as_in_training(algo, env)
        if task is None:
            env, task = [env], 0
        sampler = stack.enter_context(task_sampler(algo, env, [task], **sizes))
        return algo.adapted_policy(sampler, task)


def as_in_training(algo: "MetaAlgorithm", env: EnvSource) -> GymEnv:
    """The env with the time limit and image spaces of training, where it lacks its own."""
    env = as_gym_env(env)
    spec = algo.env_spec
    if any(isinstance(layer, RL2Env) for layer in chain.layers(env)):
        raise ConfigError("RL2 makes its own RL2Env: pass the env that is inside it.")
    limit = env.spec.max_episode_length
    if not limit and spec.max_episode_length:
        # RL²'s spec has the limit of a whole trial.
        episodes_per_trial = algo._sampler_settings()["episodes_per_trial"] or 1
        limit = math.ceil(spec.max_episode_length / episodes_per_trial)
    is_image = _has_images(spec) and not _has_images(env.spec)
    if is_image or limit != env.spec.max_episode_length:
        env = GymEnv(env, is_image, limit)
    return with_time_limit(env)


@contextlib.contextmanager
def task_sampler(
    algo: "MetaAlgorithm", env: Any, tasks: Sequence[object], **sizes: int
) -> Iterator[MAMLSampler]:
    source = TaskDistribution(env, test_tasks=0, train_tasks=tasks)
    with algo.make_sampler(source, **sizes) as sampler:
        check_policy_fits(algo.policy, sampler.spec)
        yield sampler


def _has_images(spec: EnvSpec) -> bool:
    found = map_spaces(lambda space: isinstance(space, spaces.Image), spec.observation_space)
    return any(tree.leaves(found))
