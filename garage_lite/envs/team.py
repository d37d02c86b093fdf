"""A PettingZoo parallel env as one env, which samplers step as they do any other."""

import warnings
from collections.abc import Container, Hashable, Mapping
from dataclasses import field
from typing import Any, ClassVar

import numpy as np

from garage_lite import spaces
from garage_lite.core import EnvError, State, StateError, Stateful, new_generator, tree
from garage_lite.core.action_masks import MASKABLE, MaskLayout, observed_mask
from garage_lite.core.attributes import package_of
from garage_lite.core.blueprint import configurable
from garage_lite.core.env_spec import ACTION_MASK
from garage_lite.core.protocols import Action
from garage_lite.core.seeding import draw_seed
from garage_lite.core.teams import (
    AGENT_RETURNS,
    AGENT_REWARDS,
    AGENT_TERMINALS,
    PRESENT,
    STATE,
    blank,
    with_mask,
)
from garage_lite.core.tree import Tree
from garage_lite.envs import chain, parallel_protocol, protocol
from garage_lite.envs.layer import Layer
from garage_lite.envs.protocol import Info, StepValues
from garage_lite.envs.state import is_episode_needed
from garage_lite.envs.team_episode import TeamEpisode

_UNEARNED_REWARD = (
    "The env rewards an agent at a step in which it took no action. That counts in its return, but "
    "it cannot learn from it. To teach an agent what follows after it is out, keep it in `agents` "
    "with a mask that allows only a move that does nothing."
)


@configurable
class TeamEnv(Layer):
    """Joins the agents of a PettingZoo parallel env. `GymEnv` and `train` apply it automatically.

    An observation has an entry for each of `possible_agents`, the flags "agents_present", and
    "team_state" if the env has a `state()`. An agent that has left shows its last observation once,
    and then zeros. A mask in an agent's info moves into its observation. The reward is the mean of
    the agents' rewards, and the episode ends when no agent is left.

    It resets the env once when it is made, to see whether that has a state and masks.

    Attributes:
        with_state: False leaves the state out, for example if it is a large picture.
    """

    env: Any = field(kw_only=False)
    with_state: bool = True

    state_fields: ClassVar[tuple[str, ...]] = (
        *("_present", "_returns", "_last_seen"),
        *("_seeds", "_was_seeded"),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self._ids = parallel_protocol.agents_by_name(self.env)
        self._wrap(self.env)
        _, infos = self._reset_inner(0, None)
        self.action_space = parallel_protocol.agent_spaces(self.env.action_space, self._ids)
        seen = dict(parallel_protocol.agent_spaces(self.env.observation_space, self._ids).spaces)
        self._in_infos = self._masked_by_infos(seen, infos)
        for name in self._in_infos:
            mask_space = spaces.MultiBinary(MaskLayout(self.action_space[name]).size)
            seen[name] = spaces.Dict(with_mask(seen[name], mask_space))
        self._masks = {name: observed_mask(seen[name], self.action_space[name]) for name in seen}
        seen[PRESENT] = spaces.MultiBinary(len(self._ids))
        state_space = parallel_protocol.find_state_space(self.env) if self.with_state else None
        if state_space is not None:
            seen[STATE] = state_space
        self.observation_space = spaces.Dict(seen)
        self._present = np.zeros(len(self._ids), np.int8)
        self._returns = np.zeros(len(self._ids))
        self._seeds, self._was_seeded = np.random.default_rng(0), False
        # PettingZoo's own envs are simulations, so it is safe to play their episodes again.
        self._can_replay = package_of(type(chain.base_env(self.env))) == "pettingzoo"
        self._episode: TeamEpisode | None = None
        self._last_seen: dict[str, Tree] = {}
        # After a reset without a seed, SuperSuit's wrappers draw one from the operating system.
        packages = {package_of(type(layer)) for layer in chain.layers(self.env)}
        self._seeds_every_episode = self._can_replay or "supersuit" in packages

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Tree, Info]:
        # Without a new seed, every env would continue from the seed of the constructor's reset.
        if seed is None and not self._was_seeded:
            seed = draw_seed(new_generator())
        if seed is not None:
            self._seeds, self._was_seeded = np.random.default_rng(seed), True
        elif self._seeds_every_episode:
            seed = draw_seed(self._seeds)
        return self._begin_episode(seed, options)

    def step(self, actions: Mapping[str, Action]) -> StepValues:
        """Takes an action for each agent that is present. Actions for other agents are ignored."""
        acting = self._acting
        if not isinstance(actions, Mapping) or not all(name in actions for name in acting):
            raise EnvError(f"A team's action is a dict with an entry for each of {acting}.")
        taken = {name: actions[name] for name in acting}
        if self._episode is not None:
            self._episode.actions.append(protocol.copy_action(taken))
        result = self.env.step({self._ids[name]: action for name, action in taken.items()})
        observations, rewards, terminations, truncations, infos = parallel_protocol.read_dicts(
            result, "step", 5
        )
        ids = self._ids.values()
        parallel_protocol.check_keys(
            ids, rewards=rewards, terminations=terminations, truncations=truncations
        )
        earned = np.array([protocol.read_reward(rewards.get(agent, 0.0)) for agent in ids])
        if len(acting) < len(ids) and earned[self._present == 0].any():
            warnings.warn(_UNEARNED_REWARD, stacklevel=1)
        self._returns += earned
        cut_off = {a for a in ids if truncations.get(a) and not terminations.get(a)}
        self._note_present(leaving={*cut_off, *filter(terminations.get, ids)})
        # An agent that leaves `agents` without a flag gets no more rewards, so it is terminal too.
        terminals = [
            name in taken and not is_present and agent not in cut_off
            for (name, agent), is_present in zip(self._ids.items(), self._present, strict=True)
        ]
        is_over = not self._present.any()
        timeout = is_over and any(self._ids[name] in cut_off for name in acting)
        terminal = is_over and not timeout
        info = parallel_protocol.team_info(infos, ids)
        info[AGENT_REWARDS], info[AGENT_TERMINALS] = earned, np.array(terminals)
        info[AGENT_RETURNS] = dict(zip(self._ids, self._returns.tolist(), strict=True))
        observation = self._observe(observations, infos, taken, needs_state=not terminal)
        return observation, float(earned.mean()), terminal, timeout, info

    def get_state(self) -> State:
        episode = self._episode.to_state() if self._episode and is_episode_needed() else None
        try:
            return {**super().get_state(), "episode": episode}
        except StateError:
            if not self._can_replay:
                raise
            return {**Stateful.get_state(self), "env": None, "episode": episode}

    def set_state(self, state: State) -> None:
        """Restore a state. PettingZoo's own envs first play the stored episode again.

        That rebuilds what no pickle holds, such as sprites and the screen that they observe.
        """
        episode = state["episode"] and TeamEpisode.from_state(state["episode"], self.action_space)
        if episode and not self._replay(episode) and state["env"] is None:
            raise StateError(
                f"Playing the episode of {type(self.unwrapped).__name__} again led elsewhere: "
                "change such an env only just before a reset."
            )
        super().set_state(state)
        self._episode = episode

    def _get_pickled_state(self) -> State:
        return self.get_state()  # A copy's constructor resets the env that it is given.

    def _begin_episode(self, seed: int | None, options: Info | None) -> tuple[Tree, Info]:
        if self._can_replay and seed is not None:
            self._episode = TeamEpisode.before_reset(self.env, seed, options)
        observations, infos = self._reset_inner(seed, options)
        self._returns[:] = 0
        self._note_present(leaving=set())
        if not self._present.any():
            raise EnvError("The env has no agents after its reset: set its attribute `agents`.")
        observation = self._observe(observations, infos, {}, needs_state=True)
        return observation, parallel_protocol.team_info(infos, self._ids.values())

    def _reset_inner(self, seed: int | None, options: Info | None) -> tuple[Any, ...]:
        keywords = {} if options is None else {"options": options}
        result = self.env.reset(seed=None if seed is None else int(seed), **keywords)
        return parallel_protocol.read_dicts(result, "reset", 2)

    def _replay(self, episode: TeamEpisode) -> bool:
        """Play an episode again. Returns whether that led to the same observation."""
        episode.restore_counters(self.env)
        observation, _ = self._begin_episode(episode.seed, episode.options)
        for actions in episode.actions:
            if self._acting != list(actions):
                return False
            observation, *_ = self.step(actions)
        return tree.equal(observation, episode.observation)

    @property
    def _acting(self) -> list[str]:
        return [name for name, flag in zip(self._ids, self._present, strict=True) if flag]

    def _note_present(self, leaving: set[Hashable]) -> None:
        playing = set(self.env.agents) - leaving
        if strangers := playing.difference(self._ids.values()):
            raise EnvError(
                f"The agent {strangers.pop()!r} has joined, but is not among the env's "
                "possible_agents. List there every agent that can ever take part."
            )
        self._present[:] = [agent in playing for agent in self._ids.values()]

    def _observe(
        self,
        observations: Mapping[Hashable, Tree],
        infos: Mapping[Hashable, Info],
        have_acted: Container[str],
        *,
        needs_state: bool,
    ) -> dict[str, Tree]:
        seen: dict[str, Tree] = {PRESENT: self._present.copy()}
        for (name, agent), is_present in zip(
            self._ids.items(), self._present.tolist(), strict=True
        ):
            if agent in observations and (is_present or name in have_acted):
                info = infos.get(agent) or {}
                seen[name] = self._with_checked_mask(
                    name, observations[agent], info, bool(is_present)
                )
            elif is_present:
                raise EnvError(f"The env gave no observation for {agent!r}, which is to act next.")
            elif name in have_acted:  # If it was cut off, its value needs an observation.
                seen[name] = self._last_seen[name]
            else:
                seen[name] = blank(self.observation_space.spaces[name])
        self._last_seen = {name: seen[name] for name in self._acting}
        if (state_space := self.observation_space.spaces.get(STATE)) is not None:
            seen[STATE] = self._state(state_space) if needs_state else blank(state_space)
        if self._episode is not None:
            self._episode.observation = seen
        return seen

    def _state(self, space: spaces.Space) -> Tree:
        state = self.env.state()
        if isinstance(space, spaces.Box) and np.shape(state) != space.shape:
            raise EnvError(
                f"The env's state() gave the shape {np.shape(state)}, and not {space.shape}. It "
                "must keep one shape: put zeros in the place of agents that are absent."
            )
        return state

    def _with_checked_mask(self, name: str, observation: Tree, info: Info, must_act: bool) -> Tree:
        layout, given = self._masks[name], info.get(ACTION_MASK)
        if layout is None:
            if given is not None:
                raise EnvError(
                    f"The info of {name} has an {ACTION_MASK}, but no agent's had one after the "
                    "first reset, so no policy obeys it. Give one at every reset too."
                )
            return observation
        source = f"The {ACTION_MASK} of {name}"
        if name in self._in_infos:
            mask = np.ones(layout.size, np.int8) if given is None else layout.read(given, source)
            observation = with_mask(observation, mask)
        layout.check(observation[ACTION_MASK], source, must_act)
        return observation

    def _masked_by_infos(
        self, seen: Mapping[str, spaces.Space], infos: Mapping[Hashable, Info]
    ) -> list[str]:
        """The agents whose masks come from infos. If one has a mask there, all that can get one."""
        unmasked = [name for name in seen if not observed_mask(seen[name], self.action_space[name])]
        told = [n for n in unmasked if (infos.get(self._ids[n]) or {}).get(ACTION_MASK) is not None]
        maskable = [name for name in unmasked if isinstance(self.action_space[name], MASKABLE)]
        return list(dict.fromkeys([*told, *maskable])) if told else []
