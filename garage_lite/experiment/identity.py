"""Fingerprints of the parts of a run that config.json can only name, such as a lambda.

Plots use them to tell whether two runs had the same code. Runs that differ only in their seeds must
get equal fingerprints, so these leave out seeds, weights, and whatever an episode changes.
"""

import contextlib
import functools
import hashlib
import os
import types
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from garage_lite.algos.trainable import (
    AlgorithmLike,
    Trainable,
    named_arguments,
    settings_in_effect,
)
from garage_lite.core import Configurable, EnvSpec, bytecode, modules
from garage_lite.core.fingerprint import SCALARS, fingerprint
from garage_lite.core.sources import is_in_library
from garage_lite.envs import chain, parameters
from garage_lite.experiment.run import Run
from garage_lite.spaces import Space

#: The entry of config.json that holds the fingerprints.
FINGERPRINTS = "fingerprints"

# Limits on the work for one part, which may refer to a whole data set.
_MAX_DEPTH = 12
_MAX_VALUES = 20_000
_MAX_ITEMS = 200


def fingerprints(run: Run, entries: Mapping[str, object]) -> dict[str, str]:
    """A fingerprint for each part and each config entry that its name does not fully describe."""
    parts = {"algo": _algorithm_as_dict(run.algo), "env": run.sampler.env, "eval_env": run.eval_env}
    identities = {name: _Identity(part) for name, part in {**entries, **parts}.items()}
    return {name: each.fingerprint for name, each in identities.items() if each.has_unnamed_parts}


def is_seed(name: object) -> bool:
    """Whether a name is that of a seed, such as `seed` or `env_seed`, but not `seed_steps`."""
    return str(name).lower().rpartition("_")[2] == "seed"


class _Identity:
    """Walks one part of a run, reduces it to plain data, and hashes that.

    Attributes:
        has_unnamed_parts: Whether it holds a function or an object whose name says too little.
    """

    def __init__(self, part: object) -> None:
        self.has_unnamed_parts = False
        self._n_left = _MAX_VALUES
        self._ids_being_read: set[int] = set()
        text = repr(self._read(part))
        self.fingerprint = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]

    def _read(self, value: object, mentioned: frozenset[object] = frozenset()) -> object:
        """A value as plain data.

        Args:
            mentioned: The names and texts in the code of the function that refers to the value.
        """
        self._n_left -= 1
        if isinstance(value, (*SCALARS, np.ndarray, os.PathLike, Space)):
            self.has_unnamed_parts |= isinstance(value, np.ndarray)
            return fingerprint(value)
        if (
            id(value) in self._ids_being_read
            or len(self._ids_being_read) > _MAX_DEPTH
            or self._n_left < 0
        ):
            return type(value).__name__
        self._ids_being_read.add(id(value))
        try:
            return self._contents(value, mentioned)
        except Exception:  # An object's own code may raise anything.
            self.has_unnamed_parts = True
            return fingerprint(value)
        finally:
            self._ids_being_read.remove(id(value))

    def _contents(self, value: object, mentioned: frozenset[object]) -> object:
        match value:
            case list() | tuple() | Mapping() if len(value) > _MAX_ITEMS:
                return fingerprint(value)
            case list() | tuple():
                return [self._read(item, mentioned) for item in value]
            case Mapping():
                return self._entries(value, mentioned)
            case EnvSpec():
                return repr(value)
            case types.ModuleType() | types.BuiltinFunctionType() | np.ufunc():
                return value.__name__
            case type():
                return self._class(value)
            case types.FunctionType():
                return self._function(value)
            case Trainable():
                return self._read(_algorithm_as_dict(value))
            case Configurable():
                return self._configurable(value)
        self.has_unnamed_parts = True
        if isinstance(value, functools.partial):
            return self._read([value.func, value.args, value.keywords])
        if isinstance(value, types.MethodType):
            return self._read([value.__func__, value.__self__])
        if modules.backend_of(value) is not None:
            return [self._layer(each) for each in (value, *modules.members(value).values())]
        if isinstance(value, VectorEnv):
            makers = getattr(value.unwrapped, "env_fns", [])[:_MAX_ITEMS]
            return [self._layer(each) for each in chain.layers(value)], self._read(makers)
        if chain.is_env(value):
            return self._env(value)
        if attributes := chain.attributes(value):
            wanted = {
                k: v if k in mentioned else _without_weights(v) for k, v in attributes.items()
            }
            return self._class(type(value)), self._entries(wanted, mentioned)
        return type(value).__qualname__, fingerprint(_without_weights(value))

    def _entries(
        self, table: Mapping[Any, Any], mentioned: frozenset[object] = frozenset()
    ) -> object:
        """Code that reads `args.length` or `config["length"]` depends on that entry alone."""
        keys = [key for key in table if key in mentioned] or list(table)
        entries = ((key, table[key]) for key in sorted(keys, key=str) if not is_seed(key))
        return [(fingerprint(key), self._read(value, mentioned)) for key, value in entries]

    def _configurable(self, value: Configurable) -> object:
        had_unnamed_parts, self.has_unnamed_parts = self.has_unnamed_parts, False
        found = [self._class(type(value)), self._entries(value.arguments())]
        # An env that a function made is also described by its layers.
        if self.has_unnamed_parts and chain.is_env(value):
            found.append(self._env(value))
        self.has_unnamed_parts |= had_unnamed_parts
        return found

    def _class(self, cls: type) -> object:
        """A class's name. One that a function defines may vary, so it also gets its members."""
        if "<locals>" not in cls.__qualname__:
            return cls.__qualname__
        self.has_unnamed_parts = True
        own = {k: v for k, v in vars(cls).items() if callable(v) or not k.startswith("_")}
        return cls.__qualname__, self._entries(own)

    def _function(self, function: types.FunctionType) -> object:
        code, name = function.__code__, function.__qualname__
        is_users = not is_in_library(code.co_filename)
        if not is_users and "<" not in name:
            return function.__module__, name
        self.has_unnamed_parts = True
        variables = _outer_variables(function, bytecode.globals_read(code) if is_users else ())
        texts = (c for part in bytecode.nested(code) for c in part.co_consts if isinstance(c, str))
        mentioned = frozenset([*bytecode.names_used(code), *texts])
        # A function that appends is taken to keep logs in its lists, which grow from run to run.
        if "append" in mentioned:
            variables = {key: value for key, value in variables.items() if type(value) is not list}
        values = [(key, self._read(value, mentioned)) for key, value in sorted(variables.items())]
        return fingerprint(code), values

    def _env(self, env: Any) -> object:
        """The classes and parameters of an env's layers, which show how it was configured."""
        layers = list(chain.layers(env))
        classes = [type(layer) for layer in layers]
        varying = [parameters.assigned_in_episodes(c) | parameters.maybe_drawn(c) for c in classes]
        return [self._class(cls) for cls in classes], [
            (path, self._read(each.value) if callable(each.value) else each.text)
            for path, each in sorted(parameters.read(env).items())
            if path[2] not in varying[int(path[0])] and not any(map(is_seed, path[2:]))
        ]

    def _layer(self, member: object) -> object:
        """A layer's kind and its numbers and flags, or a variable's shape."""
        attributes = chain.attributes(member).items()
        numbers = {k: v for k, v in attributes if isinstance(v, int | float) and k[0] != "_"}
        shape = tuple(getattr(member, "shape", ()))
        return type(member).__qualname__, shape, self._entries({} if shape else numbers)


def _outer_variables(
    function: types.FunctionType, global_names: Iterable[str]
) -> dict[str, object]:
    """A function's defaults, and the globals and closure variables that it reads."""
    code, scope = function.__code__, function.__globals__
    found = {name: scope[name] for name in global_names if name in scope and name[:2] != "__"}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # The cell is empty.
            found[name] = cell.cell_contents
    positional = reversed(code.co_varnames[: code.co_argcount])
    found.update(zip(positional, reversed(function.__defaults__ or ()), strict=False))
    found.update(function.__kwdefaults__ or {})
    return {name: value for name, value in found.items() if not is_seed(name)}


def _algorithm_as_dict(algorithm: AlgorithmLike | Trainable) -> dict[str, object]:
    settings = {**named_arguments(algorithm), **settings_in_effect(algorithm)}
    return {"class": type(algorithm), "policy": algorithm.policy, **settings}


def _without_weights(value: Any) -> object:
    """An array or a tensor as its shape, since it usually holds weights. Other values stay."""
    is_array = hasattr(type(value), "__array__") and not isinstance(value, np.generic)
    return tuple(value.shape) if is_array else value
