"""Soft actor-critic with a fixed temperature, in numpy. This script is model-written."""

import argparse
import copy

import gymnasium as gym
import numpy as np

VARIANTS = {
    "v04": {"alpha": 0.02, "tau": 0.05, "unit": True, "outer": False, "inplace": True},
    "v08": {"alpha": 0.03, "tau": 0.05, "unit": True, "outer": True, "inplace": True},
    "v09": {"alpha": 0.02, "tau": 0.05, "unit": True, "outer": False, "inplace": False},
    "v17": {"alpha": 0.02, "tau": 0.04, "unit": False, "outer": False, "inplace": True},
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
        self.x, self.h = x, np.maximum(x @ self.p[0] + self.p[1], 0)
        return self.h @ self.p[2] + self.p[3]

    def step(self, dy):
        dh = (dy @ self.p[2].T) * (self.h > 0)
        grads = [self.x.T @ dh, dh.sum(0), self.h.T @ dy, dy.sum(0)]
        self.t += 1
        lr = self.lr * (1 - 0.999**self.t) ** 0.5 / (1 - 0.9**self.t)
        for p, g, m, v in zip(self.p, grads, self.m, self.v, strict=True):
            m += 0.1 * (g - m)
            v += 0.001 * (g * g - v)
            p -= lr * m / (np.sqrt(v) + 1e-8)


def sample(actor, obs, rng, n):
    out = actor(obs)
    squash = np.tanh(out[..., n:])
    log_std = -1.5 + 2.5 * squash
    eps = rng.normal(size=log_std.shape)
    noise = np.exp(log_std) * eps
    a = np.tanh(out[..., :n] + noise)
    logp = (-0.5 * eps**2 - log_std - 0.919 - np.log(1 - a**2 + 1e-6)).sum(-1)
    return a, logp, noise, 2.5 * (1 - squash**2)


def train(args, cfg):
    rng = np.random.default_rng(args.seed)
    env = gym.make(args.env_id)
    space, dim, total = env.action_space, env.observation_space.shape[0], args.total_timesteps
    n, mid, half = space.shape[0], (space.high + space.low) / 2, (space.high - space.low) / 2
    actor = MLP(rng, dim, 2 * n, 2e-3)
    critics = [MLP(rng, dim + n, 1, 5e-3, hidden=48) for _ in range(2)]
    targets = copy.deepcopy(critics)
    cap, batch, alpha, warmup = min(total, 50_000), 64, cfg["alpha"], 500
    b_obs, b_next = np.zeros((2, cap, dim), np.float32)
    b_act, b_rew, b_term = np.zeros((cap, n)), np.zeros(cap), np.zeros(cap)
    obs, _ = env.reset(seed=args.seed)
    returns, score = [], 0.0
    for step in range(total):
        a = rng.uniform(-1, 1, n) if step < warmup else sample(actor, obs, rng, n)[0]
        action = (mid + half * a).astype(space.dtype).clip(space.low, space.high)
        i = step % cap
        b_obs[i], b_act[i] = obs, a if cfg["unit"] else action
        obs, b_rew[i], term, trunc, _ = env.step(action)
        b_next[i], b_term[i] = obs, term
        score += b_rew[i]
        if term or trunc:
            returns.append(score)
            obs, score = env.reset()[0], 0.0
        if step < warmup or step % 8:
            continue
        idx = rng.integers(min(step + 1, cap), size=batch)
        s, s2, live = b_obs[idx], b_next[idx], 1 - b_term[idx]
        a2, logp2, _, _ = sample(actor, s2, rng, n)
        x, x2 = np.hstack([s, b_act[idx]]), np.hstack([s2, a2])
        soft = np.minimum(targets[0](x2), targets[1](x2))[:, 0] - alpha * logp2
        if cfg["outer"]:
            y = live * (b_rew[idx] + args.gamma * soft)
        else:
            y = b_rew[idx] + args.gamma * live * soft
        for q, target in zip(critics, targets, strict=True):
            q.step((q(x) - y[:, None]) / batch)
            for p, tp in zip(q.p, target.p, strict=True):
                out = tp if cfg["inplace"] else None
                tp = np.add(tp, cfg["tau"] * (p - tp), out=out)
        a, _, noise, d_log_std = sample(actor, s, rng, n)
        x = np.hstack([s, a])
        first = critics[0](x) < critics[1](x)
        dq = [((q.h > 0) * q.p[2].T) @ q.p[0][dim:].T for q in critics]
        du = 2 * alpha * a - np.where(first, *dq) * (1 - a**2)
        actor.step(np.hstack([du, (du * noise - alpha) * d_log_std]) / batch)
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
