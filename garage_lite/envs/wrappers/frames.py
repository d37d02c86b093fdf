"""Wrappers that change frames. An `Image` stays an `Image`, and a plain `Box` stays plain."""

import abc
import math
from dataclasses import field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from garage_lite.core import ConfigError, configurable
from garage_lite.core.errors import import_extra
from garage_lite.core.protocols import Action, Info, Observation
from garage_lite.core.settings import FrameCount, ImageSide
from garage_lite.envs.observation_check import ObservationCheck
from garage_lite.envs.protocol import StepValues
from garage_lite.envs.wrappers.base import Wrapper
from garage_lite.spaces import Box, Image

_RESIZABLE_DTYPES = ("uint8", "uint16", "int16", "float32", "float64")


class _FrameWrapper(Wrapper, abc.ABC):
    """The base of wrappers that convert each observation of a `Box`."""

    def _set_up(self) -> None:
        self._frames = self._box(self.observation_space, "observations")
        self._check = ObservationCheck(self._frames)
        self.observation_space = self._new_space(self._frames)

    @abc.abstractmethod
    def _new_space(self, frames: Box) -> Box:
        """Check the space of the inner env's frames, and return that of the converted ones."""

    @abc.abstractmethod
    def _convert(self, frame: np.ndarray) -> np.ndarray:
        """The converted frame, as a new array that shares no memory with the given one."""

    def _convert_first(self, frame: np.ndarray) -> np.ndarray:
        return self._convert(frame)

    def _reset(self, seed: int | None, options: Info | None) -> tuple[Observation, Info]:
        frame, info = self._reset_inner(seed, options)
        return self._convert_first(self._checked(frame)), info

    def _step(self, action: Action) -> StepValues:
        frame, reward, terminal, timeout, info = self._step_inner(action)
        observation = self._convert(self._checked(frame))
        return observation, reward, terminal, timeout, info

    def _checked(self, frame: ArrayLike) -> np.ndarray:
        """Check a frame before it is converted, since a cast would hide values that do not fit."""
        array = self._fitting(frame, self._frames.shape)
        if array.dtype is not self._frames.dtype:
            self._check(array, f"The env inside {type(self).__name__}")
        return array

    def _space_like_frames(
        self, low: ArrayLike, high: ArrayLike, shape: tuple[int, ...], **layout: Any
    ) -> Box:
        """A space of the same kind and dtype as the frames'."""
        layout.setdefault("stacked_frames", self._frames.stacked_frames)
        if isinstance(self._frames, Image):
            return Image(shape, **layout)
        low, high = np.broadcast_to(low, shape), np.broadcast_to(high, shape)
        return Box(low, high, dtype=self._frames.dtype, **layout)

    def _refusal(self, needed: str) -> ConfigError:
        """The error for frames that this wrapper cannot convert."""
        frames = self._frames
        return ConfigError(
            f"{type(self).__name__} needs {needed}, but these have shape {frames.shape}, dtype "
            f"{frames.dtype} and layout {frames.image_format or 'unknown'}."
        )


class Grayscale(_FrameWrapper):
    """Turns RGB frames into gray ones of shape (height, width)."""

    _colour_weights = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601, as in ALE.

    def _new_space(self, frames: Box) -> Box:
        self._axis = _channel_axis(frames)
        if len(frames.shape) != 3 or frames.shape[self._axis] != 3 or frames.stacked_frames > 1:
            raise self._refusal("single RGB frames")
        shape = frames.shape[1:] if self._axis == 0 else frames.shape[:2]
        return self._space_like_frames(
            frames.low.min(), frames.high.max(), shape, image_format="NHWC"
        )

    def _convert(self, frame: np.ndarray) -> np.ndarray:
        gray = np.tensordot(frame, self._colour_weights, (self._axis, 0))
        return self.observation_space.clip(gray)


@configurable
class Resize(_FrameWrapper):
    """Resizes frames by averaging over areas, to `height` rows of `width` pixels. Needs OpenCV."""

    width: ImageSide = field(kw_only=False)
    height: ImageSide = field(kw_only=False)

    @property
    def _rows_and_columns(self) -> tuple[int, int]:
        return self.height, self.width

    def _new_space(self, frames: Box) -> Box:
        if len(frames.shape) not in (2, 3) or frames.dtype.name not in _RESIZABLE_DTYPES:
            raise self._refusal(f"frames with two or three axes, of {', '.join(_RESIZABLE_DTYPES)}")
        self._cv2 = import_extra("cv2", "atari")
        self._axis = _channel_axis(frames)
        size = self._rows_and_columns
        shape = (frames.shape[0], *size) if self._axis == 0 else (*size, *frames.shape[2:])
        low, high = frames.low.min(), frames.high.max()
        return self._space_like_frames(low, high, shape, image_format=_image_format(self._axis))

    def _convert(self, frame: np.ndarray) -> np.ndarray:
        frame = frame.astype(self._frames.dtype, copy=False)
        if frame.ndim == 2:
            return self._resize(frame)
        # Plane by plane, since OpenCV takes only a few channels, and only on the last axis.
        planes = np.moveaxis(frame, self._axis, 0)
        return np.stack([self._resize(plane) for plane in planes], self._axis)

    def _resize(self, plane: np.ndarray) -> np.ndarray:
        size = self._rows_and_columns[::-1]
        return self._cv2.resize(plane, size, interpolation=self._cv2.INTER_AREA)


class TransposeImage(_FrameWrapper):
    """Turns (height, width, channels) into (channels, height, width)."""

    def _new_space(self, frames: Box) -> Box:
        if len(frames.shape) != 3 or frames.image_format == "NCHW":
            raise self._refusal("frames of shape (height, width, channels)")
        low, high = self._convert(frames.low), self._convert(frames.high)
        return self._space_like_frames(low, high, low.shape, image_format="NCHW")

    def _convert(self, frame: np.ndarray) -> np.ndarray:
        return frame.transpose(2, 0, 1).copy()


@configurable
class StackFrames(_FrameWrapper):
    """Joins the last `n_frames` frames along the channel axis, oldest first.

    At a reset, all of them are the first frame. Vectors are joined end to end.

    Args:
        axis: The channel axis, 0 or 2, which is added to frames that have only two axes. By default
            it is the frames' own channel axis, or else 2.
    """

    n_frames: FrameCount = field(kw_only=False)
    axis: int | None = field(default=None, kw_only=False)

    state_fields = ("_stack",)

    def _new_space(self, frames: Box) -> Box:
        axis = self._find_axis(frames)
        low, high = frames.low, frames.high
        if len(frames.shape) == 2:
            low, high = np.expand_dims(low, axis), np.expand_dims(high, axis)
        low = np.concatenate([low] * self.n_frames, axis)
        high = np.concatenate([high] * self.n_frames, axis)
        # The stack's shape is (all axes before the channels, frames, the rest). In that shape, one
        # contiguous copy drops the oldest frame, whatever the layout.
        self._stack = np.zeros_like(low).reshape(math.prod(low.shape[:axis]), self.n_frames, -1)
        if len(frames.shape) == 1:
            return self._space_like_frames(low, high, low.shape)
        return self._space_like_frames(
            low, high, low.shape, image_format=_image_format(axis), stacked_frames=self.n_frames
        )

    def _find_axis(self, frames: Box) -> int:
        n_axes = len(frames.shape)
        if n_axes not in (1, 2, 3):
            raise self._refusal("frames with one to three axes")
        if self.axis is None:
            return 0 if n_axes == 1 else _channel_axis(frames)
        if n_axes == 1:
            allowed = [0]
        elif n_axes == 3 and frames.image_format:
            allowed = [_channel_axis(frames)]
        else:
            allowed = [0, 2]
        axis = allowed[-1] if self.axis == -1 and frames.image_format != "NCHW" else self.axis
        if axis not in allowed:
            raise ConfigError(
                f"axis must be {' or '.join(map(str, allowed))} for frames of shape "
                f"{frames.shape}, not {self.axis!r}."
            )
        return axis

    def _convert_first(self, frame: np.ndarray) -> np.ndarray:
        for slot in range(self.n_frames):
            self._stack[:, slot] = frame.reshape(len(self._stack), -1)
        return self._stack.reshape(self.observation_space.shape).copy()

    def _convert(self, frame: np.ndarray) -> np.ndarray:
        stack = self._stack
        flat, shift = stack.reshape(-1), stack.shape[2]
        flat[:-shift] = flat[shift:]
        stack[:, -1] = frame.reshape(-1, shift)
        return stack.reshape(self.observation_space.shape).copy()


def _channel_axis(frames: Box) -> int:
    """0 or 2. If the shape is ambiguous, the channels are taken to be last, as envs draw them."""
    if len(frames.shape) != 3:
        return 2
    try:
        return 0 if frames.resolve_image_format() == "NCHW" else 2
    except ValueError:
        return 2


def _image_format(channel_axis: int) -> str:
    return "NCHW" if channel_axis == 0 else "NHWC"
