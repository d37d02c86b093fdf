"""What a rehearsal finds out about one env."""

import contextlib
import io
import time
import types
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from garage_lite.core import StateError, seeding
from garage_lite.envs import chain, code, contents, views
from garage_lite.envs.gym_env import GymEnv
from garage_lite.envs.rehearsal import comparing
from garage_lite.envs.rehearsal.cloning import NotIsolatedError, is_tensor
from garage_lite.envs.rehearsal.isolation import Sandbox
from garage_lite.envs.state import OwnStateError

_STEPS_BEFORE, _STEPS_AFTER = 11, 24
#: The time allowed for the steps before the restore, and again for those after it.
_SECONDS = 0.1
#: Pickling more than this would take too much of a second.
_MOST_BYTES = 2**26


class Verdict(NamedTuple):
    """What to tell the user. Both are None if all is well.

    Attributes:
        fault: What will go wrong when the run resumes.
        unchecked: Why the env could not be tried.
    """

    fault: str | None = None
    unchecked: str | None = None


def rehearse(env: GymEnv) -> Verdict:
    """Take the env's state, and if it is safe, restore a copy from another and step both.

    The env itself is neither reset nor stepped, and no other is made by its function or class.
    """
    parts = {"".join(route): value for route, value in contents.of_layers(chain.layers(env))}
    name = type(base := chain.base_env(env)).__name__
    if is_too_large(env):
        return Verdict(unchecked=f"{name} is too large to try it.")
    with seeding.preserved(), warnings.catch_warnings(action="ignore"):
        if fault := why_unsaved(env.get_state) or _lost_views_warning(parts):
            return Verdict(fault)
        if not any(map(_is_users, [*chain.layers(env), *parts.values()])):
            return Verdict()
        try:
            return Verdict(_try_copies(Sandbox(env)))
        except (NotIsolatedError, RecursionError) as reason:
            unchecked = f"No copy of {name} was stepped, since {reason}."
        except Exception as error:  # Random actions may be illegal. Training shows real faults.
            unchecked = f"A copy of {name} raised {error!r}."
    return Verdict(unchecked=unchecked if _is_users(base) else None)


def is_too_large(env: object) -> bool:
    return sum(array.nbytes for _, array in views.arrays_in(chain.layers(env))) > _MOST_BYTES


def why_unsaved(get_state: Callable[[], object], *, is_started: bool = False) -> str | None:
    """The warning to give if the state cannot be taken, or None.

    An error from the env's own `get_state` counts only once the env has been reset (`is_started`).
    """
    try:
        get_state()
    except StateError as error:
        if is_started or not isinstance(error, OwnStateError):
            return f"A resumed run will start new episodes. {error}"
    return None


def _try_copies(sandbox: Sandbox) -> str | None:
    undo = sandbox.checkpoint()
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            env, other = sandbox.new_copy(), sandbox.new_copy()
            env.reset(seed=0)
            actions = comparing.random_actions(env, _STEPS_BEFORE, seed=0)
            comparing.play(env, actions, time.monotonic() + _SECONDS)
            if fault := why_unsaved(env.get_state, is_started=True):
                return fault
            # A snapshot holds a script's or a local class with all that its functions enclose.
            kind = type(chain.base_env(env))
            is_stored = kind.__module__ == "__main__" or "<locals>" in kind.__qualname__
            loss = comparing.find_loss(
                env,
                other,
                _STEPS_AFTER,
                checkpoint=lambda: sandbox.checkpoint(with_closures=is_stored),
                seconds=_SECONDS,
            )
    except StateError as error:
        return f"A resumed run will start new episodes. {error}"
    finally:
        undo()
    return None if loss is None else str(loss)


def _lost_views_warning(parts: dict[str, Any]) -> str | None:
    """A warning if parts share memory now, but will not after a restore.

    Only plain arrays of numbers come back as views.
    """
    arrays = {name: part for name, part in parts.items() if isinstance(part, np.ndarray)}
    odd = {name for name, array in arrays.items() if not views.can_be_placed(array)}
    for name, part in parts.items():
        if is_tensor(part):
            with contextlib.suppress(Exception):  # It is on a GPU, or of a type that NumPy lacks.
                arrays[name] = part.detach().numpy()
                odd.add(name)
    names = {id(array): name for name, array in arrays.items()}
    for _, members in views.sharing(arrays.values()) if odd else ():
        if not odd.isdisjoint(group := [names[id(array)] for array in members]):
            return (
                f"{' and '.join(group[:2])} share memory, and will not after a restore. Use plain "
                "NumPy arrays of numbers, or take the view where it is needed."
            )
    return None


def _is_users(value: object) -> bool:
    definition = value if isinstance(value, types.FunctionType) else type(value)
    is_known = code.is_known(code.module_of(definition))
    return not is_known and code.package_of(definition) not in ("numpy", "akro")
