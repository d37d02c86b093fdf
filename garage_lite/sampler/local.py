"""Sampling in this process."""

from collections.abc import Callable, Sequence
from typing import Any

from garage_lite.core import EnvSpec, Score, State, configurable, seeding
from garage_lite.core.state import capture
from garage_lite.envs import GarageEnv, GymEnv, chain
from garage_lite.sampler.actors import Actor
from garage_lite.sampler.env_changes import Change
from garage_lite.sampler.env_group import EnvGroup, EnvList
from garage_lite.sampler.env_source import is_rebuilt_object, is_recipe, make_group
from garage_lite.sampler.sampler import Sampler
from garage_lite.sampler.worker import Worker


@configurable
class LocalSampler(Sampler):
    """Steps envs in this process: one and copies of it, a list, or any Gymnasium vector env."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._is_env_from_snapshot = is_rebuilt_object(self.env)
        self._worker = Worker(self._new_group(), self.seed or 0)
        self.n_envs = self._worker.group.n_envs
        self._worker.group.deal_tasks(self.n_envs)
        self._state_at_close: State | None = None

    @property
    def spec(self) -> EnvSpec:
        return self._worker.group.spec

    @property
    def envs_per_worker(self) -> Sequence[int]:
        return (self._worker.group.n_envs,)

    def close(self) -> None:
        group = self._worker.group
        made: Sequence[Any] = [group]
        if not is_recipe(self.env):
            made = (
                group.envs[1:]
                if isinstance(group, EnvList) and not isinstance(self.env, list)
                else []
            )
        if made and self._state_at_close is None:
            self._state_at_close = self._worker.get_state()
            for env in made:
                env.close()

    def restart(self) -> None:
        """Abandon the running episodes, so that the next steps start new ones."""
        self._worker.restart()

    def _new_group(self) -> EnvGroup:
        group = make_group(self.env, self.n_envs)
        if self._is_env_from_snapshot:
            group.note_from_snapshot()
        return group

    def _actor_for(self, policy: Any, method: str, request: dict[str, Any]) -> Actor:
        group = self._worker.group
        if method == "steps" and group.acts_on_tensors(policy, "on_device" in request):
            request["optimize"] = self.optimize
            return policy
        return super()._actor_for(policy, method, request)

    def _collect(
        self, method: str, actor: Actor, requests: Sequence[dict[str, Any]]
    ) -> list[tuple[Any, list[Score]]]:
        if self._state_at_close is not None:
            self._set_worker_states([self._state_at_close])
        return [getattr(self._worker, method)(actor, **requests[0])]

    def _apply(self, function: Callable[[EnvGroup], Any]) -> list[Any]:
        if self._state_at_close is not None:
            self._set_worker_states([self._state_at_close])
        return [function(self._worker.group)]

    def _changes_for_copies(self) -> list[Change]:
        # Its first env is then `env` itself, whose copies have what the calls did to it.
        if not is_recipe(self.env) and not _is_made_by_function(self.env):
            return self._changes.since_last_call()
        return super()._changes_for_copies()

    def _get_worker_states(self) -> list[State]:
        return [capture(self._state_at_close or self._worker)]

    def _set_worker_states(self, states: Sequence[State]) -> None:
        if self._state_at_close is not None:
            with seeding.isolated():
                self._worker.group = self._new_group()
                self._preparation()(self._worker.group)
            self._state_at_close = None
        self._worker.set_state(states[0])


def _is_made_by_function(env: Any) -> bool:
    layers = chain.layers(env[0] if isinstance(env, list) else env)
    return any(
        isinstance(layer, GymEnv | GarageEnv) and layer._is_from_factory() for layer in layers
    )
