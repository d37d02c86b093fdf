"""Describes a run for people, in config.json. Nothing is rebuilt from this."""

import contextlib
import functools
import importlib.metadata
import math
import os
import platform
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from garage_lite.core import Configurable, EnvSpec, Linear, seeding
from garage_lite.experiment.run import Run

_PACKAGES = "garage-lite numpy gymnasium torch tensorflow tensorflow-cpu ale-py mujoco"


@functools.cache
def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in _PACKAGES.split():
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found[package] = importlib.metadata.version(package)
    return found


def describe_run(run: Run, given: dict[str, Any]) -> dict[str, Any]:
    """The given entries, with the plan as it stands and the versions in use."""
    config = {"algo": run.algo, "sampler": run.sampler, "seed": seeding.get_seed(), **given}
    planned = run.n_epochs * run.batch_size
    if not planned - run.batch_size < given.get("steps", 0) <= planned:
        config["steps"] = planned
    if "device" in given:
        config["device"] = getattr(run.algo.policy, "device", given["device"])
    config.update(backend=run.backend_name, batch_size=run.batch_size, versions=versions())
    if not isinstance(run.algo, Configurable):
        config.setdefault("policy", run.algo.policy)
    return dict(describe(config))


def described_env(config: Mapping[str, Any]) -> tuple[str | None, int | None]:
    """The id of a run's env, if it was made from one, and the episode limit that it was given."""
    env, limit = config.get("env"), config.get("max_episode_length")
    if env is None and isinstance(sampler := config.get("sampler"), dict):
        env = sampler.get("env")
        if isinstance(env, dict) and env.get("class") == "GymEnv":
            env, limit = env["env_or_id"], env["max_episode_length"]
        env = env if re.search(r"-v\d+$", str(env)) else None  # Or it is the name of a class.
    return env if isinstance(env, str) else None, limit


def describe(value: Any) -> Any:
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
    if isinstance(value, Configurable):
        return {"class": type(value).__name__, **describe(value.arguments())}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return getattr(value, "__qualname__", type(value).__qualname__)
