import garage_lite
from garage_lite.experiment import ExperimentContext, LocalRunner, wrap_experiment

garage_lite.train("ppo", "CartPole-v1", steps=2048, config={"trackers": ["wandb"]})
runner = LocalRunner(ExperimentContext("runs/tracked", trackers=["mlflow"]))


@wrap_experiment(trackers=["wandb"])
def experiment(ctxt: ExperimentContext, seed: int = 1) -> None:
    print(ctxt, seed)


experiment(seed=2)
