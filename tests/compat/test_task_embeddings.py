import importlib
import types

import numpy as np
import pytest

import garage_lite
from garage_lite.compat.envs import MultiEnvWrapper, PointEnv
from garage_lite.compat.envs.multi_env_wrapper import round_robin_strategy
from garage_lite.compat.experiment import SnapshotConfig
from garage_lite.compat.experiment.deterministic import set_seed
from garage_lite.compat.np.baselines import LinearMultiFeatureBaseline
from garage_lite.compat.sampler import LocalSampler
from garage_lite.compat.trainer import TFTrainer
from garage_lite.core import ConfigError


def two_goals():
    envs = [PointEnv(goal, max_episode_length=5) for goal in ((1, 0), (-1, 0))]
    return MultiEnvWrapper(envs, round_robin_strategy, mode="vanilla")


class Watching(LinearMultiFeatureBaseline):
    def fit(self, paths):
        self.paths = paths
        super().fit(paths)


def make_parts(**options):
    algos, te, embeddings, policies = (
        importlib.import_module(f"garage_lite.compat.tf.{name}")
        for name in ("algos", "algos.te", "embeddings", "policies")
    )
    set_seed(0)
    env, small = two_goals(), {"hidden_sizes": ()}
    encoder = embeddings.GaussianMLPEncoder(
        algos.TEPPO.get_encoder_spec(env.task_space, 1), **small
    )
    inference = embeddings.GaussianMLPEncoder(algos.TEPPO.get_infer_spec(env.spec, 1, 2), **small)
    policy = policies.GaussianMLPTaskEmbeddingPolicy(env.spec, encoder, **small)
    baseline = Watching(env.spec, ["observations", "tasks", "latents"])
    sampler = LocalSampler(
        policy, env, max_episode_length=5, n_workers=1, worker_class=te.TaskEmbeddingWorker
    )
    algo = algos.TEPPO(env.spec, policy, baseline, sampler, inference=inference, **options)
    return types.SimpleNamespace(
        env=env, policy=policy, baseline=baseline, sampler=sampler, algo=algo
    )


def test_the_multi_feature_baseline_fits_squares_of_its_features():
    latents = np.linspace(-2, 2, 9)[:, None]
    path = {"observations": np.zeros((9, 3)), "latents": latents}
    baseline = LinearMultiFeatureBaseline(two_goals().spec, ["latents"])
    assert not baseline.predict(path).any()
    baseline.fit([{**path, "returns": 3 * latents[:, 0] ** 2 + 1}])
    np.testing.assert_allclose(baseline.get_param_values(), [0, 3, 1], atol=1e-4)
    with pytest.raises(ConfigError, match="latents"):
        baseline.predict({"observations": np.zeros((9, 3))})


@pytest.mark.tf
def test_each_episode_acts_on_one_latent_of_its_task():
    parts = make_parts()
    policy = parts.policy
    batch = parts.sampler.obtain_samples(0, 20, None)
    assert batch.observations.shape == (20, 3)
    ids, infos = batch.env_infos["task_onehot"], batch.agent_infos
    np.testing.assert_array_equal(ids.argmax(1), batch.env_infos["task_id"])
    assert ids.any(0).all()
    assert len(np.unique(infos["latent"])) == len(batch.lengths) == 4
    np.testing.assert_allclose(infos["latent_mean"], policy.encoder.get_latents(ids)[1]["mean"])
    _, expected = policy.get_actions_given_latents(batch.observations, infos["latent"])
    np.testing.assert_allclose(infos["mean"], expected["mean"], atol=1e-6)
    assert np.abs(batch.actions).max() > parts.env.action_space.high.max()  # Not clipped.
    augmented = np.concatenate([batch.observations[0], ids[0]])
    assert policy.get_action(augmented)[0].shape == (2,)


@pytest.mark.tf
def test_a_resumed_run_equals_an_unbroken_one(tmp_path):
    parts = make_parts(use_softplus_entropy=True, inference_ce_coeff=0.5, policy_ent_coeff=0.0)
    trainer = TFTrainer(SnapshotConfig(str(tmp_path / "whole"), "all", 1))
    trainer.setup(parts.algo, parts.env)
    first = parts.policy.encoder.get_param_values()
    trainer.train(2, 20)
    assert not np.array_equal(parts.policy.encoder.get_param_values(), first)

    # The baseline saw the latents that acted, and a last reward that holds only a penalty more.
    episodes, paths = trainer.step_episode, parts.baseline.paths
    latents = np.concatenate([path["latents"] for path in paths])
    np.testing.assert_allclose(latents, episodes.agent_infos["latent"], atol=1e-5)
    penalties = np.array([p["rewards"][-1] for p in paths]) - episodes.rewards[4::5]
    assert ((-0.5 * np.logaddexp(0, 3) - 1e-6 <= penalties) & (penalties < 0)).all()
    assert [p["returns"][-1] for p in paths] == pytest.approx([p["rewards"][-1] for p in paths])

    resumed = TFTrainer(SnapshotConfig(str(tmp_path / "resumed"), "last", 1))
    resumed.restore(tmp_path / "whole", 0)
    resumed.resume()
    weights = parts.policy.get_param_values()
    np.testing.assert_array_equal(resumed._algo.policy.get_param_values(), weights)
    np.testing.assert_array_equal(
        garage_lite.load_policy(tmp_path / "whole").get_param_values(), weights
    )


@pytest.mark.tf
def test_teppo_needs_its_worker():
    parts = make_parts()
    parts.algo._sampler = LocalSampler(parts.policy, parts.env, max_episode_length=5)
    trainer = TFTrainer(None)
    trainer.setup(parts.algo, parts.env)
    with pytest.raises(ConfigError, match="TaskEmbeddingWorker"):
        trainer.train(1, 20)
