# PPO on the classic game. The other PPO configs extend this one.
algorithm: ppo
env: ShutTheBox-v0
steps: 8_000_000
policy: afterstate
net_arch: [128, 128]
optimizer: soap
learning_rate: 5e-3
n_envs: 4096
n_steps: 2
batch_size: 4096
n_epochs: 1
gae_lambda: 0.3
ent_coef: 0.15
final_ent_coef: 0.02
