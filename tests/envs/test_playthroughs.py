"""Seeded episodes are part of what an id promises. A change here needs a new id.

To write the file anew: python tests/envs/test_playthroughs.py
"""

from pathlib import Path

import gymnasium as gym
import numpy as np

from helpers import ALL_IDS, TABLE_IDS

FILE = Path(__file__).parents[1] / "data" / "playthroughs.txt"
GAMES = [
    *(
        (game, {"opponents": "random", "seat": "random"} if game in TABLE_IDS else {})
        for game in ALL_IDS[:7]
    ),
    ("ShutTheBox-v0", {"one_die": "may_always", "out_of_box": 0.3}),
    ("ShutTheBox-v0", {"flip": "thai", "dice": 5, "tiles": [1, 1, 2, 3, 5, 8, 13]}),
    ("ShutTheBoxLevels-v0", {}),
    ("ShutTheBoxLevels-v0", {"tiles": [1, 2, 2, 3, 4, 6, 6], "levels": 5, "start_level": 10**9}),
    ("ShutTheBox-v0", {"points": [7, 1, 18, 3, 14, 5, 16, 2, 9]}),
]


def playthroughs():
    lines = []
    for game, keywords in GAMES:
        env = gym.make(game, **keywords)
        (observation, info), ended = env.reset(seed=7), False
        lines.append(f"{game} {keywords}")
        while not ended:
            legal = np.flatnonzero(info["action_mask"])
            action = legal[-1] if len(legal) != 3 else legal[0]
            seen = " ".join(f"{value:.2g}" for value in observation)
            lines.append(
                f"  {seen} | roll {info['roll']} | {action}: {env.unwrapped.action_names[action]}"
            )
            observation, reward, ended, _, info = env.step(action)
        lines.append(f"  return {reward}, roll {info['roll']}, totals {info.get('totals')}")
    return lines


def test_seeded_episodes_have_not_changed():
    assert playthroughs() == FILE.read_text("utf-8").splitlines()


if __name__ == "__main__":
    FILE.write_text("\n".join(playthroughs()) + "\n", "utf-8")
