"""The workloads of speed.py, the libraries that train them, and the targets."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal


@dataclass(frozen=True, kw_only=True)
class Workload:
    """What every library is asked to do.

    Attributes:
        settings: In garage_lite's words. trainers.py translates them for each peer.
        warm_up: The epochs before the clock starts.
        packages: What the env needs besides Gymnasium.
        goal: If given, training ends when an evaluation reaches it, or after `max_epochs`.
        check_every: The epochs between those evaluations.
    """

    algo: Literal["ppo", "dqn", "sac"]
    env: str
    settings: dict[str, Any]
    warm_up: int
    packages: tuple[str, ...] = ()
    goal: float | None = None
    check_every: int = 1
    max_epochs: int = 0

    @property
    def gymnasium_env(self) -> str:
        """The id of Gymnasium's own env, which a tensor env follows step for step."""
        return self.env.removeprefix("garage_lite/")

    @property
    def is_atari(self) -> bool:
        return "ale_py" in self.packages

    def with_settings(self, **changes: float) -> "Workload":
        return replace(self, settings=self.settings | changes)


# These replace every schedule of our presets, so that the planned length of a run changes nothing.
_PPO = {"lr": 3e-4, "discount": 0.99, "gae_lambda": 0.95, "hidden_sizes": (64, 64)}
_PPO |= {"clip_range": 0.2, "entropy_weight": 0.0, "max_grad_norm": 0.5}
_PPO |= {"n_envs": 8, "batch_size": 1024, "minibatch_size": 256, "update_epochs": 4}
_OFF_POLICY = {"discount": 0.99, "n_envs": 1, "gradient_steps": 1, "buffer_size": 100_000}
_DQN = _OFF_POLICY | {"lr": 1e-4, "hidden_sizes": (64, 64), "minibatch_size": 32, "epsilon": 0.05}
_DQN |= {"batch_size": 1000, "min_buffer_size": 1000, "train_every": 4, "target_update_every": 1000}
_SAC = _OFF_POLICY | {"lr": 3e-4, "hidden_sizes": (256, 256), "minibatch_size": 256, "tau": 0.005}
_SAC |= {"batch_size": 100, "min_buffer_size": 100, "train_every": 1}

_PPO_CARTPOLE = Workload(algo="ppo", env="CartPole-v1", settings=_PPO, warm_up=3)
_DQN_CARTPOLE = Workload(algo="dqn", env="CartPole-v1", settings=_DQN, warm_up=2)
_SAC_PENDULUM = Workload(algo="sac", env="Pendulum-v1", settings=_SAC, warm_up=3)

WORKLOADS = {
    "ppo-cartpole": _PPO_CARTPOLE,
    "ppo-tensor-cartpole": replace(_PPO_CARTPOLE, env="garage_lite/CartPole-v1"),
    "ppo-halfcheetah": Workload(
        algo="ppo",
        env="HalfCheetah-v5",
        settings=_PPO
        | {"n_envs": 1, "batch_size": 2048, "minibatch_size": 64, "update_epochs": 10}
        | {"init_std": 1.0},
        warm_up=3,
        packages=("mujoco", "imageio"),
    ),
    "dqn-cartpole": _DQN_CARTPOLE,
    "sac-pendulum": _SAC_PENDULUM,
    "ppo-pong": Workload(
        algo="ppo",
        env="PongNoFrameskip-v4",
        settings=_PPO | {"hidden_sizes": (512,)},
        warm_up=1,
        packages=("ale_py", "cv2"),
    ),
}

_SOLVING_CARTPOLE = replace(
    _PPO_CARTPOLE, warm_up=0, goal=475, check_every=8, max_epochs=400
).with_settings(batch_size=256, update_epochs=20, lr=1e-3, discount=0.98, gae_lambda=0.8)
TO_SOLVE = {
    "ppo-cartpole": _SOLVING_CARTPOLE,
    "ppo-tensor-cartpole": replace(_SOLVING_CARTPOLE, env="garage_lite/CartPole-v1"),
    "sac-pendulum": replace(
        _SAC_PENDULUM, warm_up=0, goal=-200, check_every=5, max_epochs=200
    ).with_settings(lr=1e-3),
}


def _with_full_buffer(size: int) -> Workload:
    workload = _DQN_CARTPOLE.with_settings(buffer_size=size, min_buffer_size=size)
    return replace(workload, warm_up=workload.warm_up + size // workload.settings["batch_size"])


#: For each workload: a label, the changed workload, and how many times as long it is timed.
SCALING = {
    "ppo-cartpole": [
        ("as it is", _PPO_CARTPOLE, 1),
        ("ten times the envs", _PPO_CARTPOLE.with_settings(n_envs=80, batch_size=10_240), 1),
        ("ten times as long", _PPO_CARTPOLE, 10),
    ],
    "dqn-cartpole": [
        ("a full buffer of 50,000", _with_full_buffer(50_000), 1),
        ("a full buffer of 500,000", _with_full_buffer(500_000), 1),
    ],
}


@dataclass(frozen=True, kw_only=True)
class Library:
    """A column of the tables.

    Attributes:
        package: The one that must be installed.
        workloads: The names of those that it trains.
        backend: Ours, or None for a peer.
        config: Our settings for this column.
        in_peers_venv: Whether `--peers-python` runs it.
        keeps_programs: Whether it keeps compiled code on disk, which speeds up a second start.
    """

    package: str
    workloads: tuple[str, ...] = tuple(WORKLOADS)
    backend: str | None = None
    config: Mapping[str, object] = field(default_factory=dict)
    in_peers_venv: bool = False
    keeps_programs: bool = False


_WITH_MLPS = tuple(name for name, workload in WORKLOADS.items() if not workload.is_atari)
# The planned run is so long that it would choose the compiler, which has a column of its own.
_TORCH = Library(package="torch", backend="torch", config={"auto_compile": False})
_TF = Library(package="tensorflow", backend="tf")


def _in_bfloat16(library: Library) -> Library:
    config = {**library.config, "precision": "bfloat16"}
    return replace(library, workloads=("sac-pendulum", "ppo-pong"), config=config)


#: Ratios are to this library.
BASELINE = "sb3"
LIBRARIES = {
    BASELINE: Library(package="stable_baselines3"),
    # SBX's PPO has no CNN.
    "sbx": Library(package="sbx", workloads=_WITH_MLPS, in_peers_venv=True),
    # Rejax's speed comes from envs written in JAX.
    "rejax": Library(package="rejax", workloads=("ppo-tensor-cartpole",), in_peers_venv=True),
    # RLtools has no discrete actions.
    "rltools": Library(
        package="rltools",
        workloads=("ppo-halfcheetah", "sac-pendulum"),
        in_peers_venv=True,
        keeps_programs=True,
    ),
    "torch": _TORCH,
    "torch-compile": replace(
        _TORCH, workloads=_WITH_MLPS, config={"compile": True}, keeps_programs=True
    ),
    "torch-graphs": replace(_TORCH, config={**_TORCH.config, "cuda_graphs": True}),
    "torch-bfloat16": _in_bfloat16(_TORCH),
    "tf": _TF,
    "tf-bfloat16": _in_bfloat16(_TF),
}

_ON_CPU = [name for name in LIBRARIES if name != "torch-graphs"]
_ON_GPU = [name for name, library in LIBRARIES.items() if not library.in_peers_venv]
LIBRARIES_BY_DEVICE = {"cpu": _ON_CPU, "cuda": _ON_GPU}
#: Compiling would take as long as all the other runs on a GPU, so there it must be asked for.
USUAL_LIBRARIES = {"cpu": _ON_CPU, "cuda": [name for name in _ON_GPU if name != "torch-compile"]}

#: Multiples of the baseline's steps a second, on one core of a CPU.
TARGETS = {
    "ppo-cartpole": {"torch": 4, "tf": 5.5},
    "ppo-tensor-cartpole": {"torch": 5, "torch-compile": 10, "tf": 16},
    "ppo-halfcheetah": {"torch": 5, "torch-compile": 8, "tf": 9},
    "dqn-cartpole": {"torch": 4, "tf": 4},
    "sac-pendulum": {"torch": 2.2, "torch-bfloat16": 3, "tf": 2.2},
    "ppo-pong": {"torch": 1.5, "torch-bfloat16": 2, "tf": 1.4},
}
