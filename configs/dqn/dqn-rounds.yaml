extends: dqn-match
env: ShutTheBoxRounds-v0
steps: 3_500_000
