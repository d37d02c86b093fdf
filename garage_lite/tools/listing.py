"""What can be trained by name, and with which settings."""

import contextlib
import tempfile
from typing import Any, NamedTuple

from garage_lite.core import seeding
from garage_lite.experiment.description import describe
from garage_lite.recipes import ALGORITHMS, prepare
from garage_lite.recipes.registry import Maker, find_recipe, load_plugins


class AlgorithmInfo(NamedTuple):
    """`presets` names the tables of its preset: kinds of env, and envs that it is tuned for."""

    name: str
    summary: str
    action_spaces: list[str]
    presets: list[str]


def list_algorithms() -> list[AlgorithmInfo]:
    """Those that `train` knows by name. One that a function makes names no action spaces."""
    load_plugins()
    return [
        AlgorithmInfo(
            name, recipe.summary, [kind.__name__ for kind in recipe.action_spaces], recipe.tables
        )
        for name, recipe in ALGORITHMS.items()
    ]


def list_settings(
    algo: str | Maker, env: Any = None, *, backend: str | None = None
) -> dict[str, Any]:
    """Every setting that `train` would use, as config.json would hold it.

    Args:
        env: The presets and the networks depend on it. By default a small one that suits.
    """
    env = env or find_recipe(algo).usual_env
    with tempfile.TemporaryDirectory() as out, seeding.preserved():
        runner = prepare(algo, env, backend=backend, out=out).runner
        with contextlib.closing(runner):
            config = {**runner.context.config, "seed": None}
    del config["env_wrapper"]
    return dict(describe(config))
