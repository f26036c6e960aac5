extends: dqn-match-model-free
env: ShutTheBoxGambling-v0
steps: 3_000_000
