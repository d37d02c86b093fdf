"""garage's MAML and PEARL: steps worked out by hand, what an epoch collects, and resuming."""

import csv
import functools
import math

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import garage_lite
from garage_lite.compat import EpisodeBatch
from garage_lite.compat.envs import GymEnv, PointEnv, normalize
from garage_lite.compat.experiment import MetaEvaluator, SnapshotConfig
from garage_lite.compat.experiment.deterministic import set_seed
from garage_lite.compat.experiment.task_sampler import ConstructEnvsSampler, SetTaskSampler
from garage_lite.compat.np.baselines import ZeroBaseline
from garage_lite.compat.sampler import LocalSampler
from garage_lite.compat.trainer import Trainer
from garage_lite.core import ConfigError, tree

pytestmark = pytest.mark.torch


class Countdown(gymnasium.Env):
    """Ends after as many steps as its task says. The reward is the action that it got."""

    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Box(-0.1, 0.1, (1,))

    def __init__(self, task=4):
        self.task = task

    def sample_tasks(self, n_tasks):
        return [1, 3, 4][:n_tasks]

    def set_task(self, task):
        self.task = task

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        info = {"task_name": f"in_{self.task}"}
        return np.zeros(1, np.float32), float(action[0]), self.time == self.task, False, info


def countdown(env=None, task=None):
    return GymEnv(env or Countdown(), max_episode_length=4)


def point(goal=(1.0, 1.0)):
    return normalize(PointEnv(goal, max_episode_length=3), normalize_obs=True)


def make_maml(name, env, tasks, *, baseline=None, hidden_sizes=(), **arguments):
    from garage_lite.compat.torch import algos, policies, value_functions

    policy = policies.GaussianMLPPolicy(env.spec, hidden_sizes)
    baseline = baseline or value_functions.GaussianMLPValueFunction(env.spec, (4,))
    sampler = LocalSampler(policy, env, max_episode_length=env.spec.max_episode_length)
    return getattr(algos, name)(env, policy, baseline, sampler, tasks, **arguments)


def make_pearl(tasks, n_tasks=2, **arguments):
    from garage_lite.compat.torch.algos.pearl import PEARL, PEARLWorker
    from garage_lite.compat.torch.policies import TanhGaussianMLPPolicy
    from garage_lite.compat.torch.q_functions import ContinuousMLPQFunction

    updates = tasks.sample(n_tasks)
    env = updates[0]()
    seen = PEARL.augment_env_spec(env, 2)
    usual = {
        **{"meta_batch_size": 2, "batch_size": 4, "embedding_batch_size": 4},
        **{"num_steps_per_epoch": 2, "num_tasks_sample": 1, "num_test_tasks": 1},
        **{"num_initial_steps": 3, "num_steps_prior": 3, "num_extra_rl_steps_posterior": 6},
    }
    return PEARL(
        updates,
        TanhGaussianMLPPolicy(seen, hidden_sizes=(4,)),
        ContinuousMLPQFunction(seen, hidden_sizes=(4,)),
        ContinuousMLPQFunction(PEARL.get_env_spec(env, 2, "vf"), hidden_sizes=(4,)),
        LocalSampler(None, env, n_workers=1, worker_class=PEARLWorker),
        num_train_tasks=n_tasks,
        latent_dim=2,
        encoder_hidden_sizes=(4,),
        test_env_sampler=tasks,
        **{**usual, **arguments},
    )


def train(algo, folder, n_epochs=1, batch_size=6):
    trainer = Trainer(SnapshotConfig(str(folder), "all", 1))
    trainer.setup(algo, None)
    trainer.train(n_epochs, batch_size)
    return trainer


def rows_of(folder):
    with (folder / "progress.csv").open() as file:
        return [{k: float(v) for k, v in row.items() if v} for row in csv.DictReader(file)]


def one_step_episodes(spec, actions, rewards):
    paths = [
        {"observations": np.zeros((2, 1)), "actions": [[a]], "rewards": [r], "dones": [True]}
        | {"env_infos": {}, "agent_infos": {}}
        for a, r in zip(actions, rewards, strict=True)
    ]
    return EpisodeBatch.from_list(spec, paths)


@pytest.mark.parametrize(
    ("arguments", "mean", "log_std"),
    [
        # From N(0, 1), the gradients of log π(a) are a for the mean and a² - 1 for the log std.
        ({"center_adv": False}, 0.1 * (2 * 3 - 1 * 1) / 2, 0.1 * (3 * 3 + 0 * 1) / 2),
        ({}, 0.1 * (2 * 1 - 1 * -1) / 2, 0.1 * 3 / 2),
        ({"positive_adv": True}, 0.1 * (2 * 2) / 2, 0.1 * (3 * 2) / 2),
        ({"entropy_method": "regularized", "policy_ent_coeff": 2.0}, 0.15, 0.15 + 0.1 * 2),
    ],
)
def test_maml_adapts_a_copy_by_one_policy_gradient_step(arguments, mean, log_std):
    env = countdown()
    algo = make_maml("MAMLVPG", env, None, baseline=ZeroBaseline(env.spec), **arguments)
    episodes = one_step_episodes(env.spec, actions=[2.0, -1.0], rewards=[3.0, 1.0])
    _, info = algo.adapt_policy(algo.get_exploration_policy(), episodes).get_action(np.zeros(1))
    assert_allclose([info["mean"][0], info["log_std"][0]], [mean, log_std], atol=1e-5)
    assert algo.policy.get_action(np.zeros(1))[1]["mean"] == 0


def test_in_maml_each_task_plays_batch_size_steps_at_each_stage(tmp_path):
    # The sampler's env keeps its wrappers, since the task sampler's env is of its class.
    algo = make_maml("MAMLTRPO", countdown(), SetTaskSampler(Countdown), meta_batch_size=3)
    train(algo, tmp_path, batch_size=9)
    (row,) = rows_of(tmp_path)
    assert [row[f"in_{task}/NumEpisodes"] for task in (1, 3, 4)] == [9, 3, 3]
    assert row["TotalEnvSteps"] == 2 * (9 + 9 + 12)
    assert row["in_1/StdReturn"] > 0.1  # The actions were not clipped to the env's bounds.
    assert row["GaussianMLPPolicy/KLBefore"] == pytest.approx(0, abs=1e-6)
    assert 0 < row["GaussianMLPPolicy/KLAfter"] <= 0.01
    assert row["GaussianMLPPolicy/dLoss"] > 0


@pytest.mark.parametrize("name", ["MAMLVPG", "MAMLPPO"])
def test_the_outer_step_is_one_adam_step_up_the_reward(tmp_path, name):
    algo = make_maml(name, countdown(), None, meta_batch_size=1, outer_lr=0.02, inner_lr=1e-3)
    train(algo, tmp_path, batch_size=20)
    assert_allclose(algo.policy.get_action(np.zeros(1))[1]["mean"], 0.02, rtol=1e-3)


def test_maml_refuses_entropy_in_the_rewards():
    arguments = {"policy_ent_coeff": 0.1, "center_adv": False, "stop_entropy_gradient": True}
    with pytest.raises(ConfigError, match="entropy_method='max'"):
        make_maml("MAMLPPO", countdown(), None, entropy_method="max", **arguments)


def test_the_belief_is_the_product_of_each_transitions_gaussian():
    import torch

    from garage_lite.compat.torch.embeddings import MLPEncoder
    from garage_lite.compat.torch.policies import ContextConditionedPolicy

    encoder = MLPEncoder(input_dim=3, output_dim=2, hidden_sizes=())
    assert (encoder.spec.input_space.shape, encoder.output_dim) == ((3,), 2)
    weight, bias = encoder.parameters()
    with torch.no_grad():  # N(reward, 1) for each transition.
        weight.copy_(torch.tensor([[0.0, 0, 1], [0, 0, 0]]))
        bias.copy_(torch.tensor([0, math.log(math.e - 1)]))
    policy = ContextConditionedPolicy(1, encoder, None, True, False)
    policy.infer_posterior(torch.tensor([[[0.0, 0, 1], [0, 0, 3]], [[0, 0, 0], [0, 0, 0]]]))
    assert_allclose(policy.z_means.detach(), [[2], [0]], atol=1e-6)
    assert_allclose(policy.z_vars.detach(), [[0.5], [0.5]], rtol=1e-5)
    each = (0.5 - 1 - math.log(0.5)) / 2
    assert policy.compute_kl_div().item() == pytest.approx(2 * each + 2**2 / 2, rel=1e-5)
    policy.reset_belief()
    assert (policy.z_means.item(), policy.z_vars.item()) == (0, 1)


@pytest.mark.parametrize("use_next_obs", [False, True])
def test_pearl_adapts_with_the_posterior_that_it_trains(use_next_obs):
    from garage_lite.compat import obtain_evaluation_episodes

    tasks = SetTaskSampler(PointEnv, wrapper=lambda env, task: point(task["goal"]))
    algo = make_pearl(tasks, use_next_obs_in_context=use_next_obs)
    explorer = algo.get_exploration_policy()
    episodes = obtain_evaluation_episodes(explorer, point(), num_eps=2, deterministic=False)
    adapted = algo.adapt_policy(explorer, episodes)
    names = ("observations", "actions", "rewards", "next_observations")
    trained = algo.core.infer([{name: np.float32(getattr(episodes, name)) for name in names}])
    assert_allclose(adapted.z_means, trained.mean, rtol=1e-5)
    assert_allclose(adapted.z_vars, trained.std**2, rtol=1e-5)
    assert_array_equal(algo.get_exploration_policy().z_vars, [[1, 1]])


def test_an_evaluator_obeys_the_arguments_of_pearls_worker(tmp_path):
    from garage_lite.compat.torch.algos.pearl import PEARLWorker

    tasks = ConstructEnvsSampler([countdown])
    algo = make_pearl(tasks, n_tasks=1)
    arguments = {"deterministic": True, "accum_context": True}
    algo._evaluator = MetaEvaluator(
        test_task_sampler=tasks,
        n_exploration_eps=2,
        worker_class=PEARLWorker,
        worker_args=arguments,
    )
    train(algo, tmp_path)
    (episodes,) = algo.policy.context.numpy().reshape(1, 2 + 1, 4, 3)
    # An episode keeps its latent and sees one observation, so its mean action never changes.
    assert_array_equal(np.ptp(episodes[..., 1], axis=1), 0)
    assert_array_equal(episodes[..., 1], episodes[..., 2])


def test_pearl_collects_its_three_phases(tmp_path):
    tasks = ConstructEnvsSampler([countdown])
    steps = {"num_initial_steps": 20, "num_steps_prior": 5, "num_steps_posterior": 9}
    algo = make_pearl(tasks, n_tasks=1, num_extra_rl_steps_posterior=4, kl_lambda=0.5, **steps)
    train(algo, tmp_path)
    (row,) = rows_of(tmp_path)
    assert row["TotalEnvSteps"] == 20 + 8 + 12 + 4
    assert row["MetaTest/in_4/NumEpisodes"] == 1
    assert algo.core.kl_weight == 0.5 * 2
    context = algo.core.buffers.sample_contexts(np.array([0]), 999, np.random.default_rng(0))
    assert len(np.unique(context["rewards"])) == 8 + 12
    # What is stored is what the env got, beyond its bounds of ±0.1.
    assert_array_equal(context["actions"][..., 0], context["rewards"])
    assert np.abs(context["actions"]).max() > 0.1

    stored, observation = garage_lite.load_policy(tmp_path), np.float32([0.5])
    algo.policy.z = 0 * algo.policy.z
    expected = algo.policy.get_action(observation)[1]["mean"]
    assert_allclose(stored.get_action(observation, deterministic=True)[0], expected, atol=1e-6)


def test_after_a_move_pearl_still_trains_the_networks_that_it_was_given(tmp_path):
    algo = make_pearl(ConstructEnvsSampler([point]))
    algo.to("cpu")
    before = [next(network.parameters()).clone() for network in algo.networks]
    train(algo, tmp_path)
    for old, network in zip(before, algo.networks, strict=True):
        assert not old.equal(next(network.parameters()))


@pytest.mark.parametrize(
    "arguments",
    [{"policy_class": dict}, {"use_information_bottleneck": False}, {"num_steps_prior": 0}],
)
def test_pearl_refuses_by_name(arguments):
    with pytest.raises(ConfigError, match=next(iter(arguments))):
        make_pearl(SetTaskSampler(Countdown, wrapper=countdown), **arguments)


def maml_on_points():
    tasks = SetTaskSampler(PointEnv, wrapper=lambda env, task: point(task["goal"]))
    evaluator = MetaEvaluator(test_task_sampler=tasks, n_test_tasks=1, n_exploration_eps=2)
    return make_maml("MAMLPPO", point(), tasks, meta_batch_size=2, meta_evaluator=evaluator)


def pearl_on_points():
    goals = (1.0, 0.0), (0.0, 1.0)
    return make_pearl(ConstructEnvsSampler([functools.partial(point, goal) for goal in goals]))


@pytest.mark.parametrize("make", [maml_on_points, pearl_on_points])
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, make):
    set_seed(1)
    whole = train(make(), tmp_path / "whole", n_epochs=3)
    set_seed(2)
    resumed = Trainer(SnapshotConfig(str(tmp_path / "resumed"), "last", 1))
    resumed.restore(tmp_path / "whole", 0)
    resumed.resume()
    weights = [tree.leaves(dict(each._algo.policy.state_dict())) for each in (whole, resumed)]
    for ours, theirs in zip(*weights, strict=True):
        assert_array_equal(ours, theirs)
    last_rows = [rows_of(tmp_path / name)[-1] for name in ("whole", "resumed")]
    for column in ("AverageReturn", "MetaTest/Average/AverageReturn", "TotalEnvSteps"):
        assert last_rows[0][column] == last_rows[1][column]
