"""The type of what a vector env's step returns."""

from typing import TypeAlias

import numpy as np

from garage_lite.core.protocols import Info
from garage_lite.core.tree import Tree

#: Observations, rewards, terminals, timeouts and infos, for all envs at once.
VectorStep: TypeAlias = tuple[Tree, np.ndarray, np.ndarray, np.ndarray, Info]
