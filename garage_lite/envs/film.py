"""Writes rendered frames as a GIF or an MP4."""

import contextlib
import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from garage_lite.core import ConfigError, StorageError
from garage_lite.core.atomic import replacing
from garage_lite.core.errors import import_extra

_FASTEST_GIF = 50  # Frames a second. Browsers play a faster GIF very slowly.


def write_film(path: Path, frames: Iterable[np.ndarray], fps: float) -> None:
    """Write a film in the format of the path's suffix, which is checked before the first frame."""
    writers = {".gif": _write_gif, ".mp4": _write_mp4}
    if path.suffix.lower() not in writers:
        raise ConfigError(f"A film must end in .gif or .mp4, and {path} does not.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as partial:
            writers[path.suffix.lower()](partial, frames, fps)
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error}.") from None


def _write_gif(file: Path, frames: Iterable[np.ndarray], fps: float) -> None:
    image = import_extra("PIL.Image", "video")
    stride = math.ceil(fps / _FASTEST_GIF)
    first, *rest = (
        image.fromarray(frame).quantize(method=image.Quantize.FASTOCTREE)
        for number, frame in enumerate(frames)
        if number % stride == 0
    )
    first.save(file, "GIF", save_all=True, append_images=rest, duration=1000 * stride / fps, loop=0)


def _write_mp4(file: Path, frames: Iterable[np.ndarray], fps: float) -> None:
    ffmpeg = import_extra("imageio_ffmpeg", "video")
    writer = None
    with contextlib.ExitStack() as cleanup:
        for frame in frames:
            height, width, _ = frame.shape  # H.264 needs both to be even.
            frame = np.pad(frame, [(0, height % 2), (0, width % 2), (0, 0)], "edge")
            if writer is None:
                options = {"fps": fps, "macro_block_size": 2, "output_params": ["-f", "mp4"]}
                writer = ffmpeg.write_frames(str(file), frame.shape[1::-1], **options)
                cleanup.callback(writer.close)
                writer.send(None)
            writer.send(np.ascontiguousarray(frame))
