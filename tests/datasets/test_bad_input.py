"""What reading and writing datasets say to wrong arguments and damaged files."""

import json
import sys

import gymnasium
import numpy as np
import pytest

from garage_lite import EnvSpec
from garage_lite.core import ConfigError, MissingExtraError, StorageError
from garage_lite.datasets import Dataset, write_dataset
from garage_lite.np.policies import FixedPolicy
from garage_lite.replay_buffer import ReplayBuffer
from garage_lite.sampler import LocalSampler
from garage_lite.spaces import Dict
from garage_lite.testing import NoiseEnv
from tests.datasets.helpers import SPEC, counting, edit_metadata, filled, stored, whole


@pytest.fixture
def folder(tmp_path):
    return stored(tmp_path / "set", [counting(3, terminal=True)])


def log(n_steps):
    rows = np.zeros((n_steps, 1), np.float32)
    flat = {"rewards": np.zeros(n_steps), "terminals": np.ones(n_steps, bool)}
    return {"observations": rows, "next_observations": rows, "actions": rows, **flat}


@pytest.mark.parametrize("source", [None, 3, ""])
def test_a_dataset_needs_a_name(source):
    with pytest.raises(ConfigError, match=f"Minari id or its folder, not by {source!r}"):
        Dataset(source)


@pytest.mark.parametrize(
    ("entries", "error", "cause"),
    [
        ({"total_steps": "3"}, StorageError, "total_steps must be whole numbers"),
        ({"data_format": "csv"}, StorageError, "data_format is 'csv'"),
        (
            {
                "action_space": json.dumps(
                    {"type": "Text", "max_length": 2, "min_length": 1, "charset": "ab"}
                )
            },
            ConfigError,
            "action_space that cannot be used",
        ),
    ],
)
def test_wrong_metadata_is_named(folder, entries, error, cause):
    edit_metadata(folder, **entries)
    with pytest.raises(error, match=cause):
        Dataset(folder)


def test_arrow_files_name_the_package_that_reads_them(folder, monkeypatch):
    edit_metadata(folder, data_format="arrow")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(MissingExtraError, match="arrow files: run pip install pyarrow"):
        whole(Dataset(folder))


@pytest.mark.parametrize(("rewards", "cause"), [(None, "is missing"), ([], "has no steps")])
def test_an_episode_needs_rewards(folder, rewards, cause):
    import h5py

    with h5py.File(folder / "data/main_data.hdf5", "r+") as file:
        del file["episode_0/rewards"]
        if rewards is not None:
            file["episode_0/rewards"] = rewards
    with pytest.raises(ConfigError, match=f"rewards {cause}"):
        whole(Dataset(folder))


def test_an_info_must_keep_its_shape(tmp_path):
    episodes = [counting(3, terminal=True, infos={"cost": np.zeros((4, n))}) for n in (1, 2)]
    with pytest.raises(ConfigError, match="infos/cost must hold numbers of one shape"):
        whole(Dataset(stored(tmp_path / "set", episodes)), infos=["cost"])


def test_one_key_of_the_infos_must_be_in_a_list(folder):
    with pytest.raises(ConfigError, match=r"list of keys, such as \['cost'\]"):
        Dataset(folder).episodes(infos="cost")


def test_a_dataset_cannot_follow_the_steps_of_several_envs(folder):
    env = NoiseEnv(SPEC.observation_space, SPEC.action_space)
    buffer = ReplayBuffer(SPEC, buffer_size=20)
    with LocalSampler(env, n_envs=2, seed=0) as sampler:
        buffer.add(sampler.obtain_steps(FixedPolicy(SPEC, [[0.0]] * 8), 4))
    with pytest.raises(ConfigError, match="before the steps of 2 envs"):
        Dataset(folder).fill(buffer)


def test_a_dataset_has_no_extras(folder):
    with pytest.raises(ConfigError, match=r"no values for .* extras \['log_probs'\]"):
        filled(Dataset(folder), extras={"log_probs": ()})


@pytest.mark.parametrize(
    ("error", "cause"), [(ConfigError, r"refuses the dataset .*set\. mine"), (KeyError, "^'mine'$")]
)
def test_the_error_of_a_users_buffer_is_passed_on(folder, error, cause):
    class Choosy(ReplayBuffer):
        def add(self, batch):
            super().add(batch)
            raise error("mine")

    buffer = Choosy(SPEC, buffer_size=8)
    with pytest.raises(error, match=cause):
        Dataset(folder).fill(buffer)
    assert len(buffer) == 0


@pytest.mark.parametrize(
    ("episodes", "spec", "cause"),
    [
        (log(0), SPEC, "The log has no steps"),
        ([], SPEC, "no episodes to write"),
        (
            {
                **log(2),
                "observations": {"arm/x": np.zeros((2, 1))},
                "next_observations": {"arm/x": np.zeros((2, 1))},
            },
            EnvSpec(Dict({"arm/x": SPEC.action_space}), SPEC.action_space),
            "the key 'arm/x'",
        ),
    ],
)
def test_what_cannot_be_written_leaves_no_folder(tmp_path, episodes, spec, cause):
    with pytest.raises(ConfigError, match=cause):
        write_dataset(tmp_path / "set", episodes, spec)
    assert not any(tmp_path.iterdir())


def test_a_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StorageError, match=r"Cannot write the dataset .*set"):
        write_dataset(tmp_path / "file/set", log(2), SPEC)


def test_an_env_whose_arguments_are_no_json_is_still_recorded(tmp_path):
    arguments = {"observation_space": SPEC.observation_space, "action_space": SPEC.action_space}
    spec = gymnasium.envs.registration.EnvSpec("Noise-v0", NoiseEnv, kwargs=arguments)
    env = gymnasium.make(spec, disable_env_checker=True)
    assert write_dataset(tmp_path / "set", log(2), env).n_steps == 2
    assert "env_spec" not in json.loads((tmp_path / "set/data/metadata.json").read_text())
