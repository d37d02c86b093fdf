"""A replay buffer that holds one dataset, and keeps it out of snapshots."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from garage_lite.algos.off_policy.base import check_dataset_type
from garage_lite.core import ConfigError, GarageLiteError, State, StateError, configurable, tree
from garage_lite.core.blueprint import is_rebuilding
from garage_lite.core.state import capture
from garage_lite.core.tree import Tree
from garage_lite.datasets import Dataset
from garage_lite.replay_buffer import ReplayBuffer
from garage_lite.replay_buffer.infos import InfoColumns

NO_DATASET = (
    "An offline algorithm needs a dataset: give a Minari id or a folder as the setting dataset, "
    "as in --set dataset=FOLDER. `garage-lite record` makes one from a run."
)
#: The minibatches of one update are drawn together, and their observations take at most this much.
_MOST_BYTES_DRAWN = 64 * 2**20


@configurable
class DatasetBuffer(ReplayBuffer):
    """A replay buffer whose state holds the dataset's name and fingerprint, and not its steps.

    A copy reads the dataset again when it is first used. So a stored run can be opened on a machine
    that lacks its dataset, and then be told the dataset's new place.

    Attributes:
        dataset: A Minari id or a folder. Once it has been read, you can assign only a dataset with
            the same steps.
        info_keys: The entries of the dataset's infos to keep.
        returns: The return of each episode, once the dataset has been read.
    """

    dataset: str | os.PathLike[str] | None = None
    info_keys: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.buffer_size = 1  # `_fill` sets it to the size of the dataset.
        super().__post_init__()
        self.returns = np.zeros(0)
        self._fingerprint: str | None = None
        self._waiting_priorities: State | None = None
        self._is_filling = False
        if self.dataset is not None and not is_rebuilding():
            self.load()

    def apply_setting(self, name: str) -> None:
        super().apply_setting(name)
        if name == "dataset":
            self._read()

    def load(self, info_keys: Sequence[str] = ()) -> None:
        """Read the dataset if it is still unread, or if these entries of its infos are missing."""
        if missing := [key for key in info_keys if key not in self.info_keys]:
            state = self.get_state()
            vars(self).update(info_keys=(*self.info_keys, *missing), _columns={}, _n_added=0)
            self.set_state(state)
        if not self.n_added:
            self._read()

    def add(self, *args: Any, **kwargs: Any) -> None:
        if not self._is_filling:
            raise ConfigError(
                "This buffer holds a dataset, and snapshots would lose any other steps. To learn "
                "from new steps too, give the dataset to an online algorithm such as SAC."
            )
        super().add(*args, **kwargs)

    def observations_in_parts(self) -> Iterator[Tree]:
        """Every step's observation, in order, a few megabytes at a time."""
        self.load()
        size = self.most_minibatches(1)
        for start in range(0, len(self), size):
            yield self._single_steps(np.arange(start, min(start + size, len(self)))).observations

    def most_minibatches(self, minibatch_size: int) -> int:
        """The most minibatches to draw at once, so that large observations fit in memory."""
        observation = tree.leaves(self.env_spec.observation_space.zeros(1))
        n_bytes = 2 * minibatch_size * sum(leaf.nbytes for leaf in observation)
        return max(1, _MOST_BYTES_DRAWN // max(n_bytes, 1))

    def get_state(self) -> State:
        return {
            "rng": capture(self._rng),
            "dataset": None if self.dataset is None else os.fspath(self.dataset),
            "fingerprint": self._fingerprint,
            "priorities": capture(self._priorities if self.n_added else self._waiting_priorities),
        }

    def set_state(self, state: State) -> None:
        if "fingerprint" not in state:
            raise StateError("The stored run learned from an env, and not from a dataset.")
        if not self.n_added:
            vars(self).update(dataset=state["dataset"], _fingerprint=state["fingerprint"])
        elif state["fingerprint"] not in (None, self._fingerprint):
            raise StateError(
                f"The stored run learned from the dataset {state['dataset']}, and {self.dataset} "
                "has other steps. Give it the run's dataset, or start a new run with init_from."
            )
        self._rng.bit_generator.state = state["rng"]
        self._waiting_priorities = capture(state["priorities"])
        self._take_waiting_priorities()

    def _oldest(self) -> int:
        self.load()  # Every way of reading transitions starts here.
        return super()._oldest()

    def _read(self) -> None:
        """Open the dataset, check it and fill the buffer. An error leaves the buffer as it was."""
        dataset = self._open()
        before = dict(vars(self))
        try:
            with self._setting_up():
                if not self.n_added:
                    self._fill(dataset)
                if self._fingerprint is not None:
                    dataset.check_fingerprint(self._fingerprint)
                self.dataset = dataset.name
                self._fingerprint = dataset.fingerprint
        except BaseException:
            vars(self).update(before)
            raise
        self._take_waiting_priorities()

    def _open(self) -> Dataset:
        if self.dataset is None:
            raise ConfigError(NO_DATASET)
        check_dataset_type(self.dataset)
        try:
            return Dataset(self.dataset)
        except GarageLiteError as error:
            if self._fingerprint is not None:
                error.add_note(
                    "If the dataset has moved: garage-lite resume RUN --dataset NEW_PLACE, or "
                    "assign algo.dataset."
                )
            raise

    def _fill(self, dataset: Dataset) -> None:
        self.buffer_size = dataset.n_steps
        self.check_settings()
        self.apply_setting("buffer_size")
        self._infos = InfoColumns()
        self._is_filling = True
        dataset.fill(self, info_keys=self.info_keys)
        self._is_filling = False
        self.returns = dataset.returns

    def _take_waiting_priorities(self) -> None:
        """Apply the priorities from `set_state`, which have to wait until the steps are loaded."""
        if self.n_added and not self._is_filling:
            if self._priorities is not None and self._waiting_priorities is not None:
                self._priorities.set_state(self._waiting_priorities)
            self._waiting_priorities = None
