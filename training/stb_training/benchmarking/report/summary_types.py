"""The types of a benchmark's summary, which `report` returns and writes to `report.json`.

Scores are scaled regrets: a policy's regret divided by that of random play. So perfect play
scores 0, random play scores 1, and lower is better. A row is "stored" if it comes from the
reference results that ship with the package, and "fixed" if it is a policy that does not learn.
"""

from typing import NotRequired, TypedDict

from stb_env.utils.types import Json
from stb_training.runs.records import CurvePoint, FinalGrade, Grade, MistakeRecord


class Score(TypedDict):
    """An interquartile mean, with its 95% confidence interval if there are enough seeds."""

    iqm: float
    low: float | None
    high: float | None


class Scores(TypedDict):
    """The score of the final policies, and the area under the learning curves."""

    final: Score | None
    area: Score | None


class Row(Scores):
    """One algorithm in the ranking. `flags` and `missing_games` say why it has no `rank`.

    `rank_range` is the best and the worst rank that the confidence intervals allow. It is None
    for a learner without an interval.
    """

    algorithm: str
    rank: int | None
    rank_range: list[int] | None
    runs: int
    planned: int
    stored: bool
    fixed: bool
    notes: list[str]
    flags: list[str]
    missing_games: list[str]
    by_kind: dict[str, Scores]
    by_game: dict[str, Scores]
    scaled_regrets: dict[str, list[float]]


class RankedRun(TypedDict):
    """What the ranking uses of a run. `flag` is the reason, if any, that it is not comparable."""

    game: str
    seed: int
    notes: list[str]
    stored: bool
    flag: str | None
    scaled_regret: float
    scaled_area: float | None


class ScoredRun(RankedRun):
    """One algorithm on one game with one seed. It also has the other columns of `runs.csv`."""

    algorithm: str
    regret: float
    overestimation: float | None
    critic_rmse: float | None
    curve: list[CurvePoint]
    score_distribution: dict[str, float]
    mistakes: list[MistakeRecord]
    versions: dict[str, str]


class GameSummary(TypedDict):
    """A game with the grades of its fixed policies. It also has the keywords of the game."""

    kind: str
    steps: int
    evaluations: int
    optimal: FinalGrade
    baselines: dict[str, Grade]


class Profiles(TypedDict):
    """For each algorithm, the fraction of its runs that score below each threshold."""

    thresholds: list[float]
    shares: dict[str, list[float]]


class Summary(TypedDict):
    """Everything that a benchmark's report shows.

    `ranking` has every row. `leaderboard` leaves out the fixed policies, unless there are stored
    rows. `reference` says how the stored rows were made.
    """

    title: str
    suite: str
    version: int | None
    ranking: list[Row]
    leaderboard: list[Row]
    improvement: dict[str, dict[str, float]]
    profiles: Profiles
    game_correlations: dict[str, dict[str, float | None]]
    games: dict[str, GameSummary]
    runs: list[ScoredRun]
    reference: Json
    failures: list[dict[str, str | int]]
    unfinished: int
    page: NotRequired[str]
