import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import garage_lite
from garage_lite import EnvSpec, spaces
from garage_lite.algos import DQN
from garage_lite.core import ConfigError, set_seed
from garage_lite.recipes import make_algorithm
from tests.algos.off_policy.helpers import ONE_UPDATE, assign, linear, metrics_after, q_learner
from tests.replay_buffer.helpers import SCALAR, SPEC, episode

QF = "DiscreteMLPQFunction"


@pytest.mark.parametrize(("name", "double", "target"), [("DQN", False, 10), ("Rainbow", True, 5.5)])
def test_the_huber_loss_towards_the_target_network(backend, name, double, target):
    """In the next state the target network sees (10, 5), and the online one (2, 3)."""
    spec = EnvSpec(SCALAR, spaces.Discrete(2, start=1))
    algo = q_learner(name, linear(backend, QF, spec, [10, 5]), double=double, buffer_size=1)
    assign(algo.qf, output_kernel=[0, 3], output_bias=[2, 0])
    cut_off = metrics_after(algo, episode([1], actions=[1], timeout=True))
    assert (cut_off["AverageQ"], cut_off["Loss"]) == pytest.approx((2, target - 2 - 0.5))
    terminal = metrics_after(algo, episode([1], actions=[1], terminal=True))
    assert terminal["Loss"] == pytest.approx(0.5)


def test_only_the_action_taken_moves_towards_its_target(backend):
    algo = q_learner("DQN", linear(backend, QF, SPEC, [10, 5]), lr=0.1)
    algo.learn(episode([1], actions=[1]))
    assert_allclose(algo.qf.get_param_values(), [10, 5, 0, 0.1], atol=1e-6)
    assert_allclose(algo.target_qf.get_param_values(), [10, 5, 0, 0])


def test_an_n_step_target(backend):
    """Rewards (1, 2, 3) sum to 5.23, 4.7 and 3, and the state after them is worth 30."""
    settings = {"n_steps": 3, "min_buffer_size": 3, "minibatch_size": 3, "prioritized": True}
    algo = q_learner("DQN", linear(backend, QF, SPEC, [10, 0]), **settings)
    targets = np.array([5.23 + 0.729 * 30, 4.7 + 0.81 * 30, 3 + 0.9 * 30])
    loss = metrics_after(algo, episode([1, 2, 3], actions=[1, 1, 1]))["Loss"]
    assert loss == pytest.approx(targets.mean() - 0.5)


@pytest.mark.parametrize(
    ("double", "projected"),
    [(False, [0.03, 0.15, 0.32, 0.32, 0.18]), (True, [0.12, 0.4, 0.255, 0.135, 0.09])],
)
def test_rainbows_cross_entropy_to_the_projected_target(backend, double, projected):
    """The target network prefers action 0, and the online one action 1."""
    lagging = np.log([[0.1, 0.2, 0.4, 0.2, 0.1], [0.4, 0.3, 0.15, 0.1, 0.05]])
    online = np.log([[0.5, 0.2, 0.15, 0.1, 0.05], [0.2] * 5])
    qf = linear(backend, QF, SPEC, bias=lagging.ravel(), n_atoms=5, v_min=-2, v_max=2)
    algo = q_learner("Rainbow", qf, double=double)
    assign(qf, output_bias=online.ravel())
    metrics = metrics_after(algo, episode([0.5]))
    assert metrics["Loss"] == pytest.approx(-online[0] @ projected, rel=1e-5)
    assert metrics["AverageQ"] == pytest.approx(-1, rel=1e-5)


def test_qrdqns_loss_towards_the_action_with_the_best_mean(backend):
    """The targets 1 + (0, 4) / 2 miss the quantile 0 by (1, 3), and the quantile 2 by (-1, 1)."""
    qf = linear(backend, QF, SPEC, bias=[-9, 9, 0, 4], n_quantiles=2)
    algo = q_learner("QRDQN", qf, discount=0.5)
    assign(qf, output_bias=[0, 2, 0, 0])
    metrics = metrics_after(algo, episode([1]))
    assert metrics["Loss"] == pytest.approx(0.25 * (0.5 + 2.5) / 2 + (0.25 + 0.75) * 0.5 / 2)
    assert metrics["AverageQ"] == pytest.approx(1)


def test_noisy_layers_learn_their_noise_from_a_new_draw_at_each_update(backend):
    algo = q_learner("Rainbow", linear(backend, QF, SPEC, noisy=True), buffer_size=1)
    first, second = (metrics_after(algo, episode([1]))["AverageQ"] for _ in range(2))
    assert first != second
    algo.lr = 0.1
    algo.learn(episode([1]))
    sigmas = backend.numpy(algo.qf.named_variables()["output_bias_sigma"])
    assert (sigmas != 0.5).tolist() == [True, False]


PARTS_OFF = {
    "double": False,
    "prioritized": False,
    "n_steps": 1,
    "dueling": False,
    "noisy": False,
    "n_atoms": None,
}
TINY = {"hidden_sizes": (4,), "compile": False, "min_buffer_size": 8, "minibatch_size": 8}


def parts_on(algo):
    return {
        "double": algo.double,
        "prioritized": algo.buffer.sample(1).weights is not None,
        "n_steps": algo.n_steps > 1,
        "dueling": "state_value_bias" in algo.qf.named_variables(),
        "noisy": algo.qf.noise_size > 0,
        "n_atoms": len(algo.qf.atoms) > 0,
    }


@pytest.mark.parametrize("part", PARTS_OFF)
def test_train_switches_each_part_of_rainbow_off(backend_name, part, tmp_path):
    config = {**TINY, part: PARTS_OFF[part], "train_every": 8, "gradient_steps": 1}
    config.update(batch_size=16, eval_episodes=0, n_threads=1)
    options = {"backend": backend_name, "steps": 16, "seed": 1, "console": False}
    algo = garage_lite.train("rainbow", "CartPole-v1", out=tmp_path, config=config, **options).algo
    assert parts_on(algo) == {name: name != part for name in PARTS_OFF}
    assert algo.optimizer.steps == 2
    assert algo.exploration(0.0).epsilon == (part == "noisy")
    assert json.loads((tmp_path / "config.json").read_text())[part] == PARTS_OFF[part]


def test_rainbow_without_its_six_parts_is_dqn(backend_name):
    def weights(name):
        set_seed(1)
        config = {**TINY, **PARTS_OFF, "lr": 0.01, "adam_epsilon": 1e-8}
        config["layer_normalization"] = False  # The two presets differ in it.
        algo = make_algorithm(name, SPEC, backend=backend_name, config=config)
        algo.learn(episode(range(20)))
        assert algo.optimizer.steps == 4
        return algo.qf.get_param_values()

    assert_array_equal(weights("rainbow"), weights("dqn"))


@pytest.mark.parametrize(
    ("name", "head", "message"),
    [
        ("DQN", {"n_atoms": 5}, "needs Rainbow"),
        ("DQN", {"n_quantiles": 5}, "QRDQN"),
        ("Rainbow", {"n_quantiles": 5}, "needs QRDQN"),
        ("QRDQN", {}, "needs a Q-function with n_quantiles"),
    ],
)
def test_a_q_function_of_the_wrong_kind_is_refused(backend, name, head, message):
    with pytest.raises(ConfigError, match=message):
        q_learner(name, linear(backend, QF, SPEC, **head))


def test_the_policy_must_be_greedy_in_the_q_function(backend):
    with pytest.raises(ConfigError, match="the one that its policy uses"):
        DQN(SPEC, q_learner("DQN", linear(backend, QF, SPEC)).policy, linear(backend, QF, SPEC))
    with pytest.raises(ConfigError, match="must be a DiscreteQFArgmaxPolicy"):
        DQN(SPEC, linear(backend, "CategoricalMLPPolicy", SPEC), **ONE_UPDATE)
