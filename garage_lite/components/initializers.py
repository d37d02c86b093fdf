"""Initial weights by name, drawn in NumPy so that every back end starts alike."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from garage_lite.core import Backend, ConfigError, Tensor
from garage_lite.core.blueprint import is_rebuilding
from garage_lite.core.errors import unknown_name
from garage_lite.core.seeding import draw_seed

#: A name, a name with a gain such as "orthogonal:0.01", or one of the framework's initialisers.
Initializer: TypeAlias = str | Callable[..., Tensor]


def _orthogonal(rng: np.random.Generator, shape: tuple[int, ...], *fans: int) -> np.ndarray:
    rows, columns = shape[0], math.prod(shape[1:])
    q, r = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))
    q *= np.sign(np.diag(r))  # Makes the draw uniform over orthogonal matrices.
    return (q if rows >= columns else q.T).reshape(shape)


def _uniform(rng: np.random.Generator, shape: tuple[int, ...], variance: float) -> np.ndarray:
    return rng.uniform(-1, 1, shape) * math.sqrt(3 * variance)


_NAMED: dict[str, Callable[..., np.ndarray]] = {
    "zeros": lambda rng, shape, n_in, n_out: np.zeros(shape),
    "ones": lambda rng, shape, n_in, n_out: np.ones(shape),
    "orthogonal": _orthogonal,
    "fan_in_uniform": lambda rng, shape, n_in, n_out: _uniform(rng, shape, 1 / (3 * n_in)),
    "he_uniform": lambda rng, shape, n_in, n_out: _uniform(rng, shape, 2 / n_in),
    "he_normal": lambda rng, shape, n_in, n_out: rng.normal(0, (2 / n_in) ** 0.5, shape),
    "xavier_uniform": lambda rng, shape, n_in, n_out: _uniform(rng, shape, 2 / (n_in + n_out)),
    "xavier_normal": lambda rng, shape, n_in, n_out: rng.normal(
        0, (2 / (n_in + n_out)) ** 0.5, shape
    ),
}


def initial_values(
    initializer: Initializer,
    shape: tuple[int, ...],
    fans: tuple[int, int],
    backend: Backend,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draw a variable's initial values. `fans` are its layer's numbers of inputs and outputs."""
    if is_rebuilding():  # The stored weights are about to be set.
        return np.zeros(shape, np.float32)
    seed = draw_seed(rng)
    if callable(initializer):
        try:
            values = backend.run_initializer(initializer, shape, seed)
            return np.broadcast_to(values, shape)
        except Exception as error:  # A user's function may raise anything.
            raise ConfigError(
                f"The initialiser {initializer!r} cannot make {backend.name} weights of shape "
                f"{shape} ({error}). Pass a name, or one of that framework's initialisers."
            ) from error
    name, _, gain = str(initializer).partition(":")
    if name not in _NAMED:
        raise ConfigError(unknown_name("initialiser", name, _NAMED))
    try:
        scale = float(gain or 1)
    except ValueError:
        scale = math.nan
    if not math.isfinite(scale):
        raise ConfigError(f"The gain in {initializer!r} must be a number, as in 'orthogonal:0.01'.")
    return scale * _NAMED[name](np.random.default_rng(seed), shape, *fans)
