"""The columns that the runner adds to every epoch's row."""

import math

import numpy as np

from garage_lite.algos.trainable import as_trainable
from garage_lite.core import tabular
from garage_lite.experiment.progress import Meter
from garage_lite.experiment.run import Run


def record_progress(run: Run, meter: Meter) -> None:
    """Columns that the algorithm recorded itself keep its values."""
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
    recorded = dict(tabular.as_dict)
    tabular.as_dict.clear()
    tabular.as_dict.update({**columns, **recorded})


def evaluate_if_due(run: Run) -> bool:
    """Returns whether the policy was evaluated and did at least as well as ever before."""
    gap = run.eval_gap or math.ceil(run.n_epochs / 10)
    if not run.eval_episodes or (run.epoch % gap and run.epoch != run.n_epochs):
        return False
    algo, env = as_trainable(run.algo), run.env_to_evaluate_on
    returns = np.asarray(algo.evaluation_returns(env, run.eval_episodes, seed=run.eval_seed))
    average = float(returns.mean())
    tabular.record("Evaluation/AverageReturn", average)
    tabular.record("Evaluation/StdReturn", float(returns.std()))
    is_best = average >= run.best_evaluation
    run.best_evaluation = max(run.best_evaluation, average)
    return is_best
