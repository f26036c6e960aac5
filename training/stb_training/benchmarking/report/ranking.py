"""Ranks the algorithms of a benchmark by their scores, and words the notes beside their names.

A score is a scaled regret: a policy's regret divided by that of random play.
"""

from collections.abc import Collection, Sequence
from typing import cast

import numpy as np

from stb_training.benchmarking.report import scores
from stb_training.benchmarking.report.summary_types import (
    GameSummary,
    RankedRun,
    Row,
    ScoredRun,
    Scores,
)
from stb_training.runs.notes import KNOWLEDGE

NOTES = {
    "stored": "reference results that ship with the package; not run here",
    **KNOWLEDGE,
    "tuned per game": "each game uses a config that was tuned for a similar game",
    "nearest": "an illegal action is replaced by the nearest legal one",
    "fixed policy": "a rule that does not learn",
}
"""The notes that a row can have, in the order in which they are shown, with their meanings."""

Games = dict[str, GameSummary]


def ranked(planned: list[str], games: Games, runs: list[ScoredRun]) -> list[Row]:
    """Returns a row for each algorithm and each fixed policy, best first.

    An algorithm that lacks a game or has a flagged run comes last and gets no rank. `planned`
    lists an algorithm's name once for each of its runs in the plan, finished or not.
    """
    names = dict.fromkeys([*planned, *(run["algorithm"] for run in runs)])
    rows = [
        _row(name, [run for run in runs if run["algorithm"] == name], planned.count(name), games)
        for name in names
    ]
    for policy in dict.fromkeys(name for game in games.values() for name in game["baselines"]):
        grades = [_fixed_run(policy, name, game) for name, game in games.items()]
        rows.append(_row(f"{policy} (fixed)" if policy in names else policy, grades, 0, games))
    rows.sort(key=lambda row: (len(row["missing_games"]), bool(row["flags"]), final_iqm(row)))
    comparable = [r for r in rows if r["final"] and not r["missing_games"] and not r["flags"]]
    for row in comparable:
        row["rank"] = 1 + sum(final_iqm(other) < final_iqm(row) for other in comparable)
        if row["fixed"] or (row["final"] and row["final"]["low"] is not None):
            low, high = _interval(row)
            better = sum(_interval(other)[1] < low for other in comparable)
            worse = sum(_interval(other)[0] > high for other in comparable)
            row["rank_range"] = [1 + better, len(comparable) - worse]
    return rows


def _interval(row: Row) -> tuple[float, float]:
    """Returns the confidence interval of the final score, or that score twice if it has none."""
    score = row["final"]
    if score is None or score["low"] is None or score["high"] is None:
        return final_iqm(row), final_iqm(row)
    return score["low"], score["high"]


def rank_text(row: Row) -> str:
    """Formats a rank as `4`, as `4 (3-5)` if intervals overlap, or as `4?` with no interval."""
    if row["rank"] is None or row["rank_range"] is None:
        return f"{row['rank']}?" if row["rank"] else "-"
    best, worst = row["rank_range"]
    return f"{row['rank']} ({best}-{worst})" if best < worst else str(row["rank"])


def final_iqm(row: Scores) -> float:
    """Returns the score of the final policies, or NaN if there are no runs."""
    return row["final"]["iqm"] if row["final"] else np.nan


def regret_of(policy: str, game: GameSummary) -> float:
    """Returns the regret of a fixed policy. That of `"random"` is the unit of the game's scores."""
    return game["baselines"][policy]["regret"] or 0.0


def _fixed_run(policy: str, name: str, game: GameSummary) -> RankedRun:
    """Treats a fixed policy as one run with a flat learning curve."""
    score = regret_of(policy, game) / regret_of("random", game)
    run = {"game": name, "seed": 0, "notes": ["fixed policy"], "stored": False, "flag": None}
    return cast(RankedRun, run | {"scaled_regret": score, "scaled_area": score})


def _row(name: str, runs: Sequence[RankedRun], planned: int, games: Games) -> Row:
    stored = any(run["stored"] for run in runs)
    notes = {note for run in runs for note in run["notes"]} | ({"stored"} if stored else set())
    by_game = {game: [run for run in runs if run["game"] == game] for game in games}
    return {
        "algorithm": name,
        "rank": None,
        "rank_range": None,
        **_scores(by_game.values()),
        "runs": len(runs),
        "planned": planned or len(runs),
        "stored": stored,
        "fixed": "fixed policy" in notes,
        "notes": [note for note in NOTES if note in notes],
        "flags": [f"{r['flag']} on {r['game']}, seed {r['seed']}" for r in runs if r["flag"]],
        "missing_games": [game for game in games if not by_game[game]],
        "by_kind": {
            kind: _scores([by_game[game] for game in games if games[game]["kind"] == kind])
            for kind in dict.fromkeys(game["kind"] for game in games.values())
        },
        "by_game": {game: _scores([by_game[game]]) for game in games},
        "scaled_regrets": {game: [run["scaled_regret"] for run in by_game[game]] for game in games},
    }


def _scores(by_game: Collection[list[RankedRun]]) -> Scores:
    """There is no area unless every run has one, since a subset would not be comparable."""
    finals = [[run["scaled_regret"] for run in runs] for runs in by_game]
    areas = [[a for run in runs if (a := run["scaled_area"]) is not None] for runs in by_game]
    complete = sum(map(len, areas)) == sum(map(len, finals))
    return Scores(final=scores.aggregate(finals), area=scores.aggregate(areas if complete else []))


def remarks(row: Row) -> str:
    """Returns the text that every table and figure shows beside an algorithm's name."""
    reasons = {"has flagged runs": row["flags"], "lacks games": row["missing_games"]}
    return "; ".join([*row["notes"], *(f"not ranked: {why}" for why in reasons if reasons[why])])


def legend(rows: list[Row]) -> list[str]:
    """Returns the sentences that explain the remarks of these rows."""
    lines = [f"{note}: {NOTES[note]}" for note in NOTES if any(note in r["notes"] for r in rows)]
    marks = "".join(map(rank_text, rows))
    if "(" in marks:
        lines.append("Ranks in parentheses cannot be told apart, because the intervals overlap")
    if "?" in marks:
        lines.append("A rank with ? is uncertain: an interval needs two seeds on every game")
    for row in rows:
        name = row["algorithm"]
        if flags := row["flags"]:
            more = f", and {len(flags) - 1} more" if len(flags) > 1 else ""
            lines.append(f"{name} {flags[0]}{more}")
        if row["missing_games"]:
            lines.append(f"{name} lacks {', '.join(row['missing_games'])}")
        if row["final"] and not row["area"]:
            lines.append(f"{name} has too few points for an area; use checkpoint.watch(policy)")
    return [line.removesuffix(".") + "." for line in lines]
