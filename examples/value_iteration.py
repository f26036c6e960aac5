"""Value iteration on a FrozenLake-style transition table, checked against the exact solver."""

import gymnasium as gym
import numpy as np

import stb_env
from stb_env.wrappers import DiscreteObservation

env = DiscreteObservation(gym.make("ShutTheBox-v0", tiles=7))
values = np.zeros(len(env.P))


def action_value(state: int, action: int) -> float:
    return sum(
        chance * (reward + values[following])  # an end state is worth 0
        for chance, following, reward, _ in env.P[state][action]
    )


# An illegal action forfeits with the worst score, so the maximum never needs a mask.
change = np.inf
while change > 1e-12:
    before = values.copy()
    for state, actions in env.P.items():
        values[state] = max(action_value(state, action) for action in actions)
    change = np.abs(values - before).max()

q_table = np.array([[action_value(state, action) for action in env.P[state]] for state in env.P])


def greedy(states: np.ndarray, masks: np.ndarray) -> np.ndarray:
    return np.where(masks, q_table[states], -np.inf).argmax(axis=1)


print(f"value iteration: {env.initial_state_distrib @ values:.9f}")
print(f"exact solver:    {stb_env.solve(env).value:.9f}")
print(f"exact regret: {stb_env.evaluate(greedy, env).regret:.9f}")
