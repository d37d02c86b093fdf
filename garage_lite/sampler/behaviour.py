"""Chooses actions from a policy and an exploration, and keeps their generator and memories."""

import contextlib

import numpy as np

from garage_lite import spaces
from garage_lite.components import Policy
from garage_lite.components.eval_epsilon import without_eval_epsilon
from garage_lite.core import EnvSpec, Stateful, tree
from garage_lite.core.action_masks import MaskLayout, has_action_mask, require_legal
from garage_lite.core.env_spec import ACTION_MASK
from garage_lite.core.teams import Team, is_team
from garage_lite.core.tree import Tree
from garage_lite.sampler.actors import Acted, ActOptions, Actor, policy_of
from garage_lite.sampler.exploration import EpsilonGreedy, Exploration


class Behaviour(Stateful):
    """The behaviour policy of a fixed set of envs: a policy's actions, after exploration.

    It holds the random generator, and the memories of a recurrent policy and of correlated noise,
    with a row for each env. In a team, each agent explores by itself.
    """

    state_fields = ("rng", "_memories")

    def __init__(self, spec: EnvSpec, rng: np.random.Generator) -> None:
        self.rng, self._space = rng, spec.action_space
        self._layout = _mask_layout(spec)
        self._agent_layouts: dict[str, MaskLayout | None] = {}
        if is_team(spec):
            team = Team(spec)
            self._agent_layouts = {
                agent: _mask_layout(team.spec_of(agent)) for agent in team.agents
            }
        self._memories: dict[str, np.ndarray] = {}

    def act(
        self,
        actor: Actor,
        observations: Tree,
        exploration: Exploration | None = None,
        deterministic: bool = False,
        with_info: bool = False,
    ) -> Acted:
        """An action for each env, not yet clipped, and the policy's info if it is asked for."""
        info: dict[str, np.ndarray] = {}
        if (
            type(exploration) is EpsilonGreedy
            and not with_info
            and _can_skip_policy(actor, exploration)
        ):
            actions: Tree = self._placeholder_actions(tree.length(observations))
        else:
            options: ActOptions = {"deterministic": deterministic, "with_info": with_info}
            if size := actor.memory_size:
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
        """Clear all memory of the flagged envs, whose next step starts a new episode."""
        self.clear_memories(envs)
        if not actor.has_built_in_forward:  # A built-in policy's memory is all kept here.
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
        """Check the actions against the mask, and explore. In a team, it is called per agent."""
        space, layout = self._space, self._layout
        owner = "exploration"
        if self._agent_layouts and agent is not None:
            space, layout = space[agent], self._agent_layouts[agent]
            # By number, since an agent's name may hold characters that a snapshot's keys cannot.
            owner += f"_{list(self._agent_layouts).index(agent)}"
            exploration = exploration if exploration and exploration.suits(space) else None
        mask: Tree = None if layout is None else observations[ACTION_MASK]
        # Built-in policies always obey the mask, so only users' code is checked.
        if layout is not None and not actor.has_built_in_forward:
            require_legal(layout, mask, actions, policy_of(actor))
        if exploration is not None:
            memory = self._memory(owner, actions.shape) if exploration.has_memory else None
            actions = exploration(actions, space, self.rng, mask=mask, memory=memory)
            if layout is not None and type(exploration) is not EpsilonGreedy:
                require_legal(layout, mask, actions, exploration)
        return actions

    def _placeholder_actions(self, n_envs: int) -> np.ndarray:
        """Zeros for the exploration to replace, in the dtype that a network would give."""
        dtype = np.int64 if isinstance(self._space, spaces.Discrete) else np.float32
        return np.zeros((n_envs, *self._space.shape), dtype)

    def _memory(self, owner: str, shape: tuple[int, ...]) -> np.ndarray:
        if owner not in self._memories or self._memories[owner].shape != shape:
            self._memories[owner] = np.zeros(shape, np.float32)
        return self._memories[owner]


def acting_under(exploration: Exploration | None) -> contextlib.AbstractContextManager[None]:
    """A scope in which an exploration, if there is one, takes the place of `eval_epsilon`."""
    return contextlib.nullcontext() if exploration is None else without_eval_epsilon()


def _mask_layout(spec: EnvSpec) -> MaskLayout | None:
    return MaskLayout(spec.action_space) if has_action_mask(spec) else None


def _can_skip_policy(actor: Actor, exploration: EpsilonGreedy) -> bool:
    """Whether every action is replaced, and running the network would leave no other trace."""
    if exploration.epsilon < 1 or not isinstance(actor, Policy):
        return False
    return actor.has_built_in_forward and not (actor._acts_by_chance or actor.memory_size)
