"""Names TensorFlow's devices, and moves users' networks to them."""

import re
from collections.abc import Iterator

import tensorflow as tf

from garage_lite.core import ConfigError
from garage_lite.tf.variables import find_modules, find_slots


def full_name(device: str) -> str:
    """TensorFlow's name for "cpu", "cuda:1" and the like. It does not start TensorFlow."""
    if match := re.fullmatch(r"(cpu|cuda|gpu)(?::(\d+))?", device.lower()):
        kind = "CPU" if match[1] == "cpu" else "GPU"
        number = int(match[2] or 0)
        # A user may have split a physical device into several logical ones.
        splits = map(
            tf.config.get_logical_device_configuration, tf.config.get_visible_devices(kind)
        )
        if number < sum(len(parts) if parts else 1 for parts in splits):
            return f"/job:localhost/replica:0/task:0/device:{kind}:{number}"
    raise ConfigError(
        f"TensorFlow cannot use device {device!r}. "
        "Pass device='cpu', or 'cuda' with a GPU build of TensorFlow."
    )


def move_variables(network: object, device: str) -> None:
    """Move a network's variables to a device. They stay the same objects, so references hold."""
    strays = [slot.variable for slot in find_slots(network) if slot.variable.device != device]
    if strays and any(each.experimental_get_tracing_count() for each in _tf_functions_of(network)):
        raise ConfigError(
            f"The {type(network).__name__} cannot move from {strays[0].device} to {device}, since "
            "a tf.function of it has run and would go on using the old variables. Build it "
            "under `with tf.device(...)` for that device."
        )
    for variable in strays:
        with tf.device(device):
            moved = tf.Variable(
                variable.numpy(),
                trainable=variable.trainable,
                name=variable.name.rpartition(":")[0],
                constraint=variable.constraint,
                aggregation=variable.aggregation,
            )
        vars(variable).update(vars(moved))


def _tf_functions_of(network: object) -> Iterator[tf.types.experimental.PolymorphicFunction]:
    for module in find_modules(network):
        for holder in (module, *type(module).__mro__):
            for value in vars(holder).values():
                if isinstance(value, tf.types.experimental.PolymorphicFunction):
                    # A method has a function of its own for each instance.
                    yield value if holder is module else value.__get__(module, type(module))
