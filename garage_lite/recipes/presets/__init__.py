"""Tuned settings, one TOML file for each algorithm.

These tables of a file apply, and a later one wins:

1. `default`
2. `continuous`, for Box actions
3. `image`, for pixels
4. `atari`
5. those of the env's family, such as `MiniGrid`. A family's tables for all algorithms are in one
   file of `families/`, as in `[ppo.MiniGrid]`.
6. the one named like the env without its version, such as `CartPole`

Step-wise agents end with `agent` instead: their lr does not fall to 0, as their run has no end.
In a game they add `game`, and one such as `game:Connect4`. The plan of a self-play run is in
`self-play`, and one such as `self-play:Connect4`.
"""

import functools
import importlib.resources
import re
import tomllib
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

#: Settings by the name of their table.
Preset: TypeAlias = Mapping[str, Mapping[str, object]]

_FOLDER = importlib.resources.files(__name__)


def load_preset(algorithm: str) -> Preset:
    preset = tomllib.loads(_FOLDER.joinpath(f"{algorithm}.toml").read_text("utf-8"))
    for family in _family_presets():
        preset.update(family.get(algorithm, {}))
    return preset


def merge_tables(preset: Preset, tables: Iterable[str]) -> dict[str, Any]:
    """The settings of these tables. A later table wins."""
    return {key: value for name in tables for key, value in preset.get(name, {}).items()}


def table_for(env_id: str) -> str:
    """The name of the table that is tuned for an env or a game."""
    of_mpe = r"^mpe2\.|^pettingzoo/mpe/|_v\d+:parallel_env$"  # Both names give `simple_spread`.
    return re.sub(rf"^garage_lite/|-v\d+$|{of_mpe}", "", env_id)


@functools.cache
def _family_presets() -> list[dict[str, Preset]]:
    files = sorted(_FOLDER.joinpath("families").iterdir(), key=lambda file: file.name)
    return [tomllib.loads(file.read_text("utf-8")) for file in files]
