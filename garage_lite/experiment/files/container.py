"""The one file format: safetensors, with versioned and checksummed JSON in its header."""

import dataclasses
import json
import math
import os
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import safetensors
import safetensors.numpy

from garage_lite.core import StorageError
from garage_lite.core.atomic import replacing
from garage_lite.experiment.files.encoding import Decoder, DecoderOptions, Encoder

#: The newest version of each kind of file. Older ones must go on opening.
VERSIONS = {"policy": 1, "snapshot": 2, "config": 1, "agent": 1, "player": 1, "bench": 1}


class DamagedFileError(StorageError):
    """A file was cut short or altered after it was written."""


@dataclasses.dataclass(eq=False)
class Contents:
    """A file as it was read.

    Attributes:
        fields: The file's JSON, still encoded. A `Decoder` turns a field into its value.
        objects: The objects that the fields refer to by number.
        arrays: The arrays by name. They are mapped from the disk, not read into memory.
    """

    fields: dict[str, Any]
    objects: list[dict[str, Any]]
    arrays: dict[str, np.ndarray]

    def decoder(self, *, allow_pickle: bool, **options: Unpack[DecoderOptions]) -> Decoder:
        return Decoder(self.objects, self.arrays, allow_pickle=allow_pickle, **options)


def write(path: Path, kind: str, fields: Mapping[str, object], encoder: Encoder) -> None:
    """Store fields that went through the encoder."""
    text = json.dumps({"fields": fields, "objects": encoder.objects})
    metadata = {
        "kind": f"garage_lite.{kind}",
        "format_version": str(VERSIONS[kind]),
        "contents": text,
        "checksum": _checksum(text, encoder.arrays),
    }
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as partial:
            partial.touch()
            mode = partial.stat().st_mode
            safetensors.numpy.save_file(encoder.arrays, os.fspath(partial), metadata)
            # safetensors ignores the umask, so other users could not read the file.
            partial.chmod(mode)
    except (OSError, safetensors.SafetensorError) as error:
        raise StorageError(
            f"Cannot write {path}: {error}. Check the free space and the permissions. "
            "Earlier files are intact."
        ) from error


def read(path: Path, kind: str) -> Contents:
    try:
        with safetensors.safe_open(path, "numpy") as file:  # Opening it checks the file's layout.
            metadata = file.metadata() or {}
        arrays = _map_arrays(path)
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        problem = _describe_archive(path, kind) or f"is damaged, or not a {kind} file: {error}."
        raise DamagedFileError(f"{path} {problem}") from None
    except OSError as error:
        raise StorageError(f"Cannot read {path}: {error}.") from None
    found, version = metadata.get("kind", "none"), metadata.get("format_version", "")
    if found != f"garage_lite.{kind}" or not version.isdecimal():
        raise DamagedFileError(f"{path} is not a garage_lite {kind} file (its kind is {found}).")
    check_version(path, kind, int(version))
    if metadata.get("checksum") != _checksum(metadata.get("contents", ""), arrays):
        raise DamagedFileError(f"{path} is damaged: its checksum does not match its contents.")
    return Contents(**json.loads(metadata["contents"]), arrays=arrays)


def check_version(path: Path, kind: str, version: int) -> None:
    if version > VERSIONS[kind]:
        raise StorageError(
            f"{path} has format version {version}, but this garage_lite reads up to "
            f"{VERSIONS[kind]}: upgrade garage_lite."
        )


def _describe_archive(path: Path, kind: str) -> str | None:
    """For a zip file, such as another library's model, the rest of the error's message."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
    except (OSError, zipfile.BadZipFile):
        return None
    if any(member.filename.endswith("_stable_baselines3_version") for member in members):
        return (
            f"is a Stable-Baselines3 model, not a {kind} file. Convert it with: "
            f"garage-lite import {path} --env ID --out RUN"
        )
    if any(member.header_offset == 0 for member in members):  # A snapshot may end in a zip.
        return f"is a zip archive, not a {kind} file. If it holds a run, unpack it first."
    return None


def _map_arrays(path: Path) -> dict[str, np.ndarray]:
    """Map the arrays from the disk. A copy of a replay buffer might not fit in the memory."""
    data = np.asarray(np.memmap(path, np.uint8, "c"))
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    arrays = {}
    for name, entry in json.loads(data[8:start].tobytes()).items():
        if name != "__metadata__":
            code, shape = entry["dtype"], entry["shape"]
            dtype = np.dtype(bool if code == "BOOL" else f"<{code[0].lower()}{int(code[1:]) // 8}")
            offset = start + entry["data_offsets"][0]
            size = math.prod(shape) * dtype.itemsize
            arrays[name] = data[offset : offset + size].view(dtype).reshape(shape)
    return arrays


def _checksum(text: str, arrays: dict[str, np.ndarray]) -> str:
    crc = zlib.crc32(text.encode())
    for name, array in sorted(arrays.items()):
        crc = zlib.crc32(f"{name} {array.dtype.name} {array.shape}".encode(), crc)
        crc = zlib.crc32(array.reshape(-1).view(np.uint8).data, crc)
    return f"crc32:{crc:08x}"
