"""The types of a benchmark's summary, which `report` returns and writes to `report.json`.

Scores are scaled regrets: a policy's regret divided by that of random play. So perfect play
scores 0, random play scores 1, and lower is better. A row is "stored" if it comes from the
reference results that ship with the package, and "fixed" if it is a policy that does not learn.
"""

from typing import Any, Literal, NotRequired, TypedDict

from stb_env.utils.types import Json

Measure = Literal["final", "online"]
"""The score that a report ranks by: that of the final policies, or of the episodes in training."""


class Score(TypedDict):
    """An interquartile mean, with its 95% confidence interval if there are enough seeds."""

    iqm: float
    low: float | None
    high: float | None


class Scores(TypedDict):
    """The scores of the final policies, of the learning curves and of the episodes in training."""

    final: Score | None
    area: Score | None
    online: Score | None


class Row(Scores):
    """One algorithm in the ranking. `flags` and `missing_games` say why it has no `rank`.

    `rank_range` is the best and the worst rank that the confidence intervals allow. It is None
    for a learner without an interval. The rank, `runs`, `missing_games` and `scaled_regrets` all
    refer to the score that the report ranks by.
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
    scaled_regret: float | None
    scaled_area: float | None
    scaled_online: float | None


class ScoredRun(RankedRun):
    """One algorithm on one game with one seed. It also has the other columns of `runs.csv`."""

    algorithm: str
    regret: float | None
    online_curve: list[list[float]]
    overestimation: float | None
    critic_rmse: float | None
    curve: list[dict[str, Any]]
    score_distribution: dict[str, float]
    mistakes: list[dict[str, Any]]
    versions: dict[str, str]


class GameSummary(TypedDict):
    """A game with the grades of its fixed policies. It also has the keywords of the game."""

    kind: str
    steps: int
    evaluations: int
    optimal: dict[str, Any]
    baselines: dict[str, dict[str, Any]]


class Profiles(TypedDict):
    """For each algorithm, the fraction of its runs that score below each threshold."""

    thresholds: list[float]
    shares: dict[str, list[float]]


class Difference(TypedDict):
    """A row's score minus the baseline's, in one game or (with no `game`) overall."""

    algorithm: str
    game: str | None
    difference: float
    low: float | None
    high: float | None


class Summary(TypedDict):
    """Everything that a benchmark's report shows.

    `curves` names the rows that the learning curves show. `reference` says how the stored rows
    were made.
    """

    title: str
    suite: str
    version: int | None
    ranked_by: Measure
    leaderboard: list[Row]
    baseline: str | None
    differences: list[Difference]
    curves: list[str]
    improvement: dict[str, dict[str, float]]
    profiles: Profiles
    game_correlations: dict[str, dict[str, float | None]]
    games: dict[str, GameSummary]
    runs: list[ScoredRun]
    reference: Json
    failures: list[dict[str, str | int]]
    unfinished: int
    page: NotRequired[str]
