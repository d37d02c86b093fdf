"""Tells whether a user's subclass still computes what its built-in base class does.

If it does, it keeps the fast paths: it acts through a NumPy twin, and its updates are compiled.
"""

import dataclasses
import inspect
import types
from typing import TYPE_CHECKING

from garage_lite.core import bytecode
from garage_lite.core.attributes import package_of
from garage_lite.core.naming import cached_by_class, public_name

if TYPE_CHECKING:
    from garage_lite.components.component import Component

_BACKEND_PACKAGES = ("garage_lite.np.", "garage_lite.tf.", "garage_lite.torch.")

#: What a subclass may override without changing how it computes or acts. Overriding any other
#: method counts as a change, so a method that is added to the library is safe by default.
_OFF_THE_FORWARD_PATH = frozenset(
    {
        *("__init__", "__post_init__", "__init_subclass__", "__repr__", "__str__", "extra_repr"),
        *("__replace__", "__annotate_func__"),  # Newer Pythons add these by themselves.
        *("default_hidden_sizes", "state_fields", "transient_fields"),
        *("get_state", "set_state", "clone", "reinitialize", "update_obs_statistics"),
        *("fit", "predict", "get_qval"),
    }
)


@cached_by_class
def built_in_base(cls: type) -> "type[Component] | None":
    """The class itself or its nearest base that a back end exports, such as `GaussianMLPPolicy`."""
    in_backends = (base for base in cls.__mro__ if base.__module__.startswith(_BACKEND_PACKAGES))
    return next((base for base in in_backends if public_name(base)), None)


@cached_by_class
def forward_methods(cls: type) -> frozenset[str]:
    """The methods and properties of the built-in base that a component's outputs may depend on."""
    if (base := built_in_base(cls)) is None:
        return frozenset()
    code = {name for name in dir(base) if _is_code(inspect.getattr_static(base, name))}
    return frozenset(code - _OFF_THE_FORWARD_PATH - {"__dict__", "__weakref__"})


@cached_by_class
def keeps_forward_pass(cls: type) -> bool:
    """Whether the class overrides no part of its built-in base's forward pass."""
    if (base := built_in_base(cls)) is None:
        return False
    for added in _added_classes(cls):
        is_ours = added.__module__.startswith("garage_lite.")  # As when mixing two policies.
        if is_ours or not forward_methods(cls).isdisjoint(vars(added)):
            return False
    return computed_attributes(cls).isdisjoint(field.name for field in dataclasses.fields(base))


@cached_by_class
def computed_attributes(cls: type) -> frozenset[str]:
    """The names of the properties that a subclass adds, which may hide a variable or a layer."""
    members = (item for added in _added_classes(cls) for item in vars(added).items())
    return frozenset(name for name, member in members if inspect.isdatadescriptor(member))


@cached_by_class
def library_arguments(cls: type) -> tuple[str, ...]:
    """The names of the arguments that the class inherits from this library's classes."""
    bases = [base for base in cls.__mro__ if base.__module__.startswith("garage_lite.")]
    fields = [dataclasses.fields(base) for base in bases if dataclasses.is_dataclass(base)]
    return tuple(dict.fromkeys(field.name for own in fields for field in own))


@cached_by_class
def namesakes(cls: type) -> dict[str, object]:
    """The library's arguments whose names a subclass uses for something else, with their defaults.

    For example, a subclass that was written before Q-functions had `n_quantiles` may have such an
    attribute for a head of its own. The signs are that its code sets the attribute, uses it, and
    never passes it by keyword. Only the `_later_arguments` of its bases are considered.
    """
    ours = [base for base in cls.__mro__ if package_of(base) == "garage_lite"]
    defaults = {
        name: vars(base)[name] for base in ours for name in vars(base).get("_later_arguments", ())
    }
    if not defaults:
        return {}
    added = [base for base in _added_classes(cls) if base not in ours]
    members = {name: member for base in reversed(added) for name, member in vars(base).items()}
    declared = set(members)
    used = {name for name, member in members.items() if isinstance(member, property)}
    passed_on: set[str] = set()
    for code in _handwritten_methods(added):
        declared |= bytecode.attributes_assigned(code)
        used |= bytecode.names_used(code)
        # Python stores the keywords of each call as a constant tuple.
        passed_on.update(*(each for each in code.co_consts if type(each) is tuple))
    own = (declared & used) - passed_on
    return {name: default for name, default in defaults.items() if name in own}


def declares_field(cls: type, name: str) -> bool:
    """Whether a subclass declares this name as a dataclass field."""
    added = (base for base in _added_classes(cls) if "__dataclass_fields__" in vars(base))
    return any(name in inspect.get_annotations(base) for base in added)


def _added_classes(cls: type) -> list[type]:
    """The class and its bases, less its built-in base and the bases of that."""
    base = built_in_base(cls) or object
    return [added for added in cls.__mro__ if added not in base.__mro__]


def _handwritten_methods(classes: list[type]) -> list[types.CodeType]:
    members = (member for each in classes for member in vars(each).values())
    codes = (member.__code__ for member in members if isinstance(member, types.FunctionType))
    return [code for code in codes if not bytecode.is_generated(code)]


def _is_code(member: object) -> bool:
    return callable(member) or hasattr(member, "__get__")
