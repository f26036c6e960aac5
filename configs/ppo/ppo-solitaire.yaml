extends: ppo
env: ShutTheBoxSolitaire-v0
learning_rate: 3e-3
n_envs: 2048
n_epochs: 2
ent_coef: 0.05
final_ent_coef: 0.005
