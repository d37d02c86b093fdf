"""Action distributions, on the tensors of any back end.

A distribution holds no random generator. `sample` takes either a generator or noise that
`draw_noise` drew beforehand. A compiled function must be given the noise, since it cannot draw.
"""

import abc
import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from garage_lite.core import Backend, Tensor
from garage_lite.core.naming import is_defined_with
from garage_lite.core.tree import Tree

_LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


class Distribution(abc.ABC):
    """A batch of distributions over actions."""

    backend: Backend

    # An algorithm's policy may be of any class, so type checkers cannot know which distribution
    # it gives. They accept these members of the different kinds on any distribution, and still
    # catch a misspelt name. At run time each kind has only its own.
    if TYPE_CHECKING:
        logits: Tensor  # Distributions over categories.
        probs: Tensor
        log_probs: Tensor
        values: Tensor  # Greedy
        mean: Tensor  # Distributions over a Box.
        std: Tensor
        log_std: Tensor
        parts: Tree  # Joint

        def sample_with_log_prob(  # TanhGaussian
            self, noise: np.random.Generator | Tensor
        ) -> tuple[Tensor, Tensor]: ...

    @property
    @abc.abstractmethod
    def parameters(self) -> dict[str, Tensor]:
        """The tensors that define it, named as its constructor takes them."""

    @property
    def info(self) -> dict[str, Tensor]:
        """What `get_action` reports beside the action."""
        return self.parameters

    @property
    @abc.abstractmethod
    def mode(self) -> Tensor:
        """The action to take when acting deterministically."""

    @abc.abstractmethod
    def sample(self, noise: np.random.Generator | Tensor) -> Tensor:
        """Draw an action from each distribution, with a generator or with `draw_noise`'s noise."""

    def draw_noise(self, rng: np.random.Generator, *leading: int) -> Tree:
        """Draw the noise that `sample` takes. `leading` adds axes in front, for several samples."""
        raise NotImplementedError(f"A {type(self).__name__} cannot draw its noise beforehand.")

    @property
    def takes_noise(self) -> bool:
        """Whether `sample` takes `draw_noise`'s noise. False if only `sample` was overridden."""
        return is_defined_with(type(self), "draw_noise", "sample")

    def rebuild(self, samples: Tensor) -> Tensor:
        """Express given samples as a differentiable function of the parameters.

        It infers the noise that would have given each sample, and holds that fixed, as SVG does
        (Heess et al. 2015, arXiv:1510.09142).
        """
        raise NotImplementedError(f"A {type(self).__name__} sample is not differentiable.")

    def log_prob(self, actions: Tensor) -> Tensor:
        """The log-probability or log-density of each action, summed over the action's entries."""
        raise NotImplementedError(f"A {type(self).__name__} distribution has no density.")

    def entropy(self) -> Tensor:
        """The entropy of each distribution of the batch, in nats."""
        raise NotImplementedError(f"A {type(self).__name__} distribution has no entropy.")

    def kl(self, other: Any) -> Tensor:
        """KL(self || other) for each distribution of the batch. `other` is of the same class."""
        raise NotImplementedError(f"A {type(self).__name__} distribution has no KL divergence.")


class Categorical(Distribution):
    """A choice among the integers from `start`, with the probabilities `softmax(logits)`.

    It samples by the Gumbel-max trick: `argmax(logits + noise)`, with Gumbel noise.
    """

    def __init__(self, backend: Backend, logits: Tensor, *, start: int = 0) -> None:
        self.backend, self.logits, self.start = backend, logits, start
        self._log_probs = None

    @property
    def parameters(self) -> dict[str, Tensor]:
        return {"logits": self.logits}

    @property
    def info(self) -> dict[str, Tensor]:
        return {"prob": self.probs}

    @property
    def probs(self) -> Tensor:
        return self.backend.softmax(self.logits)

    @property
    def log_probs(self) -> Tensor:
        if self._log_probs is None:
            self._log_probs = self.backend.log_softmax(self.logits)
        return self._log_probs

    @property
    def mode(self) -> Tensor:
        return self._best(self.logits)

    def sample(self, noise: np.random.Generator | Tensor) -> Tensor:
        if isinstance(noise, np.random.Generator):
            noise = self.backend.tensor(self.draw_noise(noise))
        return self._best(self.logits + noise)

    def draw_noise(self, rng: np.random.Generator, *leading: int) -> np.ndarray | None:
        return rng.gumbel(size=(*leading, *self.logits.shape))

    def log_prob(self, actions: Tensor) -> Tensor:
        actions = self.backend.tensor(actions)
        _check_rank(actions, len(self.logits.shape) - 1)
        return self.backend.pick(self.log_probs, actions - self.start if self.start else actions)

    def entropy(self) -> Tensor:
        return -self.backend.sum(self.backend.exp(self.log_probs) * self.log_probs, axis=-1)

    def kl(self, other: "Categorical") -> Tensor:
        """KL(self || other)."""
        return self.backend.sum(self.probs * (self.log_probs - other.log_probs), axis=-1)

    def _best(self, scores: Tensor) -> Tensor:
        indices = self.backend.argmax(scores)
        return indices + self.start if self.start else indices


class Greedy(Categorical):
    """Always the action with the highest of the `values`. A tie goes to the first."""

    def __init__(self, backend: Backend, values: Tensor, *, start: int = 0) -> None:
        self.backend, self.values, self.start = backend, values, start
        self._log_probs = None

    @property
    def parameters(self) -> dict[str, Tensor]:
        return {"values": self.values}

    @property
    def probs(self) -> Tensor:
        return self.backend.one_hot(self.backend.argmax(self.values), self.values.shape[-1])

    @property
    def logits(self) -> Tensor:
        return (self.probs - 1.0) * 1e9  # Finite, so that the entropy is 0 and not NaN.

    @property
    def mode(self) -> Tensor:
        return self._best(self.values)

    def sample(self, noise: np.random.Generator | Tensor) -> Tensor:
        return self.mode

    def draw_noise(self, rng: np.random.Generator, *leading: int) -> None:
        return None


class Gaussian(Distribution):
    """Independent normal distributions, which sample `mean + exp(log_std) * noise`.

    The last `event_dims` axes form one action. `log_std` may lack the batch axes.
    """

    def __init__(
        self, backend: Backend, mean: Tensor, log_std: Tensor, *, event_dims: int = 1
    ) -> None:
        self.backend, self.mean, self._log_std = backend, mean, log_std
        self._event_dims = event_dims

    @property
    def log_std(self) -> Tensor:
        return self.backend.broadcast_to(self._log_std, self.backend.shape(self.mean))

    @property
    def std(self) -> Tensor:
        return self.backend.exp(self.log_std)

    @property
    def parameters(self) -> dict[str, Tensor]:
        return {"mean": self.mean, "log_std": self.log_std}

    @property
    def mode(self) -> Tensor:
        return self.mean

    def sample(self, noise: np.random.Generator | Tensor) -> Tensor:
        """Differentiable in the mean and the standard deviation."""
        if isinstance(noise, np.random.Generator):
            noise = self.backend.tensor(self.draw_noise(noise))
        return self.mean + self.backend.exp(self._log_std) * noise

    def draw_noise(self, rng: np.random.Generator, *leading: int) -> np.ndarray:
        return rng.standard_normal((*leading, *self.mean.shape), np.float32)

    def rebuild(self, samples: Tensor) -> Tensor:
        b = self.backend
        return self.sample(b.stop_gradient((samples - self.mean) * b.exp(-self._log_std)))

    def log_prob(self, actions: Tensor) -> Tensor:
        b = self.backend
        actions = b.tensor(actions)
        _check_rank(actions, len(self.mean.shape))
        distances = (actions - self.mean) * b.exp(-self._log_std)
        return self._sum_event(-0.5 * b.square(distances) - (self._log_std + _LOG_SQRT_2PI))

    def entropy(self) -> Tensor:
        return self._sum_event(self.log_std + (0.5 + _LOG_SQRT_2PI))

    def kl(self, other: "Gaussian") -> Tensor:
        """KL(self || other)."""
        b = self.backend
        log_ratio = self._log_std - other._log_std
        distances = (self.mean - other.mean) * b.exp(-other._log_std)
        return self._sum_event(0.5 * (b.exp(2 * log_ratio) + b.square(distances) - 1) - log_ratio)

    def _sum_event(self, x: Tensor) -> Tensor:
        """Sum over the axes of one action."""
        return self.backend.sum(x, tuple(range(-self._event_dims, 0))) if self._event_dims else x


class TanhGaussian(Distribution):
    """A squashed Gaussian, as in SAC: `centre + radius * tanh(x)`, where x is Gaussian.

    `mean` and `std` are those of x. The density follows from the change of variables, `log
    p(action) = log p(x) - log_jacobian(x)` (Haarnoja et al. 2018, arXiv:1812.05905).

    Args:
        report_squashed_mean: Whether "mean" in `info` is squashed, like an action.
    """

    def __init__(
        self,
        backend: Backend,
        mean: Tensor,
        log_std: Tensor,
        *,
        centre: ArrayLike = 0.0,
        radius: ArrayLike = 1.0,
        event_dims: int = 1,
        report_squashed_mean: bool = False,
    ) -> None:
        self.backend, self.mean = backend, mean
        self._reports_squashed_mean = report_squashed_mean
        self.gaussian = Gaussian(backend, mean, log_std, event_dims=event_dims)
        self._centre, self._radius = backend.tensor(centre), backend.tensor(radius)

    @property
    def log_std(self) -> Tensor:
        return self.gaussian.log_std

    @property
    def std(self) -> Tensor:
        return self.gaussian.std

    @property
    def parameters(self) -> dict[str, Tensor]:
        return self.gaussian.parameters

    @property
    def info(self) -> dict[str, Tensor]:
        squashed = {"mean": self.mode} if self._reports_squashed_mean else {}
        return {**self.parameters, **squashed}

    @property
    def mode(self) -> Tensor:
        return self._squash(self.mean)

    def sample(self, noise: np.random.Generator | Tensor) -> Tensor:
        return self._squash(self.gaussian.sample(noise))

    def draw_noise(self, rng: np.random.Generator, *leading: int) -> np.ndarray:
        return self.gaussian.draw_noise(rng, *leading)

    def sample_with_log_prob(self, noise: np.random.Generator | Tensor) -> tuple[Tensor, Tensor]:
        """Sample actions, with their log-densities.

        These are exact even where tanh saturates, unlike `log_prob` of the squashed actions.
        """
        raw = self.gaussian.sample(noise)
        return self._squash(raw), self.gaussian.log_prob(raw) - self.log_jacobian(raw)

    def rebuild(self, samples: Tensor) -> Tensor:
        return self._squash(self.gaussian.rebuild(self._unsquash(samples)))

    def log_prob(self, actions: Tensor) -> Tensor:
        raw = self._unsquash(actions)
        return self.gaussian.log_prob(raw) - self.log_jacobian(raw)

    def log_jacobian(self, raw: Tensor) -> Tensor:
        """log |d action / d raw|, in a form that stays finite when 1 - tanh² rounds to 0."""
        b = self.backend
        log_slope = 2 * (math.log(2) - raw - b.softplus(-2 * raw))
        return self.gaussian._sum_event(log_slope + b.log(self._radius))

    def entropy(self) -> Tensor:
        """An estimate, as there is no closed form: Gauss-Hermite quadrature of the log-Jacobian."""
        nodes, weights = np.polynomial.hermite_e.hermegauss(9)
        pairs = zip(nodes.tolist(), (weights / weights.sum()).tolist(), strict=True)
        std = self.std
        stretch = sum(weight * self.log_jacobian(self.mean + node * std) for node, weight in pairs)
        return self.gaussian.entropy() + stretch

    def kl(self, other: "TanhGaussian") -> Tensor:
        """KL(self || other), which squashing leaves as it is."""
        return self.gaussian.kl(other.gaussian)

    def _squash(self, raw: Tensor) -> Tensor:
        return self._centre + self._radius * self.backend.tanh(raw)

    def _unsquash(self, actions: Tensor) -> Tensor:
        b = self.backend
        unit = b.clip((b.tensor(actions) - self._centre) / self._radius, -1 + 1e-6, 1 - 1e-6)
        return 0.5 * (b.log(1 + unit) - b.log(1 - unit))


class Deterministic(Distribution):
    """A distribution that always gives `mean`, for deterministic policies."""

    def __init__(self, backend: Backend, mean: Tensor) -> None:
        self.backend, self.mean = backend, mean

    @property
    def std(self) -> Tensor:
        return self.backend.zeros_like(self.mean)

    @property
    def parameters(self) -> dict[str, Tensor]:
        return {"mean": self.mean}

    @property
    def mode(self) -> Tensor:
        return self.mean

    def sample(self, noise: np.random.Generator | Tensor) -> Tensor:
        return self.mean

    def draw_noise(self, rng: np.random.Generator, *leading: int) -> None:
        return None

    def rebuild(self, samples: Tensor) -> Tensor:
        """Whatever separates the samples from the mean counts as added noise."""
        return self.mean + self.backend.stop_gradient(samples - self.mean)


def _check_rank(actions: Tensor, rank: int) -> None:
    if len(actions.shape) != rank:
        raise ValueError(
            f"Actions of shape {tuple(actions.shape)} do not fit this distribution, "
            f"which takes {rank} axes: pass one action for each observation."
        )
