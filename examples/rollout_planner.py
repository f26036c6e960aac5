"""A rollout planner on `stb_env.Model`. It samples, so its grade is an estimate."""

import random

import numpy as np

import stb_env

ROLLOUTS = 16

model = stb_env.Model("ShutTheBox-v0")
dice = random.Random(0)


def play_out(node: stb_env.Node) -> float:
    """The return of random play from `node` on."""
    while not node.is_terminal:
        if node.is_chance:
            chances, nodes = zip(*model.chance_outcomes(node), strict=True)
            (node,) = dice.choices(nodes, chances)
        else:
            node = model.successor(node, dice.choice(model.actions(node)))
    return model.returns(node)[0]


def plan(observation: np.ndarray) -> int:
    node = model.node_from(observation)
    actions = model.actions(node) or [0]  # a turn with no move is passed
    if len(actions) == 1:
        return actions[0]
    return max(
        actions, key=lambda a: sum(play_out(model.successor(node, a)) for _ in range(ROLLOUTS))
    )


def planner(observations: np.ndarray, masks: np.ndarray) -> list[int]:
    return [plan(observation) for observation in observations]


if __name__ == "__main__":
    report = stb_env.evaluate(planner, model.game, episodes=40)
    low, high = report.interval
    print(f"estimated regret {report.regret:.2f}, 95% interval {low:.2f} to {high:.2f}")
    print(f"random play has {stb_env.evaluate('random').regret:.2f}")
