# Tuned on levels from 2 x 10^9 on, which are neither training nor test levels.
extends: dqn
env: ShutTheBoxLevels-v0
steps: 8_000_000
evaluations: 10
learning_rate: 2e-3
exploration_fraction: 0.1
