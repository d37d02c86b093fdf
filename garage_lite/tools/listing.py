"""What can be trained by name, and with which settings."""

import contextlib
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from garage_lite.core import seeding
from garage_lite.experiment.description import describe
from garage_lite.recipes import ALGORITHMS, prepare
from garage_lite.recipes.environment import EnvRequest
from garage_lite.recipes.registry import Maker, find_recipe, load_plugins


class AlgorithmInfo(NamedTuple):
    """One algorithm that `train` knows by name.

    Attributes:
        presets: The tables of its preset: kinds of env, and envs that it is tuned for.
    """

    name: str
    summary: str
    action_spaces: list[str]
    presets: list[str]


def list_algorithms() -> list[AlgorithmInfo]:
    """The algorithms that `train` knows. One that is made by a function lists no action spaces."""
    load_plugins()
    return [
        AlgorithmInfo(
            name, recipe.summary, [kind.__name__ for kind in recipe.action_spaces], recipe.tables
        )
        for name, recipe in ALGORITHMS.items()
    ]


def list_settings(
    algo: str | Maker,
    env: EnvRequest | None = None,
    *,
    backend: str | None = None,
    env_kwargs: Mapping[str, object] | None = None,
    env_wrappers: Sequence[object] | None = None,
) -> dict[str, Any]:
    """Every setting that `train` would use, as config.json would hold it.

    Args:
        env: The presets and the networks depend on it. By default a small env that the
            algorithm can train on.
    """
    env = env or find_recipe(algo).usual_env
    with tempfile.TemporaryDirectory() as out, seeding.preserved():
        of_env = {"env_kwargs": env_kwargs, "env_wrappers": env_wrappers}
        runner = prepare(algo, env, backend=backend, out=out, config=of_env).runner
        with contextlib.closing(runner):
            config = {**runner.context.config, "seed": None}
    del config["env_wrapper"]
    config.pop("algo_made_by", None)
    return dict(describe(config))
