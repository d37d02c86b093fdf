"""Pictures of positions, and GIFs of games."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from garage_lite.core.errors import import_extra
from garage_lite.envs.film import write_film

_CELL_PIXELS = 48
_BOARD_COLOUR = (30, 80, 170)
_DISC_COLOURS = np.array([(245, 245, 245), (215, 50, 45), (250, 205, 50)], np.uint8)
_TURNS_PER_SECOND = 2


def board_picture(owners: np.ndarray) -> np.ndarray:
    """Discs in a grid. `owners` holds 0 for an empty cell, and else the seat plus 1."""
    offsets = np.linspace(-1, 1, _CELL_PIXELS)
    in_disc = np.tile(np.hypot(offsets, offsets[:, None]) < 0.85, owners.shape)
    colours = _DISC_COLOURS[owners].repeat(_CELL_PIXELS, 0).repeat(_CELL_PIXELS, 1)
    return np.where(in_disc[..., None], colours, np.array(_BOARD_COLOUR, np.uint8))


def text_picture(text: str) -> np.ndarray:
    """Black text on white, for a game that has no picture of its own."""
    images = import_extra("PIL.Image", "games")
    pens = import_extra("PIL.ImageDraw", "games")
    *_, width, height = pens.Draw(images.new("RGB", (1, 1))).textbbox((8, 8), text, font_size=16)
    image = images.new("RGB", (int(width) + 8, int(height) + 8), "white")
    pens.Draw(image).text((8, 8), text, fill="black", font_size=16)
    return np.asarray(image)


def write_gif(path: Path, pictures: Sequence[np.ndarray], *, is_real_time: bool) -> None:
    """Write a GIF, at 30 frames a second if `is_real_time`. Small frames are padded with white."""
    largest = np.max([picture.shape for picture in pictures], axis=0)
    frames = (
        np.pad(picture, [(0, n) for n in largest - picture.shape], constant_values=255)
        for picture in pictures
    )
    write_film(path, frames, 30 if is_real_time else _TURNS_PER_SECOND)
