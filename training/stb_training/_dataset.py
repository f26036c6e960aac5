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
from stb_env._envs.batch import Batch
from stb_env._envs.settings import Settings
from stb_env._game.games import DEFAULT_ID
from stb_env._game.tables import PASS
from stb_env._grading.checked_policy import CheckedPolicy
from stb_env._policies.seating import read_settings
from stb_env._solver.limits import is_gradable
from stb_env._support.answers import sample
from stb_env._support.checks import shown, whole
from stb_env._support.extras import require_extra
from stb_env._support.progress import Progress
from stb_env._support.types import Array, Policy
from stb_env.errors import StbError
from stb_training._process import environment

MAX_EPISODES = 10_000_000
_EPISODES_AT_ONCE = 512


def dataset(
    agent: Any = "optimal",
    game: Any = DEFAULT_ID,
    *,
    dataset_id: str | None = None,
    episodes: int = 1000,
    error_rate: float = 0.0,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
    **keywords: Any,
) -> dict[str, Any]:
    """Records `agent` as a Minari dataset, with every `info` and so the masks.

    The reference scores are the exact values of random and of perfect play, where the game can
    be solved.

    Args:
        agent: anything that `stb_env.evaluate` takes.
        dataset_id: by default `stb/GAME-vN`, with the first free N.
        error_rate: the chance of a random other legal action than the agent's.
        out: Minari's root folder; by default `MINARI_DATASETS_PATH` or Minari's own.
        keywords: the game's, and at a table `seat` and named `opponents`.
    """
    require_extra("minari", "a dataset")
    episodes, seed = whole("episodes", episodes, 1, MAX_EPISODES), whole("seed", seed, 0)
    if not isinstance(error_rate, int | float) or not 0 <= error_rate <= 1:
        raise StbError(f"error_rate must be a chance from 0 to 1, not {shown(error_rate)}")
    evaluator = stb_env.Evaluator(game, **keywords)
    seating = {"seat": evaluator.seat, "opponents": evaluator.opponents}
    settings = read_settings(game, keywords | seating)
    engine = settings.engine
    if settings.dense_reward:
        raise StbError(
            "a dataset holds the plain reward, as its reference scores do; drop dense_reward"
        )
    table = settings.seating()
    if not all(
        isinstance(name, str) for name in np.ravel(np.array(table.get("opponents", []), object))
    ):
        raise StbError("a dataset stores its opponents by name: a fixed policy or module:function")
    behaviour = _with_errors(evaluator._checked(agent, True), error_rate)

    scores: dict[str, Any] = dict.fromkeys(("value", "ref_min_score", "ref_max_score"))
    if engine.game.players <= 2 and is_gradable(engine):
        own, random = (
            stb_env.evaluate(policy, engine.game, mistakes=False, progress=progress, **table)
            for policy in (behaviour, "random")
        )
        scores = {
            "value": own.value,
            "ref_min_score": random.value,
            "ref_max_score": own.optimal_value,
        }

    minari: Any = importlib.import_module("minari")
    root = {} if out is None else {"MINARI_DATASETS_PATH": str(Path(out).expanduser().resolve())}
    with environment(root), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "`(author|author_email|code_permalink)` is set to None")
        dataset_id, path = _free_place(minari, dataset_id, engine.game.id)
        env = gymnasium.make(engine.game.id, **engine.game.keywords(), **table)
        name = getattr(agent, "algorithm", agent if isinstance(agent, str) else "a policy")
        try:
            made = minari.create_dataset_from_buffers(
                dataset_id,
                [],
                env=env,
                eval_env=env,
                algorithm_name=f"{name}, error rate {error_rate}",
                description=f"{engine.game}. The legal actions are in infos['action_mask'].",
                ref_min_score=scores["ref_min_score"],
                ref_max_score=scores["ref_max_score"],
                num_episodes_average_score=0,
            )
            if scores["value"] is not None:
                made.storage.update_metadata({"exact_policy_value": scores["value"]})
            with Progress("recording", episodes, progress) as bar:
                for chunk in _record(CheckedPolicy(behaviour, engine), settings, episodes, seed):
                    made.storage.update_episodes(
                        [minari.data_collector.EpisodeBuffer(**e) for e in chunk]
                    )
                    bar.advance(len(chunk))
        except BaseException:
            shutil.rmtree(path, ignore_errors=True)  # half a dataset would pass for a whole one
            raise
    counts = {"episodes": episodes, "steps": int(made.storage.total_steps)}
    return {"dataset_id": dataset_id, "path": str(path), **counts, **scores}


def _with_errors(player: CheckedPolicy, error_rate: float) -> Policy:
    def probabilities(observations: Array, masks: Array) -> Array:
        intended = player.chances(player.ask(observations, masks))
        others = masks.sum(axis=1, keepdims=True) - 1
        slips = error_rate * (others > 0)
        return np.asarray(
            (1 - slips) * intended + slips * (masks - intended) / np.maximum(others, 1)
        )

    return probabilities


def _free_place(minari: Any, dataset_id: str | None, game_id: str) -> tuple[str, Path]:
    def path_of(name: str) -> Path:
        return Path(minari.storage.get_dataset_path(name))

    if dataset_id is None:
        names = (f"stb/{game_id.removesuffix('-v0')}-v{version}" for version in count())
        dataset_id = next(name for name in names if not path_of(name).exists())
    elif not re.fullmatch(r"([-\w]{2,}/)*[-\w]+-v\d+", dataset_id):
        raise StbError(f"a dataset's id looks like stb/expert-v0, not {shown(dataset_id)}")
    elif path_of(dataset_id).exists():
        raise StbError(
            f"the dataset {dataset_id} exists, at {path_of(dataset_id)}; choose another id"
        )
    return dataset_id, path_of(dataset_id)


def _record(
    player: CheckedPolicy, settings: Settings, episodes: int, seed: int
) -> Iterator[list[dict[str, Any]]]:
    """Lists of episodes, as fields of Minari's `EpisodeBuffer`. Each seed replays its episode."""
    generator = np.random.default_rng(seed)
    for first in range(0, episodes, _EPISODES_AT_ONCE):
        batch = Batch(settings, min(_EPISODES_AT_ONCE, episodes - first))
        seeds = generator.integers(2**62, size=batch.size).tolist()
        history, taken = [batch.reset(seeds)], []
        lengths, live = np.zeros(batch.size, np.int64), np.ones(batch.size, np.bool_)
        while live.any():
            now, actions = history[-1], np.full(batch.size, PASS)
            answer = player.ask(
                now.observations[live], now.info["action_mask"][live].view(np.bool_)
            )
            actions[live] = sample(answer, generator.random(len(answer)))
            taken.append(actions)
            history.append(batch.step(actions, restart=False))
            lengths += live
            live &= ~(history[-1].terminated | history[-1].truncated)
        observations, rewards, terminated, truncated = (
            np.stack(c) for c in list(zip(*history, strict=True))[:4]
        )
        infos = {key: np.stack([step.info[key] for step in history]) for key in history[0].info}
        all_actions = np.stack(taken)
        yield [
            {
                "id": first + game,
                "seed": seeds[game],
                "observations": observations[: length + 1, game],
                "actions": all_actions[:length, game],
                "rewards": rewards[1 : length + 1, game],
                "terminations": terminated[1 : length + 1, game],
                "truncations": truncated[1 : length + 1, game],
                "infos": {key: values[: length + 1, game] for key, values in infos.items()},
            }
            for game, length in enumerate(lengths.tolist())
        ]
