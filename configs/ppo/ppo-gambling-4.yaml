extends: ppo-gambling
players: 4
steps: 3_000_000
