"""Pictures of positions, and GIFs of games."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from garage_lite.core import StorageError
from garage_lite.core.atomic import replacing
from garage_lite.core.errors import import_extra

_CELL_PIXELS = 48
_BOARD = (30, 80, 170)
_DISCS = np.array([(245, 245, 245), (215, 50, 45), (250, 205, 50)], np.uint8)
_MILLISECONDS_PER_TURN = 500


def board_picture(owners: np.ndarray) -> np.ndarray:
    """Discs in a grid. `owners` holds 0 for an empty cell, and else the seat plus 1."""
    offsets = np.linspace(-1, 1, _CELL_PIXELS)
    in_disc = np.tile(np.hypot(offsets, offsets[:, None]) < 0.85, owners.shape)
    colours = _DISCS[owners].repeat(_CELL_PIXELS, 0).repeat(_CELL_PIXELS, 1)
    return np.where(in_disc[..., None], colours, np.array(_BOARD, np.uint8))


def text_picture(text: str) -> np.ndarray:
    images, pens = import_extra("PIL.Image", "games"), import_extra("PIL.ImageDraw", "games")
    *_, width, height = pens.Draw(images.new("RGB", (1, 1))).textbbox((8, 8), text, font_size=16)
    image = images.new("RGB", (int(width) + 8, int(height) + 8), "white")
    pens.Draw(image).text((8, 8), text, fill="black", font_size=16)
    return np.asarray(image)


def write_gif(path: Path, pictures: Sequence[np.ndarray], *, is_real_time: bool) -> None:
    """Smaller pictures are padded with white."""
    images = import_extra("PIL.Image", "games")
    height, width, _ = np.max([picture.shape for picture in pictures], axis=0).tolist()
    frames = [images.new("RGB", (width, height), "white") for _ in pictures]
    for frame, picture in zip(frames, pictures, strict=True):
        frame.paste(images.fromarray(picture))
    duration = 30 if is_real_time else _MILLISECONDS_PER_TURN
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as partial:
            options = {"append_images": frames[1:], "duration": duration, "loop": 0}
            frames[0].save(partial, "GIF", save_all=True, **options)
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error}.") from error
