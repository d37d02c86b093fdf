import json
import pickle
import zipfile

import numpy as np
import pytest

from garage_lite import EnvSpec, load_policy, spaces
from garage_lite.core import NonFiniteError, StorageError, blueprint
from garage_lite.core.backend import backend_module
from garage_lite.envs import GymEnv
from garage_lite.experiment import save_policy
from garage_lite.experiment.files import container
from garage_lite.experiment.files.encoding import Encoder
from garage_lite.np.policies import GaussianMLPPolicy
from tests.experiment.helpers import rewrite, run_python

SPEC = EnvSpec(spaces.Box(-np.inf, np.inf, (3,)), spaces.Box(10, 20, (2,)))
OBSERVATIONS = np.random.default_rng(0).normal(1000, 2, (20, 3)).astype(np.float32)


def make_policy(backend="np", **options):
    cls = backend_module(backend, "policies").TanhGaussianMLPPolicy
    policy = cls(SPEC, hidden_sizes=(4,), normalize_obs=True, output_w_init="orthogonal", **options)
    policy.update_obs_statistics(OBSERVATIONS)
    return policy


def actions(policy):
    return policy.get_actions(OBSERVATIONS, deterministic=True)[0]


@pytest.fixture
def file(tmp_path):
    return tmp_path / "policy.safetensors"


@pytest.fixture
def no_unpickling(monkeypatch):
    def refuse(*args, **kwargs):
        raise RuntimeError("Something was unpickled.")

    for name in ("pickle.loads", "pickle.load", "pickle.Unpickler", "cloudpickle.loads"):
        monkeypatch.setattr(name, refuse)


def test_it_opens_on_any_back_end_without_unpickling(file, any_backend, no_unpickling):
    for first, second in (("np", any_backend.name), (any_backend.name, "np")):
        policy = make_policy(first)
        save_policy(policy, file)
        assert type(load_policy(file)) is type(policy)
        loaded = load_policy(file.parent, backend=second)
        assert loaded.backend_name == second
        np.testing.assert_array_equal(loaded.get_param_values(), policy.get_param_values())
        np.testing.assert_allclose(actions(loaded), actions(policy), atol=1e-4)


@pytest.mark.both
@pytest.mark.parametrize(("first", "second"), [("torch", "tf"), ("tf", "torch")])
def test_it_opens_on_the_other_framework(file, first, second):
    policy = make_policy(first)
    save_policy(policy, file)
    loaded = load_policy(file, second)
    assert loaded.backend_name == second
    np.testing.assert_allclose(actions(loaded), actions(policy), atol=1e-4)


ACTS = """
import json, sys, garage_lite

policy = garage_lite.load_policy(sys.argv[1], "np")
print(policy.get_actions(json.loads(sys.argv[2]), deterministic=True)[0].tolist())
assert not {"torch", "tensorflow"} & set(sys.modules)
"""


def test_statistics_and_bounds_reach_a_process_with_no_framework(file, any_backend):
    policy = make_policy(any_backend.name)
    save_policy(policy, file)
    found = np.array(json.loads(run_python(ACTS, file, OBSERVATIONS.tolist())))
    np.testing.assert_allclose(found, actions(policy), atol=1e-4)
    assert 10 < found.min() < found.max() - 0.5 < 19.5


class Subclass(GaussianMLPPolicy):
    def forward(self, observations):
        return super().forward(observations / 1000)


class Wrapping:
    def __init__(self):
        self.get_actions = make_policy().get_actions


WITH_CODE = {
    "subclass": lambda: Subclass(SPEC),
    "function": lambda: make_policy(hidden_nonlinearity=lambda x: x / 2),
    "own object": Wrapping,
}


@pytest.mark.parametrize("kind", WITH_CODE)
def test_code_runs_only_if_it_is_allowed(file, kind, request):
    policy = WITH_CODE[kind]()
    save_policy(policy, file)
    np.testing.assert_array_equal(actions(load_policy(file, allow_pickle=True)), actions(policy))
    with pytest.raises(StorageError, match="cannot open on tf"):
        load_policy(file, "tf", allow_pickle=True)
    request.getfixturevalue("no_unpickling")
    with pytest.raises(StorageError, match="allow_pickle=True"):
        load_policy(file)


def test_a_file_that_holds_an_env_in_place_of_a_policy_unpickles_nothing(file, request):
    env, encoder = GymEnv("CartPole-v1"), Encoder()
    fields = {"policy": env, "state": env.get_state(), "backend": None, "obstacle": None}
    container.write(file, "policy", encoder.encode(fields, ""), encoder)
    request.getfixturevalue("no_unpickling")
    with pytest.raises(StorageError, match="does not belong"):
        load_policy(file)


@pytest.mark.parametrize("name", ["collections.OrderedDict", "garage_lite.np.policies.Newer"])
def test_only_this_librarys_classes_are_built(file, name):
    save_policy(make_policy(), file)
    rewrite(file, replace=("garage_lite.np.policies.TanhGaussianMLPPolicy", name))
    with pytest.raises(StorageError, match="not a class of this garage_lite"):
        load_policy(file)


def test_a_newer_file_is_refused(file):
    save_policy(make_policy(), file)
    rewrite(file, version=2)
    with pytest.raises(StorageError, match=r"format version 2.*upgrade"):
        load_policy(file)


def test_a_newer_pickle_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(blueprint, "PICKLE_VERSION", 2)
        data = pickle.dumps(make_policy())
    with pytest.raises(StorageError, match=r"format version 2.*upgrade"):
        pickle.loads(data)


def test_missing_and_damaged_files_are_explained(file, unbroken):
    with pytest.raises(StorageError, match="no policy at"):
        load_policy(file.parent)
    with pytest.raises(StorageError, match="eval_episodes"):
        load_policy(unbroken, best=True)
    with pytest.raises(StorageError, match="not a garage_lite policy"):
        load_policy(next(unbroken.glob("snapshots/*")))
    save_policy(make_policy(), file)
    file.write_bytes(file.read_bytes()[:-4] + b"abcd")
    with pytest.raises(StorageError, match="checksum"):
        load_policy(file)


def test_nan_does_not_replace_a_good_file(file):
    policy = make_policy()
    save_policy(policy, file)
    expected = actions(policy)
    policy.set_param_values(policy.get_param_values() * np.nan)
    with pytest.raises(NonFiniteError):
        save_policy(policy, file)
    np.testing.assert_array_equal(actions(load_policy(file)), expected)


@pytest.mark.parametrize(
    ("member", "message"),
    [
        ("_stable_baselines3_version", "is a Stable-Baselines3 model.*garage-lite import"),
        ("archive/data.pkl", "is a zip archive, not a policy file"),
    ],
)
def test_a_zip_is_called_what_it_is(tmp_path, member, message):
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        archive.writestr(member, "2.9.2")
    with pytest.raises(StorageError, match=message):
        load_policy(tmp_path / "model.zip")
