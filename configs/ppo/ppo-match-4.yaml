extends: ppo-match
players: 4
