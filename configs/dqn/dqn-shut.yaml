extends: dqn
objective: shut
steps: 14_000_000
value_head: logistic
exploration_final_eps: 0.1
