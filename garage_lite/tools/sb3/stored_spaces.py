"""A model's spaces, from the text that SB3 writes beside their pickles."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

# Finds "'goal': Box(" in a dict's text, and "'goal', Box(" in an OrderedDict's.
_START_OF_PART = re.compile(r"'([^']*)'[:,] (Box|Discrete|MultiDiscrete|MultiBinary)\(")
_END_OF_BOX = re.compile(r"\(([\d, ]*)\), (\w+)\)")
_NUMBER = re.compile(r"-?(?:inf|\d+\.?\d*(?:e[-+]?\d+)?)")


class StoredSpace(NamedTuple):
    """A space that has no parts.

    Attributes:
        kind: The name of its class.
        sizes: Its shape, or for Discrete and MultiDiscrete the number of choices.
        is_image: Whether SB3 takes it for a picture, which it divides by 255.
        bounds: A Box's lows and highs in two rows, if the text has them all.
    """

    kind: str
    sizes: tuple[int, ...]
    is_image: bool = False
    bounds: np.ndarray | None = None

    def __str__(self) -> str:
        return f"{'Image' if self.is_image else self.kind}({', '.join(map(str, self.sizes))})"


def read_space(entry: Mapping[str, object]) -> StoredSpace:
    kind = _kind(entry)
    if kind != "Box":
        return StoredSpace(kind, _integers(entry["nvec" if kind == "MultiDiscrete" else "n"]))
    shape = _integers(entry["_shape" if "_shape" in entry else "shape"])  # Old gym has the latter.
    low, high = (_NUMBER.findall(str(entry[side])) for side in ("low", "high"))
    is_image = len(shape) == 3 and entry["dtype"] == "uint8" and {*low, *high} == {"0", "255"}
    is_whole = len(low) == len(high) == np.prod(shape)  # NumPy shortens long arrays with "...".
    return StoredSpace(kind, shape, is_image, np.array([low, high], float) if is_whole else None)


def read_parts(entry: Mapping[str, object]) -> dict[str | None, StoredSpace]:
    """The parts of a Dict, in its own order. Any other space is one part, under None."""
    if _kind(entry) != "Dict":
        return {None: read_space(entry)}
    _, *pieces = _START_OF_PART.split(str(entry["spaces"]))
    parts = zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True)
    return {key: _read_part(kind, arguments) for key, kind, arguments in parts}


def _read_part(kind: str, arguments: str) -> StoredSpace:
    if kind != "Box":
        return StoredSpace(kind, _integers(re.split(r"\)|\w+=", arguments)[0]))
    shape, dtype = _END_OF_BOX.findall(arguments)[0]
    is_image = len(_integers(shape)) == 3 and dtype == "uint8" and arguments.startswith("0, 255,")
    return StoredSpace(kind, _integers(shape), is_image)


def _kind(entry: Mapping[str, object]) -> str:
    """The kind of a space, told by its attributes, because a subclass may have any name."""
    for attribute, kind in (("spaces", "Dict"), ("low", "Box"), ("nvec", "MultiDiscrete")):
        if attribute in entry:
            return kind
    return "MultiBinary" if _integers(entry.get("_shape", entry.get("shape"))) else "Discrete"


def _integers(value: object) -> tuple[int, ...]:
    """The integers in a number, a list or the text of either. "np.int64(3)" gives only 3."""
    return tuple(map(int, re.findall(r"\b\d+", str(value))))
