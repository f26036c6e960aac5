"""How often `estimator_error` calls an unbiased estimator biased, and how often its intervals hold.

python benchmarks/estimator_calibration.py
"""

import stb_env
from stb_env import estimators

SEEDS = 100

truth = stb_env.ground_truth("random", tiles=6, dense_reward=True)
print("| estimator | not called unbiased | scale interval has 1 | cosine interval has 1 |")
print("| --- | --- | --- | --- |")
for estimator in estimators.rloo, estimators.reward_to_go:
    errors = [truth.estimator_error(estimator, seed=seed) for seed in range(SEEDS)]
    alarms = sum(error.verdict != "unbiased" for error in errors)
    scales = sum(low <= 1 <= high for low, high in (error.scale_interval for error in errors))
    cosines = sum(error.cosine_interval[1] == 1 for error in errors)
    print(f"| {estimator.__name__} | {alarms} | {scales} | {cosines} |", flush=True)
