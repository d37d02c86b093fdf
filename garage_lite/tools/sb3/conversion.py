"""Builds a policy of this library that computes the same actions as an SB3 model."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from garage_lite import spaces
from garage_lite.components import Policy
from garage_lite.core import EnvSpec, seeding
from garage_lite.core.backend import backend_module
from garage_lite.core.errors import warn_caller
from garage_lite.tools.sb3.archive import Model, refusal
from garage_lite.tools.sb3.matching import Part, check_actions, match_observations
from garage_lite.tools.sb3.vec_normalize import Moments, Normalization

#: The standard deviation that replaces gSDE's noise. PPO's preset starts with the same one.
_STD_FOR_SDE = 0.4


class _Layout(NamedTuple):
    """Where an algorithm keeps the weights that it acts with.

    Attributes:
        extractor: The prefix of the weights' names in its features extractor.
        dense: The prefixes of the dense layers after that, in order. The last layer is the output.
        others: A pattern for the weights that only training needs.
    """

    extractor: str
    dense: tuple[str, ...]
    others: str


# Before version 1.8, SB3 also had layers that the policy and the value function shared.
_ON_POLICY = _Layout(
    "features_extractor",
    ("mlp_extractor.shared_net", "mlp_extractor.policy_net", "action_net"),
    r"(mlp_extractor\.)?value_net\.|(pi|vf)_features_extractor\.",  # pi_ is a second name.
)
_LAYOUTS = {
    "ppo": _ON_POLICY,
    "a2c": _ON_POLICY,
    "dqn": _Layout("q_net.features_extractor", ("q_net.q_net",), r"q_net_target\."),
    "sac": _Layout("actor.features_extractor", ("actor.latent_pi", "actor.mu"), "critic"),
    "td3": _Layout("actor.features_extractor", ("actor.mu",), r"critic|actor_target\."),
}


class _Layer(NamedTuple):
    """In our layout: (inputs, outputs), or (outputs, height, width, inputs) for a convolution."""

    kernel: np.ndarray
    bias: np.ndarray


def has_convolutions(model: Model) -> bool:
    return any(".cnn." in name for name in model.weights)


def convert(model: Model, spec: EnvSpec, normalization: Normalization | None) -> Policy:
    check_actions(model, spec.action_space)
    parts = match_observations(model, spec)
    with seeding.isolated():  # Initial weights are overwritten, so they must use no random numbers.
        return _Conversion(model, spec).run(parts, normalization)


class _Conversion:
    """Collects the arguments and the variables of our network, as it uses up the model's."""

    def __init__(self, model: Model, spec: EnvSpec) -> None:
        self._model, self._spec, self._layout = model, spec, _LAYOUTS[model.algorithm]
        self._unused = {
            name: array
            for name, array in model.weights.items()
            if not re.match(self._layout.others, name)
        }
        self._arguments: dict[str, object] = {}
        self._variables: dict[str, np.ndarray] = {}

    def run(self, parts: Sequence[Part], normalization: Normalization | None) -> Policy:
        self._add_body(parts)
        if normalization is not None:
            self._add_statistics(parts, normalization)
        kind = "CNN" if has_convolutions(self._model) else "MLP"
        policies = backend_module("torch", "policies")
        if self._model.algorithm == "dqn":
            cls = getattr(backend_module("torch", "q_functions"), f"Discrete{kind}QFunction")
        else:
            cls = getattr(policies, f"{self._add_head()}{kind}Policy")
        if self._unused:
            cause = f"it has weights that SB3's own networks lack, such as {min(self._unused)}"
            raise refusal(self._model.path, cause)
        network = cls(self._spec, **self._arguments)
        network.set_state({**network.get_state(), "variables": self._variables})
        if self._model.algorithm == "dqn":
            return policies.DiscreteQFArgmaxPolicy(self._spec, network)
        return network

    def _add_body(self, parts: Sequence[Part]) -> None:
        has_hidden_layers = sum(len(self._names_in(each)) for each in self._layout.dense) > 1
        nonlinearity = self._model.nonlinearity() if has_hidden_layers else "relu"
        layers = [layer for each in self._layout.dense for layer in self._take_layers(each)]
        if not layers:
            raise refusal(self._model.path, "it lacks the weights of its policy")
        layers[0] = self._add_encoders(parts, layers[0])
        *hidden, output = layers
        for i, layer in enumerate(hidden):
            self._add(f"hidden_{i}", layer)
        self._add("output", output)
        self._arguments.update(
            hidden_sizes=tuple(len(layer.bias) for layer in hidden),
            hidden_nonlinearity=nonlinearity,
        )

    def _add_encoders(self, parts: Sequence[Part], first: _Layer) -> _Layer:
        """Returns the first dense layer, with its inputs in our order and on our scale."""
        widths = {part.key: self._add_cnn(part) for part in parts}
        sizes = {part.key: widths[part.key] or part.space.flat_dim for part in parts}
        if sum(sizes.values()) != len(first.kernel):
            cause = f"its first layer has {len(first.kernel)} inputs, not {sum(sizes.values())}"
            raise refusal(self._model.path, cause)
        keys = list(self._model.observations)
        ends = np.cumsum([sizes[key] for key in keys])
        rows = dict(zip(keys, np.split(first.kernel, ends[:-1]), strict=True))
        for part in parts:
            if not widths[part.key]:
                kernel = rows[part.key] * self._input_scale(part)
                is_moved = part.is_transposed
                rows[part.key] = (
                    _channels_last(kernel, part.stored.sizes[0]) if is_moved else kernel
                )
        return first._replace(kernel=np.concatenate([rows[part.key] for part in parts]))

    def _add_cnn(self, part: Part) -> int | None:
        """The Nature CNN of a part, if it has one. Returns the width of its features."""
        extractor = self._layout.extractor + (f".extractors.{part.key}" if part.key else "")
        if not (convolutions := self._take_layers(f"{extractor}.cnn")):
            if (
                has_convolutions(self._model)
                and part.stored.kind == "Box"
                and len(part.stored.sizes) == 3
            ):
                cause = f"it flattens {part.key}, which a CNN policy here takes for an image"
                raise refusal(self._model.path, cause)
            return None
        (dense,) = self._take_layers(f"{extractor}.linear")
        first = convolutions[0]
        convolutions[0] = first._replace(kernel=first.kernel * self._input_scale(part))
        for i, layer in enumerate(convolutions):
            self._add(f"{_prefix(part)}conv_{i}", layer)
        kernel = _channels_last(dense.kernel, len(convolutions[-1].bias))
        self._add(f"{_prefix(part)}image_layer", dense._replace(kernel=kernel))
        image_format = "NHWC" if part.is_transposed else "NCHW"
        if self._arguments.setdefault("image_format", image_format) != image_format:
            cause = "some of the env's images have their channels first, and others last"
            raise refusal(self._model.path, cause)
        self._arguments.update(image_layer_size=len(dense.bias), image_nonlinearity="relu")
        return len(dense.bias)

    def _input_scale(self, part: Part) -> float:
        """The factor for the first weights, in case only one of the networks divides by 255."""
        is_divided = part.stored.is_image and self._model.options.get("normalize_images", True)
        return (255 if isinstance(part.space, spaces.Image) else 1) / (255 if is_divided else 1)

    def _add_statistics(self, parts: Sequence[Part], normalization: Normalization) -> None:
        """Add VecNormalize's statistics. Our networks standardise all non-image boxes, or none."""
        moments, limit = normalization
        boxes = [
            (part, part.space)
            for part in parts
            if isinstance(part.space, spaces.Box) and not isinstance(part.space, spaces.Image)
        ]
        shapes = {part.key: box.shape for part, box in boxes if not part.stored.is_image}
        for key, (mean, _, _) in moments.items():
            if shapes.get(key) != mean.shape:
                raise refusal(
                    self._model.path,
                    f"VecNormalize has statistics of shape {mean.shape} for "
                    f"{key or 'the observation'}, and the env gives no such box: "
                    f"{self._spec.observation_space}. Pass the statistics of this model. Those of "
                    "images, or from below a VecFrameStack, do not import",
                )
        n_samples = max(each.n_samples for each in moments.values())
        for part, box in boxes:
            shape = box.shape or (1,)
            if part.key not in moments and np.abs([box.low, box.high]).max() > limit:
                raise refusal(
                    self._model.path,
                    f"VecNormalize leaves {part.key} out, which a policy here would clip to "
                    f"{limit:g} with the other boxes",
                )
            mean, std, _ = moments.get(part.key, Moments(np.zeros(shape), np.ones(shape), 0))
            name = f"{_prefix(part)}obs"
            self._variables[f"{name}_mean"] = np.array(mean, np.float32).reshape(shape)
            self._variables[f"{name}_std"] = np.array(std, np.float32).reshape(shape)
            self._variables[f"{name}_count"] = np.array(round(n_samples), np.float32)
        self._arguments.update(
            normalize_obs=True, normalized_obs_limit=None if limit == math.inf else limit
        )

    def _add_head(self) -> str:
        """Add the distribution's weights, and return the start of the policy's class name."""
        model = self._model
        if model.algorithm == "td3":
            return "Deterministic"
        if not isinstance(self._spec.action_space, spaces.Box):
            return "Categorical"
        if model.uses_sde:
            return self._add_head_for_sde()
        if model.is_on_policy:
            self._variables["log_std"] = self._take("log_std")
            return "Gaussian"
        (layer,) = self._take_layers("actor.log_std")
        self._variables["log_std_kernel"], self._variables["log_std"] = layer
        return "TanhGaussian"

    def _add_head_for_sde(self) -> str:
        model, output = self._model, self._variables["output_kernel"]
        self._take("log_std" if model.is_on_policy else "actor.log_std")
        self._variables["log_std"] = np.full(output.shape[1], np.log(_STD_FOR_SDE), np.float32)
        warn_caller(
            f"{model.path} explores with gSDE. Its deterministic actions are kept, but sampled "
            f"ones get plain Gaussian noise, with a standard deviation of {_STD_FOR_SDE}."
        )
        if not model.is_on_policy:
            self._variables["log_std_kernel"] = np.zeros_like(output)
            self._arguments["action_mean_limit"] = model.options.get("clip_mean", 2.0) or None
            return "TanhGaussian"
        if not model.options.get("squash_output"):
            return "Gaussian"
        warn_caller(
            f"{model.path} squashes its actions, which {model.algorithm} here does not. To train "
            "it further from the same actions, use sac."
        )
        self._arguments["adaptive_std"] = False
        return "TanhGaussian"

    def _names_in(self, module: str) -> list[str]:
        """The layer of this name, or those in the `Sequential` of this name, in order."""
        pattern = re.compile(rf"({re.escape(module)}(?:\.(\d+))?)\.weight")
        matches = filter(None, map(pattern.fullmatch, self._unused))
        return [match[1] for match in sorted(matches, key=lambda match: int(match[2] or 0))]

    def _take_layers(self, module: str) -> list[_Layer]:
        layers = []
        for name in self._names_in(module):
            weight, bias = self._take(f"{name}.weight"), self._take(f"{name}.bias")
            layers.append(
                _Layer(np.moveaxis(weight, 1, -1) if weight.ndim == 4 else weight.T, bias)
            )
        return layers

    def _take(self, name: str) -> np.ndarray:
        if name not in self._unused:
            raise refusal(self._model.path, f"it lacks the weights {name}")
        return self._unused.pop(name)

    def _add(self, name: str, layer: _Layer) -> None:
        self._variables[f"{name}_kernel"], self._variables[f"{name}_bias"] = layer


def _channels_last(kernel: np.ndarray, n_channels: int) -> np.ndarray:
    """torch flattens an image channel by channel, and our networks pixel by pixel."""
    return kernel.reshape(n_channels, -1, kernel.shape[1]).swapaxes(0, 1).reshape(kernel.shape)


def _prefix(part: Part) -> str:
    """The prefix that `Preprocessor` gives to the names of a part's variables."""
    return "" if part.key is None else re.sub(r"\W", "_", f"{part.key}_")
