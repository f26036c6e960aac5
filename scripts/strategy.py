"""Works out the figures and plots of strategy.md."""

from pathlib import Path

import gymnasium as gym
import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

import stb_env
from stb_env import evaluate, exploitability, head_to_head, solve

IMAGES = Path(__file__).parents[1] / "docs" / "img"
TWELVE = "ShutTheBox12-v0"
MATCH, ROUNDS, GAMBLING = (f"ShutTheBox{name}-v0" for name in ("Match", "Rounds", "Gambling"))
TOTALS = range(45)


def going_first() -> None:
    for game, rules in [
        (MATCH, {}),
        (ROUNDS, {}),
        (ROUNDS, {"rounds": 1}),
        (GAMBLING, {}),
        (GAMBLING, {"stack": 1}),
    ]:
        print(f"seat 0 in {game} {rules}: {solve(game, **rules).value:.6f}")
    even = min(total for total in TOTALS if solve(MATCH).value_of(totals=[0, total]) >= 0)
    print(f"seat 0 is ahead in the match once seat 1 starts with {even}")


def the_old_tip() -> None:
    """The tip restricts the moves; within that, play is either the best or random."""
    has_high_tile = np.array(
        [max(move, default=0) >= 9 for move in gym.make(TWELVE).unwrapped.moves]
    )

    def allowed(masks: np.ndarray) -> np.ndarray:
        high = masks & has_high_tile
        return np.where(high.any(axis=1, keepdims=True), high, masks)

    for objective in ("score", "shut"):
        solution = solve(TWELVE, objective=objective)
        players = {
            "optimal": "optimal",
            "tip, else best": lambda o, m, s=solution: np.where(
                allowed(m), s.q_values(o), -np.inf
            ).argmax(1),
            "fewest-tiles": "fewest-tiles",
            "tip, else random": lambda o, m: allowed(m) / allowed(m).sum(axis=1, keepdims=True),
            "random": "random",
        }
        for name, policy in players.items():
            report = evaluate(policy, TWELVE, objective=objective)
            worst = report.mistakes[0] if name == "tip, else best" and report.mistakes else ""
            print(
                f"{objective}, {name}: value {report.value:.6f}, regret {report.regret:.6f} {worst}"
            )


def playing_the_standing() -> None:
    for game in (MATCH, ROUNDS, GAMBLING):
        for name in ("lowest-score", "fewest-tiles"):
            gain = head_to_head("optimal", name, game).value
            print(
                f"{game}, {name}: optimal gains {gain:.4f},",
                f"exploitability {exploitability(name, game):.4f}",
            )
        for name in ("duel", "lowest-score"):
            result = head_to_head(name, "fewest-tiles", game, players=3, episodes=60_000)
            print(f"{game}, three players, {name} against fewest-tiles: {result}")
    print(*evaluate("lowest-score", MATCH, seat="random").mistakes[:3], sep="\n")


def plot_match() -> None:
    solution = solve(MATCH)
    chances = [
        [50 + 50 * solution.value_of(totals=[own, other]) for own in TOTALS] for other in TOTALS
    ]
    figure = Figure(figsize=(5.6, 4.6), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.imshow(chances, origin="lower", cmap="RdBu", vmin=0, vmax=100), label="%")
    axes.clabel(axes.contour(chances, [25, 50, 75], colors="black", linewidths=0.8), fmt="%d%%")
    axes.set(
        xlabel="your total",
        ylabel="the opponent's total",
        title="Chance to win the match, about to roll",
    )
    figure.savefig(IMAGES / "match.png", dpi=110)


def plot_bets() -> None:
    solution, colours = solve(GAMBLING), {"fold": "#d55e00", "see": "#e8e8e8", "raise": "#0072b2"}
    spots = {
        "Seat 0 opens, stakes 1 and 1": {"seat": 0, "stakes": [1, 1]},
        "Seat 1 after a check, stakes 1 and 1": {"seat": 1, "stakes": [1, 1]},
        "Seat 0 faces a raise, stakes 1 and 2": {"seat": 0, "stakes": [1, 2]},
        "Seat 0 faces a raise, stakes 5 and 6": {"seat": 0, "stakes": [5, 6]},
    }
    figure = Figure(figsize=(7.6, 7.6), layout="constrained")
    for axes, (title, spot) in zip(figure.subplots(2, 2).flat, spots.items(), strict=True):
        best = [
            [solution.rank_actions(totals=[first, second], **spot)[0][0] for first in TOTALS[1:]]
            for second in TOTALS[1:]
        ]
        codes = [[list(colours).index(name) for name in row] for row in best]
        shades = ListedColormap(list(colours.values()))
        axes.imshow(codes, shades, vmin=0, vmax=2, origin="lower", extent=(0.5, 44.5, 0.5, 44.5))
        axes.set(xlabel="seat 0's total", ylabel="seat 1's total")
        axes.set_title(title, fontsize=10)
        print(title, {name: f"{np.mean(np.array(best) == name):.0%}" for name in colours})
    patches = [Patch(color=colour, label=name) for name, colour in colours.items()]
    figure.legend(handles=patches, loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(IMAGES / "bets.png", dpi=100)


if __name__ == "__main__":
    print(f"stb-env {stb_env.__version__}")
    for part in (going_first, the_old_tip, playing_the_standing, plot_match, plot_bets):
        part()
