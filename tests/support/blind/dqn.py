"""DQN with replay and n-step targets, in numpy. This script is model-written."""

import argparse
import copy
from collections import deque

import gymnasium as gym
import numpy as np

VARIANTS = {
    "v03": {"n_step": 3, "double": True, "power": False, "carry": False, "greedy": True},
    "v06": {"n_step": 2, "double": False, "power": True, "carry": False, "greedy": True},
    "v07": {"n_step": 1, "double": False, "power": True, "carry": False, "greedy": False},
    "v14": {"n_step": 1, "double": True, "power": True, "carry": False, "greedy": True},
    "v18": {"n_step": 1, "double": False, "power": True, "carry": True, "greedy": True},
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


def train(args, cfg):
    rng = np.random.default_rng(args.seed)
    env = gym.make(args.env_id)
    dim, n, total = env.observation_space.shape[0], int(env.action_space.n), args.total_timesteps
    q = MLP(rng, dim, n, 3e-3)
    target = copy.deepcopy(q)
    cap, batch, count = min(total, 50_000), 64, 0
    b_obs, b_next = np.zeros((2, cap, dim), np.float32)
    b_act, b_rew, b_disc = np.zeros(cap, int), np.zeros(cap), np.zeros(cap)
    window, rows, returns, score = deque(), np.arange(batch), [], 0.0
    obs = np.array(env.reset(seed=args.seed)[0])
    for step in range(total):
        q.lr = 3e-3 * max(0.1, 1 - step / total)
        eps = max(0.03, 1 - step / (0.4 * total))
        action = int(rng.integers(n) if rng.random() < eps else q(obs).argmax())
        nxt, reward, term, trunc, _ = env.step(action + int(env.action_space.start))
        nxt, done = np.array(nxt), term or trunc
        window.append((obs, action, float(reward)))
        score += float(reward)
        obs = nxt
        if done:
            obs = np.array(env.reset()[0])
            returns.append(score)
            score = 0.0
        while window and (done or len(window) == cfg["n_step"]):
            i = count % cap
            b_rew[i] = sum(args.gamma**k * item[2] for k, item in enumerate(window))
            b_disc[i] = args.gamma ** (len(window) if cfg["power"] else 1) * (not term)
            b_next[i] = obs if cfg["carry"] else nxt
            b_obs[i], b_act[i], _ = window.popleft()
            count += 1
        if count >= 300 and step % 4 == 0:
            idx = rng.integers(min(count, cap), size=batch)
            q_next = target(b_next[idx])
            scores = q(b_next[idx]) if cfg["double"] else q_next
            pick = scores.argmax(1) if cfg["greedy"] else b_act[idx]
            y = b_rew[idx] + b_disc[idx] * q_next[rows, pick]
            grad = np.zeros((batch, n))
            grad[rows, b_act[idx]] = (q(b_obs[idx])[rows, b_act[idx]] - y) / batch
            q.step(grad)
        if step % 100 == 0:
            target.p = [p.copy() for p in q.p]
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
