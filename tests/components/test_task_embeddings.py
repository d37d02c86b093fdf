"""How a `TaskEmbeddingPolicy` acts: by itself, in samplers, and after it is stored."""

import functools

import numpy as np
import pytest

from garage_lite import EnvSpec, export, load_policy, spaces
from garage_lite.algos import TEPPO
from garage_lite.core import ConfigError, tree
from garage_lite.core.backend import backend_module, get_backend
from garage_lite.envs import GymEnv, MultiTaskEnv, PointEnv
from garage_lite.experiment import save_policy
from garage_lite.sampler import LocalSampler, MultiprocessingSampler
from garage_lite.testing import NoiseEnv
from tests.components.helpers import COPIERS, IMAGE, MIXED, VECTOR, assert_close, build, samples

POINTS = [functools.partial(PointEnv, goal, max_episode_length=3) for goal in ((1, 0), (-1, 0))]
SEEN = np.float32([0.1, 0.2, 0.3])
FIRST, SECOND = np.r_[SEEN, 1, 0], np.r_[SEEN, 0, 1]


def points():
    return GymEnv(MultiTaskEnv(POINTS, one_hot=True))


def policy_for(backend, spec=None, skill="GaussianMLPPolicy"):
    spec = spec or points().spec
    specs = TEPPO.specs_for(spec, 2)
    ids, latents = specs.encoder.observation_space, specs.encoder.action_space
    return backend_module(backend.name, "task_embeddings").TaskEmbeddingPolicy(
        spec,
        build(backend, skill, specs.skill.observation_space, spec.action_space),
        build(backend, "GaussianMLPPolicy", ids, latents),
    )


def mean_action(policy, observation):
    policy.reset()
    return policy.get_action(observation, deterministic=True)[1]["mean"]


def test_a_latent_is_held_until_its_episode_is_reset(any_backend):
    policy = policy_for(any_backend)
    first, again = (policy.get_actions([FIRST, FIRST])[1]["latent"] for _ in range(2))
    assert (first == again).all()
    assert (first[0] != first[1]).all()
    policy.reset([True, False])
    after = policy.get_actions([FIRST, FIRST])[1]["latent"]
    assert (after == first).all(axis=1).tolist() == [False, True]


def test_latents_are_drawn_from_the_encoder():
    policy = policy_for(get_backend("np"))
    policy.encoder.log_std[:] = np.log([0.1, 0.3])
    latents = policy.get_actions([SECOND] * 2000)[1]["latent"]
    np.testing.assert_allclose(latents.mean(axis=0), policy.embedding(1), atol=0.03)
    np.testing.assert_allclose(latents.std(axis=0), [0.1, 0.3], rtol=0.1)


def test_the_id_acts_only_through_the_latent(any_backend):
    policy = policy_for(any_backend)
    assert not np.allclose(mean_action(policy, FIRST), mean_action(policy, SECOND))
    policy.reset()
    drawn, held = (policy.get_action(observation)[1] for observation in (FIRST, SECOND))
    assert_close(held["mean"], drawn["mean"])
    assert_close(mean_action(policy.with_latent(drawn["latent"]), SEEN), drawn["mean"])


@pytest.mark.parametrize(
    "space",
    [VECTOR, IMAGE, MIXED, spaces.Discrete(3), spaces.Dict(observation=VECTOR)],
    ids=["vector", "image", "mixed", "discrete", "dict"],
)
def test_an_embedding_acts_on_the_bare_env_as_its_task_does(any_backend, space):
    bare = GymEnv(NoiseEnv(space, VECTOR))
    env = GymEnv(MultiTaskEnv([bare, NoiseEnv(space, VECTOR)], one_hot=True))
    skill = "GaussianCNNPolicy" if space is IMAGE else "GaussianMLPPolicy"
    policy, (seen, info) = policy_for(any_backend, env.spec, skill), env.reset()
    fixed = policy.with_latent(policy.embedding(info["task_id"]))
    assert fixed.observation_space == bare.spec.observation_space
    own = tree.index(policy.without_id(env.spec.observation_space.batch([seen])), 0)
    assert_close(mean_action(fixed, own), mean_action(policy, seen))
    assert len(fixed.get_actions(samples(space, 3))[0]) == 3


@pytest.mark.parametrize("is_added_later", [False, True])
def test_action_masks_are_obeyed(any_backend, is_added_later):
    seen = {"action_mask": np.eye(3), "observation": np.tile(SEEN, (3, 1))}
    parts = {"action_mask": spaces.MultiBinary(3), "observation": VECTOR}
    if is_added_later:
        with_id = {**seen, "observation": np.tile(FIRST, (3, 1))}
        parts["observation"] = points().spec.observation_space
    else:
        with_id = {**seen, "task_id": np.eye(2)[[0, 1, 0]]}
        parts["task_id"] = spaces.Box(0, 1, (2,))
    spec = EnvSpec(spaces.Dict(parts), spaces.Discrete(3))
    policy = policy_for(any_backend, spec, "CategoricalMLPPolicy")
    assert policy.get_actions(with_id)[0].tolist() == [0, 1, 2]
    assert policy.with_latent([0, 0]).get_actions(seen)[0].tolist() == [0, 1, 2]


@pytest.mark.parametrize("cls", [LocalSampler, MultiprocessingSampler])
def test_batches_keep_the_latent_that_acted_even_after_the_encoder_moved(cls):
    policy = policy_for(get_backend("np"))
    policy.skill.log_std[:] = -20  # So an action shows the latent that it came from.
    with cls(points(), n_envs=2, **{} if cls is LocalSampler else {"n_workers": 2}) as sampler:
        first = sampler.obtain_steps(policy, 4)
        policy.encoder.output_bias[:] += 1
        second = sampler.obtain_steps(policy, 8, infos=["task_id"])
    assert (set(second.env_infos), set(second.agent_infos)) == ({"task_id"}, {"latent"})
    latents = np.concatenate([each.agent_infos["latent"] for each in (first, second)])
    is_new = (np.diff(latents, axis=0) != 0).any(axis=-1)
    assert is_new.T.tolist() == [[False, False, True, False, False]] * 2
    assert_close(second.actions, policy(second.observations, latents[2:]).mean, 1e-4)


def test_it_and_its_fixed_policies_are_stored_without_code(any_backend, tmp_path):
    policy = policy_for(any_backend)
    for original, seen in ((policy, SECOND), (policy.with_latent([0.5, -1]), SEEN)):
        save_policy(original, tmp_path / "policy.safetensors")
        copies = [load_policy(tmp_path / "policy.safetensors", name) for name in (None, "np")]
        for copy in [*copies, *(copier(original) for copier in COPIERS.values())]:
            assert_close(mean_action(copy, seen), mean_action(original, seen))


def test_samplers_act_with_a_fixed_policy(any_backend):
    fixed = policy_for(any_backend).with_latent([0.5, -1])
    any_backend.assign(fixed.skill.log_std, np.float32([-20, -20]))
    with LocalSampler(POINTS[0]) as sampler:
        steps = sampler.obtain_steps(fixed, 100)  # Enough for it to record its NumPy calls.
    means = fixed.get_actions(steps.observations[:, 0])[1]["mean"]
    assert_close(steps.actions[:, 0], means, 1e-4)


def test_a_fixed_policy_can_be_exported(tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    fixed, seen = policy_for(get_backend("np")).with_latent([0.1, -0.1]), np.stack([SEEN, -SEEN])
    fixed.skill.output_kernel[:] /= 100  # Within the bounds.
    export(fixed, tmp_path / "policy.onnx")
    (actions,) = runtime.InferenceSession(tmp_path / "policy.onnx").run(None, {"observation": seen})
    assert_close(actions, fixed.get_actions(seen, deterministic=True)[0])


@pytest.mark.parametrize("latent", [[1.0], [[1, 2]], [0, np.nan], "ab"])
def test_an_unfit_latent_is_refused(latent):
    with pytest.raises(ConfigError, match="latent"):
        policy_for(get_backend("np")).with_latent(latent)


@pytest.mark.parametrize("task", [-1, 2, 0.5, "0"])
def test_an_unknown_task_is_refused(task):
    with pytest.raises(ConfigError, match="from 0 to 1"):
        policy_for(get_backend("np")).embedding(task)


def test_unfit_networks_are_refused(any_backend):
    policy = policy_for(any_backend)
    spec, plain = policy.env_spec, build(any_backend, "GaussianMLPPolicy")
    with pytest.raises(ConfigError, match="The skill was built for"):
        type(policy)(spec, plain, policy.encoder)
    with pytest.raises(ConfigError, match="encoder must be a GaussianMLPPolicy"):
        type(policy)(spec, policy.skill, build(any_backend, "TanhGaussianMLPPolicy"))
    with pytest.raises(ConfigError, match="needs the one-hot id"):
        TEPPO.specs_for(EnvSpec(IMAGE, VECTOR), 2)
