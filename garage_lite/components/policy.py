"""The base class of all policies, which turns a network's distribution into actions."""

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import field
from typing import Any, ClassVar, TypeAlias

import numpy as np

from garage_lite import spaces
from garage_lite.components.answers import split_answer, takes_deterministic
from garage_lite.components.component import Component
from garage_lite.components.convolutions import Convolutional
from garage_lite.components.eval_epsilon import with_random_actions
from garage_lite.components.recurrence import WithMemory
from garage_lite.components.twin import Twin, VariableSizes
from garage_lite.core import (
    Backend,
    ConfigError,
    EnvSpec,
    State,
    Tensor,
    configurable,
    get_backend,
    tree,
)
from garage_lite.core.backend import backend_module
from garage_lite.core.protocols import Action, Observation
from garage_lite.core.tree import Tree
from garage_lite.core.whole_state import set_unnamed, with_unnamed
from garage_lite.functional import Distribution
from garage_lite.spaces.nested import map_spaces

#: What a policy reports beside its actions, such as the "mean" and "log_std" of a Gaussian.
Info: TypeAlias = dict[str, np.ndarray]


@configurable
class Policy(Component):
    """Chooses actions. Calling it on a batch of observations gives a differentiable `Distribution`.

    A subclass that only acts, such as a scripted expert, needs no more than `get_action`. To be
    trained, it needs `forward` and `distribution`.
    """

    env_spec: EnvSpec = field(kw_only=False)

    state_fields: ClassVar[tuple[str, ...]] = ("_memory",)
    transient_fields: ClassVar[tuple[str, ...]] = ("_recorded_acting",)
    #: The keys of the info that cannot be recomputed from the observations, such as a sampled
    #: latent. Every `StepBatch` keeps their values in its `agent_infos`.
    recorded_info: ClassVar[tuple[str, ...]] = ()
    #: Whether its actions are clipped to their bounds before an env gets them.
    clip_actions = True
    _working_attributes = ("_list_original_sizes",)

    def _set_up(self) -> None:
        super()._set_up()
        self._memory = np.zeros((0, 0), np.float32)
        self._list_original_sizes: Callable[[], VariableSizes | None] | None = None

    def forward(self, *args: Any, **kwargs: Any) -> Distribution:
        raise self._missing_method_error("forward")

    @property
    def memory_size(self) -> int:
        """The width of a recurrent policy's memory, or 0."""
        return 0

    @property
    def observation_space(self) -> spaces.Space:
        return self.env_spec.observation_space

    @property
    def action_space(self) -> spaces.Space:
        return self.env_spec.action_space

    def dist_info(self, observations: Tree) -> dict[str, Tensor]:
        """What `get_actions` reports as info, as differentiable tensors."""
        return dict(self(observations).info)

    def get_action(
        self, observation: Observation, deterministic: bool = False
    ) -> tuple[Action, Info]:
        """An action within the action space, for one shaped or flattened observation."""
        actions, info = self.get_actions([observation], deterministic)
        return tree.index(actions, 0), tree.index(info, 0)

    def get_actions(self, observations: Tree, deterministic: bool = False) -> tuple[Tree, Info]:
        """As `get_action`, for a batch or a list of observations."""
        batch = self.observation_space.batch(observations)
        if self._only_acts and type(self).get_action is not Policy.get_action:
            return self._get_actions_in_turn(batch, deterministic)
        if self.memory_size and len(self._memory) != tree.length(batch):
            if self._memory.any():
                raise ValueError(
                    f"{self.name} remembers {len(self._memory)} episodes, but got "
                    f"{tree.length(batch)} observations: call reset() first."
                )
            self._memory = np.zeros((tree.length(batch), self.memory_size), np.float32)
        actions, info = self.act(
            batch, self._rng, deterministic=deterministic, with_info=True, memory=self._memory
        )
        space = self.action_space
        actions = space.clip(actions) if self.clip_actions else actions
        return tree.map_leaves(np.ndarray.astype, actions, _dtypes(space)), info

    def reset(self, do_resets: Sequence[bool] | np.ndarray | None = None) -> None:
        """Clear the memory of each env whose flag is set, or by default that of all envs."""
        if do_resets is not None and len(do_resets) == len(self._memory):
            self._memory[np.asarray(do_resets, bool)] = 0
        else:
            self._memory = self._memory[:0]

    def act(
        self,
        observations: Tree,
        rng: np.random.Generator,
        *,
        deterministic: bool = False,
        with_info: bool = False,
        memory: Tensor = None,
    ) -> tuple[Tree, Info]:
        """Choose actions for a sampler, which has checked the batch and will clip the actions.

        Args:
            with_info: Also give the info. Otherwise that is empty, which is faster.
            memory: For a recurrent policy, an array with a row for each env. The policy reads it,
                and overwrites it with the next memory.
        """
        epsilon = 0.0 if deterministic else self._chance_of_random_action()
        if self.backend_name == "np" and not (with_info or epsilon):
            recording = self._recorded_acting.find(observations, deterministic)
            if recording is not None:
                return recording(observations, rng), {}
        if self.memory_size:
            observations = WithMemory(observations, memory)
        inputs = (observations, *self._acting_noise(observations, rng, deterministic))
        if self.backend_name == "np":
            distribution, next_memory = self._step(*inputs)
        elif self.has_built_in_forward:
            parameters, next_memory = self.infer("_step_parameters", *inputs)
            distribution = self.distribution(get_backend("np"), **parameters)
        else:
            with self.backend.no_grad():
                distribution, next_memory = self._step(*self.backend.tensors(inputs))
        b = distribution.backend
        if next_memory is not None:
            memory[...] = b.numpy(next_memory)
        actions = b.arrays(distribution.mode if deterministic else distribution.sample(rng))
        if epsilon:
            actions = with_random_actions(actions, epsilon, self.env_spec, observations, rng)
        info = tree.copy(b.arrays(distribution.info)) if with_info else {}
        if action_size := self._n_action_inputs:
            if with_info:
                info["prev_action"] = memory[:, -action_size:].copy()
            memory[:, -action_size:] = self.action_space.flatten_n(actions)
        return actions, info

    def actor(self) -> "Policy":
        """The fastest policy that acts as this one does now.

        For an MLP with the built-in forward pass that is its NumPy twin, which is valid until the
        next call. For CNNs and for policies with code of their own it is the policy itself.
        """
        return self._twin_or_self(for_samplers=False) if self.has_built_in_forward else self

    def distribution(self, backend: Backend, **parameters: Tensor) -> Distribution:
        """Build this policy's kind of distribution from its `parameters`, on any back end."""
        raise self._missing_method_error("distribution")

    def distribution_parameters(self, observations: Tree) -> dict[str, Tensor]:
        """The `parameters` of the distribution for these observations, as tensors."""
        return dict(self(observations).parameters)

    def get_state(self) -> State:
        if self._only_acts:  # Such a policy may keep its state in attributes of any type.
            state = with_unnamed(self, super().get_state, ())
        else:
            state = super().get_state()
        if (sizes := self._original_sizes()) is not None:
            state["original_sizes"] = sizes
        return state

    def set_state(self, state: State) -> None:
        if self._only_acts:
            set_unnamed(self, state)
        super().set_state(state)
        if self.backend_name == "np" and (sizes := state.get("original_sizes")) is not None:
            self._list_original_sizes = lambda: sizes

    def _twin_or_self(self, *, for_samplers: bool) -> "Policy":
        """The up-to-date NumPy twin, or the policy itself if it cannot have one.

        The samplers' twin may share memory with the weights. Users get a separate twin, which they
        may change or keep.
        """
        if self.backend_name == "np":
            return self
        twins = vars(self).setdefault("_twin", {})
        if for_samplers not in twins:
            twins[for_samplers] = self._new_twin(for_samplers)
        twin: Twin | None = twins[for_samplers]
        return self if twin is None else twin.updated()

    def _new_twin(self, for_samplers: bool) -> Twin | None:
        if self._is_convolutional() or self._forward_obstacle():
            return None
        if for_samplers and self.backend_name == "torch":
            return backend_module("torch", "twin").SamplersTwin(self)
        return Twin(self)

    @functools.cached_property
    def _recorded_acting(self) -> Any:
        """A NumPy policy's `np.recording.Recordings`, a class that this layer cannot import."""
        return backend_module("np", "recording").Recordings(self)

    @property
    def _n_action_inputs(self) -> int:
        """How many columns at the end of the memory hold the previous action. Usually none."""
        return 0

    @property
    def _acts_by_chance(self) -> bool:
        """Whether `act` may draw random numbers while a sampler's `Exploration` is in use."""
        return True

    def _chance_of_random_action(self) -> float:
        """The probability that `act` replaces an action by a uniformly random legal one."""
        return 0.0

    def _trainable_sizes(self) -> VariableSizes:
        variables = self.named_variables(trainable_only=True).items()
        return [(name, math.prod(variable.shape)) for name, variable in variables]

    def _original_sizes(self) -> VariableSizes | None:
        """In a NumPy twin, the trainable variables of its original, or None if they are its own."""
        return self._list_original_sizes() if self._list_original_sizes else None

    def _drop_prepared(self) -> None:
        super()._drop_prepared()
        vars(self).pop("_twin", None)

    @property
    def _only_acts(self) -> bool:
        """Whether it has no `forward`, as a user's scripted policy does not."""
        return type(self).forward is Policy.forward

    def _missing_method_error(self, method: str) -> ConfigError:
        return ConfigError(
            f"{type(self).__name__} has no {method}. To act it needs get_action or get_actions, "
            "and to be trained it needs forward and distribution."
        )

    def _get_actions_in_turn(self, batch: Tree, deterministic: bool) -> tuple[Tree, Info]:
        """Call a user's `get_action` once for each observation of the batch."""
        pass_flag = deterministic and takes_deterministic(self.get_action)
        options = {"deterministic": True} if pass_flag else {}
        source = f"{type(self).__name__}.get_action"
        answers = [
            split_answer(self.get_action(observation, **options), self.action_space, source)
            for observation in self.observation_space.unbatch(batch)
        ]
        infos = tree.stack([dict(info) for _, info in answers])
        return self.action_space.batch([action for action, _ in answers]), infos

    def _acting_noise(
        self, observations: Tree, rng: np.random.Generator, deterministic: bool
    ) -> tuple[np.ndarray, ...]:
        """The random inputs that the forward pass takes after the observations, if any."""
        return ()

    def _step(self, *inputs: Tree) -> tuple[Distribution, Tensor | None]:
        """The distribution, and the next memory if there is one."""
        return self(*inputs), None

    def _step_parameters(self, *inputs: Tree) -> tuple[dict[str, Tensor], Tensor | None]:
        distribution, memory = self._step(*inputs)
        return distribution.parameters, memory

    def _is_convolutional(self) -> bool:
        return isinstance(self, Convolutional)

    def _has_users_network(self) -> bool:
        """Whether its body is a module that a user passed as `network`."""
        return False


def suitable_threads(policy: object) -> contextlib.AbstractContextManager[object]:
    """A scope that computes on one thread if the policy is a built-in MLP.

    Such a policy's matrix products are too small to gain from threads. On a busy machine, threads
    that wait for each other even make its updates many times slower.
    """
    if not (isinstance(policy, Policy) and policy.has_built_in_forward):
        return contextlib.nullcontext()
    if policy._is_convolutional() or policy._has_users_network():
        return contextlib.nullcontext()
    return policy.backend.on_one_thread()


def _dtypes(space: spaces.Space) -> Tree:
    return map_spaces(lambda leaf: leaf.dtype, space)
