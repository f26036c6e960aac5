"""Tabular Q-learning as a script that knows nothing of stb-env. To check it for bugs:

stb check -- python examples/q_learning_script.py "{env}" "{steps}" "{gamma}" "{seed}"
"""

import sys
from collections import defaultdict

import gymnasium as gym
import numpy as np

env = gym.make(sys.argv[1])
steps, gamma, seed = int(sys.argv[2]), float(sys.argv[3]), int(sys.argv[4])
generator = np.random.default_rng(seed)
table = defaultdict(lambda: np.zeros(env.action_space.n))

observation, _ = env.reset(seed=seed)
for _ in range(steps):
    row = table[observation.tobytes()]
    action = generator.integers(len(row)) if generator.random() < 0.2 else row.argmax()
    observation, reward, terminated, truncated, _ = env.step(action)
    target = reward + gamma * table[observation.tobytes()].max() * (not terminated)
    row[action] += 0.05 * (target - row[action])
    if terminated or truncated:
        observation, _ = env.reset()
