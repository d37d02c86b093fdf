"""What every network shares: named variables, and the copying that follows from them."""

import abc
import copy
import inspect
import math
from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias

import numpy as np

from garage_lite.components.reinitializing import redraw_weights
from garage_lite.core import (
    Backend,
    ConfigError,
    Configurable,
    State,
    StateError,
    Tensor,
    configurable,
    get_backend,
    naming,
    new_generator,
    tree,
)
from garage_lite.core.backend import backend_module
from garage_lite.core.blueprint import is_rebuilding, rebuild
from garage_lite.core.errors import warn_caller
from garage_lite.core.seeding import draw_seed
from garage_lite.core.settings import Natural, check
from garage_lite.core.state import capture, restore
from garage_lite.core.tree import Tree
from garage_lite.spaces.base import to_array

#: Inference runs on this many input values at a time, which is about 300 Atari observations.
_VALUES_PER_CHUNK = 2**23

#: Gives the first values of a variable, or one number for all of them.
Draw: TypeAlias = Callable[[Backend, np.random.Generator], np.ndarray]


class _ComponentType(abc.ABCMeta):
    """Finishes a component after the outermost `__init__`, which may be a user's."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        component = super().__call__(*args, **kwargs)
        component._claim_variables()
        return component

    @property
    def __signature__(cls) -> inspect.Signature:
        _, *parameters = inspect.signature(cls.__init__).parameters.values()  # type: ignore[misc]
        return inspect.Signature(parameters)


@configurable
class Component(Configurable, metaclass=_ComponentType):
    """A network whose forward pass is written over its `backend`.

    Attributes:
        device: "cpu", "cuda" or "cuda:N".
    """

    name: str | None = None
    device: Any = "cpu"

    backend_name: ClassVar[str]
    state_fields: ClassVar[tuple[str, ...]] = ("_rng",)
    #: Attributes that the library makes again when it needs them, so that no snapshot keeps them.
    transient_fields: ClassVar[tuple[str, ...]] = ("_twin", "_parts", "_bounds", "_is_trainable")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.name = self.name or type(self).__name__
        self.device = str(self.device)
        try:
            get_backend(self.backend_name, self.device)
        except ConfigError:
            if not is_rebuilding():
                raise
            warn_caller(f"{self.name} opens on the CPU: there is no {self.device}.")
            self.device = "cpu"
        self.backend: Backend = get_backend(self.backend_name, self.device)
        self._rng = new_generator()
        self._first_values: dict[str, Draw] = {}
        self._inference: dict[str, Callable[..., Tree]] = {}

    def add_variable(self, name: str, value: np.ndarray, *, trainable: bool = True) -> None:
        """Make a native float32 variable, which becomes the attribute `name`.

        If one number fills it, `reinitialize` puts that number back.
        """
        value = np.array(value, np.float32, order="C")
        self._make_variable(name, value, trainable)
        if value.size and (value == (fill := value.flat[0])).all():
            self._first_values[name] = lambda backend, rng: np.asarray(fill)

    @abc.abstractmethod
    def _make_variable(self, name: str, value: np.ndarray, trainable: bool) -> None: ...

    def _add_drawn(self, name: str, draw: Draw) -> None:
        """Add a variable whose first values `reinitialize` can draw again."""
        self.add_variable(name, draw(self.backend, self._rng))
        self._first_values[name] = draw

    @abc.abstractmethod
    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """The differentiable computation. Call the component to run it."""

    def __call__(self, *inputs: Any) -> Any:
        return self.forward(*inputs)

    @property
    def is_built_in(self) -> bool:
        """Whether it computes exactly what this library's class does."""
        return naming.public_name(type(self)) is not None and "forward" not in vars(self)

    def named_variables(self, *, trainable_only: bool = False) -> dict[str, Tensor]:
        """The native variables, under the same names on every back end."""
        return self.backend.variables(self, trainable_only=trainable_only)

    def get_param_values(self) -> np.ndarray:
        """The trainable weights as one vector, in the same order on every back end."""
        variables = self.named_variables(trainable_only=True).values()
        parts = [self.backend.numpy(variable).ravel() for variable in variables]
        return np.concatenate([np.zeros(0, np.float32), *parts])  # All may be frozen.

    def set_param_values(self, values: Any) -> None:
        variables = self.named_variables(trainable_only=True).values()
        sizes = [math.prod(variable.shape) for variable in variables]
        vector = parameter_vector(self.name, values, sum(sizes)).astype(np.float32, copy=False)
        for variable, part in zip(variables, np.split(vector, np.cumsum(sizes))[:-1], strict=True):
            self.backend.assign(variable, part.reshape(tuple(variable.shape)))

    def reinitialize(self, *, seed: int | None = None) -> None:
        """Draw the first weights anew, into the same variables, so that optimizers stay valid.

        Frozen variables, observation statistics and a baseline's trunk stay as they are. Your own
        layers are drawn by their `reset_parameters()`, or in Keras by their initialisers.

        Args:
            seed: Reseeds this component's generator first. A clone needs one to differ from its
                original, since it has a copy of that generator.
        """
        if seed is None:
            rng = copy.deepcopy(self._rng)
        else:
            rng = np.random.default_rng(check("seed", seed, Natural))
        redraw_weights(self, draw_seed(rng))
        self._rng.bit_generator.state = rng.bit_generator.state

    def _borrowed_parts(self) -> list["Component"]:
        """The components among its arguments whose weights are another's to reset."""
        return []

    def _child_modules(self, module: Any) -> list[Any]:
        """The modules directly inside a module of this back end."""
        return [value for value in vars(module).values() if isinstance(value, Component)]

    def _weights_of(self, module: Any) -> list[Tensor]:
        """The variables in a module that are trained unless they are frozen."""
        return list(self.backend.variables(module).values())

    def _reset_layer(self, module: Any, seed: int) -> list[Tensor]:
        """Run a module's own initialisation. Returns the running statistics that start anew."""
        if hasattr(module, "reset_parameters"):
            module.reset_parameters()
        return []

    def get_state(self) -> State:
        state = super().get_state()
        variables = self.named_variables().items()
        state["variables"] = {name: np.array(self.backend.numpy(v)) for name, v in variables}
        if not self.is_built_in:
            state["attributes"] = {
                name: capture(value)
                for name, value in vars(self).items()
                if isinstance(
                    value, int | float | str | np.ndarray | np.generic | np.random.Generator
                )
                and not name.startswith("_")
                and name not in ("name", "device", "training", *variables.mapping)
            }
        return state

    def set_state(self, state: State) -> None:
        variables = self.named_variables()
        given = {name: np.shape(value) for name, value in state.get("variables", {}).items()}
        for name in sorted(variables.keys() | given.keys()):
            own = tuple(variables[name].shape) if name in variables else "none"
            if own != given.get(name):
                raise StateError(
                    f"This state does not fit {self.name}: for {name} it has "
                    f"{given.get(name, 'none')}, and the component has {own}. "
                    "Build the component with the arguments of the one that was saved."
                )
        super().set_state(state)
        for name, variable in variables.items():
            self.backend.assign(variable, state["variables"][name])
        for name, value in state.get("attributes", {}).items():
            setattr(self, name, restore(vars(self).get(name), value))

    def _get_pickled_state(self) -> State:
        # `clone` may have renamed it, which the arguments of a user's own `__init__` do not show.
        return {**self.get_state(), "name": self.name}

    def __setstate__(self, state: State) -> None:
        super().__setstate__(state)
        self.name = state.get("name", self.name)

    def to_backend(self, backend: str, *, device: str = "cpu") -> Any:
        """A copy on "torch", "tf" or "np"."""
        if obstacle := self.portability_obstacle():
            raise ConfigError(f"{self.name} cannot move to {backend}: {obstacle}.")
        arguments = {
            name: value.to_backend(backend, device=device)
            if isinstance(value, Component)
            else value
            for name, value in self._portable_arguments().items()
        }
        module = backend_module(backend, type(self).__module__.rpartition(".")[2])
        if not hasattr(module, type(self).__name__):
            raise ConfigError(f"The {backend} back end has no {type(self).__name__}.")
        get_backend(backend, device)
        twin = rebuild(getattr(module, type(self).__name__), {**arguments, "device": device})
        twin.set_state(self.get_state())
        return twin

    def portability_obstacle(self) -> str | None:
        """What ties this component to its framework, if anything does."""
        if not self.is_built_in:
            return "it runs code of its own"
        for name, value in self._portable_arguments().items():
            if isinstance(value, Component):
                if obstacle := value.portability_obstacle():
                    return obstacle
            elif callable(value):
                return f"its {name} exists only in {self.backend_name}"
        return None

    def infer(self, method: str, *inputs: Tree) -> Tree:
        """Run a method on batches of arrays, without gradients, and give arrays."""
        if method not in self._inference:

            def run(*tensors: Tree) -> Tree:
                with self.backend.no_grad():
                    return getattr(self, method)(*self.backend.tensors(tensors))

            # A graph would freeze the Python side of a user's own forward pass.
            compiled = self.backend.compile_any_rows(run) if self.is_built_in else run
            self._inference[method] = compiled
        return in_chunks(self.backend, self._inference[method], *inputs)

    def _follow_device(self) -> None:
        """Drop what was prepared for the device that the weights have just left."""
        self._inference.clear()

    def _get(self, name: str) -> Tensor:
        """A variable made by `add_variable`, or its substitute under `call_with`."""
        return getattr(self, name)

    def _claim_variables(self) -> None:
        """Make each variable pickle and copy as a part of this component.

        A copy of the component has new variables. Without this, a user's optimizer that is copied
        along with it would go on training stray copies of the old ones.
        """
        if self.backend_name == "np":
            return
        arguments = tree.leaves(self.arguments())
        modules = [self.backend.variables(a) for a in arguments if self.backend.is_module(a)]
        given = set(map(id, arguments + tree.leaves(modules)))
        for name, variable in self.named_variables().items():
            if id(variable) not in given and "__reduce_ex__" not in vars(variable):
                place = _VariablePlace(self, name)
                variable.__reduce_ex__, variable.__deepcopy__ = place.reduce, place.deepcopy


class _VariablePlace:
    def __init__(self, owner: Component, name: str) -> None:
        self._owner, self._name = owner, name

    def reduce(self, protocol: int) -> tuple[Any, ...]:
        return variable_of, (self._owner, self._name)

    def deepcopy(self, memo: dict[int, Any]) -> Tensor:
        return variable_of(copy.deepcopy(self._owner, memo), self._name)


def variable_of(owner: Component, name: str) -> Tensor:
    """Stored pickles call this by its full name, so it must stay here."""
    return owner.named_variables()[name]


def parameter_vector(owner: str | None, values: Any, size: int) -> np.ndarray:
    vector = to_array(values)
    if vector.shape != (size,):
        raise StateError(
            f"{owner} has {size} parameters, but got shape {vector.shape}: "
            "pass a vector like the one that get_param_values gives."
        )
    return vector


def in_chunks(backend: Backend, function: Callable[..., Tree], *inputs: Tree) -> Tree:
    """Apply a function of tensors to arrays, few enough rows at a time to spare the memory."""
    arrays = tree.leaves(inputs)
    n_rows, n_chunks = len(arrays[0]), 1 + sum(a.size for a in arrays) // _VALUES_PER_CHUNK
    if n_chunks == 1:
        return backend.arrays(function(*inputs))
    size = math.ceil(n_rows / n_chunks)
    chunks = (tree.index(inputs, slice(start, start + size)) for start in range(0, n_rows, size))
    return tree.concatenate([backend.arrays(function(*chunk)) for chunk in chunks])


def common_backend(owner: str, **components: Any) -> Backend:
    """The back end that the given parts share. Parts that are not components are passed over."""
    backends = {n: c.backend for n, c in components.items() if isinstance(c, Component)}
    # `policy.cuda()` gives "cuda:0", where the argument `device` was "cuda".
    if len({(b.name, b.device.removesuffix(":0")) for b in backends.values()}) > 1:
        found = " and ".join(f"{n} uses {b.name} on {b.device}" for n, b in backends.items())
        raise ConfigError(
            f"{owner} needs one back end and one device, but {found}. Build them all from "
            "garage_lite.torch or all from garage_lite.tf, with the same device."
        )
    return next(iter(backends.values()))
