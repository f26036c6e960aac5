"""Tunes MaskablePPO with Optuna, and prunes trials by their exact regret. It writes no files.

    pip install optuna
    python examples/optuna_sweep.py [TRIALS] [STEPS]

Exact regret has no sampling noise, so a trial is never pruned for unlucky test episodes.
"""

import sys

import optuna
from sb3_contrib import MaskablePPO
from stable_baselines3.common.logger import Logger

import stb_agents
import stb_env

GAME = stb_env.Game("ShutTheBox-v0", points=[9, 8, 7, 6, 5, 4, 3, 2, 1])
POINTS = 5


def sweep(trials: int = 20, steps: int = 50_000) -> optuna.Study:
    def objective(trial: optuna.Trial) -> float:
        def hopeless(taken: int, regret: float) -> bool:
            trial.report(regret, taken)
            return taken < steps and trial.should_prune()

        model = MaskablePPO(
            "MlpPolicy",
            stb_agents.make_vec_env(GAME, n_envs=128),
            learning_rate=trial.suggest_float("learning_rate", 1e-4, 3e-2, log=True),
            ent_coef=trial.suggest_float("ent_coef", 1e-4, 0.3, log=True),
            gae_lambda=trial.suggest_float("gae_lambda", 0, 1),
            n_steps=8,
            batch_size=512,
            n_epochs=4,
            gamma=1,
            seed=1_000 * trial.number,  # SB3 seeds its games with seed + rank
        )
        model.set_logger(Logger(None, []))  # SB3's default logger makes a folder
        grades = stb_agents.RegretCallback(every=steps // POINTS, stop=hopeless)
        model.learn(steps, callback=grades)
        if model.num_timesteps < steps:
            raise optuna.TrialPruned
        return grades.history[-1][1]

    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(seed=0),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=2),
    )
    study.optimize(objective, trials)
    return study


if __name__ == "__main__":
    study = sweep(*map(int, sys.argv[1:]))
    pruned = study.get_trials(states=[optuna.trial.TrialState.PRUNED])
    print(f"{len(pruned)} of {len(study.trials)} trials were pruned")
    print(f"best regret {study.best_value:.4f} with {study.best_params}")
    print("The best trial is partly luck: measure its settings on other seeds with stb benchmark.")
