"""A sampler's handle on one of its workers."""

from collections.abc import Mapping

from garage_lite.sampler.parallel.messages import Setup, WorkerRequest
from garage_lite.sampler.parallel.policy_copy import PickledPolicy
from garage_lite.transport.remote import LOADING_SECONDS, Link, Remote

# Stored pickles may name `WorkerError` by this module, so it must stay importable from here.
from garage_lite.transport.remote import WorkerError as WorkerError


class RemoteWorker(Remote):
    """One of a sampler's workers. If its process dies, it is started again with a new one.

    Attributes:
        index: Its number among the sampler's workers.
        envs: The numbers of its envs among all of the sampler's.
        n_restarts: How often its running episodes were lost.
        n_deaths: How often that was because its process died.
    """

    def __init__(self, index: int, envs: range, timeout: float) -> None:
        span = f"env {envs[0]}" if len(envs) == 1 else f"envs {envs[0]} to {envs[-1]}"
        super().__init__(f"Worker {index} ({span})", timeout)
        self.index, self.envs = index, envs
        self.n_restarts = self.n_deaths = 0
        self._unsent_setup: Setup | None = None
        self._sent_policy: PickledPolicy | None = None

    @property
    def can_close(self) -> bool:
        return super().can_close and self._unsent_setup is None

    def start(self, link: Link, setup: Setup | None = None) -> None:
        """Take a new process, which will get `setup` with its first request."""
        super().start(link)
        self._unsent_setup = setup
        self._sent_policy = None

    def send(
        self, method: str, arguments: Mapping[str, object], policy: PickledPolicy | None = None
    ) -> None:
        """Start a call. Of `policy`, only what has changed since the last call is sent."""
        setup = self._unsent_setup
        if setup is None and policy is None:
            super().send(method, arguments)
        else:
            update = None if policy is None else policy.update_from(self._sent_policy)
            seconds = self._timeout if setup is None else max(self._timeout, LOADING_SECONDS)
            self._send_request(WorkerRequest(method, arguments, setup, update), seconds)
        self._unsent_setup = None
        if method == "set_state":  # The worker drops its copy of the policy.
            self._sent_policy = None
        elif policy is not None:
            self._sent_policy = policy

    def _timeout_error(self, seconds: float) -> WorkerError:
        return WorkerError(
            f"{self.name} timed out: it took no step for {seconds:g} s. Its env or the policy "
            "hangs; if they are only slow, raise the sampler's timeout."
        )
