# Nine games that ask different things. A change to a game makes a new version.
version: 1
algorithms: [ppo, dqn, sb3-maskable-ppo, sb3-ppo, sb3-dqn]
seeds: 3
games:
  classic: {kind: calibration, steps: 50_000, evaluations: 10}
  reversed points:
    kind: against the usual tip
    points: [9, 8, 7, 6, 5, 4, 3, 2, 1]
    steps: 50_000
    evaluations: 10
  12 tiles:
    kind: scale
    tiles: 12
    points: [7, 1, 18, 3, 14, 5, 16, 2, 9, 20, 4, 11]
    steps: 50_000
    evaluations: 5
  thai shut: {kind: rare reward, flip: thai, objective: shut, steps: 50_000, evaluations: 10}
  out of box:
    kind: noise and cycles
    out_of_box: 0.25
    points: [7, 1, 18, 3, 14, 5, 16, 2, 9]
    steps: 50_000
    evaluations: 10
  solitaire:
    kind: long horizon
    env: ShutTheBoxSolitaire-v0
    tiles: 7
    flip: thai
    limit: 30
    steps: 50_000
    evaluations: 5
  all levels:
    {kind: generalisation, env: ShutTheBoxLevels-v0, tiles: 7, steps: 50_000, evaluations: 5}
  10 levels:
    {kind: few levels, env: ShutTheBoxLevels-v0, tiles: 7, levels: 10, steps: 50_000, evaluations: 5}
  gambling:
    kind: betting
    env: ShutTheBoxGambling-v0
    tiles: 6
    limit: 12
    stack: 6
    opponents: optimal
    steps: 50_000
    evaluations: 5
