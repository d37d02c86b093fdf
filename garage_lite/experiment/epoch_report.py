"""The columns that the runner adds to every epoch's row."""

import math
import warnings
from collections.abc import Mapping, Sequence

import numpy as np

from garage_lite.algos.trainable import as_trainable
from garage_lite.core import logger, seeding, tabular
from garage_lite.core.batches import Score, means_by_agent, success_rate
from garage_lite.core.task_scores import TaskMeans, mean_over_tasks, means_by_task
from garage_lite.experiment.progress import Meter
from garage_lite.experiment.run import Run

#: After this many steps of each env with no episode's end, the user gets a warning.
_LONG_EPISODE = 10_000


def record_progress(run: Run, meter: Meter) -> None:
    """Add the epoch's steps, time and returns to the row, unless the algorithm recorded them."""
    scores = run.sampler.take_scores()
    gradient_steps = as_trainable(run.algo).count_gradient_steps()
    columns = {
        "Epoch": run.epoch,
        "TotalEnvSteps": run.sampler.total_env_steps,
        "GradientSteps": math.nan if gradient_steps is None else gradient_steps,
        "TotalTime": run.seconds,
        "AverageReturn": run.average_return,  # An epoch in which no episode ends repeats it.
        "NumEpisodes": len(scores),
    }
    columns[meter.unit.column] = meter.steps_done()
    if scores:
        returns, lengths = zip(*scores, strict=True)
        columns["AverageReturn"] = run.average_return = sum(returns) / len(returns)
        columns["MinReturn"], columns["MaxReturn"] = min(returns), max(returns)
        columns["AverageEpisodeLength"] = sum(lengths) / len(lengths)
        if (rate := success_rate(scores)) is not None or run.success_rate is not None:
            run.success_rate = rate or 0.0
    else:
        _warn_if_no_episode_ends(run)
    if run.success_rate is not None:
        columns["SuccessRate"] = run.success_rate
    # A task that finishes no episode repeats its last figures.
    latest = {task: means._replace(n_episodes=0) for task, means in run.sampler._task_means.items()}
    run.sampler._task_means = latest | means_by_task(scores)
    columns |= _task_columns(run.sampler._task_means, run.success_rate is not None)
    columns |= _agent_columns(scores)
    columns |= _info_columns(run)
    recorded = dict(tabular.as_dict)
    tabular.as_dict.clear()
    tabular.as_dict.update({**columns, **recorded})


def evaluate_if_due(run: Run) -> bool:
    """Returns whether the policy was evaluated and did at least as well as ever before."""
    gap = run.eval_gap or math.ceil(run.n_epochs / 10)
    if not run.eval_episodes or (run.epoch % gap and run.epoch != run.n_epochs):
        return False
    algo = as_trainable(run.algo)
    sampler = run.eval_sampler
    sampler.take_scores()  # Drop the scores of episodes that a callback has played.
    with seeding.preserved():
        returns = np.asarray(
            algo.evaluation_returns(sampler, run.eval_episodes, seed=run.eval_seed)
        )
    average = float(returns.mean())
    tabular.record("Evaluation/AverageReturn", average)
    tabular.record("Evaluation/StdReturn", float(returns.std()))
    scores = sampler.take_scores()
    rate = success_rate(scores)
    reports_success = rate is not None or run.success_rate is not None
    if scores and reports_success:
        tabular.record("Evaluation/SuccessRate", rate or 0.0)
    columns = _task_columns(means_by_task(scores), reports_success) | _agent_columns(scores)
    for name, value in columns.items():
        tabular.record(f"Evaluation/{name}", value)
    is_best = average >= run.best_evaluation
    run.best_evaluation = max(run.best_evaluation, average)
    return is_best


def _task_columns(by_task: Mapping[str, TaskMeans], reports_success: bool) -> dict[str, float]:
    if not by_task:
        return {}
    groups = {f"Task/{task}": means for task, means in by_task.items()}
    columns: dict[str, float] = {}
    for prefix, means in {"TaskMean": mean_over_tasks(by_task), **groups}.items():
        columns[f"{prefix}/AverageReturn"] = means.average_return
        if reports_success:
            columns[f"{prefix}/SuccessRate"] = means.success_rate or 0.0
        if prefix in groups:
            columns[f"{prefix}/NumEpisodes"] = means.n_episodes
    return columns


def _agent_columns(scores: Sequence[Score]) -> dict[str, float]:
    return {f"Agent/{agent}/AverageReturn": mean for agent, mean in means_by_agent(scores).items()}


def _info_columns(run: Run) -> dict[str, float]:
    totals = run.sampler._take_info_totals(run.log_info)
    means = totals.means()
    run.info_keys_met |= {key for key in run.log_info if f"Info/{key}" in means}
    for key in run.log_info:
        if totals.seen_keys and key not in run.info_keys_met:
            run.info_keys_met.add(key)
            _warn(
                f"No step's info has had the log_info key {key!r} so far. Its keys are "
                f"{sorted(totals.seen_keys)}."
            )
    return means


def _warn_if_no_episode_ends(run: Run) -> None:
    sampler = run.sampler
    if math.isnan(run.average_return) and sampler.spec.max_episode_length is None:
        threshold = _LONG_EPISODE * sum(sampler.envs_per_worker)
        done = sampler.total_env_steps
        if done and done - run.batch_size < threshold <= done:
            _warn(
                f"No episode has ended in {done:,} steps, so there is no return to log. If the "
                "env's episodes never end, give it a max_episode_length."
            )


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=3)
    logger.log(message)
