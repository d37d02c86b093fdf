"""What every algorithm must do, as checks that run on any of them."""

import contextlib
import copy
import dataclasses
import functools
import pickle
import shutil
import tempfile
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar, Protocol, TypedDict, Unpack, cast

import cloudpickle
import numpy as np

from garage_lite import spaces
from garage_lite.algos import Algorithm, AlgorithmLike, CrossQ
from garage_lite.core import ConfigError, EnvSpec, GarageLiteError, NonFiniteError, set_seed
from garage_lite.datasets import Dataset
from garage_lite.envs import GymEnv, MultiTaskEnv
from garage_lite.experiment import ExperimentContext, LocalRunner, load_policy
from garage_lite.experiment.description import describe
from garage_lite.experiment.files.run_folder import RunFolder
from garage_lite.recipes.training import Prepared
from garage_lite.testing.noise_env import NoiseEnv
from garage_lite.testing.noise_team import NoiseTeam
from garage_lite.testing.other_settings import built_with, constructor_takes, other_settings
from garage_lite.testing.recordings import record_at_random, spoil_a_reward
from garage_lite.testing.resuming import ONE_SNAPSHOT, Comparison

_VECTOR = spaces.Box(-1.0, 1.0, (3,))
_ODD_OBSERVATIONS = spaces.Dict(
    category=spaces.Discrete(3, start=1),
    nested=spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2)]),
    matrix=spaces.Box(0.0, 1.0, (2, 2), np.float64),
    picture=spaces.Image((6, 5, 3)),
)
_ODD_BOXES = spaces.Dict(
    matrix=spaces.Box(0.0, 1.0, (2, 2), np.float64),
    nested=spaces.Tuple([spaces.Box(10.0, 20.0, (1,)), _VECTOR]),
)
_ODD_ACTIONS: dict[type, spaces.Space] = {
    spaces.Discrete: spaces.Discrete(3, start=1),
    spaces.Box: spaces.Box([10.0, -100.0], [20.0, 100.0]),
    spaces.MultiDiscrete: spaces.MultiDiscrete([2, 3], start=[5, -1]),
    spaces.MultiBinary: spaces.MultiBinary((2, 2)),
    spaces.Tuple: spaces.Tuple([spaces.Discrete(2, start=3), spaces.Box(10.0, 20.0, (2,))]),
    spaces.Dict: spaces.Dict(a=spaces.MultiBinary(2), b=spaces.Dict(c=spaces.Box(0, 1, (1, 2)))),
}
_RECORDED_EPISODES = 8
_WIDE_VECTOR = spaces.Box(-1.0, 1.0, (200,))

_VALUES_A_TERMINAL_STATE = (
    "The algorithm values a terminal state. After a terminal step, the next value must count as 0."
)
_STOPS_AT_A_TIME_LIMIT = (
    "The algorithm takes a time limit for terminal. Bootstrap from the last observation of an "
    "episode that is cut off, or pass bootstraps=False if it learns no values."
)


class _EnvOptions(TypedDict, total=False):
    """The keyword arguments of `NoiseEnv`."""

    ending: str
    final_observation: np.ndarray
    nan_at: int
    episode_length: int


class ContractError(AssertionError):
    """An algorithm failed a check."""


@dataclasses.dataclass
class Contract:
    """Checks that each train an algorithm for a few tiny epochs.

        contract = Contract(lambda spec, backend: MyAlgorithm(spec), action_spaces=[Box])

        @pytest.mark.parametrize("check", Contract.CHECKS)
        def test_contract(check):
            contract.check(check, "torch")

    Attributes:
        make_algorithm: Builds the algorithm from an `EnvSpec` and a back end's name. Its settings
            must let it learn within `n_epochs // 2` epochs.
        action_spaces: The classes of action space that it takes. Most checks use the first.
        bootstraps: Whether it values the observation at which an episode is cut off.
        learns_dynamics: Whether it predicts observations. It then gets only Boxes of floats, and
            may learn from terminal ones.
        n_tasks: For a multi-task algorithm. Each env is then a `MultiTaskEnv` with this many
            tasks, whose rewards differ. It plays them in turn, and shows the task's id.
        offline: For an algorithm that learns from a dataset. Build it without one: each check
            records random episodes, and assigns their folder to its `dataset`.
        team: For an algorithm that trains a team. Each env is then a `NoiseTeam`, in which one
            agent has a mask if `action_spaces` has `Discrete`.
    """

    make_algorithm: Callable[[EnvSpec, str], AlgorithmLike]
    _: dataclasses.KW_ONLY
    action_spaces: Sequence[type] = (spaces.Discrete,)
    bootstraps: bool = True
    learns_dynamics: bool = False
    n_epochs: int = 4
    batch_size: int = 32
    n_envs: int = 2
    n_tasks: int | None = None
    offline: bool = False
    team: bool = False

    #: The checks for one back end. `check_parity` needs both.
    CHECKS: ClassVar[tuple[str, ...]] = (
        "seeding",
        "exact_resume",
        "pickling",
        "odd_spaces",
        "time_limits",
        "nan",
        "worker_processes",
        "assigned_settings",
    )

    def check(self, name: str, backend: str) -> None:
        """Run one of `CHECKS`, and raise `ContractError` if it fails."""
        getattr(self, f"check_{name}")(backend)

    def check_seeding(self, backend: str) -> None:
        """Runs with one seed end with equal weights, and runs with different seeds do not."""
        first, again, other = (self._weights_after(backend, seed=seed) for seed in (1, 1, 2))
        _require(np.array_equal(first, again), "Two runs with one seed differ.")
        _require(not np.array_equal(first, other), "Runs with different seeds are the same.")

    def check_exact_resume(self, backend: str) -> None:
        """A run that is built anew from a snapshot ends with the same weights and log."""
        with tempfile.TemporaryDirectory() as scratch:
            context = ExperimentContext(Path(scratch, "whole"), **ONE_SNAPSHOT)
            run = Prepared(self._set_up(backend, context=context), self.n_epochs, self.batch_size)
            runs = Comparison(run, Path(scratch, "resumed"), restore_at=self.n_epochs // 2)
            _require(runs.has_learned, "The later epochs change no weight.")
            _require(runs.has_same_weights, f"A resumed run has other weights. {runs.report()}")
            _require(not runs.differing_column(), f"A resumed run logs other rows. {runs.report()}")

    def check_pickling(self, backend: str) -> None:
        """A pickled copy learns what the original does, and training it leaves the original alone.

        Offline, neither a pickle nor a snapshot may hold the dataset.
        """
        if self.offline:
            self._check_dataset_is_left_out(backend)
        original = self._train(self._set_up(backend)).algo
        before = original.policy.get_param_values()
        twin = pickle.loads(cloudpickle.dumps(original))
        learned = _weights(self._train(self._set_up(backend, algo=twin)))
        is_intact = np.array_equal(original.policy.get_param_values(), before)
        _require(is_intact, "Training a pickled copy changes the original.")
        expected = _weights(self._train(self._set_up(backend, algo=original)))
        _require(np.array_equal(learned, expected), "A pickled copy learns something else.")

    def check_odd_spaces(self, backend: str) -> None:
        """It learns from nested observations, and obeys action spaces with unusual bounds."""
        observations = _ODD_BOXES if self.learns_dynamics else _ODD_OBSERVATIONS
        for kind in self.action_spaces:
            runner = self._set_up(backend, env=NoiseEnv(observations, _ODD_ACTIONS[kind]))
            before = _weights(runner)
            has_learned = not np.array_equal(_weights(self._train(runner)), before)
            _require(has_learned, f"The algorithm learns nothing with {kind.__name__} actions.")

    def check_time_limits(self, backend: str) -> None:
        """An episode's last observation matters if it was cut off, and never if it is terminal."""

        def depends_on_last_observation(ending: str) -> bool:
            finals = (np.full(3, value, np.float32) for value in (-1, 1))
            envs = (self._env(ending=ending, final_observation=final) for final in finals)
            first, second = (self._weights_after(backend, env=env) for env in envs)
            return bool(np.abs(first - second).max() > 1e-6)  # More than rounding.

        def depends_on_discount(ending: str) -> bool:
            """With episodes of one step, the discount matters only if the end is bootstrapped."""
            weights = []
            for discount in (0.5, 0.9):
                runner = self._set_up(backend, env=self._env(ending=ending, episode_length=1))
                runner.algo.discount = discount
                weights.append(_weights(self._train(runner)))
            return bool(np.abs(weights[0] - weights[1]).max() > 1e-6)

        # Every next observation enters CrossQ's batch statistics, whether it is valued or not.
        is_crossq = isinstance(self.make_algorithm(self._wrap(self._env()).spec, backend), CrossQ)
        values_the_end = depends_on_discount if is_crossq else depends_on_last_observation
        if not self.learns_dynamics:
            _require(not values_the_end("terminal"), _VALUES_A_TERMINAL_STATE)
        if self.bootstraps:
            _require(values_the_end("timeout"), _STOPS_AT_A_TIME_LIMIT)

    def check_nan(self, backend: str) -> None:
        """A NaN reward stops the run, and reaches neither the weights nor the files."""
        if self.offline:
            self._check_nan_in_dataset(backend)
            return
        env = self._env(nan_at=self.batch_size // self.n_envs + 3)
        with tempfile.TemporaryDirectory() as folder:
            context = ExperimentContext(folder, snapshot_gap=1)
            runner = self._set_up(backend, env=env, context=context)
            if self.n_tasks:  # Each task's env counts its own steps.
                runner.sampler.call("set_task", 0)
            try:
                self._train(runner)
            except NonFiniteError as error:
                _require_to_name_the_reward(error)
            else:
                raise ContractError("A NaN reward does not stop the run.")
            with contextlib.closing(LocalRunner(console=False)) as restored:
                restored.restore(folder)
            stored = load_policy(folder, allow_pickle=True).get_param_values()
            weights = [_weights(runner), _weights(restored), stored]
            _require(bool(np.isfinite(weights).all()), "A NaN reward reaches the weights.")

    def check_worker_processes(self, backend: str) -> None:
        """It learns from worker processes too. Offline, it refuses them and needs no env."""
        if self.offline:
            self._check_no_env_is_needed(backend)
            return
        runner = self._set_up(backend, sampler="multiprocessing", n_workers=self.n_envs)
        before = _weights(runner)
        has_learned = not np.array_equal(_weights(self._train(runner)), before)
        _require(has_learned, "The algorithm learns nothing from worker processes.")

    def check_assigned_settings(self, backend: str) -> None:
        """Assigning a setting is refused, or trains as passing it to the constructor does.

        A setting that a callback assigns must also survive a resume. This check passes at once for
        a class that is not an `Algorithm`, since only those make this promise.
        """
        algo = self.make_algorithm(self._wrap(self._env()).spec, backend)
        if not isinstance(algo, Algorithm):
            return
        for only_numbers in (True, False):
            values = other_settings(algo, only_numbers=only_numbers)
            values = {name: v for name, v in values.items() if constructor_takes(algo, name)}
            for holds, failure in (
                (self._acts_as_if_built_so, "trains differently from passing it"),
                (self._survives_resume, "in mid-run trains differently from a resumed run"),
            ):
                if not holds(backend, values):  # All at once, since one by one takes far longer.
                    names = [name for name in values if not holds(backend, {name: values[name]})]
                    raise ContractError(f"Assigning {', '.join(names or values)} {failure}.")

    def check_parity(self, tolerance: float = 1e-4) -> None:
        """With one seed, torch and TF end with the same weights."""
        gap = np.abs(self._weights_after("torch") - self._weights_after("tf")).max()
        _require(gap <= tolerance, f"The weights on torch and on TF differ by {gap:.2g}.")

    def _check_dataset_is_left_out(self, backend: str) -> None:
        """Snapshots and pickles must not grow with the dataset."""
        env = NoiseEnv(_WIDE_VECTOR, self._env().action_space)
        sizes = []
        for dataset in (self._dataset_of(env, n_episodes) for n_episodes in (2, 12)):
            with tempfile.TemporaryDirectory() as folder:
                context = ExperimentContext(folder)
                with self._set_up(backend, env=env, dataset=dataset, context=context) as runner:
                    runner.train(1, self.batch_size)
                stored = RunFolder(Path(folder)).snapshot_file(1).stat().st_size
            n_numbers = dataset.n_steps * _WIDE_VECTOR.flat_dim
            sizes.append(np.array([n_numbers, stored, len(cloudpickle.dumps(runner.algo))]))
        n_numbers, *growth = sizes[1] - sizes[0]  # A copy takes more than a byte for each number.
        _require(max(growth) < n_numbers, "Its snapshots or its pickles hold the dataset.")

    def _check_nan_in_dataset(self, backend: str) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            dataset = record_at_random(self._wrap(self._env()), Path(scratch, "data"), 3)
            spoil_a_reward(dataset)
            folder = Path(scratch, "run")
            context = ExperimentContext(folder)
            try:
                self._train(self._set_up(backend, dataset=dataset, context=context))
            except GarageLiteError as error:
                _require_to_name_the_reward(error)
            else:
                raise ContractError("A NaN reward does not stop the run.")
            _require(not any(folder.glob("*")), "A run starts on a dataset with a NaN reward.")

    def _check_no_env_is_needed(self, backend: str) -> None:
        try:
            self._set_up(backend, sampler="multiprocessing", n_workers=self.n_envs).close()
        except ConfigError:
            pass
        else:
            raise ContractError("An offline algorithm must refuse worker processes.")
        with_env = self._train(self._set_up(backend, eval_episodes=1))
        _require(not with_env.total_env_steps, "An offline algorithm must take no env steps.")
        alone = self._weights_after(backend, has_env=False)
        is_same = np.array_equal(alone, _weights(with_env))
        _require(is_same, "The algorithm learns other weights without an env than with one.")

    def _dataset_of(self, env: NoiseEnv, n_episodes: int = _RECORDED_EPISODES) -> Dataset:
        folder, recorded = self._recordings
        key = pickle.dumps((env, n_episodes))
        if key not in recorded:
            place = folder / str(len(recorded))
            recorded[key] = record_at_random(self._wrap(copy.deepcopy(env)), place, n_episodes)
        return recorded[key]

    @functools.cached_property
    def _recordings(self) -> tuple[Path, dict[bytes, Dataset]]:
        """A folder that lasts as long as this contract, and the datasets in it."""
        folder = Path(tempfile.mkdtemp())
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return folder, {}

    def _acts_as_if_built_so(self, backend: str, values: dict[str, object]) -> bool:
        """Whether assigning the settings trains as passing them to the constructor does."""

        def set_up(settings: dict[str, object]) -> LocalRunner:
            set_seed(1)
            algo = self.make_algorithm(self._wrap(self._env()).spec, backend)
            # The caller has passed over any class that is not an `Algorithm`.
            return self._set_up(backend, algo=built_with(cast(Algorithm, algo), settings))

        assigned = set_up({})
        built = _weights(self._train(set_up(_assign(assigned.algo, values))))
        set_seed(1)  # For the global generators, which the other run has drawn from.
        return np.array_equal(_weights(self._train(assigned)), built)

    def _survives_resume(self, backend: str, values: dict[str, object]) -> bool:
        """Whether a run that is assigned the settings halfway equals one resumed from there.

        The resumed run builds everything after the assignment. So the two differ if the first keeps
        a stale copy of a setting, or a stale compiled function.
        """

        def assign_halfway(runner: LocalRunner) -> None:
            if runner.epoch == self.n_epochs // 2:
                _assign(runner.algo, values)

        with tempfile.TemporaryDirectory() as scratch:
            whole, resumed = Path(scratch, "whole"), Path(scratch, "resumed")
            context = ExperimentContext(whole, snapshot_mode="all")
            first = self._train(self._set_up(backend, context=context, callbacks=[assign_halfway]))
            with contextlib.closing(LocalRunner(resumed, console=False)) as runner:
                runner.restore(whole, self.n_epochs // 2)
                runner.resume()
        in_effect = [describe(each.algo.settings()) for each in (first, runner)]
        return in_effect[0] == in_effect[1] and np.array_equal(_weights(runner), _weights(first))

    def _env(self, **options: Unpack[_EnvOptions]) -> NoiseEnv:
        kind = self.action_spaces[0]
        actions = spaces.Box(-1.0, 1.0, (2,)) if kind is spaces.Box else _ODD_ACTIONS[kind]
        return NoiseEnv(_VECTOR, actions, **options)

    def _wrap(self, env: NoiseEnv) -> GymEnv:
        if self.team:
            # Without a state, central critics get the odd observations too.
            has_state = env.observation_space == _VECTOR
            has_mask = spaces.Discrete in self.action_spaces
            return GymEnv(NoiseTeam(env, has_mask=has_mask, has_state=has_state))
        if not self.n_tasks:
            return GymEnv(env)
        tasks = [copy.deepcopy(env) for _ in range(self.n_tasks)]
        for number, task in enumerate(tasks):
            task.set_task((-1) ** number * (number + 1.0))
        return GymEnv(MultiTaskEnv(tasks, one_hot=True, task_order="in_turn"))

    def _set_up(
        self,
        backend: str,
        *,
        seed: int = 1,
        env: NoiseEnv | None = None,
        algo: AlgorithmLike | None = None,
        context: ExperimentContext | None = None,
        dataset: Dataset | None = None,
        has_env: bool = True,
        **options: Any,
    ) -> LocalRunner:
        set_seed(seed)
        env = env or self._env()
        if not self.offline:
            dataset = None
        elif dataset is None:
            dataset = self._dataset_of(env)
        wrapped = self._wrap(env)
        runner = LocalRunner(context, console=False)
        algo = self.make_algorithm(wrapped.spec, backend) if algo is None else algo
        if dataset is None:
            options["n_envs"] = self.n_envs
        else:
            cast(_TakesDataset, algo).dataset = dataset.name
        runner.setup(algo, wrapped if has_env else None, **options)
        return runner

    def _train(self, runner: LocalRunner) -> LocalRunner:
        with contextlib.closing(runner):
            runner.train(self.n_epochs, self.batch_size)
        return runner

    def _weights_after(self, backend: str, **options: Any) -> np.ndarray:
        return _weights(self._train(self._set_up(backend, **options)))


class _TakesDataset(Protocol):
    """An offline algorithm, which the contract gives the name of its recording."""

    dataset: str


def _assign(algo: Algorithm, values: dict[str, object]) -> dict[str, object]:
    """Assign the settings, and return those that the algorithm did not refuse."""
    accepted = {}
    for name, value in values.items():
        with contextlib.suppress(ConfigError):
            setattr(algo, name, value)
            accepted[name] = value
    return accepted


def _weights(runner: LocalRunner) -> np.ndarray:
    return np.array(runner.policy.get_param_values())


def _require_to_name_the_reward(error: Exception) -> None:
    """Here the message itself is under test: it must tell the user which value was NaN."""
    _require("reward" in str(error), f"The error does not name the reward: {error}")


def _require(holds: bool, failure: str) -> None:
    if not holds:
        raise ContractError(failure)
