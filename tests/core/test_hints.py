"""What a user reads after giving a setting that is unknown."""

import inspect

import pytest

import garage_lite
from garage_lite import algos, envs, multiagent, sampler
from garage_lite.agents import DQNAgent, PPOAgent
from garage_lite.core import ConfigError
from garage_lite.core.errors import unknown_name
from garage_lite.experiment import LocalRunner, MetaEvaluator, wrap_experiment
from garage_lite.np.policies import CategoricalCNNPolicy, GaussianMLPPolicy
from garage_lite.replay_buffer import ReplayBuffer


def refusal(function, name):
    with pytest.raises(ConfigError, match=f"Unknown .*'{name}'") as error:
        function(**{name: 1})
    return str(error.value)


@pytest.mark.parametrize(
    ("function", "theirs", "ours"),
    [
        (algos.PPO, "value_function", "baseline"),
        (algos.PPO, "gamma", "discount"),
        (algos.PPO, "actor_lr", "policy_lr"),
        (algos.PPO, "ent_coef", "entropy_weight"),
        (algos.SAC, "ent_coef", "temperature"),
        (algos.DDPG, "qf_lr", "value_lr"),
        (algos.DQN, "qf_lr", "lr"),
        (algos.DQN, "buffer_batch_size", "minibatch_size"),
        (algos.TD3, "qf", "qf1"),
        (algos.REPS, "epsilon", "max_kl"),
        (algos.ProMP, "num_inner_grad_steps", "inner_steps"),
        (GaussianMLPPolicy, "obs_dim", "env_spec"),
        (CategoricalCNNPolicy, "filter_dims", "kernel_sizes"),
        (ReplayBuffer, "capacity_in_transitions", "buffer_size"),
        (sampler.LocalSampler, "envs", "env"),
        (envs.MultiTaskEnv, "sample_strategy", "task_order"),
        (envs.VecStandardizeObservation, "constant_moments", "statistics"),
        (LocalRunner, "snapshot_config", "ctxt"),
        (LocalRunner().setup, "sampler_cls", "sampler"),
        (LocalRunner().train, "n_itr", "n_epochs"),
        (MetaEvaluator, "test_task_sampler", "tasks"),
        (garage_lite.train, "total_timesteps", "steps"),
        (PPOAgent, "obs_space", "state_size"),
        (multiagent.MCTSAgent, "mcts_budget", "budget"),
        (multiagent.Task.run_episode, "agent_vector", "agents"),
    ],
)
def test_another_librarys_name_gets_the_word_that_this_callable_takes(function, theirs, ours):
    assert f"Did you mean {ours!r}?" in refusal(function, theirs)
    assert ours in inspect.signature(function).parameters


@pytest.mark.parametrize(
    ("function", "name", "advice"),
    [
        (sampler.LocalSampler, "max_episode_length", "GymEnv(env, max_episode_length="),
        (sampler.EpsilonGreedy, "total_timesteps", "schedule"),
        (algos.PPO, "sampler", "runner.setup(algo, env, sampler="),
        (algos.PPO, "n_steps", "batch_size, is a setting of runner.train"),
        (algos.TRPO, "learning_rate", "lr, is a setting of A2C"),
        (algos.TRPO, "epsilon", "a setting of DQN"),
        (algos.BC, "batch_size", "runner.train"),
        (LocalRunner().setup, "batch_size", "a setting of runner.train"),
        (LocalRunner().train, "plot", "garage_lite.play"),
        (garage_lite.train, "gamma", "go in the dict config"),
        (wrap_experiment, "use_existing_dir", "resume=True"),
    ],
)
def test_a_setting_that_lives_elsewhere_is_sent_there(function, name, advice):
    message = refusal(function, name)
    assert advice in message
    assert "Did you mean" not in message


def test_an_algorithm_declares_whether_it_learns_only_from_a_dataset():
    assert algos.CQL.learns_only_offline
    assert not algos.BC.learns_only_offline


def test_only_garages_names_point_to_compat():
    assert "garage_lite.compat" in refusal(algos.PPO, "lr_clip_range")
    assert "garage_lite.compat" not in refusal(algos.PPO, "vf_coef")


def test_another_unit_is_pointed_out():
    assert "not rounds of sampling" in refusal(algos.DQN, "target_update_freq")
    assert "multiply by n_envs" in refusal(algos.DQN, "train_freq")


def test_an_unknown_keyword_is_still_a_type_error():
    with pytest.raises(TypeError, match="Did you mean 'eval_episodes'"):
        LocalRunner().setup(None, eval_episode=3)


@pytest.mark.parametrize("name", ["policy_foo", "value_clip", "colour", "x"])
def test_a_weak_look_alike_is_not_suggested(name):
    message = refusal(algos.PPO, name)
    assert "Did you mean" not in message
    assert "Choose from: auto_compile, baseline," in message


def test_a_value_gets_a_close_spelling_or_only_the_choices():
    assert "Did you mean 'tanh'?" in unknown_name("activation", "than", ["relu", "tanh"])
    assert "Did you mean 'relu'?" in unknown_name("activation", "rely", ["relu", "tanh"])
    assert unknown_name("activation", "swish", ["relu", "tanh"]) == (
        "Unknown activation 'swish'. Choose from: relu, tanh."
    )


@pytest.mark.torch
@pytest.mark.parametrize(
    ("algo", "name", "expected"),
    [
        ("ppo", "n_steps", r"Did you mean 'batch_size'\?.*multiply by n_envs"),
        ("ppo", "agent.gamma", r"Did you mean 'discount'\?"),
        ("reps", "epsilon", r"Did you mean 'max_kl'\?"),
        ("tnpg", "lr", r"'lr'\. It does not apply here: it is a setting of A2C"),
        ("ppo", "task_order", r"'task_order'\. It does not apply here: .* of MultiTaskEnv\."),
        ("TRPOMAML", "lr", r"Unknown algorithm 'TRPOMAML'\. Did you mean 'maml-trpo'\?"),
        ("droq", "lr", r"Did you mean 'sac'\? Set value_dropout=0\.01"),
        ("sac", "alpha", r"Did you mean 'temperature'\?"),
        ("sac", "dropout_rate", r"Did you mean 'value_dropout'\?"),
        ("cql", "alpha", r"Did you mean 'conservative_weight'\?"),
        ("iql", "temperature", r"Did you mean 'inverse_temperature'\?"),
    ],
)
def test_hints_for_a_config(tmp_path, algo, name, expected):
    with pytest.raises(ConfigError, match=expected):
        garage_lite.train(algo, "CartPole-v1", config={name: 1}, out=tmp_path / "run")


@pytest.mark.torch
def test_hints_for_an_agent_and_for_assignments():
    with pytest.raises(ConfigError, match="Did you mean 'min_buffer_size'"):
        DQNAgent(3, 2, backend="torch", warm_up=10)
    agent = DQNAgent(3, 2, backend="torch", buffer_size=10, min_buffer_size=5)
    with pytest.warns(UserWarning, match=r"Assign agent\.algo\.discount instead"):
        agent.gamma = 0.5
    with pytest.warns(UserWarning, match="Assign target_update_every instead.*env steps"):
        agent.algo.target_update_freq = 5
    assert agent.algo.discount == 0.99


@pytest.mark.torch
def test_a_setting_of_a_class_without_the_decorator_is_explained():
    class Forgetful(algos.SAC):
        cost: float = 0.1

    with pytest.raises(ConfigError, match="Forgetful declares it, but is not decorated"):
        garage_lite.train(Forgetful, "Pendulum-v1", backend="torch", config={"cost": 1.0})
