"""MkDocs hooks. The pages link to files of the repository, so the site gets those too."""

from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
LINKED = ("examples/*.py", "configs/**/*.yaml", "benchmarks/*.py", "LICENSE", "CITATION.cff")
PAGES = {"README.md": "index.md", "CONTRIBUTING.md": "CONTRIBUTING.md"}


def on_files(files: Files, config: Any) -> Files:
    for path in (path for pattern in LINKED for path in ROOT.glob(pattern)):
        uri = path.relative_to(ROOT).as_posix()
        files.append(File.generated(config, uri, abs_src_path=str(path)))
    for name, uri in PAGES.items():
        text = (ROOT / name).read_text("utf-8").replace("](docs/", "](").replace('"docs/', '"')
        files.append(File.generated(config, uri, content=text))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    return markdown.replace("](../", "](")
