"""PPO with task embeddings."""

import dataclasses
from dataclasses import field
from typing import ClassVar, NamedTuple

import numpy as np

from garage_lite import spaces
from garage_lite.algos.algorithm import update_obs_statistics
from garage_lite.algos.loss import Loss, Metrics
from garage_lite.algos.multi_task.base import MultiTask
from garage_lite.algos.multi_task.windows import ObservationWindows
from garage_lite.algos.on_policy.base import check_policy_and_baseline
from garage_lite.algos.on_policy.ppo import PPO
from garage_lite.algos.on_policy.samples import Samples
from garage_lite.algos.on_policy.sequences import memory_size
from garage_lite.components.named_inputs import space_with, with_input, without_input
from garage_lite.components.policies import GaussianMLPPolicy
from garage_lite.components.task_embeddings import (
    LATENT,
    TaskEmbeddingPolicy,
    bare_spec,
    check_latent_network,
    latent_space,
    skill_spec,
)
from garage_lite.core import (
    ConfigError,
    EnvSpec,
    StepBatch,
    Tensor,
    configurable,
    get_backend,
    tree,
)
from garage_lite.core.schedules import Schedule
from garage_lite.core.settings import Count, NonNegative, Positive, Repeats, Span, Width, check
from garage_lite.core.tree import Tree
from garage_lite.envs.tasks.task_ids import task_numbers, task_one_hots
from garage_lite.functional import Distribution, Gaussian

_NOISE = "latent_noise"


class EmbeddingSpecs(NamedTuple):
    """The spec to build each of `TEPPO`'s networks from."""

    skill: EnvSpec
    encoder: EnvSpec
    baseline: EnvSpec
    inference: EnvSpec


@configurable
class TEPPO(PPO, MultiTask):
    """PPO on several tasks, which its policy knows only by a learned latent.

    Hausman et al. 2018, "Learning an Embedding Space for Transferable Robot Skills". Each episode
    of task t draws one latent z from the encoder p(z|t), and acts by the skill π(a|s, z). An
    inference network q(z|w) guesses z from a window w of recent observations, and PPO learns from

        reward + inference_weight * log q(z|w) + entropy_reward_weight * entropy of π

    The update writes z as mean(t) + std(t) ε and holds ε fixed, so that the gradient of PPO's loss
    reaches the encoder through the skill.

        loss = PPO's loss - encoder_entropy_weight * mean(entropy of p(z|t))

    A separate optimizer trains q on -mean(log q(z|w)), with the same minibatches.

    Build the networks from `specs_for`. The observations that the baseline and PPO's hooks see
    also hold ε, as "latent_noise".

    Attributes:
        inference: A `GaussianMLPPolicy` that sees the window, and whose action is the latent.
        inference_weight: In units of the env's reward. It rewards the policy for behaving
            differently under different latents.
        encoder_entropy_weight: It rewards the encoder for giving each task a wide range of latents.
        inference_lr: The inference network's learning rate. By default `lr`.
        inference_epochs: If set, the inference network is trained in this many separate passes,
            after PPO's.
        inference_minibatch_size: For those passes. By default `minibatch_size`.
        inference_log_prob_limit: Clip log q to plus or minus this in the reward.
        softplus_entropy: In the reward, pass π's entropy and -log q through a softplus.
        batches_vary: Compile for batches of any size, such as those of whole episodes.
    """

    policy: TaskEmbeddingPolicy = field(kw_only=False)
    inference: GaussianMLPPolicy = field(kw_only=False)
    inference_weight: NonNegative = 0.05
    encoder_entropy_weight: NonNegative = 1e-3
    inference_lr: Schedule | None = None
    inference_epochs: Repeats | None = None
    inference_minibatch_size: Count | None = None
    inference_log_prob_limit: Positive | None = None
    softplus_entropy: bool = False
    batches_vary: bool = False

    state_fields: ClassVar[tuple[str, ...]] = ("inference", "inference_optimizer", "_windows")
    optimizer_names: ClassVar[tuple[str, ...]] = ("optimizer", "inference_optimizer")
    network_names: ClassVar[tuple[str, ...]] = ("policy", "baseline", "inference")

    @staticmethod
    def specs_for(
        env_spec: EnvSpec, n_tasks: int, *, latent_size: int = 2, inference_window: int = 6
    ) -> EmbeddingSpecs:
        """The specs of the networks, given the spec of a `MultiTaskEnv` with one-hot ids.

        Args:
            inference_window: How many observations the inference network sees at once.
        """
        if not isinstance(env_spec, EnvSpec):
            raise ConfigError(f"specs_for takes GymEnv(env).spec, not a {type(env_spec).__name__}.")
        n_tasks = check("n_tasks", n_tasks, Count)
        latents = latent_space(check("latent_size", latent_size, Width))
        bare = bare_spec("TEPPO", env_spec, n_tasks)
        length = check("inference_window", inference_window, Span)
        windows = spaces.Box(-np.inf, np.inf, (length * bare.observation_space.flat_dim,))
        with_noise = space_with(env_spec.observation_space, _NOISE, latents)
        return EmbeddingSpecs(
            skill=skill_spec(bare, latents.flat_dim),
            encoder=EnvSpec(spaces.Box(0, 1, (n_tasks,)), latents),
            baseline=EnvSpec(with_noise, env_spec.action_space, env_spec.max_episode_length),
            inference=EnvSpec(windows, latents),
        )

    def learn(self, steps: StepBatch, progress: float = 0.0) -> None:
        self.run_progress = progress
        samples = self.prepare(steps)
        self.update(samples)
        # This comes last, because new statistics change the policy, and the update must start from
        # the policy that collected the steps.
        observations = tree.merge_leading(steps.observations)
        extras = samples.extras
        skill_inputs = self.policy.skill_inputs(observations, extras["latents"])
        update_obs_statistics(skill_inputs, self.policy.skill)
        update_obs_statistics(task_one_hots(observations, self.n_tasks), self.policy.encoder)
        update_obs_statistics(extras["windows"], self.inference)
        others = [network for network in self.trained_networks() if network is not self.policy]
        update_obs_statistics(samples.observations, *others)

    def prepare(self, steps: StepBatch) -> Samples:
        """Add the inference reward, and then estimate the advantages as PPO does."""
        latents = self._latents_of(steps)
        ids = np.eye(self.n_tasks, dtype=np.float32)[task_numbers(steps.observations, self.n_tasks)]
        bare = self.policy.without_id(tree.merge_leading(steps.observations))
        flat = self.policy.bare_space.flatten_n(bare).reshape(*steps.rewards.shape, -1)
        windows = self._windows.follow(flat, steps.timesteps)
        guesses = _distribution(self.inference, windows)
        bonuses = self.inference_weight * self._inference_rewards(guesses.log_prob(latents))
        self.record_metrics({"InferenceReward": bonuses.mean()})
        # Solve z = mean + std * ε for ε under the current encoder. This reproduces the latent that
        # acted, even if its episode began before the last update.
        drawn_from = _distribution(self.policy.encoder, ids)
        noise = (latents - drawn_from.mean) / drawn_from.std
        steps = dataclasses.replace(
            steps,
            rewards=steps.rewards + bonuses,
            observations=self._with_noise(steps.observations, noise),
            last_observations=self._with_noise(steps.last_observations, noise[-1]),
            final_observations=self._with_noise(steps.final_observations, noise[steps.ends]),
        )
        return super().prepare(steps).with_extras(windows=windows, latents=latents)

    def update(self, samples: Samples) -> None:
        super().update(samples)
        if self.inference_epochs:
            size = self.inference_minibatch_size or self.minibatch_size
            step = self._compiled_for_any_rows(self._inference_step)
            for rows in self.minibatches(samples, size, self.inference_epochs):
                self.record_metrics(step(tree.index(samples, rows)))

    def step_on_minibatches(self, samples: Samples, rows: np.ndarray) -> None:
        if not self.batches_vary:
            super().step_on_minibatches(samples, rows)
            return
        step = self._compiled_for_any_rows(self.gradient_step)
        arrays = self.backend.arrays(samples)
        for minibatch in rows:
            self.record_metrics(step(tree.index(arrays, minibatch)))

    def entropy_rewards(self, distribution: Distribution, batch: Samples) -> Tensor:
        entropies = super().entropy_rewards(distribution, batch)
        return self.backend.softplus(entropies) if self.softplus_entropy else entropies

    def distribution_and_values(self, batch: Samples) -> tuple[Distribution, Tensor | None]:
        """The forward pass, through the encoder and then the skill."""
        observations = without_input(self.env_spec.observation_space, batch.observations)
        latents = self.policy.encode(observations).sample(batch.observations[_NOISE])
        values = self._trained_baseline.value(batch.observations) if self.trains_baseline else None
        return self.policy(observations, latents), values

    def loss(self, batch: Samples) -> Loss:
        """PPO's loss - encoder_entropy_weight * mean(entropy of p(z|t)) (Hausman et al. 2018)."""
        observations = without_input(self.env_spec.observation_space, batch.observations)
        entropy = self.backend.mean(self.policy.encode(observations).entropy())
        bonus = Loss(entropy).logged_as("EncoderEntropy")
        return super().loss(batch).plus(bonus, -self.encoder_entropy_weight)

    def inference_loss(self, batch: Samples) -> Loss | Tensor:
        """-mean(log q(z|w)), for the latents z that the policy acted with."""
        guesses = self.inference(batch.extras["windows"])
        return -self.backend.mean(guesses.log_prob(batch.extras["latents"]))

    def gradient_step(self, batch: Samples) -> Metrics:
        fitted = self._inference_step(batch) if self.inference_epochs is None else {}
        return fitted | super().gradient_step(batch)

    def check_settings(self) -> None:
        self._require("policy", TaskEmbeddingPolicy, "a TaskEmbeddingPolicy")
        check_latent_network("inference", self.inference)
        if self.policy.n_tasks != self.n_tasks:
            raise ConfigError(
                f"n_tasks is {self.n_tasks}, but the policy was built for {self.policy.n_tasks}."
            )
        if self.inference_minibatch_size and self.inference_epochs is None:
            raise ConfigError("inference_minibatch_size needs inference_epochs.")
        super().check_settings()
        check_policy_and_baseline(type(self).__name__, self.policy.skill, self.baseline)
        if memory_size(self.baseline) or self.sequence_length != PPO.sequence_length:
            raise ConfigError(
                f"{type(self).__name__} has no recurrent networks: leave out recurrent and "
                "sequence_length."
            )

    def spec_of_part(self, name: str) -> EnvSpec:
        sizes = {"latent_size": self.policy.latent_size, "inference_window": self._window_length}
        specs = self.specs_for(self.env_spec, self.n_tasks, **sizes)
        return {"baseline": specs.baseline, "inference": specs.inference}.get(name, self.env_spec)

    def build_parts(self) -> None:
        super().build_parts()
        self.inference_optimizer = self.make_optimizer(self.inference, rate="inference_lr")
        self._windows = ObservationWindows(self._window_length)

    @property
    def _window_length(self) -> int:
        return max(1, self.inference.observation_space.flat_dim // self.policy.bare_space.flat_dim)

    @property
    def trains_on_sequences(self) -> bool:
        """False: the policy's only memory is the latent, and the batch stores that at each step."""
        return False

    def _inference_step(self, batch: Samples) -> Metrics:
        # q has its own optimizer because its gradients can be large. If they were clipped together
        # with the policy's, they would shrink those.
        optimizer = self.inference_optimizer
        lr = self.learning_rate("inference_lr")
        return self.minimize(optimizer, lambda: self.inference_loss(batch), lr, "Inference").metrics

    def _inference_rewards(self, log_probs: np.ndarray) -> np.ndarray:
        if limit := self.inference_log_prob_limit:
            log_probs = np.clip(log_probs, -limit, limit)
        return -np.logaddexp(0, -log_probs) if self.softplus_entropy else log_probs

    def _with_noise(self, observations: Tree, noise: np.ndarray) -> Tree:
        return with_input(self.env_spec.observation_space, observations, _NOISE, noise)

    def _latents_of(self, steps: StepBatch) -> np.ndarray:
        if (latents := steps.agent_infos.get(LATENT)) is None:
            raise ConfigError(
                f"{type(self).__name__} needs the latent of each step, in "
                f"agent_infos[{LATENT!r}]. Collect them with a sampler's obtain_steps."
            )
        return latents


def _distribution(network: GaussianMLPPolicy, inputs: np.ndarray) -> Gaussian:
    """The network's Gaussian for inputs of shape (time, env, size), in NumPy."""
    parameters = network.infer("distribution_parameters", tree.merge_leading(inputs))
    shaped = {name: each.reshape(*inputs.shape[:2], -1) for name, each in parameters.items()}
    return Gaussian(get_backend("np"), **shaped)
