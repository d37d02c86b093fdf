"""Tries a meta-learning algorithm on tasks, outside of its training."""

import contextlib
import math
import warnings
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal

from garage_lite import spaces
from garage_lite.components import Policy
from garage_lite.core import ConfigError, EnvSpec, seeding, tree
from garage_lite.envs import GymEnv, RL2Env, TaskDistribution, as_gym_env, chain, copy_env
from garage_lite.sampler import EvaluationSampler, MAMLSampler
from garage_lite.sampler.env_source import is_recipe
from garage_lite.sampler.evaluation import check_policy_fits, own_global_generators, with_time_limit
from garage_lite.spaces.nested import map_spaces

if TYPE_CHECKING:
    from garage_lite.algos.meta.base import MetaAlgorithm, TaskReturns

_UNSPLIT_TASKS = 20


def held_out_tasks(
    source: Any, seed: int, side: Literal["test", "validation"] = "test"
) -> tuple[Any, Sequence[Any]]:
    """The env and one side of a `TaskDistribution`. Any other source is held out as a whole."""
    with seeding.seeded(seed):
        if not isinstance(source, TaskDistribution):
            source = TaskDistribution(source, test_tasks=0)
            return source.env, source.train_tasks or _some_training_tasks(source)
        if tasks := source.test_tasks if side == "test" else source.validation_tasks:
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
    """They are drawn from a new distribution, which leaves the run's own as it is."""
    if source.train_tasks:
        return source.train_tasks[:_UNSPLIT_TASKS]
    held_out = {"test_tasks": source.test_tasks, "validation_tasks": source.validation_tasks}
    with contextlib.closing(TaskDistribution(source.env, **held_out)) as fresh:
        return fresh.sample(_UNSPLIT_TASKS)


def returns_on_tasks(
    algo: "MetaAlgorithm",
    env: Any,
    tasks: Sequence[Any],
    *,
    n_episodes: int | None,
    deterministic: bool,
    seed: int,
    evaluation: EvaluationSampler | None = None,
) -> "TaskReturns":
    """It steps copies of the env, in this process, one meta-batch of tasks at a time."""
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
    algo: "MetaAlgorithm", env: Any, task: Any, *, n_episodes: int | None, seed: int
) -> Policy:
    """It steps the env itself. With None for a task, the env as it is is the task."""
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


def as_in_training(algo: "MetaAlgorithm", env: Any) -> GymEnv:
    """A bare env gets the time limit that the meta-policy was trained with, and its images."""
    env, spec = as_gym_env(env), algo.env_spec
    if any(isinstance(layer, RL2Env) for layer in chain.layers(env)):
        raise ConfigError("RL2 makes its own RL2Env: pass the env that is inside it.")
    trained = spec.max_episode_length
    trained = trained and math.ceil(trained / (algo._sampler_settings()["episodes_per_trial"] or 1))
    limit = env.spec.max_episode_length or trained
    is_image = _has_images(spec) and not _has_images(env.spec)
    if is_image or limit != env.spec.max_episode_length:
        env = GymEnv(env, is_image, limit)
    return with_time_limit(env)


@contextlib.contextmanager
def task_sampler(
    algo: "MetaAlgorithm", env: Any, tasks: Sequence[Any], **sizes: int
) -> Iterator[MAMLSampler]:
    source = TaskDistribution(env, test_tasks=0, train_tasks=tasks)
    with algo.make_sampler(source, **sizes) as sampler:
        check_policy_fits(algo.policy, sampler.spec)
        yield sampler


def _has_images(spec: EnvSpec) -> bool:
    found = map_spaces(lambda space: isinstance(space, spaces.Image), spec.observation_space)
    return any(tree.leaves(found))
