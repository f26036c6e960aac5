"""The exact error of a learner's critic, where it has one and that is quick to work out."""

from __future__ import annotations

from dataclasses import astuple, fields

import stb_env
from stb_training.runs.records import DIVERGED

_MOST_POSITIONS = 2**13  # boxes x standings or levels

CRITIC_COLUMNS = tuple(f"critic_{field.name}" for field in fields(stb_env.CriticError))


def critic_error(
    policy: stb_env.PolicyLike, evaluator: stb_env.Evaluator, illegal: str, dense_reward: bool
) -> dict[str, float | None]:
    """Returns `CRITIC_COLUMNS` for a point of a curve, or nothing.

    Values are compared with those of the stochastic policy, and Q-values against those of the
    greedy one, which is what each estimates. The discount is the policy's `gamma`, or else 1.
    """
    adapted = stb_env.as_policy(policy, evaluator.game)
    greedy = hasattr(adapted, "q_values")
    has_critic = greedy or callable(getattr(adapted, "values", None))
    if not (has_critic and evaluator.solvable and evaluator.size <= _MOST_POSITIONS):
        return {}
    truth = stb_env.ground_truth(
        policy,
        evaluator.game,
        getattr(getattr(policy, "hyperparameters", policy), "gamma", 1.0),
        deterministic=greedy,
        seat=evaluator.seat,
        opponents=evaluator.opponents,
        progress=False,
        illegal=illegal,
        dense_reward=dense_reward,
    )
    errors = (
        value if abs(value) < DIVERGED else None for value in astuple(truth.critic_error(policy))
    )
    return dict(zip(CRITIC_COLUMNS, errors, strict=True))
