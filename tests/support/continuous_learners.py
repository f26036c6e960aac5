"""PPO, TD3 and SAC in numpy, for continuous actions. They are correct unless given a `bug`."""

import numpy as np

from planted import Network

PPO_BUGS = {
    "clipped action stored": "the clipped action is stored for the ratio",
    "ratio for each dimension": "log-probabilities are not summed over the dimensions",
    "time limit as end": "a time limit is treated as the end",
}
TD3_BUGS = {
    "action not rescaled": "the action is not rescaled",
    "action rescaled twice": "the action is rescaled twice",
    "bounds ignored": "the bounds are taken to be symmetric",
    "shared noise": "one noise sample is shared by the dimensions",
    "noise not scaled": "the noise is not scaled to the bounds",
}
SAC_BUGS = {
    "no tanh correction": "the log-probability has no correction for tanh",
    "tanh applied twice": "that correction applies tanh twice",
}
PPO_VARIANTS = ("squashed actions",)
SAC_VARIANTS = ("learnt temperature",)
"""Correct learners, which `bug` selects too."""


class Bounds:
    def __init__(self, space):
        self.low, self.high = space.low, space.high
        self.centre, self.half = (space.high + space.low) / 2, (space.high - space.low) / 2

    def rescale(self, actions):
        return self.centre + self.half * actions


class Player:
    """Plays several environments, and returns their steps as arrays."""

    def __init__(self, make_env, count):
        self._envs = [make_env() for _ in range(count)]
        seeds = self._envs[0].np_random.integers(2**31, size=count).tolist()
        self.observations = np.array(
            [env.reset(seed=seed)[0] for env, seed in zip(self._envs, seeds, strict=True)]
        )
        self.bounds = Bounds(self._envs[0].action_space)

    def step(self, actions):
        """Returns the final observations, the rewards, `terminated` and `truncated`."""
        steps = [env.step(action)[:4] for env, action in zip(self._envs, actions, strict=True)]
        following, rewards, terminated, truncated = map(np.array, zip(*steps, strict=True))
        self.observations = following.copy()
        for row in np.flatnonzero(terminated | truncated):
            self.observations[row] = self._envs[row].reset()[0]
        return following, rewards, terminated, truncated


def ppo(make_env, steps, seed, checkpoint, gamma, bug=None, rate=3e-3):
    """A Gaussian policy whose deviation is the same in all states, and starts at 1."""
    games, length = 8, 64
    generator, player = np.random.default_rng(seed), Player(make_env, games)
    inputs, bounds = player.observations.shape[1], player.bounds
    actor, critic = Network(generator, inputs, 2), Network(generator, inputs, 1)
    log_deviation = np.zeros(2)
    for _ in range(steps // (games * length)):
        rollout = []
        for _ in range(length):
            seen, noise = player.observations, generator.normal(size=(games, 2))
            actions = actor(seen) + np.exp(log_deviation) * noise
            sent = actions.clip(bounds.low, bounds.high)
            if bug == "squashed actions":
                sent = bounds.rescale(np.tanh(actions))
            stored = sent if bug == "clipped action stored" else actions
            rollout.append((seen, stored, -(noise**2) / 2 - log_deviation, *player.step(sent)))
        seen, actions, old, following, rewards, terminated, truncated = map(
            np.array, zip(*rollout, strict=True)
        )
        done = terminated | truncated
        ends = done if bug == "time limit as end" else terminated
        values = critic(seen)[..., 0]
        advantages = rewards + gamma * critic(following)[..., 0] * ~ends - values
        for t in reversed(range(length - 1)):
            advantages[t] += gamma * 0.95 * ~done[t] * advantages[t + 1]
        returns = values + advantages
        advantages = (advantages - advantages.mean()) / advantages.std()
        batch = [x.reshape(games * length, -1) for x in (seen, actions, old, returns, advantages)]
        for _ in range(4):
            for rows in generator.permutation(games * length).reshape(4, -1):
                seen, actions, old, returns, advantage = (column[rows] for column in batch)
                noise = (actions - actor(seen)) / np.exp(log_deviation)
                log_ratio = -(noise**2) / 2 - log_deviation - old
                if bug != "ratio for each dimension":
                    log_ratio = log_ratio.sum(axis=1, keepdims=True)
                ratio = np.exp(log_ratio.clip(max=20))
                weights = np.where(advantage > 0, ratio < 1.2, ratio > 0.8) * ratio * advantage
                actor.descend(-weights * noise / np.exp(log_deviation), rate)
                log_deviation += rate * np.sign((weights * (noise**2 - 1)).mean(axis=0))
                critic.descend(critic(seen) - returns, rate)


class Critic(Network):
    """Q(observation, action), with the action scaled to -1..1."""

    def values(self, observations, actions, layers=None):
        return self(np.hstack([observations, actions], dtype=np.float32), layers)[:, 0]

    def slopes(self, observations, actions):
        """Returns the gradient of each value by its action."""
        self.values(observations, actions)
        return (self.layers[2][:, 0] * (self._hidden > 0)) @ self.layers[0][-2:].T


def off_policy(make_env, steps, generator, gamma, act, send, target_action, improve, warm_up):
    """The loop of TD3 and SAC. `target_action` also gives a bonus for the target's value."""
    games = 4
    player = Player(make_env, games)
    inputs = player.observations.shape[1]
    critics = [Critic(generator, inputs + 2, 1, hidden=96) for _ in range(2)]
    targets = [critic.weights.copy() for critic in critics]
    target_layers = [critics[0]._views(weights) for weights in targets]
    seen, following = np.zeros((2, steps, inputs), np.float32)
    played, rewards, ends = np.zeros((steps, 2)), np.zeros(steps), np.zeros(steps, bool)
    for taken in range(games, steps + 1, games):
        new = slice(taken - games, taken)
        seen[new] = player.observations
        if taken <= warm_up:
            sent = player.bounds.rescale(generator.uniform(-1, 1, (games, 2)))
        else:
            sent = send(act(seen[new], player.bounds), player.bounds)
        played[new] = ((sent - player.bounds.centre) / player.bounds.half).clip(-1, 1)
        following[new], rewards[new], ends[new], _ = player.step(sent)
        if taken <= warm_up:
            continue
        rows = generator.integers(taken, size=96)
        actions, bonus = target_action(following[rows], player.bounds)
        ahead = np.minimum(*(critics[0].values(following[rows], actions, t) for t in target_layers))
        returns = rewards[rows] + gamma * ~ends[rows] * (ahead + bonus)
        for critic, target in zip(critics, targets, strict=True):
            critic.descend((critic.values(seen[rows], played[rows]) - returns)[:, None], 5e-3)
            target += 0.03 * (critic.weights - target)
        improve(seen[rows], critics[0], player.bounds)


def td3(make_env, steps, seed, checkpoint, gamma, bug=None, noise=0.3, warm_up=1000):
    generator = np.random.default_rng(seed)
    actor = Network(generator, make_env().observation_space.shape[0], 2)

    def send(actions, bounds):
        if bug == "action not rescaled":
            return actions
        if bug == "action rescaled twice":
            return bounds.rescale(bounds.rescale(actions))
        return actions * bounds.high if bug == "bounds ignored" else bounds.rescale(actions)

    def for_the_critic(actions, bounds):
        return ((send(actions, bounds) - bounds.centre) / bounds.half).clip(-1, 1)

    def act(observations, bounds):
        added = noise * generator.normal(
            size=(len(observations), 1 if bug == "shared noise" else 2)
        )
        if bug == "noise not scaled":
            added /= bounds.half
        return (np.tanh(actor(observations)) + added).clip(-1, 1)

    def target_action(observations, bounds):
        smoothing = generator.normal(0, 0.1, (len(observations), 2))
        return for_the_critic((np.tanh(actor(observations)) + smoothing).clip(-1, 1), bounds), 0

    def improve(observations, critic, bounds):
        actions = np.tanh(actor(observations))
        slopes = critic.slopes(observations, for_the_critic(actions, bounds))
        actor.descend(-slopes * (1 - actions**2), 1e-3)

    off_policy(make_env, steps, generator, gamma, act, send, target_action, improve, warm_up)


def sac(make_env, steps, seed, checkpoint, gamma, bug=None):
    generator = np.random.default_rng(seed)
    actor = Network(generator, make_env().observation_space.shape[0], 4)
    temperature = 1.0 if bug == "learnt temperature" else 0.1

    def sample(observations):
        """Returns actions, their log-probabilities, and the noise before tanh."""
        mean, log_deviation = np.hsplit(actor(observations), 2)
        log_deviation = log_deviation.clip(-5, 2)
        noise = generator.normal(size=mean.shape)
        actions = np.tanh(mean + np.exp(log_deviation) * noise)
        squashed = {"no tanh correction": 0, "tanh applied twice": np.tanh(actions)}
        correction = np.log(1 - squashed.get(bug, actions) ** 2 + 1e-6)
        log_densities = -(noise**2) / 2 - log_deviation - np.log(2 * np.pi) / 2 - correction
        return actions, log_densities.sum(axis=1), np.exp(log_deviation) * noise

    def target_action(observations, bounds):
        actions, log_densities, _ = sample(observations)
        return actions, -temperature * log_densities

    def improve(observations, critic, bounds):
        nonlocal temperature
        actions, log_densities, noise = sample(observations)
        of_correction = {
            "no tanh correction": 0,
            "tanh applied twice": 2 * np.tanh(actions) * (1 - actions**2),
        }.get(bug, 2 * actions)
        by_sample = temperature * of_correction
        by_sample -= critic.slopes(observations, actions) * (1 - actions**2)
        by_log_deviation = (by_sample * noise - temperature) * (actor(observations)[:, 2:] < 2)
        actor.descend(np.hstack([by_sample, by_log_deviation]), 2e-3)
        if bug == "learnt temperature":
            temperature *= np.exp(2e-3 * np.sign(log_densities.mean() - 2))

    def act(observations, bounds):
        return sample(observations)[0]

    def send(actions, bounds):
        return bounds.rescale(actions)

    off_policy(make_env, steps, generator, gamma, act, send, target_action, improve, 200)
