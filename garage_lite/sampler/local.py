"""Sampling in this process."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast

from garage_lite.components import Policy
from garage_lite.core import EnvSpec, State, configurable, seeding
from garage_lite.core.protocols import PolicyLike
from garage_lite.core.state import capture
from garage_lite.envs import GarageEnv, GymEnv, chain
from garage_lite.sampler.actors import Actor
from garage_lite.sampler.env_changes import Change
from garage_lite.sampler.env_group import EnvGroup, EnvList
from garage_lite.sampler.env_source import EnvSources, is_rebuilt_object, is_recipe, make_group
from garage_lite.sampler.sampler import Sampler
from garage_lite.sampler.worker import Collected, Worker

_T = TypeVar("_T")


@configurable
class LocalSampler(Sampler):
    """Steps envs in this process.

    Besides an env, an id or a function, `env` may be a list of envs or a Gymnasium vector env.
    """

    if TYPE_CHECKING:  # The attribute `env` stays untyped, since subclasses hold other things.

        def __init__(
            self, env: EnvSources, *, n_envs: int | None = None, seed: int | None = None
        ) -> None: ...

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
        made = self._envs_made_here()
        if made and self._state_at_close is None:
            self._state_at_close = self._worker.get_state()
            for env in made:
                env.close()

    def restart(self) -> None:
        """Abandon the running episodes, so that the next steps start new ones."""
        self._worker.restart()

    def _envs_made_here(self) -> Sequence[EnvGroup | GymEnv]:
        """What `close` closes. An env that the user passed in stays open."""
        group = self._worker.group
        if is_recipe(self.env):
            return [group]
        if isinstance(group, EnvList) and not isinstance(self.env, list):
            return group.envs[1:]
        return []

    def _new_group(self) -> EnvGroup:
        group = make_group(self.env, self.n_envs)
        if self._is_env_from_snapshot:
            group.note_from_snapshot()
        return group

    def _actor_for(self, policy: PolicyLike, method: str, request: dict[str, object]) -> Actor:
        group = self._worker.group
        if method == "steps" and group.acts_on_tensors(policy, "on_device" in request):
            request["optimize"] = self.optimize
            return cast(Policy, policy)  # A rollout on tensors needs the policy, not its twin.
        return super()._actor_for(policy, method, request)

    def _collect(
        self, method: str, actor: Actor, requests: Sequence[dict[str, object]]
    ) -> list[Collected]:
        if self._state_at_close is not None:
            self._set_worker_states([self._state_at_close])
        return [getattr(self._worker, method)(actor, **requests[0])]

    def _apply(self, function: Callable[[EnvGroup], _T]) -> list[_T]:
        if self._state_at_close is not None:
            self._set_worker_states([self._state_at_close])
        return [function(self._worker.group)]

    def _changes_for_copies(self) -> list[Change]:
        # The first env is then `env` itself, so copies of it already show the effect of the calls.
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
