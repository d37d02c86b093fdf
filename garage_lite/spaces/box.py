"""Continuous spaces and images."""

import math
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from garage_lite.spaces._akro import AkroBox, AkroImage
from garage_lite.spaces.base import ArraySpace

IMAGE_FORMATS = ("NHWC", "NCHW")


class Box(ArraySpace, gymnasium.spaces.Box, AkroBox):
    """Arrays between bounds.

    Args:
        image_format: Where the channels are, if the values are pictures: "NHWC" or "NCHW".
        stacked_frames: How many consecutive frames the channel axis holds, oldest first.
            The replay buffer uses it to store each frame once.
    """

    def __init__(
        self,
        low: Any,
        high: Any,
        shape: Sequence[int] | None = None,
        dtype: type[Any] | str | np.dtype[Any] | None = np.float32,
        seed: int | np.random.Generator | None = None,
        *,
        image_format: str | None = None,
        stacked_frames: int = 1,
    ) -> None:
        low, high = (b if np.isscalar(b) else np.asarray(b, dtype) for b in (low, high))
        super().__init__(low, high, shape, np.dtype(dtype).type, seed)
        if image_format not in (None, *IMAGE_FORMATS):
            raise ValueError(f"image_format must be 'NHWC' or 'NCHW', not {image_format!r}.")
        self.image_format = image_format
        self.stacked_frames = stacked_frames

    @property
    def flat_dim(self) -> int:
        return math.prod(self.shape)

    def arguments(self) -> dict[str, Any]:
        return {
            "low": self.low,
            "high": self.high,
            "dtype": self.dtype.name,
            "image_format": self.image_format,
            "stacked_frames": self.stacked_frames,
        }

    def clip(self, value: ArrayLike) -> np.ndarray:
        clipped = np.minimum(np.maximum(value, self.low), self.high)  # Faster than np.clip.
        if clipped.dtype.kind == "f" and self.dtype.kind != "f":
            clipped = np.rint(clipped)
        return clipped.astype(self.dtype, copy=False)

    def concat(self, other: gymnasium.spaces.Box) -> "Box":
        """A flat box that holds this one's values and then the other's."""
        return Box(
            np.concatenate([self.low.ravel(), other.low.ravel()]),
            np.concatenate([self.high.ravel(), other.high.ravel()]),
            dtype=np.result_type(self.dtype, other.dtype),
        )

    def resolve_image_format(self, image_format: str | None = None) -> str:
        """Where the channels are: "NHWC" or "NCHW".

        The argument decides if it is given, and next the space's own `image_format`. Otherwise the
        channels are the axis that has at most four entries.
        """
        if image_format not in (None, *IMAGE_FORMATS):
            raise ValueError(f"image_format must be 'NHWC' or 'NCHW', not {image_format!r}.")
        if known := image_format or self.image_format:
            return known
        if len(self.shape) == 2:
            return "NHWC"
        channels_first, channels_last = self.shape[-3:][0] <= 4, self.shape[-1] <= 4
        if channels_first == channels_last:
            raise ValueError(
                f"Cannot tell which axis of shape {self.shape} holds the channels: "
                "pass image_format='NHWC' or image_format='NCHW'."
            )
        return "NCHW" if channels_first else "NHWC"

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Box) and isinstance(self, Image) != isinstance(other, Image):
            return False
        return super().__eq__(other)

    def __hash__(self) -> int:
        return hash((self.shape, self.dtype))


class Image(Box, AkroImage):
    """uint8 pictures, which every network divides by 255.

    An image with four axes is a stack of frames along the first axis. Convolutions treat those
    frames as channels.
    """

    def __init__(
        self, shape: Sequence[int], *, image_format: str | None = None, stacked_frames: int = 1
    ) -> None:
        if len(shape) > 4:
            raise ValueError(
                f"An Image has at most four axes, frames first, not shape {tuple(shape)}: "
                "stack frames along the channel axis, as StackFrames does."
            )
        if len(shape) == 4 and stacked_frames > 1:
            raise ValueError(
                f"stacked_frames counts frames along the channel axis, but shape {tuple(shape)} "
                "has an axis for them: leave it out."
            )
        super().__init__(
            0, 255, shape, np.uint8, image_format=image_format, stacked_frames=stacked_frames
        )

    def arguments(self) -> dict[str, Any]:
        return {
            "shape": self.shape,
            "image_format": self.image_format,
            "stacked_frames": self.stacked_frames,
        }

    def __repr__(self) -> str:
        return f"Image({self.shape})"


def is_raw_picture(space: object) -> bool:
    """Whether a space is a uint8 box from 0 to 255, shaped as a frame or as a stack of frames."""
    if not (isinstance(space, Box) and space.dtype == np.uint8 and space.flat_dim):
        return False
    shape = space.shape
    is_stack = len(shape) == 4 and min(shape[1], shape[3]) <= 4
    has_whole_range = space.low.max() == 0 and space.high.min() == 255
    return bool((len(shape) in (2, 3) or is_stack) and has_whole_range)
