"""Keeps an older subclass working if one of its members has the name of a newer hook or setting.

A subclass that was written for the first release may have a helper called `update`, or apply a
`reward_scale` of its own. The library has since given those names a meaning. Without this module it
would call the helper as a hook, or scale the rewards twice.

Such a member is a *namesake*. `separate_namesakes` finds them by reading the subclass's bytecode,
and replaces each with a `Namesake` descriptor, which gives the user's member to the user's code and
the library's member to the library's code. docs/changing.md lists the rules, under "Subclasses from
before the hooks". A subclass that uses the hooks as documented is left alone.
"""

import dis
import inspect
import sys
import types
from collections.abc import Iterable
from typing import Any

from garage_lite.core import bytecode
from garage_lite.core.attributes import package_of, users_names
from garage_lite.core.errors import warn_caller
from garage_lite.core.naming import cached_by_class

# The names that were added after the first release: hooks, helper methods, private methods and
# settings.
_HOOKS = {
    *("prepare", "update", "gradient_step", "training_rewards", "explore", "sample", "draw_noise"),
    *("loss", "policy_loss", "value_loss", "critic_loss", "temperature_loss", "inner_loss"),
    *("targets", "predictions", "critic_step", "policy_step", "update_targets", "demonstrations"),
    *("trained_networks", "make_optimizer", "build_parts", "check_critic", "make_target_critics"),
    *("q_of_actions", "actions_and_log_probs"),
}
_TOOLS = {
    *("assess", "compiled", "compiled_loop", "current_temperature", "divergence", "fit_model"),
    *("imagine", "learning_rate", "log_metrics", "min_q", "minibatches", "minimize", "ratios"),
    *("normal_noise", "record_metrics", "replay", "scheduled", "sum_of_value_losses", "unroll"),
}
_PRIVATE = {"_divergence", "_fields", "_has_data", "_objective", "_optimizers", "_train_epoch"}
_SETTINGS = {"n_critics", "policy_lr", "reward_scale", "target_kl", "value_lr", "weight_decay"}
_SETTINGS |= {"dataset", "policy_delay", "precision", "value_dropout"}
#: The exceptions: these classes have had these names since they were first released.
_RELEASED = {"loss": {"BC"}, "value_lr": {"SVG1", "TRPO", "VPG"}}
_RELEASED |= {"policy_delay": {"CQL", "CrossQ", "TD3", "TQC"}}
#: A method that mentions one of these names may take a gradient step.
_LEARNING = {*_HOOKS, *_TOOLS, "apply", "apply_gradients", "backend", "backward", "step"}

#: Functions that only forward an attribute access, and so are skipped to find who made it.
_FORWARDERS = {"__get__", "__set__", "__setattr__", "_assign_setting", "get_attribute"}
#: Marks a namesake that only instances have. It is a string so that it survives pickling.
_ABSENT = "_namesake_absent"


class Namesake:
    """A descriptor that gives the user's code the user's member, and the library's code ours.

    Stored pickles call this by its full name, so it must stay here.
    """

    def __init__(self, name: str, own: object) -> None:
        self.name, self.own = name, own

    def __get__(self, instance: object, cls: type) -> object:
        held = {} if instance is None else vars(instance)
        if not _is_used_by_library():
            if self.name in held:
                return held[self.name]
            if not (isinstance(self.own, str) and self.own == _ABSENT):
                return _bind(self.own, instance, cls)
        if (key := f"_library_{self.name}") in held:
            return held[key]
        return _bind(_library_member(cls, self.name), instance, cls)

    def __set__(self, instance: object, value: object) -> None:
        is_ours = _is_used_by_library() or self._is_our_argument(type(instance))
        vars(instance)[f"_library_{self.name}" if is_ours else self.name] = value

    def _is_our_argument(self, cls: type) -> bool:
        """Whether a subclass's generated constructor is assigning our `precision`."""
        is_ours = self.name == "precision" and not _is_users_field(cls, self.name)
        return is_ours and bytecode.is_generated(_caller().f_code)


@cached_by_class
def separate_namesakes(cls: type) -> None:
    """Put a `Namesake` in place of each of the user's members that has our name by chance."""
    code = _UsersCode(cls)
    names = {*code.members, *users_names(cls)} & {*_HOOKS, *_TOOLS, *_PRIVATE, *_SETTINGS}
    for name in sorted(name for name in names if _is_new_in(cls, name)):
        if is_namesake(cls, name) or not (reason := code.why_own(name)):
            continue
        setattr(cls, name, Namesake(name, code.members.get(name, _ABSENT)))
        if name not in _PRIVATE:
            kind = "setting" if name in _SETTINGS else "method"
            warn_caller(
                f"{cls.__name__}.{name} is taken for your own, and not for the algorithm's {kind} "
                f"of that name, because {reason}. The algorithm goes on without it. If that is "
                "what you want, rename yours. See 'Changing an algorithm' in the manual."
            )


def is_namesake(cls: type, name: str) -> bool:
    return isinstance(vars(cls).get(name), Namesake)


class _UsersCode:
    """What the user's classes among the bases of an algorithm define and use."""

    def __init__(self, cls: type) -> None:
        self._cls = cls
        self._bases = [base for base in cls.__mro__ if package_of(base) != "garage_lite"]
        self._definitions = [
            (name, member.own if isinstance(member, Namesake) else member)
            for base in reversed(self._bases)
            for name, member in vars(base).items()
        ]
        self.members = dict(self._definitions)

    def why_own(self, name: str) -> str | None:
        """Why the member is taken for a namesake, or None if it is meant to override ours."""
        member = self.members.get(name)
        if name in _PRIVATE:
            return "it is private"
        if name == "precision":  # It may well mean a tolerance or a number of digits.
            is_own = self._defines(name) and not self._means_our_precision()
            return "your class sets it, and never to 'bfloat16'" if is_own else None
        if name in ("dataset", "policy_delay", "value_dropout"):  # Newer than the hooks.
            is_own = self._defines(name) and self._is_applied(name)
            return "your class both sets and reads it" if is_own else None
        if name in _SETTINGS:
            is_own = self._is_applied(name) and not any(map(self._overrides, _HOOKS))
            return "your class both sets and reads it" if is_own else None
        if name in users_names(self._cls):
            return "your class assigns it"
        if not isinstance(member, types.FunctionType):
            is_method = isinstance(member, staticmethod | classmethod) or callable(member)
            return None if is_method else "it is no method"
        if self._calls_super(name):
            return None
        if not _takes_arguments_of(member, _library_member(self._cls, name)):
            signature = inspect.signature(_library_member(self._cls, name))
            return f"it does not take the arguments ({', '.join(signature.parameters)})"
        if self._is_called_by_own_loop(name):
            return "your train or learn calls it"
        if name == "update" and not self._may_learn(member):
            return "it takes no gradient step"
        return None

    def _may_learn(self, update: types.FunctionType) -> bool:
        """Whether the user's `update` looks like the hook, by its argument's name or its calls."""
        argument = [*inspect.signature(update).parameters][1]
        is_meant = argument in ("samples", "stages", "env_step", "args") or argument[0] == "_"
        return is_meant or not self._used_by(["update"]).isdisjoint(_LEARNING)

    def _overrides(self, hook: str) -> bool:
        return hook in self.members and _is_new_in(self._cls, hook) and not self.why_own(hook)

    def _is_applied(self, setting: str) -> bool:
        """Whether the class declares the setting and reads it, and does not pass it on to us."""
        constructors = self._code_of(["__init__", "__post_init__"])
        is_declared = setting in self.members or any(
            setting in bytecode.attributes_assigned(code) for code in constructors
        )
        keywords = (each for code in constructors for each in code.co_consts if type(each) is tuple)
        is_passed_on = any(setting in each for each in keywords)
        steps = (
            step
            for code in self._code_of(self.members.keys() - {"__eq__", "__repr__"})
            for part in bytecode.nested(code)
            for step in dis.get_instructions(part)
        )
        is_read = any(step.opname == "LOAD_ATTR" and step.argval == setting for step in steps)
        return is_declared and is_read and not is_passed_on

    def _defines(self, name: str) -> bool:
        """Whether the user's code declares or assigns the name, outside generated constructors."""
        members = (member for _, member in self._definitions)
        functions = (m.fset if isinstance(m, property) else m for m in members)
        codes = (f.__code__ for f in functions if isinstance(f, types.FunctionType))
        written = (code for code in codes if not bytecode.is_generated(code))
        is_assigned = any(name in bytecode.attributes_assigned(code) for code in written)
        return is_assigned or name in self.members or _is_users_field(self._cls, name)

    def _means_our_precision(self) -> bool:
        """Whether the user's code mentions "bfloat16", or passes `precision` as a keyword."""
        codes = (part for code in self._code_of(self.members) for part in bytecode.nested(code))
        values = [each for code in codes for each in code.co_consts]
        values += [self.members.get("precision"), *self._defaults()]
        keywords = (each for each in values if type(each) is tuple)
        is_passed_on = any("precision" in each for each in keywords if all(map(_is_text, each)))
        return is_passed_on or "bfloat16" in filter(_is_text, values)

    def _defaults(self) -> list[object]:
        functions = (f for _, f in self._definitions if isinstance(f, types.FunctionType))
        return [
            default
            for function in functions
            for default in (
                *(function.__defaults__ or ()),
                *(function.__kwdefaults__ or {}).values(),
            )
        ]

    def _calls_super(self, name: str) -> bool:
        """Whether the user's method calls the library's method of the same name."""
        used = bytecode.names_used(self._code_of([name])[0])
        ways = {"super", *(base.__name__ for base in self._cls.__mro__)}
        return name in used and not ways.isdisjoint(used)

    def _is_called_by_own_loop(self, name: str) -> bool:
        used = self._used_by(["train", "learn"])
        # A loop that calls hooks which it inherits was written after the hooks existed. The names
        # `sample` and `update` are too common to be evidence of that.
        inherited = (used & _HOOKS) - {*self.members, "sample", "update"}
        return name in used and not any(_is_new_in(self._cls, hook) for hook in inherited)

    def _used_by(self, methods: Iterable[str]) -> set[str]:
        """The names that these methods use, directly or through the user's helpers."""
        waiting, used = set(methods), set[str]()
        while waiting:
            for code in self._code_of([waiting.pop()]):
                new = bytecode.names_used(code) - used
                used |= new
                waiting |= new - _HOOKS
        return used

    def _code_of(self, names: Iterable[str]) -> list[types.CodeType]:
        wanted = set(names)
        members = (member for name, member in self._definitions if name in wanted)
        return [each.__code__ for each in members if isinstance(each, types.FunctionType)]


def _is_text(value: object) -> bool:
    return isinstance(value, str)


def _is_used_by_library() -> bool:
    return str(_caller().f_globals.get("__name__")).startswith("garage_lite.algos.")


def _caller() -> types.FrameType:
    """The frame of the code that is reading or assigning a `Namesake`."""
    frame = sys._getframe(2)
    while frame.f_back and frame.f_code.co_name in _FORWARDERS:
        frame = frame.f_back
    return frame


def _is_users_field(cls: type, name: str) -> bool:
    bases = (base for base in cls.__mro__ if package_of(base) != "garage_lite")
    declaring = (base for base in bases if "__dataclass_fields__" in vars(base))
    return any(name in inspect.get_annotations(base) for base in declaring)


def _is_new_in(cls: type, name: str) -> bool:
    """Whether the library's bases of the class have this name, and did not when first released."""
    ours = [base for base in cls.__mro__ if package_of(base) == "garage_lite"]
    is_released = not _RELEASED.get(name, set()).isdisjoint(base.__name__ for base in ours)
    return any(name in vars(base) for base in ours) and not is_released


def _library_member(cls: type, name: str) -> Any:
    ours = (base for base in cls.__mro__ if package_of(base) == "garage_lite")
    return next(vars(base)[name] for base in ours if name in vars(base))


def _bind(member: Any, instance: object, cls: type) -> object:
    """What reading a class member through the instance gives, such as a bound method."""
    return member.__get__(instance, cls) if hasattr(type(member), "__get__") else member


def _takes_arguments_of(function: types.FunctionType, ours: types.FunctionType) -> bool:
    parameters = inspect.signature(ours).parameters.values()
    needed = [p for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD and p.default is p.empty]
    try:
        inspect.signature(function).bind(*needed)
    except TypeError:
        return False
    return True
