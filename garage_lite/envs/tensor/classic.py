"""Gymnasium's classic control tasks as tensor envs. Importing `garage_lite.envs` registers them.

A state is the row of numbers that Gymnasium's env keeps as `state`, in float32.
"""

import dataclasses
import functools
import math
from typing import Any, ClassVar

import gymnasium
import numpy as np

from garage_lite.core import Backend, Tensor
from garage_lite.core.protocols import Action, Info, Observation
from garage_lite.core.settings import Positive, Real, check
from garage_lite.envs.tensor.env import Outcome, TensorEnv
from garage_lite.spaces import Box, Discrete


@dataclasses.dataclass(eq=False, kw_only=True)
class _ClassicEnv(TensorEnv):
    """The base of the classic tasks. It renders through Gymnasium's env of the same name."""

    render_mode: str | None = None

    gymnasium_id: ClassVar[str]
    metadata = {"render_modes": ["human", "rgb_array"], "render_fps": 30}  # noqa: RUF012

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            check(field.name, getattr(self, field.name), field.type)
        if self.render_mode is not None:
            self.metadata = self._painter.metadata

    def step(self, action: Action) -> tuple[Observation, float, bool, bool, Info]:
        result = super().step(action)
        if self.render_mode == "human":
            self.render()
        return result

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        self._painter.state = self.states[0].astype(np.float64)
        return self._painter.render()

    def close(self) -> None:
        if painter := vars(self).pop("_painter", None):
            painter.close()

    @functools.cached_property
    def _painter(self) -> Any:
        """Gymnasium's env, which is given this env's state to draw."""
        painter = gymnasium.make(self.gymnasium_id, render_mode=self.render_mode).unwrapped
        painter.reset(seed=0)
        return painter


@dataclasses.dataclass(eq=False, kw_only=True)
class CartPoleEnv(_ClassicEnv):
    """`garage_lite/CartPole-v1`: push a cart left or right to keep a pole upright on it.

    Barto, Sutton and Anderson 1983, in Florian's (2007) equations without friction. The state is
    the cart's position and speed, and the pole's angle and its rate.
    """

    gravity: Real = 9.8
    cart_mass: Positive = 1.0
    pole_mass: Positive = 0.1
    half_length: Positive = 0.5
    force: Positive = 10.0

    gymnasium_id = "CartPole-v1"
    _SECONDS, _FURTHEST, _STEEPEST = 0.02, 2.4, math.radians(12)

    def __post_init__(self) -> None:
        super().__post_init__()
        high = np.array([2 * self._FURTHEST, np.inf, 2 * self._STEEPEST, np.inf], np.float32)
        self.observation_space, self.action_space = Box(-high, high), Discrete(2)

    def draw_start_noise(self, rng: np.random.Generator, n: int) -> np.ndarray:
        return rng.uniform(-0.05, 0.05, (n, 4))

    def transition(self, b: Backend, states: Tensor, actions: Tensor, noise: None) -> Outcome:
        _, speed, angle, spin = b.unstack(states, -1)
        sin, cos = b.sin(angle), b.cos(angle)
        mass = self.cart_mass + self.pole_mass
        lever = self.pole_mass * self.half_length / mass
        push = (b.to_float(actions) - 0.5) * (2 * self.force / mass) + lever * b.square(spin) * sin
        inertia = 4 / 3 * self.half_length - lever * b.square(cos)
        spin_rate = (self.gravity * sin - cos * push) / inertia
        acceleration = push - lever * spin_rate * cos
        states = states + self._SECONDS * b.stack([speed, acceleration, spin, spin_rate], -1)
        position, _, angle, _ = b.unstack(b.abs(states), -1)
        has_failed = (position > self._FURTHEST) | (angle > self._STEEPEST)
        return Outcome(states, b.zeros_like(angle) + 1.0, has_failed)


@dataclasses.dataclass(eq=False, kw_only=True)
class PendulumEnv(_ClassicEnv):
    """`garage_lite/Pendulum-v1`: swing a rod up with a weak motor, and hold it there.

    The state is the angle from upright and its rate.
    """

    gravity: Real = 10.0
    mass: Positive = 1.0
    length: Positive = 1.0

    gymnasium_id = "Pendulum-v1"
    _SECONDS, _FASTEST = 0.05, 8.0

    def __post_init__(self) -> None:
        super().__post_init__()
        high = np.array([1, 1, self._FASTEST], np.float32)
        self.observation_space, self.action_space = Box(-high, high), Box(-2.0, 2.0, (1,))

    def draw_start_noise(self, rng: np.random.Generator, n: int) -> np.ndarray:
        return rng.uniform([-math.pi, -1], [math.pi, 1], (n, 2))

    def transition(self, b: Backend, states: Tensor, actions: Tensor, noise: None) -> Outcome:
        (angle, spin), torque = b.unstack(states, -1), actions[:, 0]
        cost = b.square(_wrap_angles(b, angle)) + 0.1 * b.square(spin) + 0.001 * b.square(torque)
        fall, drive = 1.5 * self.gravity / self.length, 3 / (self.mass * self.length**2)
        spin = spin + self._SECONDS * (fall * b.sin(angle) + drive * torque)
        spin = b.clip(spin, -self._FASTEST, self._FASTEST)
        # Wrap the angle, because float32 would lose precision on one that keeps growing.
        states = b.stack([_wrap_angles(b, angle + self._SECONDS * spin), spin], -1)
        return Outcome(states, -cost, cost < 0)

    def observe(self, b: Backend, states: Tensor) -> Tensor:
        angle, spin = b.unstack(states, -1)
        return b.stack([b.cos(angle), b.sin(angle), spin], -1)


@dataclasses.dataclass(eq=False, kw_only=True)
class AcrobotEnv(_ClassicEnv):
    """`garage_lite/Acrobot-v1`: swing the tip of two hanging links high, by the middle joint.

    The equations are those of Sutton and Barto's book (1998, section 11.3). Each link has a mass, a
    length and a moment of inertia of 1. The state is the two joints' angles, and then their rates.
    """

    gravity: Real = 9.8

    gymnasium_id = "Acrobot-v1"
    _SECONDS, _FASTEST = 0.2, (4 * math.pi, 9 * math.pi)

    def __post_init__(self) -> None:
        super().__post_init__()
        high = np.array([1, 1, 1, 1, *self._FASTEST], np.float32)
        self.observation_space, self.action_space = Box(-high, high), Discrete(3)

    def draw_start_noise(self, rng: np.random.Generator, n: int) -> np.ndarray:
        return rng.uniform(-0.1, 0.1, (n, 4))

    def transition(self, b: Backend, states: Tensor, actions: Tensor, noise: None) -> Outcome:
        # One step of the classic Runge-Kutta method.
        torque, seconds = b.to_float(actions) - 1.0, self._SECONDS
        slopes = [self._slope(b, states, torque)]
        for share in (0.5, 0.5, 1.0):
            slopes.append(self._slope(b, states + share * seconds * slopes[-1], torque))
        first, second, third, fourth = slopes
        states = states + seconds / 6 * (first + 2 * (second + third) + fourth)
        angles, fastest = _wrap_angles(b, states[:, :2]), b.tensor(np.array(self._FASTEST))
        states = b.concat([angles, b.clip(states[:, 2:], -fastest, fastest)])
        upper, lower = b.unstack(angles, -1)
        is_high = b.cos(upper) + b.cos(upper + lower) < -1.0
        return Outcome(states, b.to_float(is_high) - 1.0, is_high)

    def observe(self, b: Backend, states: Tensor) -> Tensor:
        upper, lower, *spins = b.unstack(states, -1)
        return b.stack([b.cos(upper), b.sin(upper), b.cos(lower), b.sin(lower), *spins], -1)

    def _slope(self, b: Backend, states: Tensor, torque: Tensor) -> Tensor:
        """Solves M (rates of the spins) = forces, where M = [[whole, joint], [joint, 1.25]]."""
        upper, lower, upper_spin, lower_spin = b.unstack(states, -1)
        bend, half_sin = b.cos(lower), 0.5 * b.sin(lower)
        whole, joint = 3.5 + bend, 1.25 + 0.5 * bend
        lower_weight = 0.5 * self.gravity * b.sin(upper + lower)
        on_upper = half_sin * lower_spin * (lower_spin + 2 * upper_spin)
        on_upper = on_upper - 1.5 * self.gravity * b.sin(upper) - lower_weight
        on_lower = torque - half_sin * b.square(upper_spin) - lower_weight
        lower_rate = (whole * on_lower - joint * on_upper) / (1.25 * whole - b.square(joint))
        upper_rate = (on_upper - joint * lower_rate) / whole
        return b.stack([upper_spin, lower_spin, upper_rate, lower_rate], -1)


@dataclasses.dataclass(eq=False, kw_only=True)
class MountainCarEnv(_ClassicEnv):
    """`garage_lite/MountainCar-v0`: rock a weak car out of a valley (Moore 1990).

    The state is the position and the speed.
    """

    gravity: Real = 0.0025
    force: Positive = 0.001

    gymnasium_id = "MountainCar-v0"
    _WALL, _GOAL, _END, _FASTEST = -1.2, 0.5, 0.6, 0.07

    def __post_init__(self) -> None:
        super().__post_init__()
        low, high = np.array([[self._WALL, -self._FASTEST], [self._END, self._FASTEST]], np.float32)
        self.observation_space, self.action_space = Box(low, high), Discrete(3)

    def draw_start_noise(self, rng: np.random.Generator, n: int) -> np.ndarray:
        return rng.uniform(-0.6, -0.4, n)

    def start(self, b: Backend, noise: Tensor) -> Tensor:
        return b.stack([noise, b.zeros_like(noise)], -1)

    def transition(self, b: Backend, states: Tensor, actions: Tensor, noise: None) -> Outcome:
        position, speed = b.unstack(states, -1)
        pull = self.force * (b.to_float(actions) - 1.0) - self.gravity * b.cos(3 * position)
        speed = b.clip(speed + pull, -self._FASTEST, self._FASTEST)
        position = b.clip(position + speed, self._WALL, self._END)
        speed = b.where(position <= self._WALL, b.maximum(speed, 0.0), speed)
        has_arrived = (position >= self._GOAL) & (speed >= 0)
        return Outcome(b.stack([position, speed], -1), b.zeros_like(speed) - 1.0, has_arrived)


def _wrap_angles(b: Backend, angles: Tensor) -> Tensor:
    """The same angles, brought into the range from -π to π."""
    return angles - math.tau * b.floor(angles / math.tau + 0.5)


for _env in (CartPoleEnv, PendulumEnv, AcrobotEnv, MountainCarEnv):
    _original = gymnasium.spec(_env.gymnasium_id)
    gymnasium.register(
        f"garage_lite/{_original.id}",
        f"garage_lite.envs:{_env.__name__}",
        max_episode_steps=_original.max_episode_steps,
        reward_threshold=_original.reward_threshold,
    )
