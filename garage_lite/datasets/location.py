"""Finds a dataset on this machine, from its id or its folder."""

import os
import re
import sys
from pathlib import Path

from garage_lite.core import ConfigError, StorageError
from garage_lite.core.errors import look_alike

METADATA = "metadata.json"


def datasets_root() -> Path:
    """Where Minari keeps datasets by id. Its own function for this would create the folder."""
    return absolute(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets"))


def absolute(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path)))


def find(source: object) -> tuple[str, Path]:
    """A name that finds the dataset from any working folder, and the folder with its files."""
    minari = sys.modules.get("minari")  # Unless it is imported, the source cannot be its object.
    if minari and isinstance(source, minari.MinariDataset):
        if list(source.episode_indices) != list(range(source.storage.total_episodes)):
            raise ConfigError(
                f"This MinariDataset is a selection from the episodes of {source.id}. Name that "
                "dataset for all of them, or write the selection as a dataset of its own."
            )
        source = absolute(source.storage.data_path)
    text = os.fspath(source) if isinstance(source, str | os.PathLike) else ""
    if not text:
        raise ConfigError(f"A dataset is named by its Minari id or its folder, not by {source!r}.")
    folder, root = absolute(text), datasets_root()
    may_be_id = not (os.path.isabs(text) or text.startswith((".", "~")))
    by_folder = _data_in(folder)
    by_id = _data_in(root / text) if may_be_id else None
    if by_folder and by_id and not by_folder.samefile(by_id):
        raise ConfigError(
            f"{text!r} names two datasets: the folder {folder}, and an id under {root}. Write "
            f"./{text} for the first, or {root / text} for the second."
        )
    if by_folder:
        return str(by_folder.parent if by_folder.name == "data" else by_folder), by_folder
    if by_id:
        return text, by_id
    raise StorageError(_why_not_found(text, folder, root if may_be_id else None))


def id_of(folder: Path) -> str:
    """The id for a new dataset in this folder. Minari needs one wherever the folder is.

    Inside Minari's own folder, the path itself must be a valid id, or Minari can list no dataset.
    """
    root = datasets_root()
    for path, store in ((folder, root), (folder.resolve(), root.resolve())):
        if path.is_relative_to(store):
            *groups, last = path.relative_to(store).parts or ("mine",)
            # Minari refuses a namespace of one letter, and mistakes one with `data` for a dataset.
            groups = [f"my-{g}" if g == "data" or len("/".join(groups)) == 1 else g for g in groups]
            name = "/".join([*map(_with_id_characters, groups), _versioned(last)])
            if store / name != path:
                raise ConfigError(
                    f"{folder} is in Minari's folder (MINARI_DATASETS_PATH), where its path must "
                    "be an id such as mine/pendulum-v0, or Minari can list no dataset. Name "
                    f"{root / name}, or a folder elsewhere."
                )
            return name
    return _versioned(folder.name)


def _versioned(name: str) -> str:
    return _with_id_characters(name if re.search(r".-v\d+$", name) else f"{name}-v0")


def _with_id_characters(name: str) -> str:
    return re.sub(r"[^-\w]", "_", name)


def _data_in(folder: Path) -> Path | None:
    return next((each for each in (folder / "data", folder) if _has_metadata(each)), None)


def _has_metadata(folder: Path) -> bool:
    return os.path.isfile(folder / METADATA)  # `Path.is_file` raises if a name is too long.


def _why_not_found(text: str, folder: Path, root: Path | None) -> str:
    if os.path.isfile(folder):
        return (
            f"The dataset {text} is a file. Name the folder of a Minari dataset, or turn your "
            "arrays into one with garage_lite.datasets.write_dataset."
        )
    for place in (folder, root / text if root else folder):
        if os.path.isdir(place):
            inside = _ids_under(place)
            advice = (
                f"Name one in it: {_first_few(inside)}" if inside else "Copy or record it again"
            )
            return f"{place} is no Minari dataset: it has no data/{METADATA}. {advice}."
    if root is None:
        return f"There is no dataset at {folder}. If it has moved, name its new folder."
    known = _ids_under(root)
    hint = ""
    if nearest := look_alike(text, known):
        hint = f" Did you mean {nearest!r}?"
    elif known:
        hint = f" It has {_first_few(known)}."
    return (
        f"There is no dataset {text!r}: neither the folder {folder}, nor that id under {root} "
        f"(MINARI_DATASETS_PATH).{hint} Nothing is downloaded here: for a published dataset, run "
        f"`minari download {text}` first."
    )


def _ids_under(root: Path) -> list[str]:
    files = (file for depth in (1, 2, 3) for file in root.glob("*/" * depth + f"data/{METADATA}"))
    return sorted(file.parent.parent.relative_to(root).as_posix() for file in files)


def _first_few(names: list[str]) -> str:
    return ", ".join(names if len(names) <= 8 else [*names[:8], "..."])
