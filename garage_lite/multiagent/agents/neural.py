"""Policies as agents."""

import copy
from collections.abc import Sequence
from dataclasses import field
from typing import Any, ClassVar

import numpy as np

from garage_lite import spaces
from garage_lite.components import Policy
from garage_lite.core import ConfigError, EnvSpec, configurable, tree
from garage_lite.core.action_masks import has_action_mask
from garage_lite.core.env_spec import ACTION_MASK
from garage_lite.core.whole_state import as_stateful
from garage_lite.multiagent.agents import views
from garage_lite.multiagent.agents.agent import BuiltInAgent, GameAgent, Turn
from garage_lite.multiagent.agents.simple import certainties, listed_moves
from garage_lite.multiagent.games import legal_moves
from garage_lite.sampler import Exploration
from garage_lite.sampler.actors import actor_for, can_act
from garage_lite.sampler.behaviour import acting_under


@configurable
class NeuralNetAgent(BuiltInAgent):
    """Plays by any policy, with one call for all of its turns. It does not learn.

    A policy that was built from `task.spec` sees the mask of legal moves. Any other gets the bare
    observation, and its illegal choices are drawn again from its `prob` or Q-values.

    Attributes:
        deterministic: Take the likeliest move. In games of bluff that is easy to exploit.
    """

    policy: Any = field(default=None, kw_only=False)
    deterministic: bool = False

    state_fields: ClassVar[tuple[str, ...]] = ("_policy",)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not can_act(self.policy):
            raise ConfigError(
                "NeuralNetAgent takes a task and then a policy, which has get_action or "
                f"get_actions, not {self.policy!r}."
            )
        self._policy = as_stateful(self.policy)
        own: Any = getattr(self.policy, "env_spec", None)
        if not isinstance(own, EnvSpec):
            own = EnvSpec(views.bare_space(self.env_spec), self.env_spec.action_space)
        self._policy_spec = own

    def act_batch(self, turns: Sequence[Turn]) -> Sequence[Any]:
        return choose(self.policy, self._policy_spec, turns, deterministic=self.deterministic)

    def action_probabilities(self, turns: Sequence[Turn]) -> Sequence[Sequence[float]] | None:
        return probabilities_of(self, self.policy, self._policy_spec, turns, self.deterministic)

    def _frozen(self) -> GameAgent:
        options: Any = {"name": self.name, "deterministic": self.deterministic}
        return NeuralNetAgent(self.task, frozen_copy(self.policy), **options)

    def check_task(self, task: Any) -> None:
        views.check_fits(self.name, self._policy_spec, task)


def frozen_copy(network: Any) -> Any:
    """In NumPy if that is possible and fast."""
    policy = getattr(network, "trunk", None) or network
    has_twin = isinstance(policy, Policy) and policy.actor().backend_name == "np"
    if has_twin and not network.portability_obstacle():
        return network.to_backend("np")
    return copy.deepcopy(network)


def choose(
    policy: Any,
    spec: EnvSpec,
    turns: Sequence[Turn],
    *,
    deterministic: bool = False,
    exploration: Exploration | None = None,
) -> Sequence[Any]:
    """A policy's moves. What it remembers is kept with each seat, so it may hold many."""
    space, rng, legal = spec.action_space, turns[0].rng, [turn.legal_actions for turn in turns]
    inputs = views.network_input(spec, [turn.observation for turn in turns], legal)
    actor: Any = actor_for(policy, spec)
    is_discrete = isinstance(space, spaces.Discrete)
    has_mask = is_discrete or any(moves is not None for moves in legal)
    is_blind = has_mask and not (views.is_masked(spec) if is_discrete else has_action_mask(spec))
    options: Any = {"deterministic": deterministic, "with_info": is_blind}
    if size := getattr(actor, "memory_size", 0):
        options["memory"] = _recall(turns, "policy", (size,))
    elif not getattr(actor, "is_built_in", False) and not any(turn.number for turn in turns):
        actor.reset(np.ones(len(turns), bool))
    with acting_under(exploration):
        actions, info = actor.act(inputs, rng, **options)
    mask = (
        legal_moves.masks(space, legal) if is_blind else inputs[ACTION_MASK] if has_mask else None
    )
    if is_blind:
        actions = _made_legal(actions, info, mask, space, None if deterministic else rng)
    if exploration is not None:
        memory = _recall(turns, "noise", actions.shape[1:]) if exploration.has_memory else None
        actions = exploration(actions, space, rng, mask=mask, memory=memory)
    return actions.tolist() if is_discrete else space.unbatch(tree.copy(actions))


def probabilities_of(
    agent: GameAgent, policy: Any, spec: EnvSpec, turns: Sequence[Turn], deterministic: bool
) -> Sequence[Sequence[float]] | None:
    """How likely `choose` is to give each legal move. None if the policy alone does not tell."""
    actor, legal = actor_for(policy, spec), [listed_moves(turn) for turn in turns]
    if not isinstance(actor, Policy) or type(actor).act is not Policy.act or actor.memory_size:
        return None
    if not deterministic:
        inputs = views.network_input(spec, [turn.observation for turn in turns], legal)
        rng = np.random.default_rng(0)  # Its draws are dropped.
        if actor._chance_of_random_action() or actor._acting_noise(inputs, rng, False):
            return None
        _, info = actor.act(inputs, rng, with_info=True)
        if "prob" in info:
            odds, start = np.maximum(info["prob"], 1e-30, dtype=float), spec.action_space.start
            rows = (row[np.subtract(moves, start)] for row, moves in zip(odds, legal, strict=True))
            return [(row / row.sum()).tolist() for row in rows]
        if not ("values" in info and actor.has_built_in_forward):  # Which is always greedy.
            return None
    return certainties(agent, turns, choose(policy, spec, turns, deterministic=True))


def _recall(turns: Sequence[Turn], key: str, shape: tuple[int, ...]) -> np.ndarray:
    """The seats' memories as the rows of one array, through which they are then updated."""
    rows = np.array([turn.memory.get(key, np.zeros(shape)) for turn in turns], np.float32)
    for turn, row in zip(turns, rows, strict=True):
        turn.memory[key] = row
    return rows


def _made_legal(
    actions: np.ndarray, info: Any, mask: Any, space: Any, rng: np.random.Generator | None
) -> np.ndarray:
    """Drawing again among the legal moves gives the policy's distribution, given legality."""
    if "values" in info:
        scores = info["values"]
    elif "prob" in info:
        odds = info["prob"]
        if isinstance(space, spaces.MultiBinary):
            odds = np.stack([1 - odds, odds], -1).reshape(len(odds), -1)
        scores = np.log(np.maximum(odds, 1e-30))
        scores = scores if rng is None else scores + rng.gumbel(size=scores.shape)
    else:
        return actions
    layout = legal_moves.layout_of(space)
    return np.where(layout.are_legal(mask, actions), actions.T, layout.best(scores, mask).T).T
