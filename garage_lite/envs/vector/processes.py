"""Reaches into the worker processes of an `AsyncVectorEnv`, through its `set_attr` and `call`."""

import contextlib
import functools
import inspect
import multiprocessing
import os
import random
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode
from gymnasium.vector.utils import create_empty_array

from garage_lite.core import EnvError, State, StateError, pickling, signals, stored_code
from garage_lite.envs import changes
from garage_lite.envs.simulators.vector import VectorOfEnvs
from garage_lite.envs.vector.sub_env import SubEnv
from garage_lite.envs.vector.sub_envs import SubEnvs

_T = TypeVar("_T")

#: The attribute under which a request is sent to a worker's env.
_REQUEST = "_garage_lite_request"
#: How long a worker whose parent has died may take to close its env.
_SECONDS_TO_CLOSE = 2.0

#: In a worker process, the `SubEnv` of that worker's env.
_member: SubEnv | None = None


class ProcessSubEnvs(SubEnvs):
    """The envs of an `AsyncVectorEnv`, each in a worker process.

    The workers leave signals to the parent, so that an interrupted run can still save. They exit
    when the parent does.
    """

    def __init__(self, vector_env: AsyncVectorEnv) -> None:
        super().__init__(vector_env)
        self._is_waiting = False
        for process in vector_env.processes:
            # Gymnasium and multiprocessing send SIGTERM and then wait, but our workers ignore it.
            process._popen.terminate = process._popen.kill  # type: ignore[attr-defined]
        # This lets a snapshot pickle a vector env that the user passed as an object.
        vars(vector_env)["__reduce_ex__"] = functools.partial(_reduce, weakref.ref(vector_env))
        self.each(_leave_stopping_to_parent)

    def each_with(self, function: Callable[..., _T], rows: Sequence[Sequence[object]]) -> list[_T]:
        if self._is_waiting or self.vector_env.closed:
            raise StateError("The AsyncVectorEnv is closed, or a call to its workers was cut off.")
        requests = [_Request(pickling.dumps((function, row))) for row in rows]
        self.run(self.vector_env.set_attr, _REQUEST, requests)
        answers = [pickling.loads(data) for data in self.run(self.vector_env.call, _REQUEST)]
        for _, error in answers:
            if error is not None:
                raise error
        return [result for result, _ in answers]

    def run(self, function: Callable[..., _T], *args: object) -> _T:
        self._is_waiting = True  # It stays true after an error, when answers may be in the pipes.
        try:
            result = function(*args)
        except (EOFError, ConnectionError) as error:
            if all(process.is_alive() for process in self._processes_after_short_wait()):
                raise
            raise EnvError(
                "A worker process of the AsyncVectorEnv has died. To have such workers replaced, "
                "pass a single env with sampler='multiprocessing'."
            ) from error
        self._is_waiting = False
        return result

    def before_reset(self, seeds: Sequence[int], is_resetting: np.ndarray) -> None:
        if is_resetting.any():  # Without shared memory, a worker would reset once more.
            self._set_pending_resets(np.zeros_like(is_resetting))
        self.each_with(_seed_global_generators, [(seed,) for seed in seeds])

    def get_state(self) -> list[State]:
        return self.each(_get_state)

    def set_state(self, states: Sequence[State], is_resetting: np.ndarray) -> None:
        is_resume = stored_code.current_reading().is_resume
        self._set_pending_resets(is_resetting)
        for report in self.each_with(_set_state, [(state, is_resume) for state in states]):
            changes.pass_on(report)

    def before_close(self) -> None:
        if self._is_waiting:  # Gymnasium would wait for answers that it has read already.
            for process in self.vector_env.processes:
                process.kill()
                process.join()
            self.vector_env.closed = True

    def _processes_after_short_wait(self) -> list[multiprocessing.Process]:
        for process in self.vector_env.processes:
            process.join(0.05)
        return self.vector_env.processes

    def _set_pending_resets(self, is_resetting: np.ndarray) -> None:
        """Set which workers will reset their env at the next step.

        Only a step can set that flag in a worker, so the envs fake two steps. The first uses up any
        reset that is pending now.
        """
        env = self.vector_env
        if AutoresetMode(env.autoreset_mode) is not AutoresetMode.NEXT_STEP:
            return
        actions = create_empty_array(env.single_action_space, env.num_envs)
        for flags in (np.zeros_like(is_resetting), is_resetting):
            self.each_with(SubEnv.pretend, [(flag,) for flag in flags.tolist()])
            self.run(AsyncVectorEnv.step, env, actions)
        self.each(SubEnv.pretend, None)


class _Request:
    """A call that is assigned to a worker's env as an attribute, and then made there.

    It returns any error as its result, because raising would end the worker.
    """

    def __init__(self, data: bytes) -> None:
        self._data = data

    def __call__(self) -> bytes:
        global _member
        # Gymnasium does not pass the env to this call, so take it from the worker's loop.
        loop = sys._getframe(1).f_locals
        env = loop["env"]
        del vars(env)[_REQUEST]
        if _member is None or _member.env is not env:
            _member = SubEnv(env, loop.get("env_fn"))
        else:
            _member.detach()
        try:
            function, arguments = pickling.loads(self._data)
            return pickling.dumps((function(_member, *arguments), None))
        except Exception as error:  # An env's own code may raise anything.
            return _pickled_failure(error)
        finally:
            _member.read_methods()
            _member.attach()


def _pickled_failure(error: Exception) -> bytes:
    details = "".join(traceback.format_exception(error))
    with contextlib.suppress(Exception):  # Not every exception survives a pickle.
        error.add_note(f"In a worker of the AsyncVectorEnv:\n{details}")
        pickling.loads(data := pickling.dumps((None, error)))
        return data
    return pickling.dumps((None, EnvError(f"A worker of the AsyncVectorEnv failed:\n{details}")))


def _leave_stopping_to_parent(member: SubEnv) -> None:
    signals.leave_to_parent()
    if not any(thread.name == _REQUEST for thread in threading.enumerate()):
        threading.Thread(target=_end_with_parent, name=_REQUEST, daemon=True).start()


def _end_with_parent() -> None:
    """Exit once the parent has died. A worker that is stuck in its env would not notice."""
    parent, parent_id = multiprocessing.parent_process(), os.getppid()
    # Either test alone fails: a forked sibling holds the parent's pipe, and a fork server lives on.
    while parent is not None and parent.is_alive() and os.getppid() == parent_id:
        parent.join(0.5)
    time.sleep(_SECONDS_TO_CLOSE)
    os._exit(1)


def _seed_global_generators(member: SubEnv, seed: int) -> None:
    """Seed Python's and NumPy's generators, or forked workers would draw the same numbers."""
    own_seed = int(np.random.default_rng(seed).integers(2**32))
    random.seed(own_seed)
    np.random.seed(own_seed)


def _get_state(member: SubEnv) -> State:
    generators = pickling.dump((random.getstate(), np.random.get_state()))
    return {**member.get_state(), "generators": generators}


def _set_state(member: SubEnv, state: State, is_resume: bool) -> changes.Report:
    with stored_code.current_reading(is_resume=is_resume), changes.reporting() as report:
        member.set_state(state)
    python, numpy = pickling.load(state["generators"])
    random.setstate(python)
    np.random.set_state(numpy)
    return report


def _reduce(reference: Callable[[], Any], protocol: int) -> tuple[object, ...]:
    """Pickle an `AsyncVectorEnv` as its constructor's arguments and any added attributes."""
    env = reference()
    names = list(inspect.signature(AsyncVectorEnv.__init__).parameters)[1:]
    native = {*VectorOfEnvs(env).native_attributes()} - {"spec"}
    others = {name: value for name, value in vars(env).items() if name not in native}
    return start_again, (type(env), {name: getattr(env, name) for name in names}), others


def start_again(cls: type[AsyncVectorEnv], arguments: dict[str, Any]) -> AsyncVectorEnv:
    """Rebuild a pickled env. Stored pickles call this by its full name, so it must stay here."""
    env = cls.__new__(cls)
    AsyncVectorEnv.__init__(env, **arguments)
    return env
