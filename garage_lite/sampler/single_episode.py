"""`rollout`: one episode on the caller's own env."""

import contextlib
import time
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from garage_lite.core import ConfigError, EnvError, EpisodeBatch, new_generator, seeding
from garage_lite.core.protocols import Action, EnvSource, Observation, PolicyLike
from garage_lite.core.settings import Count, Natural, NonNegative, check
from garage_lite.envs import GymEnv, as_gym_env, chain
from garage_lite.envs.protocol import Info, StepValues
from garage_lite.sampler.actors import actor_for, can_act
from garage_lite.sampler.env_group import EnvList
from garage_lite.sampler.env_source import is_recipe
from garage_lite.sampler.evaluation import check_policy_fits, own_global_generators
from garage_lite.sampler.worker import Worker


def rollout(
    env: EnvSource,
    policy: PolicyLike,
    *,
    max_episode_length: int | None = None,
    deterministic: bool = False,
    seed: int | None = None,
    on_frame: Callable[[Any], object] | None = None,
    pause: float = 0.0,
) -> EpisodeBatch:
    """Play one episode, and give it as a batch of one.

    An env that you pass is not copied: it is reset once, and left as the episode ended. If a run
    is still to train on it, pass `copy_env(env)`.

    Args:
        env: An env, an id, or a function that makes an env. An env that is made here is closed.
        max_episode_length: Cuts the episode off, unless the env's own limit comes first.
        seed: Fixes the start and the sampling of actions. Without it, the env goes on with its own
            random numbers, and the actions follow from `set_seed`.
        on_frame: Gets what `env.render()` gives, after the reset and after each step.
        pause: Seconds to wait at those moments, to watch an env with `render_mode="human"`.
    """
    limit = check("max_episode_length", max_episode_length, Count | None)
    deterministic = check("deterministic", deterministic, bool)
    seed = check("seed", seed, Natural | None)
    pause = check("pause", pause, NonNegative)
    if on_frame is not None and not callable(on_frame):
        raise ConfigError(f"on_frame must be a function, such as frames.append, not {on_frame!r}.")
    if can_act(env) and not chain.is_env(env):
        raise ConfigError("rollout takes the env first: call rollout(env, policy).")
    with contextlib.ExitStack() as scopes:
        if seed is not None:
            scopes.enter_context(own_global_generators(seed))
        with seeding.seeded(seed):
            played = as_gym_env(env)
            action_seed = seeding.draw_seed(new_generator())
        if is_recipe(env):
            scopes.callback(played.close)
        check_policy_fits(policy, played.spec)
        if limit is not None:
            played = GymEnv(played, False, min(limit, played.spec.max_episode_length or limit))
        group = _BorrowedEnv([cast(GymEnv, _SingleEpisode(played, seed, on_frame, pause))])
        actor = actor_for(policy, played.spec)
        episode, _ = Worker(group, action_seed).episodes(
            actor, n_episodes=1, deterministic=deterministic
        )
    return episode


class _BorrowedEnv(EnvList):
    def note_starting_values(self) -> None:
        """No run begins here, so there is nothing to compare the env with later."""


class _SingleEpisode:
    """Wraps the env, so that the worker neither seeds it nor resets it after the episode."""

    def __init__(
        self, env: GymEnv, seed: int | None, on_frame: Callable[[Any], object] | None, pause: float
    ) -> None:
        self.env, self.spec = env, env.spec
        self._seed, self._on_frame, self._pause = seed, on_frame, pause
        self._start: tuple[Observation, Info] | None = None

    def reset(self, seed: int | None = None) -> tuple[Observation, Info]:
        if self._start is None:
            self._start = self.env.reset(seed=self._seed)
            self._show()
        return self._start

    def step_values(self, action: Action) -> StepValues:
        values = self.env.step_values(action)
        self._show()
        return values

    def _show(self) -> None:
        if self._on_frame is not None:
            if (frame := self.env.render()) is None:
                raise EnvError(
                    "The env's render() gives nothing for on_frame: make the env with "
                    "render_mode='rgb_array'. With 'human' it shows itself, and needs no on_frame."
                )
            self._on_frame(frame.copy() if isinstance(frame, np.ndarray) else frame)
        if self._pause:
            time.sleep(self._pause)
