extends: dqn-match
env: ShutTheBoxRounds-v0
