"""Runs each library's example in a virtual environment of its own, and checks its exact regret.

The environments are `.venv-<name>` in the repository's root, and are reused.
"""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
TORCH = "torch==2.13.0"
# What each library's example needs of this project.
PROJECTS = {"sb3": ".[train]", "torchrl": ".", "tianshou": ".", "rllib": "."}
MAX_REGRET = 1.0  # random play has 9.26
TIMEOUT_SECONDS = 900
GRADE = re.compile(r"exact regret: (-?\d+\.\d+) \(value -?\d+\.\d+, optimal -?\d+\.\d+\)")


class IntegrationError(Exception):
    """An example ran, but did not end with a good enough grade."""


def prepare(name: str) -> Path:
    """Brings the library's environment up to date, and returns its interpreter."""
    home = ROOT / f".venv-{name}"
    python = home / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", home], check=True)
    install = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    # Torch goes first and stays pinned, so that no library pulls in another build of it.
    subprocess.run(["make", "-s", "cpu-torch", f"BIN={python.parent}"], check=True, cwd=ROOT)
    requirements = HERE / f"requirements-{name}.txt"
    subprocess.run(
        [*install, TORCH, "-e", PROJECTS[name], "-r", requirements], check=True, cwd=ROOT
    )
    return python


def check(name: str) -> str:
    """Runs the example, and returns its last line if the grade there is good enough."""
    output = subprocess.run(
        [prepare(name), ROOT / "examples" / f"train_{name}.py"],
        check=True,
        cwd=ROOT,
        env=os.environ | {"PYTHONIOENCODING": "utf-8"},
        stdout=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        timeout=TIMEOUT_SECONDS,
    ).stdout
    last_line = output.strip().rpartition("\n")[2]
    grade = GRADE.fullmatch(last_line)
    if grade is None:
        raise IntegrationError(f"the last line is not a grade: {last_line!r}")
    if float(grade[1]) >= MAX_REGRET:
        raise IntegrationError(f"the regret {grade[1]} is not below {MAX_REGRET}")
    return last_line


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(PROJECTS)} (default: all)")
    names = parser.parse_args().names or list(PROJECTS)
    for name in names:
        if name not in PROJECTS:
            parser.error(f"unknown library {name!r}; choose from {', '.join(PROJECTS)}")

    failed = []
    for name in names:
        print(f"{name}: installing and training", flush=True)
        try:
            print(f"{name}: passed, {check(name)}", flush=True)
        except (IntegrationError, subprocess.SubprocessError, OSError) as error:
            print(f"{name}: FAILED, {error}", flush=True)
            failed.append(name)
    if failed:
        print(f"failed: {', '.join(failed)}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
