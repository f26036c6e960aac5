"""Prints the table of games.md: how hard the shipped games are."""

from dataclasses import astuple

from stb_env import Game, hardness

GAMES = [
    Game(),
    Game(objective="shut"),
    Game("ShutTheBox12-v0"),
    Game("ShutTheBoxSolitaire-v0"),
    Game(points=range(9, 0, -1)),
    Game(points=[7, 1, 18, 3, 14, 5, 16, 2, 9]),
    Game("ShutTheBoxLevels-v0"),
    Game("ShutTheBoxMatch-v0", limit=10),
    Game("ShutTheBoxRounds-v0", tiles=6, rounds=1),
    Game("ShutTheBoxGambling-v0", tiles=6, limit=10, stack=3),
]

if __name__ == "__main__":
    print(
        "| game | decisions | legal moves | smallest gap | median gap | rule of thumb | one step |"
    )
    print("| --- " * 7 + "|")
    for game in GAMES:
        name, decisions, *figures = astuple(hardness(game))
        print(f"| `{name}` | {decisions:,} | {' | '.join(f'{x:.3g}' for x in figures)} |")
