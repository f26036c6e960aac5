extends: ppo-match-model-free
env: ShutTheBoxRounds-v0
