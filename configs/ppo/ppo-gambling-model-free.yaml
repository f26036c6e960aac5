extends: ppo-match-model-free
env: ShutTheBoxGambling-v0
steps: 3_000_000
ent_coef: 0.05
final_ent_coef: 0.005
