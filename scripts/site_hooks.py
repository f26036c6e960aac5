"""MkDocs hooks. They add the repository's files that pages link to, and each lesson's notebook."""

import re
from importlib import import_module
from inspect import ismodule
from pathlib import Path

import jupytext
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parents[1]
LINKED = (
    "examples/**/*.py",
    "configs/**/*.yaml",
    "benchmarks/*.py",
    "scripts/*.py",
    "LICENSE",
    "CITATION.cff",
)
PAGES = {
    "README.md": "index.md",
    "CONTRIBUTING.md": "CONTRIBUTING.md",
    "CHANGELOG.md": "CHANGELOG.md",
}
LESSONS = sorted(ROOT.glob("docs/tutorial/[0-9]-*.md"))
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}


def notebook_of(lesson: Path) -> str:
    """A notebook draws its own picture, and cannot follow links to other pages."""
    text = re.sub(r"^!\[.*\n", "", lesson.read_text("utf-8"), flags=re.MULTILINE)
    notebook = jupytext.reads(re.sub(r"\[([^]\n]+)\]\([^)]+\.md[^)]*\)", r"\1", text), "md")
    notebook.metadata["kernelspec"] = KERNEL
    return jupytext.writes(notebook, "ipynb")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for path in (path for pattern in LINKED for path in ROOT.glob(pattern)):
        uri = path.relative_to(ROOT).as_posix()
        files.append(File.generated(config, uri, abs_src_path=str(path)))
    for name, uri in PAGES.items():
        text = (ROOT / name).read_text("utf-8").replace("](docs/", "](").replace('"docs/', '"')
        files.append(File.generated(config, uri, content=text))
    for lesson in LESSONS:
        uri = f"tutorial/{lesson.stem}.ipynb"
        files.append(File.generated(config, uri, content=notebook_of(lesson)))
    return files


def with_members(directive: re.Match[str]) -> str:
    """mkdocstrings cannot see the names that a package loads lazily, so they are listed for it."""
    package = import_module(directive[1])
    names = [name for name in package.__all__ if not ismodule(getattr(package, name))]
    return f"{directive[0]}\n    options:\n      members: {names}"


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    source = ROOT / "docs" / page.file.src_uri
    if source in LESSONS:
        link = f"[Download this lesson as a notebook]({source.stem}.ipynb)"
        markdown = markdown.replace("\n", f"\n\n{link}\n", 1)
    markdown = re.sub(r"^::: (\w+)$", with_members, markdown, flags=re.MULTILINE)
    # On the site, the repository's root is the same folder as docs/.
    to_docs = "../" * page.file.src_uri.count("/")
    return markdown.replace(f"]({to_docs}../", f"]({to_docs}")
