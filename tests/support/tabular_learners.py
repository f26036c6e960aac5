"""Textbook tabular learners on one environment, with bugs of other shapes than `planted`'s."""

import random
from collections import defaultdict

import numpy as np

SARSA_BUGS = {
    "keeps traces": "eligibility traces are not cleared between episodes",
    "stale state": "the state is not renewed after a reset",
    "never ends": "`terminated` is ignored",
    "discounts the reward": "the target is `gamma * (reward + next value)`",
    "clips the reward": "negative rewards are clipped to 0",
    "updates the next pair": "the TD error is added to the next state and action",
    "fixed gamma": "gamma is always 0.99",
    "minimises": "it acts on the lowest Q-value",
    "key without high tiles": "the table's key drops the tiles above 8",
    "step size of two": "the step size is 2.1",
    "low gamma": "gamma is always 0.75",
    "epsilon by episodes": "epsilon's schedule counts episodes in place of steps",
    "gamma squared": "the next value is discounted twice",
    "absolute error": "the loss is the absolute error, so values are medians",
    "worst next action": "the target takes the lowest Q-value",
}
MONTE_CARLO_BUGS = {
    "forward returns": "returns are summed from the episode's start, not from its end",
    "no tail": "a truncated episode gets no bootstrap",
    "whole return": "every step is credited with the whole episode's return",
    "descends": "the policy gradient has the wrong sign",
}
QUANTILE_BUGS = {"maximum for each quantile": "the best action is taken for each quantile"}
GROUP_BUGS = {"centred by step": "each step's rewards are centred in the group, and then summed"}


class Table:
    def __init__(self, width, key=bytes):
        self.rows, self.key = defaultdict(lambda: [0.0] * width), key

    def __getitem__(self, observation):
        return self.rows[self.key(observation)]

    def lookup(self, observations):
        return np.array([self[observation] for observation in observations])


def legal(info):
    return info["action_mask"].nonzero()[0].tolist()


def sarsa(make_env, steps, seed, checkpoint, gamma=1.0, bug=None, step_size=0.1):
    """SARSA(lambda) with a constant step size."""
    env, dice = make_env(), random.Random(seed)
    short = bug == "key without high tiles"
    q = Table(env.action_space.n, (lambda o: bytes(o[:8]) + bytes(o[-3:])) if short else bytes)
    gamma = {"fixed gamma": 0.99, "low gamma": 0.75}.get(bug, gamma)
    episodes = 0
    gamma **= 1 + (bug == "gamma squared")
    step_size = 2.1 if bug == "step size of two" else step_size
    sign = -1 if bug == "minimises" else 1

    def pick(row, info):
        if dice.random() < max(0.2, (bug == "epsilon by episodes") * (1 - episodes / steps)):
            return dice.choice(legal(info))
        return max(legal(info), key=lambda action: sign * row[action])

    ended, row, traces = True, None, []
    for _ in range(steps):
        if ended:
            observation, info = env.reset()
            episodes += 1
            row = row if row and bug == "stale state" else q[observation]
            action, traces = pick(row, info), traces[-6:] if bug == "keeps traces" else []
        observation, reward, terminated, truncated, info = env.step(action)
        ended, next_row = terminated or truncated, q[observation]
        next_action = pick(next_row, info)
        reward = max(reward, 0) if bug == "clips the reward" else reward
        reward *= gamma if bug == "discounts the reward" else 1
        ahead = 0 if terminated and bug != "never ends" else next_row[next_action]
        if bug == "worst next action" and not terminated:
            ahead = min(next_row[each] for each in legal(info))
        error = reward + gamma * ahead - row[action]
        error = 0.2 * np.sign(error) if bug == "absolute error" else error
        traces.append((next_row, next_action) if bug == "updates the next pair" else (row, action))
        for age, (past_row, past_action) in enumerate(reversed(traces[-12:])):
            past_row[past_action] += step_size * error * (0.6 * gamma) ** age
        row, action = next_row, next_action

    def policy(observations, masks):
        return np.where(masks, sign * q.lookup(observations), -np.inf).argmax(axis=1)

    policy.q_values = lambda observations, masks: q.lookup(observations)
    return policy


def monte_carlo(make_env, steps, seed, checkpoint, gamma=1.0, bug=None, show_values=True):
    """REINFORCE with a baseline, one episode at a time."""
    env, dice = make_env(), random.Random(seed)
    logits, baseline = Table(env.action_space.n), Table(1)
    while steps > 0:
        (observation, info), episode, ended = env.reset(), [], False
        while not ended:
            options, row = legal(info), logits[observation]
            odds = [2.718 ** row[option] for option in options]
            chances = [each / sum(odds) for each in odds]
            (action,), value = dice.choices(options, chances), baseline[observation]
            observation, reward, terminated, truncated, info = env.step(action)
            episode.append((row, value, options, chances, action, reward))
            ended, steps = terminated or truncated, steps - 1
        earned = baseline[observation][0] if truncated and bug != "no tail" else 0.0
        returns = []
        for *_, reward in episode if bug == "forward returns" else reversed(episode):
            earned = reward + gamma * earned
            returns.append(earned)
        if bug != "forward returns":
            returns = [earned] * len(returns) if bug == "whole return" else returns[::-1]
        for (row, value, options, chances, action, _), earned in zip(episode, returns, strict=True):
            advantage = earned - value[0]
            value[0] += 0.05 * advantage
            for option, chance in zip(options, chances, strict=True):
                push = 0.05 * advantage * ((option == action) - chance)
                row[option] += -push if bug == "descends" else push

    def policy(observations, masks):
        odds = np.exp(logits.lookup(observations)) * masks
        return odds / odds.sum(axis=1, keepdims=True)

    if show_values:
        policy.values = lambda observations, masks: baseline.lookup(observations)[:, 0]
    return policy


def group_baseline(make_env, steps, seed, checkpoint, gamma=1.0, bug=None):
    """REINFORCE without a critic. The baseline is the mean return of 16 episodes at that step."""
    env, generator = make_env(), np.random.default_rng(seed)
    logits = defaultdict(lambda: np.zeros(env.action_space.n))

    def probabilities(observation, mask):
        odds = np.exp(logits[bytes(observation)]) * mask
        return odds / odds.sum()

    while steps > 0:
        rewards, played = np.full((16, 100), np.nan), []
        for episode in range(16):
            (observation, info), t, ended = env.reset(), 0, False
            while not ended:
                odds = probabilities(observation, info["action_mask"])
                action = (odds / generator.standard_exponential(len(odds))).argmax()
                played.append((episode, t, logits[bytes(observation)], odds, action))
                observation, rewards[episode, t], terminated, truncated, info = env.step(action)
                ended, t, steps = terminated or truncated, t + 1, steps - 1
        alive = ~np.isnan(rewards)
        returns = np.nan_to_num(rewards)
        if bug:
            returns -= alive * returns.sum(axis=0) / np.maximum(alive.sum(axis=0), 1)
        for t in reversed(range(alive.any(axis=0).sum() - 1)):
            returns[:, t] += gamma * returns[:, t + 1]
        if not bug:
            returns -= returns.sum(axis=0) / np.maximum(alive.sum(axis=0), 1)
        for episode, t, row, odds, action in played:
            row -= 0.1 * returns[episode, t] * odds
            row[action] += 0.1 * returns[episode, t]
    return lambda observations, masks: np.array(list(map(probabilities, observations, masks)))


def categorical(make_env, steps, seed, checkpoint, gamma=1.0):
    """Distributional Q-learning, on 51 atoms."""
    env, generator = make_env(), random.Random(seed)
    atoms = np.linspace(-10, 10, 51)
    table = defaultdict(lambda: np.full((env.action_space.n, 51), 1 / 51))
    ended = True
    for _ in range(steps):
        if ended:
            observation, info = env.reset()
        rows = table[bytes(observation)]
        action = max(legal(info), key=(rows @ atoms).item)
        action = generator.choice(legal(info)) if generator.random() < 0.2 else action
        observation, reward, terminated, truncated, info = env.step(action)
        ended, ahead = terminated or truncated, table[bytes(observation)]
        best = ahead[max(legal(info), key=(ahead @ atoms).item)]
        places = np.clip((reward + gamma * atoms * (not terminated) + 10) / 0.4, 0, 49.999)
        low = places.astype(int)
        target = np.bincount(low, best * (low + 1 - places), 51)
        target += np.bincount(low + 1, best * (places - low), 51)
        rows[action] += 0.05 * (target - rows[action])

    def policy(observations, masks):
        return np.where(masks, policy.q_values(observations, masks), -np.inf).argmax(axis=1)

    policy.q_values = lambda observations, masks: (
        np.array([table[bytes(observation)] for observation in observations]) @ atoms
    )
    return policy


def quantiles(make_env, steps, seed, checkpoint, gamma=1.0, bug=None):
    """Quantile regression with the Huber loss, on 8 quantiles."""
    env, dice = make_env(), random.Random(seed)
    levels = (np.arange(8)[:, None] + 0.5) / 8
    table = defaultdict(lambda: np.zeros((env.action_space.n, 8)))
    ended = True
    for _ in range(steps):
        if ended:
            observation, info = env.reset()
        rows = table[bytes(observation)]
        action = max(legal(info), key=rows.sum(axis=1).item)
        action = dice.choice(legal(info)) if dice.random() < 0.3 else action
        observation, reward, terminated, truncated, info = env.step(action)
        ended, ahead = terminated or truncated, table[bytes(observation)][legal(info)]
        best = ahead[ahead.sum(axis=1).argmax()]
        if bug == "maximum for each quantile":
            best = ahead.max(axis=0)
        errors = reward + gamma * best * (not terminated) - rows[action][:, None]
        rows[action] += 0.025 * (np.abs(levels - (errors < 0)) * errors.clip(-1, 1)).sum(axis=1)

    def policy(observations, masks):
        return np.where(masks, policy.q_values(observations, masks), -np.inf).argmax(axis=1)

    policy.q_values = lambda observations, masks: np.array(
        [table[bytes(observation)].mean(axis=1) for observation in observations]
    )
    return policy


def actor_critic(make_env, steps, seed, checkpoint, gamma=1.0, bug=None, trace=0.99):
    """GAE over rollouts of 128 steps. It returns no policy, so it is checked as a command."""
    env, dice = make_env(), random.Random(seed)
    table = Table(2)  # a state's value, and the logit of its second action
    row = table[env.reset()[0]]
    for _ in range(steps // 128):
        rollout = []
        for _ in range(128):
            probability = 1 / (1 + 2.718 ** -row[1])
            action = int(dice.random() < probability)
            observation, reward, terminated, truncated, _ = env.step(action)
            ended = terminated or truncated
            stops = ended if bug == "time limit as end" else terminated
            error = reward + gamma * table[observation][0] * (not stops) - row[0]
            rollout.append((row, action - probability, error, ended))
            row = table[env.reset()[0] if ended else observation]
        advantage = 0.0
        for visited, score, error, ended in reversed(rollout):
            advantage = error + gamma * trace * advantage * (not ended)
            visited[0] += 0.01 * advantage
            visited[1] += 0.05 * advantage * score


def leaking_lambda_return(make_env, steps, seed, checkpoint, gamma=1.0, bug=None):
    """Q(lambda) whose return is never cleared, under next-step autoreset."""
    envs, dice, q = make_env(1), random.Random(seed), Table(2)
    row = q[envs.reset()[0][0]]
    for _ in range(steps // 100):
        rollout = []
        for _ in range(100):
            action = dice.randrange(2) if dice.random() < 0.2 else int(row[1] > row[0])
            observations, rewards, terminated, truncated, _ = envs.step([action])
            following = q[observations[0]]
            ahead = max(following) * (not terminated[0] and not truncated[0])
            rollout.append((row, action, rewards[0], ahead))
            row = following
        target = ahead
        for visited, action, reward, ahead in reversed(rollout):
            target = reward + gamma * (0.65 * target + 0.35 * ahead)
            visited[action] += 0.05 * (target - visited[action])


def grpo(make_env, steps, seed, checkpoint, gamma=1.0, bug=None):
    """Groups of 8 episodes from one seed, whose returns are divided by their deviation."""
    env, dice, logits = make_env(), random.Random(seed), Table(1)
    while steps > 0:
        group_seed, returns, played = dice.getrandbits(32), np.zeros(8), []
        for episode in range(8):
            observation, discount, ended = env.reset(seed=group_seed)[0], 1, False
            while not ended:
                row = logits[observation]
                probability = 1 / (1 + 2.718 ** -row[0])
                action = int(dice.random() < probability)
                played.append((episode, row, action - probability))
                observation, reward, terminated, truncated, _ = env.step(action)
                returns[episode] += discount * reward
                discount, ended, steps = discount * gamma, terminated or truncated, steps - 1
        advantages = (returns - returns.mean()) / (returns.std() + 1e-6)
        for episode, row, score in played:
            row[0] += 0.05 * advantages[episode] * score
