"""The short way to train in a game: names and a preset, turned into parts."""

import functools
import math
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from garage_lite.agents.learners import LEARNERS
from garage_lite.core import ConfigError, get_backend
from garage_lite.core.errors import unknown_name
from garage_lite.core.settings import Count, check
from garage_lite.experiment import ExperimentContext, LocalRunner
from garage_lite.experiment.files.run_folder import RunFolder, fresh_folder
from garage_lite.experiment.runner import Callback
from garage_lite.multiagent.agents.expert_iteration import ExpertIterationAgent
from garage_lite.multiagent.agents.learners import AlgorithmAgent, DQNAgent, PPOAgent
from garage_lite.multiagent.agents.names import agents_named
from garage_lite.multiagent.games.frame_stack import FrameStack
from garage_lite.multiagent.presets import preset
from garage_lite.multiagent.selfplay import schemes
from garage_lite.multiagent.selfplay.training import SelfPlay
from garage_lite.multiagent.task import Task
from garage_lite.recipes.building import learning_backend
from garage_lite.recipes.settings import Settings, given_settings
from garage_lite.recipes.training import Prepared, default_folder, run_prepared

_AGENTS: dict[str, Any] = {
    **{name: functools.partial(AlgorithmAgent, algo=name) for name in LEARNERS},
    "ppo": PPOAgent,
    "dqn": DQNAgent,
    "exit": ExpertIterationAgent,
}
_WITH_OWN_BATCH_SIZE = ("ppo", "trpo", "vpg")
_SCHEMES: dict[str, Any] = {
    "naive": schemes.NaiveSelfPlay,
    "delta-uniform": schemes.DeltaUniformSelfPlay,
    "delta-limit-uniform": schemes.DeltaLimitUniformSelfPlay,
    "psro": schemes.PSRO,
    "fixed": schemes.FixedOpponent,
}
_OTHER_NAMES = {"expertiteration": "exit", "alphazero": "exit"}
# Entries of a run's config.json that describe it, and are passed over when it is used as a config.
_DESCRIPTIVE = ("format_version", "versions", "sampler")


def train_self_play(
    game: Any = None,
    algo: str | None = None,
    scheme: str | None = None,
    *,
    opponent: Any = None,
    backend: str | None = None,
    steps: int | None = None,
    seed: int | None = None,
    out: str | os.PathLike[str] | None = None,
    config: Mapping[str, Any] | None = None,
    callbacks: Sequence[Callback] = (),
    console: bool = True,
) -> LocalRunner:
    """Train with the preset for a game, and return the runner. `garage_lite.resume` goes on.

    The arguments before `config` may be entries of it instead.

    Args:
        game: A `Task`, or what `generate_task` takes first.
        algo: An on-policy or off-policy one, by default "ppo", or "exit" for Expert Iteration.
        scheme: "naive" (the default), "delta-uniform", "delta-limit-uniform" or "psro".
        opponent: Train against this agent instead: also "random", "mcts:100", "always:0", a path.
        steps: Moves of all players together.
    """
    arguments = {"game": game, "algo": algo, "scheme": scheme, "opponent": opponent, "out": out}
    given = given_settings(config, **arguments, backend=backend, steps=steps, seed=seed)
    if "format_version" in given:
        given = {name: value for name, value in given.items() if name not in _DESCRIPTIVE}
    return run_prepared(_prepare(given, callbacks, console))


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
    n_frames = check("frame_stack", settings.get("frame_stack"), Count | None)
    return Task(
        game,
        settings.get("env_type"),
        wrappers=[FrameStack(n_frames)] if n_frames else [],
        perfect_information=settings.get("perfect_information"),
        env_kwargs=dict(env_kwargs),
    )


def _prepare(given: dict[str, Any], callbacks: Sequence[Callback], console: bool) -> Prepared:
    out = given.pop("out", None)
    out = None if out is None else Path(str(out)).expanduser()
    if out is not None:
        RunFolder(out).refuse_if_used()
    settings = Settings({}, given)
    task = task_from(settings)
    algo = settings.resolved["algo"] = _spelled("algorithm", settings.get("algo", "ppo"), _AGENTS)
    settings.suggest(**preset(f"{algo}-run", task))
    backend = settings.resolved["backend"] = learning_backend(settings.get("backend"))
    get_backend(backend)
    context = settings.build(ExperimentContext, out, config={})
    n_threads = settings.get("n_threads", 1)
    runner = LocalRunner(context, callbacks=callbacks, n_threads=n_threads, console=console)
    settings.set_seed()

    allow_pickle = check("allow_pickle", settings.get("allow_pickle", False), bool)
    named: Any = {
        name: agents_named(settings.get(name, default), task, allow_pickle=allow_pickle)
        for name, default in (("population", ()), ("eval_opponent", "random"))
    }
    scheme = _scheme(settings, task, allow_pickle)
    options: Any = {"archive_gap": None, "eval_episodes": 100, "n_envs": 32, "n_workers": 1}
    options = {name: settings.get(name, default) for name, default in options.items()}
    steps = check("steps", settings.get("steps", 200_000), Count)
    if algo not in _WITH_OWN_BATCH_SIZE:
        settings.get("batch_size", 2048)
    agent = _agent(algo, task, settings, given)
    resolved = {**agent.hparams, **settings.resolved}
    batch_size = check("batch_size", resolved["batch_size"], Count)
    sampling = {name: options.pop(name) for name in ("n_envs", "n_workers")}
    runner.setup(SelfPlay(task, agent, scheme, **named, **options), task, **sampling)
    resolved["n_envs"] = runner.sampler.n_envs  # So that -1 repeats on another machine.

    if not isinstance(resolved["game"], str):
        resolved["game"] = {"made_from": task.name}
    context.config = resolved
    if out is None:
        context.snapshot_dir = fresh_folder(default_folder(algo, task.name))
    return Prepared(runner, math.ceil(steps / batch_size), batch_size)


def _scheme(settings: Settings, task: Task, allow_pickle: bool) -> schemes.Scheme:
    opponent = settings.get("opponent")
    name = settings.get("scheme", "naive" if opponent is None else "fixed")
    name = settings.resolved["scheme"] = _spelled("scheme", name, _SCHEMES)
    if name != "fixed" and opponent is not None:
        raise ConfigError(f"The scheme {name} chooses its own opponents: give one or the other.")
    if name != "fixed":
        return settings.build(_SCHEMES[name])
    if opponent is None:
        raise ConfigError("The scheme fixed needs an opponent, such as random or mcts:100.")
    return schemes.FixedOpponent(agents_named(opponent, task, allow_pickle=allow_pickle))


def _agent(algo: str, task: Task, settings: Settings, given: Mapping[str, Any]) -> Any:
    """It takes the settings that nothing else has."""
    own = {name: value for name, value in given.items() if name not in settings.resolved}
    fixed = {"backend": settings.resolved["backend"], "name": algo}
    try:
        return _AGENTS[algo](task, **{**preset(algo, task), **fixed, **own})
    except ConfigError:
        known = {**_AGENTS[algo](task, **fixed).hparams, **settings.resolved}
        for name in own.keys() - known.keys():
            scheme = settings.resolved["scheme"]
            message = f"{unknown_name('setting', name, known)} (for {algo} and the scheme {scheme})"
            raise ConfigError(message) from None
        raise


def _spelled(kind: str, name: Any, known: Mapping[str, Any]) -> str:
    """Case, spaces, dashes and underscores do not matter."""
    letters = re.sub(r"[\s_-]", "", str(name).lower())
    for candidate in known:
        if candidate.replace("-", "") == _OTHER_NAMES.get(letters, letters):
            return candidate
    raise ConfigError(unknown_name(kind, name, known))
