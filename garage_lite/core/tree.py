"""Trees: arrays or tensors, alone or nested in dicts, tuples and lists."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

#: An array or a tensor, or dicts, tuples and lists of trees. Spaces decide the structure.
Tree: TypeAlias = Any

_BRANCHES = (dict, tuple, list)


def map_leaves(function: Callable[..., object], tree: Tree, *others: Tree) -> Tree:
    """Apply a function to the matching leaves of trees with one structure. None stays None."""
    if not isinstance(tree, _BRANCHES):
        return None if tree is None else function(tree, *others)
    if not others:
        return _map_one(function, tree)
    if isinstance(tree, dict):
        return {
            key: map_leaves(function, value, *[other[key] for other in others])
            for key, value in tree.items()
        }
    return _like(tree, [map_leaves(function, *group) for group in zip(tree, *others, strict=True)])


def _map_one(function: Callable[..., object], branch: Tree) -> Tree:
    """`map_leaves` for one tree. It is a plain loop for speed, since every update calls it."""
    is_dict = isinstance(branch, dict)
    mapped = []
    for value in branch.values() if is_dict else branch:
        if isinstance(value, _BRANCHES):
            mapped.append(_map_one(function, value))
        else:
            mapped.append(None if value is None else function(value))
    return dict(zip(branch, mapped, strict=True)) if is_dict else _like(branch, mapped)


def _like(sequence: Tree, values: Sequence[object]) -> Tree:
    """A list, tuple or named tuple of the same type as `sequence`, with these values."""
    return type(sequence)(*values) if hasattr(sequence, "_fields") else type(sequence)(values)


def named_leaves(tree: Tree, name: str = "") -> Iterator[tuple[str, Any]]:
    """Each leaf with its path, such as "observation/goal/0"."""
    if isinstance(tree, _BRANCHES):
        for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from named_leaves(value, f"{name}/{key}" if name else str(key))
    elif tree is not None:
        yield name, tree


def leaves(tree: Tree) -> list[Any]:
    """The tree's arrays or tensors in a flat list, without any None."""
    if not isinstance(tree, _BRANCHES):
        return [] if tree is None else [tree]
    found = []
    for value in tree.values() if isinstance(tree, dict) else tree:
        if isinstance(value, _BRANCHES):
            found += leaves(value)
        elif value is not None:
            found.append(value)
    return found


def with_leaves(tree: Tree, values: Iterable[object]) -> Tree:
    """A tree of the same structure that holds `values`, in the order of `leaves`."""
    remaining = iter(values)
    return map_leaves(lambda _: next(remaining), tree)


def length(tree: Tree) -> int:
    """The size of the leading axis."""
    return len(tree if isinstance(tree, np.ndarray) else leaves(tree)[0])


def index(tree: Tree, key: Any) -> Tree:
    """`leaf[key]` for every leaf."""
    if isinstance(tree, np.ndarray):
        return tree[key]
    return map_leaves(lambda leaf: leaf[key], tree)


def assign(tree: Tree, key: Any, values: Tree) -> None:
    """`leaf[key] = value` for every leaf."""
    if isinstance(tree, np.ndarray):
        tree[key] = values
    else:
        map_leaves(lambda leaf, value: leaf.__setitem__(key, value), tree, values)


def equal(first: Tree, second: Tree) -> bool:
    """By value. Lists equal tuples, and NaN equals NaN."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(equal(first[k], second[k]) for k in first)
    if isinstance(first, tuple | list) and isinstance(second, tuple | list):
        return len(first) == len(second) and all(map(equal, first, second))
    if any(isinstance(value, np.ndarray | float) for value in (first, second)):
        are_floats = all(np.asarray(value).dtype.kind == "f" for value in (first, second))
        return np.array_equal(first, second, equal_nan=are_floats)
    return bool(first == second)


def copy(tree: Tree) -> Tree:
    """A tree of the same structure, with a NumPy copy of each leaf."""
    return tree.copy("K") if type(tree) is np.ndarray else map_leaves(np.array, tree)


def stack(trees: Sequence[Tree], axis: int = 0) -> Tree:
    """`np.stack` of the matching leaves of several trees."""
    return map_leaves(lambda *arrays: np.stack(arrays, axis), *trees)


def concatenate(trees: Sequence[Tree], axis: int = 0) -> Tree:
    """`np.concatenate` of the matching leaves of several trees."""
    return map_leaves(lambda *arrays: np.concatenate(arrays, axis), *trees)


def merge_leading(tree: Tree) -> Tree:
    """Turn (time, env, ...) into (time * env, ...)."""
    return map_leaves(_merge_leading, tree)


def _merge_leading(leaf: np.ndarray) -> np.ndarray:
    shape = leaf.shape
    return leaf.reshape((math.prod(shape[:2]), *shape[2:]))
