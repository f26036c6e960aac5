# Self-play: the current agent plays the other seats.
extends: dqn-expected
env: ShutTheBoxMatch-v0
opponents: self
steps: 2_000_000
rank: 16
net_arch: [64, 64]
learning_rate: 4e-3
n_envs: 1024
batch_size: 512
gradient_steps: 2
learning_starts: 0
exploration_initial_eps: 0.1
exploration_final_eps: 0.01
