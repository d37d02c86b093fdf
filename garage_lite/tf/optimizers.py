"""Optimizers on TensorFlow."""

import contextlib
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, cast

import numpy as np
import tensorflow as tf

from garage_lite.core import Backend, ConfigError, Optimizer, State, StateError, Tensor
from garage_lite.core.backend import get_backend
from garage_lite.core.update_rules import BuiltInRule, FrameworkRule, Moments, Step, UpdateRule
from garage_lite.tf.variables import find_slots

if TYPE_CHECKING:
    import keras

__all__ = ["Adam"]

#: The Keras optimizers whose step for one variable depends on no other.
_SEPARABLE = ("Adadelta", "Adagrad", "Adam", "Adamax", "AdamW", "Lion", "RMSprop", "SGD")


def _bias_correction(beta: float, step: Tensor) -> Tensor:
    """1 - beta ** step, without the cancellation that costs float32 half its digits."""
    return -tf.math.expm1(step * math.log(beta)) if beta else tf.ones_like(step)


def _join(tensors: list[Tensor]) -> Tensor:
    return tf.concat([tf.cast(tf.reshape(each, [-1]), tf.float32) for each in tensors], 0)


def _clip(rule: UpdateRule, step: Step) -> tuple[Tensor, Tensor]:
    """The clipped gradients as one vector, and their norm before clipping."""
    gradient = _join(step.gradients)
    norm = tf.sqrt(tf.reduce_sum(tf.square(gradient)))
    if (limit := rule.optimizer.max_grad_norm) is not None:
        gradient *= 1 / tf.maximum(norm / limit, 1.0)
    return gradient, norm


def _split(vector: Tensor, variables: list[Tensor]) -> list[Tensor]:
    parts = tf.split(vector, [math.prod(variable.shape) for variable in variables])
    return [tf.reshape(part, v.shape) for part, v in zip(parts, variables, strict=True)]


def _keras_variables(rule: UpdateRule) -> list[Tensor]:
    """The rule's weights. Those of Keras layers come as `keras.Variable`s, with constraints."""
    slots = [slot for module in rule.optimizer.modules for slot in find_slots(module)]
    wrappers = {id(slot.variable): slot.holder for slot in slots if slot.key is None}
    return [wrappers.get(id(variable), variable) for variable in rule.variables]


class _BuiltInRule(BuiltInRule):
    """torch's formulas, written out because Keras's add epsilon in another place.

    It works on all weights as one vector, since each variable and each kernel has a fixed cost.
    """

    def new_counter(self, shape: tuple[int, ...]) -> Tensor:
        with tf.device(self.variables[0].device):
            return tf.Variable(tf.zeros(shape, tf.int64), trainable=False)

    def new_moments(self) -> list[Tensor]:
        self._sizes = [math.prod(variable.shape) for variable in self.variables]
        self._constraints = [each.constraint for each in _keras_variables(self)]
        with tf.device(self.variables[0].device):
            return [tf.Variable(tf.zeros(sum(self._sizes)), trainable=False) for _ in range(2)]

    def get_moments(self) -> Moments:
        return self.backend.arrays([_split(moment, self.variables) for moment in self.moments])

    def set_moments(self, moments: Moments) -> None:
        for variable, arrays in zip(self.moments, moments, strict=True):
            variable.assign(np.concatenate(arrays, axis=None, dtype=np.float32))

    def clear_moments(self) -> None:
        for moment in self.moments:
            moment.assign(tf.zeros_like(moment))

    def apply(self, step: Step) -> Tensor:
        counts = self._count_step(step.positions)
        if not step.positions:
            return tf.zeros(())
        gradient, norm = _clip(self, step)
        variables = [self.variables[i] for i in step.positions]
        changes = _split(self._change(step, gradient, variables, counts), variables)
        for position, variable, change in zip(step.positions, variables, changes, strict=True):
            variable.assign_sub(tf.cast(change, variable.dtype))
            if constraint := self._constraints[position]:
                variable.assign(constraint(variable))
        return norm

    def _count_step(self, positions: list[int]) -> Tensor:
        """Count this step, and give the steps taken: one number, or one for each moving weight."""
        age = self.age.assign_add(1)
        if len(positions) < len(self.weights):
            self.layout = True  # From now on, each weight needs a count of its own.
            are_frozen = np.isin(range(len(self.weights)), positions, invert=True)
            self.missed.assign_add(are_frozen.astype(np.int64))
        if self.layout:
            age = age - tf.gather(self.missed, np.array(positions, np.int32))
        return tf.cast(age, tf.float32)

    def _change(
        self, step: Step, gradient: Tensor, variables: list[Tensor], counts: Tensor
    ) -> Tensor:
        """What to subtract from the weights."""
        settings = self.optimizer
        beta2 = cast(float, settings.beta2)  # The optimizer has replaced None by its default.
        positions, lr = step.positions, step.rates[0]
        if any(rate is not lr for rate in step.rates):
            lr = tf.stack([tf.cast(rate, tf.float32) for rate in step.rates])
        if settings.weight_decay and self.name != "adamw":
            gradient += settings.weight_decay * _join(variables)
        if self.name == "sgd":
            return self._spread(lr, positions) * gradient
        square = self._average(self.moments[1], tf.square(gradient), beta2, positions)
        if self.name == "rmsprop":
            return self._spread(lr, positions) * gradient / (tf.sqrt(square) + settings.epsilon)
        mean = self._average(self.moments[0], gradient, settings.beta1, positions)
        step_size = self._spread(lr / _bias_correction(settings.beta1, counts), positions)
        scale = self._spread(tf.math.rsqrt(_bias_correction(beta2, counts)), positions)
        change = step_size * mean / (tf.sqrt(square) * scale + settings.epsilon)
        if settings.weight_decay and self.name == "adamw":
            change += self._spread(lr, positions) * settings.weight_decay * _join(variables)
        return change

    def _spread(self, values: Tensor, positions: list[int]) -> Tensor:
        """Repeat each weight's value for all of its entries. A scalar is returned as it is."""
        if not (tf.is_tensor(values) and values.shape.rank):
            return values
        pairs = zip(positions, tf.unstack(values), strict=True)
        return tf.concat([tf.fill([self._sizes[i]], value) for i, value in pairs], 0)

    def _average(self, moment: Tensor, value: Tensor, beta: float, positions: list[int]) -> Tensor:
        """Update a running average for the weights at `positions`, and return their part of it."""
        if len(positions) == len(self.weights):
            average = beta * moment + (1 - beta) * value
            moment.assign(average)
            return average
        parts = dict(enumerate(tf.split(moment, self._sizes)))
        average = beta * tf.concat([parts[i] for i in positions], 0) + (1 - beta) * value
        moved = tf.split(average, [self._sizes[i] for i in positions])
        parts.update(zip(positions, moved, strict=True))
        moment.assign(tf.concat(list(parts.values()), 0))
        return average


class _KerasRule(FrameworkRule):
    """Steps the Keras optimizers that the user's function made.

    Keras has no parameter groups, so each group is an optimizer of its own.
    """

    expected = "a Keras optimizer, or a list of (optimizer, variables) pairs"
    example = "lambda variables, lr: keras.optimizers.AdamW(lr)"

    _steps: Tensor = None

    def _make(self, lr: float, stored_groups: list[list[int]] | None = None) -> None:
        with self.backend.on_device():  # A Keras optimizer's constructor makes variables.
            super()._make(lr, stored_groups)

    def offered_variables(self) -> list[Tensor]:
        return _keras_variables(self)

    def adopt(self, made: object) -> list[list[Tensor]] | None:
        if sys.modules.get("keras") is None:
            return None
        import keras

        pairs = made
        if isinstance(made, keras.Optimizer):
            pairs = [(made, made._trainable_variables if made.built else self.variables)]
        if not (isinstance(pairs, list | tuple) and pairs):
            return None
        for pair in pairs:
            is_pair = isinstance(pair, list | tuple) and len(pair) == 2
            if not (is_pair and isinstance(pair[0], keras.Optimizer)):
                return None
        self._natives = [native for native, _ in pairs]
        self.name = "Keras " + " and ".join(type(native).__name__ for native in self._natives)
        if self._steps is None:
            self._steps = tf.Variable(0, dtype=tf.int64, trainable=False)
        return [[v.value if isinstance(v, keras.Variable) else v for v in g] for _, g in pairs]

    def bind(self, groups: list[list[int]]) -> None:
        self._wrapped = self.offered_variables()
        for native, positions in zip(self._natives, groups, strict=True):
            if positions and not native.built:
                native.build([self._wrapped[i] for i in positions])
        self._state_variables = [
            variable for native in self._natives for variable in native.variables
        ]
        rates = {id(native.learning_rate) for native in self._natives if _has_plain_rate(native)}
        self._are_rates = [id(variable) in rates for variable in self._state_variables]
        # `reset` needs the initial values. Most are zero, and need no copy.
        values = [np.array(variable.numpy()) for variable in self._state_variables]
        self._first_values = [value if value.any() else 0 for value in values]

    def get_steps(self) -> int:
        return int(self._steps)

    def set_steps(self, steps: int) -> None:
        self._steps.assign(steps)

    def reset(self) -> None:
        for variable, first, is_rate in self._each_variable():
            if not is_rate:
                variable.assign(tf.zeros_like(variable) + first)

    def apply(self, step: Step) -> Tensor:
        groups = self.bound_groups()
        self._steps.assign_add(1)
        if not step.positions:
            return tf.zeros(())
        gradient, norm = _clip(self, step)
        variables = [self.variables[i] for i in step.positions]
        clipped = zip(_split(gradient, variables), variables, strict=True)
        rates = step.rates if self.follows_lr else [None] * len(variables)
        step = Step(step.positions, [tf.cast(g, v.dtype) for g, v in clipped], rates)
        for native, positions in zip(self._natives, groups, strict=True):
            for number, part in enumerate(parts := step.by_rate(positions)):
                if len(parts) > 1:
                    _check_separable(native)
                if number:
                    native.iterations.assign_sub(1)  # All parts together count as one step.
                with self._scaled_rate(native, part.rates[0]):
                    native.apply(part.gradients, [self._wrapped[i] for i in part.positions])
        return norm

    @contextlib.contextmanager
    def _scaled_rate(self, native: "keras.Optimizer", lr: Tensor) -> Iterator[None]:
        """A scope in which the optimizer's rate, or its schedule's, is scaled to follow `lr`."""
        if lr is None:
            yield
            return
        own = tf.identity(tf.cast(native.learning_rate, tf.float32))
        scaled = own * tf.cast(self.scale(lr), tf.float32)
        if _has_plain_rate(native):
            native.learning_rate = scaled
            yield
            native.learning_rate = own
            return
        schedule = native._learning_rate
        vars(native)["_learning_rate"] = lambda: scaled
        try:
            yield
        finally:
            vars(native)["_learning_rate"] = schedule

    def get_framework_state(self) -> State:
        # Save a rate only if training changed it, so that a resumed run obeys an edited function.
        values = [
            None if is_rate and variable.numpy() == first else np.array(variable.numpy())
            for variable, first, is_rate in self._each_variable()
        ]
        return {"variables": values}

    def set_framework_state(self, state: State) -> None:
        values = state["variables"]
        shapes = [() if value is None else value.shape for value in values]
        if shapes != [tuple(variable.shape) for variable in self._state_variables]:
            raise StateError(
                f"This state is of a {self.name} optimizer with other variables or options. Use "
                "the function that the run had."
            )
        for (variable, first, _), value in zip(self._each_variable(), values, strict=True):
            variable.assign(first if value is None else value)

    def _each_variable(self) -> Iterator[tuple["keras.Variable", np.ndarray | int, bool]]:
        """The optimizers' own variables, each with its first value and whether it is a rate."""
        return zip(self._state_variables, self._first_values, self._are_rates, strict=True)


def _has_plain_rate(native: "keras.Optimizer") -> bool:
    """Whether the optimizer's learning rate is a variable, and not a schedule."""
    return isinstance(native.learning_rate, sys.modules["keras"].Variable)


def _check_separable(native: "keras.Optimizer") -> None:
    """Raise `ConfigError` unless the optimizer's step can be taken in several parts."""
    known = [getattr(sys.modules["keras"].optimizers, name) for name in _SEPARABLE]
    is_joint = native.global_clipnorm or native.use_ema or native.gradient_accumulation_steps
    if is_joint or type(native) not in known:
        raise ConfigError(
            f"This {type(native).__name__} spans modules with different learning rates. Return "
            "an (optimizer, variables) pair for each module, or use one rate."
        )


class Adam(Optimizer):
    """The `Optimizer` of the TensorFlow back end. It is Adam unless `kind` says otherwise."""

    _built_in_rule = _BuiltInRule
    _framework_rule = _KerasRule

    @property
    def backend(self) -> Backend:
        return get_backend("tf", self.device)

    def minimize(
        self,
        loss_fn: Callable[[], Tensor | tuple[Tensor, dict[str, Tensor]]],
        *,
        lr: Tensor | Sequence[Tensor] | None = None,
    ) -> dict[str, Tensor]:
        with self.backend.on_device():
            return super().minimize(loss_fn, lr=lr)
