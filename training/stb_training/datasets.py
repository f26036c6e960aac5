"""Records Minari datasets."""

from __future__ import annotations

import importlib
import os
import re
import shutil
import warnings
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

import stb_env
from stb_env.errors import PolicyError, StbError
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
from stb_env.utils.steadiness import SteadinessProbe, UnsteadyPolicyError
from stb_env.utils.types import Array, Policy, PolicyLike
from stb_training.common.episode_file import write_episodes
from stb_training.common.redirection import environment

MAX_EPISODES = 10_000_000
_EPISODES_AT_ONCE = 512
_PASS = 0
_SCORES = ("value", "ref_min_score", "ref_max_score")


def dataset(
    agent: PolicyLike = "optimal",
    game: stb_env.GameLike = "ShutTheBox-v0",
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
        agent: anything that `stb_env.as_policy` takes.
        game: an id, a `Game`, a `Rules` or an environment.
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
        `dataset_id`, `path`, `episodes`, `steps`, `bytes`, and the exact `value`,
        `ref_min_score` and `ref_max_score`, each of which may be None.

    Raises:
        PolicyError: if the agent chooses a masked-out action. Nothing is left on disk.
        StbError: for a bad argument, or an id that is taken.
    """
    require_extra("minari", "a dataset")
    episodes, seed = check_int("episodes", episodes, 1, MAX_EPISODES), check_int("seed", seed, 0)
    if not isinstance(error_rate, int | float) or not 0 <= error_rate <= 1:
        raise StbError(
            f"error_rate must be a probability from 0 to 1, not {short_repr(error_rate)}"
        )
    illegal = check_choice(
        "illegal", keywords.pop("illegal", "raise"), ("raise", "forfeit", "nearest")
    )
    given = stb_env.Evaluator(game, **keywords)
    if given.dense_reward:
        raise StbError(
            "a dataset holds the plain reward, as its reference scores do; pass dense_reward=False"
        )
    seating: dict[str, Any] = (
        {} if given.opponents is None else {"seat": given.seat, "opponents": given.opponents}
    )
    if not all(
        isinstance(name, str) for name in np.ravel(np.array(seating.get("opponents", []), object))
    ):
        raise StbError("a dataset stores its opponents by name: a fixed policy or module:function")
    # An environment's wrappers are for the agent; the behaviour reads plain observations.
    shown_in = game if stb_env.Game(game) == given.game else given.game
    policy = stb_env.as_policy(agent, shown_in, deterministic=deterministic, statistics=statistics)
    behaviour = _Behaviour(policy, given.game, error_rate, nearest=illegal == "nearest")
    evaluator = stb_env.Evaluator(given.game, progress=progress, **seating)
    scores = _exact_scores(behaviour, evaluator)

    minari: Any = importlib.import_module("minari")
    root = {} if out is None else {"MINARI_DATASETS_PATH": str(Path(out).expanduser().resolve())}
    with environment(root), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "`(author|author_email|code_permalink)` is set to None")
        dataset_id, path = _free_place(minari, dataset_id, given.game.id)
        env = gymnasium.make(given.game.id, **given.game.keywords(), **seating)
        name = getattr(agent, "algorithm", agent if isinstance(agent, str) else "a policy")
        try:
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
                steps = write_episodes(file, _play(behaviour, seating, episodes, seed, progress))
            except UnsteadyPolicyError:
                behaviour.plays_alone, scores["value"] = True, None
                steps = write_episodes(file, _play(behaviour, seating, episodes, seed, progress))
            facts = {"total_episodes": episodes, "total_steps": steps}
            value = {} if scores["value"] is None else {"exact_policy_value": scores["value"]}
            storage.update_metadata(facts | value | {"dataset_size": storage.get_size()})
        except BaseException:
            shutil.rmtree(path, ignore_errors=True)  # half a dataset would pass for a whole one
            raise
    counts = {"episodes": episodes, "steps": steps, "bytes": file.stat().st_size}
    return {"dataset_id": dataset_id, "path": str(path), **counts, **scores}


class _Behaviour:
    """The agent with its errors, as probabilities of legal actions."""

    def __init__(self, policy: Policy, game: stb_env.Game, error_rate: float, nearest: bool):
        self.game, self._policy, self._error_rate, self._nearest = game, policy, error_rate, nearest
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
        slips = self._error_rate * (others > 0)
        return np.asarray(
            (1 - slips) * intended + slips * (masks - intended) / np.maximum(others, 1)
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


def _free_place(minari: Any, dataset_id: str | None, game_id: str) -> tuple[str, Path]:
    def path_of(name: str) -> Path:
        return Path(minari.storage.get_dataset_path(name))

    if dataset_id is None:
        names = (f"stb/{game_id.removesuffix('-v0')}-v{version}" for version in count())
        dataset_id = next(name for name in names if not path_of(name).exists())
    elif not re.fullmatch(r"([-\w]{2,}/)*[-\w]+-v\d+", dataset_id):
        raise StbError(f"a dataset's id looks like stb/expert-v0, not {short_repr(dataset_id)}")
    elif path_of(dataset_id).exists():
        raise StbError(
            f"the dataset {dataset_id} exists, at {path_of(dataset_id)}; choose another id"
        )
    return dataset_id, path_of(dataset_id)


def _play(
    behaviour: _Behaviour, seating: dict[str, Any], episodes: int, seed: int, progress: bool
) -> Iterator[tuple[int, dict[str, Array]]]:
    """Each episode's seed, which replays it, and its arrays."""
    generator, game = np.random.default_rng(seed), behaviour.game
    probe = None if behaviour.plays_alone else SteadinessProbe(behaviour, "the policy", False)
    at_once = _EPISODES_AT_ONCE if probe else 1
    with ProgressBar("recording", episodes, progress) as bar:
        for first in range(0, episodes, at_once):
            seeds = generator.integers(2**62, size=min(at_once, episodes - first)).tolist()
            envs = stb_env.ShutTheBoxVectorEnv(
                len(seeds), game, autoreset_mode="Disabled", **seating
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
    lengths, live = np.zeros(len(seeds), np.int64), np.ones(len(seeds), np.bool_)
    while True:
        actions, chances = np.full(len(seeds), _PASS), np.zeros(info["action_mask"].shape)
        if live.any():
            asked = observations[live], info["action_mask"][live].astype(np.bool_)
            chances[live] = behaviour(*asked)
            actions[live] = sample(chances[live], generator.random(live.sum()))
            if probe:
                probe.note(*asked, chances[live])
        if probe:
            info["action_probability"] = chances[np.arange(len(seeds)), actions]
            info["probabilities"] = chances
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
