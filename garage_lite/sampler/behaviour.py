"""A policy and an exploration, with the randomness and the memories that they need."""

import contextlib
from typing import Any

import numpy as np

from garage_lite import spaces
from garage_lite.components import Policy
from garage_lite.components.eval_epsilon import without_eval_epsilon
from garage_lite.core import EnvSpec, Stateful, tree
from garage_lite.core.action_masks import MaskLayout, has_action_mask, require_legal
from garage_lite.core.env_spec import ACTION_MASK
from garage_lite.core.teams import Team, is_team
from garage_lite.core.tree import Tree
from garage_lite.sampler.actors import Actor, ForeignActor
from garage_lite.sampler.exploration import EpsilonGreedy, Exploration


class Behaviour(Stateful):
    """Chooses actions for a fixed set of envs. Each agent of a team explores by itself."""

    state_fields = ("rng", "_memories")

    def __init__(self, spec: EnvSpec, rng: np.random.Generator) -> None:
        self.rng, self._space = rng, spec.action_space
        self._layout = _layout_of(spec)
        team = Team(spec) if is_team(spec) else None
        self._agent_layouts = team and {a: _layout_of(team.spec_of(a)) for a in team.agents}
        self._memories: dict[str, np.ndarray] = {}  # A row for each env.

    def act(
        self,
        actor: Actor,
        observations: Tree,
        exploration: Exploration | None = None,
        deterministic: bool = False,
        with_info: bool = False,
    ) -> tuple[Tree, dict[str, np.ndarray]]:
        info: dict[str, np.ndarray] = {}
        if type(exploration) is EpsilonGreedy and not with_info and _is_idle(actor, exploration):
            actions: Tree = self._unused_actions(tree.length(observations))
        else:
            options: Any = {"deterministic": deterministic, "with_info": with_info}
            if size := getattr(actor, "memory_size", 0):
                options["memory"] = self._memory("policy", (tree.length(observations), size))
            with acting_under(exploration):
                actions, info = actor.act(observations, self.rng, **options)
        if not self._agent_layouts:
            return self._explored(actor, observations, actions, exploration), info
        return {
            agent: self._explored(actor, observations[agent], own, exploration, agent)
            for agent, own in actions.items()
        }, info

    def forget(self, actor: Actor, envs: np.ndarray) -> None:
        """Start new episodes in the flagged envs."""
        self.clear_memories(envs)
        if not getattr(actor, "has_built_in_forward", False):  # Its memory is kept here.
            actor.reset(envs)

    def clear_memories(self, envs: np.ndarray) -> None:
        """Zero what is kept here for the flagged envs, without telling the actor."""
        for memory in self._memories.values():
            memory[envs] = 0

    def _explored(
        self,
        actor: Actor,
        observations: Tree,
        actions: Tree,
        exploration: Exploration | None,
        agent: str | None = None,
    ) -> Tree:
        """The actions to take in place of the actor's: all of them, or those of a team's agent."""
        space, layout, owner = self._space, self._layout, "exploration"
        if self._agent_layouts and agent is not None:
            space, layout = space[agent], self._agent_layouts[agent]
            # By number, since a name may hold characters that those in a snapshot cannot.
            owner += f"_{list(self._agent_layouts).index(agent)}"
            exploration = exploration if exploration and exploration.suits(space) else None
        mask: Any = None if layout is None else observations[ACTION_MASK]
        # Only users' code can ignore a mask, so ours is spared the check.
        if layout is not None and not getattr(actor, "has_built_in_forward", False):
            policy = actor.policy if isinstance(actor, ForeignActor) else actor
            require_legal(layout, mask, actions, policy)
        if exploration is not None:
            memory = self._memory(owner, actions.shape) if exploration.has_memory else None
            actions = exploration(actions, space, self.rng, mask=mask, memory=memory)
            if layout is not None and type(exploration) is not EpsilonGreedy:
                require_legal(layout, mask, actions, exploration)
        return actions

    def _unused_actions(self, n_envs: int) -> np.ndarray:
        """In the dtype of a network's, which an exploration keeps."""
        dtype = np.int64 if isinstance(self._space, spaces.Discrete) else np.float32
        return np.zeros((n_envs, *self._space.shape), dtype)

    def _memory(self, owner: str, shape: tuple[int, ...]) -> np.ndarray:
        if owner not in self._memories or self._memories[owner].shape != shape:
            self._memories[owner] = np.zeros(shape, np.float32)
        return self._memories[owner]


def acting_under(exploration: Exploration | None) -> contextlib.AbstractContextManager[None]:
    """A scope in which an exploration, if there is one, takes the place of `eval_epsilon`."""
    return contextlib.nullcontext() if exploration is None else without_eval_epsilon()


def _layout_of(spec: EnvSpec) -> MaskLayout | None:
    return MaskLayout(spec.action_space) if has_action_mask(spec) else None


def _is_idle(actor: Actor, exploration: EpsilonGreedy) -> bool:
    """Whether every action is replaced, and running the network would leave no other trace."""
    if exploration.epsilon < 1 or not isinstance(actor, Policy):
        return False
    return actor.has_built_in_forward and not (actor._acts_by_chance or actor.memory_size)
