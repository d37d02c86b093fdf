"""What every sampler does, wherever its workers run."""

import abc
import math
from collections.abc import Sequence
from dataclasses import field
from typing import Any, Self

from garage_lite.core import (
    ConfigError,
    Configurable,
    EnvSpec,
    EpisodeBatch,
    Score,
    State,
    StateError,
    StepBatch,
    configurable,
    new_generator,
)
from garage_lite.core.seeding import draw_seed
from garage_lite.core.settings import Count, Natural, check
from garage_lite.sampler import stored_spaces
from garage_lite.sampler.actors import Actor, actor_for
from garage_lite.sampler.exploration import Exploration
from garage_lite.sampler.worker import share


@configurable
class Sampler(Configurable, abc.ABC):
    """Steps `n_envs` envs with a policy. Actions are clipped for the env and stored as sampled.

    Attributes:
        env: An env, an id, or a function that makes an env.
        seed: Fixes the envs and the sampling of actions. By default it follows from `set_seed`.
        total_env_steps: How many steps it has handed out.
    """

    env: Any = field(kw_only=False)
    n_envs: Count | None = None
    seed: Natural | None = None

    state_fields = ("total_env_steps",)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.seed is None:
            self.seed = draw_seed(new_generator())
        self.total_env_steps = 0
        self._scores: list[Score] = []

    @property
    @abc.abstractmethod
    def spec(self) -> EnvSpec: ...

    @property
    @abc.abstractmethod
    def envs_per_worker(self) -> Sequence[int]: ...

    @abc.abstractmethod
    def close(self) -> None:
        """Release the workers and the envs that it made. If it is used again, it makes new ones."""

    @abc.abstractmethod
    def _collect(
        self, method: str, actor: Actor, requests: Sequence[dict[str, Any]]
    ) -> list[tuple[Any, list[Score]]]:
        """Call a collecting method of the first workers, each with its own keyword arguments."""

    @abc.abstractmethod
    def _get_worker_states(self) -> list[State]: ...

    @abc.abstractmethod
    def _set_worker_states(self, states: Sequence[State]) -> None: ...

    def obtain_steps(
        self, policy: Any, batch_size: int, *, exploration: Exploration | None = None
    ) -> StepBatch:
        """The next steps of each env: `batch_size` in all, rounded up to whole rows."""
        if type(batch_size) is not int or batch_size < 1:
            batch_size = check("batch_size", batch_size, Count)
        sizes = self.envs_per_worker
        request = {"n_rows": math.ceil(batch_size / sum(sizes)), "exploration": exploration}
        batch = StepBatch.side_by_side(self._gather("steps", policy, [request] * len(sizes)))
        self.total_env_steps += len(batch)
        return batch

    def obtain_episodes(
        self,
        policy: Any,
        batch_size: int | None = None,
        *,
        n_episodes: int | None = None,
        deterministic: bool = False,
        exploration: Exploration | None = None,
    ) -> EpisodeBatch:
        """Whole episodes: `n_episodes` of them, or at least `batch_size` steps' worth.

        Episodes that `obtain_steps` left unfinished are abandoned.
        """
        if (batch_size is None) == (n_episodes is None):
            raise ConfigError("Give either batch_size or n_episodes.")
        key, name, total = ("n_steps", "batch_size", batch_size)
        if n_episodes is not None:
            key, name, total = ("n_episodes", "n_episodes", n_episodes)
        requests = [
            {key: count, "deterministic": deterministic, "exploration": exploration}
            for count in self._share(check(name, total, Count))
        ]
        batch = EpisodeBatch.concatenate(*self._gather("episodes", policy, requests))
        self.total_env_steps += len(batch.rewards)
        return batch

    def play(self, policy: Any, n_episodes: int, *, deterministic: bool = False) -> list[Score]:
        """The scores of whole games. Their steps are neither stored nor counted."""
        counts = self._share(check("n_episodes", n_episodes, Count))
        requests = [{"n_episodes": count, "deterministic": deterministic} for count in counts]
        results = self._collect("games", actor_for(policy, self.spec), requests)
        return [score for _, scores in results for score in scores]

    def obtain_scores(
        self, policy: Any, n_episodes: int, *, deterministic: bool = False
    ) -> list[Score]:
        """As `play`, but as part of training: the steps and the scores count."""
        scores = self.play(policy, n_episodes, deterministic=deterministic)
        self.total_env_steps += sum(score.length for score in scores)
        self._scores += scores
        return scores

    @property
    def recent_scores(self) -> list[Score]:
        """What `take_scores` would give now."""
        return list(self._scores)

    def take_scores(self) -> list[Score]:
        """The scores of the episodes that ended since the last call."""
        scores, self._scores = self._scores, []
        return scores

    def _keep_scores(self, count: int) -> None:
        """Forget all but the first of the `recent_scores`, so that the log leaves the rest out."""
        del self._scores[count:]

    def get_state(self) -> State:
        return {
            **super().get_state(),
            "scores": [list(score) for score in self._scores],
            "envs_per_worker": list(self.envs_per_worker),
            "spaces": stored_spaces.describe(self.spec),
            "workers": self._get_worker_states(),
        }

    def set_state(self, state: State) -> None:
        if state["envs_per_worker"] != list(self.envs_per_worker):
            raise StateError(
                f"The stored sampler had workers with {state['envs_per_worker']} envs, but this "
                f"one has {list(self.envs_per_worker)}. Use the same n_envs and n_workers."
            )
        if "spaces" in state:
            stored_spaces.check(state["spaces"], self.spec)
        super().set_state(state)
        self._scores = [Score(*score) for score in state["scores"]]
        self._set_worker_states(state["workers"])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _gather(self, method: str, policy: Any, requests: Sequence[dict[str, Any]]) -> list[Any]:
        results = self._collect(method, actor_for(policy, self.spec), requests)
        for _, scores in results:
            self._scores += scores
        return [batch for batch, _ in results]

    def _share(self, total: int) -> list[int]:
        """Each worker's part of a count, in proportion to its envs. Zeros come last, and go."""
        per_env = iter(share(total, sum(self.envs_per_worker)))
        counts = [sum(next(per_env) for _ in range(size)) for size in self.envs_per_worker]
        return [count for count in counts if count]
