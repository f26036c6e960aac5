extends: ppo-rounds
players: 4
