"""Shows a run's policy playing, in a window or in a film."""

import contextlib
import copy
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from garage_lite.algos import MetaAlgorithm
from garage_lite.components import Policy
from garage_lite.core import ConfigError, StorageError
from garage_lite.core.errors import warn_caller
from garage_lite.core.settings import Count, check
from garage_lite.envs import GymEnv, TaskDistribution, as_gym_env
from garage_lite.envs.drawing import frames_per_second
from garage_lite.envs.film import write_film
from garage_lite.envs.scores import RAW_RETURN
from garage_lite.envs.screen import allow_drawing_without_screen, has_screen
from garage_lite.envs.statistics import freeze_statistics
from garage_lite.envs.tasks.distribution import has_tasks
from garage_lite.envs.tasks.multi_task import take_tasks_in_turn
from garage_lite.envs.vector.batched import is_vector_env
from garage_lite.envs.wrappers.atari import is_atari
from garage_lite.experiment import load_policy, stored_statistics
from garage_lite.experiment.description import described_env
from garage_lite.experiment.files.policy_file import (
    is_meta_policy,
    lightest_backend,
    load_meta_algorithm,
)
from garage_lite.experiment.files.run_folder import RunFolder
from garage_lite.recipes import signatures
from garage_lite.recipes.env_names import find_function
from garage_lite.recipes.environment import EnvRequest, open_env
from garage_lite.recipes.meta import split_of_run
from garage_lite.recipes.stored_env import (
    config_if_any,
    env_arguments,
    env_in_snapshot,
    folder_of,
    warn_of_missing_wrappers,
)
from garage_lite.recipes.task_lists import check_same_ids
from garage_lite.sampler.env_source import is_recipe, new_env
from garage_lite.sampler.evaluation import check_policy_fits
from garage_lite.tools.viewer import Viewer

_ATARI_FRAMES_PER_STEP = 4


def play(
    run: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    env: EnvRequest | None = None,
    env_kwargs: Mapping[str, object] | None = None,
    env_wrappers: Sequence[object] | None = None,
    n_episodes: int = 1,
    max_steps: int = 2000,
    deterministic: bool = True,
    seed: int = 0,
    best: bool = False,
    allow_pickle: bool = False,
    task: object = None,
    adapt: bool = True,
) -> list[float]:
    """Play into a .gif or .mp4 file, or in a window. Returns the episodes' returns.

    A meta-policy plays the run's test tasks in turn, each after adapting to it. An episode of RL²
    is a whole trial.

    Args:
        env: An id, an env, or a function that makes one. By default the run's.
        env_kwargs: Arguments for the env. On the run's own env, they override the run's arguments.
        env_wrappers: They replace the run's wrappers. By default those also wrap another env
            that is given by name.
        allow_pickle: Needed for a policy or an env with code of its own, or that names code.
        max_steps: Each episode is cut off after this many steps.
        task: The task of every episode. It is passed to the env's `set_task`.
        adapt: False shows MAML and PEARL as they are before adapting, which needs no framework.
    """
    check("n_episodes", n_episodes, Count)
    check("max_steps", max_steps, Count)
    backend = lightest_backend(run, best=best)
    policy = load_policy(run, backend, best=best, allow_pickle=allow_pickle)
    if out is None and not has_screen():
        raise ConfigError("There is no screen for a window: write a film, with --out film.gif.")
    folder, is_meta = folder_of(run), is_meta_policy(run, best=best)
    algorithm = _algorithm_that_adapts(run, best, allow_pickle) if is_meta and adapt else None
    if is_meta and algorithm is None and policy.memory_size:
        raise ConfigError("RL² adapts as it plays, so it cannot be shown without adapting.")
    allow_drawing_without_screen()
    has_no_name = env is None and described_env(folder.read_config()).id is None
    if has_no_name and env_kwargs is None and env_wrappers is None:
        named, source = None, _from_snapshot(folder, allow_pickle)
    else:
        arguments = env_arguments(folder, env, env_kwargs, env_wrappers, allow_pickle)
        named = arguments["env"]
        source = _open_for_drawing(arguments, "human" if out is None else "rgb_array")
    is_made_here = env is None or is_recipe(named) or isinstance(named, list)
    opened = source.env if isinstance(source, TaskDistribution) else source
    if not isinstance(opened, GymEnv):
        raise ConfigError("A vector env cannot be played: name one of its envs with --env.")
    if named is not None:
        warn_of_missing_wrappers(folder, opened)
    viewer = Viewer(opened)
    returns: list[float] = []
    check_same_ids(opened, config_if_any(folder))
    tasks = []
    if task is not None:
        if not hasattr(opened, "set_task"):
            raise ConfigError("This env has no set_task(task): leave task out.")
        tasks = [task]
    elif source is not opened or (is_meta and is_made_here and has_tasks(opened)):
        if is_meta and env is None:
            source = _with_tasks_of_run(source, folder, allow_pickle)
        tasks = _test_tasks(source, n_episodes, seed)
    elif is_made_here:
        take_tasks_in_turn(opened)
    freeze_statistics(opened, stored_statistics(run, best=best))

    def play_episodes() -> Iterator[None]:
        """Pauses at each state that is to be drawn."""
        for episode in range(n_episodes):
            if tasks:
                opened.set_task(copy.deepcopy(tasks[episode % len(tasks)]))
            player: Policy = policy
            played_env = opened
            if algorithm is not None:
                player, played_env = algorithm.demonstration(opened, seed=seed + episode)
            check_policy_fits(player, played_env.spec)
            observation, _ = played_env.reset(seed=seed + episode)
            player.reset()
            returns.append(0.0)
            for _ in range(max_steps):
                yield
                action, _ = player.get_action(observation, deterministic=deterministic)
                step = played_env.step(action)
                observation = step.observation
                returns[-1] = step.env_info.get(RAW_RETURN, returns[-1] + step.reward)
                if step.last:
                    break
            yield

    with (
        contextlib.closing(opened) if is_made_here else contextlib.nullcontext(),
        contextlib.closing(viewer),
    ):
        if out is None:
            for _ in play_episodes():
                viewer.show_in_window()
        else:
            fps = 60 / _ATARI_FRAMES_PER_STEP if is_atari(named) else frames_per_second(opened)
            write_film(Path(out), (viewer.picture() for _ in play_episodes()), fps)
    return returns


def _algorithm_that_adapts(
    run: str | os.PathLike[str], best: bool, allow_pickle: bool
) -> MetaAlgorithm | None:
    """The run's algorithm, or None with a warning if it needs a pickle or a missing framework."""
    try:
        return load_meta_algorithm(run, best=best, allow_pickle=allow_pickle)
    except (StorageError, ImportError) as error:
        warn_caller(f"The policy is shown without adapting. {error}")
        return None


def _with_tasks_of_run(
    env: GymEnv | TaskDistribution, folder: RunFolder, allow_pickle: bool
) -> GymEnv | TaskDistribution:
    """The env with the run's training and test tasks, or as it is if those cannot be read."""
    try:
        return split_of_run(env, folder, allow_pickle)
    except StorageError as error:
        warn_caller(f"New tasks are shown in place of the run's test tasks. {error}")
        return env


def _test_tasks(source: GymEnv | TaskDistribution, n_episodes: int, seed: int) -> list[object]:
    """The test tasks, or a sample of the training tasks if there are no test tasks."""
    split = source if isinstance(source, TaskDistribution) else TaskDistribution(source, seed=seed)
    with contextlib.closing(split):
        return list(split.test_tasks or split.sample(n_episodes))


def _open_for_drawing(arguments: dict[str, Any], mode: str) -> Any:
    """The env that `open_env` gives for these arguments, made to be drawn."""
    named, kwargs = arguments["env"], arguments["env_kwargs"]
    names = named if isinstance(named, list) else [named]
    if all(isinstance(name, str) and _takes_render_mode(name) for name in names):
        kwargs = {**kwargs, "render_mode": mode}
    if is_atari(named):
        kwargs = {**kwargs, "episodic_life": False, "clip_reward": False}
    return open_env(**{**arguments, "env_kwargs": kwargs, "vectorized": False}).source


def _from_snapshot(folder: RunFolder, allow_pickle: bool) -> Any:
    """The env that `eval` scores on, with all its wrappers."""
    env = env_in_snapshot(folder, allow_pickle)
    if is_recipe(env) or isinstance(env, list):
        env = new_env(env)
    return env if isinstance(env, TaskDistribution) or is_vector_env(env) else as_gym_env(env)


def _takes_render_mode(env: str) -> bool:
    """Whether the env of this name takes `render_mode`. A user's function may set it itself."""
    if (function := find_function(env)) is None:
        return True
    named = signatures.keyword_defaults(function)
    return "render_mode" in named or signatures.takes_any_keyword(function)
