extends: dqn-match
env: ShutTheBoxGambling-v0
steps: 3_000_000
