# Self-play: the other seat is the agent as it stands.
extends: ppo
env: ShutTheBoxMatch-v0
opponents: self
steps: 5_000_000
net_arch: [64, 64]
learning_rate: 3e-3
n_envs: 2048
n_epochs: 2
ent_coef: 0.02
final_ent_coef: 0.002
