"""Renders a report as one self-contained HTML page. The templates escape all text."""

import base64
import io
import math
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import jinja2
import matplotlib.style
import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from stb_env import Model, StbError

PAGE_FILE = "report.html"

_STYLE = {
    "font.size": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.w_pad": 0.1,  # An SVG viewer's font may be a little wider.
    "text.parse_math": False,  # Users' names are never interpreted.
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "stb",  # Equal results give equal files.
    "pdf.fonttype": 42,  # Publishers refuse the default Type 3 fonts.
}


def render(template: str, **values: object) -> str:
    """Fills in one of the templates in `templates/`."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(short=short, hue=_hue, url=_data_url, median=np.median)
    # A long `module:function` name may wrap after its dots and its colon.
    templates.filters["pieces"] = partial(re.split, r"(?<=:)|(?<=\D\.)")
    templates.globals.update(chart=_chart, tiles=_tiles)
    return templates.get_template(template).render(values)


def _chart(draw: Callable[..., None], *arguments: object) -> bytes:
    """Calls `draw(axes, *arguments)`, and returns the chart as SVG. Its legend is in the HTML."""
    with style(), rc_context({"font.size": 10}):
        figure = Figure(figsize=(4.8, 3.2))
        draw(figure.add_axes((0.19, 0.15, 0.78, 0.82)), *arguments)
        return as_bytes(figure, "svg")


def check_is_our_page(path: Path, kind: str) -> None:
    """Refuses to replace a file, unless it is an earlier page whose title starts with `kind`."""
    head = rf'<title>{kind}.*</title>\s<link rel="icon" href="data:,">'.encode()
    if path.exists() and not (path.is_file() and re.search(head, path.read_bytes())):
        raise StbError(
            f"{path} is not an earlier report of this kind; move it, or choose another --out"
        )


def _data_url(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"


def _hue(score: float) -> int:
    """Maps a scaled regret to a hue, from green at 0.001 to red at 1."""
    return round(130 * min(1.0, max(0.0, -math.log10(max(score, 1e-9)) / 3)))


def _tiles(model: Model, box: list[int], action: int, mark: str) -> Iterator[tuple[int, str]]:
    """Yields each tile with its CSS class: shut, open, or `mark` if the action shuts it."""
    left = Counter(box)
    in_move = Counter(model.moves[action])
    for tile in model.rules.tiles:
        yield tile, "shut" if left[tile] <= 0 else mark if left[tile] <= in_move[tile] else "open"
        left[tile] -= 1


@contextmanager
def style() -> Iterator[None]:
    """Applies the report's matplotlib settings. Figures must be made and saved inside it."""
    with matplotlib.style.context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def as_bytes(figure: Figure, kind: str) -> bytes:
    """Returns a figure as the contents of a `"pdf"`, `"svg"` or `"png"` file, with no date."""
    file = io.BytesIO()
    undated = {"CreationDate" if kind == "pdf" else "Date": None}
    figure.savefig(file, format=kind, metadata=undated, dpi=150)
    figure.set_layout_engine("none")  # Further formats reuse the layout, which is slow to compute.
    return file.getvalue()


def short(number: float, digits: int = 3) -> str:
    """Formats a number with a few significant digits. Only a huge one gets an exponent."""
    if abs(number) >= 1e9:
        return f"{number:.{digits}g}"
    return np.format_float_positional(round(number, 9) + 0.0, digits, fractional=False, trim="-")
