"""Turns the steps and the batch size that `resume` is given into the runner's arguments."""

from garage_lite.experiment import LocalRunner
from garage_lite.recipes.built_in import recipe_of_class
from garage_lite.recipes.settings import Settings


def resume_in_steps(runner: LocalRunner, steps: int | None, batch_size: int | None) -> None:
    """Go on with a restored run. A new `batch_size` alone leaves its total of steps as it is."""
    run = runner._run
    config = runner.context.config
    plan, total = run.plan, steps
    if batch_size is not None and run.n_epochs:
        recipe = recipe_of_class(type(run.algo))
        given = Settings({}, {"batch_size": batch_size})
        batch_size = recipe.batch_size(run.algo, sum(run.sampler.envs_per_worker), given)
        plan = plan.resized(batch_size, run.epoch)
        if total is None and not run.is_stopped and run.epoch < run.n_epochs:
            total = config.get("steps", run.plan.steps_in(run.n_epochs))
    if total is None or not run.n_epochs:
        runner.resume(None, batch_size)
    else:
        config["steps"] = total
        runner.resume(plan.epochs_for(total), batch_size)
