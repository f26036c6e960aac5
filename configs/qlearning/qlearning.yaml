# Tabular Q-learning, for boxes of up to about 16 tiles and for solitaire.
algorithm: qlearning
env: ShutTheBox-v0
steps: 10_000_000
n_envs: 1024
step_size_power: 0.8
exploration_final_eps: 0.2
