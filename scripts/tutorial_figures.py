"""Runs the tutorial's lessons, and saves each one's picture: python scripts/tutorial_figures.py"""

import sys
import time
from pathlib import Path

import jupytext
import matplotlib

matplotlib.use("agg")
DOCS = Path(__file__).parents[1] / "docs"

for page in sorted(DOCS.glob(f"tutorial/[{''.join(sys.argv[1:]) or '0-9'}]-*.md")):
    started = time.process_time()
    names = {}
    for cell in jupytext.read(page).cells:
        if cell.cell_type == "code":
            exec(cell.source, names)
    names["figure"].savefig(DOCS / "img" / "tutorial" / f"{page.stem}.png", dpi=110)
    print(f"{page.name}: {time.process_time() - started:.0f} CPU seconds")
