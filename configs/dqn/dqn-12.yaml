extends: dqn
env: ShutTheBox12-v0
steps: 14_000_000
learning_rate: 1.5e-3
exploration_fraction: 0.2
exploration_final_eps: 0.1
