"""Makes the tables of background/check-results.md.

    python scripts/checking.py blind bugs correct continuous correct_continuous sb3 [--seeds N]

Each check is printed on standard error as it ends. Test learners get the check of a command in
this process.
"""

import argparse
import json
import os
import statistics
import sys
from functools import partial
from pathlib import Path

import stb_training

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
import continuous_learners
import planted
import tabular_learners
from as_command import check_as_command, script_as_learner

LEARNERS = {
    "PPO": planted.ppo,
    "DQN": planted.dqn,
    "SARSA": tabular_learners.sarsa,
    "REINFORCE": tabular_learners.monte_carlo,
    "group baseline": tabular_learners.group_baseline,
    "distributional": tabular_learners.categorical,
    "quantiles": tabular_learners.quantiles,
}
BUGS = [
    ("PPO", planted.PPO_BUGS),
    ("DQN", planted.DQN_BUGS),
    ("PPO", planted.MORE_PPO_BUGS),
    ("DQN", planted.MORE_DQN_BUGS),
    ("group baseline", tabular_learners.GROUP_BUGS),
    ("quantiles", tabular_learners.QUANTILE_BUGS),
]
VARIANTS = {"PPO": planted.PPO_VARIANTS, "DQN": planted.DQN_VARIANTS}
CONTINUOUS = {
    "PPO": (continuous_learners.ppo, continuous_learners.PPO_BUGS),
    "TD3": (continuous_learners.td3, continuous_learners.TD3_BUGS),
    "SAC": (continuous_learners.sac, continuous_learners.SAC_BUGS),
}
CONTINUOUS_VARIANTS = {
    "PPO": continuous_learners.PPO_VARIANTS,
    "SAC": continuous_learners.SAC_VARIANTS,
}
SB3 = [
    *((f"stable_baselines3:{name}", {}) for name in ("PPO", "A2C", "DQN")),
    *((f"sb3_contrib:{name}", {}) for name in ("TRPO", "RecurrentPPO")),
    ("stable_baselines3:PPO", {"actions": "continuous"}),
    ("stable_baselines3:SAC", {}),
    ("stable_baselines3:TD3", {"action_noise": 0.3}),
]

check = partial(stb_training.check, progress=False)
check_continuous = partial(check_as_command, actions="continuous")


def checks(how, algorithm, seeds, **settings):
    """Returns each seed's result. A check uses four seeds in a row, so these are apart."""
    results = []
    for seed in range(0, 4 * seeds, 4):
        results.append(how(algorithm, seed, **settings))
        troubled = [probe for probe in results[-1].probes if probe.verdict in ("fail", "unclear")]
        print(algorithm, settings, seed, *troubled, file=sys.stderr, flush=True)
    return results


def both_forms(learner, bug, seeds):
    """Returns the results of a learner as a function, and as a command."""
    settings = {"bug": bug} if bug else {}
    return [checks(how, LEARNERS[learner], seeds, **settings) for how in (check, check_as_command)]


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


def blind(seeds):
    folder = Path(planted.__file__).with_name("blind")
    header("script", "bug", "passed / unclear / failed", "found")
    for variant, entry in json.loads((folder / "key.json").read_text()).items():
        learner = script_as_learner(folder / entry["script"], "--variant", variant)
        results = checks(check_as_command, learner, seeds, actions=entry["actions"])
        row(entry["script"], entry["bug"] or "none", outcomes(results), caught(results))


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


def continuous(seeds):
    header("learner", "bug", "found")
    for name, (learner, descriptions) in CONTINUOUS.items():
        for bug, description in descriptions.items():
            row(name, description, caught(checks(check_continuous, learner, seeds, bug=bug)))


def correct_continuous(seeds):
    header("correct learner", "passed / unclear / failed")
    for name, (learner, _) in CONTINUOUS.items():
        for variant in (None, *CONTINUOUS_VARIANTS.get(name, ())):
            results = checks(check_continuous, learner, seeds, bug=variant)
            row(f"{name}, {variant}" if variant else name, outcomes(results))


def sb3(seeds):
    header("class", "settings", "passed / unclear / failed", "CPU seconds")
    for name, settings in SB3:
        started = sum(os.times()[:4])  # with those of child processes
        results = checks(check, name, seeds, **settings)
        seconds = (sum(os.times()[:4]) - started) / seeds
        row(name.partition(":")[2], settings or "", outcomes(results), f"{seconds:.0f}")


if __name__ == "__main__":
    tables = {
        each.__name__: each for each in (blind, bugs, correct, continuous, correct_continuous, sb3)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", choices=tables)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    for table in arguments.tables:
        tables[table](arguments.seeds)
