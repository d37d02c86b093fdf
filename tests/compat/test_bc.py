import csv

import numpy as np
import pytest

from garage_lite.compat import Trainer, obtain_evaluation_episodes
from garage_lite.compat.envs import PointEnv
from garage_lite.compat.experiment import SnapshotConfig, Snapshotter
from garage_lite.compat.experiment.deterministic import set_seed
from garage_lite.compat.np.policies import Policy
from garage_lite.compat.sampler import LocalSampler
from garage_lite.core import ConfigError

pytestmark = pytest.mark.torch

#: Beyond the bounds of the actions, which garage does not clip before learning.
PUSH = np.array([0.5, -0.5])


class Pusher(Policy):
    def get_action(self, observation):
        return PUSH, {}

    def get_actions(self, observations):
        return [PUSH] * len(observations), {}

    def get_param_values(self):
        return ()


def point():
    return PointEnv(max_episode_length=2)


def recordings():
    return [obtain_evaluation_episodes(Pusher(), point(), num_eps=n) for n in (1, 2, 3)]


def trainer_for(folder, source, policy_class="GaussianMLPPolicy", **settings):
    import torch

    from garage_lite.compat.torch import algos, policies

    set_seed(0)
    env, zeros = point(), torch.nn.init.zeros_
    learner = getattr(policies, policy_class)(env.spec, hidden_sizes=[4], output_w_init=zeros)
    is_expert = isinstance(source, Pusher)
    sampler = LocalSampler(source, env, max_episode_length=2, n_workers=1) if is_expert else None
    algo = algos.BC(env.spec, learner, batch_size=8, source=source, sampler=sampler, **settings)
    trainer = Trainer(SnapshotConfig(str(folder), "last", 1))
    trainer.setup(algo, env)
    return trainer, learner


def column(folder, name):
    with open(folder / "progress.csv") as file:
        return [float(row[name]) for row in csv.DictReader(file)]


@pytest.mark.parametrize(
    ("policy_class", "loss", "expected"),
    [
        ("GaussianMLPPolicy", "log_prob", np.log(2 * np.pi) + 0.25),
        ("DeterministicMLPPolicy", "mse", 0.25),
    ],
)
def test_the_first_loss_by_hand(tmp_path, policy_class, loss, expected):
    settings = {"loss": loss, "minibatches_per_epoch": 1, "name": "Copy"}
    trainer_for(tmp_path, Pusher(), policy_class, **settings)[0].train(1, batch_size=6)
    assert column(tmp_path, "Copy/MeanLoss") == pytest.approx([expected])
    assert column(tmp_path, "Expert/NumEpisodes") == [3]
    assert column(tmp_path, "Evaluation/NumEpisodes") == [100]


@pytest.mark.parametrize("kind", [list, iter])
def test_each_minibatch_of_the_recordings_is_one_step_of_the_optimizer(tmp_path, kind):
    import torch

    optimizer = torch.optim.SGD, {"lr": 0.5}
    settings = {"loss": "mse", "minibatches_per_epoch": 3, "policy_optimizer": optimizer}
    trainer, learner = trainer_for(
        tmp_path, kind(recordings()), "DeterministicMLPPolicy", **settings
    )
    with torch.no_grad():
        for parameter in learner.parameters():
            parameter.zero_()
    trainer.train(2)
    # Only the bias learns, and each step halves its error.
    assert learner.get_action(np.zeros(3))[0] == pytest.approx(PUSH * (1 - 0.5**6))


@pytest.mark.parametrize("make_source", [Pusher, recordings])
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, make_source):
    settings = {"loss": "mse", "minibatches_per_epoch": 2}
    trainer, learner = trainer_for(tmp_path / "a", make_source(), **settings)
    trainer.train(2, batch_size=6)
    trainer_for(tmp_path / "b", make_source(), **settings)[0].train(1, batch_size=6)
    resumed = Trainer(SnapshotConfig(str(tmp_path / "b"), "last", 1))
    resumed.restore(tmp_path / "b")
    resumed.resume(n_epochs=2)
    found = Snapshotter().load(str(tmp_path / "b"))["algo"].learner
    assert (found.to_core().get_param_values() == learner.to_core().get_param_values()).all()
    for name in ("BC/MeanLoss", "Evaluation/AverageReturn"):
        assert column(tmp_path / "a", name) == column(tmp_path / "b", name)


def test_wrong_arguments_are_named(tmp_path):
    with pytest.raises(ConfigError, match="source=None"):
        trainer_for(tmp_path, None)
    with pytest.raises(ConfigError, match="loss='l1'"):
        trainer_for(tmp_path, Pusher(), loss="l1")
    with pytest.raises(ConfigError, match="has no steps"):
        trainer_for(tmp_path, [])[0].train(1)
