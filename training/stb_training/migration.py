"""What is needed only for files that earlier releases stored."""

import csv
import math
from pathlib import Path

from stb_env import Evaluator


def has_other_opponent(metrics: Path, evaluator: Evaluator) -> bool:
    """Whether a run that stored no digest of its opponent evidently had another one.

    A point's value plus its regret is the value of the best response to the opponent of that time.
    """
    if not (evaluator.solvable and metrics.is_file()):
        return False
    with metrics.open(newline="", encoding="utf-8-sig", errors="replace") as file:
        first = next(csv.DictReader(file), {})
    try:
        stored = float(first["value"]) + float(first["regret"])
    except (KeyError, TypeError, ValueError):
        return False
    return not math.isclose(stored, evaluator.solution.value, abs_tol=1e-5)
