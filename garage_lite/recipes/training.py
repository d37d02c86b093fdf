"""`train` and `resume`, which run an algorithm by name."""

import contextlib
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from garage_lite.algos.trainable import as_trainable, settings_in_effect
from garage_lite.core import ConfigError, get_backend
from garage_lite.core.hints import explains_keywords
from garage_lite.core.resources import count_cores
from garage_lite.core.settings import Count, EnvCount, WorkerCount, check
from garage_lite.datasets.dataset import warn_of_other_env
from garage_lite.envs.families import find_family
from garage_lite.envs.tasks.multi_task import TaskOrder, find_tasks
from garage_lite.experiment import LocalRunner
from garage_lite.experiment.description import describe
from garage_lite.experiment.result_types import SomeAlgorithm
from garage_lite.experiment.runner import Callback
from garage_lite.recipes.building import (
    build_algorithm,
    learning_backend,
    preset_tables,
    read_request,
)
from garage_lite.recipes.built_in import recipe_of_class
from garage_lite.recipes.destination import Destination
from garage_lite.recipes.env_names import as_config_entry, read_kwargs, read_wrappers
from garage_lite.recipes.environment import (
    ENV_SETTINGS,
    EnvRequest,
    OpenedEnv,
    image_sides,
    is_id,
    open_env,
    steps_in_this_process,
)
from garage_lite.recipes.fine_tuning import inherited_env_settings, looks_for_mask
from garage_lite.recipes.function_settings import with_functions_named
from garage_lite.recipes.networks import with_networks_named
from garage_lite.recipes.offline import open_dataset_alone
from garage_lite.recipes.presets import table_for
from garage_lite.recipes.recipe import Recipe
from garage_lite.recipes.registry import Maker, check_action_space
from garage_lite.recipes.replanning import resume_in_steps
from garage_lite.recipes.settings import Settings, given_settings
from garage_lite.recipes.signatures import full_name
from garage_lite.recipes.task_lists import as_one_name, one_or_several, task_id_entry

#: The settings that go to `runner.setup`, with their defaults.
_SETUP_DEFAULTS: dict[str, object] = {
    "sampler": "local",
    "n_workers": None,
    "eval_episodes": 10,
    "eval_gap": None,
    "log_info": (),
    "check_resume": True,
}


class Prepared(NamedTuple):
    """A runner that is set up, and the arguments for its `train`."""

    runner: LocalRunner
    n_epochs: int
    batch_size: int


@explains_keywords
def train(
    algo: str | Maker,
    env: EnvRequest | None = None,
    *,
    backend: str | None = None,
    steps: int | None = None,
    seed: int | None = None,
    out: str | os.PathLike[str] | None = None,
    config: Mapping[str, object] | None = None,
    callbacks: Sequence[Callback] = (),
    console: bool = True,
    resume: bool = False,
) -> LocalRunner:
    """Train an algorithm with the preset for an env, and return the runner.

    Args:
        algo: A name such as "ppo". For your own, its registered name, or what
            `register_algorithm` takes as `make`.
        env: A Gymnasium id, also as "module:Name-v0", or a function that makes an env, also as
            "module:function". A list of them, or names joined by commas, makes a `MultiTaskEnv`.
            The settings `env_kwargs` and `env_wrappers` give it arguments and wrap it. An offline
            algorithm is only evaluated in it, and can do without.
        backend: "torch" or "tf". By default torch, or TensorFlow if only that is installed.
        steps: Env steps, or an offline algorithm's gradient steps, rounded up to whole epochs. By
            default the preset's.
        seed: By default a random one, which config.json records.
        out: The run's folder. By default a new one under `runs/`.
        config: Settings that replace the preset's. `garage-lite list ALGO` shows them all.
        callbacks: Called with the runner after each epoch, before its row is logged.
        console: Whether to show progress.
        resume: Whether to continue the run in `out` if there is one, so that a job can be requeued.
            Settings that differ from that run's are refused. The default folder gets no number.
    """
    config = given_settings(config, backend=backend, steps=steps, seed=seed)
    prepared, destination = _prepare_without_folder(
        algo, env, config, out=out, callbacks=callbacks, console=console, resume=resume
    )
    with contextlib.closing(prepared.runner) as runner:
        # Check before the default folder is made, so that a refusal leaves none behind.
        if runner.context.snapshot_dir is None:
            as_trainable(runner.algo).check_ready()
        destination.settle(runner.context)
        runner.train(prepared.n_epochs, prepared.batch_size)
    return runner


def resume(
    path: str | os.PathLike[str],
    *,
    steps: int | None = None,
    batch_size: int | None = None,
    backend: str | None = None,
    device: str | None = None,
    dataset: str | os.PathLike[str] | None = None,
    callbacks: Sequence[Callback] = (),
    console: bool = True,
) -> LocalRunner:
    """Continue the run in a folder that you trust, and return the runner.

    Args:
        steps: A new total, counted as in `train`. By default it goes on to the planned end.
        batch_size: The steps of each epoch from now on, rounded up as `train` does. The total of
            steps stays, unless it is given too.
        backend: Continue on this back end, whichever began the run.
        device: Continue on this device, such as "cpu" or "cuda".
        dataset: Where an offline run's dataset is now, if it has moved.
    """
    steps = check("steps", steps, Count | None)
    runner = LocalRunner(callbacks=callbacks, console=console)
    try:
        backend = learning_backend(backend) if backend else None
        runner.restore(path, backend=backend, device=device)
        if dataset is not None:
            _point_to_dataset(runner.algo, dataset)
        resume_in_steps(runner, steps, batch_size)
    finally:
        runner.close()
    return runner


def prepare(
    algo: str | Maker,
    env: EnvRequest | None = None,
    *,
    backend: str | None = None,
    steps: int | None = None,
    seed: int | None = None,
    out: str | os.PathLike[str] | None = None,
    config: Mapping[str, object] | None = None,
    callbacks: Sequence[Callback] = (),
    console: bool = True,
    resume: bool = False,
) -> Prepared:
    """Do all that `train` does before it trains. It takes the same arguments."""
    config = given_settings(config, backend=backend, steps=steps, seed=seed)
    prepared, destination = _prepare_without_folder(
        algo, env, config, out=out, callbacks=callbacks, console=console, resume=resume
    )
    destination.settle(prepared.runner.context)
    return prepared


def _prepare_without_folder(
    algo: str | Maker,
    env: object,
    config: Mapping[str, object],
    *,
    out: str | os.PathLike[str] | None,
    callbacks: Sequence[Callback],
    console: bool,
    resume: bool,
) -> tuple[Prepared, Destination]:
    recipe, given = read_request(algo, config)
    env = one_or_several(env)
    names = [recipe.name] if env is None else [recipe.name, _name_of_env(env)]
    destination = Destination(out, names, resume=resume)
    given = {**inherited_env_settings(recipe, env, given), **given}
    opened, settings = _open_env_and_preset(recipe, env, given)

    # The framework is imported first, so that the runner can set its threads.
    get_backend(learning_backend(settings.get("backend"), recipe))
    context = destination.make_context(settings)
    runner = LocalRunner(
        context,
        callbacks=callbacks,
        n_threads=settings.get("n_threads", _default_threads(opened)),
        console=console,
        deterministic_kernels=settings.get("deterministic_kernels", False),
        cuda_graphs=settings.get("cuda_graphs", False),
    )
    settings.set_seed()

    n_envs = _choose_n_envs(opened, settings, is_given="n_envs" in given)
    source = opened.source_for(n_envs)
    algorithm = build_algorithm(recipe, opened.spec, settings, source)
    family = recipe_of_class(type(algorithm))  # Only now is it known what a function makes.
    source, n_envs = family.plan(algorithm, source, n_envs, settings)
    batch_size = family.batch_size(algorithm, n_envs, settings)
    n_epochs = math.ceil(check("steps", settings.get("steps"), Count) / batch_size)
    setup = {key: settings.get(key, default) for key, default in _SETUP_DEFAULTS.items()}
    task_order = _new_task_order(source, settings)
    settings.refuse_unknown(f"for {recipe.name} on this env", in_own_preset=True)
    warn_of_other_env(settings.resolved.get("dataset"), opened.source)
    with opened.reusing_simulator():
        runner.setup(algorithm, source, n_envs=n_envs, **setup)
    if task_order is not None:
        runner.sampler.set_attr("task_order", task_order)

    resolved = with_networks_named(settings.resolved)
    # Only multi-task algorithms record a list of envs by name. The others' released runs did not,
    # and a requeued job must write the same config as they did.
    entries = env_entries(as_one_name(env) if recipe.reads_task_id else env, opened, given)
    context.config = {
        **_algorithm_entries(recipe),
        **{key: entries[key] for key in ("env", "env_wrapper")},  # Near the top of the file.
        **(resolved if recipe.is_function else with_functions_named(resolved)),
        **entries,
        **task_id_entry(source),
    }
    return Prepared(runner, n_epochs, batch_size), destination


def _open_env_and_preset(
    recipe: Recipe, env: object, given: Mapping[str, Any]
) -> tuple[OpenedEnv, Settings]:
    """Open the env, or else the dataset, and put the user's settings over the preset for it."""
    env_options: dict[str, Any] = {key: given.get(key) for key in ENV_SETTINGS}
    if env is None:
        opened, dataset_env = open_dataset_alone(recipe, given)
    else:
        dataset_env = None
        opened = open_env(
            env,
            **env_options,
            vectorized=steps_in_this_process(given),
            looks_for_mask=looks_for_mask(recipe, env, given),
            one_hot=recipe.reads_task_id,
            needs_task=recipe.sets_tasks,
        )
    check_action_space(recipe, opened.spec)
    tables = preset_tables(opened.spec, is_atari=opened.wrapper == "make_atari")
    tables += _tables_of_env(dataset_env if env is None else env, given.get("env_kwargs"))
    settings = recipe.settings(tables, given)
    if env is None:
        settings.offer({"eval_episodes": 0})
    settings.resolved.update(env_options, is_image=opened.is_image)
    if recipe.reads_task_id and (is_id(env) or isinstance(env, list | tuple)):
        settings.suggest(task_order="in_turn")  # A `MultiTaskEnv` of the user's keeps its own.
    return opened, settings


def _choose_n_envs(opened: OpenedEnv, settings: Settings, *, is_given: bool) -> int:
    """The user's number, or a vector env's size, or the preset's but at least one per worker."""
    n_envs = check("n_envs", settings.get("n_envs", 1), EnvCount)
    if not is_given:
        n_workers = check("n_workers", settings.get("n_workers"), WorkerCount | None)
        n_envs = opened.n_envs or max(n_envs, n_workers or 1)
    settings.resolved["n_envs"] = n_envs
    return n_envs


def run_prepared(prepared: Prepared) -> LocalRunner:
    with contextlib.closing(prepared.runner) as runner:
        runner.train(prepared.n_epochs, prepared.batch_size)
    return runner


def _point_to_dataset(algorithm: SomeAlgorithm, dataset: str | os.PathLike[str]) -> None:
    reads_it_again = not as_trainable(algorithm).takes_env_steps()
    if not (reads_it_again and "dataset" in settings_in_effect(algorithm)):
        raise ConfigError("This run reads no dataset as it resumes: leave dataset out.")
    algorithm.dataset = dataset


def _new_task_order(env: object, settings: Settings) -> TaskOrder | None:
    """The setting `task_order`, unless the env has it already or a user's algorithm took it."""
    is_free = settings.has("task_order") and "task_order" not in settings.resolved
    if not is_free or (tasks := find_tasks(env)) is None:
        return None
    order: TaskOrder = check("task_order", settings.get("task_order"), TaskOrder)
    return None if order == tasks.task_order else order


def _algorithm_entries(recipe: Recipe) -> dict[str, str]:
    """For config.json, so that a program that has not registered the algorithm can find it."""
    if recipe.is_built_in or ":" in recipe.name:
        return {"algo": recipe.name}
    return {"algo": recipe.name, "algo_made_by": full_name(recipe.algorithm)}


def env_entries(env: object, opened: OpenedEnv, given: Mapping[str, object]) -> dict[str, Any]:
    """The env's entries in config.json. `env` is a name only if all of them can be written."""
    values = {
        "env_kwargs": read_kwargs(given.get("env_kwargs")),
        "env_wrappers": [call.as_entry() for call in read_wrappers(given.get("env_wrappers"))],
    }
    entries = {key: as_config_entry(value) for key, value in values.items()}
    unwritten = {
        key: f"given in Python as {describe(values[key])}"
        for key, entry in entries.items()
        if entry is None
    }
    is_named = isinstance(env, str | None) and not unwritten
    return {
        "env": env if is_named else {"made_by": _name_of_env(env)},
        "env_wrapper": f"garage_lite.envs.wrappers.{opened.wrapper}" if opened.wrapper else None,
        **entries,
        **unwritten,
    }


def _name_of_env(env: object) -> str:
    return env if isinstance(env, str) else getattr(env, "__name__", type(env).__name__)


def _tables_of_env(env: object, env_kwargs: object) -> list[str]:
    """The preset's tables for this env: those of its family, and then its own."""
    if not isinstance(env, str):
        return []
    family = find_family(env)
    return [*(family.preset_tables(env, read_kwargs(env_kwargs)) if family else ()), table_for(env)]


def _default_threads(opened: OpenedEnv) -> int:
    """One for an MLP, which is too small to gain from more. Idle threads slow other runs down."""
    if not image_sides(opened.spec.observation_space):
        return 1
    return min(count_cores(), 8)
