# Each target is averaged over all rolls.
extends: dqn
steps: 200_000
evaluations: 10
backup: expected
learning_rate: 1.5e-3
gradient_steps: 2
n_envs: 512
learning_starts: 4096
target_update_interval: 1024
