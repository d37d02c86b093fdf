"""A dataset on this machine."""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from garage_lite import spaces
from garage_lite.core import ConfigError, EnvSpec, EpisodeBatch, StepBatch, StorageError, tree
from garage_lite.core.action_masks import MASKABLE, MaskLayout, observed_mask
from garage_lite.core.env_spec import ACTION_MASK, check_env_spec
from garage_lite.core.errors import GarageLiteError, warn_caller
from garage_lite.core.protocols import Env
from garage_lite.datasets import location, matching, origin
from garage_lite.datasets.chunks import Chunk, in_chunks
from garage_lite.datasets.files import first_info_keys, read_episodes
from garage_lite.datasets.metadata import named_spaces, read_metadata
from garage_lite.datasets.summary import Summarizer, Summary
from garage_lite.replay_buffer import ReplayBuffer

if TYPE_CHECKING:
    from minari import MinariDataset

# Rounding, as from float64 to float32, is no cause for a warning.
_BOUNDS_TOLERANCE = 1e-4


class Dataset:
    """A local Minari dataset. Opening it reads the metadata alone, and runs none of its code.

    Args:
        source: An id under `MINARI_DATASETS_PATH`, the dataset's folder or its `data` folder, or a
            whole `minari.MinariDataset`. Nothing is downloaded.

    Attributes:
        name: Its id, or else its absolute folder.
        folder: Where its files are.
        env_id: The Gymnasium id of the env that it was recorded in, or None.
    """

    def __init__(self, source: "str | os.PathLike[str] | MinariDataset") -> None:
        self.name, self.folder = location.find(source)
        self._metadata = read_metadata(self.name, self.folder)
        self._stored_spec, self.env_id = self._metadata.env_spec, self._metadata.env_id
        self.n_episodes, self.n_steps = self._metadata.n_episodes, self._metadata.n_steps
        self._summary: Summary | None = None

    def __repr__(self) -> str:
        return f"<Dataset {self.name}: {self.n_episodes:,} episodes, {self.n_steps:,} steps>"

    def __fspath__(self) -> str:
        """Its folder, so that a `Dataset` can be passed wherever a path can, as in `dataset=`."""
        return str(self.folder.parent if self.folder.name == "data" else self.folder)

    @functools.cached_property
    def env_spec(self) -> EnvSpec:
        """The spaces that it was recorded in, and the time limit if it names one.

        If the first episode's infos hold an action mask, the mask becomes part of the observation,
        as under `ObserveActionMask`.
        """
        spec = self._stored_spec
        observations, actions = spec.observation_space, spec.action_space
        if not isinstance(actions, MASKABLE) or observed_mask(observations, actions):
            return spec
        if ACTION_MASK not in first_info_keys(self.name, self.folder, self._metadata):
            return spec
        mask = spaces.MultiBinary(MaskLayout(actions).size)
        both = spaces.Dict({"observation": observations, ACTION_MASK: mask})
        return EnvSpec(both, actions, spec.max_episode_length)

    @property
    def returns(self) -> np.ndarray:
        """The sum of each episode's rewards. It reads the dataset, unless that was done before."""
        return self._summarized().returns

    @property
    def fingerprint(self) -> str:
        """A hash of the steps, without their infos. The folder and the file format play no part."""
        return self._summarized().fingerprint

    def check_fingerprint(self, fingerprint: str) -> None:
        """Refuse it if it has other steps than the dataset that had this fingerprint."""
        if self.fingerprint != fingerprint:
            raise ConfigError(
                f"The dataset {self.name} has other steps than the run began with. Put the "
                "original back, name the folder that it has moved to, or start a new run."
            )

    def check_spaces(self, env_spec: EnvSpec) -> None:
        """Refuse a spec with other spaces. Only dtypes' widths and infinite bounds may differ."""
        check_env_spec(self, env_spec)
        matching.check_spaces(self.name, self._stored_spec, env_spec)

    def differences_from(self, env: Env) -> list[str]:
        """How the env of the recording differs from this one, such as ["g=2.0 (here 10.0)"].

        It compares the ids, the arguments, the time limits and the wrappers. The list is empty
        unless both the dataset and this env have a Gymnasium id.
        """
        return list(origin.differences(self._metadata.origin, env))

    def episodes(
        self, env_spec: EnvSpec | None = None, infos: bool | Sequence[str] = ()
    ) -> Iterator[EpisodeBatch]:
        """All episodes in order, checked, in small batches that `EpisodeBatch.concatenate` joins.

        Args:
            env_spec: The spec that they are for. By default the dataset's own.
            infos: The keys to put into `env_infos`, or True for all that hold numbers.
        """
        if isinstance(infos, str):
            raise ConfigError(f"infos must be a list of keys, such as [{infos!r}].")
        keys = () if isinstance(infos, bool) else infos
        spec = self.env_spec if env_spec is None else env_spec
        chunks = self._chunks_for(spec, with_infos=bool(infos), in_parts=False)
        return (chunk.batch(spec, keys, all_infos=infos is True) for chunk in chunks)

    def fill(
        self,
        buffer: ReplayBuffer,
        info_keys: Sequence[str] = (),
        on_episodes: Callable[[EpisodeBatch], object] | None = None,
    ) -> None:
        """Add every step to a buffer, with the infos of `info_keys` and those that HER needs.

        Steps of any number of envs may follow. An error leaves the buffer as it was.

        Args:
            on_episodes: Gets each batch that was added, for example to take statistics. A long
                episode comes in parts, each of which seems to end at a time limit.
        """
        for_her = () if buffer.her is None else buffer.her.needed_infos
        infos = info_keys if isinstance(for_her, bool) else (*info_keys, *for_her)
        chunks = self._chunks_for(buffer.env_spec, bool(infos or for_her), in_parts=True)
        self._check_room(buffer)
        before = buffer.get_state()
        n_outside = 0
        try:
            for chunk in chunks:
                episodes = chunk.batch(buffer.env_spec, infos, all_infos=for_her is True)
                self._add(buffer, chunk.as_steps(episodes), info_keys)
                n_outside += _count_outside_bounds(episodes)
                if on_episodes is not None:
                    on_episodes(episodes)
        except BaseException:
            buffer.set_state(before)
            raise
        if n_outside:
            warn_caller(
                f"The dataset {self.name} has {n_outside:,} actions outside the bounds of "
                f"{buffer.env_spec.action_space}. They are clipped, as an env's are."
            )

    def check_buffer(self, buffer: ReplayBuffer) -> None:
        """Refuse a buffer that `fill` would refuse for its spaces or its size."""
        self.check_spaces(buffer.env_spec)
        self._check_room(buffer)

    def _check_room(self, buffer: ReplayBuffer) -> None:
        if buffer.n_envs > 1:
            raise ConfigError(
                f"The dataset {self.name} must go into the replay buffer before the steps of "
                f"{buffer.n_envs} envs that it holds. Use an empty buffer."
            )
        if buffer.extras:
            raise ConfigError(
                f"The dataset {self.name} has no values for the replay buffer's extras "
                f"{sorted(buffer.extras)}. Add its episodes() to the buffer yourself, with those."
            )
        if (needed := len(buffer) + self.n_steps) > buffer.buffer_size:
            raise ConfigError(
                f"The dataset {self.name} has {self.n_steps:,} steps, which do not fit a replay "
                f"buffer of {buffer.buffer_size:,}. Set buffer_size to at least {needed}."
            )

    def _add(self, buffer: ReplayBuffer, steps: StepBatch, info_keys: Sequence[str]) -> None:
        try:
            if info_keys:
                buffer.add(steps, info_keys=info_keys)
            else:  # A user's own buffer may not take the keyword.
                buffer.add(steps)
        except ConfigError as error:
            raise ConfigError(
                f"The replay buffer refuses the dataset {self.name}. {error}"
            ) from None
        except KeyError as error:
            if buffer.her is None:
                raise
            raise ConfigError(
                f"HER's compute_reward needs infos[{error}], which the dataset {self.name} lacks. "
                "Record it with the infos, and name nested ones in HER's info_keys."
            ) from error

    def _chunks_for(self, spec: EnvSpec, with_infos: bool, in_parts: bool) -> Iterator[Chunk]:
        self.check_spaces(spec)
        needs_mask = matching.needs_mask_from_infos(self._stored_spec, spec)
        return self._chunks(with_infos or needs_mask, in_parts)

    def _summarized(self) -> Summary:
        while self._summary is None:
            for _ in self._chunks(with_infos=False, in_parts=True):
                pass
        return self._summary

    def _chunks(self, with_infos: bool, in_parts: bool) -> Iterator[Chunk]:
        """Read and check all episodes. A pass that gets to the end also sets `_summary`."""
        stored = read_episodes(self.name, self.folder, self._metadata, with_infos, in_parts)
        summary = Summarizer()
        for chunk in in_chunks(self.name, self._stored_spec, stored):
            summary.add(chunk)
            yield chunk
        if summary.n_steps != self.n_steps:
            raise StorageError(
                f"The dataset {self.name} is damaged or incomplete: its {location.METADATA} says "
                f"total_steps is {self.n_steps}, but its episodes have {summary.n_steps}. Copy or "
                "record it again."
            )
        self._summary = summary.result()


def warn_of_other_env(setting: object, env: Env) -> None:
    """Warn if a run's `dataset` was recorded in another env than the run's.

    A value that names no dataset is ignored, since a user's algorithm may mean something else by
    it.
    """
    if not isinstance(setting, str | os.PathLike):
        return
    try:
        dataset = Dataset(setting)
    except GarageLiteError:  # An algorithm that reads it says what is wrong.
        return
    if found := dataset.differences_from(env):
        warn_caller(
            f"The dataset {dataset.name} was recorded in another env than this run's, with "
            f"{' and '.join(found)}. Its steps are used as they are. Unless you mean to transfer, "
            "give the run that env, with its env_kwargs, max_episode_length and env_wrappers."
        )


def _count_outside_bounds(episodes: EpisodeBatch) -> int:
    is_outside = np.zeros(len(episodes.rewards), bool)
    parts = named_spaces(episodes.env_spec.action_space).values()
    for space, actions in zip(parts, tree.leaves(episodes.actions), strict=True):
        if isinstance(space, spaces.Box):
            is_inside = np.isclose(actions, space.clip(actions), atol=_BOUNDS_TOLERANCE)
            is_outside |= ~is_inside.reshape(len(actions), -1).all(axis=1)
    return int(is_outside.sum())
