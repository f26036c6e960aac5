"""Trains shipped configs on several seeds, and prints the medians as the manual's tables.

    python benchmarks/agents.py [CONFIG ...] [--seeds 5] [--out runs/agents] [--pretrained]
    python benchmarks/agents.py ppo dqn --steps 2e4 5e4 2e5 1e6

Finished runs in the folder are kept, and stopped ones go on. `--pretrained` renews the package's
agents from seed 0, and adds those of the configs that are named.
"""

import argparse
import json
import os
import shutil
import statistics
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import stb_agents
import stb_training
from stb_training.learners.config import shipped_names

PRETRAINED = Path(stb_agents.__file__).parent / "pretrained"
COLUMNS = ("config", "steps", "median regret", "range", "fewest-tiles", "random", "also", "time")


def result_of(config: str, steps: int | None, seed: int, out: Path) -> dict[str, Any]:
    """The run's result, with the CPU seconds of the whole run where it was made in one go."""
    warnings.filterwarnings("ignore", ".*rule of thumb")
    folder = out / (f"{config}-{seed}" if steps is None else f"{config}-{steps}-{seed}")
    timing = folder / "cpu_seconds.json"
    if not (folder / "run.json").exists():
        started = time.process_time()
        short = {} if steps is None else {"steps": steps, "evaluations": 1}
        stb_training.train(config, out=folder, seed=seed, progress=False, **short)
        timing.write_text(json.dumps(time.process_time() - started))
    result = stb_training.resume(folder, progress=False).result
    return result | ({"seconds": json.loads(timing.read_text())} if timing.exists() else {})


def row(config: str, results: list[dict[str, Any]]) -> str:
    def median(key: str) -> float:
        return statistics.median(result[key] for result in results)

    def baseline(name: str) -> str:
        grade = first["baselines"][name]
        return f"{'' if grade['exact'] else 'about '}{grade['regret']:.3g}"

    first, regrets = results[0], [result["regret"] for result in results]
    also = ""
    if "exploitability" in first:
        also = f"exploitability {median('exploitability'):.4f}"
    elif "train_regret" in first:
        also = f"{median('regret') / first['baselines']['random']['regret']:.4f} of random play's"
    elif first["optimal_value"] > 0:
        also = f"{median('value') / first['optimal_value']:.2%} of the optimal chance"
    steps = first["steps"]
    cells = (
        f"`{config}`",
        f"{steps / 1e6:.2g}M" if steps >= 1e6 else f"{steps / 1e3:.0f}k",
        f"{median('regret'):.3g}",
        f"{min(regrets):.2g} to {max(regrets):.2g}",
        baseline("fewest-tiles"),
        baseline("random"),
        also,
        f"{median('seconds'):.0f} s",
    )
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", nargs="*")
    parser.add_argument("--steps", nargs="+", type=lambda text: int(float(text)), default=[None])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--out", type=Path, default=Path("runs", "agents"))
    parser.add_argument("--pretrained", action="store_true")
    arguments = parser.parse_args()
    if arguments.pretrained and arguments.steps != [None]:
        parser.error("a pretrained agent has its config's own budget; leave out --steps")

    os.environ["STB_THREADS"] = "1"
    print(f"| {' | '.join(COLUMNS)} |\n{'| --- ' * len(COLUMNS)}|")
    with ProcessPoolExecutor(arguments.workers) as pool:
        runs = {
            (config, steps): [
                pool.submit(result_of, config, steps, seed, arguments.out)
                for seed in range(arguments.seeds)
            ]
            for config in arguments.configs or shipped_names()
            for steps in arguments.steps
        }
        for (config, _), pending in runs.items():
            print(row(config, [run.result() for run in pending]), flush=True)
            packaged = PRETRAINED / f"{config}.npz"
            if arguments.pretrained and (arguments.configs or packaged.exists()):
                shutil.copy(arguments.out / f"{config}-0" / "agent.npz", packaged)


if __name__ == "__main__":
    main()
