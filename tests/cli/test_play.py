import io

import gymnasium as gym
import pytest
from PIL import Image

from helpers import ALL_IDS, GAMBLING, MATCH, action_for
from stb_env import solve

SEED = 3


@pytest.fixture
def keys(monkeypatch):
    return lambda *lines: monkeypatch.setattr(
        "sys.stdin", io.StringIO("".join(f"{line}\n" for line in lines))
    )


def worst_game():
    """What a person types to play the worst move each time, and what each costs."""
    env, typed, losses = gym.make("ShutTheBox-v0"), [], []
    (_, info), ended = env.reset(seed=SEED), False
    while not ended:
        box = [tile for tile in range(1, 10) if info["open"] >> tile - 1 & 1]
        ranked = solve().rank_moves(open=box, roll=info["roll"])
        typed.append(" ".join(map(str, ranked[-1][0])))
        losses.append(ranked[0][1] - ranked[-1][1])
        _, reward, ended, _, info = env.step(action_for(env, f"shut {typed[-1]}"))
    return typed, reward, [loss for loss in losses if loss]


def test_a_game_has_the_environments_dice_and_ends_with_a_review(stb, keys):
    typed, reward, losses = worst_game()
    keys("nonsense", "99", "1 1", "?", "h", *typed)
    finished = stb(f"play --seed {SEED} --json")
    assert finished.json["returns"] == [reward]
    assert [mistake["loss"] for mistake in finished.json["mistakes"]] == pytest.approx(losses)
    assert finished.err.count("Try again") == 3
    assert all(
        text in finished.err
        for text in ("no open tile 99", "no other open tile 1", "expected score", "Review")
    )


@pytest.mark.parametrize("how", ["quit", "end of input", "ctrl-c"])
def test_leaving_is_clean(stb, keys, monkeypatch, how):
    keys(*["q"] * (how == "quit"))
    if how == "ctrl-c":
        monkeypatch.setattr(
            "builtins.input", lambda prompt: (_ for _ in ()).throw(KeyboardInterrupt)
        )
    finished = stb("play --seed 1")
    assert finished.status == 0 and "Game left" in finished.out


@pytest.mark.parametrize("game", ALL_IDS)
def test_watching_an_agent_play_any_game(stb, game):
    finished = stb(f"play --env {game} --agent optimal --seed 0 --json")
    assert finished.json["mistakes"] == [] and finished.err.isascii()
    assert len(finished.json["returns"]) == gym.make(game).unwrapped.game.players


def test_friends_share_the_keyboard_with_an_agent_at_the_table(stb, keys):
    keys(*["h", *map(str, range(1, 13)), "one", "raise", "fold"] * 200)
    finished = stb(
        f"play --env {GAMBLING} --players 3 --humans 2 --against random --flip thai "
        "--one-die may_low_sum --seed 2 --json"
    )
    assert sum(finished.json["returns"]) == 0
    assert "what duel would play. It is not exact" in finished.err
    assert all(
        text in finished.err
        for text in ("Player 0> ", "Player 1> ", "Player 2 (random), with", "no review")
    )


def test_recording_saves_a_gif_and_replaces_nothing_unasked(stb, tmp_path):
    line = f"play --env {MATCH} --limit 10 --agent fewest-tiles --seed 0 --record game.gif"
    assert stb(line).status == 0
    with Image.open(tmp_path / "game.gif") as gif:
        assert gif.n_frames > 3
    stb(line).assert_refused("--overwrite")
