"""The update rules by which an `Optimizer` turns gradients into a step, and their state."""

import abc
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple, Protocol, cast

import numpy as np

from garage_lite.core.blueprint import is_rebuilding
from garage_lite.core.errors import ConfigError, StateError, warn_caller
from garage_lite.core.framework import Framework, Tensor
from garage_lite.core.protocols import NativeModule
from garage_lite.core.state import State

#: The first and the second moments, each with an array for every weight.
Moments = list[list[np.ndarray]]

_MOMENT_KEYS = ("first_moments", "second_moments")
#: Each step scales the rate that the user's function was given, so that rate must not be 0.
_LR_IN_PLACE_OF_ZERO = 1e-3


class OptimizerSettings(Protocol):
    """What an update rule reads from its `Optimizer`, where these settings are described."""

    modules: Sequence[NativeModule]
    kind: str | Callable[..., object]
    lr: float
    beta1: float
    beta2: float | None
    epsilon: float
    weight_decay: float
    max_grad_norm: float | None
    device: str

    @property
    def backend(self) -> Framework: ...


class Weight(NamedTuple):
    """A variable that can be trained. `module` is the position of the first module that has it."""

    name: str
    variable: Tensor
    module: int


class Step(NamedTuple):
    """The inputs of one optimizer step. Each list has an entry for every weight that moves.

    Attributes:
        positions: Where each weight is in the rule's `weights`.
        rates: The learning rate of each weight.
    """

    positions: list[int]
    gradients: list[Tensor]
    rates: list[Tensor]

    def by_rate(self, positions: Sequence[int] | None = None) -> list["Step"]:
        """Split into steps that have one learning rate each, optionally for only some weights."""
        if positions is None and len(set(map(id, self.rates))) == 1:
            return [self]
        parts: dict[int, Step] = {}
        wanted = set(self.positions if positions is None else positions)
        for position, gradient, rate in zip(*self, strict=True):
            if position in wanted:
                part = parts.setdefault(id(rate), Step([], [], []))
                part.positions.append(position)
                part.gradients.append(gradient)
                part.rates.append(rate)
        return list(parts.values())


class UpdateRule(abc.ABC):
    """The formula and the state of one kind of optimizer. It reads the settings at each step.

    Attributes:
        name: A saved state fits this rule if it has the same name.
        layout: A value that changes whenever a step starts to run other operations, so that
            compiled steps compile again. Settings and frozen flags are watched separately.
        trained: The positions in `weights` of those that it updates, unless they are frozen.
    """

    name: str
    layout: object = None
    follows_lr = True

    def __init__(
        self, optimizer: OptimizerSettings, weights: list[Weight], excluded: list[Weight]
    ) -> None:
        self.optimizer, self.weights, self.excluded = optimizer, weights, excluded
        self.backend = optimizer.backend
        self.variables = [weight.variable for weight in weights]
        self.trained = list(range(len(weights)))

    @abc.abstractmethod
    def get_steps(self) -> int: ...

    @abc.abstractmethod
    def set_steps(self, steps: int) -> None:
        """Set the count of all steps, and leave the moments and their age as they are."""

    @abc.abstractmethod
    def apply(self, step: Step) -> Tensor:
        """Clip the gradients and update the weights. Returns the norm before clipping."""

    @abc.abstractmethod
    def reset(self) -> None: ...

    @abc.abstractmethod
    def get_state(self) -> State: ...

    @abc.abstractmethod
    def set_state(self, state: State) -> None: ...


class BuiltInRule(UpdateRule):
    """Adam, AdamW, RMSprop or SGD.

    Adam's bias correction needs the number of steps that each weight has taken. That is `age`, the
    steps since the last reset, minus the steps that the weight `missed` while it was frozen.
    `layout` is True once any weight has missed a step. Until then, one count serves all weights.
    """

    def __init__(
        self, optimizer: OptimizerSettings, weights: list[Weight], excluded: list[Weight]
    ) -> None:
        super().__init__(optimizer, weights, excluded)
        self.name = str(optimizer.kind)
        self.layout = False
        self._steps_before_reset = self.new_counter(())
        self.age = self.new_counter(())
        self.missed = self.new_counter((len(weights),))
        self.moments = self.new_moments()

    @abc.abstractmethod
    def new_counter(self, shape: tuple[int, ...]) -> Tensor:
        """Make an int64 variable of zeros."""

    @abc.abstractmethod
    def new_moments(self) -> list[Tensor]:
        """Make zeroed variables for the first and second moments, in the back end's layout."""

    @abc.abstractmethod
    def get_moments(self) -> Moments:
        """Copies of the moments, as arrays."""

    @abc.abstractmethod
    def set_moments(self, moments: Moments) -> None: ...

    @abc.abstractmethod
    def clear_moments(self) -> None: ...

    def get_steps(self) -> int:
        return int(self._steps_before_reset) + int(self.age)

    def set_steps(self, steps: int) -> None:
        self.backend.assign(self._steps_before_reset, steps - int(self.age))

    def reset(self) -> None:
        b = self.backend
        b.assign(self._steps_before_reset, self._steps_before_reset + self.age)
        for counter in (self.age, self.missed):
            b.assign(counter, b.zeros_like(counter))
        self.clear_moments()
        self.layout = False

    def get_state(self) -> State:
        names = [weight.name for weight in self.weights]
        state: State = {
            key: dict(zip(names, moments, strict=True))
            for key, moments in zip(_MOMENT_KEYS, self.get_moments(), strict=True)
        }
        missed = zip(names, self.backend.numpy(self.missed).tolist(), strict=True)
        return {**state, "age": int(self.age), "missed": {name: n for name, n in missed if n}}

    def set_state(self, state: State) -> None:
        own = {weight.name: tuple(weight.variable.shape) for weight in self.weights}
        age = state.get("age", state["steps"])
        missed = state.get("missed")
        if missed is None:  # An older state, which has no moments for weights that were frozen.
            missed = {name: age for name in own if name not in state["first_moments"]}
            absent = set(missed)
        else:
            absent = set()
        ignored = absent | {weight.name for weight in self.excluded}
        for key in _MOMENT_KEYS:
            shapes = {name: np.shape(value) for name, value in state[key].items()}
            if different := {name for name, _ in own.items() ^ shapes.items()} - ignored:
                raise StateError(
                    f"This optimizer state is for other variables: {sorted(different)}."
                )
        zeros = {name: np.zeros(own[name], np.float32) for name in absent}
        given = [{**state[key], **zeros} for key in _MOMENT_KEYS]
        self.set_moments([[moments[name] for name in own] for moments in given])
        counts = np.array([missed.get(name, 0) for name in own], np.int64)
        self.backend.assign(self.age, age)
        self.backend.assign(self.missed, counts)
        self.layout = bool(counts.any())
        if absent and (thawed := sorted(absent & self._thawed_names())):
            warn_caller(
                f"The weights {thawed} were frozen when this optimizer state was saved, and will "
                "now be trained. If they should not be, freeze them again."
            )

    def _thawed_names(self) -> set[str]:
        modules = self.optimizer.modules
        found = [self.backend.variables(module, trainable_only=True) for module in modules]
        return {f"{position}.{name}" for position, each in enumerate(found) for name in each}


class FrameworkRule(UpdateRule):
    """The framework's own optimizer, made by the user's function.

    Attributes:
        base_lr: The rate that the function was given. A step with `lr` scales each group's rate by
            `lr / base_lr`.
        groups: The positions of the weights in each parameter group. In a copy whose function
            still refers to the original's variables, it is None until `set_state` is called.
    """

    #: For error messages: the type that the function must return, and an example of a function.
    expected: ClassVar[str]
    example: ClassVar[str]

    def __init__(
        self, optimizer: OptimizerSettings, weights: list[Weight], excluded: list[Weight]
    ) -> None:
        super().__init__(optimizer, weights, excluded)
        self._function = cast(Callable[..., object], optimizer.kind)
        self._takes_variables, self._rate_name = _read_signature(self._function)
        self.follows_lr = self._rate_name is not None
        self._is_copy = is_rebuilding()
        self.groups: list[list[int]] | None = None
        self._make(optimizer.lr or _LR_IN_PLACE_OF_ZERO)

    @abc.abstractmethod
    def offered_variables(self) -> list[Tensor]:
        """The weights, as the framework's optimizers take them."""

    @abc.abstractmethod
    def adopt(self, made: object) -> list[list[Tensor]] | None:
        """Keep the optimizer that the function made, and return the variables of each group.

        Returns None if `made` is not one of the framework's optimizers.
        """

    @abc.abstractmethod
    def bind(self, groups: list[list[int]]) -> None:
        """Make each of the optimizer's groups hold the weights at these positions."""

    @abc.abstractmethod
    def get_framework_state(self) -> State: ...

    @abc.abstractmethod
    def set_framework_state(self, state: State) -> None: ...

    def bound_groups(self) -> list[list[int]]:
        """`groups`, or a `ConfigError` if they are still unknown."""
        if self.groups is None:
            raise _outside_variables_error()
        return self.groups

    def scale(self, rate: Tensor) -> Tensor:
        """The factor by which a step at this rate multiplies each group's own rate."""
        return rate / self.base_lr

    def get_state(self) -> State:
        groups = self._group_names()
        return {"base_lr": self.base_lr, "groups": groups, "framework": self.get_framework_state()}

    def set_state(self, state: State) -> None:
        positions = {weight.name: position for position, weight in enumerate(self.weights)}
        if unknown := {name for group in state["groups"] for name in group} - positions.keys():
            raise StateError(f"This optimizer state is for other variables: {sorted(unknown)}.")
        # A copy's function may pick variables by identity, so only the state knows its groups.
        regroups = self._is_copy and (self.groups is None or self._group_names() != state["groups"])
        if regroups or (self.follows_lr and state["base_lr"] != self.base_lr):
            stored = [[positions[name] for name in group] for group in state["groups"]]
            self._make(state["base_lr"], stored if self._is_copy else None)
        self.set_framework_state(state["framework"])

    def _group_names(self) -> list[list[str]]:
        return [[self.weights[i].name for i in group] for group in self.bound_groups()]

    def _make(self, lr: float, stored_groups: list[list[int]] | None = None) -> None:
        """Call the user's function, and find out which weights each of its groups holds."""
        args = [self.offered_variables()] if self._takes_variables else []
        keywords = {self._rate_name: lr} if self._rate_name else {}
        advice = f"It must return {self.expected}, as `{self.example}` does."
        try:
            made = self._function(*args, **keywords)
        except (AttributeError, TypeError, ValueError) as error:
            raise ConfigError(
                f"The function that makes the optimizer failed on {self.backend.name}'s variables "
                f"with {error!r}. {advice}"
            ) from error
        if (held := self.adopt(made)) is None:
            kind = f"{type(made).__module__}.{type(made).__qualname__}"
            raise ConfigError(f"The function that makes the optimizer gave a {kind}. {advice}")
        self.base_lr = lr
        self.groups = stored_groups
        self.layout = object()  # Unequal to every earlier layout, so compiled steps compile again.
        if stored_groups is None:
            positions = {id(variable): i for i, variable in enumerate(self.variables)}
            known = positions.keys() | {id(weight.variable) for weight in self.excluded}
            if all(id(variable) in known for group in held for variable in group):
                self.groups = [[positions[id(v)] for v in g if id(v) in positions] for g in held]
            elif not self._is_copy:
                raise _outside_variables_error()
        elif len(stored_groups) != len(held):
            raise StateError(
                f"This optimizer state has {len(stored_groups)} groups, but the function makes "
                f"{len(held)}. Use the function that the run had."
            )
        if self.groups is not None:
            trained = [position for group in self.groups for position in group]
            if len(set(trained)) < len(trained):
                raise ConfigError("The optimizer's groups hold a variable twice: give it to one.")
            self.trained = sorted(trained)
            self.bind(self.groups)


def _outside_variables_error() -> ConfigError:
    return ConfigError(
        "The function that makes the optimizer gave it variables outside the modules that it "
        "trains. Take the groups from the function's `variables`."
    )


def _read_signature(function: Callable[..., object]) -> tuple[bool, str | None]:
    """Whether the function takes the variables, and the name of its learning-rate argument."""
    parameters = inspect.signature(function).parameters
    bound = function.keywords if isinstance(function, functools.partial) else {}
    names = ("lr", "learning_rate")
    rate_name = next((name for name in names if name in parameters and name not in bound), None)
    first = next(iter(parameters.values()), None)
    # A Keras optimizer takes no variables, and has a default for each argument.
    is_required = first is not None and first.default is first.empty and first.name not in names
    is_positional = first is not None and first.kind not in (first.KEYWORD_ONLY, first.VAR_KEYWORD)
    return is_required and is_positional, rate_name
