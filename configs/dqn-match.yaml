# Self-play: the other seats are played by the current agent. Each target is averaged over all rolls.
extends: dqn
env: ShutTheBoxMatch-v0
opponents: self
steps: 3_000_000
backup: expected
rank: 32
net_arch: [64, 64]
learning_rate: 3e-3
batch_size: 1024
gradient_steps: 4
buffer_size: 16_384
learning_starts: 0
exploration_initial_eps: 0.3
exploration_final_eps: 0.02
