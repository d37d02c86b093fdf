"""Optimizers on TensorFlow."""

import math

import tensorflow as tf

from garage_lite.core import Backend, Optimizer, Tensor, get_backend

__all__ = ["Adam"]


def _bias_correction(beta: float, step: Tensor) -> Tensor:
    """1 - beta ** step, without the cancellation that costs float32 half its digits."""
    return -tf.math.expm1(step * math.log(beta)) if beta else 1.0


class Adam(Optimizer):
    """Written out, because Keras's Adam adds epsilon elsewhere and so differs from torch's."""

    def __post_init__(self) -> None:
        super().__post_init__()
        with tf.device(self._variables[0].device):
            self._steps = tf.Variable(0, dtype=tf.int64, trainable=False)

    @property
    def backend(self) -> Backend:
        return get_backend("tf", self.device)

    @property
    def steps(self) -> int:
        return int(self._steps)

    def _new_slot(self, variable: Tensor) -> Tensor:
        with tf.device(variable.device):
            return tf.Variable(tf.zeros_like(variable), trainable=False)

    def _set_steps(self, steps: int) -> None:
        self._steps.assign(steps)

    def _apply(self, gradients: list[Tensor], lr: Tensor) -> Tensor:
        norm = tf.sqrt(tf.add_n([tf.reduce_sum(tf.square(gradient)) for gradient in gradients]))
        if self.max_grad_norm is not None:
            excess = tf.maximum(norm / self.max_grad_norm, 1.0)
            gradients = [gradient / excess for gradient in gradients]
        step = tf.cast(self._steps.assign_add(1), tf.float32)
        step_size = lr / _bias_correction(self.beta1, step)
        second_scale = tf.math.rsqrt(_bias_correction(self.beta2, step))
        for variable, gradient, first, second in zip(
            self._variables, gradients, self._first_moments, self._second_moments, strict=True
        ):
            mean = self.beta1 * first + (1 - self.beta1) * gradient
            square = self.beta2 * second + (1 - self.beta2) * tf.square(gradient)
            first.assign(mean)
            second.assign(square)
            variable.assign_sub(step_size * mean / (tf.sqrt(square) * second_scale + self.epsilon))
        return norm
