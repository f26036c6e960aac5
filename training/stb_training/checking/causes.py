"""The bugs that a check can name, each with its usual fix."""

from typing import NamedTuple


class Cause(NamedTuple):
    """`when` completes a sentence that ends in "as when"."""

    when: str
    fix: str


CAUSES = {
    "reward shifted": Cause(
        "a step is stored with the reward of the step before or after it",
        "Store the reward that step() returns with the observation and action that went into it.",
    ),
    "no bootstrap": Cause(
        "the next value never reaches the target",
        "Multiply the next value by (1 - terminated), and update the target network.",
    ),
    "dones shifted": Cause(
        "the done flags are shifted by one step",
        "Mask the value of step t + 1 with the flag that step t returned. A flag that marks the "
        "start of an episode belongs one index later.",
    ),
    "wrong discount": Cause(
        "the discount is not the gamma that was passed",
        "Pass gamma to everything that discounts, and check that gamma and lambda are not swapped.",
    ),
    "discounted twice": Cause(
        "later rewards are discounted too much, or do not travel back far enough",
        "Apply gamma once for each step. Lambda belongs in the trace only, not in the TD error.",
    ),
    "n-step discount": Cause(
        "an n-step target discounts its bootstrap by gamma, not by gamma to the n",
        "Multiply the bootstrapped value by gamma ** n.",
    ),
    "end ignored": Cause(
        "the target bootstraps past the end of an episode",
        "Multiply the next value by (1 - terminated), with the flag of the same step.",
    ),
    "time limit as end": Cause(
        "a time limit is treated as the end",
        "Keep terminated and truncated apart. After truncation, add gamma * V(final observation) "
        "to the target.",
    ),
    "previous observation after truncation": Cause(
        "the value after a time limit is taken from the observation before the final one",
        "Bootstrap from the observation that the truncated step returned.",
    ),
    "reset observation after truncation": Cause(
        "the value after a time limit is taken from the reset observation, not the final one",
        'Bootstrap from info["final_obs"] (in SB3, "terminal_observation") if the environment '
        "resets within the same step.",
    ),
    "autoreset step kept": Cause(
        "the step that only resets an environment is learnt from like any other",
        "Gymnasium's vector environments reset in the step after an episode's end. Leave that "
        'step out of training, or pass autoreset_mode="SameStep".',
    ),
    "trace across episodes": Cause(
        "GAE, an n-step return or another trace runs on into the next episode",
        "Stop the trace at every episode's end, whether it is terminated or truncated.",
    ),
    "shortened n-step discount": Cause(
        "an n-step return that a time limit shortens still uses gamma to the n",
        "Store each return's real number of steps k, and discount its bootstrap by gamma ** k.",
    ),
    "undiscounted after truncation": Cause(
        "the value after a time limit is not discounted",
        "Add gamma * V(final observation) to the last reward, not V(final observation).",
    ),
    "no bootstrap after a rollout": Cause(
        "the end of a rollout is treated as the end of the episode",
        "Bootstrap the rollout's last step from the value of the observation that follows it.",
    ),
    "previous observation after a rollout": Cause(
        "a rollout's last value is that of the previous observation",
        "Compute the last value from the observation that the last step returned.",
    ),
    "last step dropped": Cause(
        "the last step of each rollout is never learnt from, as when its advantage is left at zero",
        "Start the backward loop at the rollout's last step.",
    ),
    "no mask in the target": Cause(
        "the target's maximum includes masked-out actions",
        "Store the next state's mask, and take the maximum over its legal actions.",
    ),
    "mask of the wrong step": Cause(
        "the target uses the mask of the step before",
        "Use the mask that came with the next observation.",
    ),
    "action of the wrong step": Cause(
        "the target's action is chosen on the observation before, as in double Q off by one step",
        "Choose the target's action on the next observation.",
    ),
    "wrong next action": Cause(
        "the target does not use the best next action",
        "Take the maximum over the action axis, of the Q-values of the next observation.",
    ),
    "gradient through the target": Cause(
        "the gradient flows through the TD target",
        "Compute the target without gradients, under no_grad() or with detach().",
    ),
    "priorities without weights": Cause(
        "prioritised replay has no importance weights",
        "Multiply each sample's loss by (N * P(i)) ** -beta, and let beta rise to 1.",
    ),
    "not the mean": Cause(
        "the learner estimates the usual reward, not the mean",
        "Use a squared or Huber loss, and do not reduce rewards to their sign.",
    ),
    "divided by the deviation": Cause(
        "returns are divided by their group's standard deviation, which GRPO does by design",
        "That division gives a rare, large return too little weight, even in a correct GRPO. "
        "Leave it out, as RLOO and Dr. GRPO do, to maximise the mean return.",
    ),
    "maximum for each quantile": Cause(
        "the target takes the best action for each quantile separately",
        "Choose one next action by the mean of its quantiles, and use all of that action's.",
    ),
    "length bias": Cause(
        "the baseline or the scale of a return depends on the episode's length",
        "Sum the rewards first, and subtract a baseline that does not depend on later actions.",
    ),
    "fails in long episodes": Cause(
        "a schedule counts episodes for steps, or an error adds up along an episode",
        "Check what drives epsilon and the learning rate, and that returns and advantages are "
        "accumulated from the last step backwards.",
    ),
    "stays random": Cause(
        "the entropy bonus is too large, or epsilon does not fall",
        "Average the entropy over the batch, and check its weight and the schedule of epsilon.",
    ),
    "wrong sign": Cause(
        "the loss or the advantage has the wrong sign",
        "Minimise -log_prob * advantage with advantage = return - value, or act on the largest Q.",
    ),
    "no credit": Cause(
        "later rewards do not reach the step that earned them",
        "Accumulate returns from the last step backwards. With a critic, check the done mask, the "
        "next observation that is stored, and that the target network is updated.",
    ),
    "policy does not learn": Cause(
        "the update does not connect an action with its own reward",
        "Check that no [N] array is broadcast against an [N, 1] one, that all minibatch arrays "
        "are shuffled alike, that gradients are zeroed and reach the policy, and that "
        "exploration falls.",
    ),
    "critic does not learn": Cause(
        "the critic's target is its own output",
        "Build the returns from the advantages before they are normalised or cleared, and "
        "zero the gradients before each update.",
    ),
    "value loss broadcast": Cause(
        "every prediction is compared with every target of the batch",
        "Give predictions and targets the same shape, since [N] and [N, 1] broadcast to [N, N].",
    ),
    "depends on the batch": Cause(
        "a softmax, mean or normalisation runs over the batch axis",
        "Reduce over the last axis, and put batch normalisation into evaluation mode to act.",
    ),
    "exploration grows": Cause(
        "the test of epsilon is inverted, or its schedule runs backwards",
        "Act at random if random() < epsilon, and let epsilon fall.",
    ),
    "unstable": Cause(
        "updates are too large, or gradients pile up",
        "Call zero_grad() before each backward pass, check the clipped loss, or lower the "
        "learning rate.",
    ),
    "no clipping": Cause(
        "the clipped loss does not limit the update",
        "Keep the rollout's log-probabilities as the old ones, and minimise "
        "max(-A * ratio, -A * clip(ratio)).",
    ),
    "end mask covers the value": Cause(
        "the end mask also covers V(s) in the TD error",
        "The TD error is r + gamma * (1 - terminated) * V(s') - V(s).",
    ),
    "reward discounted": Cause(
        "the reward itself is discounted",
        "The target is r + gamma * V(s'), not gamma * (r + V(s')).",
    ),
    "diverges": Cause(
        "the step size is too large", "Lower the learning rate, and check the sign of the update."
    ),
    "no mask in the update": Cause(
        "the update recomputes the log-probabilities without the mask",
        "Store each step's mask, and apply it in the update as in the rollout.",
    ),
    "no mask in the returned policy": Cause(
        "the returned policy ignores its masks", "Apply the mask there as in training."
    ),
    "action not rescaled": Cause(
        "an action in -1..1 is not rescaled to the bounds",
        "Send low + (action + 1) / 2 * (high - low) to the environment.",
    ),
    "action rescaled twice": Cause(
        "the action is rescaled to the bounds twice",
        "Rescale in the policy or before step(), not in both.",
    ),
    "bounds ignored": Cause(
        "the bounds are taken to be symmetric, or the same in every dimension",
        "Use low and high of each dimension, not one largest action.",
    ),
    "clipped action stored": Cause(
        "the probability ratio is computed for the clipped action",
        "Store the action as it was sampled, and clip only the copy that goes to step().",
    ),
    "other action stored": Cause(
        "the update sees the action in other units than the environment",
        "Store the action in the units that the critic gets from the actor.",
    ),
    "noise not centred": Cause(
        "the mean of the exploration noise is the middle of the range",
        "Give the noise a mean of 0.",
    ),
    "noise not scaled": Cause(
        "the exploration noise is not scaled to the bounds",
        "Multiply each dimension's noise by (high - low) / 2.",
    ),
    "shared noise": Cause(
        "one noise sample is shared by all dimensions", "Draw noise with the shape of the action."
    ),
    "tanh correction": Cause(
        "the log-probability lacks the correction for tanh, or has a wrong one",
        "Subtract log(1 - tanh(u) ** 2) in each dimension, where u is the Gaussian sample.",
    ),
}
