"""What is needed only for files that earlier releases stored."""

import csv
import math
from collections.abc import Iterable
from pathlib import Path

from stb_env import Evaluator
from stb_training.learners.file_record import files_read_by, joint_digest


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


def source_digest(reference: str, read_since: Iterable[Path]) -> str:
    """Returns the one digest by which version 0.2 knew a benchmark's function, as it is now.

    It covered only imported modules. Once newer runs have read more, it differs from the stored
    one, so the runs that cannot vouch for those files are made again.
    """
    return joint_digest(files_read_by(reference).union(read_since))
