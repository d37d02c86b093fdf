"""Collects experience from one group of envs. Every sampler is made of these."""

import itertools
import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from garage_lite.core import (
    ConfigError,
    EnvError,
    EpisodeBatch,
    Score,
    State,
    StateError,
    Stateful,
    StepBatch,
    stored_code,
    tree,
)
from garage_lite.core.seeding import draw_seed
from garage_lite.core.tree import Tree
from garage_lite.envs import changes
from garage_lite.sampler import finite
from garage_lite.sampler.actors import Actor
from garage_lite.sampler.behaviour import Behaviour
from garage_lite.sampler.env_group import Ending, EnvGroup, RolloutRequest, StepInfos
from garage_lite.sampler.episodes import EpisodeQueue, EpisodeRecorder
from garage_lite.sampler.exploration import Exploration
from garage_lite.sampler.infos import Info, InfoChoice, copy_info, stack_any_entries, stack_infos
from garage_lite.transport.server import UrgentWarning

# In an env with no time limit, an episode gets a warning at the first length, and an error at the
# second.
_LONG_EPISODE = 10_000
_ENDLESS_EPISODE = 1_000_000


#: What a collecting method returns: a batch of its own kind, and the finished episodes' scores.
Collected: TypeAlias = tuple[Any, list[Score]]


class Worker(Stateful):
    """Steps a group of envs with an actor.

    Its collecting methods are `steps`, `episodes`, `games` and `collect_with`. Each returns its
    batch and the scores of the episodes that ended.
    """

    state_fields = ("_behaviour",)

    def __init__(self, group: EnvGroup, seed: int) -> None:
        self.group = group
        self._behaviour = Behaviour(group.spec, np.random.default_rng(seed))
        self._is_started = False

    def steps(
        self,
        actor: Actor,
        *,
        n_rows: int,
        exploration: Exploration | None = None,
        infos: InfoChoice = False,
        on_device: bool = False,
        optimize: bool | None = None,
        all_infos: bool = False,
    ) -> tuple[StepBatch, list[Score]]:
        """The next `n_rows` steps of every env. `Sampler.obtain_steps` describes the options."""
        if not self._is_started:
            self._start(actor)
        if self.group.acts_on_tensors(actor, on_device):
            request = RolloutRequest(n_rows, exploration, infos, on_device, optimize)
            if recorded := self.group.record(self._behaviour, actor, request):
                return recorded
        record = self._record_around_resets if self.group.resets_late else self._record
        kept_infos: list[Info] | None = [] if infos else None
        batch, scores = record(actor, n_rows, exploration, kept_infos)
        if kept_infos:
            stacked = stack_any_entries(kept_infos) if all_infos else stack_infos(kept_infos, infos)
            batch.env_infos = {
                key: rows.reshape(*batch.rewards.shape, *rows.shape[1:])
                for key, rows in stacked.items()
            }
        finite.check_batch(self.group, batch)
        return batch, scores

    def episodes(
        self,
        actor: Actor,
        *,
        n_steps: int | None = None,
        n_episodes: int | None = None,
        deterministic: bool = False,
        exploration: Exploration | None = None,
        fewest_episodes: bool = False,
        all_infos: bool = False,
    ) -> tuple[EpisodeBatch, list[Score]]:
        """Whole episodes: `n_episodes` of them, or enough for `n_steps` steps.

        Every episode that starts is finished, so that short ones are not favoured.
        """
        quotas = self._quotas(n_episodes)
        recorder, scores = self.record_episodes(
            actor, quotas, deterministic, exploration, n_steps, fewest_episodes
        )
        return self.checked_batch(recorder, range(self.group.n_envs), all_infos), scores

    def collect_with(
        self, actor: Actor, *, function: Callable[..., Collected], **arguments: object
    ) -> Collected:
        """Collect with a sampler's own function: `function(worker, actor, **arguments)`."""
        return function(self, actor, **arguments)

    def games(
        self, actor: Actor, *, n_episodes: int, deterministic: bool
    ) -> tuple[None, list[Score]]:
        """Play whole games for their scores alone, storing no steps."""
        scores, quotas = [], self._quotas(n_episodes)
        for active in self._while_playing(actor, quotas):
            finite.check_observations(self.group)
            actions, _ = self._behaviour.act(actor, self.group.observations, None, deterministic)
            timesteps = self.group.timesteps.copy()
            finite.check_rows(self.group, "action", actions, timesteps)
            rewards, endings, _ = self._step(actor, actions, active)
            finite.check_rows(self.group, "reward", rewards, timesteps)
            for ending in endings:
                finite.check_ending(self.group, ending, timesteps[ending.env])
                if ending.score:
                    scores.append(ending.score)
                    quotas[ending.env] -= 1
        return None, scores

    def get_state(self) -> State:
        """If the envs cannot be saved, "group" is None and "obstacle" says why."""
        state = {**super().get_state(), "group": None, "obstacle": None}
        if self._is_started:
            try:
                state["group"] = self.group.get_state()
            except StateError as error:
                state["obstacle"] = str(error)
        return state

    def set_state(self, state: State) -> None:
        super().set_state(state)
        obstacle = state["obstacle"]
        self._is_started = False
        if state["group"] is not None:
            with stored_code.current_reading(is_resume=True), changes.reporting() as report:
                try:
                    self.group.set_state(state["group"])
                    self._is_started = not report.needs_new_episodes
                except StateError as error:
                    obstacle = str(error)
            report.warn()
        if obstacle:
            warnings.warn(
                f"The envs start new episodes, so the run does not go on exactly. {obstacle}",
                stacklevel=2,
            )

    def restart(self) -> None:
        """Have the next request start new episodes in all envs."""
        self._is_started = False

    def close(self) -> None:
        self.group.close()

    def _start(self, actor: Actor) -> None:
        self.group.reset([draw_seed(self._behaviour.rng) for _ in range(self.group.n_envs)])
        self._behaviour.forget(actor, np.ones(self.group.n_envs, bool))
        self._is_started = True

    def _step(
        self, actor: Actor, actions: Tree, active: list[int] | None = None
    ) -> tuple[np.ndarray, list[Ending], StepInfos]:
        group = self.group
        was_resetting = group.is_resetting
        try:
            taken = group.spec.action_space.clip(actions) if actor.clip_actions else actions
            rewards, endings, infos = group.step(taken, active)
        except Exception:
            # If NaN or infinity made the env fail, report that instead.
            finite.check_observations(group)
            finite.check_rows(group, "action", actions, group.timesteps)
            raise
        if group.resets_late and was_resetting.any():
            # The policy has just acted on the old episode's last observation, so forget again.
            self._behaviour.forget(actor, was_resetting)
        if endings:
            do_resets = np.zeros(group.n_envs, bool)
            for ending in endings:
                do_resets[ending.env] = True
            self._behaviour.forget(actor, do_resets)
            if active is not None:
                endings = [ending for ending in endings if ending.env in active]
        return rewards, endings, infos

    def _record(
        self,
        actor: Actor,
        n_rows: int,
        exploration: Exploration | None,
        kept_infos: list[Info] | None,
    ) -> tuple[StepBatch, list[Score]]:
        """Step row by row into a batch. The envs' infos are appended to `kept_infos`, if given."""
        group = self.group
        shape = n_rows, group.n_envs
        space = group.spec.observation_space
        act = self._behaviour.act
        try:
            observations = space.zeros(*shape)
        except MemoryError as error:
            raise ConfigError(
                f"The observations of {math.prod(shape):,} steps do not fit the memory ({error}). "
                "Lower batch_size."
            ) from None
        rewards, timesteps = np.empty(shape), np.empty(shape, np.int64)
        terminals, timeouts = np.zeros(shape, bool), np.zeros(shape, bool)
        keys = actor.recorded_info
        finals, scores, agent_infos = [], [], []
        for t in range(n_rows):
            tree.assign(observations, t, group.observations)
            timesteps[t] = group.timesteps
            chosen, agent_info = act(actor, group.observations, exploration, with_info=bool(keys))
            if t == 0:  # In the policy's dtype, so that a sample is kept as it was drawn.
                actions = tree.map_leaves(lambda a: np.empty((n_rows, *a.shape), a.dtype), chosen)
            tree.assign(actions, t, chosen)
            if keys:
                agent_infos.append({key: agent_info[key] for key in keys})
            rewards[t], endings, infos = self._step(actor, chosen)
            if kept_infos is not None:
                kept_infos += [copy_info(infos[env]) for env in range(group.n_envs)]
            for ending in endings:
                flags = terminals if ending.terminal else timeouts
                flags[t, ending.env] = True
                finals.append(ending.observation)
                if ending.score:
                    scores.append(ending.score)
        final_observations = space.zeros(len(finals))
        for row, observation in enumerate(finals):
            tree.assign(final_observations, row, observation)
        batch = StepBatch(
            observations=observations,
            actions=actions,
            rewards=rewards,
            terminals=terminals,
            timeouts=timeouts,
            timesteps=timesteps,
            last_observations=tree.copy(group.observations),
            final_observations=final_observations,
            agent_infos=tree.stack(agent_infos) if keys else {},
        )
        return batch, scores

    def record_episodes(
        self,
        actor: Actor,
        quotas: list[float],
        deterministic: bool,
        exploration: Exploration | None = None,
        n_steps: int | None = None,
        fewest_episodes: bool = False,
    ) -> tuple[EpisodeRecorder, list[Score]]:
        """Play until each env has used up its quota of episodes, or `n_steps` are reached."""
        recorder, scores = EpisodeRecorder(self.group.spec), []
        queue = EpisodeQueue(self.group, quotas, n_steps) if fewest_episodes and n_steps else None
        for active in self._while_playing(actor, quotas):
            recorder.note_starts(self.group, active)
            observations = tree.copy(self.group.observations)
            actions, agent_infos = self._behaviour.act(
                actor, self.group.observations, exploration, deterministic, with_info=True
            )
            rewards, endings, env_infos = self._step(actor, actions, active)
            recorder.add_steps(active, observations, actions, rewards, agent_infos, env_infos)
            for ending in endings:
                recorder.finish(ending)
                if ending.score:
                    scores.append(ending.score)
                is_enough = n_steps is not None and recorder.n_steps >= n_steps
                quotas[ending.env] = 0 if is_enough else quotas[ending.env] - 1
            if queue and endings:
                queue.start_needed([ending.env for ending in endings], recorder.n_steps)
        return recorder, scores

    def checked_batch(
        self, recorder: EpisodeRecorder, envs: range, all_infos: bool = False
    ) -> EpisodeBatch:
        """The recorded episodes of these envs, checked for NaN and infinity."""
        played = {i: ending.env for i, ending in enumerate(recorder.endings) if ending.env in envs}
        batch = recorder.batch(list(played), all_infos)
        finite.check_episodes(self.group, batch, list(played.values()))
        return batch

    def _record_around_resets(
        self,
        actor: Actor,
        n_rows: int,
        exploration: Exploration | None,
        kept_infos: list[Info] | None,
    ) -> tuple[StepBatch, list[Score]]:
        """Leave out the steps that envs spend on resets, and go on until each has enough.

        An env that gets ahead meanwhile loses its extra steps, and is cut off where they begin.
        Keeping them for the next batch would make that batch off-policy.
        """
        parts, scores = [], []
        is_real = np.zeros((0, self.group.n_envs), bool)
        while (n_missing := n_rows - int(is_real.sum(axis=0).min())) > 0:
            was_resetting = self.group.is_resetting.copy()
            part, new_scores = self._record(actor, n_missing, exploration, kept_infos)
            is_real = np.concatenate([is_real, ~was_resetting[None], ~part.ends[:-1]])
            parts.append({**part.to_transitions(), "agent_infos": part.agent_infos})
            scores += new_scores
        rows = np.argsort(~is_real, axis=0, kind="stable")[:n_rows]
        envs = np.arange(self.group.n_envs)
        real = tree.index(tree.concatenate(parts), (rows, envs))
        real["timeouts"][-1] |= is_real.sum(axis=0) > n_rows
        if kept_infos:
            kept_infos[:] = [kept_infos[place] for place in (rows * len(envs) + envs).flat]
        return StepBatch.from_transitions(**real), scores

    def _quotas(self, n_episodes: int | None) -> list[float]:
        """How many episodes each env plays. Fixing that first avoids a bias to short episodes."""
        n_envs = self.group.n_envs
        return [math.inf] * n_envs if n_episodes is None else [*share(n_episodes, n_envs)]

    def _while_playing(self, actor: Actor, quotas: list[float]) -> Iterator[list[int]]:
        """Before each step, yield the envs that still have a quota. The caller lowers those."""
        group = self.group
        if not self._is_started or group.timesteps.any():
            self._start(actor)
        is_limited = group.spec.max_episode_length is not None
        for n_rows in itertools.count():
            if not any(quotas):
                return
            if n_rows % _LONG_EPISODE == 0 and not is_limited:
                _check_length(int(group.timesteps.max()))
            active = [i for i, left in enumerate(quotas) if left and not group.is_resetting[i]]
            yield active
            if len(active) < group.n_envs:  # The policy has acted for the waiting envs too.
                self._behaviour.clear_memories(group.timesteps == 0)


def _check_length(n_steps: int) -> None:
    problem = (
        "Whole episodes are needed here, but the env declares no time limit, and an episode has "
        "lasted {:,} steps. If it never ends, give the env a max_episode_length."
    )
    if n_steps >= _ENDLESS_EPISODE:
        raise EnvError(problem.format(_ENDLESS_EPISODE))
    if n_steps >= _LONG_EPISODE:
        warnings.warn(problem.format(_LONG_EPISODE), UrgentWarning, stacklevel=2)


def share(total: int, n_parts: int) -> list[int]:
    """Split a count as evenly as possible, the larger parts first."""
    size, n_larger = divmod(total, n_parts)
    return [size + 1 if i < n_larger else size for i in range(n_parts)]
