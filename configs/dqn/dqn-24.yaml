# Each target is averaged over all rolls.
extends: dqn
env: ShutTheBox24-v0
steps: 1_100_000
evaluations: 10
backup: expected
learning_rate: 2e-3
n_envs: 256
batch_size: 512
gradient_steps: 4
buffer_size: 8192
learning_starts: 0
target_update_interval: 256
exploration_initial_eps: 0.1
exploration_final_eps: 0.05
