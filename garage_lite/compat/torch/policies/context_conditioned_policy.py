"""PEARL's policy, which acts on its belief about the task."""

from typing import Any

import numpy as np
import torch
from torch import nn

from garage_lite.compat._dtypes import TimeStep
from garage_lite.compat.np.policies.policy import ResetFlags
from garage_lite.compat.torch._functions import global_device
from garage_lite.compat.torch.policies.policy import Policy
from garage_lite.components.context_encoder import posterior_from
from garage_lite.core import Backend, get_backend
from garage_lite.functional import Gaussian


class ContextConditionedPolicy(nn.Module):
    """A policy that sees the observation and then a latent, which stands for the task.

    A context is a tensor of shape (task, transition, size). A transition is an observation, an
    action and a reward side by side, and with `use_next_obs` the next observation.

    Args:
        context_encoder: Gives `2 * latent_dim` numbers for each transition: means and variances.
        use_information_bottleneck: If false, it gives `latent_dim` numbers, whose mean over the
            context is the latent.

    Attributes:
        z: The latents that it acts on, with a row for each task.
        z_means: With `z_vars`, the Gaussian belief that they were drawn from.
    """

    z: torch.Tensor
    z_means: torch.Tensor
    z_vars: torch.Tensor

    def __init__(
        self,
        latent_dim: int,
        context_encoder: Any,
        policy: Policy,
        use_information_bottleneck: bool,
        use_next_obs: bool,
    ) -> None:
        super().__init__()
        self._context_encoder = context_encoder
        self._policy = policy
        self._latent_dim = latent_dim
        self._is_uncertain = use_information_bottleneck
        self._use_next_obs = use_next_obs
        for name in ("z", "z_means", "z_vars"):
            self.register_buffer(name, None)
        self.reset_belief()

    @property
    def networks(self) -> list[nn.Module]:
        """The encoder and the inner policy."""
        return [self._context_encoder, self._policy]

    @property
    def context(self) -> torch.Tensor | None:
        """The transitions that `update_context` has added since `reset_belief`, if any."""
        return self._tensor(np.array([self._transitions])) if self._transitions else None

    def reset_belief(self, num_tasks: int = 1) -> None:
        """Forget the context, and draw `num_tasks` latents from the prior N(0, I)."""
        self._transitions: list[np.ndarray] = []
        self._context_encoder.reset()
        zeros = self._tensor(np.zeros((num_tasks, self._latent_dim)))
        self._set_belief(zeros, torch.full_like(zeros, 1.0 if self._is_uncertain else 0.0))

    def reset(self, do_resets: ResetFlags | None = None) -> None:
        """Start an episode, with a new draw from the belief."""
        del do_resets  # It acts in one env.
        self.sample_from_belief()

    def sample_from_belief(self) -> None:
        """Draw `z` anew. Gradients reach the belief through it."""
        self.z = self.z_means
        if self._is_uncertain:
            self.z = self._belief().sample(torch.randn_like(self.z_means))

    def update_context(self, timestep: TimeStep) -> None:
        """Add a transition to `context`. The belief changes only with `infer_posterior`."""
        parts = [timestep.observation, timestep.action, timestep.reward]
        if self._use_next_obs:
            parts.append(timestep.next_observation)
        self._transitions.append(np.concatenate(parts, axis=None))

    def infer_posterior(self, context: torch.Tensor) -> None:
        """Set the belief about each task to the posterior of its context, and draw `z`."""
        outputs = self._context_encoder(context)
        outputs = outputs.reshape(len(context), -1, outputs.shape[-1])
        if self._is_uncertain:
            posterior = posterior_from(self._backend, outputs)
            self._set_belief(posterior.mean, posterior.std**2)
        else:
            means = outputs.mean(1)
            self._set_belief(means, torch.zeros_like(means))

    def compute_kl_div(self) -> torch.Tensor:
        """KL(belief || prior), summed over the tasks."""
        zeros = torch.zeros_like(self.z_means)
        return self._belief().kl(Gaussian(self._backend, zeros, zeros)).sum()

    def forward(
        self, obs: torch.Tensor, context: torch.Tensor
    ) -> tuple[
        tuple[torch.Tensor, np.ndarray, np.ndarray, torch.Tensor, torch.Tensor], torch.Tensor
    ]:
        """Infer the tasks, and act on observations of shape (task, step, size).

        Returns:
            `(actions, means, log_stds, log_probs, pre_tanh_actions), latents`, each with a row for
            every step of every task. As in garage, `means` and `log_stds` are NumPy arrays.
        """
        self.infer_posterior(context)
        latents = self.z.repeat_interleave(obs.shape[1], dim=0)
        inputs = torch.cat([obs.reshape(len(latents), -1), latents.detach()], dim=-1)
        distribution, _ = self._policy(inputs)
        pre_tanh, actions = distribution.rsample_with_pre_tanh_value()
        log_probs = distribution.log_prob(actions, pre_tanh)[:, None]
        shown = distribution.mean, distribution.stddev.log()
        means, log_stds = (each.numpy(force=True) for each in shown)
        return (actions, means, log_stds, log_probs, pre_tanh), latents

    def get_action(self, obs: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The inner policy's action and info, for one observation and the present `z`."""
        joined = np.concatenate([obs, self.z.numpy(force=True)], axis=None, dtype=np.float32)
        return self._policy.get_action(joined)

    @property
    def _backend(self) -> Backend:
        return get_backend("torch")

    def _set_belief(self, means: torch.Tensor, variances: torch.Tensor) -> None:
        self.z_means = means
        self.z_vars = variances
        self.sample_from_belief()

    def _belief(self) -> Gaussian:
        return Gaussian(self._backend, self.z_means, 0.5 * self.z_vars.log())

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        device = next((weight.device for weight in self.parameters()), global_device())
        return torch.as_tensor(array, dtype=torch.float32, device=device)
