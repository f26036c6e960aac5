extends: dqn-match
env: ShutTheBoxRounds-v0
net_arch: [128, 128]
learning_rate: 3e-3
