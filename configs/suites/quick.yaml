# A first verdict in a few minutes on two cores.
algorithms:
  # The tuned configs, with smaller batches to suit the short budgets.
  ppo: {n_envs: 512, batch_size: 1024}
  dqn:
    {n_envs: 1024, batch_size: 1024, learning_starts: 8192, target_update_interval: 4096, learning_rate: 3e-3}
  ppo-mlp: {n_envs: 512, n_steps: 4, batch_size: 1024}
  dqn-mlp:
    {n_envs: 1024, batch_size: 1024, learning_starts: 8192, target_update_interval: 4096, learning_rate: 2e-3}
seeds: 3
games:
  9 tiles: {kind: plain score, steps: 300_000, evaluations: 10}
  shut 9: {kind: rare reward, objective: shut, steps: 300_000, evaluations: 10}
  out of box: {kind: noise and cycles, out_of_box: 0.1, steps: 300_000, evaluations: 10}
  solitaire: {kind: long horizon, env: ShutTheBoxSolitaire-v0, steps: 300_000, evaluations: 5}
  12 tiles: {kind: scale, env: ShutTheBox12-v0, steps: 300_000, evaluations: 10}
  short match:
    kind: opponent
    env: ShutTheBoxMatch-v0
    limit: 20
    opponents: optimal
    steps: 200_000
    evaluations: 5
