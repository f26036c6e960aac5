"""Records Minari datasets."""

from __future__ import annotations

import importlib
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import gymnasium
import numpy as np

import stb_agents
import stb_env
from stb_env.errors import PolicyError, StbError
from stb_env.policies import SteadinessProbe, UnsteadyPolicyError
from stb_env.utils.checks import check_choice, check_int, short_repr
from stb_env.utils.extras import require_extra
from stb_env.utils.policy_output import (
    as_probabilities,
    check_policy_output,
    first_illegal,
    nearest_legal,
    sample,
)
from stb_env.utils.progress import ProgressBar
from stb_env.utils.references import is_reference
from stb_env.utils.storage import writing
from stb_env.utils.types import Array, Policy, PolicyLike
from stb_training.common.players import find_player
from stb_training.common.redirection import environment
from stb_training.runs.folder import opponents_in_training

MAX_EPISODES = 10_000_000
_EPISODES_AT_ONCE = 512
_MOST_COMPACT_BYTES = 600  # these go into the array's header; larger ones are compressed
_MOST_SHARED_BYTES = 64
_MOST_SHARED_ARRAYS = 10_000
_PASS = 0
_SCORES = ("value", "ref_min_score", "ref_max_score")


def dataset(
    agent: PolicyLike = "optimal",
    game: stb_env.GameLike | None = None,
    *,
    dataset_id: str | None = None,
    episodes: int = 1000,
    error_rate: float = 0.0,
    deterministic: bool = True,
    statistics: object = None,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
    **keywords: Any,
) -> dict[str, Any]:
    """Records `agent` as a Minari dataset, with every `info` and the behaviour's probabilities.

    The reference scores are the exact values of random and of perfect play, where the game can
    be solved. An agent that samples or remembers plays one episode at a time, and has neither
    probabilities nor an exact value.

    Args:
        agent: a pretrained agent's name, a run folder, or anything that `stb_env.as_policy` takes.
        game: an id, a `Game`, a `Rules` or an environment. By default the agent's own, with its
            seat and opponents; after self-play, the opponents are those of `gym.make`.
        dataset_id: by default `stb/GAME-vN`, with the first free N.
        episodes: how many.
        error_rate: the probability of a random other legal action than the agent's.
        deterministic: whether a model or loaded agent plays greedily.
        statistics: as for `stb_env.as_policy`.
        seed: fixes the dice and the errors.
        out: Minari's root folder; by default `MINARI_DATASETS_PATH` or Minari's own.
        progress: whether slow work shows progress on standard error.
        **keywords: the game's; in a multiplayer game `seat` and named `opponents`; and
            `illegal="nearest"` for an agent without masks, whose actions are then stored as they
            are played.

    Returns:
        `dataset_id`, `path`, `env`, `rules`, `episodes`, `steps`, `bytes`, in a multiplayer game
        `seat` and `opponents`, and the exact `value`, `ref_min_score` and `ref_max_score`, each of
        which may be None.

    Raises:
        PolicyError: if the agent chooses a masked-out action. Nothing is left on disk.
        StbError: for a bad argument, or an id that is taken.
    """
    require_extra("minari", "a dataset")
    episodes = check_int("episodes", episodes, 1, MAX_EPISODES)
    seed = check_int("seed", seed, 0)
    if not isinstance(error_rate, int | float) or not 0 <= error_rate <= 1:
        raise StbError(
            f"error_rate must be a probability from 0 to 1, not {short_repr(error_rate)}"
        )
    illegal = check_choice("illegal", keywords.pop("illegal", "raise"), ("raise", "nearest"))
    if isinstance(agent, str):
        agent = find_player(agent)
    if game is None:
        game, keywords = _own_game(agent, keywords)
    given = stb_env.Evaluator(game, **keywords)
    seating = _storable_seating(given, game)
    policy = stb_env.as_policy(
        agent, _shown_in(game, given.game), deterministic=deterministic, statistics=statistics
    )
    behaviour = _Behaviour(policy, given.game, error_rate, nearest=illegal == "nearest")
    scores = _exact_scores(behaviour, stb_env.Evaluator(given.game, progress=progress, **seating))

    minari: Any = importlib.import_module("minari")
    env = gymnasium.make(given.game.id, **given.game.keywords(), **seating)
    name = getattr(agent, "algorithm", agent if isinstance(agent, str) else "a policy")
    root = Path(out).expanduser().resolve() if out else minari.storage.get_dataset_path()
    dataset_id = _free_id(root, dataset_id, given.game.id)
    with _built_aside(minari, root, dataset_id), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "`(author|author_email|code_permalink)` is set to None")
        storage = minari.create_dataset_from_buffers(
            dataset_id,
            [],
            env=env,
            eval_env=env,
            algorithm_name=f"{name}, error rate {error_rate}",
            description=f"{given.game}. The legal actions are in infos['action_mask'].",
            ref_min_score=scores["ref_min_score"],
            ref_max_score=scores["ref_max_score"],
            num_episodes_average_score=0,
            data_format="hdf5",
        ).storage
        file = Path(storage.data_path, "main_data.hdf5")
        try:
            steps = _write_episodes(file, _play(behaviour, seating, episodes, seed, progress))
        except UnsteadyPolicyError:
            behaviour.plays_alone = True
            scores["value"] = None
            steps = _write_episodes(file, _play(behaviour, seating, episodes, seed, progress))
        facts = {"total_episodes": episodes, "total_steps": steps}
        value = {} if scores["value"] is None else {"exact_policy_value": scores["value"]}
        storage.update_metadata(facts | value | {"dataset_size": storage.get_size()})
        counts = {"episodes": episodes, "steps": steps, "bytes": file.stat().st_size}
    place = {"dataset_id": dataset_id, "path": str(root / dataset_id)}
    played = {"env": given.game.id, "rules": given.game.keywords(), **seating}
    return place | played | counts | scores


def _own_game(agent: PolicyLike, keywords: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Returns the game that an agent was trained in, and the keywords with its seating added."""
    game = stb_env.policies.game_of(agent)
    if game.players == 1:
        return game, keywords
    own: dict[str, Any] = {}
    names_opponents = keywords.get("opponents") is not None
    if isinstance(agent, stb_agents.Agent):
        own["seat"] = agent.config.get("seat")
        if not names_opponents:
            own["opponents"] = opponents_in_training(agent.config, None)
    elif (env := getattr(agent, "env", None)) is not None:  # an SB3 model's live environment
        seat, opponents = keywords.get("seat"), keywords.get("opponents")
        live = stb_env.Evaluator(env, seat=seat, opponents=opponents)
        own = {"seat": live.seat, "opponents": live.opponents}
    return game, keywords | {name: own[name] for name in own if keywords.get(name) is None}


def _storable_seating(given: stb_env.Evaluator, game: object) -> dict[str, Any]:
    """Returns the seat and the opponents. Refuses what the dataset could not reproduce."""
    if given.dense_reward:
        raise StbError(
            "a dataset holds the plain reward, as its reference scores do; pass dense_reward=False"
        )
    if getattr(getattr(game, "spec", None), "max_episode_steps", None):
        raise StbError("a dataset holds whole episodes; pass the game without its time limit")
    if given.opponents is None:
        return {}
    names = stb_env.policies.NAMES
    opponents = given.opponents
    for opponent in opponents if isinstance(opponents, list | tuple) else [opponents]:
        if not isinstance(opponent, str) or not (opponent in names or is_reference(opponent)):
            raise StbError(
                "a dataset stores its opponents by name, so they must be fixed policies or "
                f"module:function, not {short_repr(opponent)}"
            )
    return {"seat": given.seat, "opponents": given.opponents}


def _shown_in(game: stb_env.GameLike, recorded: stb_env.Game) -> stb_env.GameLike:
    """Returns the game with the wrappers that the agent needs. The dataset is of the plain game."""
    if stb_env.Game(game) == recorded:
        return game
    if not isinstance(game, str | stb_env.Game | stb_env.Rules | stb_env.ShutTheBoxEnv):
        raise StbError("keywords cannot change a wrapped environment; make it with those rules")
    return recorded


@contextmanager
def _built_aside(minari: Any, root: Path, dataset_id: str) -> Iterator[None]:
    """Has Minari write to a hidden folder, so that even a kill leaves no half of a dataset."""
    with writing(root / dataset_id):
        root.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".unfinished-", dir=root) as aside:
            with environment({"MINARI_DATASETS_PATH": aside}):
                yield
            namespace = dataset_id.rpartition("/")[0]
            with environment({"MINARI_DATASETS_PATH": str(root)}):
                if namespace and namespace not in minari.namespace.list_local_namespaces():
                    minari.namespace.create_namespace(namespace)
            Path(aside, dataset_id).rename(root / dataset_id)  # fails if that has been taken


class _Behaviour:
    """The agent with its errors, as probabilities of legal actions."""

    def __init__(self, policy: Policy, game: stb_env.Game, error_rate: float, nearest: bool):
        self.game = game
        self._policy = policy
        self._error_rate = error_rate
        self._nearest = nearest
        self.plays_alone = hasattr(policy, "reset")
        self.forget = getattr(policy, "reset", lambda: None)

    def __call__(self, observations: Array, masks: Array) -> Array:
        answer = check_policy_output(self._policy(observations.copy(), masks.copy()), masks)
        if self._nearest:
            answer = nearest_legal(answer, masks)
        elif illegal := first_illegal(answer, masks):
            name = stb_env.Model(self.game).action_names[illegal[1]]
            raise PolicyError(
                f"the policy chose the illegal action {illegal[1]} ({name}); to record an agent "
                'without masks, use illegal="nearest"'
            )
        intended = as_probabilities(answer, masks.shape[1])
        others = masks.sum(axis=1, keepdims=True) - 1
        error_rates = self._error_rate * (others > 0)
        return np.asarray(
            (1 - error_rates) * intended + error_rates * (masks - intended) / np.maximum(others, 1)
        )


def _exact_scores(behaviour: _Behaviour, evaluator: stb_env.Evaluator) -> dict[str, Any]:
    scores: dict[str, Any] = dict.fromkeys(_SCORES)
    levels = evaluator.game.levels
    # With all levels, grades are of the test levels, which no episode here is played on.
    if not evaluator.solvable or (levels and levels.graded != levels.drawn):
        return scores
    random = evaluator.evaluate("random", mistakes=False)
    scores |= {"ref_min_score": random.value, "ref_max_score": random.optimal_value}
    if not behaviour.plays_alone:
        try:
            scores["value"] = evaluator.evaluate(behaviour, mistakes=False).value
        except UnsteadyPolicyError:
            behaviour.plays_alone = True
    return scores


def _free_id(root: Path, dataset_id: str | None, game_id: str) -> str:
    if dataset_id is None:
        names = (f"stb/{game_id.removesuffix('-v0')}-v{version}" for version in count())
        return next(name for name in names if not (root / name).exists())
    if not re.fullmatch(r"([-\w]{2,}/)*[-\w]+-v\d+", dataset_id):
        raise StbError(f"a dataset's id looks like stb/expert-v0, not {short_repr(dataset_id)}")
    if (root / dataset_id).exists():
        raise StbError(f"the dataset {dataset_id} exists, in {root}; choose another id")
    return dataset_id


def _play(
    behaviour: _Behaviour, seating: dict[str, Any], episodes: int, seed: int, progress: bool
) -> Iterator[tuple[int, dict[str, Array]]]:
    """Each episode's seed, which replays it, and its arrays."""
    generator = np.random.default_rng(seed)
    probe = None if behaviour.plays_alone else SteadinessProbe(behaviour, "the policy", False)
    at_once = _EPISODES_AT_ONCE if probe else 1
    with ProgressBar("recording", episodes, progress) as bar:
        for first in range(0, episodes, at_once):
            seeds = generator.integers(2**62, size=min(at_once, episodes - first)).tolist()
            envs = stb_env.ShutTheBoxVectorEnv(
                len(seeds), behaviour.game, autoreset_mode="Disabled", **seating
            )
            behaviour.forget()
            by_step, by_state, lengths = _play_together(behaviour, envs, seeds, generator, probe)
            if probe and not first:
                probe.confirm()
            for row, length in enumerate(lengths.tolist()):
                arrays = {name: column[:length, row] for name, column in by_step.items()}
                arrays |= {name: column[: length + 1, row] for name, column in by_state.items()}
                yield seeds[row], arrays
                bar.advance()


def _play_together(
    behaviour: _Behaviour,
    envs: stb_env.ShutTheBoxVectorEnv,
    seeds: list[int],
    generator: np.random.Generator,
    probe: SteadinessProbe | None,
) -> tuple[dict[str, Array], dict[str, Array], Array]:
    """Columns `[time, episode]` of the steps and of the states, and the episodes' lengths."""
    observations, info = envs.reset(seed=seeds)
    steps: list[dict[str, Array]] = []
    states: list[dict[str, Array]] = []
    lengths = np.zeros(len(seeds), np.int64)
    live = np.ones(len(seeds), np.bool_)
    while True:
        actions = np.full(len(seeds), _PASS)
        probabilities = np.zeros(info["action_mask"].shape)
        if live.any():
            asked = observations[live], info["action_mask"][live].astype(np.bool_)
            probabilities[live] = behaviour(*asked)
            actions[live] = sample(probabilities[live], generator.random(live.sum()))
            if probe:
                probe.note(*asked, probabilities[live])
        if probe:
            info["action_probability"] = probabilities[np.arange(len(seeds)), actions]
            info["probabilities"] = probabilities
        infos = {f"infos/{key}": value for key, value in info.items() if not key.startswith("_")}
        states.append({"observations": observations, **infos})
        if not live.any():
            return _columns(steps), _columns(states), lengths
        observations, rewards, terminated, truncated, info = envs.step(actions)
        ends = {"terminations": terminated, "truncations": truncated}
        steps.append({"actions": actions, "rewards": rewards, **ends})
        lengths += live
        live &= ~(terminated | truncated)


def _columns(rows: list[dict[str, Array]]) -> dict[str, Array]:
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}


def _write_episodes(path: Path, episodes: Iterable[tuple[int, Mapping[str, Array]]]) -> int:
    """Takes each episode's seed and arrays, with names such as `infos/roll`. Returns the steps.

    Minari's own writer makes every array resizable, at 2 kB for an array of a few bytes.
    """
    h5py: Any = importlib.import_module("h5py")
    compact = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    compact.set_layout(h5py.h5d.COMPACT)
    # Most short arrays, such as the flags, recur; a link to the first costs next to nothing.
    shared: dict[tuple[str, tuple[int, ...], bytes], Any] = {}
    steps = 0
    with h5py.File(path, "w", libver=("v110", "v110"), track_order=True) as file:
        for number, (seed, arrays) in enumerate(episodes):
            group, length = file.create_group(f"episode_{number}"), len(arrays["actions"])
            group.attrs.update(id=number, seed=seed, total_steps=length)
            steps += length
            for name, array in arrays.items():
                key = array.dtype.str, array.shape, array.tobytes()
                if key in shared:
                    group[name] = shared[key]
                    continue
                layout = {"chunks": array.shape, "compression": "gzip"}  # one chunk needs no index
                if array.nbytes <= _MOST_COMPACT_BYTES:
                    layout = {"dcpl": compact.copy()}
                written = group.create_dataset(name, data=np.ascontiguousarray(array), **layout)
                if array.nbytes <= _MOST_SHARED_BYTES and len(shared) < _MOST_SHARED_ARRAYS:
                    shared[key] = written
    return steps
