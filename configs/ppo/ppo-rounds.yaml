extends: ppo-match
env: ShutTheBoxRounds-v0
