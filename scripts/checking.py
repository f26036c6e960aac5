"""Makes the tables of background/check-results.md.

    python scripts/checking.py bugs correct sb3 [--seeds N]

Each check is printed on standard error as it ends.
"""

import argparse
import os
import pkgutil
import statistics
import sys
from pathlib import Path

from stb_training import check

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
import planted
import tabular_learners
from as_command import command

LEARNERS = {
    "PPO": "planted:ppo",
    "DQN": "planted:dqn",
    "SARSA": "tabular_learners:sarsa",
    "REINFORCE": "tabular_learners:monte_carlo",
    "group baseline": "tabular_learners:group_baseline",
    "distributional": "tabular_learners:categorical",
}
BUGS = [
    ("PPO", planted.PPO_BUGS),
    ("DQN", planted.DQN_BUGS),
    ("PPO", planted.MORE_PPO_BUGS),
    ("DQN", planted.MORE_DQN_BUGS),
    ("group baseline", tabular_learners.GROUP_BUGS),
]
VARIANTS = {"PPO": planted.PPO_VARIANTS, "DQN": planted.DQN_VARIANTS}
SB3 = (
    *(f"stable_baselines3:{name}" for name in ("PPO", "A2C", "DQN")),
    *(f"sb3_contrib:{name}" for name in ("TRPO", "RecurrentPPO", "QRDQN")),
)


def checks(algorithm, seeds, **settings):
    """Yields each seed's result, and its CPU seconds with those of its child processes."""
    for seed in range(seeds):
        started = sum(os.times()[:4])
        result = check(algorithm, seed, progress=False, **settings)
        troubled = [probe for probe in result.probes if probe.verdict in ("fail", "unclear")]
        print(algorithm, settings, seed, *troubled, file=sys.stderr, flush=True)
        yield result, sum(os.times()[:4]) - started


def both_forms(learner, bug, seeds):
    """Returns the results of a learner as a function, and as a command."""
    function = checks(
        pkgutil.resolve_name(LEARNERS[learner]), seeds, **({"bug": bug} if bug else {})
    )
    script = checks(command(LEARNERS[learner], bug), seeds)
    return [[result for result, _ in form] for form in (function, script)]


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def caught(results):
    failures = [next(p for p in r.probes if p.verdict == "fail") for r in results if r.failed]
    causes = statistics.multimode(failure.cause or "no cause" for failure in failures)
    return ": ".join([f"{len(failures)}/{len(results)}", *causes[:1]])


def outcomes(results):
    passed, failed = sum(r.passed for r in results), sum(r.failed for r in results)
    return f"{passed} / {len(results) - passed - failed} / {failed}"


def bugs(seeds):
    header("learner", "bug", "as a function", "as a command")
    for learner, descriptions in BUGS:
        for bug, description in descriptions.items():
            row(learner, description, *map(caught, both_forms(learner, bug, seeds)))


def correct(seeds):
    header("correct learner", "as a function", "as a command")
    for learner in LEARNERS:
        for variant in (None, *VARIANTS.get(learner, ())):
            name = f"{learner}, {variant}" if variant else learner
            row(name, *map(outcomes, both_forms(learner, variant, seeds)))


def sb3(seeds):
    header("class", "passed / unclear / failed", "CPU seconds")
    for name in SB3:
        results, seconds = zip(*checks(name, seeds), strict=True)
        row(name.partition(":")[2], outcomes(results), f"{statistics.median(seconds):.0f}")


if __name__ == "__main__":
    tables = {"bugs": bugs, "correct": correct, "sb3": sb3}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", choices=tables)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    for table in arguments.tables:
        tables[table](arguments.seeds)
