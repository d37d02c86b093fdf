"""Vector envs that compute with torch, in the manner of Isaac Lab and of ManiSkill."""

import contextlib
import threading

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, VectorEnv
from numpy.testing import assert_allclose, assert_array_equal

import garage_lite
from garage_lite import spaces
from garage_lite.core import ConfigError, EnvError, NonFiniteError, get_backend, set_seed
from garage_lite.experiment import LocalRunner, evaluate
from garage_lite.sampler import LocalSampler
from tests.sampler.helpers import Constant, read_progress

pytestmark = pytest.mark.torch

N_ENVS, N_ROWS = 6, 8


@pytest.fixture
def gpu():
    from tests.devices.fake_gpu import fake_gpu

    with fake_gpu() as gpu:
        yield gpu


class Physics:
    """Env i lasts 2 + i steps: even ones end, odd ones run out of time. It reuses its tensors."""

    num_envs = N_ENVS
    single_observation_space = spaces.Dict(policy=spaces.Box(-np.inf, np.inf, (2,)))
    single_action_space = spaces.Box(-1, 1, (1,))
    spoilt_step = None

    def __init__(self, device="cpu"):
        import torch

        self.numbers = torch.arange(N_ENVS, device=device)
        self.shown = torch.zeros((N_ENVS, 2), device=device)
        self.rewards = torch.zeros(N_ENVS, device=device)

    def reset(self, *, seed=None, options=None):
        flags = (options or {}).get("reset_mask", self.numbers >= 0)
        self.shown *= ~flags[:, None]
        return {"policy": self.shown}, {}

    def advance(self, actions):
        self.shown[:, 0] += 1
        self.shown[:, 1] += actions.to(self.shown.device)[:, 0]
        self.rewards.copy_(actions[:, 0] - self.shown[:, 1].abs())
        if self.spoilt_step is not None:
            self.rewards /= self.shown[:, 0] != self.spoilt_step
        actions.zero_()
        ends, is_even = self.shown[:, 0] == 2 + self.numbers, self.numbers % 2 == 0
        infos = {"success": ends & is_even, "age": self.shown[:, 0].clone()}
        return {"policy": self.shown}, self.rewards, ends & is_even, ends & ~is_even, infos


class LikeIsaac(Physics, gymnasium.Env):
    is_vector_env = True

    def step(self, actions):
        shown, rewards, terminals, timeouts, infos = self.advance(actions)
        if (ends := terminals | timeouts).any():
            infos |= {"final_obs": {"policy": self.shown.clone()}, "log": {"level": 3.0}}
            self.reset(options={"reset_mask": ends})
        return shown, rewards, terminals, timeouts, infos


class LikeManiSkill(Physics, VectorEnv):
    def __init__(self, device="cpu"):
        super().__init__(device)
        self.auto_reset = True

    def step(self, actions):
        shown, rewards, terminals, timeouts, infos = self.advance(actions)
        if (ends := terminals | timeouts).any():
            finals = {"final_observation": {"policy": self.shown.clone()}, "final_info": infos}
            self.reset(options={"reset_mask": ends})
            infos = {
                "success": ends & False,
                "age": self.shown[:, 0],
                "_final_info": ends,
                **finals,
            }
        return shown, rewards, terminals, timeouts, infos


class ResetByHand(Physics, VectorEnv):
    metadata = {"autoreset_mode": AutoresetMode.DISABLED}  # noqa: RUF012
    step = Physics.advance


each_kind = pytest.mark.parametrize("kind", [LikeIsaac, LikeManiSkill, ResetByHand])


def policy_for(spec, device="cpu", **options):
    from garage_lite.torch.policies import GaussianMLPPolicy

    set_seed(0)
    return GaussianMLPPolicy(spec, hidden_sizes=(4,), device=device, **options)


@each_kind
@pytest.mark.parametrize("recurrent", [None, "gru"])
def test_a_batch_on_the_device_equals_one_on_the_host(kind, recurrent, gpu):
    there, here = (LocalSampler(kind(gpu.device), seed=1) for _ in range(2))
    policy, b = policy_for(there.spec, gpu.device, recurrent=recurrent), get_backend("torch")
    for _ in range(2):
        steps = there.obtain_steps(policy, N_ENVS * N_ROWS, infos=["age"], on_device=True)
        expected = here.obtain_steps(policy, N_ENVS * N_ROWS, infos=["age"])
        assert steps.rewards.device.type == gpu.device
        assert isinstance(expected.rewards, np.ndarray)
        for name, values in garage_lite.core.tree.named_leaves(b.arrays(steps.arguments())):
            other = dict(garage_lite.core.tree.named_leaves(expected.arguments()))[name]
            assert_allclose(values.astype(float), other.astype(float), atol=1e-5, err_msg=name)
    ages = expected.next_observations["policy"][..., 0]
    assert_array_equal(ages, expected.timesteps + 1)
    assert_array_equal(expected.env_infos["age"], ages)
    scores, others = there.take_scores(), here.take_scores()
    assert_allclose(scores, others, atol=1e-4)
    assert [each.success for each in scores] == [each.length % 2 == 0 for each in others]


def train(env, out, algo="ppo", steps=N_ENVS * N_ROWS * 2, **config):
    config = {"batch_size": N_ENVS * N_ROWS, "hidden_sizes": (4,), "eval_episodes": 0, **config}
    options = {"steps": steps, "seed": 1, "out": out, "console": False}
    return garage_lite.train(algo, env, config=config, **options)


@pytest.mark.parametrize(
    ("algo", "config"),
    [
        ("ppo", {"normalize_obs": True, "normalize_rewards": True, "target_kl": 0.5}),
        ("ppo", {"recurrent": "lstm", "hidden_dim": 5, "sequence_length": 4}),
        ("ppo", {"recurrent": "gru", "sequence_length": 4, "entropy_reward_weight": 0.5}),
        ("a2c", {"n_steps": N_ROWS}),
        ("trpo", {}),
        ("vpg", {}),
        ("erwr", {}),
    ],
)
@pytest.mark.parametrize("make", [LikeIsaac, "garage_lite/Pendulum-v1"])
def test_an_on_policy_batch_never_visits_the_host(algo, config, make, gpu, tmp_path):
    def run(device):
        is_id = isinstance(make, str)
        own = {"device": device, **config, **({"n_envs": N_ENVS} if is_id else {})}
        return train(make if is_id else make(device), tmp_path / device, algo, **own)

    there = run(gpu.device)
    of_batch = {(N_ROWS, N_ENVS), (N_ROWS * N_ENVS,), (4, N_ENVS), (N_ENVS, 4), (2 * N_ENVS, 4)}
    back = [copy for copy in gpu.copies if copy.direction == "to_host"]
    assert back
    assert not [copy for copy in back if {copy.shape[:1], copy.shape[:2]} & of_batch]
    weights = run("cpu").policy.get_param_values()
    assert_allclose(there.policy.get_param_values(), weights, atol=2e-3)


def test_hooks_that_see_arrays_get_arrays_unless_they_say_otherwise(gpu):
    from garage_lite.algos import PPO
    from garage_lite.torch.baselines import GaussianMLPBaseline

    class Shaped(PPO):
        def training_rewards(self, steps):
            seen.append(isinstance(steps.rewards, np.ndarray))
            return super().training_rewards(steps) + 1

    class OnTensors(Shaped):
        learns_from_tensors = True

    seen = []
    for cls in (Shaped, OnTensors):
        sampler, runner = LocalSampler(LikeIsaac(gpu.device)), LocalRunner(console=False)
        baseline = GaussianMLPBaseline(sampler.spec, device=gpu.device)
        runner.setup(
            cls(sampler.spec, policy_for(sampler.spec, gpu.device), baseline), sampler=sampler
        )
        runner.train(1, 12)
    assert seen == [True, False]


@each_kind
def test_it_trains_as_an_object_is_evaluated_on_itself_and_resumes(kind, tmp_path):
    config = {"eval_episodes": 3, "eval_gap": 2, "log_info": ["age"], "lr": 1e-3}
    whole = train(kind(), tmp_path / "whole", steps=48 * 4, **config)
    log = read_progress(tmp_path / "whole")
    assert np.isfinite(log["Evaluation/AverageReturn"][[1, 3]]).all()
    assert log["FinalInfo/age"][0] == pytest.approx(log["AverageEpisodeLength"][0])
    assert log["Evaluation/SuccessRate"][1] == pytest.approx(2 / 3)

    def interrupt(runner):
        if runner.epoch == 3:
            runner.stop()

    options = {"steps": 48 * 4, "seed": 1, "console": False, "callbacks": [interrupt]}
    config |= {"batch_size": 48, "hidden_sizes": (4,)}
    garage_lite.train("ppo", kind(), out=tmp_path / "parts", config=config, **options)
    resumed = garage_lite.resume(tmp_path / "parts", steps=48 * 4, console=False)
    assert_array_equal(resumed.policy.get_param_values(), whole.policy.get_param_values())


def test_one_that_cannot_be_copied_or_saved_trains_too(tmp_path):
    (env := LikeIsaac()).handle = threading.Lock()
    with pytest.warns(UserWarning, match="will not resume exactly"):
        train(env, tmp_path, eval_episodes=2, log_info=["log.level"])
    assert read_progress(tmp_path)["Info/log.level"].tolist() == [3, 3]
    assert evaluate(Constant([0.0]), env, 6).tolist() == [0] * 6


def test_a_function_makes_only_one(tmp_path):
    made = []

    def make():
        made.append(LikeIsaac())
        return made[-1]

    train(make, tmp_path, eval_episodes=2)
    assert len(made) == 1
    assert np.isfinite(read_progress(tmp_path)["Evaluation/AverageReturn"]).all()


def test_evaluations_that_let_no_episode_end_are_warned_of(tmp_path):
    with pytest.warns(UserWarning, match="no episode of training has ended. Raise eval_gap"):
        train(LikeIsaac(), tmp_path, steps=N_ENVS, batch_size=N_ENVS, eval_episodes=1)


def test_workers_are_refused_by_name(tmp_path):
    with pytest.raises(ConfigError, match="cannot be shared out among workers"):
        train(LikeIsaac(), tmp_path, sampler="multiprocessing")


def test_off_policy_algorithms_give_it_tensors_too(gpu, tmp_path):
    config = {"min_buffer_size": 48, "train_every": 48, "gradient_steps": 1, "minibatch_size": 8}
    runner = train(LikeManiSkill(gpu.device), tmp_path, "sac", device=gpu.device, **config)
    stored = runner.algo.buffer.transitions()
    assert_array_equal(
        stored.next_observations["policy"][:, 0], stored.observations["policy"][:, 0] + 1
    )


class WrittenForArrays(LikeManiSkill):
    def advance(self, actions):
        import torch

        return super().advance(torch.from_numpy(actions))


@pytest.mark.parametrize("on_device", [False, True])
def test_one_on_the_cpu_that_needs_arrays_keeps_getting_them(on_device):
    samplers = [LocalSampler(kind(), seed=1) for kind in (WrittenForArrays, LikeManiSkill)]
    policy = policy_for(samplers[0].spec)
    assert_array_equal(*(s.obtain_steps(policy, 24, on_device=on_device).rewards for s in samplers))


@pytest.mark.parametrize("on_device", [False, True])
def test_faults_are_named(on_device, gpu):
    class NoFinals(LikeIsaac):
        def step(self, actions):
            return *super().step(actions)[:4], {}

    class Narrow(LikeIsaac):
        def step(self, actions):
            return {"policy": self.shown[:, :1]}, *super().step(actions)[1:]

    spoilt, undeclared = LikeIsaac(gpu.device), LikeManiSkill(gpu.device)
    spoilt.spoilt_step = 3
    del undeclared.auto_reset
    for env, error, message in [
        (spoilt, NonFiniteError, "reward is (infinite|NaN) in env 1, step 3"),
        (NoFinals(gpu.device), EnvError, "compute_final_obs"),
        (Narrow(gpu.device), EnvError, r"of shape \(6, 1\)"),
        (undeclared, EnvError, "SAME_STEP"),
    ]:
        sampler = LocalSampler(env)
        with pytest.raises(error, match=message):
            sampler.obtain_steps(policy_for(sampler.spec, gpu.device), 48, on_device=on_device)


def test_the_mode_that_ale_leaves_in_the_base_class_is_not_another_envs(monkeypatch):
    monkeypatch.setitem(VectorEnv.metadata, "autoreset_mode", AutoresetMode.NEXT_STEP)
    sampler = LocalSampler(LikeManiSkill(), seed=1)
    steps = sampler.obtain_steps(policy_for(sampler.spec), N_ENVS * N_ROWS)
    assert steps.ends.any()
    assert_array_equal(steps.next_observations["policy"][..., 0], steps.timesteps + 1)

    undeclared = LikeManiSkill()
    del undeclared.auto_reset
    with pytest.raises(EnvError, match="SAME_STEP"):
        LocalSampler(undeclared).obtain_steps(policy_for(sampler.spec), N_ENVS * N_ROWS)


def test_a_vector_env_of_arrays_is_still_not_evaluated_on_itself(tmp_path):
    env = gymnasium.make_vec("CartPole-v1", 6)
    with contextlib.closing(env), pytest.raises(ConfigError, match="cannot be copied"):
        train(env, tmp_path, eval_episodes=1)
