"""Categorical actor-critic (PPO) with GAE, in numpy. This script is model-written."""

import argparse

import gymnasium as gym
import numpy as np

VARIANTS = {
    "v01": {"lam": 0.95, "ent": 0.01, "merge": True, "lag": 0, "order": "C"},
    "v05": {"lam": 0.9, "ent": 0.01, "merge": False, "lag": 0, "order": "F"},
    "v11": {"lam": 0.9, "ent": 0.01, "merge": False, "lag": 0, "order": "C"},
    "v16": {"lam": 0.95, "ent": 0.005, "merge": False, "lag": 1, "order": "C"},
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


def softmax(z):
    e = np.exp(z - z.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def train(args, cfg):
    rng = np.random.default_rng(args.seed)
    n_envs, horizon = 4, 32
    size = n_envs * horizon
    envs = [gym.make(args.env_id) for _ in range(n_envs)]
    space, dim = envs[0].action_space, envs[0].observation_space.shape[0]
    n = int(space.n)
    actor, critic = MLP(rng, dim, n, 3e-3, 0.01), MLP(rng, dim, 1, 1e-2)
    obs = np.array([e.reset(seed=args.seed * n_envs + i)[0] for i, e in enumerate(envs)], float)
    returns, score = [], np.zeros(n_envs)
    updates = max(1, args.total_timesteps // size)
    for update in range(updates):
        actor.lr, critic.lr = np.array([3e-3, 1e-2]) * (1 - update / updates)
        b_obs, b_next = np.zeros((2, horizon, n_envs, dim))
        b_rew, b_prob, b_term, b_done, adv = np.zeros((5, horizon, n_envs))
        b_act = np.zeros((horizon, n_envs), int)
        for t in range(horizon):
            logits = actor(obs)
            b_obs[t], b_act[t] = obs, (logits + rng.gumbel(size=logits.shape)).argmax(1)
            b_prob[t] = softmax(logits)[np.arange(n_envs), b_act[t]]
            for i, env in enumerate(envs):
                obs[i], b_rew[t, i], term, trunc, _ = env.step(int(b_act[t, i] + space.start))
                b_next[t, i], b_term[t, i], b_done[t, i] = obs[i], term, term or trunc
                score[i] += b_rew[t, i]
                if term or trunc:
                    returns.append(score[i])
                    obs[i], score[i] = env.reset()[0], 0.0
        values, next_values = critic(b_obs)[..., 0], critic(b_next)[..., 0]
        stop = b_done if cfg["merge"] else b_term
        delta = b_rew + args.gamma * (1 - stop) * next_values - values
        last = np.zeros(n_envs)
        for t in reversed(range(horizon)):
            live = 1 - b_done[max(t - cfg["lag"], 0)]
            adv[t] = last = delta[t] + args.gamma * cfg["lam"] * live * last
        x, act, old = b_obs.reshape(size, dim), b_act.ravel(), b_prob.ravel()
        ret, weight = (adv + values).ravel(), adv.ravel(cfg["order"])
        weight = (weight - weight.mean()) / (weight.std() + 1e-8)
        for _ in range(4):
            for idx in rng.permutation(size).reshape(2, -1):
                p, a = softmax(actor(x[idx])), weight[idx]
                onehot = np.eye(n)[act[idx]]
                ratio = (p * onehot).sum(1) / old[idx]
                coef = a * ratio * (a * ratio <= a * ratio.clip(0.8, 1.2))
                logp = np.log(p + 1e-12)
                d_entropy = -p * (logp - (p * logp).sum(1, keepdims=True))
                actor.step(-(coef[:, None] * (onehot - p) + cfg["ent"] * d_entropy) / len(idx))
                critic.step((critic(x[idx]) - ret[idx, None]) / len(idx))
    for env in envs:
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
