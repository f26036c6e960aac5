"""The report as one HTML page that needs nothing else.

It is built as a tree, so text is escaped by construction.
"""

from __future__ import annotations

import math
import re
import statistics
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from stb_env._game.engine import Engine, engine_for
from stb_env._render.text import PIPS
from stb_training._config import game_of
from stb_training._plot import BASELINE_STYLES, COLOURS
from stb_training._report import charts
from stb_training._report.scores import short
from stb_training._report.summary import Row

MISTAKES_SHOWN = 3
_LINE_STYLES = {":": "dotted", "-.": "dash-dotted", "--": "dashed"}
_STYLE = Path(__file__).with_name("page.css")


def _tag(name: str, /, *children: Element | str, **attributes: str) -> Element:
    """`name` may carry classes, as in `div.card.wide`."""
    kind, *classes = name.split(".")
    element = Element(kind, attributes | ({"class": " ".join(classes)} if classes else {}))
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + child
        else:
            element.text = (element.text or "") + child
    return element


def _table(headers: Iterable[str], rows: Iterable[Iterable[Element]]) -> Element:
    head = _tag("thead", _tag("tr", *(_tag("th", text, scope="col") for text in headers)))
    return _tag(
        "div.scroll", _tag("table", head, _tag("tbody", *(_tag("tr", *row) for row in rows)))
    )


def page_of(summary: Row) -> str:
    page = _Page(summary)
    head = _tag(
        "head",
        _tag("meta", charset="utf-8"),
        _tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        _tag("title", f"{summary['suite']}: stb-env benchmark"),
        _tag("link", rel="icon", href="data:,"),
        _tag("style", _STYLE.read_text("utf-8")),
    )
    body = _tag(
        "body",
        *page.opening(),
        *page.leaderboard(),
        *page.scorecard(),
        *page.overestimation(),
        *(page.game(name) for name in summary["games"]),
        page.footer(),
    )
    html = tostring(_tag("html", head, body, lang="en"), "unicode", method="html")
    return f"<!doctype html>\n{html}\n"


class _Page:
    def __init__(self, summary: Row) -> None:
        self._summary, self._board = summary, summary["leaderboard"]
        self._colours = {
            row["algorithm"]: COLOURS[rank]
            if rank < len(COLOURS)
            else f"#{rank * 0x3F1D67 % 0xC00000:06x}"
            for rank, row in enumerate(self._board)
        }

    def opening(self) -> list[Element]:
        summary = self._summary
        parts = [
            _tag("h1", f"Benchmark: {summary['suite']}"),
            _tag(
                "p",
                "Regret is the exact gap to perfect play. Scores are regret scaled so that random "
                "play is 1 and perfect play is 0: lower is better. Each is the interquartile mean "
                "of the runs, with its 95% bootstrap interval over seeds.",
            ),
        ]
        if summary["unfinished"]:
            parts.append(_tag("p.warning", f"{summary['unfinished']} runs have not finished."))
        if summary["failures"]:
            items = (
                _tag("li", f"{f['algorithm']} on {f['game']}, seed {f['seed']}: {f['error']}")
                for f in summary["failures"]
            )
            parts.append(
                _tag("div.warning", "These runs failed and are left out:", _tag("ul", *items))
            )
        return parts

    def leaderboard(self) -> list[Element]:
        rows = []
        for row in self._board:
            runs = _tag("td", f"{row['runs']}/{row['planned']}")
            if row["missing_games"]:
                runs.append(
                    _tag("small", f"not comparable: lacks {', '.join(row['missing_games'])}")
                )
            rows.append(
                [self._name(row["algorithm"]), _score(row["final"]), _score(row["area"]), runs]
            )
        headers = ("Algorithm", "At the end", "Area under the curve", "Runs")
        return [_tag("h2", "Leaderboard"), _table(headers, rows)]

    def scorecard(self) -> list[Element]:
        kinds = list(self._board[0]["by_kind"])
        parts = [_tag("h2", "Scorecard by kind of problem")]
        for key, title in (("final", "At the end"), ("area", "Area under the curve")):
            rows = (
                [
                    self._name(row["algorithm"]),
                    *(_score(row["by_kind"][k][key], shade=True) for k in kinds),
                ]
                for row in self._board
            )
            parts += [_tag("h3", title), _table(("Algorithm", *kinds), rows)]
        return parts

    def overestimation(self) -> list[Element]:
        games, rows = list(self._summary["games"]), []
        for algorithm in self._colours:
            found = [
                [
                    r["overestimation"]
                    for r in self._runs(algorithm, game)
                    if r["overestimation"] is not None
                ]
                for game in games
            ]
            if any(found):
                cells = (f"{statistics.median(own):+.4f}" if own else "-" for own in found)
                rows.append([self._name(algorithm), *(_tag("td", cell) for cell in cells)])
        if not rows:
            return []
        explained = (
            "A value-based agent's highest Q-value less the exact value of perfect play, averaged "
            "over the decisions that it meets. In units of the return; the median over seeds. "
            "The largest games are left out."
        )
        return [
            _tag("h2", "Over-estimation"),
            _tag("p", explained),
            _table(("Algorithm", *games), rows),
        ]

    def game(self, name: str) -> Element:
        game = self._summary["games"][name]
        engine = engine_for(game_of(game))
        runs = {
            algorithm: own for algorithm in self._colours if (own := self._runs(algorithm, name))
        }
        by_colour = {self._colours[algorithm]: own for algorithm, own in runs.items()}
        against = f" against {game['opponents']}" if game.get("opponents") else ""
        lines = ", ".join(f"{n} {_LINE_STYLES[style]}" for n, style in BASELINE_STYLES.items())
        figures = (
            (charts.regret_chart, f"Median and range over seeds. Baselines: {lines}."),
            (charts.distribution_chart, "How turns end. Perfect play is grey."),
        )
        return _tag(
            "section",
            _tag("h2", name, _tag("small", game["kind"])),
            _tag(
                "p",
                f"{engine.game}{against}, {game['steps']:,} steps. Perfect play is worth "
                f"{game['optimal']['optimal_value']:.6g}. Regret of the fixed policies: "
                + ", ".join(
                    f"{n} {'' if g['exact'] else 'about '}{short(g['regret'])}"
                    for n, g in game["baselines"].items()
                )
                + ".",
            ),
            _tag(
                "p.legend",
                *(_tag("span", self._swatch(algorithm), algorithm) for algorithm in runs),
            ),
            _tag(
                "div.charts",
                *(
                    _tag(
                        "figure",
                        _tag("img", src=draw(game, by_colour), alt=text),
                        _tag("figcaption", text),
                    )
                    for draw, text in figures
                ),
            ),
            _tag("h3", "Costliest mistakes of each algorithm's median run"),
            *(self._mistakes(engine, algorithm, own) for algorithm, own in runs.items()),
        )

    def footer(self) -> Element:
        versions = {
            f"{name} {v}" for run in self._summary["runs"] for name, v in run["versions"].items()
        }
        return _tag("footer", ", ".join(sorted(versions)))

    def _runs(self, algorithm: str, game: str) -> list[Row]:
        return [
            r for r in self._summary["runs"] if (r["algorithm"], r["game"]) == (algorithm, game)
        ]

    def _swatch(self, algorithm: str) -> Element:
        return _tag("i.swatch", style=f"background: {self._colours[algorithm]}")

    def _name(self, algorithm: str) -> Element:
        first, *rest = re.split(r"(?<=[.:])", algorithm)  # where a long module:function may wrap
        name = _tag("span", first, *(node for part in rest for node in (_tag("wbr"), part)))
        return _tag("th", _tag("span.name", self._swatch(algorithm), name), scope="row")

    def _mistakes(self, engine: Engine, algorithm: str, runs: list[Row]) -> Element:
        run = sorted(runs, key=lambda run: run["regret"])[len(runs) // 2]
        cards = [_mistake(engine, m, run["regret"]) for m in run["mistakes"][:MISTAKES_SHOWN]]
        facts = f": regret {short(run['regret'])}, seed {run['seed']}"
        return _tag(
            "details",
            _tag("summary", self._swatch(algorithm), _tag("b", algorithm), facts),
            _tag("div.mistakes", *cards or [_tag("p", "None: this run plays perfectly.")]),
            open="",
        )


def _score(score: Row | None, shade: bool = False) -> Element:
    if score is None:
        return _tag("td", "-")
    cell = _tag("td", short(score["iqm"]))
    if score["low"] is not None:
        cell.append(_tag("small.interval", f"{short(score['low'])} to {short(score['high'])}"))
    if shade:  # from green at 0.001 to red at 1
        goodness = min(1.0, max(0.0, -math.log10(max(score["iqm"], 1e-9)) / 3))
        cell.set("style", f"background: hsl({round(130 * goodness)} 60% 87%)")
    return cell


def _mistake(engine: Engine, mistake: Row, regret: float) -> Element:
    standing = ", ".join(f"{key} {value}" for key, value in mistake["standing"].items())
    return _tag(
        "div.mistake",
        _tag(
            "div.dice",
            *(_die(face, engine.tables.sides) for face in mistake["roll"]),
            _tag("small", standing),
        ),
        _tag("small", f"Played: {mistake['action_name']}"),
        _box(engine, mistake["open"], mistake["action"], "played"),
        _tag("small", f"Best: {mistake['best_action_name']}"),
        _box(engine, mistake["open"], mistake["best_action"], "best"),
        _tag(
            "small",
            f"Costs {short(mistake['loss'])} and comes up {short(mistake['visits'])} times a game: "
            f"{mistake['cost'] / max(regret, mistake['cost']):.1%} of the regret.",
        ),
    )


def _box(engine: Engine, open_tiles: list[int], action: int, mark: str) -> Element:
    still_open, shutting, tiles = Counter(open_tiles), Counter(engine.moves[action]), []
    for tile in engine.game.rules.tiles:
        state = (
            "shut"
            if still_open[tile] <= 0
            else mark
            if still_open[tile] <= shutting[tile]
            else "open"
        )
        still_open[tile] -= 1
        tiles.append(_tag(f"span.{state}", str(tile)))
    return _tag("div.box", *tiles)


def _die(face: int, sides: int) -> Element:
    if sides not in PIPS:
        return _tag("span.die.numbered", str(face))
    pips = (_tag("i.pip" if cell in PIPS[face] else "i") for cell in range(9))
    return _tag("span.die", *pips, role="img", title=f"a die showing {face}")
