"""Checks of the arrays that a batch is built from."""

import numpy as np

from garage_lite import spaces
from garage_lite.core import tree
from garage_lite.core.protocols import Info


def check_array(name: str, value: object) -> None:
    if not isinstance(value, np.ndarray) or not value.ndim:
        raise ValueError(
            f"{name} is not of type numpy.ndarray with at least one axis: it is {value!r:.40}."
        )


def check_rows(name: str, array: np.ndarray, n_rows: int, counted: str) -> None:
    """Require `n_rows` rows. `counted` says what they stand for in the error, such as "rewards"."""
    check_array(name, array)
    if len(array) != n_rows:
        raise ValueError(
            f"{name} has batch size {len(array)}, but needs a row for each of the {n_rows} "
            f"{counted}."
        )


def check_vector(name: str, array: np.ndarray, kinds: str, content: str) -> None:
    """Require one axis, and a dtype whose NumPy `kind` letter is in `kinds`."""
    check_array(name, array)
    if array.ndim != 1:
        raise ValueError(f"{name} has shape {array.shape}, but must be a vector of {content}.")
    if array.dtype.kind not in kinds:
        raise ValueError(f"{name} has dtype {array.dtype}, but must hold {content}.")


def check_infos(name: str, infos: Info, n_rows: int, counted: str) -> None:
    """Require `n_rows` rows in each entry. Nested dicts are not checked."""
    for key, entry in infos.items():
        if not isinstance(entry, dict):
            check_rows(f"Entry {key!r} in {name}", entry, n_rows, counted)


def check_space(name: str, rows: np.ndarray, space: spaces.Space) -> None:
    if not fits(rows, space):
        raise ValueError(f"Each {name} has shape {rows.shape[1:]}, which does not fit {space}.")


def fits(rows: np.ndarray, space: spaces.Space) -> bool:
    """Whether a row has as many numbers as a value of the space, shaped or flattened."""
    if rows.dtype == object or not len(rows):
        return True
    size = rows[0].size
    return size == space.flat_dim or size == sum(part.size for part in tree.leaves(space.zeros()))
