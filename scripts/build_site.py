"""Builds the manual as a site, in build/site: python scripts/build_site.py

The pages link to files all over the repository. So they are first copied to build/docs with those
files, the README as the home page, and a notebook for each lesson.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import jupytext

ROOT = Path(__file__).parents[1]
STAGE = ROOT / "build" / "docs"
LINKED = ["examples/**/*.py", "configs/**/*.yaml", "benchmarks/*.py", "scripts/*.py"]
LINKED += ["benchmarks/*.md", "LICENSE", "CITATION.cff"]
TOP_PAGES = {
    "README.md": "index.md",
    "CONTRIBUTING.md": "CONTRIBUTING.md",
    "CHANGELOG.md": "CHANGELOG.md",
}
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}


def notebook_of(lesson: str) -> str:
    """A notebook draws its own picture, and cannot follow links to other pages."""
    text = re.sub(r"^!\[.*\n", "", lesson, flags=re.MULTILINE)
    notebook = jupytext.reads(re.sub(r"\[([^]\n]+)\]\([^)]+\.md[^)]*\)", r"\1", text), "md")
    notebook.metadata["kernelspec"] = KERNEL
    return jupytext.writes(notebook, "ipynb")


def stage() -> None:
    """On the site, the repository's root and docs/ are the same folder."""
    shutil.rmtree(STAGE, ignore_errors=True)
    shutil.copytree(ROOT / "docs", STAGE)
    for page in STAGE.rglob("*.md"):
        to_docs = "../" * (len(page.relative_to(STAGE).parts) - 1)
        text = page.read_text("utf-8").replace(f"]({to_docs}../", f"]({to_docs}")
        if page.match("tutorial/[0-9]-*.md"):
            page.with_suffix(".ipynb").write_text(notebook_of(text), "utf-8")
            link = f"[Download this lesson as a notebook]({page.stem}.ipynb)"
            text = text.replace("\n", f"\n\n{link}\n", 1)
        page.write_text(text, "utf-8")
    for name, staged in TOP_PAGES.items():
        text = (ROOT / name).read_text("utf-8").replace("](docs/", "](").replace('"docs/', '"')
        (STAGE / staged).write_text(text, "utf-8")
    for pattern in LINKED:
        for path in ROOT.glob(pattern):
            copy = STAGE / path.relative_to(ROOT)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy)


if __name__ == "__main__":
    stage()
    build = [sys.executable, "-m", "zensical", "build", "--clean", "--strict"]
    sys.exit(subprocess.run(build, cwd=ROOT).returncode)
