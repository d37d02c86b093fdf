"""The buffer against a list that keeps every transition whole."""

import copy
import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_equal

from garage_lite import EnvSpec, spaces
from garage_lite.core import StepBatch, tree
from garage_lite.replay_buffer import HER, ReplayBuffer
from tests.replay_buffer.helpers import SCALAR

DISCOUNT = 0.9


class World:
    """Envs that end or restart at random. A step's action is its place in `history`."""

    def __init__(self, n_envs, depth, channels, layout, is_nested, seed):
        self.n_envs, self.depth, self.is_nested = n_envs, depth, is_nested
        self.axis = 0 if layout == "NCHW" else 2
        self.frame_shape = (channels, 2, 3) if layout == "NCHW" else (2, 3, channels)
        self.rng, self.history = np.random.default_rng(seed), []
        self.numbers = itertools.count()
        self.envs = [self.start() for _ in range(n_envs)]
        shape = np.concatenate(self.envs[0]["frames"], self.axis).shape
        space = spaces.Image(shape, image_format=layout, stacked_frames=depth)
        if is_nested:
            parts = spaces.Tuple([space, spaces.Discrete(1000)])
            space = spaces.Dict(observation=parts, achieved_goal=SCALAR, desired_goal=SCALAR)
        self.spec = EnvSpec(space, spaces.Discrete(1000))

    def frame(self):
        """Often blank, so that unrelated observations are sometimes equal."""
        return self.rng.integers(self.rng.choice([1, 256]), size=self.frame_shape, dtype=np.uint8)

    def start(self):
        number = next(self.numbers)
        return {"frames": [self.frame()] * self.depth, "time": 0, "episode": number}

    def observe(self, env):
        stack = np.concatenate(env["frames"], self.axis)
        if not self.is_nested:
            return stack
        return {
            "observation": (stack, np.int64(env["time"])),
            "achieved_goal": np.float32([100 * env["episode"] + env["time"]]),
            "desired_goal": np.float32([-1]),
        }

    def step(self, i):
        env, ending = self.envs[i], self.rng.random()
        step = {"observations": self.observe(env), "timesteps": env["time"]}
        env.update(frames=[*env["frames"][1:], self.frame()], time=env["time"] + 1)
        step.update(
            actions=len(self.history),
            rewards=self.rng.normal(),
            next_observations=self.observe(env),
            terminals=ending < 0.1,
            timeouts=ending > 0.9,
        )
        self.history.append({**step, "episode": env["episode"]})
        if step["terminals"] or step["timeouts"]:
            self.envs[i] = self.start()
        return step

    def play(self, n_rows):
        self.envs = [self.start() if self.rng.random() < 0.2 else env for env in self.envs]
        rows = [tree.stack([self.step(i) for i in range(self.n_envs)]) for _ in range(n_rows)]
        return StepBatch.from_transitions(**tree.stack(rows))

    def rest_of_episode(self, number):
        episode = self.history[number]["episode"]
        return [step for step in self.history[number:] if step["episode"] == episode]


class Distance:
    def compute_reward(self, achieved, desired, info):
        return -np.abs(achieved - desired)[..., 0]

    def compute_terminated(self, achieved, desired, info):
        return (achieved == desired)[..., 0]


def relabelled(step, goal):
    step = copy.deepcopy(step)
    step["observations"]["desired_goal"] = step["next_observations"]["desired_goal"] = goal
    distance = abs(step["next_observations"]["achieved_goal"] - goal)[0]
    return {**step, "rewards": -distance, "terminals": distance == 0}


def assert_row_sums(batch, row, window):
    total, discount = 0.0, 1.0
    for last in window:
        total += discount * last["rewards"]
        discount *= 0 if last["terminals"] else DISCOUNT
        if not discount:
            break
    assert (batch.rewards[row], batch.discounts[row]) == pytest.approx((total, discount), abs=1e-4)
    assert_equal(tree.index(batch.observations, row), window[0]["observations"])
    assert_equal(tree.index(batch.next_observations, row), last["next_observations"])


def worlds(is_nested):
    sizes = st.integers(1, 3), st.integers(1, 4), st.integers(1, 2)
    return st.builds(World, *sizes, st.sampled_from(["NHWC", "NCHW"]), is_nested, st.integers(0))


def by_state(buffer):
    twin = ReplayBuffer(**buffer.arguments())
    twin.set_state(buffer.get_state())
    return twin


def by_pickle(buffer):
    return pickle.loads(pickle.dumps(buffer))


SIZES, N_STEPS = st.integers(3, 16), st.integers(1, 4)
BATCH_ROWS = st.lists(st.integers(1, 7), min_size=1, max_size=5)
COPIERS = st.sampled_from([by_state, by_pickle, copy.deepcopy])


@given(worlds(st.booleans()), SIZES, BATCH_ROWS, N_STEPS)
def test_it_holds_the_newest_transitions(world, size, batch_rows, n_steps):
    buffer = ReplayBuffer(world.spec, size)
    for n_rows in batch_rows:
        buffer.add(world.play(n_rows))
        stored = buffer.transitions(discount=DISCOUNT, n_steps=n_steps)
        assert stored.actions.tolist() == list(range(len(world.history)))[-size:]
        for row, number in enumerate(stored.actions):
            assert_row_sums(stored, row, world.rest_of_episode(number)[:n_steps])


@given(worlds(st.just(True)), SIZES, BATCH_ROWS, N_STEPS)
def test_frames_n_steps_priorities_and_hindsight_combine(world, size, batch_rows, n_steps):
    buffer = ReplayBuffer(
        world.spec, size, prioritized=True, her=HER(Distance(), check_rewards=False)
    )
    priorities, highest = [], 1.0
    for n_rows in batch_rows:
        buffer.add(world.play(n_rows))
        priorities += [highest] * n_rows * world.n_envs
        masses = np.sqrt(priorities)
        assert_allclose(buffer.probabilities(), masses[-size:] / masses[-size:].sum())
        batch = buffer.sample((2, 4), discount=DISCOUNT, n_steps=n_steps)
        assert batch.actions.min() >= len(priorities) - size
        assert_allclose(batch.weights, masses[-size:].min() / masses[batch.actions], rtol=1e-6)
        for row, number in np.ndenumerate(batch.actions):
            rest, goal = world.rest_of_episode(number), batch.observations["desired_goal"][row]
            if goal != -1:
                assert goal in [step["next_observations"]["achieved_goal"] for step in rest]
                rest = [relabelled(step, goal) for step in rest[:n_steps]]
            assert_row_sums(batch, row, rest[:n_steps])
            priorities[number] = 0.5 + number % 5
            highest = max(highest, priorities[number])
        buffer.update_priorities(batch.ids, 0.5 + batch.actions % 5)


@given(worlds(st.booleans()), SIZES, BATCH_ROWS, st.booleans(), COPIERS)
def test_a_copy_goes_on_as_the_original_does(world, size, batch_rows, prioritized, copier):
    her = HER(Distance(), check_rewards=False) if world.is_nested else None
    original = twin = ReplayBuffer(world.spec, size, prioritized=prioritized, her=her)
    for n_rows in batch_rows:
        twin, steps, batches = copier(twin), world.play(n_rows), []
        for buffer in (original, twin):
            buffer.add(steps)
            batches.append(batch := buffer.sample(8, discount=DISCOUNT, n_steps=3))
            if prioritized:
                buffer.update_priorities(batch.ids, 3 * np.abs(batch.rewards))
        assert_equal(*batches)
        assert_equal(twin.get_state(), original.get_state())


CHANGES = st.lists(st.tuples(st.integers(1, 7), SIZES, st.booleans()), min_size=1, max_size=5)


@given(worlds(st.booleans()), SIZES, CHANGES, N_STEPS, COPIERS)
def test_a_new_size_keeps_the_newest_transitions(world, size, changes, n_steps, copier):
    buffer, held = ReplayBuffer(world.spec, size, extras={"number": ()}), []

    def check():
        stored = buffer.transitions(discount=DISCOUNT, n_steps=n_steps)
        assert stored.actions.tolist() == stored.extras["number"].tolist() == held
        assert len(buffer) == len(held)
        assert set(buffer.sample(64).actions) <= set(held)
        assert buffer.probabilities() == pytest.approx([1 / len(held)] * len(held))
        for row, number in enumerate(held):
            assert_row_sums(stored, row, world.rest_of_episode(number)[:n_steps])

    for n_rows, size, prioritized in changes:
        steps = world.play(n_rows)
        buffer.add(steps, number=steps.actions)
        held = [*held, *steps.actions.ravel()][-buffer.buffer_size :]
        check()
        buffer.buffer_size, buffer.prioritized, held = size, prioritized, held[-size:]
        check()
        buffer = copier(buffer)
        check()


@given(worlds(st.booleans()), SIZES, SIZES, st.integers(1, 9), st.booleans(), st.booleans())
def test_a_state_of_other_settings_loads_as_if_they_were_assigned(
    world, old_size, size, n_rows, was_prioritized, prioritized
):
    assigned = ReplayBuffer(world.spec, old_size, prioritized=was_prioritized)
    assigned.add(world.play(n_rows))
    if was_prioritized:
        assigned.update_priorities(ids := assigned.transitions().ids, 1.0 + ids)
    loaded = ReplayBuffer(world.spec, size, prioritized=prioritized, priority_alpha=1.0)
    loaded.set_state(assigned.get_state())
    assigned.buffer_size, assigned.prioritized, assigned.priority_alpha = size, prioritized, 1.0
    for buffer in (assigned, loaded):
        assert buffer.transitions().actions[-1] == len(world.history) - 1
    assert_equal(loaded.sample(16, n_steps=2), assigned.sample(16, n_steps=2))
