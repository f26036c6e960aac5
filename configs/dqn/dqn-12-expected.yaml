extends: dqn-expected
env: ShutTheBox12-v0
steps: 550_000
learning_rate: 3e-3
batch_size: 2048
gradient_steps: 1
exploration_fraction: 0.2
exploration_final_eps: 0.1
