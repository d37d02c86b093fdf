"""Says how an env differs from the one that a dataset was recorded in.

It compares ids, arguments and the names of wrappers. It never runs or compares code.
"""

import inspect
import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec as GymSpec

from garage_lite.core.protocols import Env
from garage_lite.envs import MultiTaskEnv, chain
from garage_lite.envs.families import find_family
from garage_lite.envs.wrapper_names import is_plain_adapter
from garage_lite.envs.wrappers.atari import is_atari

# These change no step, apart from `ObserveActionMask`, whose work is done as the dataset is read.
_IGNORED_WRAPPERS = (
    "DataCollector",
    "HumanRendering",
    "Monitor",
    "ObserveActionMask",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
    "TimeLimit",
)


class Origin(NamedTuple):
    """A description of an env, in values that JSON can hold.

    Attributes:
        wrappers: From the innermost on, each as its class's name and the arguments that it noted.
        is_by_minari: Whether Minari described it, and not this library.
    """

    id: str
    kwargs: dict[str, object]
    wrappers: list[tuple[str, dict[str, object]]]
    time_limit: int | None
    is_by_minari: bool = False


def origin_of(env: Env) -> Origin | None:
    """The env's description, or None unless it is a single env that was made from an id."""
    wrappers: list[tuple[str, dict[str, object]]] = []
    for layer in chain.layers(env):
        own = chain.attributes(layer)
        if isinstance(layer, MultiTaskEnv):
            break
        spec, name = own.get("spec"), type(layer).__name__
        if isinstance(layer, gymnasium.Env) and isinstance(spec, GymSpec):
            return Origin(spec.id, _as_json(spec.kwargs), wrappers, chain.time_limit(env))
        if not is_plain_adapter(layer) and name not in _IGNORED_WRAPPERS:
            noted = {k: v for k, v in own.get("_saved_kwargs", {}).items() if k != "env"}
            wrappers.insert(0, (name, _as_json(noted)))
    return None


def read_origin(own: Mapping[str, Any] | None, minaris: Mapping[str, Any]) -> Origin | None:
    """From our entry in the metadata, or else from Minari's `env_spec`."""
    if own:
        wrappers = [(str(name), dict(arguments)) for name, arguments in own["wrappers"]]
        return Origin(own["id"], dict(own["kwargs"]), wrappers, own["time_limit"])
    if not minaris.get("id"):
        return None
    wrappers = [
        (each["name"], dict(each.get("kwargs") or {}))
        for each in minaris.get("additional_wrappers") or ()
        if each.get("name") not in (None, *_IGNORED_WRAPPERS)
    ]
    kwargs, limit = dict(minaris.get("kwargs") or {}), minaris.get("max_episode_steps")
    return Origin(minaris["id"], kwargs, wrappers, limit, is_by_minari=True)


def differences(recorded: Origin | None, env: Env) -> Iterator[str]:
    """Each difference in words, such as "g=2.0 (here 10.0)"."""
    if recorded is None:
        return
    if (here := origin_of(env)) is None:
        return
    if recorded.id != here.id:
        yield f"the id {recorded.id} (here {here.id})"
        return
    if recorded.is_by_minari and (is_atari(here.id) or find_family(here.id)):
        return  # This library makes such an id with arguments and wrappers of its own.
    defaults = _defaults(chain.base_env(env))
    for key in sorted({*recorded.kwargs, *here.kwargs} - {"render_mode"}):
        then, now = ({**defaults, **each.kwargs}.get(key) for each in (recorded, here))
        if then != now:
            yield f"{key}={then!r} (here {now!r})"
    # Minari knows of no limit but that of Gymnasium's `TimeLimit`.
    is_limit_known = recorded.time_limit is not None or not recorded.is_by_minari
    if is_limit_known and recorded.time_limit != here.time_limit:
        yield f"the time limit {recorded.time_limit} (here {here.time_limit})"
    if recorded.wrappers != here.wrappers:
        yield f"the wrappers {_as_calls(recorded)} (here {_as_calls(here)})"


def _defaults(env: Env) -> dict[str, object]:
    """The defaults of the env's arguments, since passing a default is no difference."""
    parameters = inspect.signature(type(env).__init__).parameters.values()
    return _as_json({p.name: p.default for p in parameters if p.default is not p.empty})


def _as_json(arguments: Mapping[str, object]) -> dict[str, object]:
    """A value that JSON cannot hold becomes its class's name."""

    def plain(value: object) -> object:
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        return f"<{type(value).__name__}>"

    return dict(json.loads(json.dumps(dict(arguments), default=plain, skipkeys=True)))


def _as_calls(origin: Origin) -> str:
    calls = (
        f"{name}({', '.join(f'{key}={value!r}' for key, value in arguments.items())})"
        for name, arguments in origin.wrappers
    )
    return f"[{', '.join(calls)}]"
