"""The questions that `LocalRunner` asks an algorithm, and their default answers."""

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

# A list or dict with more items than this is taken for data. Searching all of it for optimizers in
# every epoch would be too slow.
_MOST_ITEMS_SEARCHED = 256


class AlgorithmLike(Protocol):
    """The least that `LocalRunner` can train. Any object with these two members fits."""

    @property
    def policy(self) -> PolicyLike: ...

    # `Any`, so that an algorithm may annotate its argument as a `Runner` or as a `LocalRunner`.
    def train(self, runner: Any, /) -> object: ...


class Trainable:
    """Tells `LocalRunner` how an algorithm samples, is evaluated, counts progress and is saved.

    A subclass needs `policy` and `train(runner)`, and overrides whichever defaults do not suit it.
    The runner also trains objects that do not inherit from this class, with all the defaults.

    Attributes:
        init_from: A run or policy file whose weights and statistics a new run starts from.
        info_keys: The entries of the env's infos that `runner.obtain_steps` puts into the
            `env_infos` of its batches, or True for all that hold numbers at every step.
    """

    policy: Any
    info_keys: InfoChoice = ()
    init_from: str | os.PathLike[str] | None = None

    def takes_env_steps(self) -> bool:
        """Whether training steps an env. An offline algorithm returns False.

        The run then needs no env, and takes the spaces from the policy's `env_spec`. `runner.setup`
        refuses arguments such as `n_envs`, which would have no effect.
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
        """Called with the run's sampler, after `runner.setup` and after `runner.restore`."""

    def check_ready(self) -> None:
        """Raise if something is missing, such as a dataset. The run has written no file yet."""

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

        By default it is the highest step count of any `Optimizer` among the algorithm's attributes.
        So a step of both actor and critic counts once.
        """
        return _steps_of_busiest_optimizer(self)

    def compile_choice(self) -> bool | None:
        """The `optimize` of `Backend.compile` to use now. Rollouts in a tensor env use it too."""
        return None

    def consider_compiler(self, epochs_left: int) -> bool | None:
        """Called after each epoch, so that a long run can switch to the framework's compiler.

        Returns whether the algorithm has switched by itself, or None if it has not decided.
        """
        return None

    def policy_to_save(self) -> Any:
        """The policy that is evaluated and goes into the policy file."""
        return self.policy

    def adaptation_to_save(self) -> "MetaAlgorithm | None":
        """The meta-learning algorithm to store in the policy file, for `adapt` to use."""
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
    """The default answers, for an algorithm that does not inherit from `Trainable`."""

    def __init__(self, algorithm: AlgorithmLike) -> None:
        self._algorithm = algorithm

    @property
    def policy(self) -> PolicyLike:
        return self._algorithm.policy

    def count_gradient_steps(self) -> int | None:
        return _steps_of_busiest_optimizer(self._algorithm)

    def settings(self) -> dict[str, Any]:
        return _settings_of(self._algorithm)


def as_trainable(algorithm: AlgorithmLike | Trainable) -> Trainable:
    """The algorithm itself if it is a `Trainable`, or else a wrapper that gives the defaults."""
    return algorithm if isinstance(algorithm, Trainable) else _PlainAlgorithm(algorithm)


def settings_in_effect(algorithm: AlgorithmLike | Trainable) -> Mapping[str, Any]:
    """The result of `settings()`. If a subclass uses that name for something else, its base's."""
    trainable = as_trainable(algorithm)
    for base in type(trainable).__mro__:
        method = vars(base).get("settings")
        takes_only_self = inspect.isfunction(method) and method.__code__.co_argcount == 1
        if method and takes_only_self and isinstance(found := method(trainable), Mapping):
            return found
    return {}


def named_arguments(algorithm: object) -> dict[str, Any]:
    """The arguments that a `Configurable` was built with, with `**kwargs` flattened into them."""
    if not isinstance(algorithm, Configurable):
        return {}
    arguments = dict(algorithm.arguments())
    further = arguments.pop(_name_of_kwargs(type(algorithm)), {})
    return {**arguments, **further}


def _steps_of_busiest_optimizer(algorithm: object) -> int | None:
    items = (item for value in attributes_of(algorithm).values() for item in _first_items(value))
    return max((item.steps for item in items if isinstance(item, Optimizer)), default=None)


def _first_items(value: object) -> Iterator[object]:
    """The value and the contents of its lists, tuples and dicts, breadth first, up to a limit."""
    queue = collections.deque([value])
    room = _MOST_ITEMS_SEARCHED
    while queue:
        value = queue.popleft()
        yield value
        if isinstance(value, dict | list | tuple):
            items = [*itertools.islice(value.values() if isinstance(value, dict) else value, room)]
            queue += items
            room -= len(items)


def _settings_of(algorithm: object) -> dict[str, Any]:
    """The present value of each constructor argument, read from the attribute of its name."""
    given = named_arguments(algorithm)
    attributes = attributes_of(algorithm)
    found = {}
    for name in dict.fromkeys([*given, *_argument_names(type(algorithm))]):
        # Code written for garage keeps `lr` as `self._lr`.
        kept = [attributes[key] for key in (name, f"_{name}") if key in attributes]
        if kept or name in given:
            found[name] = kept[0] if kept else given[name]
    return {name: value for name, value in found.items() if _is_setting(value)}


@cached_by_class
def _argument_names(cls: type) -> list[str]:
    """The argument names of the constructor, and of its bases', which `**kwargs` may reach."""
    constructors = (vars(base).get("__init__") for base in cls.__mro__)
    signatures = [inspect.signature(each) for each in constructors if inspect.isfunction(each)]
    return [name for signature in signatures for name in list(signature.parameters)[1:]]


@cached_by_class
def _name_of_kwargs(cls: Any) -> str:
    parameters = inspect.signature(cls.__init__).parameters.values()
    return next((each.name for each in parameters if each.kind is each.VAR_KEYWORD), "")


def _is_setting(value: object) -> bool:
    """Whether a value belongs in config.json: it is small, and holds no network or other part."""
    items = list(_first_items(value))
    return len(items) <= _MOST_ITEMS_SEARCHED and not any(map(_is_part, items))


def _is_part(value: object) -> bool:
    if isinstance(value, Linear):
        return False
    return isinstance(value, EnvSpec) or is_stateful(value) or backend_of(value) is not None
