"""Reads a dataset's metadata.json, without running anything that it names."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from garage_lite import spaces
from garage_lite.core import ConfigError, EnvSpec, StorageError, tree
from garage_lite.core.errors import import_extra
from garage_lite.datasets.location import METADATA
from garage_lite.datasets.origin import Origin, read_origin
from garage_lite.spaces.base import ArraySpace
from garage_lite.spaces.nested import NestedSpace, map_spaces

#: The key under which this library stores what Minari's metadata lacks, such as frame stacks.
OWN_ENTRY = "garage_lite"
_FORMATS = ("hdf5", "arrow", "parquet")
# An id with a colon would make Gymnasium import a module.
_PLAIN_ID = re.compile(r"[\w./-]+")


class Metadata(NamedTuple):
    env_spec: EnvSpec
    env_id: str | None
    n_episodes: int
    n_steps: int
    data_format: str
    has_jpeg: bool
    origin: Origin | None


def read_metadata(name: str, folder: Path) -> Metadata:
    import_extra("minari", "minari")
    try:
        entries = json.loads((folder / METADATA).read_bytes())
        return _parse(name, entries)
    except ConfigError:
        raise
    except (OSError, ValueError, TypeError, LookupError, AttributeError, AssertionError) as error:
        raise StorageError(
            f"The dataset {name} has a damaged {METADATA} ({type(error).__name__}: {error}). "
            "Copy or record it again."
        ) from error


def describe_env(spec: EnvSpec, origin: Origin | None) -> dict[str, object]:
    """What goes under `OWN_ENTRY`."""
    boxes = {
        path: [isinstance(space, spaces.Image), space.image_format, space.stacked_frames]
        for path, space in named_spaces(spec.observation_space).items()
        if isinstance(space, spaces.Box)
    }
    env = None
    if origin is not None:
        env = {key: value for key, value in origin._asdict().items() if key != "is_by_minari"}
    return {"max_episode_length": spec.max_episode_length, "boxes": boxes, "env": env}


def named_spaces(space: spaces.Space, name: str = "observations") -> dict[str, ArraySpace]:
    """The spaces that are not nested, by paths such as "observations/goal"."""
    return dict(tree.named_leaves(map_spaces(lambda leaf: leaf, space), name))


def _parse(name: str, entries: dict[str, Any]) -> Metadata:
    from minari.dataset.minari_storage import is_image_space

    # Without the spaces, Minari would make the env to learn them, and so run the dataset's code.
    needed = ("observation_space", "action_space", "total_episodes", "total_steps", "data_format")
    if missing := [key for key in needed if entries.get(key) is None]:
        raise ConfigError(
            f"The dataset {name} lacks {' and '.join(missing)} in its {METADATA}. Write it again "
            "with a current Minari, or with garage_lite.datasets.write_dataset."
        )
    counts = entries["total_episodes"], entries["total_steps"]
    if any(type(count) is not int or count < 0 for count in counts):
        raise ValueError(f"total_episodes and total_steps must be whole numbers, not {counts}")
    if not all(counts):
        raise ConfigError(f"The dataset {name} has no episodes: record some first.")
    if entries["data_format"] not in _FORMATS:
        raise ValueError(f"data_format is {entries['data_format']!r}, and none of {_FORMATS}")
    observations = _space(name, entries, "observation_space")
    actions = _space(name, entries, "action_space")
    env = json.loads(entries.get("env_spec") or "{}")
    own = entries.get(OWN_ENTRY, {})
    limit = own.get("max_episode_length", env.get("max_episode_steps"))
    leaves = [*named_spaces(observations).values(), *named_spaces(actions).values()]
    return Metadata(
        EnvSpec(
            _with_image_marks(observations, "observations", own.get("boxes", {})), actions, limit
        ),
        env["id"] if _PLAIN_ID.fullmatch(env.get("id") or "") else None,
        *counts,
        entries["data_format"],
        bool(entries.get("jpeg_encoding", True)) and any(map(is_image_space, leaves)),
        read_origin(own.get("env"), env),
    )


def _space(name: str, entries: dict[str, Any], key: str) -> spaces.Space:
    from minari.serialization import deserialize_space

    try:
        return spaces.from_gym(deserialize_space(entries[key]))
    except (NotImplementedError, TypeError) as error:
        raise ConfigError(f"The dataset {name} has an {key} that cannot be used: {error}") from None


def _with_image_marks(space: Any, path: str, boxes: dict[str, Any]) -> spaces.Space:
    """The space, with the images and frame stacks that `describe_env` noted and Minari forgets."""
    if isinstance(space, NestedSpace):
        parts = space.pack(
            _with_image_marks(part, f"{path}/{k}", boxes) for k, part in space.parts()
        )
        return spaces.Dict(parts) if isinstance(space, spaces.Dict) else spaces.Tuple(parts)
    if path not in boxes:
        return space
    is_image, image_format, stacked_frames = boxes[path]
    marks = {"image_format": image_format, "stacked_frames": stacked_frames}
    if is_image:
        return spaces.Image(space.shape, **marks)
    return spaces.Box(space.low, space.high, dtype=space.dtype, **marks)
