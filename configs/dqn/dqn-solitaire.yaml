extends: dqn
env: ShutTheBoxSolitaire-v0
learning_rate: 1.5e-3
n_envs: 2048
batch_size: 2048
exploration_fraction: 0.2
exploration_final_eps: 0.1
value_head: logistic
