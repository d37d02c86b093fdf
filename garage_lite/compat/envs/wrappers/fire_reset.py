"""Starts Atari games that wait for a button."""

from garage_lite.core import ConfigError
from garage_lite.core.protocols import Observation
from garage_lite.envs import wrappers
from garage_lite.envs.protocol import Info

_SECOND_ACTION = 2


class FireReset(wrappers.FireReset):
    """Presses FIRE after each reset, and then takes action 2."""

    def _set_up(self) -> None:
        super()._set_up()
        if self.action_space.n <= _SECOND_ACTION:
            raise ConfigError(
                f"FireReset takes action {_SECOND_ACTION}, which is not in {self.action_space}: "
                "use garage_lite.envs.wrappers.FireReset, which only presses FIRE."
            )

    def _reset(self, seed: int | None, options: Info | None) -> tuple[Observation, Info]:
        _, info = super()._reset(seed, options)
        observation, _, terminal, timeout, step_info = self._step_inner(_SECOND_ACTION)
        if terminal or timeout:
            return self._reset_inner(None, options)
        return observation, {**info, **step_info}
