"""Describes a run for people, in config.json. A resumed run is not rebuilt from this."""

import contextlib
import functools
import importlib.metadata
import math
import os
import platform
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from garage_lite.algos.trainable import (
    AlgorithmLike,
    Trainable,
    named_arguments,
    settings_in_effect,
)
from garage_lite.core import Configurable, EnvSpec, Linear, State, seeding
from garage_lite.envs import GymEnv
from garage_lite.envs.wrapper_names import wrapper_names
from garage_lite.experiment.context import ExperimentContext
from garage_lite.experiment.identity import FINGERPRINTS, fingerprints
from garage_lite.experiment.logs.rows import ENV_STEPS
from garage_lite.experiment.progress import meter_for
from garage_lite.experiment.run import Run
from garage_lite.sampler.choice import SAMPLERS
from garage_lite.sampler.env_group import EnvGroup, EnvList
from garage_lite.sampler.env_source import is_recipe
from garage_lite.sampler.rollouts.tensor_group import TensorGroup
from garage_lite.sampler.vector_group import VectorGroup

_PACKAGES = (
    "garage-lite",
    "numpy",
    "gymnasium",
    "torch",
    "tensorflow",
    "tensorflow-cpu",
    "ale-py",
    "mujoco",
)
_SAMPLER_NAMES = {cls: name for name, cls in SAMPLERS.items()}

#: The entry of config.json that names the column of progress. It is left out for env steps.
PROGRESS_COLUMN = "progress_column"
#: The entry of config.json that lists all wrappers around the env. It is not a setting.
WRAPPED_IN = "env_wrapped_in"


@functools.cache
def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in _PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found[package] = importlib.metadata.version(package)
    return found


class Description:
    """Makes config.json from the context's `config` and from the run's parts as they are now.

    An entry of the context's `config` is written as it was given, until the setting of that name
    changes in mid-run. It may differ from the setting from the start: a user's function can take
    `lr=0.1` and build an algorithm with half that rate.
    """

    def __init__(self, context: ExperimentContext, n_threads: int | None) -> None:
        self._context, self._n_threads = context, n_threads
        self._settings_when_given: dict[str, object] = {}
        self._fingerprints: dict[str, str] | None = None
        self._wrappers: list[str] | None = None

    def start(self, run: Run) -> None:
        self._settings_when_given = self.flat_settings(run)

    def continue_from(self, run: Run, details: State, earlier: "Description") -> None:
        """Go on from a snapshot. The context's `config` already has the snapshot's entries.

        Args:
            details: The snapshot's field of that name.
            earlier: The runner's description before the restore. Its entries win over the stored.
        """
        if (stored := details.get("flat_settings")) is None:  # Older snapshots lack them.
            config = details["context"]["config"]
            # Take them from the config, except for texts, which may be the names of parts.
            names = (key for key in self._settings(run) if not isinstance(config.get(key, ""), str))
            stored = {name: config[name] for name in names}
        at_setup = earlier._settings_when_given
        own_entries = earlier._context.config
        own = {name: value for name, value in at_setup.items() if name in own_entries}
        self._settings_when_given = {**self.flat_settings(run), **stored, **own}

    def config(self, run: Run) -> dict[str, Any]:
        """The contents of config.json."""
        given = self._context.config
        config: dict[str, object] = {"algo": _describe_algorithm(run.algo), "sampler": run.sampler}
        config |= {"seed": seeding.get_seed(), **given}
        if "algo" not in given:  # The run is built from parts, and not by name.
            config |= {"eval_episodes": run.eval_episodes, "eval_gap": run.eval_gap}
            if run.log_info:
                config["log_info"] = run.log_info
            if not isinstance(run.algo, Configurable):
                config.setdefault("policy", run.algo.policy)
        own_settings = settings_in_effect(run.algo) if "algo" in given else {}
        for name, value in self.flat_settings(run).items():
            has_changed = value != self._settings_when_given.get(name, value)
            if has_changed and (name in given or name in own_settings):
                config[name] = value
        if run.n_epochs:
            config |= _plan_entries(run, given)
        if "device" in given:
            config["device"] = getattr(run.algo.policy, "device", given["device"])
        # They are taken only before training, which changes the parts.
        if self._fingerprints is None:
            self._fingerprints = {} if run.epoch else fingerprints(run, given)
        if self._fingerprints:
            config.setdefault(FINGERPRINTS, self._fingerprints)
        if self._wrappers is None:
            self._wrappers = _wrappers_of(run, given)
        config.pop(WRAPPED_IN, None)  # A restored run may have been given another env.
        if self._wrappers:
            config[WRAPPED_IN] = self._wrappers
        config.update(backend=run.backend_name, versions=versions())
        return dict(describe(config))

    def flat_settings(self, run: Run) -> dict[str, object]:
        """The settings in effect, under the names that `train` takes."""
        policy, sampler = run.algo.policy, run.sampler
        of_policy = policy.arguments() if isinstance(policy, Configurable) else {}
        env_id, limit, _ = described_env({"sampler": describe(sampler)})
        of_env = {"env": env_id or {"made_by": _name_of(sampler.env)}, "max_episode_length": limit}
        return {**describe(of_policy), **of_env, **self._settings(run)}

    def _settings(self, run: Run) -> dict[str, object]:
        context = self._context
        of_sampler = run.sampler.arguments()
        of_runner = {
            "sampler": _SAMPLER_NAMES.get(type(run.sampler)) or of_sampler.get("sampler"),
            "n_envs": run.sampler.n_envs,
            "n_workers": of_sampler.get("n_workers"),
            "eval_episodes": run.eval_episodes,
            "eval_gap": run.eval_gap,
            "log_info": run.log_info,
            "check_resume": run.check_resume,
            "n_threads": self._n_threads,
            "snapshot_mode": context.snapshot_mode,
            "snapshot_gap": context.snapshot_gap,
        }
        return dict(describe({**of_runner, **settings_in_effect(run.algo)}))


def _plan_entries(run: Run, given: Mapping[str, Any]) -> dict[str, object]:
    planned = run.plan.steps_in(run.n_epochs)
    plan: dict[str, object] = {"steps": planned, "batch_size": run.batch_size}
    if planned - run.batch_size < given.get("steps", 0) <= planned:
        del plan["steps"]  # Keep the given total, which was only rounded up to whole epochs.
    if (unit := meter_for(run).unit) != ENV_STEPS:
        plan[PROGRESS_COLUMN] = unit.column
    return plan


def _wrappers_of(run: Run, given: Mapping[str, object]) -> list[str]:
    """The names of the env's wrappers. Those that a game or a plain id comes with do not count."""
    is_plain_id = _is_id(given.get("env")) and not given.get("env_wrappers")
    if is_plain_id or "game" in given:
        return []
    env = run.sampler.env[0] if isinstance(run.sampler.env, list) else run.sampler.env
    if not is_recipe(env):
        return wrapper_names(env)
    if isinstance(env, str) or not run.sampler._has_env_groups:
        return []
    return list(run.sampler._apply(_wrappers_in)[0])


def _wrappers_in(group: EnvGroup) -> list[str]:
    if isinstance(group, EnvList):
        return wrapper_names(group.envs[0])
    return wrapper_names(group.env) if isinstance(group, TensorGroup | VectorGroup) else []


class DescribedEnv(NamedTuple):
    """What config.json says of a run's env. `id` is None unless the env can be made by name."""

    id: str | None
    max_episode_length: int | None
    is_image: bool | None


def described_env(config: Mapping[str, Any]) -> DescribedEnv:
    env, limit, is_image = (config.get(name) for name in ("env", "max_episode_length", "is_image"))
    if env is None and isinstance(sampler := config.get("sampler"), dict):
        env, adapters = sampler.get("env"), []
        while isinstance(env, dict) and env.get("class") == "GymEnv":
            adapters.append(env)
            env = env["env_or_id"]
        if adapters:
            limit = min(
                filter(None, (each["max_episode_length"] for each in adapters)), default=None
            )
        if _is_id(env):
            is_image = any(each.get("is_image") for each in adapters)
        else:  # The entry is a class's name or a wrapper's arguments, and not an id.
            env = None
    return DescribedEnv(env if isinstance(env, str) else None, limit, is_image)


def _is_id(env: object) -> bool:
    return isinstance(env, str) and re.search(r"-v\d+$", env) is not None


def describe(value: object) -> Any:
    """A value as plain JSON: our objects by their arguments, and others by their names."""
    if isinstance(value, np.generic | np.ndarray) and value.size <= 100:
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if isinstance(value, Mapping):
        return {str(key): describe(item) for key, item in value.items()}
    if isinstance(value, EnvSpec):
        return repr(value)
    if isinstance(value, Linear):
        return value.arguments()
    if isinstance(value, Trainable):
        return _describe_algorithm(value)
    if isinstance(value, GymEnv):
        return describe(value._description())
    if isinstance(value, Configurable):
        return {"class": type(value).__name__, **describe(value.arguments())}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return _name_of(value)


def _describe_algorithm(algorithm: AlgorithmLike | Trainable) -> dict[str, object]:
    entries = {**named_arguments(algorithm), **settings_in_effect(algorithm)}
    return {"class": type(algorithm).__name__, **describe(entries)}


def _name_of(value: object) -> str:
    return str(getattr(value, "__qualname__", type(value).__qualname__))
