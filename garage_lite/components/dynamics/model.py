"""Dynamics models as users see them: arrays in, arrays out."""

import functools
import math
from collections.abc import Sequence
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from garage_lite import spaces
from garage_lite.components.dynamics.data import RealData, Rows
from garage_lite.components.dynamics.fitting import Dataset, EarlyStopping, Fitter
from garage_lite.components.dynamics.network import DynamicsNetwork
from garage_lite.core import (
    Backend,
    ConfigError,
    EpisodeBatch,
    NonFiniteError,
    State,
    StepBatch,
    Tensor,
    configurable,
    get_backend,
    tree,
)
from garage_lite.core.backend import Precision, check_precision
from garage_lite.core.blueprint import is_rebuilding
from garage_lite.core.seeding import draw_seed
from garage_lite.core.settings import (
    Count,
    EnsembleSize,
    Fraction,
    NonNegative,
    Positive,
    RowCount,
    check,
)
from garage_lite.core.tree import Tree

_USUAL_PERSISTENCE = 0.8


def _decays(value: object) -> float | tuple[float, ...]:
    """Check `weight_decay`.

    Stored pickles call this by its full name, so it must stay here.
    """
    try:
        if isinstance(value, list | tuple) and value:
            return tuple(check("", each, NonNegative) for each in value)
        return float(check("", value, NonNegative))
    except ConfigError:
        raise ValueError("a number of at least 0, or a list of one for each layer") from None


class StepNoise(NamedTuple):
    """What sampling a step needs besides the observations and the actions.

    All members run in one batch, in which each member gets only the rows that it is to predict.

    Attributes:
        dealt: For each place in that batch, the row that it holds.
        places: For each row, its place in that batch.
        normals: Standard normal noise for a Gaussian model, or else None.
        plausible_range: The bounds outside of which a predicted observation has diverged.
    """

    dealt: Tensor
    places: Tensor
    normals: Tensor
    plausible_range: tuple[Tensor, Tensor]


@configurable
class DynamicsModel(DynamicsNetwork):
    """Keeps the newest `buffer_size` real transitions, and learns to predict what a step gives.

    Attributes:
        validation_share: The share of the transitions that each member holds out.
        persistence: The weight of the past in the moving average of the validation loss. A member
            stops training when that average rises.
        max_epochs: A fit ends after this many passes over the data, even if the loss still falls.
        optimize: As for `Backend.compile`.
        weight_decay: Adds `weight_decay / 2 * sum(kernel ** 2)` to a member's loss. A list runs
            from the first layer to the output layer, and is interpolated if its length differs.
        patience: Instead of the moving average, train all members until none has lowered its best
            validation loss by 1% for this many epochs. Each then returns to its best weights.
        bootstrap: Each fit holds out a new draw of at most 5,000 transitions, the same for all
            members. Each member trains on its own draw of the rest, with replacement.
        n_elites: Use only this many members to predict: those with the lowest validation errors.
        precision: "bfloat16" for the wide layers in its gradient steps. It predicts in float32.
    """

    buffer_size: Count = 100_000
    lr: Positive = 1e-3
    minibatch_size: RowCount = 128
    validation_share: Fraction = 0.1
    persistence: Fraction = _USUAL_PERSISTENCE
    max_epochs: Count = 50
    optimize: bool | None = None
    weight_decay: Annotated[float | Sequence[float], _decays] = 0.0
    patience: Count | None = None
    bootstrap: bool = False
    n_elites: EnsembleSize | None = None
    precision: Precision = "float32"

    state_fields: ClassVar[tuple[str, ...]] = ("_stopping", "_n_fitted")
    _training_settings = (
        *("buffer_size", "lr", "minibatch_size", "validation_share"),
        *("persistence", "max_epochs", "optimize"),
        *("weight_decay", "patience", "bootstrap", "precision"),
    )
    _working_attributes = ("_fitter", "_dataset")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not is_rebuilding():  # A stored model must open on any machine.
            check_precision(self.backend, self.precision)
        sizes = self.observation_size, self.action_size
        self.data = RealData(sizes, self.buffer_size, draw_seed(self._rng))
        self._stopping = EarlyStopping(self.num_models)
        self._n_fitted = 0  # How many transitions had been added when the last fit began.
        self._fitter: Fitter | None = None
        self._dataset: Dataset | None = None

    def check_settings(self) -> None:
        if self.validation_share in (0, 1):
            raise ConfigError("validation_share must lie strictly between 0 and 1, as 0.1 does.")
        if self.patience is not None and self.persistence != _USUAL_PERSISTENCE:
            raise ConfigError(
                "persistence and patience are two rules for ending a fit. Leave persistence out, "
                "or set patience to None."
            )

    def apply_setting(self, name: str) -> None:
        if name == "buffer_size":
            self.data.resize(self.buffer_size)
        if name in ("buffer_size", "validation_share", "bootstrap"):
            self._dataset = None
        if name == "lr" and self._fitter is not None:
            self._fitter.optimizer.lr = self.lr
        if name == "precision":
            check_precision(self.backend, self.precision)
        if name in ("optimize", "weight_decay", "precision") and self._fitter is not None:
            moments, self._fitter = self._fitter.optimizer.get_state(), None
            self._require_fitter().optimizer.set_state(moments)

    @property
    def has_weights(self) -> bool:
        """Whether it has ever been fitted."""
        return self._n_fitted > 0

    @property
    def is_fitted(self) -> bool:
        """Whether every member has stopped, and no data has come since."""
        stopping = self._stopping
        has_stopped = stopping.is_stopped.all() or stopping.n_epochs >= self.max_epochs
        return bool(has_stopped) and self._n_fitted == self.data.buffer.n_added

    @property
    def validation_errors(self) -> np.ndarray:
        """Each member's mean squared error, where 1 is that of always predicting the mean."""
        return self._stopping.errors.copy()

    @property
    def elites(self) -> np.ndarray:
        """The numbers of the members in use, in rising order: all, or the best `n_elites`."""
        return np.sort(np.argsort(self._stopping.errors, kind="stable")[: self.n_elites])

    def add(
        self, *batch: Tree, rewards: ArrayLike | None = None, terminals: ArrayLike | None = None
    ) -> None:
        """Store a `StepBatch`, an `EpisodeBatch`, or observations, actions and next observations.

        With arrays, `rewards` and `terminals` are 0 if they are left out.
        """
        self.data.add(self._rows(batch, rewards, terminals))

    def fit(
        self, *batch: Tree, rewards: ArrayLike | None = None, terminals: ArrayLike | None = None
    ) -> int:
        """`add` any data, train until all members stop, and return the number of epochs."""
        if batch:
            self.add(*batch, rewards=rewards, terminals=terminals)
        n_epochs = 0
        while not self.is_fitted:
            self.fit_epoch()
            n_epochs += 1
        return n_epochs

    def fit_epoch(self) -> None:
        """Train the members that have not stopped for one pass. New data restarts all members."""
        if not len(self.data):
            raise ConfigError(f"{self.name} has nothing to learn from: add transitions first.")
        fitter = self._require_fitter()
        if self._n_fitted != self.data.buffer.n_added:
            self._set_statistics(*self._inputs_and_targets(self.data.rows))
            self._stopping.restart()
            self._n_fitted, self._dataset = self.data.buffer.n_added, None
        if self._dataset is None:
            self._dataset = self._split_data()
        stopping = self._stopping
        fitter.train_epoch(self._dataset, self.minibatch_size, stopping.is_stopped, self._rng)
        errors = fitter.validate(self._dataset)
        if self.patience is None:
            stopping.update(errors, self.persistence)
            return
        stopping.update_best(errors, fitter.stacked_weights(), self.patience)
        if self.is_fitted:
            fitter.restore(stopping.take_best_weights(), slice(None))

    def predict(self, observations: Tree, actions: Tree, *, member: int | None = None) -> Tree:
        """The expected next observations for a batch, by one member or by the elites' mean."""
        if member is not None and member not in range(self.num_models):
            raise ConfigError(f"member must be from 0 to {self.num_models - 1}, not {member!r}.")
        observations, actions = self._flat(observations, actions)
        means = self._member_means(observations, actions)[..., : self.observation_size]
        changes = means[:, self.elites].mean(1) if member is None else means[:, member]
        return self.env_spec.observation_space.batch(observations + changes)

    def step(
        self, observations: Tree, actions: Tree, members: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Sample next observations (flattened), rewards and terminal flags.

        Observations are clipped to their bounds. Those far outside all real ones become NaN.

        Args:
            members: For each row, the number of the member that predicts it.
        """
        observations, actions = self._flat(observations, actions)
        noise = self._draw_noise(members, rng)
        following, rewards, terminals = self._sample(
            get_backend("np"), observations, actions, noise
        )
        return following, np.array(rewards, np.float64), terminals

    def errors_on(self, batch: StepBatch | EpisodeBatch) -> tuple[float, float]:
        """The error as in `validation_errors`, and the root mean squared error of the rewards."""
        rows = self._rows((batch,), None, None)
        means = self._member_means(rows.observations, rows.actions)[:, self.elites]
        targets = self._inputs_and_targets(rows)[1][:, None]
        error = self._mean_square(self._standardized(means) - self._standardized(targets)).mean()
        rewards, _ = self._outcomes(get_backend("np"), *rows[:3], means.mean(1))
        return float(error), float(np.sqrt(np.square(rewards - rows.rewards).mean()))

    def reinitialize(self, *, seed: int | None = None) -> None:
        """The transitions stay, and the next `fit` learns from them again."""
        super().reinitialize(seed=seed)
        self._n_fitted = 0

    def get_state(self) -> State:
        own = {"optimizer": self._optimizer_state(), "data": self.data.get_state()}
        return {**super().get_state(), **own}

    def set_state(self, state: State) -> None:
        """A state whose "data" is None leaves the transitions as they are."""
        super().set_state(state)
        self._dataset = None
        if state["data"] is not None:
            self.data.set_state(state["data"])
        if state["optimizer"] is None:
            self._fitter = None
        elif self.backend_name != "np":
            self._require_fitter().optimizer.set_state(state["optimizer"])

    @functools.cached_property
    def _observation_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest observation, flattened."""
        space = self.env_spec.observation_space
        far = np.full((1, self.observation_size), np.inf)
        low, high = (_flatten(space, space.clip(space.batch(corner)))[0] for corner in (-far, far))
        return low, high

    def _optimizer_state(self) -> State | None:
        return None if self._fitter is None else self._fitter.optimizer.get_state()

    def _drop_prepared(self) -> None:
        super()._drop_prepared()
        self._fitter = None

    def _follow_weights(self, device: str) -> None:
        moments = self._optimizer_state()
        super()._follow_weights(device)
        self._dataset = None
        if moments:
            self._require_fitter().optimizer.set_state(moments)

    def _samples_on(self, backend: Backend) -> bool:
        """Whether `_sample` can run on this back end. A user's functions need NumPy arrays."""
        has_users_code = self.reward_fn or self.terminal_fn or not self.has_built_in_forward
        return backend is self.backend and not has_users_code

    def _draw_noise(self, members: np.ndarray, rng: np.random.Generator) -> StepNoise:
        # Each member computes only its own rows, padded to the largest share.
        rows = np.arange(len(members))
        ranks = np.cumsum(members[:, None] == np.arange(self.num_models), 0)[rows, members] - 1
        places = ranks * self.num_models + members
        dealt = np.zeros((ranks.max() + 1) * self.num_models, np.int64)
        dealt[places] = rows
        shape = len(members), self.observation_size
        normals = rng.standard_normal(shape, np.float32) if self.gaussian else None
        return StepNoise(dealt, places, normals, self.data.plausible_range)

    def _sample(
        self, b: Backend, observations: Tensor, actions: Tensor, noise: StepNoise
    ) -> tuple[Tensor, Tensor, Tensor]:
        """`step` as a pure function of flat rows, on NumPy or on its own back end."""
        size = self.observation_size
        inputs = b.take(b.concat([observations, actions]), noise.dealt)
        inputs = b.reshape(inputs, (-1, self.num_models, size + self.action_size))
        is_own = b is self.backend and b.name != "np"
        targets = self._targets_by_row(inputs) if is_own else self.infer("_targets_by_row", inputs)
        mean, log_std = tree.map_leaves(
            lambda x: b.take(b.reshape(x, (-1, self._n_targets)), noise.places), targets
        )
        following = observations + mean[:, :size]
        if log_std is not None:
            following = following + b.exp(log_std[:, :size]) * noise.normals
        low, high = noise.plausible_range
        is_plausible = (low <= following) & (following <= high)
        clipped = b.clip(following, *b.tensors(self._observation_bounds))
        following = b.where(is_plausible, clipped, math.nan)
        return following, *self._outcomes(b, observations, actions, following, mean)

    def _require_fitter(self) -> Fitter:
        if self._fitter is None:
            self._fitter = Fitter(self, self.lr, self.optimize, self.weight_decay, self.precision)
        return self._fitter

    def _split_data(self) -> Dataset:
        data, share = self.data, self.validation_share
        inputs, targets = self._inputs_and_targets(data.rows)
        targets = self._standardized(targets)
        if self.bootstrap:
            return Dataset.bootstrap(inputs, targets, self.num_models, share, data.new_generator())
        return Dataset.split(inputs, targets, data.held_out(self.num_models, share))

    def _flat(self, observations: Tree, actions: Tree) -> tuple[np.ndarray, np.ndarray]:
        """Flatten a batch, and clip its actions to their bounds, as a sampler does."""
        observed, acted = self.env_spec.observation_space, self.env_spec.action_space
        flat = _flatten(observed, observations), _flatten(acted, acted.clip(acted.batch(actions)))
        if len(flat[0]) != len(flat[1]):
            raise ConfigError(f"Got {len(flat[0])} observations, but {len(flat[1])} actions.")
        return flat

    def _rows(
        self, batch: tuple[Tree, ...], rewards: ArrayLike | None, terminals: ArrayLike | None
    ) -> Rows:
        """Check the arguments of `add`, and flatten them."""
        timesteps = None
        if len(batch) == 1 and isinstance(batch[0], StepBatch | EpisodeBatch):
            steps = batch[0].to_steps() if isinstance(batch[0], EpisodeBatch) else batch[0]
            batch = tree.merge_leading((steps.observations, steps.actions, steps.next_observations))
            rewards, terminals, timesteps = steps.rewards, steps.terminals, steps.timesteps
        if len(batch) != 3:
            raise ConfigError("Give a batch, or observations, actions and next observations.")
        observations, actions = self._flat(*batch[:2])
        if timesteps is None:
            timesteps = np.full(len(actions), -1)  # Not known, and so not a first step.
        rows = Rows(
            observations,
            actions,
            _flatten(self.env_spec.observation_space, batch[2]),
            *(
                np.zeros(len(actions), kind) if values is None else np.ravel(values).astype(kind)
                for values, kind in ((rewards, np.float32), (terminals, bool), (timesteps, int))
            ),
        )
        for name, values in rows._asdict().items():
            if len(values) != len(actions):
                raise ConfigError(f"Got {len(actions)} actions, but {len(values)} {name}.")
            if not np.isfinite(values).all():
                raise NonFiniteError(f"Some {name} are not finite. Nothing was added.")
        return rows

    def _inputs_and_targets(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        targets = [rows.next_observations - rows.observations]
        if self.learns_reward:
            targets.append(rows.rewards)
        if self.learns_terminal:
            targets.append(rows.terminals)
        return np.column_stack([rows.observations, rows.actions]), np.column_stack(targets)

    def _outcomes(
        self, b: Backend, observations: Tensor, actions: Tensor, following: Tensor, mean: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The rewards and terminal flags: from known functions, or else from the learned `mean`."""
        transition = b, observations, actions, following
        reward_fn, terminal_fn = self._reward_fn, self._terminal_fn
        rewards = reward_fn(*transition) if reward_fn else mean[:, self.observation_size]
        terminals = terminal_fn(*transition) if terminal_fn else mean[:, -1] > 0.5
        return b.to_float(b.tensor(rewards)), b.abs(b.to_float(b.tensor(terminals))) > 0

    def _member_means(self, observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Targets of shape (n, members, size)."""
        inputs = np.column_stack([observations, actions])[:, None].repeat(self.num_models, 1)
        return np.asarray(self.infer("_targets_by_row", inputs)[0])


@configurable
class MLPDynamicsEnsemble(DynamicsModel):
    """`num_models` MLPs that predict the change of state, each with its own validation split."""


@configurable
class MLPDynamicsModel(DynamicsModel):
    """One MLP that predicts the change of state."""

    num_models: EnsembleSize = 1

    def __post_init__(self) -> None:
        if self.num_models != 1:
            raise ConfigError("MLPDynamicsModel is one model. For more, use MLPDynamicsEnsemble.")
        super().__post_init__()


def _flatten(space: spaces.Space, values: Tree) -> np.ndarray:
    return np.asarray(space.flatten_n(space.batch(values)), np.float32)
