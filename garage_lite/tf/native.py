"""Makes a component a `tf.Module`."""

import itertools
from typing import TYPE_CHECKING

import numpy as np
import tensorflow as tf

from garage_lite.components import Component
from garage_lite.core import State
from garage_lite.core.protocols import NativeModule
from garage_lite.tf import internals
from garage_lite.tf.keras_reset import reset_keras_layer, sublayers
from garage_lite.tf.pickling import pickle_by_attributes
from garage_lite.tf.variables import is_frozen, is_keras_layer, set_frozen

#: A component's own dicts, which TensorFlow must not wrap.
_UNTRACKED = ("_first_values", "_exact_statistics", "_inference")


class _ModuleWithPlainArguments(tf.Module):
    """Keeps TensorFlow from replacing tuples, lists and dicts by its own tracked wrappers.

    It is a separate class because it must see an assignment after `Component` has checked it.
    """

    if not TYPE_CHECKING:  # A type checker that saw this would allow any misspelt attribute.

        def __setattr__(self, name: str, value: object) -> None:
            is_module = isinstance(value, tf.Module) or is_keras_layer(value)
            if (name in self.__dataclass_fields__ or name in _UNTRACKED) and not is_module:
                object.__setattr__(self, name, value)
            else:
                super().__setattr__(name, value)


class TFModule(Component, _ModuleWithPlainArguments):
    """The first base of each TensorFlow component. The second is the class with its logic."""

    backend_name = "tf"

    def _init_native_module(self) -> None:
        tf.Module.__init__(self, name="component")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._note_built_in_parts()

    if not TYPE_CHECKING:  # So that type checkers go by `Component`, whose types say more.

        def __call__(self, *inputs: object) -> object:
            with self.backend.eagerly_on_device():
                return super().__call__(*inputs)

    def _clip_inwards(self, x: tf.Tensor, low: float, high: float) -> tf.Tensor:
        x = tf.convert_to_tensor(x)
        calls = itertools.count()

        def clip(x: tf.Tensor) -> tf.Tensor:
            return tf.clip_by_value(x, low, high)

        def backward(gradient: tf.Tensor) -> tf.Tensor:
            gradient = tf.convert_to_tensor(gradient)
            if next(calls):  # A later call comes from an outer tape, for a second derivative.
                return gradient
            outwards = tf.where((x - clip(x)) * gradient < 0, gradient, tf.zeros_like(gradient))
            return gradient - tf.stop_gradient(outwards)

        return internals.with_gradient(clip, x, backward)

    def _make_variable(self, name: str, value: np.ndarray, trainable: bool) -> None:
        with self.backend.on_device():
            variable = tf.Variable(value, trainable=trainable, name=name)
        setattr(self, name, variable)

    def _child_modules(self, module: NativeModule) -> list[NativeModule]:
        if is_keras_layer(module):
            return sublayers(module)
        return list(module._flatten(recursive=False, predicate=self.backend.is_module))

    def _reset_layer(self, module: NativeModule, seed: int) -> list[tf.Variable]:
        if hasattr(module, "reset_parameters"):
            tf.random.set_seed(seed)  # TensorFlow cannot put its generator back afterwards.
            module.reset_parameters()
        elif is_keras_layer(module):
            return reset_keras_layer(module)
        return []

    def _get_pickled_state(self) -> State:
        """A copy keeps what `Backend.set_trainable` has frozen."""
        frozen = [name for name, variable in self.named_variables().items() if is_frozen(variable)]
        return {**super()._get_pickled_state(), "frozen": frozen}

    def __setstate__(self, state: State) -> None:
        super().__setstate__(state)
        for name, variable in self.named_variables().items():
            set_frozen(variable, name in state.get("frozen", ()))

    def _claim_variables(self) -> None:
        super()._claim_variables()
        for layer in self._flatten(predicate=is_keras_layer):
            pickle_by_attributes(layer)

    @property
    def parameters(self) -> dict[str, tf.Variable]:
        """Every variable by name."""
        return self.named_variables()

    # tf.Module's own versions of these three do not see Keras layers.

    @property
    def variables(self) -> tuple[tf.Variable, ...]:
        return tuple(self.named_variables().values())

    @property
    def trainable_variables(self) -> tuple[tf.Variable, ...]:
        return tuple(self.named_variables(trainable_only=True).values())

    @property
    def non_trainable_variables(self) -> tuple[tf.Variable, ...]:
        trained = self.named_variables(trainable_only=True)
        return tuple(v for name, v in self.named_variables().items() if name not in trained)
