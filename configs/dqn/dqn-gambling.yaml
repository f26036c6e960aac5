# With less exploration, the agent stops raising before it learns when that pays.
extends: dqn-match
env: ShutTheBoxGambling-v0
steps: 2_500_000
rank: 32
learning_rate: 3e-3
exploration_initial_eps: 0.5
exploration_final_eps: 0.05
exploration_fraction: 0.6
