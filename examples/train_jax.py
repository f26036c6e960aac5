"""Masked PPO wholly inside JAX: trains 8 seeds at once, then grades each exactly.

Needs the `jax` extra. Run: python examples/train_jax.py [--steps N] [--env ID]
"""

import argparse
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.example_libraries.optimizers import adam
from pgx.experimental import auto_reset

import stb_env

SEEDS = 8
GAMES, ROLLOUT = 128, 16  # for each seed
EPOCHS, MINIBATCHES = 3, 4
LEARNING_RATE, CLIP, ENTROPY, LAMBDA = 4e-3, 0.2, 0.01, 0.5
REWARD_SCALE = 0.1  # a score is some tens
HIDDEN = 64

Layers = list[tuple[jax.Array, jax.Array]]


class Sample(NamedTuple):
    observation: jax.Array
    mask: jax.Array
    action: jax.Array
    log_probability: jax.Array
    value: jax.Array


def new_network(key: jax.Array, inputs: int, actions: int) -> Layers:
    """Its last output is the value. The last layer starts small, so play starts uniform."""
    shapes = [(inputs, HIDDEN, 1.0), (HIDDEN, HIDDEN, 1.0), (HIDDEN, actions + 1, 0.01)]
    return [
        (gain * jax.random.normal(key, (rows, columns)) / rows**0.5, jnp.zeros(columns))
        for key, (rows, columns, gain) in zip(jax.random.split(key, 3), shapes, strict=True)
    ]


@jax.jit
def forward(network: Layers, observations: Any, masks: Any) -> tuple[jax.Array, jax.Array]:
    """The log-probabilities and the values."""
    hidden = observations
    for weights, bias in network[:-1]:
        hidden = jax.nn.relu(hidden @ weights + bias)
    out = hidden @ network[-1][0] + network[-1][1]
    # Minus infinity would make the entropy's gradient NaN.
    return jax.nn.log_softmax(jnp.where(masks, out[..., :-1], -1e9)), out[..., -1]


def of_actions(log_probabilities: jax.Array, actions: jax.Array) -> jax.Array:
    return jnp.take_along_axis(log_probabilities, actions[:, None], axis=1)[:, 0]


def loss(network: Layers, sample: Sample, advantages: jax.Array) -> jax.Array:
    log_probabilities, values = forward(network, sample.observation, sample.mask)
    value_loss = jnp.mean((values - sample.value - advantages) ** 2)
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    ratio = jnp.exp(of_actions(log_probabilities, sample.action) - sample.log_probability)
    gain = jnp.minimum(ratio * advantages, ratio.clip(1 - CLIP, 1 + CLIP) * advantages).mean()
    entropy = -(jnp.exp(log_probabilities) * log_probabilities).sum(axis=1).mean()
    return value_loss - gain - ENTROPY * entropy


def advantages_of(values: Any, rewards: Any, ended: Any, last_value: Any) -> jax.Array:
    """GAE with a discount of 1: the score comes at the end, and is worth no less for that."""

    def back(later: Any, now: Any) -> Any:
        (advantage, next_value), (value, reward, is_last) = later, now
        advantage = reward - value + ~is_last * (next_value + LAMBDA * advantage)
        return (advantage, value), advantage

    start = jnp.zeros_like(last_value), last_value
    return jax.lax.scan(back, start, (values, rewards, ended), reverse=True)[1]


def train(env: Any, rollouts: int, key: jax.Array) -> Layers:
    """One seed. `jax.vmap` makes it many."""
    step = jax.vmap(auto_reset(env.step, env.init))
    updates = rollouts * EPOCHS * MINIBATCHES
    start_adam, adam_step, network_in = adam(lambda done: LEARNING_RATE * (1 - done / updates))

    def learn_from_rollout(carried: Any, key: jax.Array) -> Any:
        learner, states = carried
        network, (play_key, order_key) = network_in(learner[0]), jax.random.split(key)

        def play(states: Any, key: jax.Array) -> Any:
            action_key, dice_key = jax.random.split(key)
            seen = states.observation, states.legal_action_mask
            log_probabilities, values = forward(network, *seen)
            actions = jax.random.categorical(action_key, log_probabilities)
            states = step(states, actions, jax.random.split(dice_key, GAMES))
            sample = Sample(*seen, actions, of_actions(log_probabilities, actions), values)
            rewards = states.rewards[:, 0] * REWARD_SCALE
            return states, (sample, rewards, states.terminated | states.truncated)

        states, (samples, rewards, ended) = jax.lax.scan(
            play, states, jax.random.split(play_key, ROLLOUT)
        )
        _, last_value = forward(network, states.observation, states.legal_action_mask)
        data = samples, advantages_of(samples.value, rewards, ended, last_value)
        data = jax.tree.map(lambda array: array.reshape(-1, *array.shape[2:]), data)

        def update(learner: Any, rows: jax.Array) -> Any:
            optimiser, done = learner
            minibatch = jax.tree.map(lambda array: array[rows], data)
            gradient = jax.grad(loss)(network_in(optimiser), *minibatch)
            return (adam_step(done, gradient, optimiser), done + 1), None

        rows = jnp.tile(jnp.arange(GAMES * ROLLOUT), (EPOCHS, 1))
        rows = jax.random.permutation(order_key, rows, axis=1, independent=True)
        learner, _ = jax.lax.scan(update, learner, rows.reshape(EPOCHS * MINIBATCHES, -1))
        return (learner, states), None

    network_key, dice_key, key = jax.random.split(key, 3)
    states = jax.vmap(env.init)(jax.random.split(dice_key, GAMES))
    network = new_network(network_key, states.observation.shape[1], len(env.action_names))
    start = (start_adam(network), 0), states
    (learner, _), _ = jax.lax.scan(learn_from_rollout, start, jax.random.split(key, rollouts))
    return network_in(learner[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200_000, help="environment steps a seed")
    parser.add_argument("--env", default="ShutTheBox-v0", help="a game of one turn")
    arguments = parser.parse_args()
    env = stb_env.jax.make(arguments.env)
    rollouts = max(1, arguments.steps // (GAMES * ROLLOUT))

    keys = jax.random.split(jax.random.key(0), SEEDS)
    networks = jax.jit(jax.vmap(lambda key: train(env, rollouts, key)))(keys)

    # The observations and actions are those of gym.make, so the exact solver can grade them.
    evaluator, regrets = stb_env.Evaluator(env.game), []
    for seed in range(SEEDS):
        network = jax.tree.map(lambda array, seed=seed: array[seed], networks)

        def greedy(observations: Any, masks: Any, network: Layers = network) -> np.ndarray:
            return np.asarray(forward(network, observations, masks)[0]).argmax(axis=1)

        regrets.append(evaluator.evaluate(greedy, mistakes=False).regret)
        print(f"seed {seed}: exact regret {regrets[-1]:.4f}")
    print(f"median exact regret: {np.median(regrets):.4f}")


if __name__ == "__main__":
    main()
