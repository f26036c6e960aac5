"""Solutions to the tutorial's exercises. Running this file prints the table of pass marks."""

import ast
import re
import statistics
from collections import defaultdict
from pathlib import Path

import gymnasium as gym
import numpy as np

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial"


def lesson(number, *edits):
    """Returns the functions that a lesson defines, after replacing pairs of (old, new) code."""
    page = next(TUTORIAL.glob(f"{number}-*.md")).read_text("utf-8")
    code = "".join(re.findall(r"^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE))
    for old, new in edits:
        assert old in code, old
        code = code.replace(old, new)
    definitions = ast.Import | ast.ImportFrom | ast.FunctionDef
    kept = [node for node in ast.parse(code).body if isinstance(node, definitions)]
    exec(compile(ast.Module(kept, []), f"lesson {number}", "exec"), names := {})
    return names


def ignore(policy):
    pass


def exercise_1():
    """Shuts the highest tile that it can, with as few others as possible."""
    moves = gym.make("ShutTheBox-v0").unwrapped.moves
    liking = np.array([10 * max(tiles, default=0) - len(tiles) for tiles in moves])
    return lambda observations, masks: np.where(masks, liking, -1).argmax(axis=1)


def exercise_2(env):
    names = lesson(2)
    return names["greedy"](names["value_iteration"](env)[-1])


def sarsa(make_env, steps, seed, checkpoint=ignore, gamma=1.0):
    env = make_env()
    generator = np.random.default_rng(seed)
    table = defaultdict(lambda: np.zeros(env.action_space.n))
    updates = defaultdict(int)

    def choose(observation, info, epsilon):
        legal = np.flatnonzero(info["action_mask"])
        greedy = legal[table[observation.tobytes()][legal].argmax()]
        explores = generator.random() < epsilon
        return observation.tobytes(), generator.choice(legal) if explores else greedy

    state, action = choose(*env.reset(seed=seed), epsilon=1)
    for step in range(steps):
        epsilon = 0.5 * (1 - step / steps)
        observation, reward, terminated, truncated, info = env.step(action)
        next_state, next_action = choose(observation, info, epsilon)
        target = reward + gamma * table[next_state][next_action] * (not terminated)
        updates[state, action] += 1
        table[state][action] += updates[state, action] ** -0.7 * (target - table[state][action])
        state, action = next_state, next_action
        if terminated or truncated:
            state, action = choose(*env.reset(), epsilon)

    def policy(observations, masks):
        return np.where(masks, policy.q_values(observations, masks), -np.inf).argmax(axis=1)

    policy.q_values = lambda observations, masks: np.array(
        [table[o.tobytes()] for o in observations]
    )
    return policy


exercise_3 = exercise_6 = sarsa


def exercise_4(make_env, steps, seed):
    chooser = ("next_q = target_network(", "next_q = network(")
    value = (
        "next_q.max(dim=1).values",
        "target_network(next_observations).gather(1, next_q.argmax(1, keepdim=True))[:, 0]",
    )
    return lesson(4, chooser, value)["dqn"](make_env, steps, seed, ignore)


def exercise_5(make_env, steps, seed):
    policy = lesson(5)["ppo"](make_env, steps, seed, ignore)
    return lambda observations, masks: policy(observations, masks).argmax(axis=1)


def exercise_7(game, steps, seed):
    without_totals = ("observation.tobytes()", "observation[:11].tobytes()")
    return lesson(7, without_totals)["self_play"](game, steps, seed, ignore)


TRIVIAL = (
    "random",
    lambda observations, masks: masks.argmax(axis=1),
    lambda observations, masks: masks.cumsum(axis=1).argmax(axis=1),
)

if __name__ == "__main__":
    from test_exercises import MARKS, STEPS, grade

    print("| exercise | pass mark | solution, median | solution, worst | trivial policy |")
    print("| --- | --- | --- | --- | --- |")
    for number, mark in MARKS.items():
        seeds = range(10 if number in STEPS else 1)
        grades = [grade(number, globals()[f"exercise_{number}"], seed) for seed in seeds]
        trivial = min(grade(number, lambda *_, policy=policy: policy) for policy in TRIVIAL)
        cells = mark, statistics.median(grades), max(grades), trivial
        print(f"| {number} | {' | '.join(f'{cell:.3g}' for cell in cells)} |", flush=True)
