extends: dqn
env: ShutTheBox24-v0
learning_rate: 3e-3
n_envs: 1024
batch_size: 1024
exploration_fraction: 0.1
exploration_final_eps: 0.05
