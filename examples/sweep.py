"""Tunes PPO on CartPole with Optuna, which stops the trials that fall behind.

pip install optuna
python examples/sweep.py [TRIALS]
"""

import sys
from typing import Any

import optuna
import rollpack


def objective(trial: Any) -> float:
    overrides = {
        "run.steps": 60_000,
        "eval.every_steps": 10_000,
        "eval.episodes": 32,
        "learner.learning_rate": trial.suggest_float("learner.learning_rate", 1e-5, 1e-2, log=True),
        "learner.epochs": trial.suggest_int("learner.epochs", 1, 10),
    }

    def is_hopeless(metrics: dict[str, Any]) -> bool:
        if "eval_return" not in metrics:
            return False
        trial.report(metrics["eval_return"], metrics["eval_steps"])
        return bool(trial.should_prune())

    run = rollpack.train("cartpole", overrides, callback=is_hopeless, quiet=True)
    if run.summary["status"] == "interrupted":
        raise optuna.TrialPruned
    return float(run.summary["eval_return"])


if __name__ == "__main__":
    study = optuna.create_study(direction="maximize", pruner=optuna.pruners.MedianPruner())
    study.optimize(objective, n_trials=int(sys.argv[1]) if len(sys.argv) > 1 else 20)
    print(f"a return of {study.best_value:.0f} with {study.best_params}")
