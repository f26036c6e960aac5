"""A policy being graded: shown batches of positions, with its answers checked."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from stb_env.errors import PolicyError
from stb_env.evaluation.view_kernel import observe
from stb_env.game.engine import Engine
from stb_env.policies.fixed import RandomPolicy, RuleOfThumb
from stb_env.policies.steadiness import SteadinessProbe, UnsteadyPolicyError
from stb_env.utils.policy_output import (
    as_probabilities,
    check_policy_output,
    first_illegal,
    nearest_legal,
)
from stb_env.utils.types import Array, Policy

BATCH_BYTES = 2**25


class CheckedPolicy:
    def __init__(
        self,
        policy: Policy,
        engine: Engine,
        illegal: str = "raise",
        who: str = "the policy",
    ) -> None:
        self.policy = policy
        self.engine = engine
        self._illegal, self.forfeits = illegal, illegal == "forfeit"
        self._who = who
        # Fixed policies and this package's agents come as they are, and answer each row by itself.
        is_known = getattr(policy, "is_library_model", True)
        self._probe: SteadinessProbe | None = SteadinessProbe(self._call, who, is_known)
        t = engine.tables
        self.batch_rows = min(2**15, BATCH_BYTES // (8 * t.actions + 4 * engine.observation_size))
        self.ignores_standing = type(policy) in (RandomPolicy, RuleOfThumb)

    def views(
        self, states: Array, turns: Array, boxes: Array, rolls: Array, phase: int
    ) -> Iterator[tuple[slice, Array, Array]]:
        """Observations and masks where `states[turns]` has these boxes and rolls, in batches."""
        engine = self.engine
        scratch = np.empty(engine.tables.actions + engine.observation_size, np.int64)
        states = states.copy()
        for first in range(0, len(turns), self.batch_rows):
            part = slice(first, first + self.batch_rows)
            rows = len(turns[part])
            observations = np.zeros((rows, engine.observation_size), np.float32)
            masks = np.zeros((rows, engine.tables.actions), np.bool_)
            observe(
                engine.arrays,
                engine.contest,
                states,
                turns[part],
                boxes[part],
                rolls[part],
                phase,
                engine.scale_array,
                scratch,
                observations,
                masks.ravel(),
            )
            yield part, observations, masks

    def ask_at(self, states: Array, turns: Array, boxes: Array, rolls: Array, phase: int) -> Array:
        """The checked answers to all of `views`."""
        views = self.views(states, turns, boxes, rolls, phase)
        answers = [self.ask(observations, masks) for _, observations, masks in views]
        if len({answer.ndim for answer in answers}) > 1:
            answers = [self.chances(answer) for answer in answers]
        return answers[0] if len(answers) == 1 else np.concatenate(answers)

    def ask(self, observations: Array, masks: Array) -> Array:
        """Actions or probabilities, as `read_answer` gives them."""
        if self._probe and getattr(self.policy, "is_recurrent", False):
            raise UnsteadyPolicyError(
                f"{self._who} is recurrent, and a memory has no exact grade; grade it from "
                "sampled episodes with episodes=N"
            )
        answer = self._call(observations, masks)
        if self._probe:
            self._probe.note(observations, masks, answer)
        if self._illegal == "nearest":
            return nearest_legal(answer, masks)
        if not self.forfeits and (illegal := first_illegal(answer, masks)):
            row, action = illegal
            boxes, rolls, _, _ = self.engine.decode(observations[row : row + 1])
            raise PolicyError(
                f"{self._who} chose the illegal action {action} "
                f"({self.engine.action_names[action]}) with "
                f"{self.engine.describe(int(boxes[0]), int(rolls[0]))}; to grade an unmasked "
                'agent as the environment would, use illegal="forfeit" or "nearest"'
            )
        return answer

    def confirm(self) -> None:
        """Refuses a policy whose answers so far turn out to depend on their batch."""
        if self._probe:
            self._probe.confirm()

    def play_alone(self) -> None:
        """From now on it is asked as in a single environment, so it may sample or remember."""
        self._probe, self.batch_rows = None, 1

    def chances(self, answer: Array) -> Array:
        return as_probabilities(answer, self.engine.tables.actions)

    def _call(self, observations: Array, masks: Array) -> Array:
        # Copies, since a policy may write to its arguments.
        return check_policy_output(self.policy(observations.copy(), masks.copy()), masks)
