"""Trains shipped configs on several seeds, two runs at a time, and prints the medians.

    python benchmarks/agents.py [CONFIG ...] [--seeds 5] [--out runs/agents] [--pretrained]

Finished runs in the folder are kept. `--pretrained` renews the package's agents from seed 0,
and adds those of the configs that are named.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

CONFIGS = (
    *("ppo", "dqn", "ppo-12", "dqn-12", "ppo-shut", "dqn-shut", "ppo-solitaire", "dqn-24"),
    *("ppo-match", "ppo-rounds", "ppo-gambling", "qlearning", "ppo-mlp", "dqn-mlp"),
    *("ppo-24", "dqn-solitaire", "dqn-match", "dqn-rounds", "dqn-gambling"),
)
PRETRAINED = Path(__file__).parents[1] / "agents" / "stb_agents" / "pretrained"


def result_of(config: str, seed: int, out: Path) -> dict[str, Any]:
    folder = out / f"{config}-{seed}"
    how = [config, "--seed", str(seed), "--out", str(folder)]
    if (folder / "run.json").exists():
        how = ["--resume", str(folder)]
    command = [sys.executable, "-m", "stb_training", "train", *how, "--json"]
    finished = subprocess.run(
        command, env=os.environ | {"STB_THREADS": "1"}, capture_output=True, text=True
    )
    if finished.returncode:
        sys.exit(finished.stderr)
    return json.loads(finished.stdout)


def row(config: str, results: list[dict[str, Any]]) -> str:
    def median(key: str) -> float:
        return statistics.median(result[key] for result in results)

    first, regrets = results[0], [result["regret"] for result in results]
    also = ""
    if "exploitability" in first:
        also = f"exploitability {median('exploitability'):.4f}"
    elif first["optimal_value"] > 0:
        also = f"{median('value') / first['optimal_value']:.2%} of the optimal chance"
    thumb = first["baselines"]["fewest-tiles"]
    cells = (
        f"`{config}`",
        f"{median('regret'):.3g}",
        f"{min(regrets):.2g} to {max(regrets):.2g}",
        f"{'' if thumb['exact'] else 'about '}{thumb['regret']:.3g}",
        also,
        f"{first['steps'] / 1e6:.0f}M",
        f"{median('seconds'):.0f} s",
        str(len(results)),
    )
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", nargs="*")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--out", type=Path, default=Path("runs", "agents"))
    parser.add_argument("--pretrained", action="store_true")
    arguments = parser.parse_args()

    print("| config | median regret | range | fewest-tiles | also | steps | time | seeds |")
    print("| --- " * 8 + "|")
    with ThreadPoolExecutor(2) as pool:
        runs = {
            config: [
                pool.submit(result_of, config, seed, arguments.out)
                for seed in range(arguments.seeds)
            ]
            for config in arguments.configs or CONFIGS
        }
        for config, pending in runs.items():
            print(row(config, [run.result() for run in pending]), flush=True)
            packaged = PRETRAINED / f"{config}.npz"
            if arguments.pretrained and (arguments.configs or packaged.exists()):
                shutil.copy(arguments.out / f"{config}-0" / "agent.npz", packaged)


if __name__ == "__main__":
    main()
