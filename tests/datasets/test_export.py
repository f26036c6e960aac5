"""An exported agent has the grade of the original, when read without this package."""

import csv
import json
from functools import partial

import numpy as np
import onnxruntime
import pytest
import torch

import stb_agents
import stb_env
from helpers import GAMBLING, MATCH, ROUNDS, linear_policy
from stb_env import Game, Model, ShutTheBoxVectorEnv, StbError
from stb_env.errors import TooLargeError
from stb_training import export

SMALL = {"tiles": 4, "sides": 3}
GAMES = {
    "twins": Game(tiles=[1, 1, 2, 2, 2, 4], sides=3, one_die="may_always"),
    "thai": Game(flip="thai", **SMALL),
    "levels": Game("ShutTheBoxLevels-v0", levels=3, **SMALL),
    "rounds": Game(ROUNDS, rounds=2, **SMALL),
    "gambling": Game(GAMBLING, limit=6, stack=3, **SMALL),
}


def barely_trained(name, game, **settings):
    """Its choices are nearly arbitrary, so any difference in the network shows."""
    algorithm = stb_agents.ALGORITHMS[name]
    task = stb_agents.Task(name, game, algorithm.settings(n_envs=4, **settings), 64, seed=0)
    make_env = partial(ShutTheBoxVectorEnv, game=game)
    learner = algorithm.learner_class()(task, make_env)
    learner.learn(64)
    return learner.agent


def assert_same_grade(exported, original, game):
    grades = [stb_env.evaluate(policy, game).value for policy in (exported, original)]
    assert grades[0] == grades[1]


@pytest.mark.filterwarnings("ignore:`torch.jit.trace")
@pytest.mark.parametrize(
    ("algorithm", "game", "settings"),
    [
        ("dqn", "twins", {}),
        ("ppo", "levels", {}),
        ("dqn", "rounds", {"rank": 4, "subset_sums": True}),
        ("ppo", "gambling", {"rank": 0}),
        ("ppo", "thai", {"policy": "mlp"}),
        ("dqn", "thai", {"policy": "mlp"}),
    ],
)
def test_the_torch_module_can_be_traced_and_has_the_agents_grade(algorithm, game, settings):
    game = GAMES[game]
    agent = barely_trained(algorithm, game, **settings)
    model = Model(game)
    example = torch.zeros(2, *model.observation_space.shape), torch.ones(2, len(model.moves)) > 0
    traced = torch.jit.trace(stb_agents.to_torch(agent), example)
    assert_same_grade(lambda *batch: traced(*map(torch.tensor, batch)), agent, game)


@pytest.mark.slow
@pytest.mark.parametrize(("algorithm", "game"), [("dqn", "twins"), ("ppo", "gambling")])
def test_an_onnx_file_has_the_agents_grade(algorithm, game, tmp_path):
    game = GAMES[game]
    agent = barely_trained(algorithm, game, subset_sums=algorithm == "dqn")
    path = export(agent, tmp_path / "agent.onnx")
    session = onnxruntime.InferenceSession(path)

    def policy(observations, masks):
        return session.run(["actions"], {"observations": observations, "masks": masks})[0]

    assert_same_grade(policy, agent, game)
    about = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    assert Game(about["env"], **about["rules"]) == game
    assert b".py" not in path.read_bytes()


@pytest.mark.parametrize("game", GAMES.values(), ids=GAMES)
def test_a_table_has_the_policys_grade(game, tmp_path):
    model = Model(game)
    original = linear_policy(model)
    with export(original, tmp_path / "moves.csv", game).open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header[:3] == ["open", "roll", "move"]
    table = {(row[0], row[1], *row[3:]): row[2] for row in rows}
    assert len(table) == len(rows)
    moves = [name.removeprefix("shut ") for name in model.action_names]

    def look_up(observation, mask):
        if mask.sum() == 1:
            return mask.argmax()
        numbers = np.rint(observation * model.observation_scales).astype(int)
        parts = {name: numbers[part] for name, part in model.observation_layout.items()}
        parts["open"] = np.compress(parts["tiles"], game.rules.tiles)
        for name in {"roll", "faces"} & parts.keys():
            parts[name] = np.flatnonzero(parts[name]) + 1
        key = tuple(" ".join(map(str, parts[name])) for name in header if name != "move")
        return moves.index(table[key])

    assert_same_grade(lambda *batch: list(map(look_up, *batch)), original, game)


def test_the_command_exports_the_agents_own_game_and_replaces_nothing_unasked(stb, tmp_path):
    assert stb("export optimal t.csv --tiles 3 --json").json["rules"]["tiles"] == 3
    assert "1 2 3,3,3" in (tmp_path / "t.csv").read_text().splitlines()
    stb("export optimal t.csv").assert_refused("--overwrite")
    before = (tmp_path / "t.csv").read_bytes()
    stb("export random t.csv --overwrite").assert_refused("random")
    assert (tmp_path / "t.csv").read_bytes() == before
    assert stb("export dqn-shut s.csv --json").json["rules"]["objective"] == "shut"


@pytest.mark.parametrize(
    ("agent", "name", "game", "error", "cause"),
    [
        ("optimal", "a.txt", None, StbError, ".onnx or .csv"),
        ("qlearning", "a.onnx", None, StbError, "as a table"),
        ("optimal", "a.csv", "ShutTheBox24-v0", TooLargeError, "2,000,000"),
        ("duel", "a.csv", Game(MATCH, players=3), TooLargeError, "two players"),
        (lambda rows, masks: masks.argmin(axis=1), "a.csv", None, StbError, "illegal"),
    ],
)
def test_a_refusal_leaves_no_file(agent, name, game, error, cause, tmp_path):
    with pytest.raises(error, match=cause):
        export(agent, tmp_path / name, game)
    assert not list(tmp_path.iterdir())
