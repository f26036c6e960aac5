extends: dqn-match-model-free
env: ShutTheBoxRounds-v0
