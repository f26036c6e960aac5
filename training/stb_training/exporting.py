"""Writes an agent to a file that can be used without this package."""

from __future__ import annotations

import csv
import io
import json
import logging
import os
import warnings
from pathlib import Path
from typing import IO, Any

import numpy as np

import stb_agents
import stb_env
from stb_env.errors import PolicyError, StbError, TooLargeError
from stb_env.policies import UnsteadyPolicyError
from stb_env.utils.extras import require_extra
from stb_env.utils.storage import atomic_file
from stb_env.utils.types import Array, Policy, PolicyLike
from stb_training.common.players import find_player

_NO_SINGLE_MOVE = "a table has one move for each decision, but this agent is random or has a memory"
_ONNX_OPSET = 18


def export(
    agent: PolicyLike | os.PathLike[str],
    path: str | os.PathLike[str],
    game: stb_env.GameLike | None = None,
    *,
    statistics: object = None,
    overwrite: bool = False,
) -> Path:
    """Writes an agent's greedy policy as an ONNX network or as a table.

    Args:
        agent: a pretrained agent's name, a run folder, or anything that `stb_env.as_policy` takes.
        path: its suffix picks the format. `.onnx` takes this package's PPO and DQN agents, and
            needs the `onnx` extra. `.csv` takes any agent, and has a row for each decision with a
            choice.
        game: as for `stb_env.evaluate`; by default the agent's own.
        statistics: as for `stb_env.as_policy`.
        overwrite: whether to replace an existing file.

    Returns:
        The path.

    Raises:
        TooLargeError: for a table of over 2,000,000 positions (boxes x rolls x standings).
        StbError: if the file exists, or the agent cannot be written in this format.

    Examples:
        >>> import stb_training
        >>> table = stb_training.export("optimal", "optimal.csv")
        >>> table.read_text().splitlines()[:2]
        ['open,roll,move', '1 2 3 4 5 6 7 8 9,3,3']
    """
    path = Path(path).expanduser()
    if path.suffix.lower() not in (".onnx", ".csv"):
        raise StbError(f"the suffix picks the format, so {path} should end in .onnx or .csv")
    if path.exists() and not overwrite:
        raise StbError(f"{path} exists; to replace it, add --overwrite, or overwrite=True")
    if isinstance(agent, str | os.PathLike):
        agent = find_player(os.fspath(agent))
    policy = stb_env.as_policy(agent, game, statistics=statistics)
    model = stb_env.Model(stb_env.policies.game_of(agent) if game is None else game)
    with atomic_file(path) as file:
        if path.suffix.lower() == ".onnx":
            _write_onnx(agent, model, file)
        else:
            _write_table(policy, model, file)
    return path


def _write_onnx(agent: object, model: stb_env.Model, file: IO[bytes]) -> None:
    require_extra("onnx", "an ONNX file")
    require_extra("train", "an ONNX file")
    import torch

    module = stb_agents.to_torch(agent)
    # A batch of 1 would be taken for a fixed size.
    observations = torch.zeros(2, *model.observation_space.shape)
    masks = torch.ones(2, len(model.moves), dtype=torch.bool)
    batch = {0: torch.export.Dim("N")}
    # The exporter reports on torch's own internals, such as that torchvision is not installed.
    disabled_before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                module,
                (observations, masks),
                input_names=["observations", "masks"],
                output_names=["actions"],
                dynamic_shapes=(batch, batch),
                opset_version=_ONNX_OPSET,
                dynamo=True,
                verbose=False,
            )
    finally:
        logging.disable(disabled_before)
    assert program is not None
    network = program.model_proto
    for node in network.graph.node:
        node.ClearField("metadata_props")  # stack traces, with the paths of the user's machine
    description = {
        "env": model.game.id,
        "rules": model.game.keywords(),
        "moves": model.moves,
        "action_names": model.action_names,
        "observation_layout": {
            name: [part.start, part.stop] for name, part in model.observation_layout.items()
        },
    }
    for key, value in description.items():
        network.metadata_props.add(key=key, value=json.dumps(value))
    file.write(network.SerializeToString())


def _write_table(policy: Policy, model: stb_env.Model, file: IO[bytes]) -> None:
    observations, actions = _choices(policy, model.game)
    numbers = np.rint(observations * model.observation_scales).astype(np.int64)
    layout = model.observation_layout
    parts = {name: _cells(name, numbers[:, part], model) for name, part in layout.items()}
    parts.pop("choosing_dice", None)  # the move shows it
    moves = np.array([name.removeprefix("shut ") for name in model.action_names], object)
    columns = {"open": parts.pop("tiles"), "roll": parts.pop("roll"), "move": moves[actions]}
    columns |= parts
    text = io.TextIOWrapper(file, "utf-8", newline="")
    table = csv.writer(text)
    table.writerow(columns)
    table.writerows(zip(*columns.values(), strict=True))
    text.detach()  # flushes, and leaves the file open


def _choices(policy: Policy, game: stb_env.Game) -> tuple[Array, Array]:
    """Returns every observation that has a choice, and the policy's action there."""
    if game.players > 2:
        raise TooLargeError(f"a table is for one or two players, not players={game.players}")
    seating: dict[str, Any] = {}
    if game.players == 2:
        seating = {"seat": "random", "opponents": "fewest-tiles"}  # lists the decisions of both
    try:
        truth = stb_env.ground_truth(policy, game, deterministic=True, **seating)
    except TooLargeError as error:
        raise TooLargeError(f"this game is too large for a table: {error}") from error
    except UnsteadyPolicyError:
        raise PolicyError(_NO_SINGLE_MOVE) from None
    if (truth.probabilities.max(axis=1) < 1).any():
        raise PolicyError(_NO_SINGLE_MOVE)
    has_choice = truth.masks.sum(axis=1) > 1
    return truth.observations[has_choice], truth.probabilities.argmax(axis=1)[has_choice]


def _cells(name: str, numbers: Array, model: stb_env.Model) -> Array:
    """Writes one part of a batch of observations as text, with spaces between its numbers."""
    # Rows are compared as bytes, which is far quicker than `np.unique` with an axis.
    keys = np.ascontiguousarray(numbers).view(f"V{8 * numbers.shape[1]}")[:, 0]
    _, firsts, index = np.unique(keys, return_index=True, return_inverse=True)
    cells = []
    for row in numbers[firsts]:
        if name == "tiles":
            row = np.compress(row, model.rules.tiles)
        elif name in ("roll", "faces"):
            row = np.flatnonzero(row) + 1
        cells.append(" ".join(map(str, row.tolist())))
    return np.array(cells, object)[index]
