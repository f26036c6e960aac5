"""Ground truth: a game as an explicit tabular MDP, and any policy's exact values in it.

`turn_graph` lists one turn, `game_graph` joins the turns and bets of a whole game into a
`TabularMDP`, and `ground_truth` evaluates a policy in that MDP.

To test an advantage estimator, `episodes` samples from the MDP, `gradient` turns the advantages
into policy gradients, and `estimator_error` compares those with the exact gradient.
"""
