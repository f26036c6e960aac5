"""A suite's file, and the jobs that it comes to."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stb_env import Game, policies
from stb_env._support.checks import shown, unknown, whole, wholes
from stb_env._support.references import import_reference, is_reference
from stb_env.errors import StbError
from stb_training._players import SELF_PLAY
from stb_training._runs.config import SHIPPED, find_file, game_of, parsed, read_config, run_settings
from stb_training._yaml_file import read_yaml

SUITES = SHIPPED / "suites"
MAX_SEEDS = 1_000

_SUITE_KEYS = ("algorithms", "games", "seeds")
_GAME_KEYS = ("kind", "steps", "evaluations", "env", "opponents", "seat", *Game.KEYWORDS)


@dataclass(frozen=True)
class Job:
    """One run. `config` is plain JSON: a whole config, or a game with a user's `function`."""

    algorithm: str
    game: str
    seed: int
    config: dict[str, Any]

    @property
    def id(self) -> str:
        """Names the result's file, so users' names never become paths."""
        text = json.dumps([self.algorithm, self.game, self.seed, self.config], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:20]


@dataclass(frozen=True)
class Suite:
    name: str
    games: dict[str, dict[str, Any]]  # by name: the kind, the budget and the game's keys
    jobs: list[Job]


def read_suite(
    source: Any,
    algorithms: Any = None,
    games: Sequence[str] | None = None,
    seeds: Any = None,
    steps: Any = None,
) -> Suite:
    """The arguments after `source` narrow or replace what the suite says."""
    if isinstance(source, Mapping):
        name, values, folder = "benchmark", dict(source), Path()
    else:
        path = find_file(source, "suite", SUITES)
        name, values, folder = path.stem, read_yaml(path), path.parent
    for key in values.keys() - _SUITE_KEYS:
        raise unknown("suite key", key, _SUITE_KEYS)
    listed = _by_name("games", values.get("games"), "env")
    for wanted in games or ():
        if wanted not in listed:
            raise unknown("game of this suite", wanted, listed)
    settled = {
        n: _game_entry(n, entry, steps) for n, entry in listed.items() if n in (games or [n])
    }
    learners = _by_name("algorithms", algorithms or values.get("algorithms"), "config")
    jobs = []
    for game_name, game in settled.items():
        for learner_name, learner in learners.items():
            config = _job_config(learner_name, learner, game, Path() if algorithms else folder)
            jobs += [
                Job(learner_name, game_name, seed, config | {"seed": seed})
                for seed in _seeds(values.get("seeds", 3) if seeds is None else seeds)
            ]
    return Suite(name, settled, jobs)


def _by_name(what: str, entries: Any, key: str) -> dict[str, dict[str, Any]]:
    """From a list of names, or a mapping of names to a `key` or to settings."""
    if isinstance(entries, str):
        entries = [entries]
    if isinstance(entries, list | tuple) and all(isinstance(entry, str) for entry in entries):
        if len(set(entries)) < len(entries):
            raise StbError(f"{what} lists a name twice: {shown(entries)}")
        entries = {entry: entry for entry in entries}
    if not isinstance(entries, Mapping) or not entries:
        raise StbError(f"a suite needs {what}: a list of names, or names with their settings")
    return {
        str(name): parsed(entry if isinstance(entry, Mapping) else {key: entry or name})
        for name, entry in entries.items()
    }


def _seeds(seeds: Any) -> list[int]:
    if isinstance(seeds, list | tuple | range) and seeds:
        return list(dict.fromkeys(wholes("seeds", seeds, 0, 2**32 - 1)))
    return list(range(whole("seeds", seeds, 1, MAX_SEEDS)))


def _game_entry(name: str, entry: dict[str, Any], steps: Any) -> dict[str, Any]:
    try:
        for key in entry.keys() - _GAME_KEYS:
            raise unknown("key", key, _GAME_KEYS)
        game = game_of(entry)
        run = run_settings(entry if steps is None else entry | {"steps": steps}, game)
        if game.players > 2 or run.opponents == SELF_PLAY:
            raise StbError(
                "a benchmark needs an exact regret: one player, or two with a fixed opponent"
            )
        policies.make("optimal", game)  # refuses a game that cannot be solved
    except StbError as error:
        raise StbError(f"game {name!r}: {error}") from error
    keys = {"steps", "evaluations", *(("opponents", "seat") if game.players > 1 else ())}
    head = {"kind": str(entry.get("kind", name)), "env": game.id}
    return head | game.keywords() | run.model_dump(include=keys)


def _job_config(
    name: str, learner: dict[str, Any], game: dict[str, Any], folder: Path
) -> dict[str, Any]:
    task = {key: value for key, value in game.items() if key != "kind"}
    settings = {key: value for key, value in learner.items() if key != "config"}
    source = str(learner.get("config", name))
    try:
        for key in settings.keys() & {*_GAME_KEYS, "seed", "threads"}:
            raise StbError(f"{key} is the suite's to set, so that every algorithm gets the same")
        if is_reference(source):
            if settings:
                raise StbError(f"a function takes no settings, so not {next(iter(settings))}")
            import_reference(source)
            return {"function": source, **task}
        return read_config(source, settings | task | {"threads": 1}, folder, own_game=False).flat()
    except StbError as error:
        raise StbError(f"algorithm {name!r}: {error}") from error
