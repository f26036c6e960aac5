extends: ppo
env: ShutTheBox24-v0
steps: 4_000_000
learning_rate: 3e-3
n_envs: 512
batch_size: 1024
ent_coef: 0.05
final_ent_coef: 0.005
