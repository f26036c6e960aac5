# Nine games that ask different things. A change to a game makes a new version.
version: 1
algorithms:
  [ppo, dqn, ppo-mlp, dqn-mlp, sb3-maskable-ppo, sb3-ppo, sb3-dqn, sb3-ppo-binary, sb3-dqn-binary,
   sb3-ppo-continuous]
seeds: 3
games:
  classic:
    kind: calibration
    steps: 200_000
    evaluations: 10
  reversed points:
    kind: against the usual tip
    points: [9, 8, 7, 6, 5, 4, 3, 2, 1]
    steps: 200_000
    evaluations: 10
  14 tiles:
    kind: scale
    tiles: 14
    dice: 3
    points: [7, 1, 18, 3, 14, 5, 16, 2, 9, 20, 4, 11, 13, 6]
    steps: 200_000
    evaluations: 5
  thai shut:
    kind: rare reward
    tiles: 12
    flip: thai
    objective: shut
    steps: 200_000
    evaluations: 5
  out of box:
    kind: noise and cycles
    out_of_box: 0.5
    points: [7, 1, 18, 3, 14, 5, 16, 2, 9]
    steps: 200_000
    evaluations: 10
  solitaire:
    kind: long horizon
    env: ShutTheBoxSolitaire-v0
    flip: thai
    limit: 150
    steps: 200_000
    evaluations: 10
  all levels:
    kind: generalisation
    env: ShutTheBoxLevels-v0
    steps: 200_000
    evaluations: 5
  3 levels:
    kind: few levels
    env: ShutTheBoxLevels-v0
    levels: 3
    steps: 200_000
    evaluations: 5
  gambling:
    kind: betting
    env: ShutTheBoxGambling-v0
    tiles: 6
    limit: 10
    stack: 5
    opponents: optimal
    steps: 200_000
    evaluations: 10
