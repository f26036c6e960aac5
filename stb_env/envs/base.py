"""What the single and the PettingZoo environment have in common."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.error import ResetNeeded

from stb_env.game import play
from stb_env.game.engine import Engine
from stb_env.game.state import BOX, ILLEGAL, LEVEL, TOTALS, State
from stb_env.game.turn import score_in
from stb_env.rendering.viewer import Viewer
from stb_env.stepping.settings import GameTraits, read_render_mode
from stb_env.utils.types import Array

if TYPE_CHECKING:
    from stb_env.rendering.scene import LastAction

_BOOLS = np.False_, np.True_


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


def flags_of(engine: Engine, state: State) -> dict[str, Any]:
    """The part of an info that depends on whose it is, but for the mask."""
    return {
        "is_success": _BOOLS[play.is_success(engine.contest, state)],
        "illegal_action": _BOOLS[state[ILLEGAL] != 0],
    }


def info_of(engine: Engine, state: State, mask: Array) -> dict[str, Any]:
    """Every value is a numpy type, since TorchRL reads no others."""
    info = {
        "action_mask": mask,
        "open": np.int64(state[BOX]),
        "roll": np.array(engine.faces(state), np.int64),
        "score": np.int64(score_in(engine.tables, state, state[BOX])),
        **flags_of(engine, state),
    }
    if engine.contest:
        info["totals"] = np.array(state[TOTALS : TOTALS + engine.contest.players], np.int64)
    if engine.tables.levels:
        info["level"] = np.int64(state[LEVEL])
    return info
