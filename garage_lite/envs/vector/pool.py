"""envpool's pools as vector envs that can be seeded at a reset, saved and restored.

A pool takes its seed when it is made and cannot give its state, but the same seed and actions lead
to the same state. So a seeded reset makes a new pool, and a state is a seed with the actions since.
To keep that list short, the envs move to a new pool from time to time, each between two episodes.
"""

import functools
import importlib
import sys
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space, create_empty_array

from garage_lite.core import ConfigError, EnvError, State, StateError, tree
from garage_lite.core.protocols import Action, Info, Observation
from garage_lite.core.seeding import draw_seed
from garage_lite.core.tree import Tree
from garage_lite.envs import chain
from garage_lite.envs.protocol import StepValues
from garage_lite.envs.scores import GAME_CONTINUES, RAW_RETURN
from garage_lite.envs.simulators.base import is_instance
from garage_lite.envs.state import is_episode_needed
from garage_lite.envs.vector.values import VectorStep

#: After this many calls of a pool, its envs begin to move to a new pool.
_CALLS_PER_POOL = 5_000


class PoolPlan(NamedTuple):
    """All that is needed to make a pool. Stored pickles name this class, so it must stay here."""

    module: str
    pool_class: str
    spec_class: str
    config: dict[str, Any]
    rendering: dict[str, Any]

    @classmethod
    def of(cls, pool: Any) -> "PoolPlan":
        kind, modules = type(pool), {entry[0] for entry in _registered().values()}
        # envpool generates its classes at import, so their `__module__` is of no use.
        holders = (m for m in modules if getattr(sys.modules.get(m), kind.__name__, None) is kind)
        if (module := next(holders, None)) is None:
            raise ConfigError(f"{kind.__name__} is not in envpool's registry: register it there.")
        rendering = {k: v for k, v in vars(pool).items() if k.startswith("_render_")}
        config = pool.spec.config._asdict()
        return cls(module, kind.__name__, type(pool.spec).__name__, config, rendering)

    def make(self, **changes: object) -> Any:
        module, config = importlib.import_module(self.module), {**self.config, **changes}
        if not Path(config["base_path"]).exists():  # The plan is from another installation.
            entries = (entry for entry in _registered().values() if entry[0] == self.module)
            config["base_path"] = next(entries)[2]["base_path"]
        spec_class = getattr(module, self.spec_class)
        pool = getattr(module, self.pool_class)(spec_class(spec_class.gen_config(**config)))
        vars(pool).update(self.rendering)
        _read_spaces(pool)
        return pool


class _RecordedPool:
    """A pool that records its calls: each call's envs, and their actions or None for a reset."""

    def __init__(self, plan: PoolPlan, seed: int) -> None:
        self.seed, self.pool = seed, plan.make(seed=seed, env_seed=[])
        self.calls: list[tuple[np.ndarray, Tree]] = []

    def call(self, envs: np.ndarray, actions: Tree) -> VectorStep:
        """Step or reset these envs, and return a step's five values.

        Stepping an env whose episode has ended resets it.
        """
        self.calls.append((envs, actions))
        if actions is not None:
            return self.pool.step(actions, envs)
        observations, infos = self.pool.reset(envs)
        terminals, timeouts = np.zeros((2, len(envs)), bool)
        return observations, np.zeros(len(envs), np.float32), terminals, timeouts, infos

    def get_state(self) -> State:
        stepped = [actions for _, actions in self.calls if actions is not None]
        return {
            "seed": self.seed,
            "sizes": np.array([len(envs) for envs, _ in self.calls]),
            "is_step": np.array([actions is not None for _, actions in self.calls]),
            "envs": np.concatenate([envs for envs, _ in self.calls]),
            "actions": tree.concatenate(stepped) if stepped else None,
        }

    def replay(self, state: State, observations: Tree) -> None:
        """Repeat the calls, and write the observations that they give into `observations`."""
        start, parts = 0, np.split(state["envs"], np.cumsum(state["sizes"])[:-1])
        for envs, is_step in zip(parts, state["is_step"].tolist(), strict=True):
            actions = None
            if is_step:
                actions = tree.index(state["actions"], slice(start, start + len(envs)))
                start += len(envs)
            tree.assign(observations, envs, self.call(envs, actions)[0])


class PoolEnv(VectorEnv):
    """An envpool pool as a Gymnasium vector env.

    An env resets on the step after its episode ends, or by `reset_mask`. On Atari, the infos have
    the whole game's score. Stored pickles name this class, so it must stay here.
    """

    # Slots keep these out of `vars`, whose entries a resume compares as the env's parameters.
    # `_home` has the index in `_pools` of each env's pool.
    __slots__ = ("_game_goes_on", "_has_ended", "_home", "_last", "_plan", "_pools", "_raw_returns")

    def __init__(self, plan: PoolPlan, pool: Any = None) -> None:
        config = plan.config
        if config["batch_size"] not in (0, config["num_envs"]):
            raise ConfigError(
                "envpool's asynchronous mode steps only some envs at a time, so no run would "
                "repeat: leave its batch_size out."
            )
        if config["max_num_players"] != 1:
            raise ConfigError("This envpool env has several players, but a sampler steps one.")
        self._plan, self._is_atari = plan, plan.module == "envpool.atari"
        self.num_envs = config["num_envs"]
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP, "render_modes": ["rgb_array"]}
        self.render_mode = plan.rendering.get("_render_mode")
        limit = config["max_episode_steps"]
        limit = None if limit == np.iinfo(np.int32).max else limit
        self.spec = EnvSpec(f"envpool/{plan.pool_class}", max_episode_steps=limit)
        spaces = _read_spaces(plan.make(num_envs=1, batch_size=1) if pool is None else pool)
        self.single_observation_space, self.single_action_space = map(_with_true_bounds, spaces)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._all = np.arange(self.num_envs, dtype=np.int32)
        self._pools: list[_RecordedPool] = []

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Observation, Info]:
        options = dict(options or {})
        mask = np.asarray(options.pop("reset_mask", np.ones(self.num_envs)), bool)
        if options or (seed is not None and not mask.all()):
            raise ConfigError("envpool's reset takes only a seed for all envs or a reset_mask.")
        if seed is not None or not self._pools:
            self._start(self._plan.config["seed"] if seed is None else seed % 2**30)
            mask = np.ones(self.num_envs, bool)
        # After a lost life, only a step continues the game: envpool's reset would restart it.
        steps, resets = mask & self._game_goes_on, mask & ~self._game_goes_on
        no_actions = create_empty_array(self.single_action_space, self.num_envs)
        observations, *_, infos = self._advance(no_actions, steps, resets)
        return observations, infos

    def step(self, actions: Tree) -> VectorStep:
        if not self._pools:
            raise EnvError("step() was called before reset(): call reset() first.")
        resets = self._has_ended & ~self._game_goes_on
        return self._advance(tree.copy(actions), ~resets, resets)

    def render(self) -> tuple[Any, ...]:
        frames = [self._pools[home].pool.render(env) for env, home in enumerate(self._home)]
        return tuple(None if each is None else each[0] for each in frames)

    def close_extras(self, **options: object) -> None:
        self._pools = []

    def get_state(self) -> State:
        if not self._pools or not is_episode_needed():
            return {}
        values = self._home, self._has_ended, self._game_goes_on, self._raw_returns, self._last
        return {"pools": [pool.get_state() for pool in self._pools], "values": tree.copy(values)}

    def set_state(self, state: State) -> None:
        self._pools = []
        if not state:
            return
        values = tree.copy(state["values"])
        self._home, self._has_ended, self._game_goes_on, self._raw_returns, self._last = values
        pools = [_RecordedPool(self._plan, each["seed"]) for each in state["pools"]]
        shown = create_empty_array(self.single_observation_space, self.num_envs)
        for pool, each in zip(pools, state["pools"], strict=True):
            pool.replay(each, shown)
        if not tree.equal(shown, self._last[0]):
            raise StateError(
                "Repeating the actions in envpool led elsewhere: use the same version and "
                "arguments. Some of its envs never repeat themselves."
            )
        self._pools = pools

    def __reduce__(self) -> tuple[object, ...]:
        """A copy has no episodes until it is given a state."""
        return type(self), (self._plan,)

    def _start(self, seed: int) -> None:
        self._pools, self._last = [_RecordedPool(self._plan, seed)], None
        self._home, self._raw_returns = np.zeros(self.num_envs, int), np.zeros(self.num_envs)
        self._has_ended, self._game_goes_on = np.zeros((2, self.num_envs), bool)

    def _advance(self, actions: Tree, steps: np.ndarray, resets: np.ndarray) -> VectorStep:
        """Step some envs and reset others. The remaining envs repeat their last results."""
        if resets.any():
            self._move_to_newest_pool(resets)
            self._raw_returns[resets] = 0.0
        if len(self._pools) == 1 and steps.all():
            self._last = self._pools[0].call(self._all, actions)
        elif self._last is None:
            self._last = self._pools[0].call(self._all, None)
        else:
            self._last = tree.copy(self._last)
            for number, pool in enumerate(self._pools):
                for chosen, given in ((steps, actions), (resets, None)):
                    if len(envs := self._all[chosen & (self._home == number)]):
                        tree.assign(self._last, envs, pool.call(envs, tree.index(given, envs)))
        observations, rewards, terminals, timeouts, infos = self._last
        self._has_ended = terminals | timeouts
        infos = {key: value for key, value in infos.items() if key != "players"}
        if self._is_atari:
            self._raw_returns += infos["reward"] * steps
            is_over = infos["terminated"].astype(bool)
            self._game_goes_on = terminals & ~is_over
            infos |= {RAW_RETURN: self._raw_returns.copy(), GAME_CONTINUES: self._game_goes_on}
            terminals, timeouts = terminals | is_over, timeouts & ~is_over
        # Copy the observations, since a wrapper may change them in place.
        return tree.copy(observations), rewards.astype(np.float64), terminals, timeouts, infos

    def _move_to_newest_pool(self, envs: np.ndarray) -> None:
        pools = self._pools
        if len(pools) == 1 and len(pools[0].calls) >= _CALLS_PER_POOL:
            seed = draw_seed(np.random.default_rng(pools[0].seed))
            pools.append(_RecordedPool(self._plan, seed))
        self._home[envs] = len(pools) - 1
        if self._home.all():
            del pools[0]
            self._home[:] = 0


class SinglePoolEnv(gymnasium.Env):
    """A pool of one env as a plain env, for worker processes and films.

    Stored pickles name this class, so it must stay here.
    """

    def __init__(self, vector_env: PoolEnv) -> None:
        self.vector_env, self.spec = vector_env, vector_env.spec
        self.observation_space = vector_env.single_observation_space
        self.action_space = vector_env.single_action_space
        self.metadata, self.render_mode = {"render_modes": ["rgb_array"]}, vector_env.render_mode

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Observation, Info]:
        super().reset(seed=seed)
        return tree.index(self.vector_env.reset(seed=seed, options=options), 0)

    def step(self, action: Action) -> StepValues:
        actions = create_empty_array(self.action_space, 1)
        tree.assign(actions, 0, action)
        observation, reward, terminal, timeout, info = tree.index(self.vector_env.step(actions), 0)
        return observation, float(reward), bool(terminal), bool(timeout), info

    def render(self) -> Any:
        return self.vector_env.render()[0]

    def close(self) -> None:
        self.vector_env.close()

    def get_state(self) -> State:
        return self.vector_env.get_state()

    def set_state(self, state: State) -> None:
        self.vector_env.set_state(state)


def adapt_pool(env: VectorEnv) -> VectorEnv:
    """Put a `PoolEnv` in the place of envpool's own pool, if the vector env has one."""
    *wrappers, pool = chain.layers(env)
    if not is_instance(pool, "envpool.python.gymnasium_envpool", "GymnasiumEnvPoolMixin"):
        return env
    plan = PoolPlan.of(pool)
    adapted = PoolEnv(plan, pool)
    if not wrappers:
        # This lets a snapshot pickle a pool that the user passed as an object.
        vars(pool)["__reduce_ex__"] = functools.partial(_reduce, plan)
        return adapted
    wrappers[-1].env = adapted
    return env


def _reduce(plan: PoolPlan, protocol: int) -> tuple[object, ...]:
    return PoolPlan.make, (plan,)


def _registered() -> dict[str, tuple[str, str, dict[str, Any]]]:
    """For each of envpool's ids: its module, the class of its spec, and its settings."""
    return importlib.import_module("envpool.registration").registry.specs


def _read_spaces(pool: Any) -> tuple[gymnasium.Space, gymnasium.Space]:
    """Read a pool's spaces, and hide Gymnasium's warning about the dtype of their bounds.

    A pool makes its spaces when they are first read.
    """
    with warnings.catch_warnings(action="ignore"):
        return pool.single_observation_space, pool.single_action_space


def _with_true_bounds(space: gymnasium.Space) -> gymnasium.Space:
    """Make unbounded floats infinite. envpool bounds them by the least and most positive float."""
    if isinstance(space, gymnasium.spaces.Dict):
        return gymnasium.spaces.Dict({key: _with_true_bounds(part) for key, part in space.items()})
    if not isinstance(space, gymnasium.spaces.Box) or space.dtype.kind != "f":
        return space
    limits, dtype = np.finfo(space.dtype), space.dtype.type
    low = np.where(space.low == limits.tiny, -np.inf, space.low).astype(dtype)
    high = np.where(space.high == limits.max, np.inf, space.high).astype(dtype)
    return gymnasium.spaces.Box(low, high, space.shape, dtype)
