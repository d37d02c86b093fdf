"""Batch renormalisation (Ioffe 2017, arXiv:1702.03275), in the form that CrossQ uses."""

from typing import Annotated, ClassVar

import numpy as np

from garage_lite.components.layers import LayeredMixin, Stack
from garage_lite.core import ConfigError, Tensor, configurable
from garage_lite.core.settings import Fraction, Natural, at_most

_EPSILON = 1e-3
#: Ioffe's r_max and d_max: how far a minibatch is corrected towards the running statistics.
_MAX_RATIO, _MAX_SHIFT = 3.0, 5.0
#: Keeps the gradient of a square root finite for a unit that is the same in every row.
_LEAST_VARIANCE = 1e-20

#: The minibatches are counted in a float32 variable, which stops growing at 2**24.
_WarmUp = Annotated[Natural, at_most(10_000_000)]


@configurable
class BatchNormalized(LayeredMixin):
    """The arguments of a network whose dense layers may be normalised over the minibatch.

    Attributes:
        batch_normalization: Normalise the input of the hidden layers, and the output of each. A
            call that records gradients uses the minibatch's statistics, and moves the running ones.
            Acting, `no_grad`, `inference_mode` and torch's `eval()` use the running ones.
        batch_norm_momentum: How far each minibatch moves the running statistics.
        renorm_warmup: After this many minibatches, their statistics are corrected towards the
            running ones. Until then it is plain batch normalisation.
    """

    batch_normalization: bool = False
    batch_norm_momentum: Fraction = 0.01
    renorm_warmup: _WarmUp = 100_000

    _later_arguments: ClassVar[tuple[str, ...]] = ("batch_normalization", "batch_norm_momentum")

    def _hidden_layers(self, n_inputs: int, name: str = "hidden") -> Stack:
        plain = super()._hidden_layers(n_inputs, name)
        if not self._argument("batch_normalization"):
            for setting in ("batch_norm_momentum", "renorm_warmup"):
                if self._argument(setting) != getattr(BatchNormalized, setting):
                    raise ConfigError(f"{setting} needs batch_normalization=True. Leave it out.")
            return plain
        # The stack keeps one entry for each dense layer, since `action_layer` counts entries.
        layers = [
            Stack([plain.layers[i], BatchRenorm(self, f"{name}_{i}_batch", width)], width)
            for i, width in enumerate(self.hidden_sizes or ())
        ]
        first = Stack([BatchRenorm(self, "input_batch", n_inputs), *layers[:1]], n_inputs)
        return Stack([first, *layers[1:]], plain.n_outputs)


class BatchRenorm:
    """Normalises each column of a matrix. Its weights and statistics are the owner's variables."""

    def __init__(self, owner: BatchNormalized, name: str, size: int) -> None:
        self._owner = owner
        self._name = name
        owner.add_variable(f"{name}_scale", np.ones(size))
        owner.add_variable(f"{name}_offset", np.zeros(size))
        owner.add_variable(f"{name}_mean", np.zeros(size), trainable=False)
        owner.add_variable(f"{name}_variance", np.ones(size), trainable=False)
        owner.add_variable(f"{name}_count", np.zeros(1), trainable=False)

    def __call__(self, x: Tensor) -> Tensor:
        b = self._owner.backend
        # One row has no variance.
        if b.is_training(self._owner) and x.shape[0] != 1:
            return self._by_minibatch(x)
        gain = self._get("scale") / b.sqrt(self._get("variance") + _EPSILON)
        return (x - self._get("mean")) * gain + self._get("offset")

    def _by_minibatch(self, x: Tensor) -> Tensor:
        b = self._owner.backend
        n_rows = b.shape(x)[0]
        if not isinstance(n_rows, int):  # In a TensorFlow graph for any number of rows.
            n_rows = b.to_float(n_rows)
        mean = b.mean(x, 0)
        centred = x - mean
        variance = b.sum(b.square(centred), 0) / (n_rows - 1)
        with b.no_grad():
            ratio, shift = self._corrections(mean, variance)
            self._move_statistics(mean, variance)
        corrected = variance / b.square(ratio)
        gain = self._get("scale") / b.sqrt(corrected + _EPSILON)
        offset = self._get("offset") + gain * shift * b.sqrt(corrected + _LEAST_VARIANCE)
        return centred * gain + offset

    def _corrections(self, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        """Ioffe's r and d, which are 1 and 0 during the warm-up."""
        b = self._owner.backend
        running_std = b.sqrt(self._get("variance") + _EPSILON)
        ratio = b.clip(b.sqrt(variance + _EPSILON) / running_std, 1 / _MAX_RATIO, _MAX_RATIO)
        shift = b.clip((mean - self._get("mean")) / running_std, -_MAX_SHIFT, _MAX_SHIFT)
        is_warm = self._get("count") > self._owner.renorm_warmup
        return b.where(is_warm, ratio, 1.0), b.where(is_warm, shift, 0.0)

    def _move_statistics(self, mean: Tensor, variance: Tensor) -> None:
        b, momentum = self._owner.backend, self._owner._argument("batch_norm_momentum")
        for name, value in (("mean", mean), ("variance", variance)):
            running = self._get(name)
            b.assign(running, running + momentum * (value - running))
        b.assign(self._get("count"), self._get("count") + 1.0)

    def _get(self, part: str) -> Tensor:
        return self._owner._get(f"{self._name}_{part}")
