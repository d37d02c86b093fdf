"""Expert Iteration (Anthony et al. 2017), in the style of AlphaZero (Silver et al. 2018)."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from garage_lite import spaces
from garage_lite.components.component import common_backend
from garage_lite.core import (
    ConfigError,
    EnvSpec,
    NonFiniteError,
    StepBatch,
    Tensor,
    configurable,
    tree,
)
from garage_lite.core.backend import Precision, backend_module, check_precision
from garage_lite.core.blueprint import is_rebuilding
from garage_lite.core.env_spec import ACTION_MASK
from garage_lite.core.schedules import Schedule, value_at
from garage_lite.core.settings import Count, Fraction, Natural, Positive, RowCount, Widths
from garage_lite.functional import mean_squared_error
from garage_lite.multiagent.agents import views
from garage_lite.multiagent.agents.agent import Turn
from garage_lite.multiagent.agents.mcts import NEED_CERTAINTY, MCTSAgent, foreign_settings
from garage_lite.multiagent.search.board_networks import board_arguments, is_board
from garage_lite.multiagent.search.simulations import is_certain
from garage_lite.multiagent.trajectory import Transition
from garage_lite.recipes.building import learning_backend
from garage_lite.replay_buffer import ReplayBuffer


class _Default(float):
    """Tells a setting that was left out from one that was given with the same value."""


@configurable
class ExpertIterationAgent(MCTSAgent):
    """A search guided by networks, which learn to predict its policy and the games' outcomes.

    That policy is the root's visits, or under Gumbel the improved one. Noise of either kind applies
    only in training. Without a `policy` and a `baseline` it builds a network with two heads, on
    `backend` and `device`.

    Attributes:
        sampled_moves: In training, so many of a seat's first moves are drawn by their visits.
        search_value_weight: The share of the search's value in the value's target. The rest is the
            outcome, which is all that AlphaZero uses, but which one late blunder overturns. A
            proven value is the whole target.
        board_channels: The width of each 3 x 3 convolution before the `hidden_sizes`, for a game
            whose observation is the planes of a board.
        image_format: "NCHW" if the planes are its first axis, and "NHWC" if they are its last. By
            default the shape tells.
        replay_ratio: How often a position, in any of the game's `symmetries`, is learned from.
        precision: That of the gradient steps, as for an `Algorithm`. The search stays float32.
    """

    dirichlet_alpha: Positive | None = _Default(1.0)
    sampled_moves: Natural = 6
    search_value_weight: Fraction = 0.5
    hidden_sizes: Widths = (256, 256)
    backend: str | None = None
    device: str = "cpu"
    lr: Schedule = 2e-3
    minibatch_size: RowCount = 256
    replay_ratio: Positive = 8.0
    buffer_size: Count = 100_000
    compile: bool | None = None
    precision: Precision = "float32"
    board_channels: Widths = ()
    image_format: str | None = None

    state_fields: ClassVar[tuple[str, ...]] = ("optimizer", "buffer", "_rows_due")
    fixed_settings: ClassVar[tuple[str, ...]] = (
        "policy",
        "baseline",
        "hidden_sizes",
        "board_channels",
        "image_format",
        "backend",
        "device",
    )

    def __post_init__(self) -> None:
        if (self.policy is None) != (self.baseline is None):
            raise ConfigError("Expert Iteration takes both a policy and a baseline, or neither.")
        self._builds_networks = self.policy is None
        if isinstance(alpha := self.dirichlet_alpha, _Default):
            self.dirichlet_alpha = None if str(self.selection).lower() == "gumbel" else float(alpha)
        super().__post_init__()
        with self._setting_up():
            self._make_parts()

    def check_settings(self) -> None:
        self.selection = self.selection or "puct"
        super().check_settings()
        if self.board_channels and not self._builds_networks:
            raise ConfigError("Give either board_channels, or a policy and a baseline of your own.")
        if self.image_format is not None and not self.board_channels:
            raise ConfigError("image_format is for convolutions: give board_channels too.")

    def apply_setting(self, name: str) -> None:
        if name == "buffer_size":
            self.buffer.buffer_size = self.buffer_size
        elif name in ("compile", "precision"):
            check_precision(self.policy.backend, self.precision)
            self._take_step = self.policy.backend.compile(self._step, optimize=self.compile)

    def _make_parts(self) -> None:
        if self._builds_networks:
            self.policy, self.baseline = self._new_networks()
        b = common_backend(type(self).__name__, policy=self.policy, baseline=self.baseline)
        self.backend, self.device = b.name, b.device
        if not is_rebuilding():  # A stored agent must play on any machine.
            check_precision(b, self.precision)
        self.optimizer = b.optimizer(self.policy, self.baseline)
        self._take_step = b.compile(self._step, optimize=self.compile)
        # A position is an episode of one step: the visits are its action, the outcome its reward.
        spec = self.policy.env_spec
        shares = spaces.Box(0, 1, (spec.action_space.flat_dim,))
        self.buffer: ReplayBuffer = ReplayBuffer(
            EnvSpec(spec.observation_space, shares), self.buffer_size
        )
        self._rows_due = 0.0
        self._symmetries: Sequence[tuple[np.ndarray, np.ndarray]] = ()
        self._metrics: dict[str, float] = {}

    @property
    def hparams(self) -> dict[str, Any]:
        parts = ("task", "name", "policy", "baseline")
        return {name: value for name, value in self.arguments().items() if name not in parts}

    def arguments(self) -> dict[str, Any]:
        arguments = super().arguments()
        if self._builds_networks and "policy" in arguments:
            arguments["policy"] = arguments["baseline"] = None  # The state has their weights.
        return arguments

    def act_batch(self, turns: Sequence[Turn]) -> Sequence[Any]:
        self._symmetries = getattr(turns[0]._game, "symmetries", ())
        return super().act_batch(turns)

    def learn_episodes(self, episodes: Sequence[Sequence[Transition]]) -> None:
        steps = self._as_steps(episodes)
        self.buffer.add(steps)
        for network in (self.policy, self.baseline):
            network.update_obs_statistics(tree.merge_leading(steps.observations))
        self._rows_due += self.replay_ratio * sum(map(len, episodes))
        n_minibatches, self._rows_due = divmod(self._rows_due, self.minibatch_size)
        lr, b = value_at(self.lr, self.progress or 0.0), self.policy.backend
        results = []
        for _ in range(int(n_minibatches)):
            batch = self.buffer.sample(self.minibatch_size)
            results.append(self._take_step((batch.observations, batch.actions, batch.rewards), lr))
        if results:
            self._metrics = tree.map_leaves(
                lambda x: float(x.mean()), tree.stack(b.arrays(results))
            )
            if not np.isfinite(self._metrics["Loss"]):
                raise NonFiniteError(f"{self.name} diverged. Try a lower lr.")

    def take_metrics(self) -> dict[str, float]:
        latest, self._metrics = self._metrics, {}
        return {**latest, "GradientSteps": self.optimizer.steps}

    def restart(self) -> None:
        """With networks of your own it goes on, since it cannot draw their weights anew."""
        if self._builds_networks:
            self.set_state(type(self)(**self.arguments()).get_state())

    def has_updated(self) -> bool:
        return bool(self.optimizer.steps)

    def _step(self, batch: tuple[Any, Tensor, Tensor], lr: Tensor) -> dict[str, Tensor]:
        b, (observations, shares, outcomes) = self.policy.backend, batch

        def loss() -> tuple[Tensor, dict[str, Tensor]]:
            values, distribution = self.baseline.value_with_policy(self.policy, observations)
            policy_loss = -b.mean(b.sum(shares * distribution.log_probs, -1))
            value_loss = mean_squared_error(b, predictions=values, targets=outcomes)
            return policy_loss + value_loss, {"PolicyLoss": policy_loss, "ValueLoss": value_loss}

        with b.computing_in(self.precision):
            return self.optimizer.minimize(loss, lr=lr)

    def _as_steps(self, episodes: Sequence[Sequence[Transition]]) -> StepBatch:
        spec, moves = self.policy.env_spec, [move for episode in episodes for move in episode]
        visits = np.zeros((len(moves), spec.action_space.flat_dim), np.float32)
        for row, move in zip(visits, moves, strict=True):
            counts = move.info.get("policy") or move.info["visits"]
            row[np.array(list(counts)) - spec.action_space.start] = list(counts.values())
        seen, legal = [move.observation for move in moves], [move.legal_actions for move in moves]
        rewards = [np.array([move.reward for move in episode]) for episode in episodes]
        outcomes = np.concatenate([own[::-1].cumsum()[::-1] for own in rewards])
        values = np.array([move.info["value"] for move in moves])
        is_proven = [move.info.get("is_proven", False) for move in moves]
        weights = np.where(is_proven, 1.0, self.search_value_weight)
        as_played = {
            "observations": views.network_input(spec, seen, legal),
            "actions": visits / visits.sum(axis=1, keepdims=True),
            "rewards": outcomes + weights * (values - outcomes),
        }
        others = [_reordered(as_played, *orders) for orders in self._symmetries]
        rows = tree.index(tree.concatenate([as_played, *others]), np.s_[:, None])
        ends = np.ones(rows["rewards"].shape, bool)
        return StepBatch.from_transitions(
            **rows,
            next_observations=rows["observations"],
            terminals=ends,
            timeouts=~ends,
            timesteps=np.zeros(ends.shape, np.int64),
        )

    def _new_networks(self) -> tuple[Any, Any]:
        backend = learning_backend(self.backend)
        shared = {"hidden_nonlinearity": "relu", "device": self.device}
        policies = backend_module(backend, "policies")
        body: dict[str, Any] = {"hidden_sizes": self.hidden_sizes}
        if self.board_channels:
            body |= board_arguments(self.env_spec, self.board_channels, self.image_format)
        kind = (
            policies.CategoricalCNNPolicy if self.board_channels else policies.CategoricalMLPPolicy
        )
        policy = kind(self.env_spec, **body, **shared)
        baseline = backend_module(backend, "baselines").ContinuousMLPBaseline(
            self.env_spec, trunk=policy, output_w_init="orthogonal:0.01", **shared
        )
        return policy, baseline

    def _temperature(self, turn: Turn) -> float:
        return 1.0 if turn.training and turn.number < self.sampled_moves else self.temperature

    def _noise(self, *, training: bool) -> dict[str, Any]:
        noise = super()._noise(training=training)
        if training:
            return noise
        return noise | (
            {"gumbel_noise": 0.0} if self.selection == "gumbel" else {"dirichlet_alpha": None}
        )


def over_preset(task: Any, preset: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The given settings, and those of the preset that go with them and with the game.

    A setting that Gumbel lacks, such as `exploration`, chooses PUCT unless `selection` is given.
    """
    wants_puct = any(given.get(name) is not None for name in foreign_settings("gumbel"))
    selection = given.get("selection") or (
        "puct" if wants_puct else preset.get("selection", "puct")
    )
    unfit = {*foreign_settings(str(selection).lower())}
    if not is_certain(task.env):
        unfit.update(NEED_CERTAINTY)
    if given.get("policy") is not None or not is_board(task.spec):
        unfit.add("board_channels")
    kept = {name: value for name, value in preset.items() if name not in unfit}
    return {**kept, **given, "selection": selection}


def _reordered(rows: dict[str, Any], entries: np.ndarray, actions: np.ndarray) -> dict[str, Any]:
    def reorder(array: np.ndarray, order: np.ndarray) -> np.ndarray:
        return array.reshape(-1, len(order))[:, order].reshape(array.shape)

    seen = rows["observations"]
    if isinstance(seen, dict):
        seen = {
            k: reorder(part, actions if k == ACTION_MASK else entries) for k, part in seen.items()
        }
    else:
        seen = reorder(seen, entries)
    return {**rows, "observations": seen, "actions": reorder(rows["actions"], actions)}
