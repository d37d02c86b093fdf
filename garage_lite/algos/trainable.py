"""What `LocalRunner` asks of an algorithm, and the usual answers."""

import collections
import inspect
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from garage_lite.core import Configurable, EnvSpec, Linear
from garage_lite.core.attributes import attributes_of
from garage_lite.core.modules import backend_of
from garage_lite.core.naming import cached_by_class
from garage_lite.core.optimizer import Optimizer
from garage_lite.core.protocols import PolicyLike
from garage_lite.core.state import is_stateful
from garage_lite.sampler import EvaluationSampler, Sampler
from garage_lite.sampler.choice import SamplerChoice, make_sampler
from garage_lite.sampler.infos import InfoChoice
from garage_lite.sampler.no_env import idle_sampler

if TYPE_CHECKING:
    from garage_lite.algos.meta.base import MetaAlgorithm

# An attribute with more items than this holds data, which is too slow to search in every epoch.
_MOST_ITEMS_SEARCHED = 256


class AlgorithmLike(Protocol):
    """The least that `LocalRunner` can train. Any object with these two members fits."""

    @property
    def policy(self) -> PolicyLike: ...

    # `Any`, so that an algorithm may annotate its argument as a `Runner` or as a `LocalRunner`.
    def train(self, runner: Any, /) -> object: ...


class Trainable:
    """Tells `LocalRunner` how an algorithm samples, is evaluated, counts progress and is saved.

    A subclass has `policy` and `train(runner)`, and overrides what it does differently. An object
    with those two that does not inherit from this class gets every default.

    Attributes:
        init_from: A run whose networks and statistics a new run starts from.
        info_keys: The entries of the env's infos that `runner.obtain_steps` puts into the
            `env_infos` of its batches, or True for all that hold numbers at every step.
    """

    policy: Any
    info_keys: InfoChoice = ()
    init_from: str | os.PathLike[str] | None = None

    def takes_env_steps(self) -> bool:
        """If not, it needs no env, and `runner.setup` refuses what only bears on stepping one.

        Its policy's `env_spec` then gives the spaces.
        """
        return True

    def sampler_for_run(
        self, env: Any, sampler: SamplerChoice, *, n_envs: int | None, n_workers: int | None
    ) -> Sampler:
        """The run's sampler, from the arguments of `runner.setup`."""
        if not self.takes_env_steps():
            spec = self.policy.env_spec
            return idle_sampler(spec, env, sampler, n_envs=n_envs, n_workers=n_workers)
        return make_sampler(sampler, env, n_envs=n_envs, n_workers=n_workers)

    def note_run_sampler(self, sampler: Sampler) -> None:
        """Hear of the sampler that it will train on, after `runner.setup` and after `restore`."""

    def check_ready(self) -> None:
        """Raise if it lacks something to train with. The run has written nothing by then."""

    def check_evaluation_env(self, env: Any) -> None:
        """Raise at `runner.setup` if `evaluation_returns` could not use this `eval_env`."""

    def evaluation_returns(
        self, sampler: EvaluationSampler, n_episodes: int, *, seed: int
    ) -> np.ndarray:
        """The returns whose mean is `Evaluation/AverageReturn`. It must not change the training.

        Args:
            sampler: Plays on copies of the run's `eval_env`, or else of its env. The episodes
                that it plays give `Evaluation/SuccessRate` and the columns of each task.
        """
        scores = sampler.play(self.policy_to_save(), n_episodes, seed=seed, whole_rounds=True)
        return np.array([score.value for score in scores])

    def planned_gradient_steps(self, batch_size: int) -> int | None:
        """The gradient steps of one epoch if they measure progress, or None if env steps do.

        An offline algorithm whose epoch is `batch_size` gradient steps returns `batch_size`.
        """
        return None

    def count_gradient_steps(self) -> int | None:
        """The column `GradientSteps`, or None if the number is not known.

        Actor and critic step together, so by default it is the count of the busiest `Optimizer`.
        """
        return _steps_of_busiest_optimizer(self)

    def compile_choice(self) -> bool | None:
        """The `optimize` of `Backend.compile` in effect, which rollouts in a tensor env follow."""
        return None

    def consider_compiler(self, epochs_left: int) -> bool | None:
        """Hear that an epoch has ended. Returns whether it has chosen the compiler by itself.

        None means that it has made no choice.
        """
        return None

    def policy_to_save(self) -> Any:
        """The policy that is evaluated and goes into the policy file."""
        return self.policy

    def adaptation_to_save(self) -> "MetaAlgorithm | None":
        """The algorithm that the policy file also holds, so that `adapt` can use the file."""
        return None

    def further_run_files(self) -> Sequence[str]:
        """The files and folders that the algorithm writes into `runner.folder` and needs later.

        They are copied when the run goes on in another folder.
        """
        return ()

    def settings(self) -> dict[str, Any]:
        """The settings in effect, for config.json. Parts, such as networks, are left out."""
        return _settings_of(self)


class _PlainAlgorithm(Trainable):
    """Gives the defaults for an object of any class, whatever methods of its own that has."""

    def __init__(self, algorithm: Any) -> None:
        self._algorithm = algorithm

    @property
    def policy(self) -> Any:
        return self._algorithm.policy

    def count_gradient_steps(self) -> int | None:
        return _steps_of_busiest_optimizer(self._algorithm)

    def settings(self) -> dict[str, Any]:
        return _settings_of(self._algorithm)


def as_trainable(algorithm: Any) -> Trainable:
    """What answers for an algorithm: itself, or the defaults."""
    return algorithm if isinstance(algorithm, Trainable) else _PlainAlgorithm(algorithm)


def settings_in_effect(algorithm: Any) -> Mapping[str, Any]:
    """`settings()`, even of a subclass that uses this common word for something of its own."""
    trainable = as_trainable(algorithm)
    for base in type(trainable).__mro__:
        method = vars(base).get("settings")
        takes_only_self = inspect.isfunction(method) and method.__code__.co_argcount == 1
        if method and takes_only_self and isinstance(found := method(trainable), Mapping):
            return found
    return {}


def named_arguments(algorithm: Any) -> dict[str, Any]:
    """What a `Configurable` was built with, with its `**kwargs` each under its own name."""
    if not isinstance(algorithm, Configurable):
        return {}
    arguments = dict(algorithm.arguments())
    further = arguments.pop(_name_of_kwargs(type(algorithm)), {})
    return {**arguments, **further}


def _steps_of_busiest_optimizer(algorithm: Any) -> int | None:
    items = (item for value in attributes_of(algorithm).values() for item in _first_items(value))
    return max((item.steps for item in items if isinstance(item, Optimizer)), default=None)


def _first_items(value: Any) -> Iterator[Any]:
    """The value itself, and then what its lists, tuples and dicts hold, level by level."""
    queue, room = collections.deque([value]), _MOST_ITEMS_SEARCHED
    while queue:
        yield (value := queue.popleft())
        if isinstance(value, dict | list | tuple):
            items = [*itertools.islice(value.values() if isinstance(value, dict) else value, room)]
            queue += items
            room -= len(items)


def _settings_of(algorithm: Any) -> dict[str, Any]:
    """The constructor's arguments, each as the attribute of its name has it now."""
    given, attributes = named_arguments(algorithm), attributes_of(algorithm)
    found = {}
    for name in dict.fromkeys([*given, *_argument_names(type(algorithm))]):
        # Code written for garage keeps `lr` as `self._lr`.
        kept = [attributes[key] for key in (name, f"_{name}") if key in attributes]
        if kept or name in given:
            found[name] = kept[0] if kept else given[name]
    return {name: value for name, value in found.items() if _is_setting(value)}


@cached_by_class
def _argument_names(cls: type) -> list[str]:
    """Those of the bases too, to which a constructor may pass `**kwargs` on."""
    constructors = (vars(base).get("__init__") for base in cls.__mro__)
    signatures = [inspect.signature(each) for each in constructors if inspect.isfunction(each)]
    return [name for signature in signatures for name in list(signature.parameters)[1:]]


@cached_by_class
def _name_of_kwargs(cls: Any) -> str:
    parameters = inspect.signature(cls.__init__).parameters.values()
    return next((each.name for each in parameters if each.kind is each.VAR_KEYWORD), "")


def _is_setting(value: Any) -> bool:
    items = list(_first_items(value))
    return len(items) <= _MOST_ITEMS_SEARCHED and not any(map(_is_part, items))


def _is_part(value: Any) -> bool:
    if isinstance(value, Linear):
        return False
    return isinstance(value, EnvSpec) or is_stateful(value) or backend_of(value) is not None
