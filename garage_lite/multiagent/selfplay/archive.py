"""The frozen agents of a run."""

import functools
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import overload

from garage_lite.core import State, Stateful, StorageError, pickling
from garage_lite.multiagent.agents.agent import GameAgent, name_of
from garage_lite.multiagent.agents.files import load_agent, write_frozen

_MOST_IN_MEMORY = 64


class Archive(Stateful, Sequence[GameAgent]):
    """Frozen agents, oldest first.

    If the run has a folder, each agent is a file there, and a snapshot holds only their number.
    """

    def __init__(self) -> None:
        self._find_folder: Callable[[], Path | None] = lambda: None
        self._n_files = 0
        self._unsaved: list[GameAgent] = []
        # Pickles are allowed, because the run wrote these files and its snapshots hold pickles too.
        opener = functools.partial(load_agent, allow_pickle=True)
        self._load = functools.lru_cache(_MOST_IN_MEMORY)(opener)

    def __len__(self) -> int:
        return self._n_files + len(self._unsaved)

    @overload
    def __getitem__(self, index: int) -> GameAgent: ...

    @overload
    def __getitem__(self, index: slice) -> list[GameAgent]: ...

    def __getitem__(self, index: int | slice) -> GameAgent | list[GameAgent]:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        index = range(len(self))[index]
        if index < self._n_files:
            return self._load(self._file(index))
        return self._unsaved[index - self._n_files]

    def open(self, find_folder: Callable[[], Path | None]) -> None:
        """Use a run's folder. Files newer than the snapshot are set aside, to be made again.

        Args:
            find_folder: It is called for each file, because the folder may be renamed in mid-run.
        """
        self._find_folder = find_folder if find_folder() else self._find_folder
        self._load.cache_clear()
        if self._find_folder() is None:
            return
        for file in map(self._file, range(self._n_files)):
            if not file.is_file():
                raise StorageError(f"The run needs its archived agent {file}: put it back.")
        index = self._n_files
        while self._file(index).exists():
            self._file(index).replace(self._file(index).with_suffix(".replaced"))
            index += 1

    def add(self, agent: GameAgent) -> None:
        frozen = agent.freeze()
        frozen.name = f"{name_of(agent)}-{len(self)}"
        self._unsaved.append(frozen)
        while self._find_folder() is not None and self._unsaved:
            try:
                write_frozen(self._unsaved[0], self._file(self._n_files))
            except StorageError as error:
                warnings.warn(f"The archive goes on in memory for now. {error}", stacklevel=2)
                return
            self._n_files, self._unsaved = self._n_files + 1, self._unsaved[1:]

    def get_state(self) -> State:
        unsaved = pickling.dump(self._unsaved) if self._unsaved else None
        return {"n_files": self._n_files, "unsaved": unsaved}

    def set_state(self, state: State) -> None:
        self._n_files = state["n_files"]
        self._unsaved = [] if state["unsaved"] is None else pickling.load(state["unsaved"])

    def _file(self, index: int) -> Path:
        if (folder := self._find_folder()) is None:
            raise StorageError("The archive is in its run's folder: use load_population_from_path.")
        return folder / f"agent_{index:04d}.safetensors"
