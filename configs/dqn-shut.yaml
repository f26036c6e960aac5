extends: dqn
objective: shut
steps: 14_000_000
value_head: logistic
