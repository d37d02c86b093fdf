"""Refuses to continue a run on an env whose spaces have changed."""

from garage_lite.core import ConfigError, EnvSpec, State
from garage_lite.core.errors import warn_caller
from garage_lite.core.fingerprint import fingerprint
from garage_lite.spaces import Box, Space
from garage_lite.spaces.nested import NestedSpace

_KINDS = ("observation_space", "action_space")


def describe(spec: EnvSpec) -> State:
    """What a snapshot keeps of the spaces, for `check` to compare."""
    spaces = spec.observation_space, spec.action_space
    return {
        kind: {
            "text": str(space),
            "layout": _summary(space, ("n", "nvec", "start")),
            "bounds": _summary(space, ("low", "high")),
        }
        for kind, space in zip(_KINDS, spaces, strict=True)
    }


def check(stored: State, spec: EnvSpec) -> None:
    """Refuse spaces that differ from the stored ones.

    New bounds of observations only give a warning, since no network depends on them.
    """
    for kind, today in describe(spec).items():
        then = stored[kind]
        change = f"The run's {kind} was {then['text']}, but the env's is now {today['text']}."
        has_new_bounds = then["bounds"] != today["bounds"]
        if then["layout"] != today["layout"] or (has_new_bounds and kind == "action_space"):
            raise ConfigError(f"{change} Give the env its old spaces back, or start a new run.")
        if has_new_bounds:
            warn_caller(f"{change} The run goes on with the new bounds.")


def _summary(space: Space, names: tuple[str, ...]) -> str:
    if isinstance(space, NestedSpace):
        return str({key: _summary(part, names) for key, part in space.parts()})
    given = {"low": space.low, "high": space.high} if isinstance(space, Box) else space.arguments()
    values = [fingerprint(value) for name, value in given.items() if name in names]
    return f"{space.shape} {space.dtype} {values}"
