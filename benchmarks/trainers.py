"""How each library trains a workload of speed.py.

Networks, batches and gradient steps are equal on every side, and a trainer's docstring says what
could not be made equal. Each imports its own library, since some cannot share a process.
"""

import importlib
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from workloads import LIBRARIES, Workload

if TYPE_CHECKING:
    import numpy as np

    from garage_lite.experiment import LocalRunner

#: More than any run gets to, since the clock ends it.
_PLANNED_STEPS = 10**9
#: Where a preset of ours does more than the peers do.
_TURNED_OFF: dict[str, dict[str, object]] = {
    "ppo": {"normalize_obs": False, "normalize_rewards": False},
    "dqn": {"double": False, "layer_normalization": False, "n_steps": 1},
    "sac": {},
}
#: A call into XLA has a cost that Rejax's users, who make one call for a whole run, do not pay.
_REJAX_EPOCHS_A_CALL = 8


@dataclass(frozen=True)
class Job:
    """One run of one library.

    Attributes:
        seconds: It is timed for at least this long.
        cores: Those that it is pinned to. With none, the library chooses its threads.
    """

    library: str
    workload: Workload
    seed: int
    seconds: float
    device: str
    cores: tuple[int, ...]


#: Gives the deterministic actions for a batch of observations.
Act = Callable[["np.ndarray"], "np.ndarray"]


class GoesOn(Protocol):
    def __call__(self, act: Act, n_epochs: int = 1) -> bool:
        """Is told that this many more epochs are done, and says whether to train on."""


def train_ours(job: Job, goes_on: GoesOn) -> None:
    """It writes logs and snapshots as usual, which no peer does. The last snapshot is not timed."""
    import garage_lite

    def callback(runner: "LocalRunner") -> None:
        if not goes_on(lambda observed: runner.policy.actor().get_actions(observed, True)[0]):
            runner.stop()

    work, library = job.workload, LIBRARIES[job.library]
    config = {**_TURNED_OFF[work.algo], **work.settings, **library.config}
    config.update(eval_episodes=0, device=job.device)
    if job.cores:
        config["n_threads"] = len(job.cores)
    with tempfile.TemporaryDirectory() as out:
        garage_lite.train(
            work.algo,
            work.env,
            backend=library.backend,
            steps=_PLANNED_STEPS,
            seed=job.seed,
            out=out,
            config=config,
            callbacks=[callback],
            console=False,
        )


def train_sb3_or_sbx(job: Job, goes_on: GoesOn) -> None:
    import torch
    from stable_baselines3.common.env_util import make_atari_env, make_vec_env
    from stable_baselines3.common.vec_env import VecFrameStack

    if job.cores:
        torch.set_num_threads(len(job.cores))
    work, settings = job.workload, job.workload.settings
    options = _sb3_options(work)
    if work.is_atari:
        # Its CNN ends in the workload's layer of 512, which policy and value share, as ours do.
        atari = make_atari_env(f"ale_py:{work.env}", settings["n_envs"])
        kind, env = "CnnPolicy", VecFrameStack(atari, 4)
    else:
        kind, env = "MlpPolicy", make_vec_env(work.env, settings["n_envs"])
        options["policy_kwargs"] = {"net_arch": list(settings["hidden_sizes"])}
    package = importlib.import_module(LIBRARIES[job.library].package)
    algorithm = getattr(package, work.algo.upper())
    model = algorithm(kind, env, seed=job.seed, device=job.device, **options)
    model.learn(settings["batch_size"])
    while goes_on(lambda observations: model.predict(observations, deterministic=True)[0]):
        model.learn(settings["batch_size"], reset_num_timesteps=False)


def _sb3_options(work: Workload) -> dict[str, Any]:
    settings = work.settings
    ours_by_theirs = {"learning_rate": "lr", "batch_size": "minibatch_size", "gamma": "discount"}
    if work.algo == "ppo":
        ours_by_theirs.update(n_epochs="update_epochs", ent_coef="entropy_weight")
        ours_by_theirs.update({key: key for key in ("gae_lambda", "clip_range", "max_grad_norm")})
    else:
        ours_by_theirs.update(train_freq="train_every", learning_starts="min_buffer_size")
        ours_by_theirs.update({key: key for key in ("buffer_size", "gradient_steps")})
    if work.algo == "dqn":
        ours_by_theirs.update(target_update_interval="target_update_every")
        ours_by_theirs.update(exploration_initial_eps="epsilon", exploration_final_eps="epsilon")
    if work.algo == "sac":
        ours_by_theirs.update(tau="tau")
    options = {theirs: settings[ours] for theirs, ours in ours_by_theirs.items()}
    if work.algo == "ppo":
        options["n_steps"] = settings["batch_size"] // settings["n_envs"]
    return options


def train_rejax(job: Job, goes_on: GoesOn) -> None:
    """PPO on gymnax's env.

    It clips each element of the gradient instead of its norm, always clips the value loss, takes a
    time limit for a termination, and records no returns or losses.
    """
    import jax
    import numpy as np
    import rejax

    settings = job.workload.settings
    steps_a_call = _REJAX_EPOCHS_A_CALL * settings["batch_size"]
    ppo = rejax.PPO.create(
        env=job.workload.gymnasium_env,
        agent_kwargs={"activation": "tanh", "hidden_layer_sizes": settings["hidden_sizes"]},
        num_envs=settings["n_envs"],
        num_steps=settings["batch_size"] // settings["n_envs"],
        num_minibatches=settings["batch_size"] // settings["minibatch_size"],
        num_epochs=settings["update_epochs"],
        learning_rate=settings["lr"],
        gamma=settings["discount"],
        gae_lambda=settings["gae_lambda"],
        clip_eps=settings["clip_range"],
        ent_coef=settings["entropy_weight"],
        max_grad_norm=settings["max_grad_norm"],
        total_timesteps=steps_a_call,
        eval_freq=steps_a_call,
        skip_initial_evaluation=True,
    ).replace(eval_callback=lambda *unused: None)
    train = jax.jit(lambda state: ppo.train(train_state=state)[0])

    def act(observations: "np.ndarray") -> "np.ndarray":
        # Rejax has no public way to act without sampling.
        policy = ppo.actor.apply(state.actor_ts.params, observations, method="_action_dist")
        return np.asarray(policy.mode())

    state = jax.block_until_ready(train(jax.jit(ppo.init_state)(jax.random.PRNGKey(job.seed))))
    while goes_on(act, _REJAX_EPOCHS_A_CALL):
        state = jax.block_until_ready(train(state))


def train_rltools(job: Job, goes_on: GoesOn) -> None:
    """PPO or SAC in C++ with MKL, which steps Gymnasium's env through Python.

    It records no losses. Its PPO does not clip gradients. Its SAC acts at random until it has a
    whole minibatch, which is within the warm-up, and needs a wrapper to scale its actions.
    """
    os.environ["RL_TOOLS_FORCE_MKL"] = "1"  # It would otherwise go on, slowly, without MKL.
    os.environ["MKL_NUM_THREADS"] = str(max(len(job.cores), 1))
    import gymnasium
    import numpy as np
    import rltools

    work, settings = job.workload, job.workload.settings
    bound = gymnasium.make(work.env).action_space.high  # Both envs' bounds are symmetric.

    def make_env() -> gymnasium.Env:
        env = gymnasium.make(work.env)
        env.reset(seed=job.seed)
        if (bound == 1).all():
            return env
        space = gymnasium.spaces.Box(-1, 1, bound.shape)
        return gymnasium.wrappers.TransformAction(env, lambda action: action * bound, space)

    trainer = rltools.PPO if work.algo == "ppo" else rltools.SAC
    state = trainer(make_env, enable_evaluation=False, **_rltools_options(work)).State(job.seed)
    calls_an_epoch = 1 if work.algo == "ppo" else settings["batch_size"] // settings["n_envs"]
    while True:
        for _ in range(calls_an_epoch):
            state.step()
        if not goes_on(lambda observed: np.stack([state.action(row) for row in observed]) * bound):
            return


def _rltools_options(work: Workload) -> dict[str, Any]:
    settings = work.settings
    (width,) = set(settings["hidden_sizes"])  # Its hidden layers all have one width.
    options = {
        "STEP_LIMIT": _PLANNED_STEPS,
        "N_ENVIRONMENTS": settings["n_envs"],
        "GAMMA": settings["discount"],
        "OPTIMIZER_ALPHA": settings["lr"],
    }
    for network in ("ACTOR", "CRITIC"):
        options[f"{network}_HIDDEN_DIM"] = width
        options[f"{network}_NUM_LAYERS"] = len(settings["hidden_sizes"]) + 1
        options[f"{network}_ACTIVATION_FUNCTION"] = "TANH" if work.algo == "ppo" else "RELU"
    if work.algo == "ppo":
        return options | {
            "ON_POLICY_RUNNER_STEPS_PER_ENV": settings["batch_size"] // settings["n_envs"],
            "BATCH_SIZE": settings["minibatch_size"],
            "N_EPOCHS": settings["update_epochs"],
            "LAMBDA": settings["gae_lambda"],
            "EPSILON_CLIP": settings["clip_range"],
            "ACTION_ENTROPY_COEFFICIENT": settings["entropy_weight"],
            "INITIAL_ACTION_STD": settings["init_std"],
        }
    return options | {
        "ACTOR_BATCH_SIZE": settings["minibatch_size"],
        "CRITIC_BATCH_SIZE": settings["minibatch_size"],
        "ACTOR_TRAINING_INTERVAL": settings["train_every"],
        "CRITIC_TRAINING_INTERVAL": settings["train_every"],
        "CRITIC_TARGET_UPDATE_INTERVAL": settings["train_every"],
        "CRITIC_POLYAK": 1 - settings["tau"],
        "REPLAY_BUFFER_CAP": settings["buffer_size"],
        "N_WARMUP_STEPS": max(settings["min_buffer_size"], settings["minibatch_size"]),
        "N_WARMUP_STEPS_ACTOR": settings["min_buffer_size"],
        "N_WARMUP_STEPS_CRITIC": settings["min_buffer_size"],
        "ALPHA": 1.0,
    }


_PEERS = {
    "sb3": train_sb3_or_sbx,
    "sbx": train_sb3_or_sbx,
    "rejax": train_rejax,
    "rltools": train_rltools,
}


def train(job: Job, goes_on: GoesOn) -> None:
    (train_ours if LIBRARIES[job.library].backend else _PEERS[job.library])(job, goes_on)
