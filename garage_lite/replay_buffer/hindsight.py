"""Hindsight experience replay (Andrychowicz et al. 2017)."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import field
from typing import Any

import numpy as np

from garage_lite import spaces
from garage_lite.core import (
    ConfigError,
    Configurable,
    EnvSpec,
    bytecode,
    configurable,
    tree,
)
from garage_lite.core.errors import unknown_name
from garage_lite.core.settings import Fraction
from garage_lite.envs import chain
from garage_lite.replay_buffer.infos import InfoRows
from garage_lite.spaces.nested import NestedSpace

_STRATEGIES = ("future", "final")
#: An info entry with more numbers than this, such as a picture, is kept only if it is named.
_LARGEST_INFO = 256
ABOUT_INFOS = (
    "HER keeps the entries of the info that are numbers at every step. Name nested or large ones "
    "in HER's info_keys, which is the setting her_info_keys. A loop of your own must pass the "
    "infos on, as in agent.step(..., info=info)."
)


@configurable
class HER(Configurable):
    """Replays transitions as if a goal that was reached later in the episode had been the aim.

    Attributes:
        env: A Gymnasium goal env, or any object with its `compute_reward(achieved_goal,
            desired_goal, info)`, which must take batches. If it has `compute_terminated`, that
            decides which relabelled steps are terminal. Each method is taken from the outermost
            wrapper that has it.
        ratio: The share of samples that get a new goal. 0.8 is the paper's k = 4.
        strategy: The goal is that of any "future" step of the episode, or of its "final" one.
        info_keys: The entries of each step's info that those two methods get. "costs.speed" means
            `info["costs"]["speed"]`. By default they get all entries that hold numbers.
        check_rewards: Refuse the first steps if `compute_reward` does not give their rewards.
    """

    env: object = field(kw_only=False)
    ratio: Fraction = 0.8
    strategy: str = "future"
    info_keys: tuple[str, ...] | None = None
    check_rewards: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._rewarding = _layer_with(self.env, "compute_reward")
        self._ending = _layer_with(self.env, "compute_terminated")
        if self._rewarding is None:
            base = chain.base_env(self.env) if chain.is_env(self.env) else self.env
            raise ConfigError(
                f"HER needs a goal env with compute_reward, which a {type(base).__name__} lacks."
            )
        self._reads_infos = _may_read_info(self._rewarding.compute_reward) or (
            self._ending is not None and _may_read_info(self._ending.compute_terminated)
        )
        if self.strategy not in _STRATEGIES:
            raise ConfigError(unknown_name("HER strategy", self.strategy, _STRATEGIES))

    @staticmethod
    def suits(env: object, spec: EnvSpec) -> bool:
        """Whether HER can be used: the env has `compute_reward`, and the spec has goals."""
        return _has_goals(spec) and _layer_with(env, "compute_reward") is not None

    @property
    def needed_infos(self) -> bool | tuple[str, ...]:
        """What to pass as `infos` when collecting steps for it."""
        return self._reads_infos if self.info_keys is None else tuple(self.info_keys)

    def __eq__(self, other: object) -> bool:
        """By its settings and its env's class, since a copy of an env does not equal the env."""
        if not isinstance(other, HER):
            return NotImplemented
        own, others = ({**her.arguments(), "env": type(her.env).__name__} for her in (self, other))
        return tree.equal(own, others)

    __hash__ = object.__hash__  # Released programs may keep these in sets and as keys.

    def _check_spec(self, spec: EnvSpec) -> None:
        if not _has_goals(spec):
            raise ConfigError(
                "HER needs Dict observations with achieved_goal and desired_goal, each one array, "
                f"not {spec.observation_space}."
            )

    def _steps_ahead(self, n_remaining: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """How many steps after each transition its new goal was reached."""
        return n_remaining if self.strategy == "final" else rng.integers(n_remaining + 1)

    def _choose_infos(self, infos: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The entries to store, of infos that are (time, env, ...) arrays."""
        if self.info_keys is not None:
            return {key: infos[key] for key in self.info_keys if key in infos}
        if not self._reads_infos:
            return {}
        return {key: array for key, array in infos.items() if array[0, 0].size <= _LARGEST_INFO}

    def _rewards(self, achieved: np.ndarray, desired: np.ndarray, infos: InfoRows) -> np.ndarray:
        rewards = np.asarray(_call(self._rewarding.compute_reward, achieved, desired, infos))
        if rewards.shape != (len(achieved),):
            raise ConfigError(
                f"compute_reward gave shape {rewards.shape} for {len(achieved)} goals: HER needs "
                "it to take batches, and to give one reward for each row."
            )
        return rewards

    def _outcomes(
        self, achieved: np.ndarray, desired: np.ndarray, infos: InfoRows, terminals: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rewards and the terminal flags under new goals."""
        rewards = self._rewards(achieved, desired, infos)
        if self._ending is not None:
            is_over = self._ending.compute_terminated
            terminals = np.asarray(_call(is_over, achieved, desired, infos), bool)
            if terminals.shape != rewards.shape:  # Many give one flag, whatever they are given.
                terminals = np.fromiter(map(is_over, achieved, desired, infos), bool)
        return rewards, terminals


def _layer_with(env: object, method: str) -> Any:
    """The outermost layer that has the method itself, or None. Some wrappers forward any name."""
    for layer in chain.layers(env):
        if inspect.getattr_static(layer, method, None) is not None:
            return layer
    others = getattr(env, "unwrapped", None), env
    return next((other for other in others if hasattr(other, method)), None)


def _has_goals(spec: EnvSpec) -> bool:
    space = spec.observation_space
    return isinstance(space, spaces.Dict) and all(
        key in space.spaces and not isinstance(space[key], NestedSpace)
        for key in ("achieved_goal", "desired_goal")
    )


def _may_read_info(method: Callable[..., object]) -> bool:
    """False if the method's code never uses its `info` argument, as in most goal envs."""
    if not (inspect.ismethod(method) and inspect.isfunction(method.__func__)):
        return True
    code = method.__func__.__code__
    return code.co_argcount < 4 or bytecode.uses_variable(code, code.co_varnames[3])


def _call(
    method: Callable[..., object], achieved: np.ndarray, desired: np.ndarray, infos: InfoRows
) -> object:
    """Call `compute_reward` or `compute_terminated`, and explain a missing info key."""
    try:
        return method(achieved, desired, infos)
    except KeyError as error:
        error.add_note(f"HER replayed a step whose info has {sorted(infos[0])}. {ABOUT_INFOS}")
        raise
