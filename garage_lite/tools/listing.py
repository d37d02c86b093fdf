"""What can be trained by name, and with which settings."""

import contextlib
import tempfile
from typing import Any, NamedTuple

from garage_lite import spaces
from garage_lite.algos import MetaAlgorithm
from garage_lite.core import seeding
from garage_lite.experiment.description import describe
from garage_lite.recipes import ALGORITHMS, prepare
from garage_lite.recipes.presets import tables
from garage_lite.recipes.registry import algorithm_name


class AlgorithmInfo(NamedTuple):
    """`presets` names the tables of its preset: kinds of env, and envs that it is tuned for."""

    name: str
    summary: str
    action_spaces: list[str]
    presets: list[str]


def list_algorithms() -> list[AlgorithmInfo]:
    """Those that `train` knows by name."""
    return [
        AlgorithmInfo(
            name,
            str(recipe.algorithm.__doc__).splitlines()[0],
            [kind.__name__ for kind in recipe.action_spaces],
            list(tables(name)),
        )
        for name, recipe in ALGORITHMS.items()
    ]


def list_settings(algo: str, env: Any = None, *, backend: str | None = None) -> dict[str, Any]:
    """Every setting that `train` would use, as config.json would hold it.

    Args:
        env: The presets and the networks depend on it. By default a small one that suits.
    """
    name = algorithm_name(algo)
    with tempfile.TemporaryDirectory() as out, seeding.preserved():
        runner = prepare(name, env or _usual_env(name), backend=backend, out=out).runner
        with contextlib.closing(runner):
            config = {**runner.context.config, "seed": None}
    del config["env_wrapper"]
    return dict(describe(config))


def _usual_env(name: str) -> str:
    recipe = ALGORITHMS.get(name)
    if recipe and issubclass(recipe.algorithm, MetaAlgorithm):
        return "garage_lite/PointNavigation-v0"
    if recipe and (spaces.Discrete not in recipe.action_spaces or "Pendulum" in tables(name)):
        return "Pendulum-v1"
    return "CartPole-v1"
