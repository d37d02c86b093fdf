"""What every network shares: named variables, and the copying that follows from them."""

import abc
import copy
import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, TypeAlias

import numpy as np

from garage_lite.components import subclasses
from garage_lite.components.exact_statistics import ExactStatistics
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
from garage_lite.core.backend import backend_holding, backend_module
from garage_lite.core.blueprint import is_rebuilding, rebuild
from garage_lite.core.seeding import draw_seed
from garage_lite.core.settings import Natural, check
from garage_lite.core.state import capture, named_fields, restore
from garage_lite.core.tree import Tree
from garage_lite.spaces.base import to_array

#: Inference runs on this many input values at a time, which is about 300 Atari observations.
_VALUES_PER_CHUNK = 2**23

#: Gives the first values of a variable, or one number for all of them.
Draw: TypeAlias = Callable[[Backend, np.random.Generator], np.ndarray]


class _ComponentType(abc.ABCMeta):
    """Finishes a component after the outermost `__init__`, which may be a user's."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls.__module__.startswith(f"{__package__}."):
            raise TypeError(
                f"{cls.__module__}.{cls.__name__} is an abstract base. Subclass it, or build a "
                "component from garage_lite.torch, garage_lite.tf or garage_lite.np."
            )
        component = super().__call__(*args, **kwargs)
        component._finish_building()
        return component

    @property
    def __signature__(cls) -> inspect.Signature:
        _, *parameters = inspect.signature(cls.__init__).parameters.values()  # type: ignore[misc]
        return inspect.Signature(parameters)


@configurable
class Component(Adjustable, devices.Placed, metaclass=_ComponentType):
    """A network whose forward pass is written over its `backend`.

    The arguments that shape the network cannot be assigned once it is built.

    Attributes:
        device: "cpu", "cuda" or "cuda:N".
    """

    name: str | None = None
    device: Any = "cpu"

    backend_name: ClassVar[str] = "np"
    state_fields: ClassVar[tuple[str, ...]] = ("_rng",)
    #: Attributes that the library makes again when it needs them, so that no snapshot keeps them.
    transient_fields: ClassVar[tuple[str, ...]] = (
        "_twin",
        "_parts",
        "_bounds",
        "_is_trainable",
        "_followers",
    )
    #: The arguments that do not shape the network, and so can be assigned at any time.
    _training_settings: ClassVar[tuple[str, ...]] = ()
    #: The arguments that released subclasses may have namesakes of. `_argument` reads them.
    _later_arguments: ClassVar[tuple[str, ...]] = ()
    #: The private attributes that the library assigns again after construction.
    _working_attributes: ClassVar[tuple[str, ...]] = ()

    # The methods, arguments and layers of the built-in forward pass, and those replaced since.
    _watched = frozenset[str]()
    _replaced = frozenset[str]()
    # Whether its constructor, called with its arguments, may put some of it on another device.
    _has_moved = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._assigned = None  # Subclasses are still setting up.
        self._set_up()

    def _set_up(self) -> None:
        self.name = self.name or type(self).__name__
        self.device = asked = str(self.device)
        if is_rebuilding():
            self.device = devices.opening_device(self.backend_name, asked, self.name)
            is_all_on_cpu = self.device == asked == "cpu"
            self._has_moved = self.device != asked or (devices.is_moving() and not is_all_on_cpu)
        self.backend: Backend = get_backend(self.backend_name, self.device)
        self._rng = new_generator()
        self._first_values: dict[str, Draw] = {}
        self._exact_statistics: dict[str, ExactStatistics] = {}  # By the name of the mean.
        self._inference: dict[tuple[str, bool], Callable[..., Tree]] = {}

    def _note_built_in_parts(self) -> None:
        """A back end's class calls this when the library's part of the construction is done."""
        cls = type(self)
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
        if "_first_values" not in vars(self):  # A user's `__init__` did not call its base's.
            own = dict(vars(self))
            self._set_up()
            vars(self).update(own)
        if self._watched:
            changed = {name for name, _ in self._built_in_shapes - self._variable_shapes()}
            hidden = subclasses.computed_attributes(type(self)) & self._watched
            self._replaced = self._replaced | changed | hidden
        if self._has_moved and devices.is_same(devices.destination("cpu"), self.device):
            self._gather_on_device()
        self._claim_variables()
        self._assigned = frozenset()

    def _gather_on_device(self) -> None:
        """Bring over the layers that a subclass made without naming a device."""

    def _variable_shapes(self) -> set[tuple[str, tuple[int, ...]]]:
        return {(name, tuple(variable.shape)) for name, variable in self.named_variables().items()}

    def _argument(self, name: str) -> Any:
        """The library's argument, which keeps its default where a subclass has a namesake."""
        defaults = subclasses.namesakes(type(self))
        return defaults[name] if name in defaults else getattr(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        defaults = subclasses.namesakes(type(self))
        is_default = name in defaults and value is defaults[name]
        is_early = "_first_values" not in vars(self)
        if is_default and is_early and not subclasses.declares_field(type(self), name):
            return  # The library's constructor would overwrite the subclass's own value.
        is_replaced = name in self._watched and not _are_equal(getattr(self, name, None), value)
        super().__setattr__(name, value)
        if is_replaced:
            self._replaced |= {name}

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        if name in subclasses.forward_methods(type(self)):  # The class's own method is back.
            self._replaced -= {name}

    def _assign_setting(self, name: str, value: Any) -> None:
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
        is_free = name in ("name", "device", *self._training_settings)
        is_free = is_free or name in subclasses.namesakes(type(self))
        is_librarys = name in subclasses.library_arguments(type(self))
        return is_librarys and not is_free and not self._holds_network(name)

    def _holds_network(self, name: str) -> bool:
        """A network that it was given is looked up at each call, so another can take its place."""
        return name in ("network", "qf", "trunk") and getattr(self, name) is not None

    def add_variable(self, name: str, value: np.ndarray, *, trainable: bool = True) -> None:
        """Make a native float32 variable, which becomes the attribute `name`.

        If one number fills it, `reinitialize` puts that number back.
        """
        value = np.array(value, np.float32, order="C")
        self._make_variable(name, value, trainable)
        if value.size and (value == (fill := value.flat[0])).all():
            self._first_values[name] = lambda backend, rng: np.asarray(fill)

    def _make_variable(self, name: str, value: np.ndarray, trainable: bool) -> None:
        """In NumPy, unless a framework's class says otherwise."""
        setattr(self, name, value)
        vars(self).setdefault("_is_trainable", {})[name] = trainable

    def _walk_variables(self, trainable_only: bool) -> Iterator[tuple[str, np.ndarray]]:
        """For the NumPy back end, which has no modules to list them."""
        for name, is_trainable in vars(self).get("_is_trainable", {}).items():
            if is_trainable or not trainable_only:
                yield name, getattr(self, name)
        for prefix, child in vars(self).items():
            if isinstance(child, Component):
                for name, array in child._walk_variables(trainable_only):
                    yield f"{prefix}.{name}", array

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
        """Whether it is one of this library's classes, unchanged, and no subclass of one."""
        return naming.public_name(type(self)) is not None and self.has_built_in_forward

    @property
    def has_built_in_forward(self) -> bool:
        """Whether this library's methods alone compute its outputs and its actions.

        That also holds for a subclass that only adds to its class or builds it in its own way.
        """
        return subclasses.keeps_forward_pass(type(self)) and not self._replaced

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

    def _reset_layer(self, module: Any, seed: int) -> list[Tensor]:
        """Run a module's own initialisation. Returns the running statistics that start anew."""
        if hasattr(module, "reset_parameters"):
            module.reset_parameters()
        return []

    def get_state(self) -> State:
        state = super().get_state()
        variables = self.named_variables().items()
        state["variables"] = {name: np.array(self.backend.numpy(v)) for name, v in variables}
        if statistics := self._all_exact_statistics(variables.mapping):
            state["obs_statistics"] = {name: each.to_state() for name, each in statistics.items()}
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
        for name, statistics in self._all_exact_statistics(variables).items():
            statistics.load(state.get("obs_statistics", {}).get(name))
        for name, value in state.get("attributes", {}).items():
            self._restore_attribute(name, restore(vars(self).get(name), value))

    def _restore_attribute(self, name: str, value: Any) -> None:
        """A stored subclass may hold an argument that was assigned before that was refused."""
        if not self._is_fixed(name):
            setattr(self, name, value)
        elif not self.is_built_in:
            with self._setting_up():
                setattr(self, name, value)

    def _all_exact_statistics(self, variables: Mapping[str, Tensor]) -> dict[str, ExactStatistics]:
        """Its own and those of the components in it, by the names of their means in `variables`."""
        found = dict(self._exact_statistics)
        inner = {id(v): n for n, v in variables.items() if "." in n and n.endswith("obs_mean")}
        waiting, seen = self._child_modules(self) if inner else [], {id(self)}
        while waiting:
            if id(module := waiting.pop()) not in seen:
                seen.add(id(module))
                waiting += self._child_modules(module)
                for name, statistics in vars(module).get("_exact_statistics", {}).items():
                    if full_name := inner.get(id(getattr(module, name))):
                        found[full_name] = statistics
        return found

    def _get_pickled_state(self) -> State:
        # `clone` may have renamed it, which the arguments of a user's own `__init__` do not show.
        return {**self.get_state(), "name": self.name}

    def __setstate__(self, state: State) -> None:
        super().__setstate__(state)
        self.name = state.get("name", self.name)

    def to_backend(self, backend: str, *, device: str = "cpu") -> Any:
        """A copy on "torch", "tf" or "np".

        A subclass with the built-in forward pass becomes its built-in class. That has no place for
        variables that the subclass added, so only a copy on "np", which just acts, may drop them.
        """
        obstacle = self._forward_obstacle()
        if obstacle is None and backend != "np" and (added := self._added_variables()):
            obstacle = f"its built-in class has no {', '.join(added)}"
        if obstacle:
            raise ConfigError(f"{self.name} cannot move to {backend}: {obstacle}.")
        given = self._built_in_arguments()
        parts = {id(part): part for _, part in _entries(given) if isinstance(part, Component)}
        moved = {key: part.to_backend(backend, device=device) for key, part in parts.items()}
        arguments = {
            name: {key: moved.get(id(part), part) for key, part in value.items()}
            if isinstance(value, dict)
            else moved.get(id(value), value)
            for name, value in given.items()
        }
        base: Any = subclasses.built_in_base(type(self))
        module = backend_module(backend, base.__module__.rpartition(".")[2])
        if not hasattr(module, base.__name__):
            raise ConfigError(f"The {backend} back end has no {base.__name__}.")
        get_backend(backend, device)
        twin = rebuild(getattr(module, base.__name__), {**arguments, "device": device})
        state, names = base.get_state(self), twin.named_variables().keys()
        if not names >= state["variables"].keys():
            state["variables"] = {name: state["variables"][name] for name in names}
            state["optimizer"] = None  # Its moments include the variables that are left out.
        twin.set_state({**state, "attributes": {}})
        return twin

    def portability_obstacle(self) -> str | None:
        """What ties this component, with all that its class adds, to its framework."""
        if obstacle := self._forward_obstacle():
            return obstacle
        parts = [self, *(part for _, part in _entries(self._built_in_arguments()))]
        if any(isinstance(part, Component) and not part.is_built_in for part in parts):
            return "it runs code of its own"
        return None

    def _forward_obstacle(self) -> str | None:
        """What keeps a built-in class on another back end from computing the same outputs."""
        if not self.has_built_in_forward:
            return "it runs code of its own"
        for name, value in _entries(self._built_in_arguments()):
            if isinstance(value, Component):
                if obstacle := value._forward_obstacle():
                    return obstacle
            elif callable(value):
                return f"its {name} exists only in {self.backend_name}"
        return None

    def _built_in_arguments(self) -> dict[str, Any]:
        """What its built-in base was given, with names in place of the framework's functions."""
        return {name: self._argument(name) for name in subclasses.library_arguments(type(self))}

    def _portable_arguments(self) -> dict[str, Any]:
        return self._built_in_arguments() if self.is_built_in else self._arguments_of_copy()

    def _arguments_of_copy(self) -> dict[str, Any]:
        if self._has_moved and not self.is_built_in:
            return {**self.arguments(), devices.LAST_DEVICE: self.device}
        return self.arguments()

    def _added_variables(self) -> list[str]:
        return sorted(name for name, _ in self._variable_shapes() - self._built_in_shapes)

    def infer(self, method: str, *inputs: Tree) -> Tree:
        """Run a method on batches of arrays, without gradients, and give arrays."""
        key = method, self.has_built_in_forward
        if key not in self._inference:

            def run(*tensors: Tree) -> Tree:
                with self.backend.no_grad():
                    return getattr(self, method)(*self.backend.tensors(tensors))

            # A graph would freeze the Python side of a user's own method.
            is_ours = self.has_built_in_forward and method in subclasses.forward_methods(type(self))
            self._inference[key] = self.backend.compile_any_rows(run) if is_ours else run
        return in_chunks(self.backend, self._inference[key], *inputs)

    def _follow_weights(self, device: str) -> None:
        """Take note that the framework has moved its variables."""
        with self._setting_up():
            self.device = device
        self.backend, self._has_moved = get_backend(self.backend_name, device), True
        self._drop_prepared()
        if self._assigned is not None:  # Otherwise `_finish_building` is still to come.
            self._claim_variables()
        self._announce_move()

    def _keep_prepared(self, key: str, make: Callable[[], Any]) -> Any:
        """What `make` gave for this key, until the weights leave their device or are replaced."""
        if (key, True) not in self._inference:
            self._inference[key, True] = make()
        return self._inference[key, True]

    def _drop_prepared(self) -> None:
        """Drop what was prepared for weights that have left their device, or were replaced."""
        self._inference.clear()

    def _clip_inwards(self, x: Tensor, low: float, high: float) -> Tensor:
        """`clip`, with a gradient beyond the bounds too, where a step down it leads back inside.

        Second derivatives treat it as the identity, since conjugate gradients need a linear map.
        """
        return self.backend.clip(x, low, high)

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


def _entries(arguments: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each argument with its name. A dict, such as a team's members, gives each of its values."""
    for name, value in arguments.items():
        for each in value.values() if isinstance(value, dict) else [value]:
            yield name, each


def _are_equal(old: Any, new: Any) -> bool:
    """Whether an assignment changes nothing. A list counts as the tuple that it is kept as."""
    if isinstance(old, list | tuple) and isinstance(new, list | tuple):
        return len(old) == len(new) and all(map(_are_equal, old, new))
    is_plain = all(isinstance(value, int | float | str | EnvSpec) for value in (old, new))
    return old is new or (is_plain and bool(old == new))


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
    """Apply a function of tensors to arrays, few enough rows at a time to spare the memory.

    It gives arrays, unless it is given torch tensors.
    """
    arrays = tree.leaves(inputs)
    n_values = sum(math.prod(array.shape) for array in arrays)
    n_rows, n_chunks = len(arrays[0]), 1 + n_values // _VALUES_PER_CHUNK
    home = backend_holding(arrays[0])
    bring_home = backend.arrays if home.name == "np" else home.tensors
    if n_chunks == 1:
        return bring_home(function(*inputs))
    size = math.ceil(n_rows / n_chunks)
    chunks = (tree.index(inputs, slice(start, start + size)) for start in range(0, n_rows, size))
    results = [bring_home(function(*chunk)) for chunk in chunks]
    return tree.map_leaves(lambda *parts: home.concat(parts, 0), *results)


def common_backend(owner: str, **components: Any) -> Backend:
    """The back end that the given parts share. Parts that are not components are passed over."""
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
