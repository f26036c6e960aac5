# Every kind of problem at its real size. It takes hours on two cores.
algorithms: [ppo, dqn, ppo-mlp, dqn-mlp]
seeds: 5
games:
  9 tiles: {kind: plain score, steps: 5_000_000}
  shut 9: {kind: rare reward, objective: shut, steps: 5_000_000}
  shut 12: {kind: rare reward, env: ShutTheBox12-v0, objective: shut, steps: 10_000_000}
  out of box: {kind: noise and cycles, out_of_box: 0.1, steps: 5_000_000}
  solitaire: {kind: long horizon, env: ShutTheBoxSolitaire-v0, steps: 5_000_000}
  12 tiles: {kind: scale, env: ShutTheBox12-v0, steps: 5_000_000}
  16 tiles: {kind: scale, tiles: 16, dice: 3, steps: 5_000_000}
  24 tiles: {kind: scale, env: ShutTheBox24-v0, steps: 5_000_000}
  match: {kind: opponent, env: ShutTheBoxMatch-v0, opponents: optimal, steps: 5_000_000}
