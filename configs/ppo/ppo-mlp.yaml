# The reference: SB3's plain MLP with one output an action, and Adam.
algorithm: ppo
env: ShutTheBox-v0
steps: 5_000_000
policy: mlp
optimizer: adam
learning_rate: 3e-3
n_envs: 1024
n_steps: 8
batch_size: 2048
n_epochs: 2
gae_lambda: 0.7
normalize_advantage: true
ent_coef: 0.1
