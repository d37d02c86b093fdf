"""The body of every policy, Q-function and baseline: from observations to features."""

import math
from collections.abc import Sequence
from dataclasses import field

import numpy as np

from garage_lite import spaces
from garage_lite.components.convolutions import Convolutional, convolution_stack
from garage_lite.components.layers import Layered, Stack
from garage_lite.components.preprocessing import Input, Preprocessor
from garage_lite.core import ConfigError, EnvSpec, Tensor, configurable, tree
from garage_lite.core.blueprint import is_rebuilding
from garage_lite.core.env_spec import check_env_spec, check_not_empty, check_same_spaces
from garage_lite.core.errors import warn_caller
from garage_lite.core.protocols import NativeModule
from garage_lite.core.settings import Positive
from garage_lite.core.tree import Tree
from garage_lite.spaces.box import is_raw_picture


@configurable
class ObservationNetwork(Layered):
    """Encodes each array of an observation, joins them, and applies the hidden layers.

    Attributes:
        network: Your own `torch.nn.Module`, `tf.Module` or Keras network, in place of the built-in
            body. It gets a batch of observations in the space's structure, as floats: pixels
            divided by 255 and categories one-hot. The output layer is put on what it returns.
        normalize_obs: Standardise boxes that are not images by running statistics, which are kept
            and saved with the weights. Algorithms call `update_obs_statistics` to move them.
        normalized_obs_limit: Clip standardised values to plus or minus this, unless it is None.
    """

    env_spec: EnvSpec = field(kw_only=False)
    network: NativeModule = None
    normalize_obs: bool = False
    normalized_obs_limit: Positive | None = 10.0

    def __post_init__(self) -> None:
        check_env_spec(self, self.env_spec)
        check_not_empty(self, self.env_spec)
        if self.hidden_sizes is None and self._has_ready_features():
            self.hidden_sizes = ()
        super().__post_init__()
        self._check_spaces()
        self._n_encoded = self._build_encoder()
        self._hidden = self._hidden_layers(self._n_encoded)

    @property
    def n_features(self) -> int:
        """The width of what `features` gives."""
        return self._hidden.n_outputs

    def features(self, observations: Tree, *extra: Tensor) -> Tensor:
        """The last hidden layer, for shaped or flattened observations with any leading axes."""
        return self._through(self._hidden, observations, *extra)

    def _through(self, layers: Stack, observations: Tree, *extra: Tensor) -> Tensor:
        """Encode the observations, join them with the extra inputs, and apply these layers."""
        encoded, leading = self._preprocessor(observations)
        if self.network is not None:
            x = self._call_network(encoded, extra)
            if len(x.shape) != 2:
                x = self.backend.reshape(x, (-1, math.prod(x.shape[1:])))
        elif extra or len(encoded) > 1:
            rows = [encode(x) for encode, x in zip(self._encoders, encoded, strict=True)]
            x = self.backend.concat([*rows, *extra])
        else:
            x = self._encoders[0](encoded[0])
        x = layers(x)
        return x if len(leading) == 1 else self.backend.reshape(x, (*leading, layers.n_outputs))

    def update_obs_statistics(self, observations: Tree) -> None:
        """Add a batch to the running statistics. Without `normalize_obs` it does nothing."""
        if self.normalize_obs:
            self._preprocessor.update_statistics(observations)

    def _check_spec(self, env_spec: EnvSpec) -> None:
        check_same_spaces(str(self.name), self.env_spec, env_spec)

    def _has_ready_features(self) -> bool:
        """Whether another network makes the features, so that no hidden layers are needed."""
        return self.network is not None

    def _check_spaces(self) -> None:
        """Refuse spaces that the head cannot handle."""

    def _extra_size(self) -> int:
        """The width of a second input, such as a Q-function's action, or 0 if there is none."""
        return 0

    def _require_actions(self, kinds: type | tuple[type, ...], alternative: str) -> None:
        if not isinstance(self.env_spec.action_space, kinds):
            names = " or ".join(kind.__name__ for kind in tree.leaves(kinds))
            raise ConfigError(
                f"{type(self).__name__} needs {names} actions, but the env has "
                f"{self.env_spec.action_space}. {alternative}"
            )

    def _build_encoder(self) -> int:
        """Build everything before the hidden layers, and return the width of its output."""
        space = self.env_spec.observation_space
        self._preprocessor = Preprocessor(
            self, space, normalize=self.normalize_obs, limit=self.normalized_obs_limit
        )
        if self.network is not None:
            return self._measure_network()
        inputs = self._preprocessor.inputs
        pictures = self._pictures(inputs)
        self._encoders = tuple(self._encoder(leaf, leaf in pictures) for leaf in inputs)
        return sum(encoder.n_outputs for encoder in self._encoders) + self._extra_size()

    def _pictures(self, inputs: list[Input]) -> list[Input]:
        """The inputs that get convolutions.

        If none is clearly a picture but `image_format` is given, boxes with 2 or 4 axes count.
        """
        if not isinstance(self, Convolutional):
            return []
        found = [leaf for leaf in inputs if is_picture(leaf)]
        if not found and self.image_format is not None:
            boxes = [leaf for leaf in inputs if isinstance(leaf.space, spaces.Box)]
            found = [leaf for leaf in boxes if len(leaf.shape) in (2, 4)]
        if not found:
            raise ConfigError(
                f"{type(self).__name__} needs images, but the observations are "
                f"{self.env_spec.observation_space}. Use the MLP version of this component."
            )
        return found

    def _encoder(self, leaf: Input, is_convolved: bool) -> Stack:
        """The layers that turn one input into rows: convolutions, or else just a reshape."""
        space = leaf.space
        if isinstance(self, Convolutional) and isinstance(space, spaces.Box):
            if is_convolved:
                return _image_encoder(self, space, leaf)
            if len(leaf.shape) == 4 and is_raw_picture(space) and not is_rebuilding():
                warn_caller(
                    f"{type(self).__name__} takes {space} as plain numbers, with no convolutions. "
                    "If it is a stack of frames, declare it as "
                    f"garage_lite.spaces.Image({leaf.shape})."
                )
        size = math.prod(leaf.shape)
        if len(leaf.shape) == 1:
            return Stack([], size)
        return Stack([lambda x: self.backend.reshape(x, (-1, size))], size)

    def _measure_network(self) -> int:
        """Call the user's `network` on two rows of zeros, and return the width of its output."""
        b = self.backend
        b.place_network(self.network)
        encoded, _ = self._preprocessor(self.env_spec.observation_space.zeros(2))
        extra = [b.tensor(np.zeros((2, self._extra_size())))] if self._extra_size() else []
        try:
            with b.no_grad(), b.on_device():  # This call also builds lazy layers.
                output = self._call_network(encoded, extra)
        except Exception as error:  # A user's network may raise anything.
            inputs = [self._preprocessor.nest(encoded), *extra]
            shapes = " and ".join(str(tree.map_leaves(lambda x: tuple(x.shape), i)) for i in inputs)
            raise ConfigError(
                f"{self.name}'s network failed on a batch of shape {shapes}: {error}"
            ) from error
        shape = tuple(getattr(output, "shape", ()))
        if shape[:1] != (2,):
            found = f"shape {shape} for 2" if shape else f"a {type(output).__name__}"
            raise ConfigError(
                f"{self.name}'s network must return one tensor with one row for each "
                f"observation, not {found}."
            )
        return math.prod(shape[1:])

    def _call_network(self, encoded: list[Tensor], extra: Sequence[Tensor]) -> Tensor:
        return self._call_users_network(self.network, [self._preprocessor.nest(encoded), *extra])


def _image_encoder(owner: Convolutional, space: spaces.Box, leaf: Input) -> Stack:
    if space.dtype == "uint8" and not isinstance(space, spaces.Image) and not is_rebuilding():
        warn_caller(
            f"{type(owner).__name__} gets {space} as it is, from 0 to 255. If these are pixels, "
            "pass is_image=True to GymEnv so that they are divided by 255."
        )
    try:
        image_format = space.resolve_image_format(owner.image_format)
    except ValueError as error:
        raise ConfigError(str(error)) from None
    return convolution_stack(owner, leaf.prefix, leaf.shape, image_format)


def is_picture(leaf: Input) -> bool:
    """Whether convolutions apply. Inside a Dict or Tuple, a plain matrix is not a picture."""
    if not isinstance(leaf.space, spaces.Box):
        return False
    if len(leaf.shape) == 4:
        return isinstance(leaf.space, spaces.Image) or not leaf.path
    is_declared = isinstance(leaf.space, spaces.Image) or leaf.space.image_format is not None
    return len(leaf.shape) == 3 or (len(leaf.shape) == 2 and (is_declared or not leaf.path))
