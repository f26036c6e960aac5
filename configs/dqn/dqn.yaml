# DQN on the classic game. The other DQN configs extend this one.
algorithm: dqn
env: ShutTheBox-v0
steps: 10_000_000
policy: afterstate
net_arch: [128, 128]
optimizer: soap
learning_rate: 7e-4
n_envs: 4096
batch_size: 4096
buffer_size: 131_072
target_update_interval: 8192
exploration_fraction: 0.3
exploration_final_eps: 0.2
double_q: false
n_steps: 1
