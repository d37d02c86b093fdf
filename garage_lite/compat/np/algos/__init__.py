"""garage's algorithms that need no framework, and the bases of users' own."""

from garage_lite.compat.np.algos.cem import CEM
from garage_lite.compat.np.algos.cma_es import CMAES
from garage_lite.compat.np.algos.meta_rl_algorithm import MetaRLAlgorithm
from garage_lite.compat.np.algos.nop import NOP
from garage_lite.compat.np.algos.rl_algorithm import RLAlgorithm

__all__ = ["CEM", "CMAES", "NOP", "MetaRLAlgorithm", "RLAlgorithm"]
