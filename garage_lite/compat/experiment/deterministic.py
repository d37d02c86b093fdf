"""Seeding."""

from garage_lite.core import seeding
from garage_lite.core.seeding import get_seed

__all__ = ["get_seed", "get_tf_seed_stream", "set_seed"]

_NUMBER_OF_SEEDS = 2**32 - 2


def set_seed(seed: int) -> None:
    """Seed all parts built from now on, `random`, `np.random` and any framework that is loaded."""
    seeding.set_seed(int(seed) % _NUMBER_OF_SEEDS)


def get_tf_seed_stream() -> int:
    """A new seed for one of TensorFlow's random operations. It follows from `set_seed`."""
    return seeding.draw_seed(seeding.new_generator())
