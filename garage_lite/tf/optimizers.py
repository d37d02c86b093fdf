"""Optimizers on TensorFlow."""

import math

import numpy as np
import tensorflow as tf

from garage_lite.core import Backend, Optimizer, Tensor, get_backend
from garage_lite.core.optimizer import Moments

__all__ = ["Adam"]


def _bias_correction(beta: float, step: Tensor) -> Tensor:
    """1 - beta ** step, without the cancellation that costs float32 half its digits."""
    return -tf.math.expm1(step * math.log(beta)) if beta else 1.0


class Adam(Optimizer):
    """Written out, because Keras's Adam adds epsilon elsewhere and so differs from torch's.

    It works on all weights as one vector, since each variable and each kernel has a fixed cost.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self._sizes = [math.prod(variable.shape) for variable in self._variables]
        with tf.device(self._variables[0].device):
            self._steps = tf.Variable(0, dtype=tf.int64, trainable=False)
            self._moments = [
                tf.Variable(tf.zeros(sum(self._sizes)), trainable=False) for _ in range(2)
            ]

    @property
    def backend(self) -> Backend:
        return get_backend("tf", self.device)

    @property
    def steps(self) -> int:
        return int(self._steps)

    def _get_moments(self) -> Moments:
        return self.backend.arrays([self._split(moment) for moment in self._moments])

    def _set_moments(self, moments: Moments) -> None:
        for variable, arrays in zip(self._moments, moments, strict=True):
            variable.assign(np.concatenate(arrays, axis=None, dtype=np.float32))

    def _set_steps(self, steps: int) -> None:
        self._steps.assign(steps)

    def _apply(self, gradients: list[Tensor], lr: Tensor) -> Tensor:
        flat = [tf.cast(tf.reshape(each, [-1]), tf.float32) for each in gradients]
        gradient = tf.concat(flat, 0)
        norm = tf.sqrt(tf.reduce_sum(tf.square(gradient)))
        if self.max_grad_norm is not None:
            gradient *= 1 / tf.maximum(norm / self.max_grad_norm, 1.0)
        first, second = self._moments
        mean = self.beta1 * first + (1 - self.beta1) * gradient
        square = self.beta2 * second + (1 - self.beta2) * tf.square(gradient)
        first.assign(mean)
        second.assign(square)
        step = tf.cast(self._steps.assign_add(1), tf.float32)
        step_size = lr / _bias_correction(self.beta1, step)
        second_scale = tf.math.rsqrt(_bias_correction(self.beta2, step))
        changes = self._split(step_size * mean / (tf.sqrt(square) * second_scale + self.epsilon))
        for variable, change in zip(self._variables, changes, strict=True):
            variable.assign_sub(tf.cast(change, variable.dtype))
        return norm

    def _split(self, vector: Tensor) -> list[Tensor]:
        parts = zip(tf.split(vector, self._sizes), self._variables, strict=True)
        return [tf.reshape(part, variable.shape) for part, variable in parts]
