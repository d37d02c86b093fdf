"""Resizes frames. As in garage, `width` is the first axis of the result."""

from garage_lite.envs import wrappers


class Resize(wrappers.Resize):
    """Resizes frames to the shape (width, height), by averaging over areas. Needs OpenCV."""

    @property
    def _rows_and_columns(self) -> tuple[int, int]:
        return self.width, self.height
