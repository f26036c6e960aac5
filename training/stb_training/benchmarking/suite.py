"""Reads a suite's file into the jobs that it comes to."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import stb_env
from stb_agents import ALGORITHMS
from stb_env import StbError
from stb_env.utils.checks import (
    check_choice,
    check_int,
    check_ints,
    is_list,
    short_repr,
    unknown_name,
)
from stb_training.benchmarking.code_changes import MAIN, main_module
from stb_training.benchmarking.formats import Job, Suite
from stb_training.common.parsing import read_yaml
from stb_training.common.players import SELF_PLAY, changeable_opponents
from stb_training.learners import file_record
from stb_training.learners.config import (
    SHIPPED,
    find_file,
    game_of,
    parsed,
    read_config,
    run_settings,
    shipped_names,
)
from stb_training.learners.kinds import (
    ACTIONS,
    Command,
    Function,
    SB3Class,
    find_learner,
    is_config,
)
from stb_training.learners.sb3_classes import STOCK, class_function, stock_function

SUITES = SHIPPED / "suites"
MAX_SEEDS = 1_000
MAX_GRID = 100

_SUITE_KEYS = ("algorithms", "extends", "games", "seeds", "version")
_GAME_KEYS = ("kind", "steps", "evaluations", "env", "opponents", "seat", *stb_env.Game.KEYWORDS)
_SOURCE_KEYS = ("config", "function", "command")

Entry = dict[str, Any]


def read_suite(
    source: str | os.PathLike[str] | Mapping[str, object],
    algorithms: object = None,
    games: Sequence[str] | None = None,
    seeds: object = None,
    steps: int | None = None,
) -> Suite:
    """The arguments after `source` narrow or replace what the suite says."""
    path = Path("benchmark") if isinstance(source, Mapping) else find_file(source, "suite", SUITES)
    values = dict(source) if isinstance(source, Mapping) else read_yaml(path)
    folder = Path() if algorithms else path.parent  # where the algorithms' configs are
    for key in values.keys() - _SUITE_KEYS:
        raise unknown_name("suite key", key, _SUITE_KEYS)
    if "extends" in values:
        values = _extended(values)
    listed = _by_name("games", values.get("games"), "env")
    games = [games] if isinstance(games, str) else games or list(listed)
    for wanted in games:
        if wanted not in listed:
            raise unknown_name("game of this suite", wanted, listed)
    settled = {game: _game_entry(game, listed[game], steps) for game in listed if game in games}
    entries = _by_name("algorithms", algorithms or values.get("algorithms"), "config")
    chosen = _seeds(values.get("seeds", 3) if seeds is None else seeds)
    jobs: dict[str, list[Job]] = {}
    for given, entry in entries.items():
        try:
            for row, variant in _grid(given, entry):
                if row in jobs:
                    raise StbError(f"the name {row!r} comes up twice")
                jobs[row] = list(_jobs(row, variant, settled, chosen, folder))
        except StbError as error:
            raise StbError(f"algorithm {given!r}: {error}") from error
    version = check_int("version", values["version"], 1) if "version" in values else None
    by_game = [job for game in settled for own in jobs.values() for job in own if job.game == game]
    opponents = {}
    for game_name, game in settled.items():
        for opponent in changeable_opponents(game.get("opponents")):
            opponents[game_name] = file_record.opponent_digest(opponent, game_of(game))
    return Suite(name=path.stem, games=settled, jobs=by_game, version=version, opponents=opponents)


def _extended(values: Entry) -> Entry:
    """Keys replace those of the shipped suite, but games are added to its own, or change them."""
    base = check_choice("extends", values["extends"], shipped_names(SUITES))
    inherited = read_yaml(find_file(base, "suite", SUITES))
    games = _by_name("games", inherited["games"], "env")
    if "games" in values:
        inherited.pop("version", None)
        for game, entry in _by_name("games", values["games"], "env").items():
            games[game] = games.get(game, {}) | entry
    return inherited | values | {"games": games}


def _by_name(what: str, entries: object, key: str) -> dict[str, Entry]:
    """From a list of names, or a mapping of names to a `key` or to settings."""
    if isinstance(entries, str) or callable(entries):
        entries = [entries]
    if isinstance(entries, list | tuple):
        names = [file_record.reference_to(entry) if callable(entry) else entry for entry in entries]
        if all(isinstance(name, str) for name in names):
            if len(set(names)) < len(names):
                raise StbError(f"{what} lists a name twice: {short_repr(names)}")
            entries = dict.fromkeys(names)
    if not isinstance(entries, Mapping) or not entries:
        raise StbError(f"a suite needs {what}: a list of names, or names with their settings")
    if not all(str(name).strip() for name in entries):
        raise StbError(f"one of the {what} has an empty name")
    return {
        str(name): dict(entry) if isinstance(entry, Mapping) else {key: entry or name}
        for name, entry in entries.items()
    }


def _seeds(seeds: object) -> list[int]:
    if isinstance(seeds, list | tuple | range) and seeds:
        return list(dict.fromkeys(check_ints("seeds", seeds, 0, 2**32 - 1)))
    return list(range(check_int("seeds", seeds, 1, MAX_SEEDS)))


def _game_entry(name: str, entry: Entry, steps: object) -> Entry:
    try:
        entry = parsed(entry)
        for key in entry.keys() - _GAME_KEYS:
            raise unknown_name("key", key, _GAME_KEYS)
        game = game_of(entry)
        run = run_settings(entry if steps is None else entry | {"steps": steps}, game)
        if game.players > 2 or run.opponents == SELF_PLAY:
            raise StbError(
                "a benchmark needs an exact regret: one player, or two with a fixed opponent"
            )
        stb_env.policies.make("optimal", game)  # refuses a game that cannot be solved
    except StbError as error:
        raise StbError(f"game {name!r}: {error}") from error
    keys = {"steps", "evaluations", *(("opponents", "seat") if game.players > 1 else ())}
    head = {"kind": str(entry.get("kind", name)), "env": game.id}
    return head | game.keywords() | run.model_dump(include=keys)


def _grid(name: str, entry: Entry) -> Iterator[tuple[str, Entry]]:
    """A name and an entry for each combination of the values under `grid`."""
    entry = dict(entry)
    given = [key for key in _SOURCE_KEYS if key in entry]
    if len(given) > 1:
        raise StbError(f"it has both a {given[0]} and a {given[1]}")
    if given == ["command"] and not isinstance(entry["command"], list | tuple):
        raise StbError('command takes a list of words, as in [python, ppo.py, --env-id, "{env}"]')
    entry["config"] = entry.pop(given[0]) if given else name
    grid = entry.pop("grid", {})
    if not isinstance(grid, Mapping) or not all(is_list(v) and len(v) for v in grid.values()):
        raise StbError(f"grid takes a list of values for each setting, not {short_repr(grid)}")
    for key in grid.keys() & entry.keys():
        raise StbError(f"{key} is both set and in the grid")
    check_int("the grid's size", math.prod(map(len, grid.values())), 1, MAX_GRID)
    for values in product(*grid.values()):
        point = dict(zip(grid, values, strict=True))
        label = ", ".join(f"{key}={value}" for key, value in point.items())
        yield f"{name} ({label})" if point else name, entry | point


def _jobs(
    name: str, entry: Entry, games: dict[str, Entry], seeds: list[int], folder: Path
) -> Iterator[Job]:
    settings = dict(entry)
    source = settings.pop("config")
    if callable(source):
        source = file_record.reference_to(source)
    elif not isinstance(source, list | tuple):
        source = str(source).strip()
    learner = None
    if not is_config(source) or source in STOCK:
        learner = _learner_keys(source, settings)
    else:
        settings = parsed(settings)
        for key in settings.keys() & {*_GAME_KEYS, "seed", "threads"}:
            raise StbError(f"{key} is the suite's to set, so that every algorithm gets the same")
    # An algorithm's name picks a config by the game, where it has several.
    tuned = not learner and source in ALGORITHMS
    tuned = tuned and any(one.startswith(f"{source}-") for one in shipped_names())
    for game_name, game in games.items():
        keys = {key: value for key, value in game.items() if key != "kind"}
        chosen = None
        if learner:
            flat = learner | keys
        else:
            config = read_config(source, settings | keys | {"threads": 1}, folder, own_game=False)
            if config.run.init:
                raise StbError("a benchmark trains from scratch, so it takes no init")
            flat, chosen = config.flat(), config.chosen
        shared: Entry = {"algorithm": name, "game": game_name, "tuned": tuned, "chosen": chosen}
        for seed in seeds:
            yield Job(**shared, seed=seed, config=flat | {"seed": seed})


def _learner_keys(source: Any, settings: Entry) -> Entry:
    """Returns the keys by which a worker finds a command, a class or a function, once tried."""
    for key in settings.keys() & {"steps", "seed"}:
        raise StbError(f"{key} is the suite's to set, so that every algorithm gets the same")
    try:
        settings = json.loads(json.dumps(settings, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise StbError(f"settings must be plain numbers, text and lists: {error}") from None
    if isinstance(source, list | tuple):
        replace, actions = settings.pop("replace", None), settings.pop("actions", None)
        command = find_learner(source, settings, replace, actions)
        assert isinstance(command, Command)
        words, ids = list(command.words), list(command.replace)
        return {"command": words, "replace": ids, "actions": command.actions}
    keys = {"function": source}
    if source in STOCK:
        if settings:  # trying the class takes seconds, to import torch
            stock_function(source, settings)
    elif isinstance(found := find_learner(source, settings), SB3Class):
        if "actions" in settings:
            keys["actions"] = check_choice("actions", settings.pop("actions"), ACTIONS)
        class_function(SB3Class(found.algorithm, settings, keys.get("actions")))
    elif isinstance(found, Function) and not found.takes():
        raise StbError("its function needs a setting for gamma")
    if source.startswith(f"{MAIN}:"):
        main_module()  # refuses a notebook
    return keys | ({"settings": settings} if settings else {})
