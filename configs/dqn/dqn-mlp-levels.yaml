extends: dqn-mlp
env: ShutTheBoxLevels-v0
steps: 1_000_000
evaluations: 10
optimizer: soap
learning_rate: 3e-3
target_update_interval: 2048
