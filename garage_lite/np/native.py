"""Keeps a component's variables in plain arrays."""

from garage_lite.components import Component


class NumpyModule(Component):
    """The first base of each NumPy component. The second is the class with its shared logic."""

    backend_name = "np"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._note_built_in_parts()
