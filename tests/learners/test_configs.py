from unittest import mock

import pytest

import stb_agents
from stb_env import StbError
from stb_training.benchmarking.suite import read_suite
from stb_training.common.parsing import read_numbers
from stb_training.learners.config import Config, read_config, shipped_names

CLEAN = """# caf\xe9
algorithm: dqn
steps: 1000000
learning_rate: 0.0003
tiles: [1, 2, 3]
double_q: true
"""


def config_from(tmp_path, content):
    path = tmp_path / "mine.yaml"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_config(path, {})


@pytest.mark.parametrize(
    "content",
    [
        *(
            CLEAN.encode(name)
            for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "utf-32", "cp1252")
        ),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(": ", ":\t"),
        CLEAN.replace(": ", ":\xa0"),
        f"---\n{CLEAN}...\n",
        f"{CLEAN}---\n",
        CLEAN.replace("dqn", "DQN"),
        CLEAN.replace("dqn", "!!str dqn") + "max_flip: !!null\n",
        CLEAN.replace("1000000", "0xF4240"),
        CLEAN.replace("steps: 1000000", "<<: [{steps: 1e6}, {steps: 5, double_q: false}]"),
        CLEAN.replace("0.0003", "3e-4"),
        CLEAN.replace("0.0003", '"3E-4"'),
        *(
            CLEAN.replace("1000000", steps)
            for steps in ("1e6", "1.0e+6", "1_000_000", "1,000,000", "01000000")
        ),
        *(
            CLEAN.replace("[1, 2, 3]", tiles)
            for tiles in ("3", "1-3", "1,2,3", "1 2 3", "\n- 1\n- 2\n- 3")
        ),
        CLEAN.replace("true", "Yes").replace("learning_rate", "learning-rate"),
    ],
    ids=lambda content: ascii(content)[-40:],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, content):
    assert config_from(tmp_path, content) == config_from(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN + "steps: 5", "line 7: .*the key 'steps' is given twice"),
        (CLEAN + "learning-rate: 5", "'learning_rate' is given twice"),
        (CLEAN + "gama: 1", "did you mean 'gamma'"),
        (CLEAN + "ent_coef: 1", "ent_coef is a setting of ppo, not dqn"),
        (CLEAN + "gamma: 2", "gamma should be less than or equal to 1, not 2"),
        (CLEAN + "gamma: true", "gamma should be a number"),
        (CLEAN + "seed: 1.5", "seed should be a valid integer"),
        (CLEAN + "seed: -1", "seed should be greater"),
        (CLEAN + "net_arch: [0]", "net_arch"),
        (CLEAN + "opponents: self", "opponents has no meaning"),
        (CLEAN + "seed: !!python/object/apply:os.getpid []", "line 7: .*tag"),
        (CLEAN + "<<: [1]", "expected a mapping for merging"),
        (CLEAN + "seed: [1", "not valid YAML"),
        (CLEAN + "seed: &a [*a]", "more than 20,000 values"),
        (CLEAN.replace("1000000", "200.000"), "write 200 or 200000"),
        (CLEAN.replace("[1, 2, 3]", "1 to 3 and 7"), "tiles takes integers"),
        (CLEAN.replace("dqn", "\u201cdqn\u201d"), "did you mean 'dqn'"),
        (f"```yaml\n{CLEAN}```\n", "line 1: .*'`'"),
        (f"{CLEAN}init: caf\xe9".encode("cp1252"), "line 7: .*save the file as UTF-8"),
        ("extends: a2c", "give ppo, dqn, qlearning, a YAML file, or .*train --help` lists$"),
        ("algoritm: ppo", "did you mean 'algorithm'"),
        ("algorithm: a2c", "choose from ppo, dqn, qlearning"),
        ("extends: mine.yaml", "circle"),
        ("# nothing", "is empty"),
        ("- ppo", "key: value"),
        (b"\x89PNG\r\n\x1a\n\x00\x00", "not a YAML text file"),
    ],
    ids=lambda value: ascii(value)[-30:],
)
def test_a_bad_file_names_its_cause(tmp_path, content, cause):
    with pytest.raises(StbError, match=cause):
        config_from(tmp_path, content)


@pytest.mark.parametrize("name", shipped_names())
def test_a_shipped_config_resolves_and_is_picked_for_its_game(name):
    config = read_config(name, {})
    assert Config.from_flat(config.flat()) == config
    if "mlp" not in name and not name.endswith("-expected"):  # those are chosen by name only
        asked = {"env": config.game.id, **config.game.keywords()}
        if name.endswith("-model-free"):
            assert read_config(config.algorithm, asked, own_game=False) == config
            asked["backup"] = "sampled"
        assert read_config(config.algorithm, asked) == config


@pytest.mark.parametrize("points", ["[3, 1, 20]", "3,1,20", "3 1 20"])
def test_points_as_people_type_them(tmp_path, points):
    config = config_from(tmp_path, f"{CLEAN}points: {points}")
    assert config.game.rules.points == (3, 1, 20) and Config.from_flat(config.flat()) == config


def test_overrides_win_and_a_file_can_extend_a_shipped_config(tmp_path):
    assert config_from(tmp_path, "extends: ppo-12\nseed: 3") == read_config(
        "ppo", {"env": "ShutTheBox12-v0", "seed": "3"}
    )
    assert (
        read_config("dqn", {"tiles": 16, "dice": 3}).hyperparameters
        == read_config("dqn-24", {}).hyperparameters
    )


@pytest.mark.parametrize("name", ["quick", "full"])
def test_a_shipped_suite_covers_every_kind_of_problem(name):
    kinds = {game["kind"] for game in read_suite(name).games.values()}
    assert kinds == {
        "plain score",
        "rare reward",
        "noise and cycles",
        "long horizon",
        "scale",
        "opponent",
    }


@pytest.mark.parametrize(
    "text",
    [
        "1,2,3,8",
        "1 2 3 8",
        " 1, 2, 3, 8,",
        "[1, 2, 3, 8]",
        "1-3,8",
        "1..3 8",
        "1 - 3, 8",
        "1+2+3+8",
    ],
)
def test_tiles_as_people_type_them(text):
    assert read_numbers("open", text) == [1, 2, 3, 8]


@pytest.mark.parametrize("text", ["one", "1.5", "-3", "9-1", "1-99999999999"])
def test_tiles_that_cannot_be_read(text):
    with pytest.raises(StbError, match="open"):
        read_numbers("open", text)


@pytest.mark.parametrize("source", ["dqn", "dqn-match", {"extends": "dqn"}, {"algorithm": "dqn"}])
def test_init_keeps_the_task_of_its_agent_unless_that_is_changed(source):
    agent = stb_agents.load("dqn")
    task = {"env": "ShutTheBoxMatch-v0", "limit": 20, "opponents": "duel", "seat": 1, "gamma": 0.9}
    config = read_config("dqn", task | {"backup": "sampled"})
    agent.game, agent.hyperparameters = config.game, config.hyperparameters
    agent.config = config.flat()
    with mock.patch("stb_training.learners.config.load", return_value=agent):
        assert read_config(source, {"init": "a"}).flat().items() >= task.items()
        changed = {"limit": 30, "opponents": "self", "seat": 0, "gamma": 1}
        assert read_config(source, {"init": "a", **changed}).flat().items() >= changed.items()


def test_another_env_replaces_a_files_game_but_keeps_its_house_rules(tmp_path):
    (tmp_path / "saved.yaml").write_text(
        "algorithm: ppo\ntiles: 9\nmax_flip: 2\nnet_arch: 128,128,128"
    )
    config = read_config(tmp_path / "saved.yaml", {"env": "ShutTheBox12-v0", "steps": "100,000"})
    assert str(config.game) == "ShutTheBox12-v0 (max_flip=2)"
    assert (config.run.steps, config.hyperparameters.net_arch) == (100_000, [128] * 3)
