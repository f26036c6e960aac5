"""Ranks the algorithms of a benchmark by their scores, and words the notes beside their names.

A score is a scaled regret: a policy's regret divided by that of random play.
"""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from stb_training.benchmarking.report import statistics
from stb_training.benchmarking.report.summary_types import (
    GameSummary,
    Measure,
    RankedRun,
    Row,
    Score,
    Scores,
    Summary,
)
from stb_training.learners.config import KNOWLEDGE

NOTES = {
    "stored": "reference results that ship with the package; not run here",
    **KNOWLEDGE,
    "tuned per game": "each game uses a config that was tuned for a similar game",
    "nearest": "an illegal action is replaced by the nearest legal one",
    "binary": "the learner has no action masks, and answers yes or no for each tile",
    "continuous": "the learner has no action masks, and gives a preference for each tile",
    "code changed": "a file that these runs read has changed since; run the benchmark again",
    "fixed policy": "a rule that does not learn",
}
"""The notes that a row can have, in the order in which they are shown, with their meanings."""

_ONLINE = (
    "online: the mean score of the episodes that the learner played while it trained. It includes "
    "exploration and, in games with levels, measures the training levels, so compare it only with "
    "other online scores"
)
_RUN_KEYS = {"final": "scaled_regret", "area": "scaled_area", "online": "scaled_online"}

Games = dict[str, GameSummary]


def fixed_runs(games: Games) -> dict[str, list[RankedRun]]:
    """Treats each fixed policy as one run in each game, with a flat learning curve."""
    runs: dict[str, list[RankedRun]] = {}
    for name, game in games.items():
        scale = regret_of("random", game)
        for policy, grade in game["baselines"].items():
            regret = regret_of(policy, game)
            run = RankedRun(
                game=name,
                seed=0,
                notes=["fixed policy"],
                stored=False,
                flag=None,
                scaled_regret=regret / scale,
                scaled_area=regret / scale,
                scaled_online=grade.get("train_regret", regret) / scale,
            )
            runs.setdefault(policy, []).append(run)
    return runs


def row_of(name: str, runs: Sequence[RankedRun], planned: int, games: Games, by: Measure) -> Row:
    """Scores an algorithm. `planned` counts its runs in the plan, finished or not."""
    stored = any(run["stored"] for run in runs)
    notes = {note for run in runs for note in run["notes"]}
    if stored:
        notes.add("stored")
    by_game = {game: [run for run in runs if run["game"] == game] for game in games}
    scaled = {game: _values(by_game[game], by) for game in games}
    counted = sum(map(len, scaled.values()))
    return {
        "algorithm": name,
        "rank": None,
        "rank_range": None,
        **_scores(by_game.values()),
        "runs": counted,
        "planned": planned or counted,
        "stored": stored,
        "fixed": "fixed policy" in notes,
        "notes": [note for note in NOTES if note in notes],
        "flags": [f"{r['flag']} on {r['game']}, seed {r['seed']}" for r in runs if r["flag"]],
        "missing_games": [game for game in games if not scaled[game]],
        "by_kind": {
            kind: _scores([by_game[game] for game in games if games[game]["kind"] == kind])
            for kind in dict.fromkeys(game["kind"] for game in games.values())
        },
        "by_game": {game: _scores([by_game[game]]) for game in games},
        "scaled_regrets": scaled,
    }


def _values(runs: Sequence[RankedRun], score: str) -> list[float]:
    """Returns the final, area or online scores of those runs that have one."""
    values: list[Any] = [run.get(_RUN_KEYS[score]) for run in runs]
    return [value for value in values if value is not None]


def _scores(by_game: Collection[list[RankedRun]]) -> Scores:
    """A score that leaves out a game, or an area that leaves out a run, is not comparable."""

    def score(name: str) -> Score | None:
        values = [_values(runs, name) for runs in by_game if runs]
        return statistics.aggregate(values) if all(values) else None

    has_areas = all(len(_values(runs, "area")) == len(_values(runs, "final")) for runs in by_game)
    area = score("area") if has_areas else None
    return Scores(final=score("final"), area=area, online=score("online"))


def ranked(rows: list[Row], by: Measure) -> list[Row]:
    """Ranks rows, best first. One that lacks a game or has a flagged run is last and unranked."""
    rows = sorted(rows, key=lambda r: (len(r["missing_games"]), bool(r["flags"]), iqm_of(r, by)))
    comparable = [r for r in rows if r[by] and not r["missing_games"] and not r["flags"]]
    intervals = [_interval(row, by) for row in comparable]
    for row, (low, high) in zip(comparable, intervals, strict=True):
        row["rank"] = 1 + sum(iqm_of(other, by) < iqm_of(row, by) for other in comparable)
        score = row[by]
        if row["fixed"] or (score and score["low"] is not None):
            better = sum(other_high < low for _, other_high in intervals)
            worse = sum(other_low > high for other_low, _ in intervals)
            row["rank_range"] = [1 + better, len(comparable) - worse]
    return rows


def _interval(row: Row, by: Measure) -> tuple[float, float]:
    """Returns the confidence interval of a score, or that score twice if it has none."""
    score = row[by]
    if score is None or score["low"] is None or score["high"] is None:
        return iqm_of(row, by), iqm_of(row, by)
    return score["low"], score["high"]


def rank_text(row: Row) -> str:
    """Formats a rank as `4`, as `4 (3-5)` if intervals overlap, or as `4?` with no interval."""
    if row["rank"] is None or row["rank_range"] is None:
        return f"{row['rank']}?" if row["rank"] else "-"
    best, worst = row["rank_range"]
    return f"{row['rank']} ({best}-{worst})" if best < worst else str(row["rank"])


def iqm_of(row: Scores, by: Measure) -> float:
    """Returns a score without its interval, or NaN if there is none."""
    score = row[by]
    return score["iqm"] if score else np.nan


def regret_of(policy: str, game: GameSummary) -> float:
    """Returns the regret of a fixed policy. That of `"random"` is the unit of the game's scores."""
    return float(game["baselines"][policy]["regret"] or 0.0)


def remarks(row: Row) -> str:
    """Returns the text that every table and figure shows beside an algorithm's name."""
    notes = list(row["notes"])
    if row["flags"]:
        notes.append("not ranked: has flagged runs")
    if row["missing_games"]:
        notes.append("not ranked: lacks games" if row["runs"] else "not ranked: lacks this score")
    return "; ".join(notes)


def legend(summary: Summary) -> list[str]:
    """Returns the sentences that explain the leaderboard's columns and remarks."""
    rows = summary["leaderboard"]
    lines = []
    if any(row["online"] and not row["fixed"] for row in rows):
        lines.append(_ONLINE)
    lines += [f"{note}: {NOTES[note]}" for note in NOTES if any(note in r["notes"] for r in rows)]
    ranges = [row["rank_range"] for row in rows if row["rank"]]
    if any(ends and ends[0] < ends[1] for ends in ranges):
        lines.append(
            "Ranks in parentheses have intervals that overlap. Such rows may still differ: "
            "--baseline NAME compares them game by game"
        )
    if None in ranges:
        lines.append("A rank with ? is uncertain: the ranked score needs two seeds on every game")
    for row in rows:
        name = row["algorithm"]
        if flags := row["flags"]:
            more = f", and {len(flags) - 1} more" if len(flags) > 1 else ""
            lines.append(f"{name} {flags[0]}{more}")
        if row["missing_games"] and row["runs"]:
            lines.append(f"{name} lacks {', '.join(row['missing_games'])}")
        if row["final"] and not row["area"]:
            lines.append(f"{name} has too few points for an area; use checkpoint.watch(policy)")
    return [line.removesuffix(".") + "." for line in lines]
