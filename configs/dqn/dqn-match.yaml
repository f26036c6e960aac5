# Self-play: the current agent plays the other seats. Each target is averaged over all rolls.
extends: dqn
env: ShutTheBoxMatch-v0
opponents: self
steps: 2_000_000
evaluations: 10
backup: expected
rank: 32
net_arch: [64, 64]
learning_rate: 3e-3
n_envs: 1024
batch_size: 1024
buffer_size: 16_384
learning_starts: 0
target_update_interval: 2048
exploration_initial_eps: 0.1
exploration_final_eps: 0.01
