"""Tuned settings, one TOML file for each algorithm.

Tables apply in this order, each over the last: `default`; `continuous` for Box actions; `image`
for pixels; `atari`; and the one named like the env without its version, such as `CartPole`.
Step-wise agents end with `agent` instead: their lr does not fall to 0, as their run has no end.
"""

import importlib.resources
import re
import tomllib
from collections.abc import Iterable
from typing import Any

_FOR_OWN_ALGORITHMS = {"steps": 100_000, "batch_size": 2000}


def preset(algorithm: str, kinds: Iterable[str], env_id: str | None) -> dict[str, Any]:
    if ":" in algorithm:
        return dict(_FOR_OWN_ALGORITHMS)
    text = importlib.resources.files(__name__).joinpath(f"{algorithm}.toml").read_text("utf-8")
    tables = tomllib.loads(text)
    names = ["default", *kinds, re.sub(r"^garage_lite/|-v\d+$", "", env_id or "")]
    return {key: value for name in names for key, value in tables.get(name, {}).items()}
