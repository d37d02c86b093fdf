import numpy as np

from garage_lite.envs import GymEnv
from garage_lite.experiment import evaluate, load_policy
from garage_lite.np.policies import CategoricalCNNPolicy, CategoricalMLPPolicy
from garage_lite.sampler import EvaluationSampler, LocalSampler
from tests.experiment.helpers import (
    assert_same_run,
    resume,
    rows,
    stored_weights,
    train,
    train_and_crash,
)
from tests.sampler.helpers import Frames

EVALUATED = {"eval_episodes": 3, "eval_gap": 1}


def test_it_repeats_and_changes_neither_policy_nor_env():
    env = GymEnv("CartPole-v1")
    env.reset(seed=1)
    policy = CategoricalMLPPolicy(env.spec, normalize_obs=True)
    twin_env, state = env.clone(), policy.get_state()
    returns = evaluate(policy, env, 5, deterministic=False, seed=2)
    assert returns.shape == (5,)
    np.testing.assert_array_equal(returns, evaluate(policy, env, 5, deterministic=False, seed=2))
    assert list(returns) != list(evaluate(policy, env, 5, deterministic=False, seed=3))
    np.testing.assert_equal(policy.get_state(), state)
    np.testing.assert_array_equal(env.step(0).observation, twin_env.step(0).observation)


def test_the_best_policy_is_that_of_the_best_evaluation(tmp_path, unbroken):
    weights = []
    note = [lambda runner: weights.append(runner.policy.get_param_values())]
    train(tmp_path, callbacks=note, **EVALUATED)
    scores = [float(row["Evaluation/AverageReturn"]) for row in rows(tmp_path)]
    best = max(range(len(scores)), key=lambda epoch: (scores[epoch], epoch))
    assert best < len(scores) - 1
    np.testing.assert_array_equal(
        load_policy(tmp_path, best=True).get_param_values(), weights[best]
    )
    np.testing.assert_array_equal(stored_weights(tmp_path), stored_weights(unbroken))


def test_evaluations_and_the_best_policy_resume(tmp_path):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    train(whole, **EVALUATED)
    train_and_crash(broken, epoch=6, **EVALUATED)
    resume(broken)
    assert_same_run(broken, whole)
    np.testing.assert_array_equal(*(stored_weights(run, best=True) for run in (broken, whole)))


def test_a_cnn_is_evaluated_on_as_many_envs_as_it_trains_on():
    class Noting(CategoricalCNNPolicy):
        def act(self, observations, *args, **kwargs):
            sizes.add(len(observations))
            return super().act(observations, *args, **kwargs)

    sizes, sampler = set(), LocalSampler(GymEnv(Frames(), is_image=True), n_envs=3)
    scores = EvaluationSampler(trained_on=sampler).play(Noting(sampler.spec), 7)
    assert (len(scores), sizes) == (7, {3})
