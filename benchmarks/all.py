"""Every table of docs/performance.md, in its order. Run it while nothing else uses the machine."""

import subprocess
import sys
from pathlib import Path

if __name__ == "__main__":
    for name in ("environments", "jax_steps", "first_call", "solver", "learning", "soak"):
        subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py")], check=True)
        print(flush=True)
