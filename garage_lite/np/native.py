"""Keeps a component's variables in plain arrays."""

from garage_lite.components import Component


class NumpyModule(Component):
    backend_name = "np"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._note_built_in_parts()
