"""mypy must accept the calls that the pages of the algorithms describe."""

from garage_lite.algos import BC, CQL, IQL, TD3BC
from garage_lite.envs import GymEnv
from garage_lite.torch.baselines import ContinuousMLPBaseline
from garage_lite.torch.policies import DeterministicMLPPolicy, TanhGaussianMLPPolicy
from garage_lite.torch.q_functions import ContinuousMLPQFunction

spec = GymEnv("Pendulum-v1").spec
critics = ContinuousMLPQFunction(spec), ContinuousMLPQFunction(spec)

BC(spec, DeterministicMLPPolicy(spec), dataset="data/pendulum")
TD3BC(spec, DeterministicMLPPolicy(spec), *critics, dataset="data/pendulum")
CQL(spec, TanhGaussianMLPPolicy(spec), *critics, dataset="data/pendulum")
IQL(
    spec,
    TanhGaussianMLPPolicy(spec),
    *critics,
    ContinuousMLPBaseline(spec),
    dataset="data/pendulum",
)
