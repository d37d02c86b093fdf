"""garage's helpers for arrays, and for dicts of arrays that may be nested."""

import functools
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from garage_lite.functional import discounted_returns

Entries = dict[str, Any]

_PADDING_MODES = {"zero": "constant", "last": "edge"}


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
    chosen = ... if valids is None else np.asarray(valids, bool)
    predictions, targets = np.asarray(ypred)[chosen], np.asarray(y)[chosen]
    if (predictions.ndim, targets.ndim) != (1, 1):
        raise ValueError(
            f"ypred and y have the shapes {predictions.shape} and {targets.shape}: pass vectors, "
            "or flag their entries with valids."
        )
    if (variance := targets.var()) <= 1e-8:
        return float(predictions.var() == 0)
    return float(1 - (targets - predictions).var() / (variance + 1e-8))


def rrse(actual: np.ndarray, predicted: np.ndarray) -> float:
    """The root of the squared error, relative to that of always predicting the mean."""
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
    """All their numbers in one vector."""
    return np.concatenate(tensors, axis=None) if len(tensors) else np.zeros(0)


def unflatten_tensors(
    flattened: np.ndarray, tensor_shapes: Sequence[Sequence[int]]
) -> list[np.ndarray]:
    """The inverse of `flatten_tensors`."""
    rest, tensors = np.asarray(flattened), []
    if len(rest) != (needed := sum(map(math.prod, tensor_shapes))):
        raise ValueError(f"These shapes take {needed} numbers, but {len(rest)} were given.")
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
    return np.pad(array, widths, _PADDING_MODES[mode])  # type: ignore[call-overload]


def pad_tensor_n(xs: Sequence[ArrayLike], max_len: int) -> np.ndarray:
    """Pad each with zeros, and stack them. An empty one becomes all zeros."""
    lengths = [len(x) for x in xs]  # type: ignore[arg-type]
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


def slice_nested_dict(dict_or_array: Any, start: int, stop: int) -> Any:
    """The rows from `start` up to `stop`, of an array or of every entry."""
    return map_entries(lambda rows: rows[start:stop], dict_or_array)


def map_entries(function: Callable[[Any], Any], entries: Any) -> Any:
    """As `tree.map_leaves`, but only dicts are branches, since garage takes a list for an array."""
    if isinstance(entries, Mapping):
        return {key: map_entries(function, value) for key, value in entries.items()}
    return function(entries)


def join_entries(join: Callable[[list[Any]], Any], dicts: Sequence[Any]) -> Any:
    """Join the values under each key of the first dict. A dict that lacks it gives no rows."""
    if not isinstance(dicts[0], Mapping):
        return join(list(dicts))
    return {
        key: join_entries(join, [each[key] if key in each else [] for each in dicts])  # noqa: SIM401
        for key in dicts[0]
    }


def stack_values(values: Sequence[Any]) -> np.ndarray:
    """An array with a row for each value, which holds objects if their shapes differ."""
    try:
        return np.array(values)
    except ValueError:
        return np.fromiter(values, object, len(values))


def _concatenate(parts: Sequence[Any]) -> np.ndarray:
    """An empty list is left out, since it has neither the shape nor the dtype of the others."""
    return np.concatenate([part for part in parts if len(part)] or parts)
