"""How often the 95% interval of `evaluate(episodes=N)` contains the exact regret.

python benchmarks/estimate_coverage.py
"""

import numpy as np

import stb_env
from stb_agents import load

SEEDS = 400

optimal = stb_env.as_policy("optimal")


def one_bug(observations, masks):
    """Plays perfectly, except for a roll of 12 when only the 9 is shut."""
    is_rare = (observations[:, :9] == [1] * 8 + [0]).all(axis=1) & (observations[:, 20] == 1)
    return np.where(is_rare, masks.argmax(axis=1), optimal(observations, masks))


policies = {"ppo": load("ppo"), "dqn": load("dqn"), "random": "random", "one rare bug": one_bug}
evaluator = stb_env.Evaluator(progress=False)
print("| policy | episodes | coverage |\n| --- | --- | --- |")
for name, policy in policies.items():
    regret = evaluator.evaluate(policy).regret
    for episodes in 50, 200, 2000:
        intervals = [
            evaluator.evaluate(policy, episodes=episodes, seed=s).interval for s in range(SEEDS)
        ]
        covered = sum(low <= regret <= high for low, high in intervals)
        print(f"| {name} | {episodes:,} | {covered / SEEDS:.1%} |", flush=True)
