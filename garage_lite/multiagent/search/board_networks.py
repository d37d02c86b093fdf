"""Convolutions for a game whose observation is the planes of a board."""

from collections.abc import Sequence

from garage_lite import spaces
from garage_lite.core import ConfigError, EnvSpec
from garage_lite.multiagent.agents import views


def is_board(spec: EnvSpec) -> bool:
    """Whether the observation looks like a board: one plane, several, or a stack of several."""
    space = views.space_without_mask(spec)
    return isinstance(space, spaces.Box) and len(space.shape) in (2, 3, 4)


def board_arguments(
    spec: EnvSpec, channels: Sequence[int], image_format: str | None
) -> dict[str, object]:
    """Arguments for a CNN policy whose 3 x 3 convolutions keep the size of the board."""
    space = views.space_without_mask(spec)
    if not (isinstance(space, spaces.Box) and is_board(spec)):
        raise ConfigError(
            f"board_channels needs observations such as (planes, rows, columns), not {space}. "
            "Pass board_channels=() for an MLP."
        )
    return {
        "hidden_channels": channels,
        "kernel_sizes": 3,
        "padding": "SAME",
        "image_format": image_format or space.image_format or _likely_format(space.shape),
    }


def _likely_format(shape: Sequence[int]) -> str:
    """Guess which axis lists the planes.

    Two neighbouring axes of equal length are taken for a square board's. Otherwise the planes are
    the shorter of the first and the last axis.
    """
    if len(shape) == 2:
        return "NHWC"
    first, middle, last = shape[-3:]
    if middle in (first, last):
        return "NCHW" if middle == last else "NHWC"
    return "NCHW" if first < last else "NHWC"
