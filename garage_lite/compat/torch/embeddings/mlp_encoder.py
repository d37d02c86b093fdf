"""The encoder that PEARL infers tasks with."""

import numpy as np
from torch import nn

from garage_lite import spaces
from garage_lite.compat._environment import InOutSpec
from garage_lite.compat.np.embeddings.encoder import Encoder
from garage_lite.compat.torch.modules.mlp_module import MLPModule


class MLPEncoder(MLPModule, Encoder):
    """An `MLPModule` that reports the sizes of its input and its output."""

    @property
    def input_dim(self) -> int:
        return next(each.in_features for each in self.modules() if isinstance(each, nn.Linear))

    @property
    def spec(self) -> InOutSpec:
        sizes = self.input_dim, self.output_dim
        return InOutSpec(*(spaces.Box(-np.inf, np.inf, (size,)) for size in sizes))
