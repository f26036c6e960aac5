# Each target is averaged over all rolls.
extends: dqn
env: ShutTheBox24-v0
steps: 700_000
evaluations: 10
backup: expected
learning_rate: 3e-3
n_envs: 256
batch_size: 1024
gradient_steps: 2
buffer_size: 8192
learning_starts: 0
target_update_interval: 256
exploration_initial_eps: 0.05
exploration_final_eps: 0.02
