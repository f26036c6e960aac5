"""A run's config: one flat set of keys for the run, the game and the learner."""

from __future__ import annotations

import difflib
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from stb_agents import ALGORITHMS, Agent, Hyperparameters, load
from stb_env import Evaluator, Game
from stb_env.errors import StbError
from stb_env.utils.checks import check_choice, short_repr, unknown_name
from stb_env.utils.fields import Count, Integer
from stb_env.utils.warn import warn
from stb_training.common.parsing import read_setting, read_yaml
from stb_training.common.players import SELF_PLAY
from stb_training.learners.foreign_settings import refuse_foreign_settings

SHIPPED = Path(str(resources.files("stb_configs")))
DEFAULT_ID = Game().id
_DEEPEST_EXTENDS = 8
_FEW_UPDATES = 100

KNOWLEDGE = {
    "knows moves": "the learner is given the box that each move leads to (its afterstate)",
    "knows dice": "the learner averages its targets over all rolls, with their probabilities",
}

Model = TypeVar("Model", bound=BaseModel)


class RunSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    seed: Annotated[Integer, Field(ge=0, lt=2**32)] = 0
    steps: Annotated[Count, Field(le=10**13)] = 1_000_000
    evaluations: Annotated[Count, Field(le=10_000)] = 20
    """Points on the curve, evenly spaced."""
    device: str = "cpu"
    threads: Annotated[Count, Field(le=256)] = 1
    """For torch. A fixed number keeps a seed's run the same on machines of any size."""
    opponents: str | list[str] | None = None
    seat: Integer | Literal["random"] | None = None
    init: str | None = None
    """A pretrained agent, run folder or agent file, whose weights the run starts from."""


_SHARED_KEYS = ("algorithm", "env", *Game.KEYWORDS, *RunSettings.model_fields)


@dataclass(frozen=True)
class Config:
    algorithm: str
    game: Game
    run: RunSettings
    hyperparameters: Hyperparameters
    chosen: dict[str, Any] = field(default_factory=dict, compare=False)
    """The keys that the user set, and under `extends` the config that gave the others."""

    def flat(self) -> dict[str, Any]:
        """Every key with its value, as plain JSON that `from_flat` takes back."""
        run = self.run.model_dump(exclude_none=True)
        head = {"algorithm": self.algorithm, "env": self.game.id, **self.game.keywords()}
        return head | run | self.hyperparameters.model_dump()

    @classmethod
    def from_flat(cls, values: Mapping[str, object]) -> Config:
        if "algorithm" not in values:
            any_own = {key for one in ALGORITHMS.values() for key in one.settings.model_fields}
            refuse_foreign_settings(values, {*_SHARED_KEYS, *any_own})
            for key in difflib.get_close_matches("algorithm", values, n=1):
                raise unknown_name("config key", key, ["algorithm"])
            raise StbError(f"the config names no algorithm; add one of {', '.join(ALGORITHMS)}")
        algorithm = check_choice("algorithm", values["algorithm"], ALGORITHMS)
        settings = ALGORITHMS[algorithm].settings
        known = [*_SHARED_KEYS, *settings.model_fields]
        refuse_foreign_settings(values, known)
        for key in values:
            if key not in known:
                takers = [name for name, a in ALGORITHMS.items() if key in a.settings.model_fields]
                if takers:
                    raise StbError(f"{key} is a setting of {' and '.join(takers)}, not {algorithm}")
                raise unknown_name("config key", key, known)
        game = game_of(values)
        return cls(algorithm, game, run_settings(values, game), checked(settings, values))


def notes_of(config: Mapping[str, object]) -> list[str]:
    """Returns the notes that say what a learner with this config is told about the game."""
    notes = ["knows moves"] if config.get("policy") == "afterstate" else []
    return [*notes, "knows dice"] if config.get("backup") == "expected" else notes


def game_of(values: Mapping[str, object]) -> Game:
    env = values.get("env", DEFAULT_ID)
    if not isinstance(env, str):
        raise StbError(f"env must be a game's id, not {short_repr(env)}")
    if env.endswith(("Binary-v0", "Continuous-v0")):
        raise StbError(
            f"{env} is a form of actions, so name the plain game; the shipped learners use masks, "
            "and a benchmark picks the form for each learner"
        )
    return Game(env, **{key: values[key] for key in Game.KEYWORDS if key in values})


def run_settings(values: Mapping[str, object], game: Game) -> RunSettings:
    run, held_out = checked(RunSettings, values), Game.TEST_LEVELS
    if (
        game.levels
        and game.levels.drawn.start < held_out.stop
        and game.levels.drawn.stop > held_out.start
    ):
        raise StbError(
            f"{game} would train on the test levels, {held_out.start:,} to {held_out[-1]:,}, "
            "which are kept for grading; choose another start_level or fewer levels"
        )
    if game.players == 1:
        for key in ("opponents", "seat"):
            if getattr(run, key) is not None:
                raise StbError(f"{key} has no meaning in {game.id}, a game for one player")
        return run
    seat = "random" if run.seat is None else run.seat
    default = Evaluator(game, seat=seat).opponents  # it checks the seat, and solves nothing
    opponents = run.opponents or default
    if isinstance(opponents, list) and SELF_PLAY in opponents:
        raise StbError(f"opponents={SELF_PLAY!r} fills every other seat, so it cannot be in a list")
    return run.model_copy(update={"seat": seat, "opponents": opponents})


def checked(model: type[Model], values: Mapping[str, object]) -> Model:
    """`model` from the keys that it has, or one line on the first bad value."""
    try:
        return model(**{key: values[key] for key in model.model_fields if key in values})
    except ValidationError as error:
        problem = error.errors()[0]
        key = str(problem["loc"][0])
        reason = problem["msg"].removeprefix("Input ").removeprefix("Value error, ")
        raise StbError(
            f"{key} {reason[0].lower()}{reason[1:]}, not {short_repr(values[key])}"
        ) from None


def parsed(values: Mapping[str, Any]) -> dict[str, Any]:
    """Keys with underscores, and text read as the value that it spells."""
    settings: dict[str, Any] = {}
    for given, value in values.items():
        key = str(given).strip().replace("-", "_")
        if key in settings:
            raise StbError(f"the key {key!r} is given twice")
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        settings[key] = read_setting(key, value) if isinstance(value, str) else value
    return settings


def shipped_names(folder: Path = SHIPPED) -> list[str]:
    return sorted(_shipped_files(folder))


def _shipped_files(folder: Path) -> dict[str, Path]:
    folders = [folder / name for name in ALGORITHMS] if folder == SHIPPED else [folder]
    return {path.stem: path for each in folders for path in each.glob("*.yaml")}


def find_file(name: str | os.PathLike[str], kind: str, folder: Path, beside: Path = Path()) -> Path:
    """A shipped file by name, or a user's by path."""
    path = beside / Path(name).expanduser()
    if isinstance(name, str) and name in shipped_names(folder):
        return _shipped_files(folder)[name]
    if path.is_file():
        return path
    if path.suffix or len(Path(name).parts) > 1 or path.is_dir():
        raise StbError(f"there is no {kind} file at {path}")
    names = shipped_names(folder)
    if folder == SHIPPED and not difflib.get_close_matches(os.fspath(name).lower(), names):
        raise StbError(
            f"unknown config {short_repr(name)}; give {', '.join(ALGORITHMS)}, a YAML file, or "
            "another name that `stb train --help` lists"
        )
    raise unknown_name(kind, os.fspath(name), names)


def _with_bases(
    values: dict[str, object], path: Path, depth: int = 0
) -> tuple[dict[str, Any], dict[str, Any]]:
    """What shipped configs say, and what the user does, in this file and those that it extends."""
    shipped: dict[str, Any] = {}
    own: dict[str, Any] = {}
    if (base := values.pop("extends", None)) is not None:
        if depth >= _DEEPEST_EXTENDS:
            raise StbError(f"extends: {short_repr(base)} goes round in a circle")
        found = find_file(str(base), "config", SHIPPED, beside=path.parent)
        shipped, own = _with_bases(parsed(read_yaml(found)), found, depth + 1)
    is_shipped = path.resolve() in [file.resolve() for file in _shipped_files(SHIPPED).values()]
    return (shipped | values, own) if is_shipped else (shipped, own | values)


def read_config(
    source: object,
    overrides: Mapping[str, object],
    beside: Path = Path(),
    own_game: bool = True,
    warn: bool = True,
) -> Config:
    """`source` is a shipped config's name, a YAML file's path or a mapping.

    Without `own_game`, and for an algorithm's name, the game is the one that `overrides` describe.
    Settings that the user did not choose are fitted to the budget; `warn` tells of others that
    clash with it.
    """
    overrides = parsed(overrides)
    like = overrides  # what is known of the run before a config is chosen
    base = source
    if isinstance(source, Mapping):
        values, path = parsed(source), beside / "mapping"
    elif isinstance(source, str | os.PathLike):
        if source in ALGORITHMS:
            if overrides.get("init"):
                origin = load(str(overrides["init"]))
                like = _inherited(origin, {"algorithm": source}, overrides) | overrides
            source = _tuned_for(str(source), like, "expected" if own_game else "sampled")
            own_game = False
        path = find_file(source, "config", SHIPPED, beside)
        values = parsed(read_yaml(path))
    else:
        raise StbError(f"a config is a name, a path or a dict, not {short_repr(source)}")
    base = base if isinstance(base, str) and base in shipped_names() else values.get("extends")
    shipped, own = _with_bases(values, path)
    if not own_game:
        is_multiplayer = game_of(like).players > 1
        dropped = ("env", *Game.KEYWORDS, *(() if is_multiplayer else ("opponents", "seat")))
        shipped, own = _without(shipped, dropped), _without(own, dropped)
    init = (own | overrides).get("init")
    if init:
        origin = load(str(init))
        shipped |= _inherited(origin, shipped, own | overrides)
    values = shipped | own
    if own_game and "env" in overrides:  # the file's game gives way, but for its own changes
        defaults = game_of({"env": values.get("env", DEFAULT_ID)}).keywords()
        values = {k: v for k, v in values.items() if k not in defaults or v != defaults[k]}
    config, binding = Config.from_flat(values | overrides), own.keys() | overrides.keys()
    config = _with_fitting_value_head(config, binding)
    chosen = {key: value for key, value in config.flat().items() if key in binding}
    earlier_steps = origin.steps_learnt(config.game, config.flat()) if init else 0
    fitted = config.hyperparameters.fitted(config.run.steps, binding, earlier_steps)
    config = replace(config, hyperparameters=fitted, chosen=chosen | {"extends": base})
    if warn:
        _warn_of_clash(config.hyperparameters, config.run.steps, binding)
    return config


def _with_fitting_value_head(config: Config, binding: Collection[str]) -> Config:
    """A logistic head that is only inherited gives way, where a value is not a probability."""
    game, settings = config.game, config.hyperparameters
    if config.flat().get("value_head") != "logistic":
        return config
    is_won_or_lost = not game.contest.stack if game.contest else game.rules.objective == "shut"
    if game.players > 1 and settings.gamma < 1:
        cause = "needs gamma=1 in a game of several players"
    elif not is_won_or_lost:
        cause = f"is for games that are won or lost, and {game} gives other returns"
    else:
        return config
    if "value_head" in binding:
        raise StbError(f"value_head=logistic {cause}; use linear")
    return replace(config, hyperparameters=settings.model_copy(update={"value_head": "linear"}))


def _without(values: Mapping[str, Any], keys: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in keys}


def _inherited(
    origin: Agent, shipped: Mapping[str, Any], chosen: Mapping[str, Any]
) -> dict[str, Any]:
    """Returns the defaults for a run that starts from `origin`: its task and its network.

    Its game gives way to an `env` that the user chose, and to a shipped config for another game.
    """
    continued: dict[str, Any] = {}
    if "env" not in chosen and shipped.get("env", DEFAULT_ID) in (DEFAULT_ID, origin.game.id):
        continued = {"env": origin.game.id, **_without(origin.game.keywords(), shipped)}
    values = {**shipped, **continued, **chosen}
    if values.get("algorithm") != origin.algorithm:
        return continued  # the learner refuses it
    if game_of(values).players == origin.game.players:
        seating = origin.config.keys() & {"opponents", "seat"}
        continued |= {key: origin.config[key] for key in seating}
    settings = origin.hyperparameters
    continued |= {key: getattr(settings, key) for key in ("gamma", *settings.ARCHITECTURE)}
    if "value_head" in origin.config and game_of(values) == origin.game:
        continued["value_head"] = origin.config["value_head"]
    return continued


def _warn_of_clash(settings: Hyperparameters, steps: int, binding: Collection[str]) -> None:
    """Warns if the user's own settings clash with the budget."""
    advice = "leave settings out to have them fitted to the budget, or raise steps"
    updates = settings.updates(steps)
    own = ", ".join(f"{key}={getattr(settings, key)}" for key in settings.PACE if key in binding)
    if own and updates < min(_FEW_UPDATES, type(settings)().fitted(steps).updates(steps) / 2):
        warn(f"with {own}, steps={steps:,} leaves {updates} updates, too few to learn; {advice}")
    elif (batch := getattr(settings, "batch_size", 0)) > steps and "batch_size" in binding:
        warn(f"batch_size={batch:,} is more than all of steps={steps:,}; {advice}")


def _tuned_for(algorithm: str, overrides: Mapping[str, object], default_backup: str) -> str:
    """Returns the shipped config whose game is most like the one that `overrides` describe."""
    game = game_of(overrides)
    if game.levels or not game.one_turn:
        variant = game.id.removeprefix("ShutTheBox").removesuffix("-v0").lower()
    elif game.rules.objective == "shut" and game.boxes <= 2**14:
        variant = "shut"
    else:
        variant = "24" if game.boxes > 2**14 else "12" if game.boxes > 2**10 else ""
    names = [f"{algorithm}-{variant}", algorithm]
    if game.players > 2:
        names.insert(0, f"{names[0]}-4")
    if overrides.get("backup", default_backup) == "sampled" or overrides.get("policy") == "mlp":
        names = [f"{name}-model-free" for name in names[:-1]] + names
    elif overrides.get("backup") == "expected":
        names.insert(0, f"{names[0].removesuffix('-')}-expected")
    return next(name for name in names if name in shipped_names())
