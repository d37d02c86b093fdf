"""The far end: a `Worker` in a process of its own, answering requests."""

import os
import sys
import traceback
import warnings
from collections.abc import Callable, MutableSequence
from typing import Any

import numpy as np
import threadpoolctl

from garage_lite.core import EnvSpec, State, devices, errors, seeding
from garage_lite.core.backend import loaded_backends
from garage_lite.sampler.actors import Actor, actor_for
from garage_lite.sampler.env_group import EnvGroup
from garage_lite.sampler.env_source import make_group
from garage_lite.sampler.parallel.messages import (
    Failure,
    Message,
    Reply,
    Request,
    Setup,
    pack,
    unpack,
)
from garage_lite.sampler.parallel.policy_copy import Copy, PolicyUpdate
from garage_lite.sampler.worker import UrgentWarning, Worker

#: The progress of a worker that is importing and building things, which may take long.
LOADING = 0

ONE_THREAD = dict.fromkeys(
    (
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "MKL_NUM_THREADS",
        "VECLIB_MAXIMUM_THREADS",
        "TF_NUM_INTRAOP_THREADS",
        "TF_NUM_INTEROP_THREADS",
    ),
    "1",
)


class Server:
    """Answers requests by calling its own methods. It owns its process's threads and warnings.

    Args:
        progress: One number that the near end can see. It changes while the work goes on.
    """

    def __init__(self, progress: MutableSequence[int] | memoryview) -> None:
        self._progress, self._n_ticks = progress, 0
        self._warnings: list[tuple[str, type[Warning]]] = []
        warnings.showwarning = self._keep_warning
        os.environ.update(ONE_THREAD)
        threadpoolctl.threadpool_limits(1)

    def answer(self, message: Message) -> Message:
        try:
            answer = pack(Reply(self._serve(unpack(message)), None, self._warnings))
        except Exception as error:
            kind = next((c for c in type(error).__mro__ if c.__module__ == errors.__name__), None)
            failure = Failure(kind, str(error), traceback.format_exc())
            answer = pack(Reply(None, failure, self._warnings))
        self._warnings = []
        return answer

    def request_snapshot(self) -> None:
        """It may interrupt a request. Only a server that holds a run has anything to save."""

    def _serve(self, request: Request) -> Any:
        self._tick()
        return getattr(self, request.method)(**request.arguments)

    def _tick(self) -> None:
        self._progress[0] = self._n_ticks = self._n_ticks + 1

    def _keep_warning(self, message: Any, category: type[Warning], *_: Any, **__: Any) -> None:
        if category is UrgentWarning:
            print(f"Warning: {message}", file=sys.stderr, flush=True)
            return
        # A built-in category, so that the near end need import nothing to read it.
        built_in = next(base for base in category.__mro__ if base.__module__ == "builtins")
        self._warnings.append((str(message), built_in))


class Host(Server):
    """Serves a `Worker`. It owns its process's global generators too."""

    def __init__(self, progress: MutableSequence[int] | memoryview) -> None:
        super().__init__(progress)
        self._copy: Copy | None = None
        # Parts of a restored state that wait for the policy, and for the framework that it loads.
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
        """The next request to collect must bring the whole policy."""
        self._worker.set_state(state["worker"])
        self._rng.bit_generator.state = state["rng"]
        self._copy, self._memory = None, state["memory"]
        self._framework_seed = state["framework_seed"]
        self._set_generators(state["generators"])

    def apply(self, function: Callable[[EnvGroup], Any]) -> Any:
        return function(self._worker.group)

    def close(self) -> None:
        self._worker.close()

    def _serve(self, request: Request) -> Any:
        if request.setup is not None:
            self._set_up(request.setup)
        if request.policy is None:
            return super()._serve(request)
        with devices.moving(self._gpu, takes_cpu=False):
            actor = self._update_actor(request.policy)
        self._tick()
        return getattr(self._worker, request.method)(actor, **request.arguments)

    def _set_up(self, setup: Setup) -> None:
        make_env, self._gpu = setup.env.open(), setup.gpu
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
        copy: Any = self._copy
        if update.changed:
            copy.update(update.changed)
        if copy.has_own_code:
            copy.reseed(self._rng)
        return _Watched(actor_for(copy.policy, self.get_spec()), self._tick)

    def _load_policy(self, whole: bytes, checksums: dict[tuple[str, ...], int]) -> Copy:
        # A resumed run loads it a second time, so loading must leave the generators alone.
        generators = self._get_generators()
        copy = Copy(whole, checksums)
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


class _Watched:
    """An actor that reports each step."""

    def __init__(self, actor: Actor, tick: Callable[[], None]) -> None:
        self._act, self._tick, self.reset = actor.act, tick, actor.reset
        self.policy = getattr(actor, "policy", actor)
        self.memory_size = getattr(actor, "memory_size", 0)
        self.clip_actions = getattr(actor, "clip_actions", True)
        self.recorded_info = getattr(actor, "recorded_info", ())
        self.has_built_in_forward = getattr(actor, "has_built_in_forward", False)

    def act(self, *args: Any, **kwargs: Any) -> Any:
        self._tick()
        return self._act(*args, **kwargs)
