"""Tries a meta-learning algorithm on tasks, outside of its training."""

import contextlib
import math
import warnings
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from garage_lite import spaces
from garage_lite.core import ConfigError, EnvSpec, seeding, tree
from garage_lite.envs import GymEnv, RL2Env, TaskDistribution, as_gym_env, chain, copy_env
from garage_lite.sampler import EvaluationSampler, MAMLSampler
from garage_lite.sampler.evaluation import check_policy_fits, own_global_generators, with_time_limit
from garage_lite.spaces.nested import map_spaces

if TYPE_CHECKING:
    from garage_lite.algos.meta.base import MetaAlgorithm, TaskReturns

_UNSPLIT_TASKS = 20


def held_out_tasks(source: Any, seed: int) -> tuple[Any, Sequence[Any]]:
    """The env and the test tasks of a `TaskDistribution`. Any other source is all for tests."""
    with seeding.seeded(seed):
        if not isinstance(source, TaskDistribution):
            source = TaskDistribution(source, test_tasks=0)
        elif not source.test_tasks:
            message = "No task is held out, so the evaluation is on training tasks."
            warnings.warn(message, stacklevel=3)
        tasks = source.test_tasks or source.train_tasks
        if tasks is None:
            with contextlib.closing(TaskDistribution(source.env, test_tasks=0)) as fresh:
                tasks = fresh.sample(_UNSPLIT_TASKS)
    return source.env, tasks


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
