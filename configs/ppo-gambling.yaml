extends: ppo-match
env: ShutTheBoxGambling-v0
