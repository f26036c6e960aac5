# Self-play: the current agent plays the other seats. Each target is averaged over all rolls.
extends: ppo
env: ShutTheBoxMatch-v0
opponents: self
steps: 2_000_000
evaluations: 10
backup: expected
rank: 32
net_arch: [64, 64]
learning_rate: 3e-3
n_steps: 1
batch_size: 1024
ent_coef: 0.005
final_ent_coef: 0.001
