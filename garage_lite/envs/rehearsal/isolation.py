"""Decides whether copies of an env can be stepped without any effect outside them.

The env may drive a real machine, so everything must be known to be harmless. The env must hold only
plain data, and the code that a step reaches must use only a short list of modules that compute.
"""

import collections
import copy
import functools
import sys
import types
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from garage_lite.core import bytecode
from garage_lite.core.attributes import attributes_of
from garage_lite.envs import chain, code, contents, generators, shared, views
from garage_lite.envs.rehearsal.cloning import (
    Cloner,
    NotIsolatedError,
    is_local,
    is_mujoco_struct,
    is_tensor,
    set_attribute,
)
from garage_lite.envs.state import has_hook

_COMPUTING_MODULES = (
    *("abc", "bisect", "builtins", "cmath", "collections", "copy", "dataclasses", "enum", "math"),
    *("functools", "heapq", "itertools", "numbers", "operator", "random", "secrets", "statistics"),
    *("string", "time", "types", "typing", "uuid", "warnings", "_bisect", "_collections"),
    *("_functools", "_heapq", "_operator", "_random", "numpy", "scipy", "torch", "mujoco"),
    *("gymnasium", "gym", "akro", "garage_lite.core", "garage_lite.spaces", "garage_lite.envs"),
    *("garage_lite.functional", "garage_lite.testing"),
    *(
        f"garage_lite.compat.{name}"
        for name in (
            *("_environment", "_facade", "envs._adapter", "envs._gym_facade", "envs._wrapper"),
            *("envs.gym_env", "envs.garage_env", "envs.normalized_env", "envs.task_name_wrapper"),
        )
    ),
)
#: The parts of those modules that draw, start processes or make envs.
_REFUSED_MODULES = (
    *(
        "gymnasium.wrappers.rendering",
        "gymnasium.vector",
        "gym.vector",
        "gym.wrappers.record_video",
    ),
    *("garage_lite.envs.tasks.multi_task", "garage_lite.envs.tasks.distribution", "scipy.io"),
    *("garage_lite.envs.vector", "garage_lite.envs.families", "garage_lite.envs.registry"),
    *("mujoco.viewer", "torch.distributed", "torch.hub", "numpy.ctypeslib"),
    "garage_lite.envs.drawing",
)
#: Names in the allowed modules that wait, open files, run other code or make envs.
_OUTWARD_NAMES = frozenset(
    {"open", "input", "exec", "eval", "compile", "__import__", "globals", "breakpoint", "exit"}
    | {"quit", "sleep", "make", "make_vec", "GymEnv", "GarageEnv", "make_atari", "copy_env"}
    | {"save", "savez", "savez_compressed", "savetxt", "tofile", "dump", "load", "loadtxt"}
    | {"genfromtxt", "fromfile", "from_file", "memmap", "open_memmap", "ctypes", "ctypeslib"}
    | {"io", "os", "sys", "distributed", "multiprocessing", "hub", "viewer", "Renderer", "logger"}
    | {"tabular", "mj_saveModel", "mj_saveLastXML", "mj_printData", "__globals__", "__builtins__"}
)
#: Code that uses one of these may call any method.
_DYNAMIC_NAMES = frozenset(
    {"getattr", "__getattribute__", "attrgetter", "methodcaller", "get_wrapper_attr"}
)
_ENTRY_METHODS = ("reset", "step", "step_values", "seed", "get_state", "set_state")
_CONSTRUCTORS = ("__init__", "__post_init__", "__new__")
_MOST_FUNCTIONS = 300


class Sandbox:
    """Makes copies of an env. It raises `NotIsolatedError` unless they are safe to step."""

    def __init__(self, env: object) -> None:
        self._env, layers = env, list(chain.layers(env))
        if any(chain.attributes(layer).get("render_mode") for layer in layers):
            raise NotIsolatedError("it renders")
        # What the env holds, what its classes and modules hold, and what their functions enclose.
        self._own, self._shared, self._enclosed = Cloner(), Cloner(copies_closures=False), Cloner()
        self._names: set[str] = set(_ENTRY_METHODS)
        self._is_dynamic = False
        self._done: set[tuple[int, str]] = set()
        self._variables: list[shared.Variable] = []
        self._classes: dict[int, type] = {}
        self._n_functions = 0
        self._own.clone(env)
        while self._examine_more():
            pass
        self._check_outside_objects(layers)

    def new_copy(self) -> Any:
        """A copy of the env. Do not close it, because its `close` has not been examined."""
        return self._own.another().clone(self._env)

    def checkpoint(self, *, with_closures: bool = True) -> Callable[[], None]:
        """Gives a function that undoes what copies have since changed in classes and modules."""
        objects = [*self._shared.originals.values()]
        objects += self._enclosed.originals.values() if with_closures else ()
        steps = [*map(_undoing, objects), *map(_undoing_class, self._classes.values())]
        steps += [functools.partial(each.set, each.get()) for each in self._variables]

        def undo() -> None:
            for step in steps:
                step()

        return undo

    def _examine_more(self) -> bool:
        """Examine the code found so far, and return whether that led to anything new."""
        progress = len(self._done), len(self._names), self._is_dynamic
        for cloner in (self._own, self._shared, self._enclosed):
            if cloner.mentioned or not self._names.isdisjoint(["type", "__class__"]):
                self._names.update(_CONSTRUCTORS)
            for definition in list(cloner.definitions.values()):
                self._examine(definition)
        return progress != (len(self._done), len(self._names), self._is_dynamic)

    def _examine(self, definition: Any) -> None:
        if isinstance(definition, type):
            for cls in definition.__mro__[:-1]:
                self._examine_class(cls)
        elif isinstance(definition, types.FunctionType):
            self._examine_function(definition, is_method=False)
        elif isinstance(definition, types.ModuleType):
            if not _only_computes(code.module_of(definition)):
                self._examine_module(definition)
        else:
            owner = getattr(definition, "__objclass__", None) or getattr(definition, "__self__", 0)
            module = getattr(definition, "__module__", None) or getattr(owner, "__module__", "?")
            if not _only_computes(module) or definition.__name__ in _OUTWARD_NAMES:
                raise NotIsolatedError(f"it uses {module}.{definition.__name__}")

    def _examine_class(self, cls: type) -> None:
        is_trusted = _only_computes(code.module_of(cls))
        if not is_trusted:
            self._classes[id(cls)] = cls
        for name, member in list(vars(cls).items()):
            is_special = name.startswith("__") and name not in _CONSTRUCTORS
            is_reached = name in self._names or (
                not is_trusted and (is_special or self._is_dynamic)
            )
            if not (is_reached and self._is_new(cls, name)):
                continue
            functions = list(code.functions_in(member))
            for function in functions:
                self._examine_function(function, is_method=True)
            if isinstance(member, classmethod) and not is_trusted:
                self._names.update(_CONSTRUCTORS)
            is_data = not (functions or _is_bookkeeping(name, member))
            if is_data and not is_trusted:
                self._shared.clone(member)

    def _examine_module(self, module: types.ModuleType) -> None:
        if self._is_dynamic:
            raise NotIsolatedError(f"it may use anything in {module.__name__}")
        for name in self._names:
            if self._is_new(module, name):
                self._use_variable(shared.Variable(vars(module), name))

    def _examine_function(self, function: types.FunctionType, *, is_method: bool) -> None:
        if not self._is_new(function, ""):
            return
        if _only_computes(code.module_of(function)):
            if not is_method and function.__name__ in _OUTWARD_NAMES:
                raise NotIsolatedError(f"it uses {function.__name__}")
            # It may call a user's methods, or as a decorator a user's function.
            self._names |= bytecode.names_used(function.__code__) - {"type", "__class__"}
            for _, held in contents.parts_of(function):
                if isinstance(held, types.FunctionType):
                    self._examine_function(held, is_method=is_method)
            return
        self._n_functions += 1
        if self._n_functions > _MOST_FUNCTIONS:
            raise NotIsolatedError("it has too much code")
        used = code.references(function.__code__)
        imported = {name for name in used.imports if not _only_computes(name)}
        if outward := sorted(used.names & _OUTWARD_NAMES | imported):
            raise NotIsolatedError(f"{function.__qualname__} uses {outward[0]}")
        self._names |= used.names
        self._is_dynamic |= not _DYNAMIC_NAMES.isdisjoint(used.names)
        for name in used.globals:
            self._use_variable(shared.Variable(function.__globals__, name))
        if id(function) not in self._own.originals or not is_local(function):
            cells = [cell for name, cell in contents.cells_of(function) if name != "__class__"]
            for part in (*cells, function.__defaults__, function.__kwdefaults__, vars(function)):
                self._enclosed.clone(part)

    def _use_variable(self, variable: shared.Variable) -> None:
        self._variables.append(variable)
        self._shared.clone(variable.get())

    def _is_new(self, owner: object, name: str) -> bool:
        is_new = (id(owner), name) not in self._done
        self._done.add((id(owner), name))
        return is_new

    def _check_outside_objects(self, layers: list[object]) -> None:
        """Refuse shared objects whose changes could not be undone. Copies use the originals."""
        has_hooks = any(has_hook(each) for each in layers if id(type(each)) in self._classes)
        for value in (*self._shared.originals.values(), *self._enclosed.originals.values()):
            is_foreign_memory = type(value) is np.ndarray and views.is_native(value)
            is_opaque = (
                is_tensor(value) or is_mujoco_struct(value) or type(value).__name__ == "count"
            )
            # An env that saves itself, and uses an object outside it, stands for that object.
            is_simulator = has_hooks and id(type(value)) in self._classes
            is_env = any(value is layer for layer in layers)
            if is_foreign_memory or is_opaque or is_simulator or is_env:
                raise NotIsolatedError(f"it uses a {type(value).__name__} outside itself")


@functools.cache
def _only_computes(module: str) -> bool:
    """True for an allowed module, and False for a user's module, whose code must be examined.

    Any other module raises `NotIsolatedError`.
    """

    def is_among(modules: Iterable[str]) -> bool:
        return any(module == each or module.startswith(f"{each}.") for each in modules)

    if is_among(_COMPUTING_MODULES) and not is_among(_REFUSED_MODULES):
        return True
    file = str(getattr(sys.modules.get(module), "__file__", "") or ".py")
    # A stored script's classes belong to `__main__`, which may now be the command `garage-lite`.
    is_compiled = module != "__main__" and not file.endswith(".py")
    if is_among(_REFUSED_MODULES) or code.is_known(module) or is_compiled:
        raise NotIsolatedError(f"it uses {module}")
    return False


def _is_bookkeeping(name: str, member: object) -> bool:
    """Whether a class member is one that Python, `abc`, `dataclasses` or `enum` put there."""
    descriptors = (types.MemberDescriptorType, types.GetSetDescriptorType)
    is_field = isinstance(member, descriptors) or type(member).__name__ == "_tuplegetter"
    is_special = name.startswith("__") and (not callable(member) or name == "__new__")
    return is_field or is_special or name == "_abc_impl"


def _undoing(value: Any) -> Callable[[], object]:
    """A function that puts this object back as it is now, but not the objects inside it."""
    if generators.is_generator(value):
        return functools.partial(generators.set_state, value, generators.get_state(value))
    if isinstance(value, np.ndarray | bytearray):
        is_fixed = isinstance(value, np.ndarray) and not value.flags.writeable
        everything: Any = ... if isinstance(value, np.ndarray) else slice(None)
        before = value.copy()
        return lambda: is_fixed or value.__setitem__(everything, before)
    if isinstance(value, list | set | dict | collections.deque):
        return functools.partial(shared.refill, value, copy.copy(value))
    if isinstance(value, types.CellType):
        held = contents.inside(value)
        return lambda: setattr(value, "cell_contents", held[0]) if held else None
    attributes = attributes_of(value)

    def undo() -> None:
        for name in chain.attributes(value).keys() - attributes.keys():
            del vars(value)[name]
        for name, part in attributes.items():
            if attributes_of(value).get(name, undo) is not part:
                set_attribute(value, name, part)

    return undo


def _undoing_class(cls: type) -> Callable[[], None]:
    members = dict(vars(cls))

    def undo() -> None:
        for name in vars(cls).keys() - members.keys():
            delattr(cls, name)
        for name, member in members.items():
            if vars(cls).get(name, undo) is not member:
                setattr(cls, name, member)

    return undo
