"""`train_self_play`, which builds a self-play run from names and a preset."""

import functools
import math
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from garage_lite.core import ConfigError, get_backend
from garage_lite.core.errors import unknown_name
from garage_lite.core.hints import unknown_setting
from garage_lite.core.settings import BatchSize, Count, FrameCount, check
from garage_lite.experiment import LocalRunner
from garage_lite.experiment.runner import Callback
from garage_lite.experiment.warm_start import Source
from garage_lite.multiagent.agents.expert_iteration import ExpertIterationAgent, merge_with_preset
from garage_lite.multiagent.agents.learners import (
    AlgorithmGameAgent,
    DQNGameAgent,
    PPOGameAgent,
    game_tables,
)
from garage_lite.multiagent.agents.names import AgentOrName, agents_named
from garage_lite.multiagent.games.adapters import GameSource
from garage_lite.multiagent.games.frame_stack import FrameStack
from garage_lite.multiagent.selfplay import schemes
from garage_lite.multiagent.selfplay.training import SelfPlay
from garage_lite.multiagent.task import Task
from garage_lite.recipes.building import learning_backend
from garage_lite.recipes.destination import Destination
from garage_lite.recipes.networks import with_networks_named
from garage_lite.recipes.presets import load_preset, merge_tables, table_for
from garage_lite.recipes.recipe import Maker
from garage_lite.recipes.registry import (
    ALGORITHMS,
    EXPERT_ITERATION,
    find_recipe,
    is_known,
    letters_of,
)
from garage_lite.recipes.settings import Settings, given_settings
from garage_lite.recipes.training import Prepared, run_prepared

# Settings that an agent may take although its `hparams` lack them by default.
_CONDITIONAL = {"init_from", "value_hidden_sizes"}
# Entries of a run's config.json that describe it, and are ignored when it is used as a config.
_DESCRIPTIVE = ("format_version", "versions", "sampler", "fingerprints")


def train_self_play(
    game: Task | GameSource | None = None,
    algo: str | None = None,
    scheme: str | None = None,
    *,
    opponent: AgentOrName | Sequence[AgentOrName] | None = None,
    backend: str | None = None,
    steps: int | None = None,
    seed: int | None = None,
    out: str | os.PathLike[str] | None = None,
    config: Mapping[str, object] | None = None,
    callbacks: Sequence[Callback] = (),
    console: bool = True,
    resume: bool = False,
) -> LocalRunner:
    """Train with the preset for a game, and return the runner. `garage_lite.resume` continues it.

    The arguments before `config` may be entries of it instead.

    Args:
        game: A `Task`, or what `generate_task` takes first.
        algo: The name of an on-policy or off-policy algorithm, which may be your own, or "exit"
            for Expert Iteration. By default "ppo".
        scheme: "naive" (the default), "delta-uniform", "delta-limit-uniform" or "psro".
        opponent: A fixed agent to train against, in place of a scheme. It may be a path, or a name
            such as "random", "mcts:100" or "always:0".
        steps: How long to train, in moves of all players together.
        resume: Whether to continue the run in `out` if there is one, as `garage_lite.train` does.
    """
    arguments = {"game": game, "algo": algo, "scheme": scheme, "opponent": opponent, "out": out}
    given = given_settings(config, **arguments, backend=backend, steps=steps, seed=seed)
    if "format_version" in given:
        given = {name: value for name, value in given.items() if name not in _DESCRIPTIVE}
        if given.get("algo") == "exit":  # Older runs had none of these, whatever the preset says.
            given = {"reuse_tree": False, "prove_outcomes": False, "board_channels": (), **given}
    return run_prepared(_prepare(given, callbacks, console, resume))


def task_from(settings: Settings) -> Task:
    """The game that a config describes."""
    game = settings.get("game")
    if game is None:
        raise ConfigError("Name a game, such as Connect4-v0.")
    if isinstance(game, Task):
        return game
    env_kwargs = settings.get("env_kwargs", {})
    if not isinstance(env_kwargs, Mapping):
        raise ConfigError(f"env_kwargs must be such as {{'rounds': 5}}, not {env_kwargs!r}.")
    n_frames = check("frame_stack", settings.get("frame_stack"), FrameCount | None)
    return Task(
        game,
        settings.get("env_type"),
        wrappers=[FrameStack(n_frames)] if n_frames else [],
        perfect_information=settings.get("perfect_information"),
        env_kwargs=dict(env_kwargs),
        masks_entries=True,
    )


def _prepare(
    given: dict[str, Any], callbacks: Sequence[Callback], console: bool, resume: bool
) -> Prepared:
    out = given.pop("out", None)
    out = None if out is None else Path(str(out)).expanduser()
    settings = Settings({}, given)
    task = task_from(settings)
    algo = settings.get("algo", "ppo")
    settings.resolved["algo"], plan = _name_and_plan(algo, task)
    if letters_of(settings.peek("scheme")) == "psro":
        game = table_for(task.name)
        tuned = merge_tables(load_preset("psro"), [game, f"{settings.resolved['algo']}:{game}"])
        given = {**tuned, **given}  # The learner takes its settings from there.
        settings.offer(tuned)
    destination = Destination(out, (settings.resolved["algo"], task.name), resume=resume)
    settings.suggest(**plan)
    backend = settings.resolved["backend"] = learning_backend(settings.get("backend"))
    get_backend(backend)
    context = destination.make_context(settings)
    n_threads = settings.get("n_threads", 1)
    runner = LocalRunner(context, callbacks=callbacks, n_threads=n_threads, console=console)
    settings.set_seed()

    allow_pickle = check("allow_pickle", settings.get("allow_pickle", False), bool)
    population = agents_named(settings.get("population", ()), task, allow_pickle=allow_pickle)
    rivals = agents_named(settings.get("eval_opponent", "random"), task, allow_pickle=allow_pickle)
    scheme = _scheme(settings, task, allow_pickle)
    archive_gap = settings.get("archive_gap")
    eval_episodes = settings.get("eval_episodes", 100)
    n_envs = settings.get("n_envs", 32)
    n_workers = settings.get("n_workers", 1)
    steps = check("steps", settings.get("steps", 200_000), Count)
    agent = _learner(algo, task, settings, given)
    # Reading these two puts them into `settings.resolved`, and so into config.json.
    settings.get("batch_size", agent.hparams.get("batch_size", 2048))
    settings.get("init_from")
    resolved = with_networks_named({**agent.hparams, **settings.resolved})
    batch_size = check("batch_size", resolved["batch_size"], BatchSize)
    self_play = SelfPlay(
        task,
        agent,
        scheme,
        population=population,
        archive_gap=archive_gap,
        eval_episodes=eval_episodes,
        eval_opponent=rivals,
    )
    runner.setup(self_play, task, n_envs=n_envs, n_workers=n_workers)
    resolved["n_envs"] = runner.sampler.n_envs  # With -1, another machine would differ.

    if not isinstance(resolved["game"], str):
        resolved["game"] = {"made_from": task.name}
    context.config = resolved
    destination.settle(context)
    return Prepared(runner, math.ceil(steps / batch_size), batch_size)


def _name_and_plan(algo: str | Maker, task: Task) -> tuple[str, dict[str, Any]]:
    """The algorithm's name as the registry spells it, and its preset for the run."""
    tables = game_tables("self-play", task)
    if letters_of(algo) in EXPERT_ITERATION:
        return "exit", merge_tables(load_preset("exit"), tables)
    if isinstance(algo, str) and ":" not in algo and not is_known(algo):
        names = [name for name, each in ALGORITHMS.items() if each.stepwise or each.is_function]
        raise ConfigError(unknown_name("algorithm", algo, [*names, "exit"]))
    recipe = find_recipe(algo)
    plan = merge_tables(recipe.preset, tables) | merge_tables(recipe.own_preset, tables)
    return recipe.name, plan


def _scheme(settings: Settings, task: Task, allow_pickle: bool) -> schemes.Scheme:
    opponent = settings.get("opponent")
    name = settings.get("scheme", "naive" if opponent is None else "fixed")
    name = settings.resolved["scheme"] = _scheme_named(name)
    if name != "fixed" and opponent is not None:
        raise ConfigError(f"The scheme {name} chooses its own opponents: give one or the other.")
    if name != "fixed":
        return settings.build(schemes.BY_NAME[name])
    if opponent is None:
        raise ConfigError("The scheme fixed needs an opponent, such as random or mcts:100.")
    return schemes.FixedOpponent(agents_named(opponent, task, allow_pickle=allow_pickle))


def _learner(
    algo: str | Maker, task: Task, settings: Settings, given: Mapping[str, Any]
) -> AlgorithmGameAgent | ExpertIterationAgent:
    """Build the learner from the settings that are left, and `batch_size` if it takes that."""
    name = settings.resolved["algo"]
    others = {*settings.resolved, "batch_size"}
    own = {key: value for key, value in given.items() if key not in others}
    fixed: dict[str, Any] = {"backend": settings.resolved["backend"], "name": name}
    make: Callable[..., AlgorithmGameAgent | ExpertIterationAgent]
    if name == "exit":
        preset = merge_tables(load_preset(name), game_tables("game", task))
        make = functools.partial(_expert_iteration, task, preset, **fixed)
    else:
        fixed["_if_taken"] = {key: given[key] for key in given.keys() & {"batch_size"}}
        if kind := {"ppo": PPOGameAgent, "dqn": DQNGameAgent}.get(name):
            make = functools.partial(kind, task, **fixed)
        else:
            make = functools.partial(AlgorithmGameAgent, task, algo=algo, **fixed)
    try:
        return make(**own)
    except ConfigError as error:
        # The learner knows only its own settings. For a misspelt one, suggest the run's as well.
        try:
            known = {**make().hparams, **settings.resolved, "batch_size": None}
        except ConfigError:  # It cannot be built from defaults alone.
            raise error from None
        if unknown := own.keys() - known.keys() - _CONDITIONAL:
            owner = None if name == "exit" else find_recipe(algo).algorithm
            message = unknown_setting("setting", min(unknown), known, [owner])
            scheme = settings.resolved["scheme"]
            raise ConfigError(f"{message} (for {name} and the scheme {scheme})") from None
        raise


def _expert_iteration(task: Task, preset: Mapping[str, Any], **given: Any) -> ExpertIterationAgent:
    origin = given.pop("init_from", None)
    source = None if origin is None else Source(origin)
    sizes = {} if source is None else source.policy_arguments()
    inherited = {key: sizes[key] for key in sizes.keys() & {"hidden_sizes"}}
    if sizes and given.get("policy") is None:
        inherited["board_channels"] = sizes.get("hidden_channels") or ()
        if "board_channels" not in given:
            inherited["image_format"] = sizes.get("image_format")
    agent = ExpertIterationAgent(task, **merge_with_preset(task, preset, inherited | given))
    if source is not None:
        source.copy_into(agent)  # type: ignore[arg-type]  # It never calls `train`.
    return agent


def _scheme_named(name: object) -> str:
    """The scheme's name as `BY_NAME` spells it. Case and separators are ignored."""
    for candidate in schemes.BY_NAME:
        if letters_of(candidate) == letters_of(name):
            return candidate
    raise ConfigError(unknown_name("scheme", name, schemes.BY_NAME))
