"""Trains TorchRL's PPO with a masked distribution on Shut the Box, then grades it exactly.

Needs `pip install torchrl`. Run: python examples/train_torchrl.py [--steps N]
"""

import argparse

import gymnasium as gym
import numpy as np
import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torchrl.collectors import Collector
from torchrl.envs import ActionMask, ExplorationType, GymWrapper, set_exploration_type
from torchrl.modules import MLP, MaskedCategorical, ProbabilisticActor, ValueOperator
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

import stb_env
from stb_env.wrappers import MaskInObservation, VectorMaskInObservation

GAME = "ShutTheBox-v0"
SEED = 0
BATCH, MINIBATCH, EPOCHS = 2048, 512, 4


def train(steps: int) -> ProbabilisticActor:
    # TorchRL resets finished games itself, and refuses Gymnasium's default mode, NEXT_STEP.
    mode = gym.vector.AutoresetMode.DISABLED
    games = gym.make_vec(GAME, 64, autoreset_mode=mode, illegal="raise")
    games = VectorMaskInObservation(games, "torchrl")
    env = GymWrapper(games, categorical_action_encoding=True)
    env = env.append_transform(ActionMask())  # keeps TorchRL's own random actions legal
    env.set_seed(SEED)

    inputs, actions = env.observation_spec["observation"].shape[-1], env.action_spec.n
    actor = ProbabilisticActor(
        TensorDictModule(MLP(inputs, actions, num_cells=[64, 64]), ["observation"], ["logits"]),
        in_keys={"logits": "logits", "mask": "action_mask"},
        distribution_class=MaskedCategorical,
        return_log_prob=True,
    )
    critic = ValueOperator(MLP(inputs, 1, num_cells=[64, 64]), in_keys=["observation"])
    add_advantages = GAE(gamma=1.0, lmbda=0.95, value_network=critic)
    ppo = ClipPPOLoss(actor, critic, normalize_advantage=True)
    optimizer = torch.optim.Adam(ppo.parameters(), lr=1e-3)

    collector = Collector(
        env,
        actor,
        frames_per_batch=BATCH,
        total_frames=steps + -steps % BATCH,  # rounded up to whole batches
        auto_register_policy_transforms=False,
    )
    for rollout in collector:
        with torch.no_grad():
            transitions = add_advantages(rollout).reshape(-1)
        for _ in range(EPOCHS):
            for rows in torch.randperm(BATCH).split(MINIBATCH):
                terms = ppo(transitions[rows])
                optimizer.zero_grad()
                (terms["loss_objective"] + terms["loss_critic"] + terms["loss_entropy"]).backward()
                optimizer.step()
    collector.shutdown()
    return actor


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100_000, help="environment steps to train for")
    steps = parser.parse_args().steps
    torch.set_num_threads(1)
    torch.manual_seed(SEED)
    actor = train(steps)

    def policy(observations: dict[str, np.ndarray], masks: np.ndarray) -> torch.Tensor:
        with torch.no_grad(), set_exploration_type(ExplorationType.MODE):
            return actor(TensorDict(observations, batch_size=len(masks)))["action"]

    # Given a wrapped environment, `evaluate` shows the policy what that wrapper would.
    report = stb_env.evaluate(policy, MaskInObservation(gym.make(GAME), "torchrl"))
    print(
        f"exact regret: {report.regret:.4f} "
        f"(value {report.value:.4f}, optimal {report.optimal_value:.4f})"
    )


if __name__ == "__main__":
    main()
