import io

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image

from helpers import ALL_IDS, GAMBLING, action_for, random_legal

NINE = "ShutTheBox-v0"
BIG = [(NINE, {"tiles": 62, "dice": 10, "sides": 50, "max_flip": 2}), (GAMBLING, {"players": 32})]


def test_text_shows_tiles_dice_and_the_last_move():
    env = gym.make(NINE, tiles=5, render_mode="ansi")
    env.reset(seed=0, options={"open": [1, 2, 4], "roll": [3, 1]})
    assert env.render() == (
        "+---+---+---+---+---+\n"
        "| 1 | 2 |   | 4 |   |\n"
        "|   |   |###|   |###|\n"
        "+---+---+---+---+---+\n"
        ".-----. .-----.\n"
        "|    o| |     |\n"
        "|  o  | |  o  |\n"
        "|o    | |     |\n"
        "'-----' '-----'\n"
        "Rolled 4   Score 7\n"
    )
    env.step(action_for(env, "shut 4"))
    assert "|###|***|###|" in env.render() and "Last move: shut 4" in env.render()


def test_a_multiplayer_game_shows_the_scores_and_the_pot():
    env = gym.make(GAMBLING, players=3, render_mode="ansi")
    env.reset(options={"totals": [12, 45, 30], "stakes": [2, 1, 3]})
    assert env.render().splitlines()[-5:] == [
        "To bet: 1 to see   Score 45",
        "Pot 6, out at 45",
        "> Player 0    12   stake 2",
        "  Player 1    45   stake 1   out",
        "  Player 2    30   stake 3",
    ]


@pytest.mark.parametrize(("game", "keywords"), [*((game, {}) for game in ALL_IDS), *BIG], ids=str)
def test_frames_keep_their_size_and_follow_the_game(game, keywords):
    env, text = (gym.make(game, render_mode=mode, **keywords) for mode in ("rgb_array", "ansi"))
    (_, info), _ = env.reset(seed=0), text.reset(seed=0)
    first = env.render()
    assert first.dtype == np.uint8 and (first == env.render()).all()
    env.step(random_legal(np.random.default_rng(0), info["action_mask"]))
    assert env.render().shape == first.shape and (env.render() != first).any()
    assert text.render().isascii() and max(map(len, text.render().splitlines())) <= 80


def test_a_notebook_shows_the_picture():
    env = gym.make(NINE, render_mode="rgb_array")
    assert env._repr_png_() is None
    env.reset(seed=0)
    assert (np.array(Image.open(io.BytesIO(env._repr_png_()))) == env.render()).all()


def test_human_mode_draws_in_a_window(monkeypatch):
    import pygame

    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    window, frames = (gym.make(NINE, render_mode=mode) for mode in ("human", "rgb_array"))
    window.reset(seed=0), frames.reset(seed=0)
    shown = pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1)
    window.close()
    assert (shown == frames.render()).all()


def test_human_mode_prints_where_there_is_no_display(monkeypatch, capsys):
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.delenv("SDL_VIDEODRIVER", raising=False)
    gym.make(NINE, render_mode="human").reset(options={"roll": 9})
    assert "Rolled 9" in capsys.readouterr().out


def test_record_video(tmp_path):
    env = gym.wrappers.RecordVideo(
        gym.make(NINE, render_mode="rgb_array"), str(tmp_path / "videos")
    )
    env.reset(seed=0)
    env.step(0)
    env.close()
    (video,) = (tmp_path / "videos").glob("*.mp4")
    assert video.stat().st_size > 1000
