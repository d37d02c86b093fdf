"""Finds out at the start of a run whether its envs will resume."""

import weakref
from collections.abc import Iterable

from garage_lite.core import StateError, logger, seeding
from garage_lite.core.errors import warn_caller
from garage_lite.envs import chain
from garage_lite.envs.rehearsal.verdict import Verdict, is_too_large, rehearse, why_unsaved
from garage_lite.experiment.files.encoding import Encoder
from garage_lite.experiment.run import Run
from garage_lite.sampler.env_group import EnvGroup, EnvList

_ADVICE = (
    "`garage-lite check-resume` tries a real resume, and check_resume=false turns this check off."
)
#: The most kinds of env that are rehearsed. A list may hold many, and the check must be quick.
_MOST_KINDS = 2

_warned: weakref.WeakSet[Run] = weakref.WeakSet()


def warn_if_resume_is_inexact(run: Run) -> None:
    """Warn, also in debug.log, if the envs will resume inexactly or not at all."""
    if not run.sampler._has_env_groups:
        return
    verdicts = [verdict for each in run.sampler._apply(_rehearse) for verdict in each]
    faults = [verdict.fault for verdict in verdicts]
    if not (chain.is_env(env := run.sampler.env) and is_too_large(env)):
        faults.append(_why_not_rebuilt(run))
    if not _warn(run, faults):
        for reason in dict.fromkeys(verdict.unchecked for verdict in verdicts if verdict.unchecked):
            logger.log(f"It is not known whether this run will resume exactly. {reason} {_ADVICE}")


def warn_if_state_is_lost(run: Run) -> None:
    """Check again after the first epoch, as an env may gain unsavable state only as it runs."""
    if run.sampler._has_env_groups and run.sampler.total_env_steps and run not in _warned:
        _warn(run, run.sampler._apply(_why_unsaved_now))


def _warn(run: Run, faults: Iterable[str | None]) -> bool:
    """Warn about the faults that are not None. Returns whether there were any."""
    if distinct := list(dict.fromkeys(filter(None, faults))):
        message = f"This run will not resume exactly. {' '.join(distinct)} {_ADVICE}"
        _warned.add(run)
        logger.log(message)
        warn_caller(message)
    return bool(distinct)


def _rehearse(group: EnvGroup) -> list[Verdict]:
    if not isinstance(group, EnvList):
        with seeding.preserved():
            return [Verdict(why_unsaved(group.get_state))]
    if group.first_index:  # The other workers have the same env, and share the cores.
        return []
    kinds = {tuple(map(type, chain.layers(env))): env for env in reversed(group.envs)}
    return [rehearse(env) for env in list(kinds.values())[:_MOST_KINDS]]


def _why_unsaved_now(group: EnvGroup) -> str | None:
    if group.first_index or (isinstance(group, EnvList) and is_too_large(group.envs[0])):
        return None
    saved = group.envs[0] if isinstance(group, EnvList) else group
    with seeding.preserved():
        return why_unsaved(saved.get_state, is_started=True)


def _why_not_rebuilt(run: Run) -> str | None:
    """Why a snapshot could not make the run's envs again, or None if it could."""
    try:
        Encoder(may_pickle=True).encode([run.sampler.env, run.eval_env], "env")
    except StateError as error:
        return (
            f"`resume` cannot make its env. {error}. Pass a function that makes the env and all "
            "that it needs, or call runner.setup and then runner.restore."
        )
    return None
