"""What a snapshot reads from a `tf.Module` or a Keras layer besides its weights."""

import sys
from collections.abc import Collection, Iterator

import tensorflow as tf

from garage_lite.core import Tensor
from garage_lite.core.modules import Inspector
from garage_lite.core.protocols import NativeModule
from garage_lite.core.tree import Tree
from garage_lite.tf.pickling import optimizer_config
from garage_lite.tf.variables import BOOKKEEPING, is_frozen, is_keras_layer, set_frozen


class TensorFlowInspector(Inspector):
    """Names Keras's layers and variables by position, since their own names vary between runs."""

    def children(self, module: NativeModule) -> dict[str, NativeModule]:
        if is_keras_layer(module):
            return {str(position): layer for position, layer in enumerate(module._layers)}
        return {
            name: value
            for name, value in _leaves(vars(module), "")
            if isinstance(value, tf.Module) or is_keras_layer(value)
        }

    def variables(self, module: NativeModule) -> dict[str, Tensor]:
        if not is_keras_layer(module):
            return {name: v for name, v in _leaves(vars(module), "") if isinstance(v, tf.Variable)}
        wrappers = _keras_variables(module)
        return {**wrappers, **{f"{name}.value": each.value for name, each in wrappers.items()}}

    def is_lazy(self, module: NativeModule) -> bool:
        return is_keras_layer(module) and not module.built and not module.weights

    def switched_off(self, module: NativeModule) -> list[str]:
        if not is_keras_layer(module):
            return [name for name, each in self.variables(module).items() if is_frozen(each)]
        frozen = [name for name, each in _keras_variables(module).items() if not each.trainable]
        return frozen if module.trainable else [*frozen, "trainable"]

    def switch_off(self, module: NativeModule, names: Collection[str]) -> None:
        if is_keras_layer(module):
            # The public property would change the layer's children too.
            module._trainable = "trainable" not in names
            for name, variable in _keras_variables(module).items():
                variable.trainable = name not in names
        else:
            for name, variable in self.variables(module).items():
                set_frozen(variable, name in names)

    def layer_settings(self, module: NativeModule) -> dict[str, object]:
        public = {name: value for name, value in vars(module).items() if name[0] != "_"}
        return {name: value for name, value in public.items() if type(value) is float}

    def optimizer_settings(self, value: object) -> list[dict[str, object]] | None:
        keras = sys.modules.get("keras")
        if keras is None or not isinstance(value, keras.Optimizer):
            return None
        return [{k: v for k, v in optimizer_config(value).items() if k != "name"}]


def _keras_variables(layer: NativeModule) -> dict[str, Tensor]:
    own = [*layer._trainable_variables, *layer._non_trainable_variables]
    return {str(position): variable for position, variable in enumerate(own)}


def _leaves(holder: Tree, prefix: str) -> Iterator[tuple[str, object]]:
    """The values in nested dicts, lists and tuples, each with its dotted path."""
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        if key in BOOKKEEPING:
            continue
        if isinstance(value, dict | list | tuple):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


INSPECTOR = TensorFlowInspector()
