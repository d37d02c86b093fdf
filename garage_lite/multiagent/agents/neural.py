"""`NeuralNetAgent`, and the functions by which any agent plays legal moves with a policy."""

import copy
from collections.abc import Sequence
from dataclasses import field
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np

from garage_lite import spaces
from garage_lite.components import Component, Policy, ValueNetwork
from garage_lite.core import ConfigError, EnvSpec, configurable, tree
from garage_lite.core.action_masks import has_action_mask
from garage_lite.core.env_spec import ACTION_MASK
from garage_lite.core.protocols import Action, PolicyLike
from garage_lite.core.whole_state import as_stateful
from garage_lite.multiagent.agents import views
from garage_lite.multiagent.agents.agent import BuiltInAgent, GameAgent, TaskLike, Turn, name_of
from garage_lite.multiagent.agents.simple import listed_moves, one_hot_probabilities
from garage_lite.multiagent.games import legal_moves
from garage_lite.sampler import Exploration
from garage_lite.sampler.actors import actor_for, can_act
from garage_lite.sampler.behaviour import acting_under

if TYPE_CHECKING:
    from garage_lite.multiagent.task import Task

_Network = TypeVar("_Network")


@configurable
class NeuralNetAgent(BuiltInAgent):
    """Plays by any policy, which it calls once for all of its turns. It does not learn.

    A policy that was built from `task.spec` sees the mask of legal moves. Any other policy gets the
    bare observation, and an illegal choice is replaced by a legal one, from the policy's
    probabilities or Q-values.

    Attributes:
        deterministic: Take the likeliest move. In games with bluffing, that is easy to exploit.
    """

    policy: Any = field(default=None, kw_only=False)
    deterministic: bool = False

    state_fields: ClassVar[tuple[str, ...]] = ("_policy",)

    if TYPE_CHECKING:  # The attribute `policy` keeps all the members of the object that is passed.

        def __init__(
            self,
            task: TaskLike | EnvSpec | None = None,
            policy: PolicyLike = ...,
            *,
            name: str | None = None,
            deterministic: bool = False,
        ) -> None: ...

    def __post_init__(self) -> None:
        super().__post_init__()
        if not can_act(self.policy):
            raise ConfigError(
                "NeuralNetAgent takes a task and then a policy, which has get_action or "
                f"get_actions, not {self.policy!r}."
            )
        self._policy = as_stateful(self.policy)
        own = getattr(self.policy, "env_spec", None)  # A user's own policy need not have one.
        if not isinstance(own, EnvSpec):
            own = EnvSpec(views.space_without_mask(self.env_spec), self.env_spec.action_space)
        self._policy_spec = own

    def act_batch(self, turns: Sequence[Turn]) -> Sequence[Action]:
        return policy_moves(self.policy, self._policy_spec, turns, deterministic=self.deterministic)

    def action_probabilities(self, turns: Sequence[Turn]) -> Sequence[Sequence[float]] | None:
        return policy_probabilities(self, self.policy, self._policy_spec, turns, self.deterministic)

    def _frozen(self) -> GameAgent:
        policy = frozen_copy(self.policy)
        return NeuralNetAgent(self.task, policy, name=self.name, deterministic=self.deterministic)

    def check_task(self, task: "Task") -> None:
        views.check_fits(name_of(self), self._policy_spec, task)


def frozen_copy(network: _Network) -> _Network:
    """A copy of a policy or a baseline. That of an MLP is in NumPy, where it acts faster."""
    if isinstance(network, Component):
        policy = network.trunk if isinstance(network, ValueNetwork) else network
        has_twin = isinstance(policy, Policy) and policy.actor().backend_name == "np"
        if has_twin and not network.portability_obstacle():
            return network.to_backend("np")
    return copy.deepcopy(network)


def policy_moves(
    policy: PolicyLike,
    spec: EnvSpec,
    turns: Sequence[Turn],
    *,
    deterministic: bool = False,
    exploration: Exploration | None = None,
) -> Sequence[Action]:
    """A policy's move for each turn. A recurrent policy has a separate memory in each seat."""
    space = spec.action_space
    rng = turns[0].rng
    legal = [turn.legal_actions for turn in turns]
    inputs = views.network_input(spec, [turn.observation for turn in turns], legal)
    is_discrete = isinstance(space, spaces.Discrete)
    needs_mask = is_discrete or any(moves is not None for moves in legal)
    sees_mask = views.is_masked(spec) if is_discrete else has_action_mask(spec)
    may_be_illegal = needs_mask and not sees_mask

    actor = actor_for(policy, spec)
    is_ours = isinstance(actor, Policy) and (actor.memory_size or actor.is_built_in)
    if not is_ours and not any(turn.number for turn in turns):
        actor.reset(np.ones(len(turns), bool))  # A user's policy may keep a memory of its own.
    with acting_under(exploration):
        if isinstance(actor, Policy) and actor.memory_size:
            memory = _memories(turns, "policy", (actor.memory_size,))
            actions, info = actor.act(
                inputs, rng, deterministic=deterministic, with_info=may_be_illegal, memory=memory
            )
        else:
            actions, info = actor.act(
                inputs, rng, deterministic=deterministic, with_info=may_be_illegal
            )

    mask = None
    if may_be_illegal:
        mask = legal_moves.masks(space, legal)
        actions = _made_legal(actions, info, mask, space, None if deterministic else rng)
    elif needs_mask:
        mask = inputs[ACTION_MASK]
    if exploration is not None:
        noise = _memories(turns, "noise", actions.shape[1:]) if exploration.has_memory else None
        actions = exploration(actions, space, rng, mask=mask, memory=noise)
    return actions.tolist() if is_discrete else space.unbatch(tree.copy(actions))


def policy_probabilities(
    agent: GameAgent, policy: PolicyLike, spec: EnvSpec, turns: Sequence[Turn], deterministic: bool
) -> Sequence[Sequence[float]] | None:
    """How likely `policy_moves` is to give each legal move.

    It is None for a policy that has a memory, adds noise, or acts by code of its own.
    """
    actor = actor_for(policy, spec)
    legal = [listed_moves(turn) for turn in turns]
    if not isinstance(actor, Policy) or type(actor).act is not Policy.act or actor.memory_size:
        return None
    if not deterministic:
        inputs = views.network_input(spec, [turn.observation for turn in turns], legal)
        rng = np.random.default_rng(0)  # The actions that it draws are not used.
        if actor._chance_of_random_action() or actor._acting_noise(inputs, rng, False):
            return None
        _, info = actor.act(inputs, rng, with_info=True)
        if "prob" in info:
            odds = np.maximum(info["prob"], 1e-30, dtype=float)
            start = views.first_action(spec)
            rows = (row[np.subtract(moves, start)] for row, moves in zip(odds, legal, strict=True))
            return [(row / row.sum()).tolist() for row in rows]
        is_greedy_in_q = "values" in info and actor.has_built_in_forward
        if not is_greedy_in_q:
            return None
    moves = policy_moves(policy, spec, turns, deterministic=True)
    return one_hot_probabilities(agent, turns, moves)


def _memories(turns: Sequence[Turn], key: str, shape: tuple[int, ...]) -> np.ndarray:
    """The seats' memories as the rows of one array. Writing to the array updates the seats'."""
    rows = np.array([turn.memory.get(key, np.zeros(shape)) for turn in turns], np.float32)
    for turn, row in zip(turns, rows, strict=True):
        turn.memory[key] = row
    return rows


def _made_legal(
    actions: np.ndarray,
    info: dict[str, np.ndarray],
    mask: np.ndarray,
    space: spaces.Space,
    rng: np.random.Generator | None,
) -> np.ndarray:
    """Replace each illegal action by a legal one: the best, or with `rng` a sampled one.

    Sampling again among the legal moves gives the same distribution as masking the policy.
    """
    if "values" in info:
        scores = info["values"]
    elif "prob" in info:
        odds = info["prob"]
        if isinstance(space, spaces.MultiBinary):
            odds = np.stack([1 - odds, odds], -1).reshape(len(odds), -1)
        scores = np.log(np.maximum(odds, 1e-30))
        if rng is not None:  # The argmax of log-probabilities plus Gumbel noise is a sample.
            scores = scores + rng.gumbel(size=scores.shape)
    else:
        return actions
    layout = legal_moves.layout_of(space)
    return np.where(layout.are_legal(mask, actions), actions.T, layout.best(scores, mask).T).T
