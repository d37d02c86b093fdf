"""Reads the pickle that `VecNormalize.save` writes."""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from garage_lite.core import StorageError

# A `_StandIn` replaces each class of these packages. Only the objects' attributes are needed, so
# the packages need not be installed.
_STOOD_IN_FOR = ("stable_baselines3.", "gym.", "gymnasium.", "numpy.random")


class Moments(NamedTuple):
    mean: np.ndarray
    std: np.ndarray
    n_samples: float


class Normalization(NamedTuple):
    """The moments of each normalised part of the observation, and where the result is clipped."""

    moments: Mapping[str | None, Moments]
    limit: float


class _StandIn:
    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        vars(self).update(state if isinstance(state, dict) else {})


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> object:
        return _StandIn if module.startswith(_STOOD_IN_FOR) else super().find_class(module, name)


def read_normalization(path: Path, *, allow_pickle: bool) -> Normalization | None:
    """The statistics of the observations, or None if only rewards were normalised."""
    if not allow_pickle:
        raise StorageError(
            f"{path} is a pickle, which could do anything when it is opened. If you trust its "
            "source, pass allow_pickle=True (--allow-pickle)."
        )
    try:
        with path.open("rb") as file:
            stored = _Unpickler(file).load()
        if not stored.norm_obs:
            return None
        parts = stored.obs_rms if isinstance(stored.obs_rms, dict) else {None: stored.obs_rms}
        moments = {
            key: Moments(part.mean, np.sqrt(part.var + stored.epsilon), part.count)
            for key, part in parts.items()
        }
        return Normalization(moments, float(stored.clip_obs))
    except OSError as error:
        raise StorageError(f"Cannot read {path}: {error}.") from None
    except Exception as error:  # Unpickling may raise anything.
        raise StorageError(
            f"{path} is damaged, or is not what VecNormalize.save writes: {error!r}."
        ) from error
