"""Components as `torch.nn.Module`s."""

from garage_lite.core.errors import import_extra

import_extra("torch", "torch")
