"""Makes a component a `tf.Module`."""

import functools
import io
import pickle
import sys
from typing import Any, Self

import cloudpickle
import numpy as np
import tensorflow as tf

from garage_lite.components import Component
from garage_lite.tf.pickling import reduce_native
from garage_lite.tf.variables import is_keras_layer

#: What `fit` and `predict` leave on a Keras model, and make again when it is None.
_KERAS_CACHES = ("train_function", "test_function", "predict_function", "history")


class TFModule(Component, tf.Module):
    backend_name = "tf"

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        self = super().__new__(cls, *args, **kwargs)
        tf.Module.__init__(self, name="component")
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        """Keep TensorFlow from swapping arguments such as tuples for tracked wrappers."""
        is_module = isinstance(value, tf.Module) or is_keras_layer(value)
        if name in self.__dataclass_fields__ and not is_module:
            object.__setattr__(self, name, value)
        else:
            super().__setattr__(name, value)

    def add_variable(self, name: str, value: np.ndarray, *, trainable: bool = True) -> None:
        with self.backend.on_device():
            variable = tf.Variable(np.asarray(value, np.float32), trainable=trainable, name=name)
        setattr(self, name, variable)

    def _claim_variables(self) -> None:
        """Also make Keras networks pickle and copy as plain objects.

        Keras's own way needs a `get_config` and a registration for each of a user's classes and
        functions, and without them may fail only when a stored run is loaded.
        """
        super()._claim_variables()
        for layer in self._flatten(predicate=is_keras_layer):
            vars(layer)["__reduce_ex__"] = functools.partial(_reduce_by_attributes, layer)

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


class _AttributePickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        keras = sys.modules["keras"]
        if isinstance(value, keras.Layer | keras.Metric | keras.Loss):
            attributes = {k: None if k in _KERAS_CACHES else v for k, v in vars(value).items()}
            attributes.pop("__reduce_ex__", None)
            return object.__new__, (type(value),), attributes
        if type(value).__module__.startswith("keras."):
            for plain in (list, dict, set):  # Its tracked containers cannot be unpickled.
                if isinstance(value, plain):
                    return plain, (plain(value),)
        reduced = reduce_native(value)
        return super().reducer_override(value) if reduced is NotImplemented else reduced


def _reduce_by_attributes(layer: Any, protocol: int) -> tuple[Any, ...]:
    file = io.BytesIO()
    _AttributePickler(file).dump(layer)
    return pickle.loads, (file.getvalue(),)
