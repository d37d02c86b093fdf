"""Using a meta-policy: scoring it on held-out tasks, and adapting it to a new one."""

import contextlib
import math
import os
import warnings
from collections.abc import Iterator
from typing import Any

from garage_lite import spaces
from garage_lite.algos import MetaAlgorithm, TaskReturns
from garage_lite.components import Policy
from garage_lite.core import ConfigError, EnvSpec, seeding, tree
from garage_lite.core.settings import Count, Natural, check
from garage_lite.envs import GymEnv, RL2Env, TaskDistribution, as_gym_env, chain, copy_env
from garage_lite.experiment.evaluation import with_time_limit
from garage_lite.experiment.files.policy_file import load_meta_algorithm
from garage_lite.experiment.run import check_policy_fits
from garage_lite.sampler import MAMLSampler
from garage_lite.sampler.env_source import is_recipe
from garage_lite.spaces.nested import map_spaces

_UNSPLIT_TASKS = 20


class MetaEvaluator:
    """Adapts to each test task from that task's own episodes, and scores the result.

    It steps copies of the env, in this process, and changes neither the algorithm nor the tasks.

    Args:
        tasks: A `TaskDistribution`, whose test tasks it takes. Or what one takes as its env, all of
            which is then for testing: 20 of its tasks, or each env of a list.
        n_episodes: On each task after adaptation. By default `rollouts_per_meta_task`.
        deterministic: Act so after adaptation. Adapting always takes sampled actions, except
            that RL² then acts deterministically throughout.
        seed: The same seed gives the same scores.

    Attributes:
        test_tasks: The tasks, in the order of the scores.
    """

    def __init__(
        self,
        tasks: Any,
        *,
        n_episodes: int | None = None,
        deterministic: bool = False,
        seed: int = 0,
    ) -> None:
        self.n_episodes = check("n_episodes", n_episodes, Count | None)
        self.deterministic = check("deterministic", deterministic, bool)
        self.seed = check("seed", seed, Natural)
        with seeding.seeded(self.seed):
            if not isinstance(tasks, TaskDistribution):
                tasks = TaskDistribution(tasks, test_tasks=0)
            elif not tasks.test_tasks:
                message = "No task is held out, so the evaluation is on training tasks."
                warnings.warn(message, stacklevel=2)
            self._env, self.test_tasks = tasks.env, tasks.test_tasks or tasks.train_tasks
            if self.test_tasks is None:
                with contextlib.closing(TaskDistribution(tasks.env, test_tasks=0)) as fresh:
                    self.test_tasks = fresh.sample(_UNSPLIT_TASKS)

    def evaluate(self, meta_policy: Any, **loading: Any) -> TaskReturns:
        """The returns before and after adaptation. It takes a meta-policy as `adapt` does."""
        algo, tasks = _as_algorithm(meta_policy, loading), self.test_tasks
        size = min(len(tasks), algo.meta_batch_size)
        options: Any = {"n_episodes": self.n_episodes, "deterministic": self.deterministic}
        with (
            seeding.seeded(self.seed),
            contextlib.closing(_as_in_training(algo, copy_env(self._env))) as env,
            _sampler(algo, env, tasks, meta_batch_size=size, envs_per_task=1) as sampler,
        ):
            results = [
                algo.try_tasks(sampler, tasks[start : start + size], **options)
                for start in range(0, len(tasks), size)
            ]
        return tree.concatenate(results)


def adapt(
    meta_policy: Any,
    env: Any,
    task: Any = None,
    *,
    n_episodes: int | None = None,
    seed: int = 0,
    **loading: Any,
) -> Policy:
    """Adapt to one task, and give an ordinary policy for it. The meta-policy stays as it is.

    Args:
        meta_policy: A run's folder, its policy file, or the algorithm.
        env: An id, a function that makes an env, or an env, which is stepped and not copied.
        task: For the env's `set_task`. Without one, the env as it is is the task.
        n_episodes: For each inner step, or for RL² the trials. By default as in training.
        loading: For a stored one: `backend`, `best`, `device` and `allow_pickle`, as for
            `load_policy`.
    """
    algo, seed = _as_algorithm(meta_policy, loading), check("seed", seed, Natural)
    count = check("n_episodes", n_episodes, Count | None) or algo.rollouts_per_meta_task
    sizes = {"meta_batch_size": 1, "envs_per_task": 1, "rollouts_per_meta_task": count}
    with seeding.seeded(seed), contextlib.ExitStack() as stack:
        if is_recipe(env):
            env = stack.enter_context(GymEnv(env))
        env = _as_in_training(algo, env)
        if task is None:
            env, task = [env], 0
        return algo.adapted_policy(stack.enter_context(_sampler(algo, env, [task], **sizes)), task)


def _as_algorithm(meta_policy: Any, loading: dict[str, Any]) -> MetaAlgorithm:
    if isinstance(meta_policy, str | os.PathLike):
        return load_meta_algorithm(meta_policy, **loading)
    if not isinstance(meta_policy, MetaAlgorithm):
        raise ConfigError(
            f"A {type(meta_policy).__name__} does not say how to adapt. Pass the folder of a "
            "meta-learning run, or its algorithm."
        )
    if loading:
        raise ConfigError(f"Only a stored meta-policy takes {', '.join(loading)}.")
    return meta_policy


def _as_in_training(algo: MetaAlgorithm, env: Any) -> GymEnv:
    """A bare env gets the time limit that the meta-policy was trained with, and its images."""
    env, spec = as_gym_env(env), algo.env_spec
    if any(isinstance(layer, RL2Env) for layer in chain.layers(env)):
        raise ConfigError("RL2 makes its own RL2Env: pass the env that is inside it.")
    trained = spec.max_episode_length
    trained = trained and math.ceil(trained / getattr(algo, "episodes_per_trial", 1))
    limit = env.spec.max_episode_length or trained
    is_image = _has_images(spec) and not _has_images(env.spec)
    if is_image or limit != env.spec.max_episode_length:
        env = GymEnv(env, is_image, limit)
    return with_time_limit(env)


def _has_images(spec: EnvSpec) -> bool:
    found = map_spaces(lambda space: isinstance(space, spaces.Image), spec.observation_space)
    return any(tree.leaves(found))


@contextlib.contextmanager
def _sampler(algo: MetaAlgorithm, env: Any, tasks: Any, **sizes: int) -> Iterator[MAMLSampler]:
    source = TaskDistribution(env, test_tasks=0, train_tasks=tasks)
    with algo.make_sampler(source, **sizes) as sampler:
        check_policy_fits(algo.policy, sampler.spec)
        yield sampler
