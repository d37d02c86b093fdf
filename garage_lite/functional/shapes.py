"""Guards against silent broadcasting, which turns (n,) and (n, 1) into a wrong (n, n) loss."""

from garage_lite.core import Tensor


def check_same_shape(**tensors: Tensor) -> None:
    """Raise a `ValueError` that names the tensors, unless they all have one shape."""
    first, *others = (tensor.shape for tensor in tensors.values())
    for other in others:
        if other != first and not _may_match(tuple(first), tuple(other)):
            found = ", ".join(f"{name} {tuple(value.shape)}" for name, value in tensors.items())
            raise ValueError(f"These must have the same shape: {found}.")


def _may_match(first: tuple[int | None, ...], second: tuple[int | None, ...]) -> bool:
    """While TensorFlow traces, an unknown size is None."""
    return len(first) == len(second) and all(
        a is None or b is None or a == b for a, b in zip(first, second, strict=True)
    )
