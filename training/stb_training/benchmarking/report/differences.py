"""Compares each row of a benchmark with a baseline row, game by game and overall."""

from collections import Counter

from stb_env import StbError
from stb_training.benchmarking.report import statistics
from stb_training.benchmarking.report.summary_types import Difference, Row, Summary


def differences_from(baseline: Row, rows: list[Row]) -> list[Difference]:
    """Compares only the games that both rows have, and overall only two ranked rows."""
    if baseline["flags"] or not baseline["runs"]:
        problem = "has flagged runs" if baseline["flags"] else "lacks the score that is ranked by"
        raise StbError(f"{baseline['algorithm']!r} cannot be the baseline, since it {problem}")
    theirs = baseline["scaled_regrets"]
    found = []
    for row in rows:
        if row is baseline or row["flags"]:
            continue
        own = row["scaled_regrets"]
        exact = row["fixed"], baseline["fixed"]
        parts: dict[str | None, list[str]] = {g: [g] for g in own if own[g] and theirs[g]}
        if row["rank"] and baseline["rank"]:
            parts[None] = list(own)
        for game, games in parts.items():
            score = statistics.difference(
                [own[g] for g in games], [theirs[g] for g in games], exact
            )
            found.append(
                Difference(
                    algorithm=row["algorithm"],
                    game=game,
                    difference=score["iqm"],
                    low=score["low"],
                    high=score["high"],
                )
            )
    return found


def verdict(difference: Difference) -> str:
    """Returns `better`, `worse`, `not separable` or `no interval`."""
    if difference["low"] is None or difference["high"] is None:
        return "no interval"
    if difference["high"] < 0:
        return "better"
    return "worse" if difference["low"] > 0 else "not separable"


def by_algorithm(summary: Summary) -> dict[str, dict[str | None, Difference]]:
    """Returns the differences by row and then by game."""
    found: dict[str, dict[str | None, Difference]] = {}
    for difference in summary["differences"]:
        found.setdefault(difference["algorithm"], {})[difference["game"]] = difference
    return found


def sentence(summary: Summary, name: str) -> str:
    """Says in how many games a row is better and worse than the baseline, and how it is overall."""
    baseline = summary["baseline"]
    differences = by_algorithm(summary)[name]
    counts = Counter(verdict(differences[game]) for game in differences if game is not None)
    if counts["no interval"] == counts.total():
        return f"{name} cannot be compared with {baseline}: both need two seeds or more."
    clauses: list[str] = []
    for word, link in (("better", "than"), ("worse", "than"), ("not separable", "from")):
        if counts[word] and clauses:
            clauses.append(f"{word} in {counts[word]}")
        elif counts[word] and counts.total() == 1:
            clauses.append(f"{word} {link} {baseline} in {next(iter(differences))}")
        elif counts[word]:
            clauses.append(f"{word} {link} {baseline} in {counts[word]} of {counts.total()} games")
    if counts["no interval"]:
        clauses.append(f"short of seeds in {counts['no interval']}")
    if len(clauses) > 1:
        clauses[-1] = f"and {clauses[-1]}"
    text = f"{name} is {', '.join(clauses)}."
    overall = differences.get(None)
    if overall and counts.total() > 1 and overall["low"] is not None:
        text += f" Overall it is {verdict(overall)}: {as_text(overall)}."
    return text


def as_text(difference: Difference) -> str:
    """Formats a difference as `0.12 [-0.1, 0.3]`."""
    return statistics.with_interval(
        {"iqm": difference["difference"], "low": difference["low"], "high": difference["high"]}
    )
