"""How often the 95% interval of `evaluate(episodes=N)` contains the exact regret.

python benchmarks/estimate_coverage.py
"""

import stb_env
from stb_agents import load

SEEDS = 400

evaluator = stb_env.Evaluator(progress=False)
print("| policy | episodes | coverage |\n| --- | --- | --- |")
for name, policy in {"ppo": load("ppo"), "dqn": load("dqn"), "random": "random"}.items():
    regret = evaluator.evaluate(policy).regret
    for episodes in 200, 2000:
        intervals = [
            evaluator.evaluate(policy, episodes=episodes, seed=s).interval for s in range(SEEDS)
        ]
        covered = sum(low <= regret <= high for low, high in intervals)
        print(f"| {name} | {episodes:,} | {covered / SEEDS:.1%} |", flush=True)
