"""Gaussian PPO with GAE, in numpy. This script is model-written."""

import argparse

import gymnasium as gym
import numpy as np

VARIANTS = {
    "v02": {"horizon": 256, "lam": 0.9, "ent": 0.0, "raw": False, "tied": False, "sweep": -1},
    "v10": {"horizon": 256, "lam": 0.95, "ent": 0.003, "raw": True, "tied": True, "sweep": -1},
    "v12": {"horizon": 128, "lam": 0.9, "ent": 0.003, "raw": True, "tied": False, "sweep": -1},
    "v13": {"horizon": 256, "lam": 0.95, "ent": 0.0, "raw": True, "tied": False, "sweep": -1},
    "v15": {"horizon": 128, "lam": 0.95, "ent": 0.0, "raw": True, "tied": False, "sweep": 1},
}


class MLP:
    """One hidden layer, trained with Adam."""

    def __init__(self, rng, n_in, n_out, lr, scale=0.1, hidden=32):
        w1 = rng.normal(0, n_in**-0.5, (n_in, hidden))
        w2 = rng.normal(0, scale * hidden**-0.5, (hidden, n_out))
        self.p = [w1, rng.normal(0, 0.3, hidden), w2, np.zeros(n_out)]
        self.m = [np.zeros_like(p) for p in self.p]
        self.v = [np.zeros_like(p) for p in self.p]
        self.lr, self.t = lr, 0

    def __call__(self, x):
        self.x, self.h = x, np.tanh(x @ self.p[0] + self.p[1])
        return self.h @ self.p[2] + self.p[3]

    def step(self, dy):
        dh = (dy @ self.p[2].T) * (1 - self.h**2)
        grads = [self.x.T @ dh, dh.sum(0), self.h.T @ dy, dy.sum(0)]
        self.t += 1
        lr = self.lr * (1 - 0.999**self.t) ** 0.5 / (1 - 0.9**self.t)
        for p, g, m, v in zip(self.p, grads, self.m, self.v, strict=True):
            m += 0.1 * (g - m)
            v += 0.001 * (g * g - v)
            p -= lr * m / (np.sqrt(v) + 1e-8)


def log_prob(action, mean, log_std):
    z = (action - mean) * np.exp(-log_std)
    return (-0.5 * z**2 - log_std - 0.5 * np.log(2 * np.pi)).sum(-1)


def train(args, cfg):
    rng = np.random.default_rng(args.seed)
    env = gym.make(args.env_id)
    space, dim, size = env.action_space, env.observation_space.shape[0], cfg["horizon"]
    n, mid, half = space.shape[0], (space.high + space.low) / 2, (space.high - space.low) / 2
    actor, critic = MLP(rng, dim, n, 3e-3, 0.01), MLP(rng, dim, 1, 1e-2, 0.0)
    log_std, std_v = np.zeros(n), np.zeros(n)
    obs, _ = env.reset(seed=args.seed)
    returns, score = [], 0.0
    updates = max(1, args.total_timesteps // size)
    for update in range(updates):
        actor.lr, critic.lr = np.array([3e-3, 1e-2]) * (1 - update / updates)
        b_obs, b_next = np.zeros((2, size, dim))
        b_rew, b_term, b_done, adv = np.zeros((4, size))
        b_act = np.zeros((size, n))
        noise = rng.normal(size=(size, 1 if cfg["tied"] else n)) * np.exp(log_std)
        for t in range(size):
            b_obs[t] = obs
            raw = actor(b_obs[t]) + noise[t]
            clipped = raw.clip(-1, 1)
            b_act[t] = raw if cfg["raw"] else clipped
            action = (mid + half * clipped).astype(space.dtype).clip(space.low, space.high)
            obs, b_rew[t], term, trunc, _ = env.step(action)
            b_next[t], b_term[t], b_done[t] = obs, term, term or trunc
            score += b_rew[t]
            if term or trunc:
                returns.append(score)
                obs, score = env.reset()[0], 0.0
        old = log_prob(b_act, actor(b_obs), log_std)
        values, next_values = critic(b_obs)[:, 0], critic(b_next)[:, 0]
        delta = b_rew + args.gamma * (1 - b_term) * next_values - values
        last = 0.0
        for t in range(size)[:: cfg["sweep"]]:
            adv[t] = last = delta[t] + args.gamma * cfg["lam"] * (1 - b_done[t]) * last
        ret = adv + values
        adv = (adv - adv.mean()) / (adv.std() + 1e-8)
        for _ in range(5):
            for idx in rng.permutation(size).reshape(-1, 64):
                mean, a = actor(b_obs[idx]), adv[idx]
                ratio = np.exp((log_prob(b_act[idx], mean, log_std) - old[idx]).clip(-20, 20))
                coef = (a * ratio * (a * ratio <= a * ratio.clip(0.8, 1.2)))[:, None] / len(idx)
                z = (b_act[idx] - mean) * np.exp(-log_std)
                actor.step(-coef * z * np.exp(-log_std))
                g = (coef * (z**2 - 1)).sum(0) + cfg["ent"]
                std_v += 0.01 * (g * g - std_v)
                rms = np.sqrt(std_v / (1 - 0.99**actor.t)) + 1e-8
                log_std = (log_std + 2 * actor.lr * g / rms).clip(-3, 0.5)
                critic.step((critic(b_obs[idx]) - ret[idx, None]) / len(idx))
    env.close()
    return returns


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env-id", required=True)
    parser.add_argument("--total-timesteps", type=int, default=20_000)
    parser.add_argument("--gamma", type=float, default=0.99)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--variant", required=True, choices=sorted(VARIANTS))
    cli = parser.parse_args()
    episodes = train(cli, VARIANTS[cli.variant])
    print(f"episodes={len(episodes)} recent_return={np.mean(episodes[-50:] or [np.nan]):.3f}")
