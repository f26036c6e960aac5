"""Trains sb3-contrib's MaskablePPO on Shut the Box, then grades it exactly.

Needs the `train` extra. Run: python examples/train_sb3.py [--steps N]
"""

import argparse

import torch
from sb3_contrib import MaskablePPO

import stb_agents
import stb_env

GAME = "ShutTheBox-v0"
SEED = 0


def train(steps: int) -> MaskablePPO:
    # No wrapper: MaskablePPO asks the environment for `action_masks()` at every step.
    env = stb_agents.make_vec_env(GAME, n_envs=64, seed=SEED, illegal="raise")
    model = MaskablePPO(
        "MlpPolicy",
        env,
        gamma=1.0,  # the score comes at the end, and is worth no less for coming late
        n_steps=32,
        batch_size=512,
        n_epochs=4,
        learning_rate=1e-3,
        seed=SEED,
        device="cpu",
    )
    return model.learn(steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200_000, help="environment steps to train for")
    steps = parser.parse_args().steps
    torch.set_num_threads(1)

    # `evaluate` takes an SB3 model as it is, gives it the masks, and plays it greedily.
    report = stb_env.evaluate(train(steps), GAME)
    print(
        f"exact regret: {report.regret:.4f} "
        f"(value {report.value:.4f}, optimal {report.optimal_value:.4f})"
    )


if __name__ == "__main__":
    main()
