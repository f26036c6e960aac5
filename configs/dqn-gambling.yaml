extends: dqn-match
env: ShutTheBoxGambling-v0
