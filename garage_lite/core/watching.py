"""Lets a compiled function notice that a Python value which it was built on has changed.

Code that turns such a value, say a frozen flag, into a constant of the compiled program calls
`watch`. The compiled function then reads the value again before each call.
"""

import contextvars
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TypeVar

#: Returns a watched value in a form that `==` can compare. It runs before every compiled call.
Reader = Callable[[], object]

_T = TypeVar("_T")
_current: contextvars.ContextVar["Watchlist | None"] = contextvars.ContextVar(
    "watchlist", default=None
)


def watch(key: Hashable, make_reader: Callable[[], Reader]) -> None:
    """Make the running compiled function compile again when a value changes.

    Outside a compiled function, this does nothing.

    Args:
        key: Identifies the value, so that it is watched only once.
        make_reader: Makes the function that reads the value.
    """
    if (watchlist := _current.get()) is not None and key not in watchlist.readers:
        watchlist.readers[key] = make_reader()


class Watchlist:
    """The values that one compiled program holds as constants."""

    def __init__(self) -> None:
        self.readers: dict[Hashable, Reader] = {}
        self._values: list[object] = []

    def is_unchanged(self) -> bool:
        return self._read() == self._values

    def run(
        self, function: Callable[..., _T], args: Sequence[object], kwargs: Mapping[str, object]
    ) -> _T:
        """Call a function, and add to this list each value for which it calls `watch`."""
        outer = _current.get()
        token = _current.set(self)
        try:
            return function(*args, **kwargs)
        finally:
            _current.reset(token)
            # Read after the call, since a function may set a flag for a while and put it back.
            if len(self._values) != len(self.readers):
                self._values = self._read()
            if outer is not None:
                outer.readers.update(self.readers)

    def _read(self) -> list[object]:
        return [read() for read in self.readers.values()]
