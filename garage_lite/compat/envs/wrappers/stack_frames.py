"""The last few frames as the channels of one picture."""

from dataclasses import field

import numpy as np

from garage_lite.core import configurable
from garage_lite.envs import wrappers
from garage_lite.spaces import Box


@configurable
class StackFrames(wrappers.StackFrames):
    """Stacks the last `n_frames` gray frames, oldest first. At a reset, all are the first frame.

    Args:
        axis: The axis to stack along: 2 for TensorFlow's networks, and 0 for torch's.
    """

    axis: int = field(default=2, kw_only=False)

    def _new_space(self, frames: Box) -> Box:
        if len(frames.shape) != 2:
            raise self._refusal("frames with two axes, such as those of Grayscale")
        return super()._new_space(frames)

    def _convert_first(self, frame: np.ndarray) -> np.ndarray:
        if frame.dtype.kind == self._stack.dtype.kind == "f":  # Frames keep their precision.
            self._stack = self._stack.astype(frame.dtype, copy=False)
        return super()._convert_first(frame)
