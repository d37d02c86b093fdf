"""Checks stored episodes, and joins them into batches."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from garage_lite import spaces
from garage_lite.core import ConfigError, EnvSpec, EpisodeBatch, StepBatch, StepType, tree
from garage_lite.core.env_spec import ACTION_MASK
from garage_lite.datasets.files import StoredEpisode, field_spaces, is_observation, n_rows_of
from garage_lite.datasets.matching import needs_mask_from_infos
from garage_lite.replay_buffer.columns import is_moved_on_by_a_frame
from garage_lite.spaces.base import ArraySpace
from garage_lite.spaces.nested import map_spaces

# Several copies of a chunk exist for a moment, so it must be small beside a dataset.
_CHUNK_BYTES = 2**18
_REPAIR = "Repair or leave out that episode, and write the dataset again."
_RECORD_INFOS = "Record it with the infos, as DataCollector(env, record_infos=True) does."


class Chunk:
    """Consecutive episodes, checked against the spaces that the dataset declares.

    Attributes:
        arrays: The episodes' arrays, concatenated, by paths such as "observations/goal". Each
            episode has one more observation than it has steps.
        first_step: Above 0 if the first episode is a later part of a long one.
        goes_on: Whether the last episode has a further part.
    """

    def __init__(
        self, name: str, spec: EnvSpec, first_number: int, episodes: Sequence[StoredEpisode]
    ) -> None:
        self._name, self._spec, self._first_number = name, spec, first_number
        self.first_step, self.goes_on = episodes[0].first_step, episodes[-1].goes_on
        self._infos = [episode.infos for episode in episodes]
        self.lengths = np.array([self._length(*each) for each in enumerate(episodes)])
        self.arrays = {
            path: self._joined(path, space, [episode.arrays.get(path) for episode in episodes])
            for path, space in field_spaces(spec).items()
        }
        self._ends = np.cumsum(self.lengths) - 1
        for path in ("terminations", "truncations"):
            is_early = self.arrays[path].copy()
            is_early[self._ends[:-1] if self.goes_on else self._ends] = False
            advice = "Make each stretch between two ends an episode of its own."
            self._refuse_any(is_early, path, "is set before the episode's last step", advice)

    @property
    def returns(self) -> np.ndarray:
        return np.add.reduceat(self.arrays["rewards"], self._ends + 1 - self.lengths)

    def batch(self, spec: EnvSpec, info_keys: Sequence[str], all_infos: bool) -> EpisodeBatch:
        """The episodes, in the dtypes of `spec`. One that did not terminate counts as cut off."""
        arrays, wanted = dict(self.arrays), field_spaces(spec)
        if needs_mask_from_infos(self._spec, spec):
            inner = "observations/observation"
            arrays = {
                path.replace("observations", inner, 1) if is_observation(path) else path: a
                for path, a in arrays.items()
            }
            path = f"observations/{ACTION_MASK}"
            masks = [_as_rows(self._info(i, ACTION_MASK)) for i in range(len(self.lengths))]
            arrays[path] = self._joined(path, wanted[path], masks)
        lasts = self._ends + np.arange(1, len(self.lengths) + 1)
        for path, space in wanted.items():
            if arrays[path].dtype != space.dtype:
                arrays[path] = self._converted(path, space, arrays[path])
            if isinstance(space, spaces.Box) and space.stacked_frames > 1:
                self._check_stacks(path, space, arrays[path], lasts)
        step_types = np.full(len(arrays["rewards"]), StepType.MID, np.int8)
        step_types[self._ends + 1 - self.lengths] = StepType.FIRST
        is_terminal = arrays["terminations"][self._ends]
        step_types[self._ends] = np.where(is_terminal, StepType.TERMINAL, StepType.TIMEOUT)
        observations = nested(spec.observation_space, "observations", arrays)
        return EpisodeBatch(
            env_spec=spec,
            observations=tree.map_leaves(lambda array: _without(array, lasts), observations),
            last_observations=tree.index(observations, lasts),
            actions=nested(spec.action_space, "actions", arrays),
            rewards=arrays["rewards"],
            step_types=step_types,
            lengths=self.lengths,
            env_infos=self._step_infos(info_keys, all_infos),
            agent_infos={},
        )

    def as_steps(self, batch: EpisodeBatch) -> StepBatch:
        """The result of `batch` as steps, in which a long episode's parts join up again."""
        steps = batch.to_steps()
        steps.timesteps[: self.lengths[0]] += self.first_step
        if self.goes_on:
            steps.timeouts[-1] = False
            steps.final_observations = tree.index(steps.final_observations, slice(-1))
        return steps

    def _length(self, index: int, episode: StoredEpisode) -> int:
        if "rewards" not in episode.arrays:
            raise self._error(index, "rewards is missing")
        shape = np.shape(episode.arrays["rewards"])
        if not shape or not shape[0]:
            raise self._error(index, "rewards has no steps")
        return int(shape[0])

    def _joined(
        self, path: str, space: ArraySpace, parts: Sequence[np.ndarray | None]
    ) -> np.ndarray:
        """Check each episode's part of one array, and concatenate them."""
        checked = []
        for index, (part, length) in enumerate(zip(parts, self.lengths.tolist(), strict=True)):
            if part is None:
                raise self._error(index, f"{path} is missing")
            array = np.asarray(part)
            shape = (n_rows_of(path, length), *space.shape)
            if array.dtype.kind not in "biuf":
                raise self._error(index, f"{path} holds {array.dtype}, and not numbers")
            # The shapes (n,) and (n, 1) are accepted for each other.
            if array.shape not in (shape, (*shape, 1)) and (*array.shape, 1) != shape:
                problem = f"{path} has shape {array.shape}, but its {length} steps need {shape}"
                if is_observation(path):
                    problem += ", with the observation after the last"
                raise self._error(index, problem)
            checked.append(array.reshape(shape))
        return self._converted(path, space, np.concatenate(checked) if checked[1:] else checked[0])

    def _converted(self, path: str, space: ArraySpace, array: np.ndarray) -> np.ndarray:
        """The array in the space's dtype. Values that the space cannot hold are refused."""
        with np.errstate(invalid="ignore", over="ignore"):
            typed = array.astype(space.dtype, copy=False)
        if array.dtype.kind == "f":
            self._refuse_any(~np.isfinite(array), path, "holds NaN or infinity")
        if typed.dtype.kind == "f" and array.dtype.itemsize > 4:
            largest = np.finfo(np.float32).max  # Networks and buffers compute in float32.
            self._refuse_any((array > largest) | (array < -largest), path, "overflows float32")
        if typed.dtype.kind != "f" and typed is not array:
            self._refuse_any(typed != array, path, f"holds a value that is no {space.dtype}")
        if not isinstance(space, spaces.Box):
            low, count = _categories(space)
            is_outside = (typed < low) | (typed >= low + count)
            self._refuse_any(is_outside, path, f"holds a value outside {space}")
        return typed

    def _check_stacks(
        self, path: str, space: spaces.Box, stacks: np.ndarray, lasts: np.ndarray
    ) -> None:
        """Refuse frame stacks that do not overlap, since a replay buffer stores each frame once."""
        for index, (last, length) in enumerate(zip(lasts, self.lengths, strict=True)):
            episode = stacks[last - length : last + 1]
            if not is_moved_on_by_a_frame(space, episode[:-1], episode[1:]):
                raise self._error(
                    index,
                    f"{path} should stack {space.stacked_frames} frames, but an observation is not "
                    "the one before it moved on by a frame",
                    "Record it with the env's wrappers, and with jpeg_encoding=False, since JPEG "
                    "changes the pixels.",
                )

    def _step_infos(self, keys: Sequence[str], and_all: bool) -> dict[str, np.ndarray]:
        """The info entries of `keys` and, with `and_all`, the others that always hold numbers."""
        found = {key: self._step_info(key) for key in keys}
        for key in self._infos[0] if and_all else ():
            with contextlib.suppress(ConfigError):
                found[key] = self._step_info(key)
        return found

    def _step_info(self, key: str) -> np.ndarray:
        parts: list[np.ndarray] = []
        for index, length in enumerate(self.lengths.tolist()):
            array = np.asarray(self._info(index, key))
            has_rows = array.dtype.kind in "biuf" and array.shape[:1] in ((length,), (length + 1,))
            if not has_rows or (parts and array.shape[1:] != parts[0].shape[1:]):
                raise self._error(index, f"infos/{key} must hold numbers of one shape at each step")
            parts.append(array[-length:])  # Minari puts the info of the reset first.
        joined = np.concatenate(parts)
        self._refuse_any(np.isnan(joined), f"infos/{key}", "holds NaN")
        return joined

    def _info(self, index: int, key: str) -> Any:
        """An entry of an episode's infos. A dot or a slash in the key leads into a nested dict."""
        infos = self._infos[index]
        for path in ([key], key.split("."), key.split("/")):
            found: object = infos
            for part in path:
                found = found.get(part) if isinstance(found, Mapping) else None
            if found is not None:
                return found
        problem = f"infos/{key} is needed, but the infos have {sorted(infos) or 'nothing'}"
        raise self._error(index, problem, _RECORD_INFOS)

    def _refuse_any(
        self, is_wrong: np.ndarray, path: str, problem: str, advice: str = _REPAIR
    ) -> None:
        if is_wrong.any():
            row = np.unravel_index(is_wrong.argmax(), is_wrong.shape)[0]
            sizes = np.array([n_rows_of(path, length) for length in self.lengths])
            index = int(np.searchsorted(np.cumsum(sizes), row, side="right"))
            step = row - sizes[:index].sum() + (0 if index else self.first_step)
            raise self._error(index, f"{path} {problem}, at step {step}", advice)

    def _error(self, index: int, problem: str, advice: str = _REPAIR) -> ConfigError:
        number = self._first_number + index
        return ConfigError(f"In episode {number} of the dataset {self._name}, {problem}. {advice}")


def in_chunks(name: str, spec: EnvSpec, episodes: Iterable[StoredEpisode]) -> Iterator[Chunk]:
    """Group episodes into chunks, since checking many short ones at once is faster."""
    waiting: list[StoredEpisode] = []
    n_done = n_bytes = 0
    for episode in episodes:
        waiting.append(episode)
        n_bytes += sum(
            np.asarray(array).nbytes for array in tree.leaves((episode.arrays, episode.infos))
        )
        if n_bytes >= _CHUNK_BYTES or episode.goes_on:
            yield Chunk(name, spec, n_done, waiting)
            n_done += len(waiting) - 1 if episode.goes_on else len(waiting)
            n_bytes = 0
            waiting = []
    if waiting:
        yield Chunk(name, spec, n_done, waiting)


def _as_rows(masks: ArrayLike) -> np.ndarray:
    """Flatten each step's mask, which an env may give in another shape, such as a board's."""
    array = np.atleast_1d(masks)
    return array.reshape(len(array), -1) if array.size else array


def _categories(space: Any) -> tuple[int | np.ndarray, int | np.ndarray]:
    """The lowest value of a discrete space, and how many values it has."""
    if isinstance(space, spaces.MultiBinary):
        return 0, 2
    count = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return np.asarray(space.start, np.int64), np.asarray(count, np.int64)


def nested(space: spaces.Space, name: str, arrays: Mapping[str, np.ndarray]) -> tree.Tree:
    """The arrays whose paths begin with `name`, in the dicts and tuples of the space."""
    layout = map_spaces(lambda leaf: leaf, space)
    return tree.with_leaves(layout, (arrays[path] for path, _ in tree.named_leaves(layout, name)))


def _without(array: np.ndarray, lasts: np.ndarray) -> np.ndarray:
    """The array without these rows. For a single episode, which may be long, it makes no copy."""
    return array[:-1] if len(lasts) == 1 else np.delete(array, lasts, axis=0)
