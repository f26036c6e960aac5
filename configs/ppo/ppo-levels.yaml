# Tuned on levels from 2 x 10^9 on, which are neither training nor test levels.
extends: ppo
env: ShutTheBoxLevels-v0
steps: 1_000_000
evaluations: 10
n_envs: 512
batch_size: 1024
n_epochs: 2
