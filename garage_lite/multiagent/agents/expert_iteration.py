"""Expert Iteration (Anthony et al. 2017), in the style of AlphaZero (Silver et al. 2018)."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, TypedDict

import numpy as np

from garage_lite import spaces
from garage_lite.components import Policy, ValueNetwork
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
from garage_lite.core.protocols import Action
from garage_lite.core.schedules import Schedule, value_at
from garage_lite.core.settings import Count, Fraction, Natural, Positive, RowCount, Widths
from garage_lite.core.tree import Tree
from garage_lite.functional import mean_squared_error
from garage_lite.multiagent.agents import views
from garage_lite.multiagent.agents.agent import UNSET, TaskLike, Turn
from garage_lite.multiagent.agents.mcts import (
    NEED_PREDICTABLE_GAME,
    MCTSAgent,
    RootNoise,
    inapplicable_settings,
)
from garage_lite.multiagent.search.board_networks import board_arguments, is_board
from garage_lite.multiagent.search.simulations import is_predictable
from garage_lite.multiagent.trajectory import Transition
from garage_lite.recipes.building import learning_backend
from garage_lite.replay_buffer import ReplayBuffer


class _Default(float):
    """A default value that can be told from the same number given by a user.

    Stored pickles call this by its full name, so it must stay here.
    """


class _Positions(TypedDict):
    """Training data, with a row for each position. The keys are those of a `StepBatch`."""

    observations: Tree
    #: The search's policy, which is the target of the policy network.
    actions: np.ndarray
    #: The target of the value network.
    rewards: np.ndarray


@configurable
class ExpertIterationAgent(MCTSAgent):
    """A search guided by networks, which learn to predict the search's policy and the outcome.

    With π for the search's policy, p and v for the networks' outputs, z for the game's outcome and
    w for `search_value_weight`, it minimises

        -Σ π(a) log p(a|s) + (v(s) - target)²,  target = (1 - w) z + w (the search's value).

    π is the root's share of visits, or under Gumbel the improved policy. Dirichlet and Gumbel noise
    apply only in training. Without a `policy` and a `baseline`, the agent builds one network with
    two heads, on `backend` and `device`.

    Attributes:
        sampled_moves: In training, this many of a seat's first moves are drawn in proportion to
            their visits, so that the games differ.
        search_value_weight: w above. AlphaZero uses the outcome alone, but one late blunder can
            overturn that. For a proven position, w is 1.
        board_channels: The width of each 3 x 3 convolution before the `hidden_sizes`, for a game
            whose observation is the planes of a board.
        image_format: "NCHW" if the planes are the observation's first axis, and "NHWC" if they are
            its last. By default it is guessed from the shape.
        replay_ratio: How often, on average, a position is learned from. Its images under the game's
            `symmetries` share that count.
        precision: That of the gradient steps, as for an `Algorithm`. The search stays float32.
    """

    policy: Policy = UNSET
    baseline: ValueNetwork = UNSET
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
        if isinstance(self.dirichlet_alpha, _Default):  # Gumbel search has noise of its own.
            is_gumbel = str(self.selection).lower() == "gumbel"
            self.dirichlet_alpha = None if is_gumbel else float(self.dirichlet_alpha)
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
        self.backend = b.name
        self.device = b.device
        if not is_rebuilding():  # A stored agent must play on any machine.
            check_precision(b, self.precision)
        self.optimizer = b.optimizer(self.policy, self.baseline)
        self._take_step = b.compile(self._step, optimize=self.compile)
        # A replay buffer holds each position as an episode of one step, whose "action" is the
        # search's policy and whose "reward" is the value's target.
        spec = self.policy.env_spec
        shares = spaces.Box(0, 1, (spec.action_space.flat_dim,))
        self.buffer: ReplayBuffer = ReplayBuffer(
            EnvSpec(spec.observation_space, shares), self.buffer_size
        )
        self._rows_due = 0.0  # Owed by `replay_ratio`, but too few for a minibatch.
        self._symmetries: Sequence[tuple[np.ndarray, np.ndarray]] = ()
        self._metrics: dict[str, float] = {}

    @property
    def hparams(self) -> dict[str, Any]:
        """A copy of its settings, without the task, the name and the networks."""
        parts = ("task", "name", "policy", "baseline")
        return {name: value for name, value in self.arguments().items() if name not in parts}

    def arguments(self) -> dict[str, Any]:
        arguments = super().arguments()
        if self._builds_networks and "policy" in arguments:
            arguments["policy"] = arguments["baseline"] = None  # The state has their weights.
        return arguments

    def act_batch(self, turns: Sequence[Turn]) -> Sequence[Action]:
        game = turns[0]._game
        self._symmetries = () if game is None else game.symmetries
        return super().act_batch(turns)

    def learn_episodes(self, episodes: Sequence[Sequence[Transition]]) -> None:
        steps = self._as_steps(episodes)
        self.buffer.add(steps)
        for network in (self.policy, self.baseline):
            network.update_obs_statistics(tree.merge_leading(steps.observations))
        self._rows_due += self.replay_ratio * sum(map(len, episodes))
        n_minibatches, self._rows_due = divmod(self._rows_due, self.minibatch_size)
        lr = value_at(self.lr, self.progress or 0.0)
        results = []
        for _ in range(int(n_minibatches)):
            batch = self.buffer.sample(self.minibatch_size)
            results.append(self._take_step((batch.observations, batch.actions, batch.rewards), lr))
        if results:
            columns = tree.stack(self.policy.backend.arrays(results))
            self._metrics = tree.map_leaves(lambda column: float(column.mean()), columns)
            if not np.isfinite(self._metrics["Loss"]):
                raise NonFiniteError(f"{self.name} diverged. Try a lower lr.")

    def take_metrics(self) -> dict[str, float]:
        latest, self._metrics = self._metrics, {}
        return {**latest, "GradientSteps": self.optimizer.steps}

    def restart(self) -> None:
        """Start with new weights and an empty buffer. With networks of your own, do nothing."""
        if self._builds_networks:
            self.set_state(type(self)(**self.arguments()).get_state())

    def has_updated(self) -> bool:
        return bool(self.optimizer.steps)

    def _step(self, batch: tuple[Tree, Tensor, Tensor], lr: Tensor) -> dict[str, Tensor]:
        b = self.policy.backend
        observations, search_policies, value_targets = batch

        def loss() -> tuple[Tensor, dict[str, Tensor]]:
            values, distribution = self.baseline.value_with_policy(self.policy, observations)
            policy_loss = -b.mean(b.sum(search_policies * distribution.log_probs, -1))
            value_loss = mean_squared_error(b, predictions=values, targets=value_targets)
            return policy_loss + value_loss, {"PolicyLoss": policy_loss, "ValueLoss": value_loss}

        with b.computing_in(self.precision):
            return self.optimizer.minimize(loss, lr=lr)

    def _as_steps(self, episodes: Sequence[Sequence[Transition]]) -> StepBatch:
        """The positions, and their symmetric images, as episodes of one step for the buffer."""
        played = self._positions(episodes)
        images = [_reordered(played, *orders) for orders in self._symmetries]
        rows = tree.index(tree.concatenate([played, *images]), np.s_[:, None])
        ends = np.ones(rows["rewards"].shape, bool)
        return StepBatch.from_transitions(
            **rows,
            next_observations=rows["observations"],
            terminals=ends,
            timeouts=~ends,
            timesteps=np.zeros(ends.shape, np.int64),
        )

    def _positions(self, episodes: Sequence[Sequence[Transition]]) -> _Positions:
        spec = self.policy.env_spec
        moves = [move for episode in episodes for move in episode]
        visits = np.zeros((len(moves), spec.action_space.flat_dim), np.float32)
        for row, move in zip(visits, moves, strict=True):
            counts = move.info.get("policy") or move.info["visits"]
            row[np.array(list(counts)) - views.first_action(spec)] = list(counts.values())
        rewards = [np.array([move.reward for move in episode]) for episode in episodes]
        outcomes = np.concatenate([own[::-1].cumsum()[::-1] for own in rewards])
        search_values = np.array([move.info["value"] for move in moves])
        is_proven = [move.info.get("is_proven", False) for move in moves]
        weights = np.where(is_proven, 1.0, self.search_value_weight)
        observations = [move.observation for move in moves]
        legal = [move.legal_actions for move in moves]
        return {
            "observations": views.network_input(spec, observations, legal),
            "actions": visits / visits.sum(axis=1, keepdims=True),
            "rewards": outcomes + weights * (search_values - outcomes),
        }

    def _new_networks(self) -> tuple[Policy, ValueNetwork]:
        backend = learning_backend(self.backend)
        shared = {"hidden_nonlinearity": "relu", "device": self.device}
        policies = backend_module(backend, "policies")
        kind, convolutions = policies.CategoricalMLPPolicy, {}
        if self.board_channels:
            kind = policies.CategoricalCNNPolicy
            convolutions = board_arguments(self.env_spec, self.board_channels, self.image_format)
        policy = kind(self.env_spec, hidden_sizes=self.hidden_sizes, **convolutions, **shared)
        baseline = backend_module(backend, "baselines").ContinuousMLPBaseline(
            self.env_spec, trunk=policy, output_w_init="orthogonal:0.01", **shared
        )
        return policy, baseline

    def _temperature(self, turn: Turn) -> float:
        return 1.0 if turn.training and turn.number < self.sampled_moves else self.temperature

    def _noise(self, *, training: bool) -> RootNoise:
        noise = super()._noise(training=training)
        if training:
            return noise
        if self.selection == "gumbel":
            return noise._replace(gumbel_noise=0.0)
        return noise._replace(dirichlet_alpha=None)


def merge_with_preset(
    task: TaskLike, preset: Mapping[str, object], given: Mapping[str, object]
) -> dict[str, Any]:
    """The given settings, plus those of the preset that suit them and the game.

    A setting that Gumbel lacks, such as `exploration`, chooses PUCT unless `selection` is given.
    """
    selection = given.get("selection")
    if not selection:
        wants_puct = any(given.get(name) is not None for name in inapplicable_settings("gumbel"))
        selection = "puct" if wants_puct else preset.get("selection", "puct")
    unfit = set(inapplicable_settings(str(selection).lower()))
    if not is_predictable(task.env):
        unfit.update(NEED_PREDICTABLE_GAME)
    if given.get("policy") is not None or not is_board(task.spec):
        unfit.add("board_channels")
    kept = {name: value for name, value in preset.items() if name not in unfit}
    return {**kept, **given, "selection": selection}


def _reordered(rows: _Positions, entry_order: np.ndarray, action_order: np.ndarray) -> _Positions:
    """The images of some positions under one of a game's `symmetries`."""

    def reorder(array: np.ndarray, order: np.ndarray) -> np.ndarray:
        return array.reshape(-1, len(order))[:, order].reshape(array.shape)

    observations = rows["observations"]
    if isinstance(observations, dict):
        observations = {
            key: reorder(part, action_order if key == ACTION_MASK else entry_order)
            for key, part in observations.items()
        }
    else:
        observations = reorder(observations, entry_order)
    return {**rows, "observations": observations, "actions": reorder(rows["actions"], action_order)}
