# With less entropy at the start, the agent stops raising before it learns when that pays.
extends: ppo-match
env: ShutTheBoxGambling-v0
steps: 2_500_000
ent_coef: 0.5
final_ent_coef: 0.02
