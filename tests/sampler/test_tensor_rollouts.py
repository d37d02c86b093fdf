"""A wrapper that does nothing forces the ordinary path, against which the compiled one is held."""

import itertools

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import garage_lite
from garage_lite import spaces
from garage_lite.core import NonFiniteError, Score, tree
from garage_lite.core.backend import backend_module
from garage_lite.envs import TensorEnv
from garage_lite.experiment import evaluate
from garage_lite.functional import Gaussian
from garage_lite.sampler import (
    EpsilonGreedy,
    GaussianNoise,
    LocalSampler,
    MAMLSampler,
    MultiprocessingSampler,
    OrnsteinUhlenbeckNoise,
)
from tests.sampler.helpers import Constant, assert_same, read_progress

LINE = spaces.Box(-np.inf, np.inf, (1,))


class Climb(TensorEnv):
    """Counts up by `stride` from a random whole number, and ends at 5 or after 4 steps."""

    observation_space, action_space = LINE, spaces.Box(-1, 1, (1,))
    max_episode_length, stride = 4, 1.0

    def draw_start_noise(self, rng, n):
        return np.floor(rng.uniform(-1, 4, (n, 1)))

    def transition(self, b, states, actions, noise):
        states = states + self.stride
        infos = {"height": states[:, 0], "success": states[:, 0] == 1}
        return states, actions[:, 0], states[:, 0] >= 5, infos


class Pushed(TensorEnv):
    """Has nested states, observations and actions, noise in its steps, and a mask if asked."""

    observation_space = spaces.Dict(where=LINE, side=spaces.Discrete(2))
    max_episode_length = 5

    def __init__(self, action_space):
        self.action_space = action_space

    def draw_start_noise(self, rng, n):
        return rng.normal(size=(n, 1))

    def draw_step_noise(self, rng, n):
        return rng.normal(size=(n, 1))

    def start(self, b, noise):
        return {"x": noise, "count": b.argmax(noise)}

    def transition(self, b, states, actions, noise):
        columns = [b.reshape(b.to_float(a), (noise.shape[0], -1)) for a in tree.leaves(actions)]
        push = b.sum(b.concat(columns), -1)
        x = states["x"] + noise + 0.1 * push[:, None]
        return {"count": states["count"] + 1, "x": x}, push, x[:, 0] > 1.5

    def observe(self, b, states):
        return {"where": states["x"], "side": states["count"] % 2}


class Masked(Climb):
    """Only the actions 1 and 3 are legal."""

    action_space = spaces.Discrete(4)
    observation_space = spaces.Dict(observation=LINE, action_mask=spaces.MultiBinary(4))

    def transition(self, b, states, actions, noise):
        return states + 1, b.to_float(actions), states[:, 0] >= 4

    def observe(self, b, states):
        return {"observation": states, "action_mask": states * 0 + b.tensor([0.0, 1, 0, 1])}


def policy_for(sampler, backend, name="GaussianMLPPolicy", **options):
    cls = getattr(backend_module(backend.name, "policies"), name)
    return cls(sampler.spec, **{"hidden_sizes": (4,), "output_w_init": "orthogonal", **options})


def row_by_row(policy):
    """The same policy on NumPy, with an `act` of its own, which no rollout can compile."""
    twin = policy.to_backend("np")
    twin.act = lambda *args, **kwargs: type(twin).act(twin, *args, **kwargs)
    return twin


def assert_close(first, second):
    own, other = (dict(tree.named_leaves(batch.arguments())) for batch in (first, second))
    assert own.keys() == other.keys()
    for name, values in own.items():
        assert values.dtype == other[name].dtype, name
        assert_allclose(values.astype(float), other[name].astype(float), atol=1e-4, err_msg=name)


def test_limits_resets_scores_and_infos_by_hand(any_backend):
    sampler = LocalSampler(Climb, n_envs=6, seed=0)
    policy = policy_for(sampler, any_backend, init_std=3.0)
    parts = [sampler.obtain_steps(policy, 6 * 9, infos=["height"]) for _ in range(4)]
    steps = tree.concatenate([{**each.to_transitions(), **each.env_infos} for each in parts])
    before, after = steps["observations"][..., 0], steps["next_observations"][..., 0]
    assert_array_equal(after, before + 1)
    assert_array_equal(steps["height"], after)
    assert_array_equal(steps["terminals"], after == 5)
    assert_array_equal(steps["timeouts"], (steps["timesteps"] == 3) & (after < 5))
    assert steps["terminals"].any()
    assert steps["timeouts"].any()
    assert abs(steps["actions"]).max() > 1
    assert_array_equal(steps["rewards"], steps["actions"][..., 0].clip(-1, 1))

    ends, expected = steps["terminals"] | steps["timeouts"], []
    assert_array_equal(steps["timesteps"][1:], np.where(ends, 0, steps["timesteps"] + 1)[:-1])
    for t, env in np.argwhere(ends):
        episode = np.s_[t - steps["timesteps"][t, env] : t + 1, env]
        rewards = steps["rewards"][episode]
        expected.append((pytest.approx(rewards.sum()), len(rewards), 1 in after[episode]))
    assert [(*score, score.success) for score in sampler.take_scores()] == expected


@pytest.mark.parametrize(
    ("space", "name"),
    [
        (spaces.Box(-1, 1, (2, 2)), "GaussianLSTMPolicy"),
        (spaces.Box(-3, 3, (2,), np.int64), "TanhGaussianMLPPolicy"),
        (spaces.Discrete(3, start=-1), "CategoricalGRUPolicy"),
        (spaces.MultiDiscrete([2, 3]), "CategoricalMLPPolicy"),
        (spaces.Dict(a=spaces.MultiBinary(2)), "JointMLPPolicy"),
    ],
)
def test_a_rollout_equals_single_steps(any_backend, space, name):
    whole, single = (LocalSampler(Pushed(space), n_envs=3, seed=1) for _ in range(2))
    policy = policy_for(whole, any_backend, name)
    stepwise = row_by_row(policy)
    for _ in range(4):  # torch replays from the fourth call on.
        assert_close(whole.obtain_steps(policy, 27), single.obtain_steps(stepwise, 27))
    assert_allclose(whole.take_scores(), single.take_scores(), atol=1e-4)


def test_the_env_is_not_called_for_each_step(backend):
    calls = itertools.count()

    class Noted(Climb):
        def transition(self, *arguments):
            next(calls)
            return super().transition(*arguments)

    sampler = LocalSampler(Noted, n_envs=2)
    policy = policy_for(sampler, backend)
    for _ in range(4):
        sampler.obtain_steps(policy, 64)
    before = next(calls)
    assert len(sampler.obtain_steps(policy, 64)) == 64
    assert next(calls) == before + 1


@pytest.mark.parametrize("noise", [GaussianNoise(0.3), OrnsteinUhlenbeckNoise(0.3, theta=0.4)])
def test_action_noise_equals_that_of_single_steps(any_backend, noise):
    whole, single = (LocalSampler(Climb, n_envs=3, seed=1) for _ in range(2))
    policy = policy_for(whole, any_backend, "DeterministicMLPPolicy")
    stepwise = row_by_row(policy)
    for _ in range(2):
        assert_close(
            whole.obtain_steps(policy, 15, exploration=noise),
            single.obtain_steps(stepwise, 15, exploration=noise),
        )


def test_epsilon_changes_freely_and_obeys_the_mask(any_backend):
    sampler = LocalSampler(Masked, n_envs=500, seed=1)
    qf = backend_module(any_backend.name, "q_functions").DiscreteMLPQFunction(
        sampler.spec, hidden_sizes=(), output_w_init="zeros"
    )
    policy = backend_module(any_backend.name, "policies").DiscreteQFArgmaxPolicy(sampler.spec, qf)
    for epsilon in (0.0, 1.0, 0.0, 1.0, 0.4):
        actions = sampler.obtain_steps(policy, 4000, exploration=EpsilonGreedy(epsilon)).actions
        assert set(actions.ravel()) <= {1, 3}
        assert (actions == 3).mean() == pytest.approx(epsilon / 2, abs=0.03)


def test_attributes_are_obeyed_as_they_change(any_backend):
    sampler = LocalSampler(env := Climb(), n_envs=2)
    policy = policy_for(sampler, any_backend)

    def strides():
        batches = [sampler.obtain_steps(policy, 16) for _ in range(4)]
        return {*np.ravel([each.next_observations - each.observations for each in batches])}

    assert strides() == {1}
    sampler.set_attr("stride", 2.0)
    assert strides() == {2}
    env.stride = 0.5
    assert strides() == {0.5}


BONUS = 0.0


class Settings:
    bonus = 0.0


def with_bonus(rewards):
    return rewards + BONUS + Settings.bonus


def test_globals_and_closures_are_obeyed_as_they_change(backend, monkeypatch):
    class Paying(Climb):
        def transition(self, b, states, actions, noise):
            return states, with_bonus(0 * states[:, 0]) + extra, states[:, 0] > 9

    def rewards():
        return set(sampler.obtain_steps(policy, 40).rewards.ravel())

    extra = 0.0
    sampler = LocalSampler(Paying)
    policy = policy_for(sampler, backend)
    assert rewards() == {0}
    monkeypatch.setitem(globals(), "BONUS", 1.0)
    assert rewards() == {1}
    monkeypatch.setattr(Settings, "bonus", 2.0)
    assert rewards() == {3}
    extra = 4.0
    assert rewards() == {7}


def test_users_code_that_cannot_compile_still_runs():
    class Upwards(GaussianNoise):
        def __call__(self, actions, space, rng, **context):
            return np.ones_like(actions)

    class Downwards(Gaussian):
        def sample(self, noise):
            return self.mean * 0 - 1

    class Own(backend_module("np", "policies").GaussianMLPPolicy):
        def distribution(self, backend, **parameters):
            return Downwards(backend, **parameters)

    class Doubled(Climb):
        def step(self, action):
            observation, reward, *rest = super().step(action)
            return observation, 2 * reward, *rest

    sampler = LocalSampler(Climb, n_envs=2)
    assert (sampler.obtain_steps(Own(sampler.spec), 8).actions == -1).all()
    assert (sampler.obtain_steps(Constant([0.5]), 8).rewards == 0.5).all()
    policy = backend_module("np", "policies").GaussianMLPPolicy(sampler.spec)
    assert (sampler.obtain_steps(policy, 8, exploration=Upwards()).actions == 1).all()
    for env in (Doubled, lambda: gymnasium.wrappers.TransformReward(Climb(), lambda r: 2 * r)):
        steps = LocalSampler(env, n_envs=2).obtain_steps(policy, 8)
        assert_allclose(steps.rewards, 2 * steps.actions[..., 0].clip(-1, 1))


class UsesNumpy(Climb):
    def transition(self, b, states, actions, noise):
        return states + 1, b.tensor(np.floor(np.asarray(states[:, 0]) / 40)), states[:, 0] > 99

    def draw_start_noise(self, rng, n):
        return np.zeros((n, 1))

    max_episode_length = None


@pytest.mark.torch
def test_numpy_inside_is_slow_on_torch_but_right():
    sampler = LocalSampler(UsesNumpy)
    steps = sampler.obtain_steps(policy_for(sampler, garage_lite.core.get_backend("torch")), 80)
    assert steps.rewards[:, 0].tolist() == [0] * 40 + [1] * 40


@pytest.mark.tf
def test_numpy_inside_is_explained_on_tf():
    sampler = LocalSampler(UsesNumpy)
    with pytest.raises(NotImplementedError, match="UsesNumpy failed on tf tensors"):
        sampler.obtain_steps(policy_for(sampler, garage_lite.core.get_backend("tf")), 8)


def test_nan_is_named_where_it_arises(any_backend):
    class Spoilt(Climb):
        def draw_start_noise(self, rng, n):
            return np.zeros((n, 1))

        def transition(self, b, states, actions, noise):
            return states + 1, b.where(states[:, 0] > 1, np.nan, 0 * states[:, 0]), states[:, 0] > 9

    sampler = LocalSampler(Spoilt, n_envs=2)
    with pytest.raises(NonFiniteError, match="reward is NaN in env 0, step 3 of its episode"):
        sampler.obtain_steps(policy_for(sampler, any_backend), 16)


def test_workers_roll_out_too_and_a_state_restores_them():
    make = lambda seed: MultiprocessingSampler(Climb, n_envs=4, n_workers=2, seed=seed)  # noqa: E731
    with make(1) as first, make(2) as second:
        policy = policy_for(first, garage_lite.core.get_backend("np"))
        first.obtain_steps(policy, 12)
        second.set_state(first.get_state())
        assert_same(first.obtain_steps(policy, 40), second.obtain_steps(policy, 40))
        assert first.take_scores() == second.take_scores() != [Score(0, 0)]


def test_whole_episodes_and_evaluation():
    assert evaluate(Constant([1.0]), "garage_lite/Pendulum-v1", 3).shape == (3,)
    returns = evaluate(Constant([1.0]), Climb, 200)
    assert set(returns) == {2, 3, 4}
    episodes = LocalSampler(Climb, n_envs=3).obtain_episodes(Constant([1.0]), n_episodes=7)
    assert_array_equal(episodes.env_infos["height"], episodes.observations[:, 0] + 1)
    assert_array_equal(episodes.undiscounted_returns, episodes.lengths)


def test_each_task_gets_an_env_of_its_own():
    class Strides(Climb):
        def sample_tasks(self, n):
            return [{"stride": stride} for stride in self.np_random.uniform(1, 2, n)]

        def set_task(self, task):
            self.stride = task["stride"]

    sampler = MAMLSampler(Strides(), meta_batch_size=2, rollouts_per_meta_task=1)
    policy = policy_for(sampler, garage_lite.core.get_backend("np"))
    batches = sampler.obtain_task_episodes(policy, [{"stride": 0.5}, {"stride": 2.0}])
    strides = [set((each.next_observations - each.observations).ravel()) for each in batches]
    assert strides == [{0.5}, {2.0}]


SMALL = {"hidden_sizes": (8,), "eval_episodes": 2, "eval_gap": 100, "n_envs": 2}
RUNS = {
    "ppo": ("CartPole-v1", {"batch_size": 32, "minibatch_size": 16, "update_epochs": 2}),
    "td3": (
        "Pendulum-v1",
        {"batch_size": 32, "min_buffer_size": 16, "train_every": 16, "gradient_steps": 1}
        | {"noise": "ou", "minibatch_size": 8},
    ),
}


def run(algo, backend, out, steps, **options):
    env, config = RUNS[algo]
    config = {**SMALL, **config, "lr": 1e-3, "max_episode_length": 20}
    if algo == "ppo":
        config["clip_range"] = 0.2
    options = {"backend": backend, "steps": steps, "seed": 1, "console": False, **options}
    return garage_lite.train(algo, f"garage_lite/{env}", out=out, config=config, **options)


@pytest.mark.parametrize("algo", RUNS)
def test_a_run_resumes_exactly(algo, backend_name, tmp_path):
    whole = run(algo, backend_name, tmp_path / "whole", 192)
    run(algo, backend_name, tmp_path / "parts", 96)
    resumed = garage_lite.resume(tmp_path / "parts", steps=192, console=False)
    assert_array_equal(resumed.policy.get_param_values(), whole.policy.get_param_values())
    logs = [read_progress(tmp_path / name)["AverageReturn"] for name in ("whole", "parts")]
    assert_array_equal(*logs)


@pytest.mark.both
@pytest.mark.parametrize("algo", RUNS)
def test_torch_and_tf_agree(algo, tmp_path):
    weights = [
        run(algo, each, tmp_path / each, 96).policy.get_param_values() for each in ("torch", "tf")
    ]
    assert_allclose(*weights, atol=1e-4)


@pytest.mark.torch
def test_infos_are_logged_and_the_presets_are_gymnasiums(tmp_path):
    config = {"batch_size": 64, "n_envs": 4, "log_info": ["height"], "eval_episodes": 0}
    garage_lite.train("ppo", Climb, steps=64, out=tmp_path / "own", config=config, console=False)
    log = read_progress(tmp_path / "own")
    assert 3 <= log["FinalInfo/height"][0] <= 5
    assert 0 < log["Info/height"][0] < log["FinalInfo/height"][0]
    assert 0 < log["SuccessRate"][0] < 1
    ours, theirs = (
        garage_lite.train(
            "ppo", prefix + "CartPole-v1", steps=1, out=tmp_path / name, console=False
        )
        for name, prefix in (("tensor", "garage_lite/"), ("python", ""))
    )
    assert ours.algo.settings() == theirs.algo.settings()
