"""What the environments have in common."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.error import ResetNeeded

from stb_env.game import play
from stb_env.game.engine import Engine
from stb_env.game.games import Game
from stb_env.game.rules import Rules
from stb_env.game.state import BOX, ILLEGAL, LEVEL, TOTALS, State
from stb_env.game.turn import score_in
from stb_env.rendering.viewer import Viewer
from stb_env.stepping.settings import Settings, read_render_mode
from stb_env.utils.types import Array

if TYPE_CHECKING:
    from stb_env.rendering.scene import LastAction


class GameTraits:
    _engine: Engine

    @property
    def game(self) -> Game:
        return self._engine.game

    @property
    def rules(self) -> Rules:
        return self._engine.game.rules

    def rules_of(self, level: int) -> Rules:
        """The rules of one level of ShutTheBoxLevels-v0.

        Args:
            level: any from 0 to 2**31 - 1.

        Returns:
            The game's rules with that level's `points`.
        """
        return self.game.rules_of(level)

    @property
    def moves(self) -> tuple[tuple[int, ...], ...]:
        """For each action, the rising tile numbers that it shuts; empty for the others."""
        return self._engine.moves

    @property
    def action_names(self) -> tuple[str, ...]:
        return self._engine.action_names

    @property
    def observation_layout(self) -> dict[str, slice]:
        """The named slices of an observation."""
        return dict(self._engine.layout)


class Configured(GameTraits):
    """A Gymnasium environment."""

    settings: Settings

    @property
    def game(self) -> Game:
        return self.settings.game or self._engine.game

    @property
    def dense_reward(self) -> bool:
        return self.settings.dense_reward

    @property
    def settings_summary(self) -> dict[str, Any]:
        """What a grade needs from another process, which can send opponents only by name."""
        seating = self.settings.seating()
        given = seating.get("opponents", "")
        listed = given if isinstance(given, list | tuple) else [given]
        return {
            "game": self.game,
            "illegal": self.settings.illegal,
            "dense_reward": self.dense_reward,
            "seating": seating if all(isinstance(each, str) for each in listed) else None,
        }


class OneGame(GameTraits):
    """An environment that holds one game, and can show it."""

    render_mode: str | None

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._state: list[int] = []
        self._last_action: LastAction | None = None
        self._viewer = Viewer(engine)

    def render(self, mode: str | None = None) -> Any:
        """Shows the game.

        Args:
            mode: instead of `render_mode`, for this call.

        Returns:
            Text for `"ansi"`, a uint8 `[height, width, 3]` for `"rgb_array"`, else None.
        """
        mode = read_render_mode(mode) or self.render_mode
        return self._viewer.render(mode, self._current_state(), self._last_action)

    def close(self) -> None:
        self._viewer.close()

    def _repr_png_(self) -> bytes | None:
        return self._viewer.png(self._state, self._last_action)

    def _current_state(self) -> list[int]:
        if not self._state:
            raise ResetNeeded("call reset() before using the environment")
        return self._state


def info_of(engine: Engine, state: State, mask: Array) -> dict[str, Any]:
    """Every value is a numpy type, since TorchRL reads no others."""
    info = {
        "action_mask": mask,
        "open": np.int64(state[BOX]),
        "roll": np.array(engine.faces(state), np.int64),
        "score": np.int64(score_in(engine.tables, state, state[BOX])),
        "is_success": np.bool_(play.is_success(engine.contest, state)),
        "illegal_action": np.bool_(state[ILLEGAL]),
    }
    if engine.contest:
        info["totals"] = np.array(state[TOTALS : TOTALS + engine.contest.players], np.int64)
    if engine.tables.levels:
        info["level"] = np.int64(state[LEVEL])
    return info
