"""The types of a policy and an algorithm whose classes are known only at run time.

They inherit from `Any`. So an editor completes the members that are listed here, and mypy checks
their arguments, but it also accepts those of a subclass, as in `runner.algo.lr = 1e-4`. They exist
only for type checkers.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from garage_lite.components import Policy
from garage_lite.core.protocols import Action, Info, Observation

if TYPE_CHECKING:

    class SomePolicy(Policy, Any):
        """A `Policy` of any class, or a user's object that acts as one."""

        def get_action(
            self,
            observation: Observation,
            deterministic: bool = False,
            *,
            infos: Mapping[Any, Info] | None = None,
        ) -> tuple[Action, Info]:
            """An action for one observation. Only a team's policy takes the agents' `infos`."""

    class SomeAlgorithm(Any):
        """An algorithm of any class."""

        policy: SomePolicy

        def train(self, runner: Any, /) -> object: ...

else:
    SomePolicy = SomeAlgorithm = Any
