"""Reads an env's action space, whose kind the algorithm's `check_settings` has checked."""

from typing import cast

from garage_lite import spaces
from garage_lite.core import EnvSpec


def action_shape(spec: EnvSpec) -> tuple[int, ...]:
    """The shape of one action, which is () for `Discrete` actions."""
    return tuple(spec.action_space.shape or ())


def action_box(spec: EnvSpec) -> spaces.Box:
    """The action space of an env with `Box` actions."""
    return cast(spaces.Box, spec.action_space)


def first_action(spec: EnvSpec) -> int:
    """The lowest `Discrete` action. Its value is in the first column of a Q-function's output."""
    return int(spec.action_space.start)
