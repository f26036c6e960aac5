# With less exploration, the agent stops raising before it learns when that pays.
extends: dqn-match
env: ShutTheBoxGambling-v0
steps: 4_000_000
rank: 32
net_arch: [64, 64]
value_head: linear
n_envs: 2048
gradient_steps: 4
exploration_initial_eps: 0.5
exploration_final_eps: 0.2
exploration_fraction: 0.6
