"""Files, pickles and copies with users' code in them, between a GPU and the CPU."""

import copy
import pickle

import numpy as np
import pytest

import garage_lite
from garage_lite.experiment import init_from, load_policy, save_policy
from garage_lite.recipes.scoring import score_run
from garage_lite.tools import export, play
from tests.devices.helpers import (
    OBSERVATIONS,
    SPEC,
    assert_close,
    devices_of,
    redo_last_epoch,
    set_up,
    train,
    weights,
)

POLICIES = [
    *("built-in", "network", "moved-network", "forwarding"),
    *("device-argument", "own-layer", "later-layer"),
]


def odds(policy):
    return policy.get_actions(OBSERVATIONS)[1]["prob"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", POLICIES)
def test_a_policy_opens_and_copies_on_the_right_device(gpu, users, tmp_path, kind):
    for device, other in [(gpu.device, "cpu"), ("cpu", gpu.device)]:
        policy = users.POLICIES[kind](SPEC, device)
        save_policy(policy, tmp_path / "policy")
        moved = load_policy(tmp_path / "policy", device=other, allow_pickle=True)
        for original, expected in [(policy, device), (moved, other)]:
            twins = [original.clone(), pickle.loads(pickle.dumps(original))]
            assert devices_of(original, *twins) == {expected}
            for twin in twins:
                assert_close(gpu, odds(twin), odds(policy))


def test_files_and_plain_pickles_open_without_a_gpu(gpu, users, tmp_path):
    policies = [users.POLICIES[kind](SPEC, gpu.device) for kind in POLICIES]
    for kind, policy in zip(POLICIES, policies, strict=True):
        save_policy(policy, tmp_path / kind)
    pickled = pickle.dumps(policies)

    def open_all():
        opened = [load_policy(tmp_path / kind, allow_pickle=True) for kind in POLICIES]
        with pytest.warns(UserWarning, match="opens on the CPU"):
            opened += pickle.loads(pickled)
        return devices_of(*opened), [odds(policy) for policy in opened]

    found, all_odds = gpu.on_cpu_machine(open_all)
    assert found == {"cpu"}
    assert_close(gpu, all_odds, [odds(policy) for policy in policies] * 2)


def test_pickles_and_copies_keep_what_is_shared_and_frozen(gpu, users):
    import torch

    network = users.body()
    network[0].bias.requires_grad_(False)
    network[0].weight.note = "no decay"
    policy = users.CategoricalMLPPolicy(SPEC, network=network, device=gpu.device)
    baseline = users.GaussianMLPBaseline(SPEC, network=network[:1], device=gpu.device)
    whole = policy, baseline, torch.optim.SGD(policy.parameters())
    for policy, baseline, optimizer in (pickle.loads(pickle.dumps(whole)), copy.deepcopy(whole)):
        layer = policy.network[0]
        assert layer is baseline.network[0]
        assert layer.weight is not network[0].weight
        assert (layer.weight.note, layer.bias.requires_grad) == ("no decay", False)
        trained = optimizer.param_groups[0]["params"]
        assert list(map(id, trained)) == list(map(id, policy.parameters()))
        assert devices_of(policy, baseline) == {gpu.device}


def test_a_policy_that_is_no_component_moves(gpu, users, tmp_path):
    for device, other in [(gpu.device, "cpu"), ("cpu", gpu.device)]:
        save_policy(actor := users.Actor(device), tmp_path / "actor")
        moved = load_policy(tmp_path / "actor", device=other, allow_pickle=True)
        assert devices_of(moved.layer) == {moved.device.type} == {other}
        scores = [each.get_action(OBSERVATIONS[0])[1]["scores"] for each in (moved, actor)]
        assert_close(gpu, *scores)


ALGORITHMS = {
    "network": lambda users, spec, device: users.ppo(spec, device, optimizer=users.nadam),
    "subclasses": lambda users, spec, device: users.ppo(spec, device, "own-layer", users.Averaging),
    "own": lambda users, spec, device: users.Learner(spec, device),
}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("kind", ALGORITHMS)
@pytest.mark.parametrize("starts_on_gpu", [True, False], ids=["to-cpu", "to-gpu"])
def test_a_run_goes_on_on_the_other_device(gpu, users, tmp_path, kind, starts_on_gpu):
    device, other = (gpu.device, "cpu") if starts_on_gpu else ("cpu", gpu.device)
    whole = train(lambda spec: ALGORITHMS[kind](users, spec, device), tmp_path / "run").algo
    runner = set_up(lambda spec: ALGORITHMS[kind](users, spec, other), tmp_path / "set-up")
    runner.restore(tmp_path / "run", 1)
    runner.resume()
    for moved in (runner.algo, redo_last_epoch(tmp_path / "run", device=other)):
        assert devices_of(moved.policy) == {other}
        assert_close(gpu, weights(moved), weights(whole))
    # Its own snapshots say where it is now.
    stayed = garage_lite.resume(tmp_path / "run-2", steps=48, console=False)
    assert devices_of(stayed.policy) == {other}


def test_a_users_tensors_move_and_torchs_counters_stay(gpu, users, tmp_path):
    whole = train(lambda spec: users.Learner(spec, "cpu"), tmp_path / "run").algo
    algo = redo_last_epoch(tmp_path / "run", device=gpu.device)
    state = algo.optimizer.state[algo.scale]
    tensors = [algo.scale, algo.sums["loss"], state["exp_avg"], algo.critic.weight]
    assert {each.device.type for each in tensors} == {algo.device} == {gpu.device}
    assert state["step"].device.type == algo.first_draws.device.type == "cpu"
    assert_close(gpu, algo.sums["loss"].item(), whole.sums["loss"].item())


def test_a_users_own_state_follows_the_parts_that_were_set_up(gpu, users, tmp_path):
    whole = train(lambda spec: users.LearnerWithState(spec, "cpu"), tmp_path / "run").algo
    runner = set_up(lambda spec: users.LearnerWithState(spec, gpu.device), tmp_path / "moved")
    runner.restore(tmp_path / "run", 1)
    runner.resume()
    assert runner.algo.scale.device.type == gpu.device
    assert_close(gpu, weights(runner.algo), weights(whole))


def test_what_a_gpu_run_keeps_on_the_host_stays_there(gpu, users, tmp_path):
    train(lambda spec: users.Shrinker(gpu.device), tmp_path / "run")
    for placement in ({}, {"device": gpu.device}):
        algo = redo_last_epoch(tmp_path / "run", **placement)
        assert (devices_of(algo.policy.layer), algo.on_host.device.type) == ({gpu.device}, "cpu")


def test_runs_go_on_without_a_gpu(gpu, users, tmp_path):
    kinds = list(ALGORITHMS)
    runs = [train(lambda s, k=k: ALGORITHMS[k](users, s, gpu.device), tmp_path / k) for k in kinds]
    shrinker = train(lambda spec: users.Shrinker(gpu.device), tmp_path / "plain").algo
    pickled = pickle.dumps(runs[1].algo)

    def go_on():
        with pytest.warns(UserWarning, match="goes on on the CPU"):
            plain, *algos = [redo_last_epoch(tmp_path / kind) for kind in ("plain", *kinds)]
        average = pickle.loads(pickled).average.numpy()
        return [weights(algo) for algo in algos], plain.policy.layer.weight.tolist(), average

    learned, shrunk, average = gpu.on_cpu_machine(go_on)
    for each, run in zip(learned, runs, strict=True):
        assert_close(gpu, each, weights(run.algo))
    assert_close(gpu, shrunk, shrinker.policy.layer.weight.tolist())
    assert_close(gpu, average, runs[1].algo.average.tolist())


def test_a_state_and_init_from_cross_devices(gpu, users, tmp_path):
    make = ALGORITHMS["subclasses"]
    for device, other in [(gpu.device, "cpu"), ("cpu", gpu.device)]:
        folder = tmp_path / device
        trained = train(lambda spec, device=device: make(users, spec, device), folder).algo
        restored, started = make(users, SPEC, other), make(users, SPEC, other)
        restored.set_state(trained.get_state())
        init_from(started, folder)
        assert devices_of(restored.policy, started.policy) == {restored.average.device.type}
        assert restored.average.device.type == other
        assert restored.average.tolist() == trained.average.tolist()
        for algo in (restored, started):
            np.testing.assert_array_equal(weights(algo), weights(trained))


def test_a_gpu_run_is_scored_filmed_and_exported_without_a_gpu(gpu, users, tmp_path):
    import torch

    small = {"batch_size": 32, "update_epochs": 1, "eval_episodes": 0, "n_envs": 2}
    for name, config in {"mlp": {}, "own": {"network": lambda: torch.nn.Linear(4, 4)}}.items():
        config = {**small, **config, "device": gpu.device}
        garage_lite.train("ppo", "CartPole-v1", steps=32, out=tmp_path / name, config=config)

    def use():
        export(tmp_path / "mlp", tmp_path / "policy.onnx")
        play(tmp_path / "own", tmp_path / "film.gif", max_steps=2, allow_pickle=True)
        return [score_run(tmp_path / name, 1, allow_pickle=True) for name in ("mlp", "own")]

    assert np.min(gpu.on_cpu_machine(use)) >= 8
    assert all((tmp_path / name).stat().st_size for name in ("policy.onnx", "film.gif"))
