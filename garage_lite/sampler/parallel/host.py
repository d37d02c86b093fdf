"""The server that runs a sampler's `Worker` in another process."""

from collections.abc import Callable
from typing import TypeVar, Unpack, cast

import numpy as np

from garage_lite.core import EnvSpec, State, devices, seeding
from garage_lite.core.backend import loaded_backends
from garage_lite.core.tree import Tree
from garage_lite.sampler.actors import Acted, ActOptions, Actor, ActorWrapper, actor_for
from garage_lite.sampler.env_group import EnvGroup
from garage_lite.sampler.env_source import make_group
from garage_lite.sampler.parallel.messages import Setup, WorkerRequest
from garage_lite.sampler.parallel.policy_copy import Checksums, PolicyCopy, PolicyUpdate
from garage_lite.sampler.worker import Worker
from garage_lite.transport.messages import Request
from garage_lite.transport.server import LOADING, ProgressCounter, Server

_T = TypeVar("_T")


class WorkerServer(Server):
    """Holds a `Worker` and a copy of the policy. Its state includes the global generators."""

    def __init__(self, progress: ProgressCounter) -> None:
        super().__init__(progress)
        self._copy: PolicyCopy | None = None
        # These parts of a restored state can be applied only once the policy has arrived, and has
        # imported its framework.
        self._memory: list[State] = []
        self._framework_states: State = {}

    def get_spec(self) -> EnvSpec:
        return self._worker.group.spec

    def get_state(self) -> State:
        return {
            "worker": self._worker.get_state(),
            "rng": self._rng.bit_generator.state,
            "framework_seed": self._framework_seed,
            "generators": self._get_generators(),
            "memory": self._memory if self._copy is None else self._copy.get_memory(),
        }

    def set_state(self, state: State) -> None:
        """Restore a state. The next request to collect must bring the whole policy."""
        self._worker.set_state(state["worker"])
        self._rng.bit_generator.state = state["rng"]
        self._copy = None
        self._memory = state["memory"]
        self._framework_seed = state["framework_seed"]
        self._set_generators(state["generators"])

    def apply(self, function: Callable[[EnvGroup], _T]) -> _T:
        return function(self._worker.group)

    def close(self) -> None:
        self._worker.close()

    def _serve(self, request: Request) -> object:
        if not isinstance(request, WorkerRequest):
            return super()._serve(request)
        if request.setup is not None:
            self._set_up(request.setup)
        if request.policy is None:
            return super()._serve(request)
        with devices.moving(self._gpu, takes_cpu=False):
            actor = self._update_actor(request.policy)
        self._report_progress()
        return getattr(self._worker, request.method)(actor, **request.arguments)

    def _set_up(self, setup: Setup) -> None:
        make_env = setup.env.open()
        self._gpu = setup.gpu
        seeding.set_seed(setup.env_seed)
        group = make_group(make_env, setup.n_envs, setup.first_index)
        setup.prepare(group)
        self._worker = Worker(group, setup.episode_seed)
        self._rng = np.random.default_rng(setup.episode_seed).spawn(1)[0]
        self._framework_seed = seeding.draw_seed(self._rng)
        seeding.set_seed(seeding.draw_seed(self._rng))

    def _update_actor(self, update: PolicyUpdate) -> Actor:
        if update.whole is not None:
            self._progress[0] = LOADING
            self._copy = self._load_policy(update.whole, update.checksums)
        copy = cast(PolicyCopy, self._copy)  # The first update is always a whole policy.
        if update.changed:
            copy.update(update.changed)
        if copy.has_own_code:
            copy.reseed(self._rng)
        return _ReportingProgress(actor_for(copy.policy, self.get_spec()), self._report_progress)

    def _load_policy(self, whole: bytes, checksums: Checksums) -> PolicyCopy:
        # A resumed run loads it a second time, so loading must leave the generators alone.
        generators = self._get_generators()
        copy = PolicyCopy(whole, checksums)
        actor_for(copy.policy, self.get_spec()).reset(np.ones(self._worker.group.n_envs, bool))
        copy.set_memory(self._memory)
        self._memory = []
        self._set_generators(generators)
        return copy

    def _get_generators(self) -> State:
        state = seeding.get_global_state()
        return {**state, "frameworks": {**self._framework_states, **state["frameworks"]}}

    def _set_generators(self, state: State) -> None:
        for backend in loaded_backends():
            backend.seed_framework(self._framework_seed)
        seeding.set_global_state(state)
        self._framework_states = state["frameworks"]


class _ReportingProgress(ActorWrapper):
    """Reports each step, so that the timeout applies to one step and not to a whole batch."""

    def __init__(self, actor: Actor, report: Callable[[], None]) -> None:
        super().__init__(actor)
        self.recorded_info = actor.recorded_info
        self._report = report

    def act(
        self, observations: Tree, rng: np.random.Generator, **options: Unpack[ActOptions]
    ) -> Acted:
        self._report()
        return self._actor.act(observations, rng, **options)
