"""Makes the tables of checking.md: what `check` finds in learners with planted bugs.

    python docs/checking.py planted tabular qlearning ppo dqn maskable maskable-defaults

Each check is printed on standard error as it ends.
"""

import argparse
import statistics
import sys
import time
from collections import Counter
from pathlib import Path

import stb_env
from stb_training import check
from stb_training._harness import Harness, builder_for

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import planted
import tabular_learners as tabular

REGRET_STEPS, REGRET_SEEDS = 100_000, 3


def maskable_ppo(make_env, steps, seed, checkpoint, gamma):
    from sb3_contrib import MaskablePPO

    return MaskablePPO("MlpPolicy", make_env(), gamma=gamma, seed=seed).learn(steps)


def quick_maskable_ppo(make_env, steps, seed, checkpoint, gamma):
    from sb3_contrib import MaskablePPO

    settings = {"n_steps": 16, "batch_size": 256, "n_epochs": 4, "learning_rate": 3e-3}
    envs = make_env(num_envs=16, api="sb3")
    return MaskablePPO("MlpPolicy", envs, gamma=gamma, seed=seed, **settings).learn(steps)


def run(algorithm, seeds, **settings):
    """Each seed's outcome, its first failed probe and its CPU seconds."""
    for seed in range(seeds):
        started = time.process_time()
        result = check(algorithm, seed, progress=False, **settings)
        seconds = time.process_time() - started
        troubled = [probe for probe in result.probes if probe.verdict in ("fail", "unclear")]
        name = getattr(algorithm, "__name__", algorithm)
        print(name, settings, seed, f"{seconds:.1f} s", *troubled, file=sys.stderr, flush=True)
        yield result, next((p for p in troubled if p.verdict == "fail"), None), seconds


def final_regret(learner, bug):
    """Of greedy play in the classic game, with the settings that were checked."""
    game = stb_env.Game("ShutTheBox-v0")
    policies = (
        Harness(builder_for(game), REGRET_STEPS, seed).run(learner, bug=bug)
        for seed in range(REGRET_SEEDS)
    )
    return statistics.median(
        stb_env.evaluate(greedy(policy), mistakes=False, progress=False).regret
        for policy in policies
    )


def greedy(policy):
    def choose(observations, masks):
        answer = policy(observations, masks)
        return answer if answer.ndim == 1 else answer.argmax(axis=1)

    return choose


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def commonest(names):
    return next((name for name, _ in Counter(names).most_common()), None) or "-"


def correct_rows(algorithms, seeds):
    header("correct learner", "seeds", "passed", "unclear", "false alarms", "CPU seconds")
    for name, algorithm in algorithms.items():
        results, failures, seconds = zip(*run(algorithm, seeds), strict=True)
        passed, failed = sum(result.passed for result in results), sum(map(bool, failures))
        row(
            name,
            seeds,
            passed,
            seeds - passed - failed,
            failed,
            f"{statistics.median(seconds):.0f}",
        )


def planted_table(seeds, correct_seeds):
    header("learner", "bug", "caught", "named", "by the probe", "final regret")
    for name, bugs in ("PPO", planted.PPO_BUGS), ("DQN", planted.DQN_BUGS):
        learner = getattr(planted, name.lower())
        row(name, "none", "", "", "", f"{final_regret(learner, None):.2f}")
        for bug, description in bugs.items():
            failures = [failure for _, failure, _ in run(learner, seeds, bug=bug) if failure]
            named = sum(failure.cause == bug for failure in failures)
            probe, regret = commonest(f.name for f in failures), final_regret(learner, bug)
            counts = f"{len(failures)}/{seeds}", f"{named}/{seeds}"
            row(name, description, *counts, probe, f"{regret:.2f}")
    correct_rows({"the small PPO": planted.ppo, "the small DQN": planted.dqn}, correct_seeds)


def tabular_table(seeds, correct_seeds):
    header("learner", "bug", "caught", "unclear", "by the probe", "cause given")
    learners = {"SARSA": tabular.sarsa, "REINFORCE": tabular.monte_carlo}
    for name, bugs in ("SARSA", tabular.SARSA_BUGS), ("REINFORCE", tabular.MONTE_CARLO_BUGS):
        for bug, description in bugs.items():
            results, failures, _ = zip(*run(learners[name], seeds, bug=bug), strict=True)
            failures = list(filter(None, failures))
            unclear = sum(not (result.passed or result.failed) for result in results)
            probe, cause = commonest(f.name for f in failures), commonest(f.cause for f in failures)
            row(name, description, f"{len(failures)}/{seeds}", f"{unclear}/{seeds}", probe, cause)
    correct_rows({f"tabular {name}": each for name, each in learners.items()}, correct_seeds)


def one_learner(name, algorithm):
    return lambda seeds, correct_seeds: correct_rows({name: algorithm}, correct_seeds)


if __name__ == "__main__":
    tables = {"planted": planted_table, "tabular": tabular_table}
    tables |= {name: one_learner(f"`{name}`", name) for name in ("qlearning", "ppo", "dqn")}
    tables["maskable"] = one_learner("MaskablePPO, 16 environments", quick_maskable_ppo)
    tables["maskable-defaults"] = one_learner("MaskablePPO, all defaults", maskable_ppo)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", choices=tables)
    parser.add_argument("--seeds", type=int, default=5, help="for each bug")
    parser.add_argument("--correct-seeds", type=int, default=10)
    arguments = parser.parse_args()
    for table in arguments.tables:
        tables[table](arguments.seeds, arguments.correct_seeds)
