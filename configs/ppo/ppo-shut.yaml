extends: ppo
objective: shut
ent_coef: 0.05
final_ent_coef: 0.005
