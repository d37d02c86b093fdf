"""PEARL: off-policy meta-learning that infers the task from its transitions."""

import functools
from collections.abc import Sequence
from dataclasses import field
from typing import Any, ClassVar, cast

import numpy as np

from garage_lite.algos.algorithm import Runner, update_obs_statistics
from garage_lite.algos.loss import Loss, Metrics
from garage_lite.algos.meta.base import MetaAlgorithm, TaskReturns, returns_by_task
from garage_lite.algos.meta.task_buffers import Context, TaskBuffers, context_of
from garage_lite.algos.off_policy.minibatch import Minibatch
from garage_lite.algos.optimizers import WithOptimizers
from garage_lite.components import Component, ContinuousQFunction
from garage_lite.components.context_encoder import ContextEncoder
from garage_lite.components.policies import TanhGaussianMLPPolicy
from garage_lite.components.task_embeddings import FixedLatentPolicy, with_latents
from garage_lite.core import (
    ConfigError,
    EpisodeBatch,
    State,
    Tensor,
    configurable,
    get_backend,
    new_generator,
    tree,
)
from garage_lite.core.env_spec import check_same_spaces
from garage_lite.core.schedules import Schedule
from garage_lite.core.settings import (
    Count,
    EnvCount,
    Fraction,
    Natural,
    Positive,
    Repeats,
    RowCount,
    check,
)
from garage_lite.core.state import borrowing
from garage_lite.core.tree import Tree
from garage_lite.functional import Gaussian, bootstrapped_targets, mean_squared_error
from garage_lite.sampler import MAMLSampler

#: How many training tasks to draw, if the env does not list its training tasks.
_USUAL_TASKS = 100
#: The minibatches of several gradient steps are drawn together, up to these limits.
_STEPS_AT_ONCE = 50
_TRANSITIONS_AT_ONCE = 2**16


@configurable
class PEARL(MetaAlgorithm, WithOptimizers):
    """Soft actor-critic on a latent vector that stands for the task, and is inferred from episodes.

    Rakelly et al. 2019, arXiv:1903.08254. The encoder turns a context c, some recent transitions
    of a task, into a posterior q(z|c). With z drawn from it, T the temperature, Q' the target
    networks, and actions u and u' drawn from the policy,

        critic loss = Σ_i mean((Q_i(s, z, a) - y)²) + kl_weight * mean(KL(q(z|c) || N(0, I)))
                  y = r + discount * (min_i Q'_i(s', z, u') - T log π(u'|s', z))
        policy loss = mean(T log π(u|s, z) - min_i Q_i(s, z, u))

    Only the critics' loss trains the encoder. On a new task, PEARL first plays `prior_episodes`
    episodes with z from the prior N(0, I). For each further episode, it draws z from the posterior
    given all of that task's episodes so far.

    Attributes:
        policy: A `FixedLatentPolicy` whose skill is a tanh-Gaussian policy.
        critics: Q-functions, built from `FixedLatentPolicy.spec_for` as the skill is.
        meta_batch_size: The number of tasks that are played in each round, and in each gradient
            step.
        rollouts_per_meta_task: The episodes from which a new task is inferred.
        prior_episodes: The episodes that each task plays first in a round, with z from the prior.
        posterior_episodes: The episodes that follow, each with z from the posterior given those
            before it. These and the prior episodes become the task's context.
        extra_episodes: Further episodes with z from the posterior. They go into the replay buffer,
            but not into the context.
        gradient_steps: The gradient steps after each round.
        minibatch_size: The transitions of each task in a gradient step.
        context_size: The transitions that z is inferred from in training.
        buffer_size: The size of each task's replay buffer.
        tau: How far the target networks move towards the critics at each step.
        buffers: The `TaskBuffers`.
    """

    policy: FixedLatentPolicy = field(kw_only=False)
    critics: Sequence[ContinuousQFunction] = field(kw_only=False)
    encoder: ContextEncoder = field(kw_only=False)
    meta_batch_size: EnvCount = 16
    rollouts_per_meta_task: Count = 2
    prior_episodes: Count = 2
    posterior_episodes: Natural = 0
    extra_episodes: Count = 2
    gradient_steps: Repeats = 2000
    minibatch_size: RowCount = 256
    context_size: RowCount = 64
    buffer_size: Count = 100_000
    discount: Fraction = 0.99
    reward_scale: Positive = 1.0
    temperature: Schedule = 0.2
    kl_weight: Schedule = 0.1
    tau: Fraction = 0.005
    lr: Schedule = 3e-4
    policy_lr: Schedule | None = None
    value_lr: Schedule | None = None
    max_grad_norm: Positive | None = None

    state_fields: ClassVar[tuple[str, ...]] = (
        "critics",
        "target_critics",
        "encoder",
        "critic_optimizer",
        "policy_optimizer",
        "buffers",
    )
    network_names: ClassVar[tuple[str, ...]] = ("policy", "critics", "encoder")
    optimizer_names: ClassVar[tuple[str, ...]] = ("critic_optimizer", "policy_optimizer")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.buffers = TaskBuffers(self.env_spec, self.buffer_size)

    def train(self, runner: Runner) -> None:
        self.train_in_rounds(runner, self.learn)

    def learn(self, sampler: MAMLSampler, progress: float = 0.0) -> TaskReturns:
        """One round: play the next tasks, and update. `progress`, from 0 to 1, drives schedules."""
        self.run_progress = progress
        returns = self._collect(sampler)
        self.update()
        return returns

    # The hooks. Those from `gradient_step` on are compiled.

    def update(self) -> None:
        at_once = min(_STEPS_AT_ONCE, max(1, _TRANSITIONS_AT_ONCE // self._transitions_per_step))
        for done in range(0, self.gradient_steps, at_once):
            batches = self.sample(min(at_once, self.gradient_steps - done))
            self.record_metrics(self.compiled_loop(self.gradient_step)(batches))

    def sample(self, n_minibatches: int) -> Minibatch:
        """Arrays of shape (n_minibatches, task, transition, ...), with the extra "context"."""
        tasks = self._rng.choice(self.buffers.visited, (n_minibatches, self.meta_batch_size))
        drawn = self.buffers.sample(tasks, self.minibatch_size, self.discount)
        context = self.buffers.sample_contexts(tasks, self.context_size, self._rng)
        noise = {
            "latents": self.normal_noise(*tasks.shape, self.encoder.latent_size),
            "actions": self.normal_noise(*drawn.actions.shape),
            "next_actions": self.normal_noise(*drawn.actions.shape),
        }
        batch = Minibatch(*drawn[:5], noise=noise, extras={"context": context})
        return batch._replace(rewards=self.reward_scale * drawn.rewards)

    def gradient_step(self, batch: Minibatch) -> Metrics:
        lr = self.learning_rate("value_lr")
        critics = self.minimize(
            self.critic_optimizer, lambda: self.critic_loss(batch), lr, "Critic"
        )
        with self.backend.no_grad():
            latents = self.posterior(batch.extras["context"]).sample(batch.noise["latents"])
        lr = self.learning_rate("policy_lr")
        rows = self.conditioned(batch, latents)
        policy = self.minimize(self.policy_optimizer, lambda: self.policy_loss(rows), lr, "Policy")
        for target, critic in zip(self.target_critics, self.critics, strict=True):
            self.backend.polyak(target, critic, self.tau)
        return {**critics.metrics, **policy.metrics}

    def posterior(self, context: Context) -> Gaussian:
        """q(z|c) of each task, from arrays of shape (task, transition, ...)."""
        return self.encoder(context)

    def critic_loss(self, batch: Minibatch) -> Loss:
        """Σ_i mean((Q_i(s, z, a) - y)²) + kl_weight * mean(KL(q(z|c) || N(0, I))).

        It trains both the critics and the encoder, as in Rakelly et al. 2019.
        """
        b = self.backend
        posterior = self.posterior(batch.extras["context"])
        rows = self.conditioned(batch, posterior.sample(batch.noise["latents"]))
        with b.no_grad():
            targets = self.targets(rows)
        values = [critic(rows.observations, rows.actions)[:, 0] for critic in self.critics]
        losses = [Loss.of(self.value_loss(each, targets, rows)) for each in values]
        zeros = b.zeros_like(posterior.mean)
        kl = b.mean(posterior.kl(Gaussian(b, mean=zeros, log_std=zeros)))
        metrics = {"KL": kl, "PosteriorStd": b.mean(posterior.std), "AverageQ": b.mean(values[0])}
        return functools.reduce(Loss.plus, losses) + Loss(self.scheduled("kl_weight") * kl, metrics)

    def targets(self, batch: Minibatch) -> Tensor:
        """y = r + discount * (min_i Q'_i(s', z, u') - T log π(u'|s', z)).

        This hook, `value_loss` and `policy_loss` get the rows that `conditioned` gives.
        """
        values, _ = self.soft_values(
            self.target_critics, batch.next_observations, batch.noise["next_actions"]
        )
        return bootstrapped_targets(
            self.backend, rewards=batch.rewards, discounts=batch.discounts, next_values=values
        )

    def value_loss(self, values: Tensor, targets: Tensor, batch: Minibatch) -> Loss | Tensor:
        """mean((Q_i(s, z, a) - y)²) for one critic."""
        return mean_squared_error(self.backend, predictions=values, targets=targets)

    def policy_loss(self, batch: Minibatch) -> Loss | Tensor:
        """mean(T log π(u|s, z) - min_i Q_i(s, z, u))."""
        b, noise = self.backend, batch.noise["actions"]
        values, log_probs = self.soft_values(self.critics, batch.observations, noise)
        return Loss(-b.mean(values), {"Entropy": -b.mean(log_probs)})

    # Tools for hooks.

    def conditioned(self, batch: Minibatch, latents: Tensor) -> Minibatch:
        """All tasks' transitions on one axis, with each task's latent in its observations."""
        b = self.backend
        n_tasks, size = batch.rewards.shape
        noise = {name: batch.noise[name] for name in ("actions", "next_actions")}
        latents = b.broadcast_to(latents[:, None], (n_tasks, size, self.encoder.latent_size))
        by_task = batch._replace(
            observations=self._with_latents(batch.observations, latents),
            next_observations=self._with_latents(batch.next_observations, latents),
            noise=noise,
            extras=None,
        )
        return tree.map_leaves(lambda x: b.reshape(x, (n_tasks * size, *x.shape[2:])), by_task)

    def soft_values(
        self, critics: Sequence[Component], observations: Tree, noise: Tensor
    ) -> tuple[Tensor, Tensor]:
        """min_i Q_i - T log π of actions that the policy draws, and that log π.

        As in `SAC`, it is the log-probability of the actions scaled to [-1, 1].
        """
        skill = cast(TanhGaussianMLPPolicy, self.policy.skill)  # Any other class is refused.
        actions, log_probs = skill(observations).sample_with_log_prob(noise)
        log_probs = log_probs + skill.log_stretch
        values = [critic(observations, actions)[:, 0] for critic in critics]
        least = functools.reduce(self.backend.minimum, values)
        return least - self.scheduled("temperature") * log_probs, log_probs

    def trained_networks(self) -> list[Component]:
        return [self.policy, *self.critics, self.encoder]

    # Posterior sampling.

    def try_tasks(
        self,
        sampler: MAMLSampler,
        tasks: Sequence[object],
        *,
        n_episodes: int | None = None,
        deterministic: bool = False,
    ) -> TaskReturns:
        """Infer each task and measure returns. With `deterministic`, z is the posterior mean."""
        rng = new_generator()
        count = n_episodes or sampler.rollouts_per_meta_task
        played, posterior = self._explore(sampler, tasks, sampler.rollouts_per_meta_task, rng)
        after = [
            self._play(sampler, tasks, posterior, rng, deterministic=deterministic)
            for _ in range(count)
        ]
        return TaskReturns(
            returns_by_task(_by_task(played[: self.prior_episodes])),
            returns_by_task(_by_task(after)),
        )

    def adapted_policy(self, sampler: MAMLSampler, task: object) -> FixedLatentPolicy:
        """A copy of the policy whose latent is fixed at the posterior's mean for this task."""
        count = sampler.rollouts_per_meta_task
        _, posterior = self._explore(sampler, [task], count, new_generator())
        return self.policy.with_latent(posterior.mean[0]).clone()

    def infer(self, contexts: list[Context]) -> Gaussian:
        """Each task's posterior, in NumPy. Each is computed alone, as contexts differ in size."""
        b = self.backend
        with b.no_grad():
            found = [self.posterior(b.tensors(tree.index(each, None))) for each in contexts]
            parameters = b.arrays([posterior.parameters for posterior in found])
        return Gaussian(get_backend("np"), **tree.concatenate(parameters))

    def _explore(
        self,
        sampler: MAMLSampler,
        tasks: Sequence[object],
        n_episodes: int,
        rng: np.random.Generator,
    ) -> tuple[list[list[EpisodeBatch]], Gaussian]:
        """Play each task, drawing z from the prior at first and then from the posterior.

        Returns:
            The episodes, indexed by [episode][task], and each task's posterior after all of them.
        """
        zeros = np.zeros((len(tasks), self.encoder.latent_size), np.float32)
        belief = Gaussian(get_backend("np"), mean=zeros, log_std=zeros)
        played = []
        for count in range(1, n_episodes + 1):
            played.append(self._play(sampler, tasks, belief, rng, is_scored=False))
            if count >= min(self.prior_episodes, n_episodes):
                belief = self.infer([context_of(episodes) for episodes in _by_task(played)])
        return played, belief

    def _collect(self, sampler: MAMLSampler) -> TaskReturns:
        """Play a round in the next training tasks, and store the episodes in their buffers."""
        buffers, rng, source = self.buffers, self._rng, sampler.tasks
        buffers.use_tasks(
            source.train_tasks or buffers.tasks or source.sample_distinct(_USUAL_TASKS)
        )
        places = buffers.next_tasks(self.meta_batch_size)
        tasks = [buffers.tasks[place] for place in places]
        n_prior = self.prior_episodes
        played, belief = self._explore(sampler, tasks, n_prior + self.posterior_episodes, rng)
        before = _by_task(played)
        after = _by_task(
            [self._play(sampler, tasks, belief, rng) for _ in range(self.extra_episodes)]
        )
        for place, context, extra in zip(places, before, after, strict=True):
            buffers.replace_context(place, context, rng)
            buffers.add(place, extra)
        seen = tree.concatenate([context_of(episodes) for episodes in (*before, *after)])
        latents = self.normal_noise(tree.length(seen), self.encoder.latent_size)
        inputs = self._with_latents(seen["observations"], latents)
        update_obs_statistics(inputs, self.policy.skill, *self.critics)
        update_obs_statistics(seen, self.encoder)
        return TaskReturns(returns_by_task(before)[:, :n_prior], returns_by_task(after))

    def _play(
        self,
        sampler: MAMLSampler,
        tasks: Sequence[object],
        belief: Gaussian,
        rng: np.random.Generator,
        *,
        deterministic: bool = False,
        is_scored: bool = True,
    ) -> list[EpisodeBatch]:
        """One episode of each task, with a latent that is drawn from the belief about it."""
        return sampler.obtain_task_episodes(
            self.policy.skill,
            tasks,
            latents=belief.mean if deterministic else belief.sample(rng),
            n_episodes=1,
            deterministic=deterministic,
            is_scored=is_scored,
        )

    def _with_latents(self, observations: Tree, latents: Tensor) -> Tree:
        b = get_backend("np") if isinstance(latents, np.ndarray) else self.backend
        seen, space = self.policy.skill.observation_space, self.env_spec.observation_space
        return with_latents(b, seen, space, observations, latents)

    # Settings and state.

    @property
    def _transitions_per_step(self) -> int:
        return self.meta_batch_size * (self.minibatch_size + self.context_size)

    def check_settings(self) -> None:
        super().check_settings()
        self._require("policy", FixedLatentPolicy, "a FixedLatentPolicy")
        self._require("encoder", ContextEncoder, "a ContextEncoder")
        self._require("critics", list | tuple, "a list of Q-functions")
        _check_networks(self.policy, self.critics, self.encoder)
        n_drawn = self._transitions_per_step
        check("meta_batch_size * (minibatch_size + context_size)", n_drawn, RowCount)
        if self.envs_per_task not in (None, 1):
            raise ConfigError(
                "PEARL plays each task's episodes in turn, so envs_per_task must be 1. For more "
                "envs, raise meta_batch_size."
            )

    def build_parts(self) -> None:
        super().build_parts()
        self.target_critics = [critic.clone(f"target_{critic.name}") for critic in self.critics]
        critic_side = [*self.critics, self.encoder]  # The critics' loss trains the encoder too.
        self.critic_optimizer = self.make_optimizer(
            *critic_side, rate="value_lr", max_grad_norm=self.max_grad_norm
        )
        self.policy_optimizer = self.make_optimizer(
            self.policy, rate="policy_lr", exclude=critic_side, max_grad_norm=self.max_grad_norm
        )

    def apply_setting(self, name: str) -> None:
        super().apply_setting(name)
        if name == "buffer_size":
            self.buffers.resize(self.buffer_size)

    def make_sampler(self, env: Any, **options: Any) -> MAMLSampler:
        return super().make_sampler(env, **{"envs_per_task": 1, **options})

    def state_for_adapting(self) -> State:
        with borrowing():
            state = self.get_state()
        return {**state, "buffers": TaskBuffers(self.env_spec, self.buffer_size).get_state()}


def _by_task(played: list[list[EpisodeBatch]]) -> list[EpisodeBatch]:
    """From several rounds, each with a batch for every task, to one batch for every task."""
    return [EpisodeBatch.concatenate(*batches) for batches in zip(*played, strict=True)]


def _check_networks(
    policy: FixedLatentPolicy, critics: Sequence[ContinuousQFunction], encoder: ContextEncoder
) -> None:
    if not isinstance(policy.skill, TanhGaussianMLPPolicy):
        kind = type(policy.skill).__name__
        raise ConfigError(
            f"The skill of PEARL's policy must be a tanh-Gaussian policy, not a {kind}."
        )
    if (policy.action_space.low == policy.action_space.high).any():
        raise ConfigError(
            f"PEARL needs room for entropy, but an action of {policy.action_space} has equal "
            "bounds. Leave that action out of the space."
        )
    if policy.latent_size != encoder.latent_size:
        raise ConfigError(
            f"The policy takes a latent of size {policy.latent_size}, but the encoder's "
            f"latent_size is {encoder.latent_size}. Make them agree."
        )
    are_critics = critics and all(isinstance(each, ContinuousQFunction) for each in critics)
    if not are_critics or len(set(map(id, critics))) < len(critics):
        raise ConfigError("PEARL's critics must be one or more separate continuous Q-functions.")
    for critic in critics:
        if critic._n_outputs_per_action > 1:
            raise ConfigError("PEARL learns one value for an action: leave out n_quantiles.")
        owner = "A critic, which must be built from FixedLatentPolicy.spec_for(env.spec, ...),"
        check_same_spaces(owner, critic.env_spec, policy.skill.env_spec)
