extends: dqn-match
env: ShutTheBoxRounds-v0
steps: 4_000_000
subset_sums: true
