# Self-play: the current agent plays the other seats.
extends: dqn-expected
env: ShutTheBoxMatch-v0
opponents: self
steps: 6_400_000
evaluations: 5
rank: 48
value_head: logistic
learning_rate: 3e-3
n_envs: 4096
batch_size: 512
gradient_steps: 10
learning_starts: 0
exploration_initial_eps: 0.1
exploration_final_eps: 0.03
opponent_exploration: 0.1
