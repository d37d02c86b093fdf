"""Small datasets of random actions, for checking offline algorithms."""

import copy
from pathlib import Path

import numpy as np

from garage_lite.core import seeding
from garage_lite.datasets import Dataset, write_dataset
from garage_lite.envs import GymEnv
from garage_lite.np.policies import UniformRandomPolicy
from garage_lite.sampler import LocalSampler


def record_at_random(env: GymEnv, folder: Path, n_episodes: int) -> Dataset:
    """Record random episodes as a dataset. Equal envs give equal datasets.

    It changes neither the env nor any random generator.
    """
    with seeding.preserved():
        seeding.set_seed(0)
        with LocalSampler(copy.deepcopy(env)) as sampler:
            episodes = sampler.obtain_episodes(UniformRandomPolicy(env.spec), n_episodes=n_episodes)
    return write_dataset(folder, episodes)


def spoil_a_reward(dataset: Dataset) -> None:
    """Write a NaN reward directly into the dataset's file, since `write_dataset` refuses one."""
    import h5py

    with h5py.File(dataset.folder / "main_data.hdf5", "r+") as file:
        file["episode_1/rewards"][2] = np.nan
