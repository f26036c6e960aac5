extends: ppo
env: ShutTheBox12-v0
steps: 10_000_000
