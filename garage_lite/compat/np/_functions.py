"""garage's helpers for arrays, and for dicts of arrays that may be nested."""

import functools
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from garage_lite.core.tree import Tree
from garage_lite.functional import discounted_returns

#: A dict whose values are arrays, or further dicts of arrays.
Entries: TypeAlias = dict[str, Any]

#: An array with at least one axis, or a list of its rows.
Rows: TypeAlias = np.ndarray | Sequence[Any]

#: NumPy's name for each of garage's modes.
_PADDING_MODES: dict[str, Literal["constant", "edge"]] = {"zero": "constant", "last": "edge"}


def discount_cumsum(x: ArrayLike, discount: float) -> np.ndarray:
    """y[t] = x[t] + discount * y[t + 1], along the first axis."""
    values = np.asarray(x, np.float64)
    return discounted_returns(values, float(discount)) if values.size else values


def explained_variance_1d(
    ypred: np.ndarray, y: np.ndarray, valids: np.ndarray | None = None
) -> float:
    """1 - Var(y - ypred) / Var(y), over the entries that `valids` flags.

    For a constant `y` it is 1 if the prediction is constant too, and otherwise 0.
    """
    predictions, targets = np.asarray(ypred), np.asarray(y)
    if valids is not None:
        is_valid = np.asarray(valids, bool)
        predictions, targets = predictions[is_valid], targets[is_valid]
    if (predictions.ndim, targets.ndim) != (1, 1):
        raise ValueError(
            f"ypred and y have the shapes {predictions.shape} and {targets.shape}: pass vectors, "
            "or flag their entries with valids."
        )
    variance = targets.var()
    if variance <= 1e-8:
        return float(predictions.var() == 0)
    return float(1 - (targets - predictions).var() / (variance + 1e-8))


def rrse(actual: np.ndarray, predicted: np.ndarray) -> float:
    """The root relative squared error: the error's norm, over that of predicting the mean."""
    return float(np.linalg.norm(actual - predicted) / np.linalg.norm(actual - np.mean(actual)))


def sliding_window(t: np.ndarray, window: int, smear: bool = False) -> np.ndarray:
    """Runs of `window` consecutive rows, starting at each of the first `len(t) - window` rows.

    With `smear`, or if the window is all of `t`, the last run is repeated to make `len(t)`.
    """
    if window > len(t):
        raise ValueError(f"A window of {window} does not fit into {len(t)} rows: make it shorter.")
    n_distinct = max(len(t) - window, 1)
    n_runs = len(t) if smear or window == len(t) else n_distinct
    starts = np.minimum(np.arange(n_runs), n_distinct - 1)
    return t[starts[:, None] + np.arange(window)]


def flatten_tensors(tensors: Sequence[ArrayLike]) -> np.ndarray:
    """All the numbers of the arrays, in one vector."""
    return np.concatenate(tensors, axis=None) if len(tensors) else np.zeros(0)


def unflatten_tensors(
    flattened: np.ndarray, tensor_shapes: Sequence[Sequence[int]]
) -> list[np.ndarray]:
    """The inverse of `flatten_tensors`."""
    rest = np.asarray(flattened)
    needed = sum(map(math.prod, tensor_shapes))
    if len(rest) != needed:
        raise ValueError(f"These shapes take {needed} numbers, but {len(rest)} were given.")
    tensors = []
    for shape in tensor_shapes:
        head, rest = np.split(rest, [math.prod(shape)])
        tensors.append(head.reshape(shape))
    return tensors


def pad_tensor(x: ArrayLike, max_len: int, mode: str = "zero") -> np.ndarray:
    """Lengthen the first axis to `max_len`, with zeros or, in the mode "last", the last row."""
    array = np.asarray(x)
    if mode not in _PADDING_MODES:
        raise ValueError(f"mode must be 'zero' or 'last', not {mode!r}.")
    if len(array) > max_len:
        raise ValueError(f"{len(array)} rows do not fit into max_len={max_len}: raise it.")
    widths = [(0, max_len - len(array))] + [(0, 0)] * (array.ndim - 1)
    return np.pad(array, widths, _PADDING_MODES[mode])


def pad_tensor_n(xs: Sequence[Rows], max_len: int) -> np.ndarray:
    """Pad each array with zeros to `max_len` rows, and stack them."""
    lengths = [len(x) for x in xs]
    if max(lengths) > max_len:
        raise ValueError(f"{max(lengths)} rows do not fit into max_len={max_len}: raise it.")
    return pad_batch_array(_concatenate(xs), lengths, max_len)


def pad_tensor_dict(tensor_dict: Entries, max_len: int, mode: str = "zero") -> Entries:
    """`pad_tensor` for every entry."""
    return map_entries(functools.partial(pad_tensor, max_len=max_len, mode=mode), tensor_dict)


def pad_batch_array(
    array: np.ndarray, lengths: ArrayLike, max_length: int | None = None
) -> np.ndarray:
    """Turn episodes that follow one another into (episode, time, ...), with zeros after each."""
    sizes = np.asarray(lengths)
    if sizes.sum() != len(array):
        raise ValueError(f"The array has {len(array)} rows, but lengths sum to {sizes.sum()}.")
    width = longest = sizes.max()
    if max_length is not None and math.isfinite(max_length):
        width = max(longest, int(max_length))
        if longest > max_length:
            warnings.warn(
                f"An episode has {longest} steps, so the result has a longer length than "
                f"requested ({max_length}).",
                stacklevel=2,
            )
    padded = np.zeros_like(array, shape=(len(sizes), width, *array.shape[1:]))
    padded[np.arange(width) < sizes[:, None]] = array
    return padded


def stack_tensor_dict_list(tensor_dict_list: Sequence[Entries]) -> Entries:
    """One dict whose arrays have a row for each dict. Rows of unequal shapes become objects."""
    return join_entries(stack_values, tensor_dict_list)


def stack_and_pad_tensor_dict_list(tensor_dict_list: Sequence[Entries], max_len: int) -> Entries:
    """One dict whose arrays have the shape (dict, max_len, ...)."""
    return join_entries(functools.partial(pad_tensor_n, max_len=max_len), tensor_dict_list)


def concat_tensor_dict_list(tensor_dict_list: Sequence[Entries]) -> Entries:
    """One dict whose arrays have the rows of all the dicts' arrays."""
    return join_entries(_concatenate, tensor_dict_list)


def truncate_tensor_dict(tensor_dict: Entries, truncated_len: int) -> Entries:
    """The first rows of every entry."""
    return slice_nested_dict(tensor_dict, 0, truncated_len)


def slice_nested_dict(dict_or_array: Tree, start: int, stop: int) -> Tree:
    """The rows from `start` up to `stop`, of an array or of every entry."""
    return map_entries(lambda rows: rows[start:stop], dict_or_array)


def map_entries(function: Callable[[np.ndarray], np.ndarray], entries: Tree) -> Tree:
    """Apply a function to an array, or to every array of a nested dict.

    Unlike `tree.map_leaves`, it takes a list for an array, as garage does.
    """
    if isinstance(entries, Mapping):
        return {key: map_entries(function, value) for key, value in entries.items()}
    return function(entries)


def join_entries(join: Callable[[list[Tree]], np.ndarray], dicts: Sequence[Tree]) -> Tree:
    """For each key of the first dict, join the values of all dicts. A missing one is []."""
    if not isinstance(dicts[0], Mapping):
        return join(list(dicts))
    return {
        key: join_entries(join, [each[key] if key in each else [] for each in dicts])  # noqa: SIM401
        for key in dicts[0]
    }


def stack_values(values: Sequence[object]) -> np.ndarray:
    """An array with a row for each value, which holds objects if their shapes differ."""
    try:
        return np.array(values)
    except ValueError:
        return np.fromiter(values, object, len(values))


def _concatenate(parts: Sequence[Rows]) -> np.ndarray:
    """Concatenate, skipping empty parts, which may have the wrong shape and dtype."""
    return np.concatenate([part for part in parts if len(part)] or parts)
