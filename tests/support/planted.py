"""A small PPO and a small DQN in numpy. Both are correct until `bug` names one to plant."""

import numpy as np

PPO_BUGS = {
    "time limit as end": "a time limit is treated as the end",
    "trace across episodes": "GAE runs on across a time limit",
    "reset observation after truncation": "the reset observation is taken for the final one",
    "dones shifted": "`dones` is shifted by one step",
    "previous observation after a rollout": "a rollout's last value is of the previous observation",
    "last step dropped": "the last advantage of each segment is zero",
    "critic does not learn": "returns are built from zeroed advantages",
    "end mask covers the value": "the end mask also covers V(s) in the TD error",
    "no mask in the update": "no mask when log-probabilities are recomputed",
}
DQN_BUGS = {
    "autoreset step kept": "the autoreset step enters the buffer",
    "no mask in the target": "no mask in the target",
    "mask of the wrong step": "the mask is from the wrong step",
    "action of the wrong step": "double Q is off by one step",
    "n-step discount": "an n-step target uses gamma, not gamma to the n",
    "shortened n-step discount": "a shortened n-step return still uses gamma to the n",
    "newest entry": "the newest replay entry has the wrong next state",
}
"""By the cause that the check should name."""

MORE_PPO_BUGS = {
    "policy broadcast": "`[N]` is broadcast against `[N, 1]` in the policy loss",
    "value broadcast": "the same in the value loss",
    "ratio of one": "the probability ratio is always 1",
    "min for max": "the clipped loss takes the minimum",
    "no zero_grad": "gradients are never zeroed",
    "shuffled apart": "the minibatch's advantages are shuffled apart from the rest",
    "truncation ignored": "GAE does not see truncation",
}
MORE_DQN_BUGS = {
    "priorities without weights": "prioritised replay has no importance weights",
    "gradient through the target": "the gradient flows through the TD target",
    "exploration grows": "the test of epsilon is inverted",
}
PPO_VARIANTS = ("clipped rewards", "normalised rewards", "V-trace", "no critic shown")
DQN_VARIANTS = ("soft values", "Munchausen", "prioritised replay", "final epsilon 0.5")
"""Correct learners, which `bug` selects too."""


class Network:
    """One hidden layer, trained by Adam."""

    def __init__(self, generator, inputs, outputs, hidden=64):
        sizes = [inputs * hidden, hidden, hidden * outputs, outputs]
        self.weights, self._cuts = np.zeros(sum(sizes), np.float32), np.cumsum(sizes)[:-1]
        self._shapes = [(inputs, hidden), (hidden,), (hidden, outputs), (outputs,)]
        self.layers = self._views(self.weights)
        self.layers[0][:] = generator.normal(0, inputs**-0.5, (inputs, hidden))
        self.layers[2][:] = generator.normal(0, 0.01, (hidden, outputs))
        self._mean, self._square = np.zeros((2, len(self.weights)), np.float32)
        self._updates = self._gradient = 0

    def _views(self, flat):
        return [p.reshape(s) for p, s in zip(np.split(flat, self._cuts), self._shapes, strict=True)]

    def frozen(self):
        layers = self._views(self.weights.copy())
        return lambda inputs: self(inputs, layers)

    def __call__(self, inputs, layers=None):
        first, first_bias, second, second_bias = layers or self.layers
        self._inputs, self._hidden = inputs, np.maximum(inputs @ first + first_bias, 0)
        return self._hidden @ second + second_bias

    def descend(self, slopes, rate, accumulates=False):
        """`slopes` are the loss's, by the outputs of the last call."""
        slopes = slopes.astype(np.float32) / len(slopes)
        back = slopes @ self.layers[2].T * (self._hidden > 0)
        parts = self._inputs.T @ back, back.sum(0), self._hidden.T @ slopes, slopes.sum(0)
        gradient = np.concatenate([part.ravel() for part in parts])
        if accumulates:
            gradient = self._gradient = self._gradient + gradient
        self._updates += 1
        self._mean += 0.1 * (gradient - self._mean)
        self._square += 0.001 * (gradient**2 - self._square)
        rate *= (1 - 0.999**self._updates) ** 0.5 / (1 - 0.9**self._updates)
        self.weights -= rate * self._mean / (np.sqrt(self._square) + 1e-6)


def softmax(logits, masks):
    logits = np.where(masks, logits, -np.inf)
    scores = np.exp(logits - logits.max(axis=1, keepdims=True))
    return scores / scores.sum(axis=1, keepdims=True)


def soft_maximum(q_values, masks, temperature):
    scaled = np.where(masks, q_values / temperature, -np.inf)
    return temperature * np.logaddexp.reduce(scaled, axis=1)


def as_learnt(rewards, last_rewards, bug):
    if bug == "reward shifted":
        return last_rewards.copy()
    if bug == "normalised rewards":
        return rewards / 0.3
    return np.clip(rewards, -1, 1) if bug == "clipped rewards" else rewards.copy()


def ppo(
    make_env, steps, seed, checkpoint, gamma=1.0, bug=None, rate=5e-3, clip_range=0.2, epochs=3
):
    games, length, trace, clip = 16, 16, 0.9, clip_range
    generator, envs = np.random.default_rng(seed), make_env(games, autoreset_mode="SameStep")
    inputs, actions = envs.single_observation_space.shape[0], int(envs.single_action_space.n)
    actor, critic = Network(generator, inputs, actions), Network(generator, inputs, 1)

    def policy(observations, masks):
        return softmax(actor(observations), masks)

    policy.values = lambda observations, masks=None: critic(observations)[..., 0]
    observations, info = envs.reset()
    was_done, last_rewards = np.zeros(games, bool), np.zeros(games)
    behaviour = actor.frozen()  # under V-trace it lags one update behind
    for taken in range(0, steps, games * length):
        rollout = []
        for _ in range(length):
            masks = info["action_mask"].astype(bool)
            chances = softmax((behaviour if bug == "V-trace" else actor)(observations), masks)
            chosen = (chances / generator.standard_exponential(chances.shape)).argmax(axis=1)
            following, rewards, terminated, truncated, info = envs.step(chosen)
            if bug == "truncation ignored":
                truncated[:] = False
            done = terminated | truncated
            rewards, last_rewards = as_learnt(rewards, last_rewards, bug), rewards
            if truncated.any() and bug != "time limit as end":
                final = np.stack(info["final_obs"][truncated])
                if bug == "reset observation after truncation":
                    final = following[truncated]
                if bug == "previous observation after truncation":
                    final = observations[truncated]
                discount = 1 if bug == "undiscounted after truncation" else gamma
                rewards[truncated] += discount * policy.values(final)
            stored_done = was_done if bug == "dones shifted" else done
            chance = chances[np.arange(games), chosen]
            rollout.append((observations, masks, chosen, chance, rewards, stored_done, truncated))
            observations, was_done = following, done
        seen, masks, chosen, old, rewards, done, cut = map(np.array, zip(*rollout, strict=True))

        values = policy.values(seen)
        ahead = policy.values(
            seen[-1] if bug == "previous observation after a rollout" else observations
        )
        ahead *= bug != "no bootstrap after a rollout"
        advantages, running = np.zeros_like(rewards), 0.0
        for t in reversed(range(length)):
            error = rewards[t] + gamma * ahead * ~done[t] - values[t]
            if bug == "end mask covers the value":
                error = rewards[t] + (gamma * ahead - values[t]) * ~done[t]
            goes_on = ~done[t] | (cut[t] & (bug == "trace across episodes"))
            weight = 1.0
            if bug == "V-trace":
                now = policy(seen[t], masks[t])[np.arange(games), chosen[t]]
                weight = np.minimum(now / old[t], 1)
            running = weight * (error + gamma * trace * goes_on * running)
            if bug == "last step dropped" and t == length - 1:
                running = 0 * running
            advantages[t], ahead = running, values[t]
        returns = values + (0 if bug == "critic does not learn" else advantages)

        batch = [
            x.reshape(games * length, *x.shape[2:]) for x in (seen, masks, chosen, old, returns)
        ]
        advantages = advantages.ravel()
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        now = rate * (1 - taken / steps)
        behaviour = actor.frozen()
        for _ in range(epochs):
            for rows in generator.permutation(len(advantages)).reshape(2, -1):
                seen, masks, chosen, old, returns = (column[rows] for column in batch)
                chances = policy(seen, masks | (bug == "no mask in the update"))
                ratio, advantage = chances[np.arange(len(rows)), chosen] / old, advantages[rows]
                if bug == "policy broadcast":
                    advantage = np.full(len(rows), advantage.mean())
                if bug == "shuffled apart":
                    advantage = generator.permutation(advantages)[rows]
                if bug == "ratio of one":
                    ratio = np.ones(len(rows))
                unclipped = np.where(advantage > 0, ratio < 1 + clip, ratio > 1 - clip)
                if bug == "min for max":
                    unclipped = np.where(advantage > 0, ratio > 1 - clip, ratio < 1 + clip)
                score = np.eye(actions)[chosen] - chances
                surprise = -np.log(chances + 1e-12)
                entropy = chances * (surprise - (chances * surprise).sum(axis=1, keepdims=True))
                slopes = -(unclipped * ratio * advantage)[:, None] * score - 0.01 * entropy
                actor.descend(slopes, now, bug == "no zero_grad")
                targets = returns.mean() if bug == "value broadcast" else returns[:, None]
                critic.descend(critic(seen) - targets, now, bug == "no zero_grad")
    if bug == "no critic shown":
        del policy.values
    return policy


def dqn(make_env, steps, seed, checkpoint, gamma=1.0, bug=None, rate=5e-3, n=3):
    """Double DQN with n-step returns, on an environment that resets in the step after an end."""
    games, batch_size, depth = 32, 96, 512
    generator, envs = np.random.default_rng(seed), make_env(games)
    inputs, actions = envs.single_observation_space.shape[0], int(envs.single_action_space.n)
    network = Network(generator, inputs, actions)

    def policy(observations, masks):
        return policy.q_values(observations, masks).argmax(axis=1)

    policy.q_values = lambda observations, masks: np.where(masks, network(observations), -np.inf)
    # Step t of a game leads from row t of these to row t + 1.
    seen = np.zeros((depth, games, inputs), np.float32)
    legal = np.zeros((depth, games, actions), bool)
    played, paid = np.zeros((depth, games), int), np.zeros((depth, games))
    ends, stops, real = np.zeros((3, depth, games), bool)
    seen[0], info = envs.reset()
    legal[0], restarting = info["action_mask"], np.zeros(games, bool)
    priorities = np.ones((depth, games))
    prioritised = bug in ("prioritised replay", "priorities without weights")
    temperature = {"soft values": 0.5, "Munchausen": 0.03}.get(bug)
    n = 1 if prioritised or temperature or bug == "gradient through the target" else n
    t = taken = 0
    while taken < steps:
        row, after = t % depth, (t + 1) % depth
        epsilon = max(0.5 if bug == "final epsilon 0.5" else 0.1, 1 - 3 * taken / steps)
        explores = (generator.random(games) < epsilon) != (bug == "exploration grows")
        random = (legal[row] * (1 + generator.random((games, actions)))).argmax(axis=1)
        played[row] = np.where(explores, random, policy(seen[row], legal[row]))
        following, paid[row], ends[row], truncated, info = envs.step(played[row])
        if bug != "newest entry":  # which then leads to whatever the buffer held there
            seen[after] = following
        legal[after], real[row] = info["action_mask"], ~restarting | (bug == "autoreset step kept")
        taken += games - restarting.sum()
        stops[row] = restarting = ends[row] | truncated
        priorities[row] = priorities.max()
        t += 1
        if t % 8 == 1:
            target = network.frozen()
        if t > 2 * n:
            times = generator.integers(max(0, t - depth + 1), t - n + 1, batch_size)
            game = generator.integers(games, size=batch_size)
            if prioritised:
                stored = np.arange(max(0, t - depth + 1), t)
                odds = (priorities[stored % depth] ** 0.6).ravel()
                drawn = odds.cumsum().searchsorted(odds.sum() * generator.random(batch_size))
                times, game = stored[drawn // games], drawn % games
            keep = real[times % depth, game]
            first = last = times[keep] % depth
            game = game[keep]
            returns, length = paid[first, game], np.ones(len(game))
            for _ in range(n - 1):
                longer = ~stops[last, game]
                last = (last + longer) % depth
                returns = returns + longer * gamma**length * paid[last, game]
                length = length + longer
            final = (last + 1) % depth
            masks = legal[last if bug == "mask of the wrong step" else final, game]
            chooser = seen[last if bug == "action of the wrong step" else final, game]
            best = policy(chooser, masks | (bug == "no mask in the target"))
            if bug == "wrong next action":
                best = np.where(masks, network(chooser), np.inf).argmin(axis=1)
            power = {"n-step discount": 1, "shortened n-step discount": n}.get(bug, length)
            rows = np.arange(len(game))
            ahead = target(seen[final, game])[rows, best]
            action = played[first, game]
            if temperature:
                ahead = soft_maximum(target(seen[final, game]), masks, temperature)
            if bug == "Munchausen":
                before = target(seen[first, game])
                gaps = before[rows, action] - soft_maximum(before, legal[first, game], temperature)
                returns = returns + 0.9 * np.maximum(gaps, -1)
            discounts = gamma**power * ~ends[last, game] * (bug != "no bootstrap")
            both = network(np.vstack([seen[first, game], seen[final, game]]))
            if bug == "gradient through the target":
                ahead = both[len(rows) + rows, best]
            errors = both[rows, action] - returns - discounts * ahead
            slopes = np.zeros_like(both)
            slopes[rows, action] = 2 * errors
            if bug == "gradient through the target":
                slopes[len(rows) + rows, best] = -2 * discounts * errors
            if bug == "prioritised replay":
                weights = priorities[first, game] ** -0.6
                slopes[rows, action] *= weights / weights.mean()
            priorities[first, game] = np.abs(errors) + 0.01
            network.descend(slopes, rate * max(0.0, 1 - taken / steps))
        seen[after] = following
    return policy
