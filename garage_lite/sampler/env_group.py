"""A group of envs that are stepped together. Each is reset as soon as its episode ends."""

import abc
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, NamedTuple, TypeAlias, TypeVar, cast

import numpy as np

from garage_lite.core import ConfigError, EnvError, EnvSpec, Score, State, Stateful, StepBatch, tree
from garage_lite.core.env_spec import ACTION_MASK
from garage_lite.core.teams import AGENT_RETURNS, is_team
from garage_lite.core.tree import Tree
from garage_lite.envs import GymEnv, chain, changes, twins
from garage_lite.envs.gym_env import remake
from garage_lite.envs.hidden_masks import HiddenMaskWatch
from garage_lite.envs.scores import GAME_CONTINUES, IS_SUCCESS, RAW_RETURN, SUCCESS, TASK_NAME
from garage_lite.envs.statistics import (
    Statistics,
    freeze_statistics,
    pool_statistics,
    read_statistics,
)
from garage_lite.envs.tasks.multi_task import deal_tasks, take_tasks_in_turn
from garage_lite.envs.vector.resets import InfosByEnv
from garage_lite.sampler import stored_spaces
from garage_lite.sampler.actors import Actor
from garage_lite.sampler.behaviour import Behaviour
from garage_lite.sampler.exploration import Exploration
from garage_lite.sampler.infos import Info, InfoChoice, InfoTotals, copy_info, stack_infos
from garage_lite.spaces.base import to_array

_T = TypeVar("_T")

#: An episode's success is 1 or 0, or this value while its infos have not reported it.
UNKNOWN = -1

#: The infos of one step, indexed by the env's number in its group.
StepInfos: TypeAlias = dict[int, Info] | InfosByEnv


class Ending(NamedTuple):
    """The end of an episode.

    Attributes:
        env: The env's number in its group.
        terminal: False if the episode was cut off by a time limit.
        observation: The episode's last observation, from before the reset.
        score: None if the game goes on, as after a lost life in Atari.
    """

    env: int
    terminal: bool
    observation: Tree
    score: Score | None


class RolloutRequest(NamedTuple):
    """The options of `EnvGroup.record`.

    Attributes:
        n_rows: How many steps each env takes.
        on_device: Whether the batch may hold torch tensors on the policy's device.
        optimize: As for `Backend.compile`.
    """

    n_rows: int
    exploration: Exploration | None
    infos: InfoChoice
    on_device: bool
    optimize: bool | None


class EnvGroup(Stateful, abc.ABC):
    """The envs of one worker: a list of envs, a vector env, or the rows of a tensor env.

    Attributes:
        observations: The current observation of each env. It is updated in place.
        timesteps: How many steps each env has taken in its episode.
        is_resetting: With `resets_late`, flags the envs whose next step will only reset them.
        first_index: The number of its first env among all of the sampler's.
        info_totals: The sums of the logged info entries, since they were last taken.
    """

    state_fields: ClassVar[tuple[str, ...]] = (
        "observations",
        "timesteps",
        "_returns",
        "_game_lengths",
        "_successes",
    )

    #: Whether an env spends the step after an episode on its reset, giving no transition.
    resets_late = False

    def __init__(self, spec: EnvSpec, n_envs: int, first_index: int = 0) -> None:
        self.spec, self.n_envs, self.first_index = spec, n_envs, first_index
        self.observations = spec.observation_space.zeros(n_envs)
        self.timesteps = np.zeros(n_envs, np.int64)
        self.is_resetting = np.zeros(n_envs, bool)
        self._returns = np.zeros(n_envs)
        self._game_lengths = np.zeros(n_envs, np.int64)
        self._successes = np.full(n_envs, UNKNOWN, np.int8)
        self._is_team = is_team(spec)
        self.info_totals = InfoTotals()
        self._reset_infos: dict[int, Info] = {}

    def reset_info(self, env: int) -> Info:
        """The info of an env's latest reset. It is valid only until that env steps."""
        return self._reset_infos.get(env, {})

    def reset(self, seeds: Sequence[int]) -> None:
        """Abandon all episodes and start new ones."""
        self._reset(seeds)
        for counter in (self.timesteps, self._returns, self._game_lengths, self.is_resetting):
            counter[:] = 0
        self._successes[:] = UNKNOWN

    def get_state(self) -> State:
        # Only `Worker.episodes` needs the reset infos, and it resets anew if any env has stepped.
        envs = () if self.timesteps.any() else range(self.n_envs)
        infos = {env: stack_infos([info]) for env in envs if (info := self.reset_info(env))}
        return {**super().get_state(), "reset_infos": {k: v for k, v in infos.items() if v}}

    def set_state(self, state: State) -> None:
        self._reset_infos = tree.index(tree.copy(state.get("reset_infos", {})), 0)
        unknown = np.full_like(self._successes, UNKNOWN)  # Older snapshots lack them.
        super().set_state({"successes": unknown, **state})

    @abc.abstractmethod
    def step(
        self, actions: Tree, active: Sequence[int] | None = None
    ) -> tuple[np.ndarray, list[Ending], StepInfos]:
        """Step the envs, or at least the `active` ones. Returns rewards, endings and infos."""

    @abc.abstractmethod
    def close(self) -> None: ...

    @abc.abstractmethod
    def _reset(self, seeds: Sequence[int]) -> None: ...

    def acts_on_tensors(self, policy: object, on_device: bool) -> bool:
        """Whether `record` would act with this policy itself, and has no use for a NumPy twin."""
        return False

    def record(
        self, behaviour: Behaviour, actor: Actor, request: RolloutRequest
    ) -> tuple[StepBatch, list[Score]] | None:
        """Collect a whole batch on tensors, or return None if `step` must be used instead."""
        return None

    def note_from_snapshot(self) -> None:
        """Mark the envs as rebuilt from a snapshot, so that they lack the user's later edits."""

    def for_each_env(self, function: Callable[..., _T], *args: object) -> list[_T]:
        """The result of `function(env, *args)` for each env, which is passed with its wrappers."""
        raise ConfigError("This sampler steps no envs that could be reached.")

    def note_starting_values(self) -> None:
        """Remember the envs' parameters, before a run first steps or changes them."""

    def deal_tasks(self, n_envs: int) -> None:
        """Share the tasks of a `MultiTaskEnv` out among the sampler's `n_envs` copies of it."""

    def take_tasks_in_turn(self) -> int:
        """Have each `MultiTaskEnv` take its tasks in turn. Gives the number of tasks."""
        return 1

    def read_statistics(self) -> Statistics:
        """The statistics of the wrappers that normalise observations, pooled over all envs."""
        return {}

    def freeze_statistics(self, statistics: Statistics) -> None:
        """Have the wrappers that normalise observations use these from now on."""

    def take_info_totals(self, keys: Sequence[str]) -> InfoTotals:
        """Give the totals so far, and sum up these keys from now on."""
        totals, self.info_totals = self.info_totals, InfoTotals(keys)
        return totals

    def classes(self) -> list[type]:
        """The classes of its envs and of their wrappers, for error messages."""
        return []

    def place(self, env: int, timestep: int | None = None) -> str:
        """Words such as "env 2, step 15 of its episode", for errors. Steps count from 1."""
        step = (self.timesteps[env] if timestep is None else timestep) + 1
        return f"env {self.first_index + env}, step {step} of its episode"

    def _note_info(self, env: int, info: Info, is_last: bool) -> None:
        """Track success and the logged entries. At an episode's end, call it first."""
        if (flag := _read_flag(info.get(IS_SUCCESS))) is not None:
            self._successes[env] = flag
        elif (flag := _read_flag(info.get(SUCCESS))) is not None:
            self._successes[env] = max(self._successes[env], flag)
        self.info_totals.add(info, is_last)

    def _end_episode(self, env: int, terminal: bool, observation: Tree, info: Info) -> Ending:
        self._game_lengths[env] += self.timesteps[env]
        self.timesteps[env] = 0
        score = None
        if not info.get(GAME_CONTINUES):
            value = float(info.get(RAW_RETURN, self._returns[env]))
            success = None if self._successes[env] == UNKNOWN else bool(self._successes[env])
            # Only a string names a task, since an env may use the key for something else.
            name = info.get(TASK_NAME)
            task = str(name) if isinstance(name, str) else None
            by_agent = dict(info[AGENT_RETURNS]) if self._is_team else None
            score = Score(value, int(self._game_lengths[env]), success, task, by_agent)
            self._successes[env] = UNKNOWN
            self._returns[env] = self._game_lengths[env] = 0
        stored = self.spec.observation_space.zeros()
        tree.assign(stored, ..., observation)
        return Ending(env, terminal, stored, score)


class EnvList(EnvGroup):
    """A list of single envs, which it steps one after another.

    Args:
        make_another: Makes one more env as these were made, if they came from a function.
    """

    def __init__(
        self,
        envs: Sequence[GymEnv],
        first_index: int = 0,
        make_another: Callable[[], GymEnv] | None = None,
    ) -> None:
        super().__init__(envs[0].spec, len(envs), first_index)
        self.envs = list(envs)
        self._all = range(len(envs))
        self._mask_watch = HiddenMaskWatch(self.spec)
        self._remake = remake if make_another is None else lambda _: make_another()
        #: The envs' parameters before the run's first step, packed.
        self._starting_values: np.ndarray | None = None

    def step(
        self, actions: Tree, active: Sequence[int] | None = None
    ) -> tuple[np.ndarray, list[Ending], StepInfos]:
        rewards = np.zeros(self.n_envs)
        endings: list[Ending] = []
        infos: dict[int, Info] = {}
        values = self.spec.action_space.unbatch(actions)
        logs_infos = self.info_totals.keys
        # Single entries cost half as much through these views as through NumPy.
        returns, timesteps = cast("memoryview[float]", self._returns.data), self.timesteps.data
        for i in self._all if active is None else active:
            try:
                observation, reward, terminal, timeout, info = self.envs[i].step_values(values[i])
                rewards[i], infos[i] = reward, info
                returns[i] += float(reward)
                timesteps[i] += 1
                if ACTION_MASK in info:
                    self._mask_watch.at_step(info)
                if logs_infos or IS_SUCCESS in info or SUCCESS in info:
                    self._note_info(i, info, terminal or timeout)
                if terminal or timeout:
                    endings.append(self._end_episode(i, terminal, observation, info))
                    infos[i] = copy_info(info)
                    observation, info = self.envs[i].reset()
                    self._reset_infos[i] = copy_info(info)
                    self._mask_watch.at_reset(self.envs[i], info)
                tree.assign(self.observations, i, observation)
            except Exception as error:
                self._add_place_to(error, i)
                raise
        return rewards, endings, infos

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def for_each_env(self, function: Callable[..., _T], *args: object) -> list[_T]:
        return [function(env, *args) for env in self.envs]

    def note_from_snapshot(self) -> None:
        for env in self.envs:
            changes.note_from_snapshot(env)

    def deal_tasks(self, n_envs: int) -> None:
        for index, env in enumerate(self.envs, self.first_index):
            deal_tasks(env, index, n_envs)

    def take_tasks_in_turn(self) -> int:
        return max(self.for_each_env(take_tasks_in_turn))

    def read_statistics(self) -> Statistics:
        return pool_statistics(self.for_each_env(read_statistics))

    def freeze_statistics(self, statistics: Statistics) -> None:
        self.for_each_env(freeze_statistics, statistics)

    def classes(self) -> list[type]:
        return [type(layer) for env in self.envs for layer in chain.layers(env)]

    def get_state(self) -> State:
        envs = [env.get_state() for env in self.envs]
        return {**super().get_state(), "envs": envs, "starting_values": self._starting_values}

    def set_state(self, state: State) -> None:
        stored = changes.unpack(state.get("starting_values"))
        is_unchecked = stored is None and not changes.is_from_snapshot(self.envs[0])
        spaces = _declared_spaces(self.envs[0]) if is_unchecked else None
        own = changes.unpack(self._starting_values)
        merge = changes.Merge(self.envs, stored, own, self._remake)
        try:
            for env, env_state in zip(self.envs, state["envs"], strict=True):
                env.set_state(env_state)
            if spaces is not None:  # An old snapshot has them only among the env's attributes.
                stored_spaces.check(stored_spaces.describe(_declared_spaces(self.envs[0])), spaces)
        finally:
            self._set_starting_values(merge.finish())
        super().set_state(state)

    def note_starting_values(self) -> None:
        if self._starting_values is None:
            self._set_starting_values([changes.Record.of(env) for env in self.envs])

    def _set_starting_values(self, records: Sequence[changes.Record]) -> None:
        self._starting_values = changes.pack(records)
        for env in self.envs:
            twins.note_sampled(env)

    def _reset(self, seeds: Sequence[int]) -> None:
        self.note_starting_values()
        self.timesteps[:] = 0
        for i, (env, seed) in enumerate(zip(self.envs, seeds, strict=True)):
            try:
                observation, info = env.reset(seed=seed)
                self._reset_infos[i] = copy_info(info)
                tree.assign(self.observations, i, observation)
                self._mask_watch.at_reset(env, info)
            except Exception as error:
                self._add_place_to(error, i)
                raise

    def _add_place_to(self, error: Exception, env: int) -> None:
        if isinstance(error, EnvError):
            error.args = (f"In {self.place(env)}: {error}",)
        else:
            error.add_note(f"Raised by {self.place(env)}.")


def _declared_spaces(env: GymEnv) -> EnvSpec:
    return EnvSpec(env.env.observation_space, env.env.action_space)


def _read_flag(value: object) -> int | None:
    """A success flag as 0 or 1, or None if the env uses the key for something else."""
    if value is None or isinstance(value, str | Mapping):
        return None
    array = to_array(value)
    if array.size != 1 or array.dtype.kind not in "biuf" or np.isnan(array).any():
        return None
    return int(array.item() > 0)
