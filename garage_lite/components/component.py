"""The base class of every network: how it is built, assigned to, saved and copied.

The longer jobs have modules of their own: `subclasses` tells whether a user has changed the forward
pass, `portability` copies a component to another back end, `reinitializing` draws new weights, and
`inference` runs large batches.
"""

import abc
import copy
import inspect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, ParamSpec, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from garage_lite.components import portability, subclasses
from garage_lite.components.exact_statistics import ExactStatistics, find_statistics
from garage_lite.components.inference import in_chunks
from garage_lite.components.reinitializing import redraw_weights
from garage_lite.core import (
    Backend,
    ConfigError,
    EnvSpec,
    State,
    StateError,
    Tensor,
    configurable,
    devices,
    get_backend,
    naming,
    new_generator,
    tree,
)
from garage_lite.core.adjustable import Adjustable
from garage_lite.core.blueprint import is_rebuilding
from garage_lite.core.protocols import NativeModule
from garage_lite.core.seeding import draw_seed
from garage_lite.core.settings import Natural, check
from garage_lite.core.state import capture, named_fields, restore
from garage_lite.core.tree import Tree
from garage_lite.spaces.base import to_array

#: Draws the initial values of a variable, or gives one number for all of them.
Draw: TypeAlias = Callable[[Backend, np.random.Generator], np.ndarray]

_T = TypeVar("_T")
_Inputs = ParamSpec("_Inputs")
_Output = TypeVar("_Output", covariant=True)

#: The types of the public attributes of a subclass that its state includes.
_SAVED_TYPES = (int, float, str, np.ndarray, np.generic, np.random.Generator)


class _HasForward(Protocol[_Inputs, _Output]):
    def forward(self, *args: _Inputs.args, **kwargs: _Inputs.kwargs) -> _Output: ...


class _ComponentType(abc.ABCMeta):
    """Runs one step before a component's `__init__`, and one step after it.

    Only a metaclass can do that, since a user's `__init__` may make layers both before and after
    it calls its base's. Stored pickles of users' subclasses call this class by its full name, so
    it must stay here.
    """

    def __call__(cls: Any, *args: object, **kwargs: object) -> Any:
        component = cls.__new__(cls, *args, **kwargs)
        component._init_native_module()
        component.__init__(*args, **kwargs)
        component._finish_building()
        return component

    @property
    def __signature__(cls) -> inspect.Signature:
        """The constructor's arguments. Otherwise `help` would show those of `__call__` above."""
        _, *parameters = inspect.signature(cls.__init__).parameters.values()  # type: ignore[misc]
        return inspect.Signature(parameters)


@configurable
class Component(Adjustable, devices.Placed, metaclass=_ComponentType):
    """A network whose forward pass is written with the tensor functions of its `backend`.

    The arguments that shape the network cannot be assigned once it is built.

    Attributes:
        name: A label for error messages. By default it is the name of the class.
        device: "cpu", "cuda" or "cuda:N".
    """

    name: str | None = None
    device: Any = "cpu"  # The constructor also takes a `torch.device`. The attribute is a `str`.

    backend_name: ClassVar[str] = "np"
    state_fields: ClassVar[tuple[str, ...]] = ("_rng",)
    #: Attributes that no snapshot keeps, because the library makes them again when it needs them.
    transient_fields: ClassVar[tuple[str, ...]] = (
        "_twin",
        "_parts",
        "_observation_bounds",
        "_is_trainable",
        "_followers",
    )
    #: The arguments that do not shape the network, and so can be assigned at any time.
    _training_settings: ClassVar[tuple[str, ...]] = ()
    #: The arguments that were added after a release. An older subclass may use the same name for
    #: something else, so read them with `_argument`.
    _later_arguments: ClassVar[tuple[str, ...]] = ()
    #: Private attributes that the library reassigns later, with no effect on the forward pass.
    _working_attributes: ClassVar[tuple[str, ...]] = ()

    # The names of the methods, arguments and layers that the built-in forward pass uses.
    _watched = frozenset[str]()
    # The watched names that a user has replaced. If there are any, the fast paths are off.
    _replaced = frozenset[str]()
    # Whether it has left the device on which its constructor would build it, as after `to`.
    _has_moved = False

    # Construction, in the order in which the steps run.

    def _init_native_module(self) -> None:
        """Run the framework's own constructor, so that layers can be assigned from now on."""

    def __post_init__(self) -> None:
        cls = type(self)
        if cls.__module__.startswith(f"{__package__}."):
            raise TypeError(
                f"{cls.__module__}.{cls.__name__} is an abstract base. Subclass it, or build a "
                "component from garage_lite.torch, garage_lite.tf or garage_lite.np."
            )
        super().__post_init__()
        self._assigned = None  # Until `_finish_building`, assignments are the constructors' own.
        self._set_up()

    def _set_up(self) -> None:
        self.name = self.name or type(self).__name__
        self.device = str(self.device)
        if is_rebuilding():  # A copy may open on another device than the stored one.
            stored = self.device
            self.device = devices.opening_device(self.backend_name, stored, self.name)
            stays_on_cpu = self.device == stored == "cpu"
            self._has_moved = self.device != stored or (devices.is_moving() and not stays_on_cpu)
        self.backend: Backend = get_backend(self.backend_name, self.device)
        self._rng = new_generator()
        self._first_values: dict[str, Draw] = {}
        self._exact_statistics: dict[str, ExactStatistics] = {}  # By the name of the mean.
        # The compiled functions of `infer`, and the objects of `_keep_prepared`.
        self._inference: dict[tuple[str, bool], Any] = {}

    def _note_built_in_parts(self) -> None:
        """Record what the built-in forward pass consists of, in order to notice later changes.

        A back end's class calls this when the library's part of the construction is done.
        """
        cls = type(self)
        # TensorFlow keeps its own records under names that start with "_self_".
        private = {name for name in vars(self) if name[0] == "_" and not name.startswith("_self_")}
        changing = {
            "_assigned",
            "_has_moved",
            "_followers",
            *named_fields(cls),
            *self._working_attributes,
        }
        shaping = {name for name in subclasses.library_arguments(cls) if self._is_fixed(name)}
        self._built_in_shapes = frozenset(self._variable_shapes())
        self._watched = subclasses.forward_methods(cls) | shaping | (private - changing)

    def _finish_building(self) -> None:
        """Take in what a subclass's `__init__` has added or replaced."""
        if not self._is_set_up():  # A user's `__init__` did not call its base's.
            own = dict(vars(self))
            self._set_up()
            vars(self).update(own)
        if self._watched:
            reshaped = {name for name, _ in self._built_in_shapes - self._variable_shapes()}
            now_properties = subclasses.computed_attributes(type(self)) & self._watched
            self._replaced = self._replaced | reshaped | now_properties
        if self._has_moved and devices.is_same(devices.destination("cpu"), self.device):
            self._gather_on_device()
        self._claim_variables()
        self._assigned = frozenset()

    def _is_set_up(self) -> bool:
        return "_first_values" in vars(self)

    def _gather_on_device(self) -> None:
        """Move to `device` the layers that a subclass made without naming a device."""

    # Assignments after construction.

    def _argument(self, name: str) -> Any:
        """The value of one of the `_later_arguments`, or its default if a subclass has the name."""
        defaults = subclasses.namesakes(type(self))
        return defaults[name] if name in defaults else getattr(self, name)

    if not TYPE_CHECKING:  # A type checker that saw this would allow any misspelt attribute.

        def __setattr__(self, name: str, value: object) -> None:
            if self._would_overwrite_namesake(name, value):
                return
            is_change = name in self._watched and not _are_equal(getattr(self, name, None), value)
            super().__setattr__(name, value)
            if is_change:
                self._replaced |= {name}

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        if name in subclasses.forward_methods(type(self)):  # The class's own method is back.
            self._replaced -= {name}

    def _would_overwrite_namesake(self, name: str, value: object) -> bool:
        """Whether our constructor is putting a default over a subclass's attribute of that name."""
        defaults = subclasses.namesakes(type(self))
        if name not in defaults or value is not defaults[name]:
            return False
        return not (self._is_set_up() or subclasses.declares_field(type(self), name))

    def _assign_setting(self, name: str, value: object) -> None:
        if name in self._training_settings:
            super()._assign_setting(name, value)
            return
        old = getattr(self, name, None)
        is_shaping = name == "device" or self._is_fixed(name)
        # A forward pass that the user wrote may read the argument at each call.
        if is_shaping and subclasses.keeps_forward_pass(type(self)):
            if _are_equal(old, value):
                return
            raise ConfigError(
                f"{name} cannot change in a {type(self).__name__} that is built: make a new one."
            )
        if self._holds_network(name):
            if not (isinstance(value, Component) or self.backend.is_module(value)):
                raise ConfigError(f"{name} must be a network like the one it has, not {value!r}.")
            self._drop_prepared()
        with self._setting_up():
            setattr(self, name, value)

    def _is_fixed(self, name: str) -> bool:
        """Whether this is one of the library's arguments that shape the network."""
        cls = type(self)
        if name in ("name", "device", *self._training_settings, *subclasses.namesakes(cls)):
            return False
        return name in subclasses.library_arguments(cls) and not self._holds_network(name)

    def _holds_network(self, name: str) -> bool:
        """Whether this argument is a network, which can be swapped as each call looks it up."""
        return name in ("network", "qf", "trunk") and getattr(self, name) is not None

    # Variables.

    def add_variable(self, name: str, value: ArrayLike, *, trainable: bool = True) -> None:
        """Make a native float32 variable, which becomes the attribute `name`.

        If all entries of `value` are equal, `reinitialize` resets the variable to that number.
        """
        array = np.array(value, np.float32, order="C")
        self._make_variable(name, array, trainable)
        if array.size and (array == array.flat[0]).all():
            fill = array.flat[0]
            self._first_values[name] = lambda backend, rng: np.asarray(fill)

    def _make_variable(self, name: str, value: np.ndarray, trainable: bool) -> None:
        """Keep the variable as a NumPy array. The torch and TensorFlow classes override this."""
        setattr(self, name, value)
        vars(self).setdefault("_is_trainable", {})[name] = trainable

    def _walk_variables(self, trainable_only: bool) -> Iterator[tuple[str, np.ndarray]]:
        """List the variables for the NumPy back end, which has no module class to do that."""
        for name, is_trainable in vars(self).get("_is_trainable", {}).items():
            if is_trainable or not trainable_only:
                yield name, getattr(self, name)
        for prefix, child in vars(self).items():
            if isinstance(child, Component):
                for name, array in child._walk_variables(trainable_only):
                    yield f"{prefix}.{name}", array

    def _add_drawn(self, name: str, draw: Draw) -> None:
        """Add a variable whose initial values `reinitialize` can draw again."""
        self.add_variable(name, draw(self.backend, self._rng))
        self._first_values[name] = draw

    def _get(self, name: str) -> Tensor:
        """A variable made by `add_variable`, or its substitute under `call_with`."""
        return getattr(self, name)

    def named_variables(self, *, trainable_only: bool = False) -> dict[str, Tensor]:
        """The native variables, under the same names on every back end."""
        return self.backend.variables(self, trainable_only=trainable_only)

    def _variable_shapes(self) -> set[tuple[str, tuple[int, ...]]]:
        return {(name, tuple(variable.shape)) for name, variable in self.named_variables().items()}

    def get_param_values(self) -> np.ndarray:
        """The trainable weights as one vector, in the same order on every back end."""
        variables = self.named_variables(trainable_only=True).values()
        parts = [self.backend.numpy(variable).ravel() for variable in variables]
        return np.concatenate([np.zeros(0, np.float32), *parts])  # All may be frozen.

    def set_param_values(self, values: ArrayLike) -> None:
        """Set the trainable weights from a vector like the one that `get_param_values` gives."""
        variables = self.named_variables(trainable_only=True).values()
        sizes = [math.prod(variable.shape) for variable in variables]
        vector = parameter_vector(self.name, values, sum(sizes)).astype(np.float32, copy=False)
        for variable, part in zip(variables, np.split(vector, np.cumsum(sizes))[:-1], strict=True):
            self.backend.assign(variable, part.reshape(tuple(variable.shape)))

    def reinitialize(self, *, seed: int | None = None) -> None:
        """Draw new initial weights into the same variables, so that optimizers stay valid.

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
        """The networks that it uses but does not own, and which `reinitialize` leaves alone."""
        return []

    def _child_modules(self, module: NativeModule) -> list[NativeModule]:
        """The modules directly inside a module of this back end."""
        return [value for value in vars(module).values() if isinstance(value, Component)]

    def _reset_layer(self, module: NativeModule, seed: int) -> list[Tensor]:
        """Run a module's own initialisation, and return the running statistics that it reset."""
        if hasattr(module, "reset_parameters"):
            module.reset_parameters()
        return []

    # The forward pass.

    @abc.abstractmethod
    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """The differentiable computation. Call the component to run it."""

    if TYPE_CHECKING:  # Calling a component takes and gives what its `forward` does.

        def __call__(
            self: _HasForward[_Inputs, _T], *args: _Inputs.args, **kwargs: _Inputs.kwargs
        ) -> _T: ...

    else:

        def __call__(self, *inputs: Tree) -> Tree:
            return self.forward(*inputs)

    def update_obs_statistics(self, observations: Tree) -> None:
        """Add a batch to the running statistics of `normalize_obs`. By default there are none."""

    @property
    def is_built_in(self) -> bool:
        """Whether it is one of this library's classes, unchanged, and not a subclass of one."""
        return naming.public_name(type(self)) is not None and self.has_built_in_forward

    @property
    def has_built_in_forward(self) -> bool:
        """Whether this library's methods alone compute its outputs and its actions.

        That also holds for a subclass that only adds members, or has its own `__init__`.
        """
        return subclasses.keeps_forward_pass(type(self)) and not self._replaced

    def infer(self, method: str, *inputs: Tree) -> Tree:
        """Run the method of this name on batches of arrays, without gradients, and give arrays."""
        key = method, self.has_built_in_forward
        if key not in self._inference:

            def run(*tensors: Tree) -> Tree:
                with self.backend.no_grad():
                    return getattr(self, method)(*self.backend.tensors(tensors))

            # A user's method is not compiled, as a graph would freeze the Python values it reads.
            is_ours = self.has_built_in_forward and method in subclasses.forward_methods(type(self))
            self._inference[key] = self.backend.compile_any_rows(run) if is_ours else run
        return in_chunks(self.backend, self._inference[key], *inputs)

    def _call_users_network(self, network: NativeModule, inputs: Sequence[Tree]) -> Tensor:
        """Call a user's network in this component's mode, which torch's `eval()` changes."""
        training = getattr(self, "training", True)  # Only torch's modules always have one.
        return self.backend.call_network(network, inputs, training=training)

    def _clip_inwards(self, x: Tensor, low: float, high: float) -> Tensor:
        """Clip `x`, but keep the gradient of a clipped value if descent would move it back inside.

        A plain clip has no gradient beyond its bounds, so a weight that left them would be stuck.
        Second derivatives treat this as the identity, since conjugate gradients need a linear map.
        NumPy has no gradients, so only the torch and TensorFlow classes do more than clip.
        """
        return self.backend.clip(x, low, high)

    # Saving and restoring.

    def get_state(self) -> State:
        state = super().get_state()
        variables = self.named_variables()
        state["variables"] = {n: np.array(self.backend.numpy(v)) for n, v in variables.items()}
        if statistics := find_statistics(self, variables):
            state["obs_statistics"] = {name: each.to_state() for name, each in statistics.items()}
        if not self.is_built_in:
            skipped = {"name", "device", "training", *variables}
            state["attributes"] = {
                name: capture(value)
                for name, value in vars(self).items()
                if isinstance(value, _SAVED_TYPES) and name[0] != "_" and name not in skipped
            }
        return state

    def set_state(self, state: State) -> None:
        variables = self.named_variables()
        _check_shapes(self.name, variables, state.get("variables", {}))
        super().set_state(state)
        for name, variable in variables.items():
            self.backend.assign(variable, state["variables"][name])
        for name, statistics in find_statistics(self, variables).items():
            statistics.load(state.get("obs_statistics", {}).get(name))
        for name, value in state.get("attributes", {}).items():
            self._restore_attribute(name, restore(vars(self).get(name), value))

    def _restore_attribute(self, name: str, value: object) -> None:
        """Set a stored attribute, even a fixed argument that an older release let users assign."""
        if not self._is_fixed(name):
            setattr(self, name, value)
        elif not self.is_built_in:
            with self._setting_up():
                setattr(self, name, value)

    def _get_pickled_state(self) -> State:
        # `clone` may have renamed it, which the arguments of a user's own `__init__` do not show.
        return {**self.get_state(), "name": self.name}

    def __setstate__(self, state: State) -> None:
        super().__setstate__(state)
        self.name = state.get("name", self.name)

    # Copying to other back ends and devices.

    def to_backend(self, backend: str, *, device: str = "cpu") -> Any:
        """A copy on "torch", "tf" or "np", whose class is that back end's class of the same name.

        A subclass with the built-in forward pass is copied as its built-in class. If the subclass
        added variables, it can only go to "np", where the copy acts without them.
        """
        return portability.copy_to_backend(self, backend, device)

    def portability_obstacle(self) -> str | None:
        """Why another back end cannot hold all of this component, or None if it can."""
        if reason := self._forward_obstacle():
            return reason
        if not all(part.is_built_in for part in (self, *self._components_in_arguments())):
            return "it runs code of its own"
        return None

    def _forward_obstacle(self) -> str | None:
        """Why no built-in class of another back end computes the same outputs, or None."""
        if not self.has_built_in_forward:
            return "it runs code of its own"
        for name, value in portability.argument_values(self._built_in_arguments()):
            if isinstance(value, Component):
                if reason := value._forward_obstacle():
                    return reason
            elif callable(value):
                return f"its {name} exists only in {self.backend_name}"
        return None

    def _built_in_arguments(self) -> dict[str, Any]:
        """The arguments of its built-in base, with names such as "relu" for known functions."""
        return {name: self._argument(name) for name in subclasses.library_arguments(type(self))}

    def _portable_arguments(self) -> dict[str, Any]:
        return self._built_in_arguments() if self.is_built_in else self._arguments_of_copy()

    def _arguments_of_copy(self) -> dict[str, Any]:
        if self._has_moved and not self.is_built_in:
            return {**self.arguments(), devices.LAST_DEVICE: self.device}
        return self.arguments()

    def _components_in_arguments(self) -> list["Component"]:
        values = portability.argument_values(self._built_in_arguments())
        return [value for _, value in values if isinstance(value, Component)]

    def _follow_weights(self, device: str) -> None:
        """Update `device` and `backend`, after the framework has moved the variables."""
        with self._setting_up():
            self.device = device
        self.backend, self._has_moved = get_backend(self.backend_name, device), True
        self._drop_prepared()
        if self._assigned is not None:  # Otherwise `_finish_building` is still to come.
            self._claim_variables()
        self._announce_move()

    def _keep_prepared(self, key: str, make: Callable[[], _T]) -> _T:
        """Cache the result of `make`, such as a compiled function, until `_drop_prepared`."""
        if (key, True) not in self._inference:
            self._inference[key, True] = make()
        return self._inference[key, True]

    def _drop_prepared(self) -> None:
        """Drop all that refers to the old weights, after they have been moved or replaced."""
        self._inference.clear()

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
    """Pickles and copies a variable as "the variable of this name in this component"."""

    def __init__(self, owner: Component, name: str) -> None:
        self._owner = owner
        self._name = name

    def reduce(self, protocol: int) -> tuple[object, ...]:
        return variable_of, (self._owner, self._name)

    def deepcopy(self, memo: dict[int, object]) -> Tensor:
        return variable_of(copy.deepcopy(self._owner, memo), self._name)


def _check_shapes(
    owner: str | None, variables: Mapping[str, Tensor], stored: Mapping[str, np.ndarray]
) -> None:
    for name in sorted(variables.keys() | stored.keys()):
        own = tuple(variables[name].shape) if name in variables else "none"
        given = np.shape(stored[name]) if name in stored else "none"
        if own != given:
            raise StateError(
                f"This state does not fit {owner}: for {name} it has {given}, and the component "
                f"has {own}. Build the component with the arguments of the one that was saved."
            )


def _are_equal(old: object, new: object) -> bool:
    """Whether assigning `new` changes nothing. A list equals a tuple with the same entries."""
    if isinstance(old, list | tuple) and isinstance(new, list | tuple):
        return len(old) == len(new) and all(map(_are_equal, old, new))
    is_plain = all(isinstance(value, int | float | str | EnvSpec) for value in (old, new))
    return old is new or (is_plain and bool(old == new))


def variable_of(owner: Component, name: str) -> Tensor:
    """Stored pickles call this by its full name, so it must stay here."""
    return owner.named_variables()[name]


def parameter_vector(owner: str | None, values: ArrayLike, size: int) -> np.ndarray:
    """The argument of `set_param_values` as an array, once its length is checked."""
    vector = to_array(values)
    if vector.shape != (size,):
        raise StateError(
            f"{owner} has {size} parameters, but got shape {vector.shape}: "
            "pass a vector like the one that get_param_values gives."
        )
    return vector


def common_backend(owner: str, **components: object) -> Backend:
    """The back end that all of these components use. Values of other types are ignored."""
    backends = {n: c.backend for n, c in components.items() if isinstance(c, Component)}
    first = next(iter(backends.values()))
    if not all(
        b.name == first.name and devices.is_same(b.device, first.device) for b in backends.values()
    ):
        found = " and ".join(f"{n} uses {b.name} on {b.device}" for n, b in backends.items())
        raise ConfigError(
            f"{owner} needs one back end and one device, but {found}. Build them all from "
            "garage_lite.torch or all from garage_lite.tf, with the same device."
        )
    return first
