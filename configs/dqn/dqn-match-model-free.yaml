# Self-play: the other seat is the agent as it stands.
extends: dqn
env: ShutTheBoxMatch-v0
opponents: self
steps: 6_000_000
net_arch: [64, 64]
learning_rate: 1.5e-3
n_envs: 2048
batch_size: 2048
exploration_fraction: 0.3
exploration_final_eps: 0.02
