"""What no stand-in can show: CUDA's own kernels and graphs, and files as CUDA labels them."""

import numpy as np
import pytest

from garage_lite.experiment import load_policy
from tests.algos.test_contract import contract_for
from tests.devices.helpers import CHOICE, VECTOR, devices_of, redo_last_epoch, train, weights

pytestmark = pytest.mark.torch


def learn(name, folder=None, *, cuda_graphs=False, **settings):
    contract = contract_for(name, device="cuda", **settings)
    return train(
        lambda spec: contract.make_algorithm(spec, "torch"),
        folder,
        spaces=(VECTOR, VECTOR if name in ("td3", "sac") else CHOICE),
        batch_size=96,
        deterministic_kernels=True,
        cuda_graphs=cuda_graphs,
    ).algo


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["ppo", "dqn", "td3", "sac"])
def test_graphs_are_replayed_and_change_no_bit(tmp_path, monkeypatch, name):
    import torch

    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))
    expected = weights(learn(name))
    assert not replays
    with_graphs = learn(name, tmp_path / "run", cuda_graphs=True)
    assert replays
    np.testing.assert_array_equal(weights(with_graphs), expected)
    np.testing.assert_array_equal(weights(redo_last_epoch(tmp_path / "run")), expected)


@pytest.mark.gpu
@pytest.mark.parametrize("settings", [{"compile": True}, {"precision": "bfloat16"}], ids=str)
def test_faster_kernels_learn_alike_and_resume_exactly(tmp_path, settings):
    import torch

    if "precision" in settings and not torch.cuda.is_bf16_supported(including_emulation=False):
        pytest.skip("needs a GPU with bfloat16")
    learned = weights(learn("sac", tmp_path / "run", **settings))
    np.testing.assert_allclose(learned, weights(learn("sac")), atol=0.05)
    np.testing.assert_array_equal(weights(redo_last_epoch(tmp_path / "run")), learned)


def test_tensors_that_are_labelled_for_a_missing_gpu_open_on_the_cpu(users, tmp_path, monkeypatch):
    import torch

    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:99")
        whole = train(lambda spec: users.Learner(spec, "cpu"), tmp_path / "own").algo
        train(lambda spec: users.ppo(spec, "cpu"), tmp_path / "ppo")
    assert devices_of(load_policy(tmp_path / "ppo", allow_pickle=True)) == {"cpu"}
    with pytest.warns(UserWarning, match="there is no cuda:99"):
        resumed = redo_last_epoch(tmp_path / "own")
    np.testing.assert_array_equal(weights(resumed), weights(whole))
