# The reference: SB3's plain MLP with one output an action, and Adam.
algorithm: dqn
env: ShutTheBox-v0
steps: 5_000_000
policy: mlp
optimizer: adam
learning_rate: 2e-3
n_envs: 1024
batch_size: 1024
target_update_interval: 8192
exploration_final_eps: 0.2
